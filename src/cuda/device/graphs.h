#pragma once

#include <functional>
#include <span>

#include "cuda/device/driver.h"

// These help to make and to run CUDA graphs. The context must be current, unless one says otherwise.
namespace kiln::cuda {

// Returns the graph of what `launch` enqueues on the stream.
Handle define_graph(void* context, void* stream, const std::function<void()>& launch);
Handle instantiate_graph(void* context, const Handle& definition);

struct CaptureState {
  void* graph = nullptr;
  std::span<void* const> last_nodes;  // What is captured next depends on these. They last until then.
};
CaptureState capture_of(void* stream);

// The caller may destroy its stream before anything waits for a run, so an event marks the run's end.
class RunEnd {
 public:
  explicit RunEnd(void* context) : context_(context) {}

  void mark(void* stream);
  void wait(void* stream) const;  // This makes the context current itself.

 private:
  void* context_;
  Handle event_;
};

}  // namespace kiln::cuda
