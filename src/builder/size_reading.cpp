#include "builder/size_reading.h"

#include "ir/read_sizes.h"
#include "plan/control.h"

namespace kiln {
namespace {

void emit_reading(Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const ReadSizes& op = *problem.only<ReadSizes>();
  emitter.add(read_sizes_step(emitter.view(problem.input(0)), op.sizes, op.meanings));
}

std::vector<Candidate> reading_candidates(const Problem& problem) {
  const Layout& values = problem.input_layout(0);
  if (values.shape[0] != 1 && values.strides[0] != 1) return {};
  return {{.name = "host.read_sizes", .precision = "i64", .emit = emit_reading}};
}

}  // namespace

Contest size_reading_contest(Problem problem, std::string key) {
  static const Tactic tactic{.family = "host", .candidates = reading_candidates, .general = true};
  Contest contest{std::move(problem), std::move(key)};
  contest.contenders.push_back({reading_candidates(contest.problem).at(0), &tactic});
  contest.stage = Contest::Stage::settled;
  return contest;
}

}  // namespace kiln
