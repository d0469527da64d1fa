#pragma once

#include <optional>
#include <vector>

#include "cuda/device/driver.h"
#include "runtime/device.h"

namespace kiln::cuda {

// LoadedKernels holds a plan's kernels, loaded into a context. The plan must outlive it.
class LoadedKernels {
 public:
  LoadedKernels(void* context, const Plan& plan);

  // For these, the step must be a GPU kernel, and the context must be current.
  //
  // Returns false if the grid is empty, so that nothing is launched.
  bool launch_step(size_t step, const Binding& binding, void* stream) const;
  // Gives the step's node in an instantiated graph the binding's grid and arguments. Returns false unless the
  // node is null exactly if that grid is empty.
  bool update_node(size_t step, const Binding& binding, void* instance, void* node) const;

 private:
  struct Kernel {
    const Step& step;
    const Launch& launch;
    void* function = nullptr;
  };

  Kernel find_kernel(const Step& step, const GpuKernel& action) const;
  static std::optional<LaunchConfig> configure(const Kernel& kernel, const Binding& binding);
  static bool launch(const Kernel& kernel, const Binding& binding, void* stream, bool may_overlap);

  std::vector<Handle> modules_;
  std::vector<std::optional<Kernel>> kernels_;  // A step that calls the host has no kernel.
};

}  // namespace kiln::cuda
