#pragma once

#include "builder/memory/bufferize.h"
#include "builder/tune/plan_loader.h"
#include "builder/tune/tuner.h"

namespace kiln {

// This is a layout assignment after reformat insertion and bufferization, from which plans are made. The
// winners of its tasks may still change from one plan to the next.
class BufferizedGraph {
 public:
  BufferizedGraph(const Graph& graph, const IOStorages& io_tensors, const LayoutAssignment& assignment,
                  const Backend& backend, ModuleStore& modules,
                  const DerivedConstants* packed_weights = nullptr);

  // Creates tuning tasks for the copies that bufferization added, and for merged launches. They must be tuned
  // before a plan is made.
  std::vector<TuningTask*> create_copy_tasks(Tuner& tuner);

  // Returns the task of each bufferized node, in execution order.
  const std::vector<TuningTask*>& tasks() const { return tasks_; }

  // Returns true if every node that shares the task can use that candidate in its final layouts.
  bool accepts(const TuningTask& task, const TunedCandidate& tuned) const;

  // Compiles these candidates for their final layouts in parallel. `plan` would compile them one at a time.
  void prepare(const std::multimap<const TuningTask*, const TunedCandidate*>& tuned_candidates);

  Plan plan();  // The plan uses the tasks' current winners.
  void forget_weights_but_of(const Plan& plan) { derived_.keep_only(constants_of(plan)); }
  const DerivedConstants& packed_weights() const { return derived_; }

 private:
  const Graph& graph_;
  const Backend& backend_;
  ModuleStore& modules_;
  DerivedConstants derived_;
  PlanBuilder buffers_only_;  // This has the buffers, but no steps.
  SlotGraph slot_graph_;
  std::vector<BufferizedNode> nodes_;
  std::vector<TuningTask*> tasks_;
  // This caches each node's `winner` in its final layouts.
  std::vector<std::optional<Candidate>> candidates_;
};

}  // namespace kiln
