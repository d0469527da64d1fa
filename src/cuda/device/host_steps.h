#pragma once

#include "cuda/device/library_calls.h"
#include "runtime/plugin_runner.h"

namespace kiln::cuda {

// HostSteps holds one runner's state for the steps of a GPU plan that call host code: plugins and NVIDIA's
// libraries. The plan must outlive it.
class HostSteps {
 public:
  HostSteps(void* context, const Plan& plan);
  HostSteps(const HostSteps&) = delete;
  ~HostSteps();

  bool is_empty() const { return runners_.empty() && libraries_.empty(); }
  bool has(size_t step) const { return runners_.contains(step) || libraries_.has(step); }
  // The first run of such a step may do what a graph cannot capture, such as loading kernels.
  bool need_first_run() const { return !has_run_ && !is_empty(); }
  bool is_capturable(size_t step) const;  // Only a plugin's step can give false.
  // Keeps all plugins out of later graphs, for use after a capture has failed. Returns false if none was
  // capturable anyway.
  bool stop_capturing();

  // The context must be current. A CPU plugin works on copies, so running it waits for the stream.
  void run(size_t step, const Binding& binding, void* stream);

 private:
  void* context_;
  PluginRunners runners_;
  LibraryCalls libraries_;
  std::vector<Bytes> host_memory_;
  bool has_run_ = false, captures_ = true;
};

}  // namespace kiln::cuda
