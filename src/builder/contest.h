#pragma once

#include <optional>
#include <string>
#include <vector>

#include "builder/tactic.h"
#include "builder/timing_cache.h"

namespace kiln {

struct Contender {
  Candidate candidate;
  const Tactic* tactic = nullptr;
  std::optional<Timing> timing;
  std::string failure;  // Why it dropped out; empty while it is in.

  double microseconds() const { return timing ? timing->microseconds : candidate.estimated_microseconds; }
};

// The candidates that compete for one problem.
struct Contest {
  Problem problem;
  std::string key;
  std::vector<Contender> contenders;  // By rising estimate.
  bool settled = false;               // Everything worth timing has been timed.

  // The fastest that was timed, else the one with the least estimate. Null if none is left.
  const Contender* winner() const;
  Contender* winner();

  // Those whose estimates are close enough to the best one's to be worth timing.
  std::vector<Contender*> shortlist();
};

// Every candidate within the workspace limit.
Contest open_contest(Problem problem, std::string key, const Backend& backend, int64_t workspace_limit);

// The contender's candidate for the same problem in other layouts, if its tactic still offers it.
std::optional<Candidate> find_again(const Contender& contender, const Problem& problem);

}  // namespace kiln
