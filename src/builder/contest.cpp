#include "builder/contest.h"

#include <algorithm>
#include <map>
#include <utility>

namespace kiln {
namespace {

// A cost model ranks the tiles of its own family better than it compares families, so each has its own quota.
constexpr int kScoutsPerFamily = 2, kShortlistPerFamily = 12;
constexpr double kShortlistRatio = 1.4;

}  // namespace

const Contender* Contest::winner() const {
  const auto rank = [](const Contender& contender) {
    return std::pair(!contender.timing, contender.microseconds());
  };
  const Contender* best = nullptr;
  for (const Contender& contender : contenders) {
    if (contender.failure.empty() && (!best || rank(contender) < rank(*best))) best = &contender;
  }
  return best;
}

Contender* Contest::winner() { return const_cast<Contender*>(std::as_const(*this).winner()); }

std::vector<Contender*> Contest::shortlist(Stage goal) {
  const int quota = goal == Stage::settled ? kShortlistPerFamily : kScoutsPerFamily;
  const Contender* best = winner();
  if (!best) return {};
  const double limit =
      kShortlistRatio * std::max(best->microseconds(), best->candidate.estimated_microseconds);
  std::vector<Contender*> listed;
  std::map<const Tactic*, int> taken;
  for (Contender& contender : contenders) {
    if (!contender.failure.empty() || contender.candidate.estimated_microseconds > limit) continue;
    if (++taken[contender.tactic] <= quota) listed.push_back(&contender);
  }
  return listed;
}

Contest open_contest(Problem problem, std::string key, const Backend& backend, int64_t workspace_limit) {
  Contest contest{std::move(problem), std::move(key)};
  for (const Tactic& tactic : backend.tactics) {
    for (Candidate& candidate : tactic.candidates(contest.problem)) {
      if (candidate.workspace_bytes <= workspace_limit)
        contest.contenders.push_back({std::move(candidate), &tactic});
    }
  }
  std::stable_sort(
      contest.contenders.begin(), contest.contenders.end(),
      [](const Contender& a, const Contender& b) { return a.microseconds() < b.microseconds(); });
  return contest;
}

std::optional<Candidate> find_again(const Contender& contender, const Problem& problem) {
  for (Candidate& candidate : contender.tactic->candidates(problem)) {
    if (candidate.name == contender.candidate.name) return std::move(candidate);
  }
  return std::nullopt;
}

}  // namespace kiln
