#pragma once

#include "cuda/device/library_calls.h"
#include "runtime/plugin_runner.h"

namespace kiln::cuda {

// One runner's state for the steps of a GPU plan that call code on the host: plugins, and NVIDIA's libraries.
// The plan must outlive it.
class HostSteps {
 public:
  HostSteps(void* context, const Plan& plan);
  HostSteps(const HostSteps&) = delete;
  ~HostSteps();

  bool has(size_t step) const { return runners_.contains(step) || libraries_.has(step); }
  // Their first run may do what no graph can hold, such as loading its kernels.
  bool need_first_run() const { return !has_run_ && !is_empty(); }
  bool is_capturable(size_t step) const;  // True for a step that is no plugin's.
  // For when a graph could not be recorded after all. False if no plugin was to be in it.
  bool stop_capturing();

  // The context must be current. A plugin for the CPU gets copies, so it waits for the stream.
  void run(size_t step, const Binding& binding, void* stream);

 private:
  bool is_empty() const { return runners_.empty() && libraries_.empty(); }

  void* context_;
  PluginRunners runners_;
  LibraryCalls libraries_;
  std::vector<Bytes> host_memory_;
  bool has_run_ = false, captures_ = true;
};

}  // namespace kiln::cuda
