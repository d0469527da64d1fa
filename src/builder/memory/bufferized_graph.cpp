#include "builder/memory/bufferized_graph.h"

#include <algorithm>

#include "builder/memory/launch_merging.h"
#include "builder/tactic/step_checks.h"
#include "builder/tactic/step_report.h"
#include "ops/movement/gather.h"

namespace kiln {

BufferizedGraph::BufferizedGraph(const Graph& graph, const IOStorages& io_tensors,
                                 const LayoutAssignment& assignment, const Backend& backend,
                                 ModuleStore& modules, const DerivedConstants* packed_weights)
    : graph_(graph),
      backend_(backend),
      modules_(modules),
      derived_(packed_weights),
      buffers_only_(backend.target, graph.symbols, derived_),
      slot_graph_(insert_reformats(graph, io_tensors, assignment, buffers_only_)),
      nodes_(merge_small_launches(bufferize(slot_graph_, graph.symbols, buffers_only_), graph, backend)),
      candidates_(nodes_.size()) {
  std::map<const TunedCandidate*, TuningTask*> won;
  for (TuningTask* task : assignment.tasks) won[task->winner()] = task;
  for (const BufferizedNode& node : nodes_) tasks_.push_back(node.winner ? won.at(node.winner) : nullptr);
}

std::vector<TuningTask*> BufferizedGraph::create_copy_tasks(Tuner& tuner) {
  std::vector<TuningTask*> copies;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (!tasks_[i]) copies.push_back(tasks_[i] = &tuner.task_for(nodes_[i].problem));
  }
  return copies;
}

bool BufferizedGraph::accepts(const TuningTask& task, const TunedCandidate& tuned) const {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (tasks_[i] == &task && !find_again(tuned, nodes_[i].problem)) return false;
  }
  return true;
}

void BufferizedGraph::prepare(
    const std::multimap<const TuningTask*, const TunedCandidate*>& tuned_candidates) {
  std::set<std::string> seen;
  std::vector<Draft> drafts;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Problem& problem = nodes_[i].problem;
    const std::string key = problem_key(problem);
    if (key == tasks_[i]->key || !seen.insert(key).second) continue;
    DerivedConstants derived(&derived_);
    for (auto [entry, end] = tuned_candidates.equal_range(tasks_[i]); entry != end; ++entry) {
      if (const std::optional<Candidate> candidate = find_again(*entry->second, problem))
        drafts.push_back({.sources = draft_of(problem, *candidate, backend_, derived).sources});
    }
  }
  std::vector<const Draft*> pointers;
  for (const Draft& draft : drafts) pointers.push_back(&draft);
  modules_.prepare(pointers);
}

Plan BufferizedGraph::plan() {
  PlanBuilder plan_builder = buffers_only_;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    BufferizedNode& node = nodes_[i];
    std::optional<Candidate>& candidate = candidates_[i];
    if (!candidate || node.winner != tasks_[i]->winner()) {
      node.winner = tasks_[i]->winner();
      candidate = find_again(*node.winner, node.problem);
    }
    if (!candidate) {
      fail(ErrorKind::internal, "{}: {} is no longer offered.", describe(node.problem),
           node.winner->candidate.name);
    }
    plan_builder.emit(node.problem, *candidate, node.buffers,
                      report_winner(node.problem, *tasks_[i], backend_));
  }
  const auto makes_check = [](const Node& node) { return ops::check_of(node.op) != nullptr; };
  if (backend_.emit_poison && std::ranges::any_of(graph_.nodes, makes_check))
    emit_poison(plan_builder, backend_, slot_graph_.outputs, graph_.symbols);
  Plan plan = modules_.link(std::move(plan_builder).finish());
  plan.inputs = slot_graph_.inputs;
  plan.outputs = slot_graph_.outputs;
  plan.constraints = graph_.constraints;
  if (backend_.finish) backend_.finish(plan);
  return plan;
}

}  // namespace kiln
