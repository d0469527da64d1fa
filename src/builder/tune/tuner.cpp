// A tuning task is benchmarked in two stages. Sampling times the few best estimates of each family, which is
// enough for layout assignment to discard most format combinations. Only a task that stays in the assignment
// has its whole shortlist timed. The candidates of a stage are compiled in parallel before any is timed.

#include "builder/tune/tuner.h"

#include <algorithm>
#include <set>

#include "builder/tactic/control_steps.h"
#include "builder/tactic/plugin_tactic.h"
#include "builder/tune/kernel_benchmark.h"
#include "builder/tune/output_check.h"
#include "ir/control.h"
#include "ops/reduction/nms.h"

namespace kiln {
namespace {

using Stage = TuningTask::Stage;

constexpr std::string_view kWrongOutput = "its output differs from the general tactic's";

// Short kernels run many times in a row, so that the clock can resolve them and they overlap as they do in a
// network.
constexpr double kSampleMicroseconds = 300;
constexpr int kMostRepeats = 20;

constexpr double kLeastPlanGain = 0.001;
constexpr const char* kStreamsKey = "branches";

double time_plan(KernelBenchmark& benchmark, const Plan& plan, double estimate) {
  const int repeats =
      static_cast<int>(std::clamp<double>(kSampleMicroseconds / (estimate + 1), 1, kMostRepeats));
  return benchmark.time(plan, estimate > 1e4 ? 2 : 5, repeats);
}

// Returns how far rounding alone may take a candidate's output from the general tactic's.
double tolerance(const Problem& problem, const Candidate& candidate) {
  const auto is_narrow = [](const Layout& layout) { return compute_type(layout.dtype) != layout.dtype; };
  const bool narrow = candidate.precision != to_string(Precision::fp32) ||
                      std::any_of(problem.layouts.begin(), problem.layouts.end(), is_narrow);
  return narrow ? 2e-2 : 1e-3;
}

// On a GPU, an elementwise node or a copy of so few bytes takes the time of its launch, whichever candidate
// runs it. Compiling and timing those would be most of the build of a decoder.
bool is_bound_by_launch(const Backend& backend, const Problem& problem) {
  constexpr double kMostBytes = 64 << 10;
  const auto is_simple = [](const Node& node) {
    const Pattern pattern = node.op.traits().pattern;
    return pattern == Pattern::elementwise || pattern == Pattern::injective;
  };
  return backend.target.kind != DeviceKind::cpu && std::ranges::all_of(problem.graph.nodes, is_simple) &&
         problem.traffic_bytes() <= kMostBytes;
}

std::vector<TuningTask*> distinct(std::span<TuningTask* const> tasks) {
  std::set<TuningTask*> seen;
  std::vector<TuningTask*> result;
  for (TuningTask* task : tasks) {
    if (seen.insert(task).second) result.push_back(task);
  }
  return result;
}

}  // namespace

struct Tuner::Entry {
  TunedCandidate* tuned;
  Draft draft;
};

Tuner::Tuner(const Backend& backend, const TuningOptions& options, const Reporter& reporter,
             ModuleStore& modules)
    : backend_(backend),
      options_(options),
      reporter_(reporter),
      modules_(modules),
      cache_(options.cache_folder, backend.timing_identity),
      plan_benchmark_(backend.device) {
  if (options.timing_content && !cache_.add_content(*options.timing_content))
    reporter_.log(Severity::warning,
                  "The timing cache is not one of Kiln's, so it is neither used nor changed.");
  if (options.timing_file.empty() || cache_.add_file(options.timing_file)) return;
  reporter_.log(Severity::warning,
                "'{}' is not a timing cache of Kiln's, so it is neither used nor changed. Name another file.",
                options.timing_file);
}

TuningTask& Tuner::task_for(Problem problem) {
  const std::string key = problem_key(problem);
  const auto [entry, is_new] = tasks_.try_emplace(key);
  TuningTask& task = entry->second;
  if (!is_new) return task;
  if (is_for_runtime(problem.node().op)) return task = control_task(std::move(problem), key);
  task = problem.only<ops::Plugin>() ? open_plugin_task(std::move(problem), key, backend_.target, options_)
                                     : open_task(std::move(problem), key, backend_, options_);
  for (TunedCandidate& tuned : task.tuned_candidates) {
    tuned.timing = cache_.find(key, tuned.candidate.name);
    if (tuned.timing && tuned.timing->verdict == Timing::Verdict::wrong) tuned.failure = kWrongOutput;
  }
  if (options_.repeats) repeat_decision(*options_.repeats, task);
  update_stage(task);
  return task;
}

void Tuner::update_stage(TuningTask& task) const {
  // The time of NMS depends on its data, and random boxes would take far longer than real ones.
  const bool can_be_timed =
      backend_.device && !task.problem.only<ops::NMS>() && !is_bound_by_launch(backend_, task.problem);
  const auto has_reached = [&](Stage goal) {
    const auto is_timed = [](const TunedCandidate* tuned) { return tuned->timing.has_value(); };
    return !can_be_timed || std::ranges::all_of(task.shortlist(goal), is_timed);
  };
  task.stage = has_reached(Stage::tuned)     ? Stage::tuned
               : has_reached(Stage::sampled) ? Stage::sampled
                                             : Stage::untimed;
}

void Tuner::drop(TuningTask& task, TunedCandidate& tuned, std::string reason) {
  reporter_.log(Severity::warning, "{}: {} is left out, because {}", describe(task.problem),
                tuned.candidate.name, reason);
  tuned.failure = std::move(reason);
}

bool Tuner::time(std::span<TuningTask* const> tasks) {
  std::vector<TuningTask*> open = distinct(tasks);
  // Untimed tasks are sampled first, because their times may move the layout assignment away from the others.
  const bool samples =
      std::ranges::any_of(open, [](const TuningTask* task) { return task->stage == Stage::untimed; });
  const Stage goal = samples ? Stage::sampled : Stage::tuned;
  std::erase_if(open, [&](const TuningTask* task) { return task->stage >= goal; });

  std::vector<std::vector<Entry>> entries(open.size());
  std::vector<const Draft*> drafts;
  for (size_t i = 0; i < open.size(); ++i) {
    DerivedConstants derived(options_.packed_weights);
    for (TunedCandidate* tuned : open[i]->shortlist(goal)) {
      if (tuned->timing) continue;
      entries[i].push_back({tuned, draft_of(open[i]->problem, tuned->candidate, backend_, derived)});
    }
    for (const Entry& entry : entries[i]) drafts.push_back(&entry.draft);
  }
  modules_.prepare(drafts);

  const auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < open.size(); ++i) {
    time_entries(*open[i], entries[i]);
    entries[i].clear();
    update_stage(*open[i]);
    reporter_.progress("timing candidates", static_cast<int64_t>(i) + 1, static_cast<int64_t>(open.size()));
  }
  if (open.empty()) return false;
  reporter_.log(Severity::verbose, "Timed {} candidates for {} problems in {:.1f} s.", drafts.size(),
                open.size(), seconds_since(start));
  return true;
}

void Tuner::time_entries(TuningTask& task, std::span<const Entry> entries) {
  KernelBenchmark benchmark =
      with_context(describe(task.problem), [&] { return KernelBenchmark(task.problem, backend_.device); });
  benchmark.randomize_inputs();
  for (const auto& [tuned, draft] : entries) {
    const Candidate& candidate = tuned->candidate;
    try {
      tuned->timing = {time_plan(benchmark, modules_.link(draft), candidate.estimated_microseconds)};
      cache_.store(task.key, candidate.name, *tuned->timing);

    } catch (Error& error) {
      // After a fault on the device, nothing more can run on it.
      if (error.kind() != ErrorKind::out_of_memory && error.kind() != ErrorKind::unsupported) {
        error.add_context(fmt::format("{}: {}", describe(task.problem), candidate.name));
        throw;
      }
      drop(task, *tuned, fmt::format("it failed: {}", error.what()));
    }
  }
}

bool Tuner::reject_wrong_winners(std::span<TuningTask* const> tasks) {
  if (!backend_.device) return false;
  struct Check {
    TuningTask* task;
    Draft winner, general;
  };
  std::vector<Check> checks;
  for (TuningTask* task : distinct(tasks)) {
    const TunedCandidate& winner = *task->winner();
    if (winner.tactic->general || !winner.timing || winner.timing->verdict != Timing::Verdict::unchecked)
      continue;
    DerivedConstants derived(options_.packed_weights);
    if (std::optional<Draft> general = general_draft(task->problem, backend_, derived)) {
      checks.push_back(
          {task, draft_of(task->problem, winner.candidate, backend_, derived), std::move(*general)});
    }
  }
  std::vector<const Draft*> drafts;
  for (const Check& check : checks) drafts.insert(drafts.end(), {&check.winner, &check.general});
  modules_.prepare(drafts);

  bool rejected = false;
  int64_t done = 0;
  for (const Check& check : checks) {
    TuningTask& task = *check.task;
    TunedCandidate& winner = *task.winner();
    const double distance = with_context(describe(task.problem), [&] {
      return output_distance(task.problem, backend_.device, modules_.link(check.winner),
                             modules_.link(check.general));
    });
    const bool right = distance <= tolerance(task.problem, winner.candidate);
    winner.timing = {winner.microseconds(), right ? Timing::Verdict::right : Timing::Verdict::wrong};
    cache_.store(task.key, winner.candidate.name, *winner.timing);
    if (!right) {
      drop(task, winner, fmt::format("{} by {:.2g}.", kWrongOutput, distance));
      update_stage(task);
      rejected = true;
    }
    reporter_.progress("checking outputs", ++done, static_cast<int64_t>(checks.size()));
  }
  return rejected;
}

bool Tuner::reject_spilling_winners(std::span<TuningTask* const> tasks) {
  if (!backend_.compiler) return false;
  std::vector<Entry> entries;
  for (TuningTask* task : distinct(tasks)) {
    const auto is_left = [](const TunedCandidate& tuned) { return tuned.failure.empty(); };
    TunedCandidate* winner = task->winner();
    if (winner->timing || std::ranges::count_if(task->tuned_candidates, is_left) == 1 ||
        is_bound_by_launch(backend_, task->problem))
      continue;
    DerivedConstants derived(options_.packed_weights);
    entries.push_back({winner, draft_of(task->problem, winner->candidate, backend_, derived)});
  }
  std::vector<const Draft*> drafts;
  for (const Entry& entry : entries) drafts.push_back(&entry.draft);
  modules_.prepare(drafts);

  bool rejected = false;
  for (const auto& [winner, draft] : entries) {
    for (const Module& module : modules_.link(draft).modules) {
      if (module.spill_bytes == 0) continue;
      winner->failure = "it spills registers.";
      rejected = true;
    }
  }
  return rejected;
}

void Tuner::conclude(std::span<TuningTask* const> tasks) const {
  for (const TuningTask* task : distinct(tasks)) {
    if (options_.record) record_winner(*task, *options_.record);
    if (!lacks_decision(*task) || task->tuned_candidates.size() == 1) continue;
    reporter_.log(Severity::info, "{}: The old engine has no such step, so the cost model chose {}.",
                  describe(task->problem), task->winner()->candidate.name);
  }
}

bool Tuner::is_faster_plan(const std::string& plan_key, const std::string& change, const Plan& baseline,
                           const std::function<Plan()>& candidate) {
  // Timing caches store the names "holder" and "challenger" for the baseline and the candidate.
  const std::string key = plan_key + change;
  std::optional<Timing> baseline_time = cache_.find(key, "holder"),
                        candidate_time = cache_.find(key, "challenger");
  if (!baseline_time || !candidate_time) {
    if (!backend_.device) return false;
    try {
      const PlanBenchmark::Times times = plan_benchmark_.time(baseline, candidate());
      cache_.store(key, "holder", *(baseline_time = {times.baseline}));
      cache_.store(key, "challenger", *(candidate_time = {times.candidate}));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) throw;
      return false;
    }
    reporter_.log(Severity::verbose, "The network takes {:.1f} us, and with a change {:.1f} us.",
                  baseline_time->microseconds, candidate_time->microseconds);
  }
  return candidate_time->microseconds < baseline_time->microseconds * (1 - kLeastPlanGain);
}

bool Tuner::streams_win(const std::string& plan_key, const Plan& serial, const Plan& concurrent) {
  const auto names_them = [](const TuningDecision& decision) { return decision.problem == kStreamsKey; };
  if (options_.repeats) return std::ranges::any_of(*options_.repeats, names_them);
  const bool wins = is_faster_plan(plan_key, kStreamsKey, serial, [&] { return concurrent; });
  if (wins && options_.record) options_.record->push_back({kStreamsKey, kStreamsKey, "concurrent"});
  return wins;
}

void Tuner::save_timings() {
  try {
    cache_.save();
  } catch (const Error& error) {
    reporter_.log(Severity::warning, "The timing cache was not saved: {}", error.what());
  }
}

}  // namespace kiln
