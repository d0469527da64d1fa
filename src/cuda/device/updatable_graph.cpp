#include "cuda/device/updatable_graph.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

// Returns every size that the grid or the arguments of a kernel's step are computed from.
Shape sizes_of_launch(const Step& step, const Launch& launch) {
  Shape sizes(launch.grid.begin(), launch.grid.end());
  const auto add = [&](const Shape& more) { sizes.insert(sizes.end(), more.begin(), more.end()); };
  for (const auto* views : {&step.reads, &step.writes}) {
    for (const BufferView& view : *views) {
      add({view.layout.offset});
      add(view.layout.shape);
    }
  }
  for (const Argument& argument : launch.arguments) {
    if (const auto* integer = std::get_if<IntegerArgument>(&argument)) add({integer->value});
    if (const auto* map = std::get_if<TensorMapArgument>(&argument)) {
      for (const Shape* part : {&map->sizes, &map->byte_strides, &map->im2col_lower, &map->im2col_upper})
        add(*part);
    }
  }
  std::erase_if(sizes, [](const Dim& size) { return size.is_constant(); });
  return sizes;
}

}  // namespace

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
    const Shape sizes = sizes_of_launch(step, std::get<GpuKernel>(step.action).launch);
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
  int status = 0;
  void* const* nodes = nullptr;
  size_t count = 0;
  check(driver().capture_info(stream, &status, nullptr, nullptr, &nodes, &count), "Querying a capture");
  KILN_ASSERT(count == 1);
  return nodes[0];
}

}  // namespace kiln::cuda
