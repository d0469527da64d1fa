// The builder turns a lowered graph into a plan in these stages:
// 1. It lists each node's implementations, with a tuning task for each distinct problem.
// 2. It alternates layout assignment with benchmarking the tasks that the assignment uses, until all of those
//    are tuned and their winners are checked. Candidates that cannot win are thus never compiled.
// 3. It inserts the reformats, bufferizes the graph, and tunes the copies that this adds.
// 4. It settles close calls by end-to-end tuning, and emits the plan.

#include "builder/build.h"

#include <algorithm>
#include <set>

#include "builder/tune/end_to_end_tuning.h"

namespace kiln {
namespace {

// After this many rounds of benchmarking, layout assignment stops exploring new combinations of formats.
constexpr int kOptimisticRounds = 12;

void require_winners(const std::vector<TuningTask*>& tasks) {
  for (const TuningTask* task : tasks) {
    if (task->winner()) continue;
    fail(ErrorKind::unsupported, "{}: No candidate is left. {}", describe(task->problem),
         task->tuned_candidates.empty()
             ? "No tactic takes its types and sizes."
             : "The last one dropped out because " + task->tuned_candidates.back().failure);
  }
}

// Benchmarks the tasks one stage further, or checks their winners once all are tuned. Returns true if that
// changed some task.
bool advance(Tuner& tuner, const std::vector<TuningTask*>& tasks) {
  require_winners(tasks);
  return tuner.time(tasks) || tuner.reject_wrong_winners(tasks) || tuner.reject_spilling_winners(tasks);
}

LayoutAssignment tune(const Graph& graph, const IOStorages& io_tensors,
                      const std::vector<std::vector<NodeImplementation>>& implementations, Tuner& tuner) {
  for (int round = 0;; ++round) {
    LayoutAssignment assignment =
        assign_layouts(graph, io_tensors, implementations, tuner, round < kOptimisticRounds);
    if (!advance(tuner, assignment.tasks)) return assignment;
  }
}

void log_task(const TuningTask& task, bool is_assigned, const Reporter& reporter) {
  reporter.log(Severity::verbose, "{}", describe(task.problem));
  for (const TunedCandidate& tuned : task.tuned_candidates) {
    const bool wins = &tuned == task.winner();
    if (!tuned.timing && !wins && tuned.failure.empty()) continue;
    const std::string time = tuned.timing ? fmt::format("{:.2f} us", tuned.microseconds()) : "not timed";
    reporter.log(Severity::verbose, "  {:>12} (estimate {:8.2f})  {}{}{}", time,
                 tuned.candidate.estimated_microseconds, tuned.candidate.name,
                 wins && is_assigned ? "  <- chosen" : "", tuned.failure.empty() ? "" : "  left out");
  }
}

void log_tasks(const std::vector<std::vector<NodeImplementation>>& implementations,
               const LayoutAssignment& assignment, const Reporter& reporter) {
  const std::set<const TuningTask*> is_assigned(assignment.tasks.begin(), assignment.tasks.end());
  std::set<const TuningTask*> logged;
  const auto log_once = [&](const TuningTask* task) {
    if (logged.insert(task).second) log_task(*task, is_assigned.contains(task), reporter);
  };
  for (const std::vector<NodeImplementation>& of_node : implementations) {
    for (const NodeImplementation& implementation : of_node)
      std::for_each(implementation.tasks.begin(), implementation.tasks.end(), log_once);
  }
  std::for_each(assignment.tasks.begin(), assignment.tasks.end(), log_once);
}

}  // namespace

Plan tune_plan(const Graph& graph, const Backend& backend, const TuningOptions& options) {
  const Reporter& reporter = options.reporter;
  ModuleStore modules(backend, reporter);
  Tuner tuner(backend, options, reporter, modules);
  Plan plan;
  try {
    const IOStorages io_tensors(graph, options);
    const std::vector<std::vector<NodeImplementation>> implementations =
        list_implementations(graph, io_tensors, backend, tuner);
    const LayoutAssignment assignment = tune(graph, io_tensors, implementations, tuner);
    if (reporter.on_log) log_tasks(implementations, assignment, reporter);
    BufferizedGraph bufferized(graph, io_tensors, assignment, backend, modules, options.packed_weights);
    const std::vector<TuningTask*> copies = bufferized.create_copy_tasks(tuner);
    while (advance(tuner, copies)) continue;
    plan = tune_end_to_end(bufferized, tuner, reporter);
    bufferized.forget_weights_but_of(plan);
    if (options.packed_weights) options.packed_weights->add(bufferized.packed_weights());
    tuner.conclude(assignment.tasks);
    tuner.conclude(copies);
  } catch (const Error&) {
    tuner.save_timings();  // The next attempt can then reuse what was measured.
    throw;
  }
  tuner.save_timings();
  return plan;
}

}  // namespace kiln
