#pragma once

#include <map>
#include <span>

#include "builder/contest.h"
#include "builder/modules.h"

namespace kiln {

// Runs the contests of one build: one for each distinct problem.
class Tuner {
 public:
  Tuner(const Backend& backend, const BuildOptions& options, const Reporter& reporter, ModuleStore& modules);

  // Lasts as long as the tuner. It is settled at once if the timing cache covers it, or there is no device.
  Contest& contest_for(Problem problem);

  // Takes the least advanced of them a stage further. Returns false if all were settled.
  bool time(std::span<Contest* const> contests);

  // Compares each winner's output with the general tactic's. Returns true if one was wrong and dropped out.
  bool reject_wrong_winners(std::span<Contest* const> contests);

  // The cost model cannot foresee spilled registers. Returns true if an untimed winner had some and gave way.
  bool reject_spilling_winners(std::span<Contest* const> contests);

  // Takes note of the contests whose winners go into the engine.
  void conclude(std::span<Contest* const> contests) const;

  // Writes the timing cache. A failure is a warning, since the engine is sound without it.
  void save_timings();

 private:
  struct Entry;
  void time_entries(Contest& contest, std::span<const Entry> entries);
  void update_stage(Contest& contest) const;
  void drop(Contest& contest, Contender& contender, std::string reason);

  const Backend& backend_;
  const BuildOptions options_;
  const Reporter& reporter_;
  ModuleStore& modules_;
  TimingCache cache_;
  std::map<std::string, Contest> contests_;
};

}  // namespace kiln
