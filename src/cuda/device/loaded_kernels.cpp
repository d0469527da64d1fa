#include "cuda/device/loaded_kernels.h"

#include "cuda/device/arguments.h"

namespace kiln::cuda {
namespace {

// Returns the driver's status.
int start_kernel(const LaunchConfig& config, void* function, void** arguments) {
  const Driver& api = driver();
  if (api.launch_with_attributes) return api.launch_with_attributes(&config, function, arguments, nullptr);
  require_function(config.attribute_count == 0, "A kernel that runs in clusters");
  return api.launch(function, config.grid[0], config.grid[1], config.grid[2], config.block[0],
                    config.block[1], config.block[2], config.shared_bytes, config.stream, arguments, nullptr);
}

}  // namespace

LoadedKernels::LoadedKernels(void* context, const Plan& plan) {
  const ContextScope scope(context);
  for (const Module& module : plan.modules) {
    void* loaded = nullptr;
    check(driver().module_load(&loaded, module.code.data()),
          "Loading a kernel (a driver older than the NVRTC that built it cannot)");
    modules_.push_back(own(context, loaded, driver().module_unload));
  }
  for (const Step& step : plan.steps) {
    const auto* action = step.as<GpuKernel>();
    kernels_.push_back(action ? std::optional(find_kernel(step, *action)) : std::nullopt);
  }
}

bool LoadedKernels::launch_step(size_t step, const Binding& binding, void* stream) const {
  // A dependent launch needs a kernel before it, and what a plugin leaves on the stream need not be one. In
  // consecutive runs, the last step precedes the first.
  const bool follows_kernel = kernels_[(step == 0 ? kernels_.size() : step) - 1].has_value();
  const std::optional<Kernel>& kernel = kernels_[step];
  return kernel && launch(*kernel, binding, stream, follows_kernel);
}

bool LoadedKernels::update_node(size_t step, const Binding& binding, void* instance, void* node) const {
  const std::optional<Kernel>& kernel = kernels_[step];
  const std::optional<LaunchConfig> config = kernel ? configure(*kernel, binding) : std::nullopt;
  if (!kernel || !config || !node) return !config && !node;
  ArgumentBlock block;
  pack_arguments(kernel->step, kernel->launch, binding, block);
  void* arguments[] = {&block};
  const KernelNodeParameters parameters{.function = kernel->function,
                                        .grid = {config->grid[0], config->grid[1], config->grid[2]},
                                        .block = {config->block[0], 1, 1},
                                        .shared_bytes = config->shared_bytes,
                                        .arguments = arguments};
  if (const int status = driver().graph_set_kernel(instance, node, &parameters))
    check_launch_status(status, "Launching " + kernel->step.report.tactic);
  return true;
}

LoadedKernels::Kernel LoadedKernels::find_kernel(const Step& step, const GpuKernel& action) const {
  Kernel kernel{step, action.launch};
  check(driver().module_function(&kernel.function, modules_[kernel.launch.module].get(),
                                 action.entry_point.c_str()),
        "Finding the kernel " + action.entry_point);
  if (kernel.launch.shared_bytes > 0) {
    check_launch_status(driver().function_set(kernel.function, FunctionAttribute::max_dynamic_shared_bytes,
                                              kernel.launch.shared_bytes),
                        "Reserving shared memory");
    // Kernels can overlap on an SM only if they have the same carveout between L1 and shared memory.
    check(driver().function_set(kernel.function, FunctionAttribute::shared_carveout_percent, 100),
          "Reserving shared memory");
  }
  return kernel;
}

std::optional<LaunchConfig> LoadedKernels::configure(const Kernel& kernel, const Binding& binding) {
  const Launch& launch = kernel.launch;
  LaunchConfig config{.block = {static_cast<unsigned>(launch.threads), 1, 1},
                      .shared_bytes = static_cast<unsigned>(launch.shared_bytes)};
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t blocks = launch.grid[axis].evaluate(binding.symbols);
    if (blocks <= 0) return std::nullopt;
    if (blocks > INT32_MAX) {
      fail(ErrorKind::unsupported, "{} would need {} blocks, and a GPU launches fewer than 2^31.",
           kernel.step.report.tactic, blocks);
    }
    config.grid[axis] = static_cast<unsigned>(blocks);
  }
  return config;
}

bool LoadedKernels::launch(const Kernel& kernel, const Binding& binding, void* stream, bool may_overlap) {
  constexpr int kDependentLaunchInGraphsSince = 12030;
  const Launch& launch = kernel.launch;
  const std::optional<LaunchConfig> sized = configure(kernel, binding);
  if (!sized) return false;
  LaunchAttribute attributes[2] = {};
  LaunchConfig config = *sized;
  config.stream = stream;
  config.attributes = attributes;
  if (launch.cluster > 1) {
    attributes[config.attribute_count++] = {LaunchAttribute::cluster_size,
                                            {static_cast<unsigned>(launch.cluster), 1, 1}};
  }
  if (may_overlap && launch.waits_for_predecessor && driver().version >= kDependentLaunchInGraphsSince) {
    attributes[config.attribute_count++] = {LaunchAttribute::dependent_launch, {1}};
  }
  ArgumentBlock block;
  pack_arguments(kernel.step, launch, binding, block);
  void* arguments[] = {&block};
  if (const int status = start_kernel(config, kernel.function, arguments)) {
    check_launch_status(status, "Launching " + kernel.step.report.tactic);
  }
  return true;
}

}  // namespace kiln::cuda
