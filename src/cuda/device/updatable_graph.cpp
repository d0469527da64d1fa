#include "cuda/device/updatable_graph.h"

#include <algorithm>

#include "cuda/device/graphs.h"
#include "plan/device_steering.h"

namespace kiln::cuda {

LaunchDependencies::LaunchDependencies(const Plan& plan)
    : step_count_(plan.steps.size()),
      steps_of_buffer_(plan.buffers.size()),
      steps_of_symbol_(plan.symbols.size()) {
  std::vector<bool> one_symbol(plan.symbols.size());
  for (size_t index = 0; index < step_count_; ++index) {
    const Step& step = plan.steps[index];
    for (const auto* views : {&step.reads, &step.writes}) {
      for (const BufferView& view : *views) steps_of_buffer_[view.buffer].push_back(index);
    }
    const Shape sizes = sizes_used_by(step);
    for (size_t symbol = 0; symbol < one_symbol.size(); ++symbol) {
      one_symbol[symbol] = true;
      if (std::ranges::any_of(sizes, [&](const Dim& size) { return mentions(size, one_symbol); }))
        steps_of_symbol_[symbol].push_back(index);
      one_symbol[symbol] = false;
    }
  }
}

std::vector<size_t> LaunchDependencies::changed_steps(const Binding& from, const Binding& to) const {
  std::vector<bool> is_changed(step_count_, from.faults != to.faults);
  const auto compare = [&](const auto& before, const auto& after, const auto& steps_of) {
    for (size_t i = 0; i < steps_of.size(); ++i) {
      if (before[i] == after[i]) continue;
      for (const size_t step : steps_of[i]) is_changed[step] = true;
    }
  };
  compare(from.buffers, to.buffers, steps_of_buffer_);
  compare(from.symbols, to.symbols, steps_of_symbol_);
  std::vector<size_t> steps;
  for (size_t step = 0; step < step_count_; ++step) {
    if (is_changed[step]) steps.push_back(step);
  }
  return steps;
}

bool UpdatableGraph::update(const LoadedKernels& kernels, const LaunchDependencies& dependencies,
                            const Binding& next) {
  for (const size_t step : dependencies.changed_steps(binding, next)) {
    if (!kernels.update_node(step, next, instance.get(), nodes[step])) return false;
  }
  binding = next;
  return true;
}

void* last_captured_node(void* stream) {
  const std::span<void* const> nodes = capture_of(stream).last_nodes;
  KILN_ASSERT(nodes.size() == 1);
  return nodes[0];
}

}  // namespace kiln::cuda
