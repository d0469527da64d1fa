#pragma once

#include <vector>

#include "cuda/device/loaded_kernels.h"

namespace kiln::cuda {

// LaunchDependencies says which launches of a plan differ between two bindings.
class LaunchDependencies {
 public:
  explicit LaunchDependencies(const Plan& plan);

  // Returns the steps in order, each once.
  std::vector<size_t> changed_steps(const Binding& from, const Binding& to) const;

 private:
  size_t step_count_;
  std::vector<std::vector<size_t>> steps_of_buffer_, steps_of_symbol_;
};

// An UpdatableGraph is a CUDA graph of kernels that takes other sizes and addresses by changing the
// parameters of the nodes that depend on them. A cache that grows with each run thus stays one graph launch.
struct UpdatableGraph {
  Binding binding;
  Handle definition, instance;  // The nodes belong to the definition.
  std::vector<void*> nodes;     // A step whose grid was empty has no node.

  // Returns false if a grid has become empty or has ceased to be, which needs a new graph. Launches that are
  // already enqueued keep their parameters. The context must be current.
  bool update(const LoadedKernels& kernels, const LaunchDependencies& dependencies, const Binding& next);
};

// Returns the node of the kernel that was last launched on a stream that is capturing.
void* last_captured_node(void* stream);

}  // namespace kiln::cuda
