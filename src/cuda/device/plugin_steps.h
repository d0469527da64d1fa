#pragma once

#include "runtime/plugin_runner.h"

namespace kiln::cuda {

// One runner's instances of a GPU plan's plugins. The plan must outlive it.
class PluginSteps {
 public:
  PluginSteps(void* context, const Plan& plan);
  PluginSteps(const PluginSteps&) = delete;
  ~PluginSteps();

  bool has(size_t step) const { return runners_.contains(step); }
  // A plugin's first run may do what no graph can hold, such as loading its kernels.
  bool need_first_run() const { return !has_run_ && !runners_.empty(); }
  bool is_capturable(size_t step) const;  // True for a step that is no plugin's.
  // For when a graph could not be recorded after all. False if no plugin was to be in it.
  bool stop_capturing();

  // The context must be current. A plugin for the CPU gets copies, so it waits for the stream.
  void run(size_t step, const Binding& binding, void* stream);

 private:
  void* context_;
  PluginRunners runners_;
  std::vector<Bytes> host_memory_;
  bool has_run_ = false, captures_ = true;
};

}  // namespace kiln::cuda
