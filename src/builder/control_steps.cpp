#include "builder/control_steps.h"

#include "ir/control.h"
#include "ir/read_sizes.h"
#include "plan/control_steps.h"

namespace kiln {
namespace {

Step step_for(Emitter& emitter) {
  const Problem& problem = emitter.problem();
  if (const auto* op = problem.only<ReadSizes>())
    return read_sizes_step(emitter.view(problem.input(0)), op->sizes, op->meanings);
  if (const auto* op = problem.only<SetSizes>()) return set_sizes_step(op->sizes, op->values, op->meanings);
  if (const auto* op = problem.only<BeginBlock>()) return begin_step(op->condition, op->repeats, op->needs);
  return end_step();
}

std::vector<Candidate> control_candidates(const Problem& problem) {
  if (problem.only<ReadSizes>()) {
    const Layout& values = problem.input_layout(0);
    if (values.shape[0] != 1 && values.strides[0] != 1) return {};
  }
  return {{.name = fmt::format("host.{}", problem.node().op.name()),
           .precision = "i64",
           .emit = [](Emitter& emitter) { emitter.add(step_for(emitter)); }}};
}

}  // namespace

Contest control_contest(Problem problem, std::string key) {
  static const Tactic tactic{.family = "host", .candidates = control_candidates, .general = true};
  Contest contest{std::move(problem), std::move(key)};
  contest.contenders.push_back({control_candidates(contest.problem).at(0), &tactic});
  contest.stage = Contest::Stage::settled;
  return contest;
}

}  // namespace kiln
