#include "cuda/device/graphs.h"

#include "support/error.h"

namespace kiln::cuda {

Handle define_graph(void* context, void* stream, const std::function<void()>& launch) {
  // The capture is relaxed, because other threads may allocate and synchronize meanwhile.
  check(driver().capture_begin(stream, kRelaxedCapture), "Starting a graph");
  void* graph = nullptr;
  try {
    launch();
  } catch (const Error&) {
    if (driver().capture_end(stream, &graph) == 0) driver().graph_destroy(graph);
    throw;
  }
  check(driver().capture_end(stream, &graph), "Capturing a graph");
  return own(context, graph, driver().graph_destroy);
}

Handle instantiate_graph(void* context, const Handle& definition) {
  void* instance = nullptr;
  check(driver().graph_instantiate(&instance, definition.get(), 0), "Instantiating a graph");
  return own(context, instance, driver().graph_executable_destroy);
}

CaptureState capture_of(void* stream) {
  int status = 0;
  void* graph = nullptr;
  void* const* nodes = nullptr;
  size_t count = 0;
  check(driver().capture_info(stream, &status, nullptr, &graph, &nodes, &count), "Querying a capture");
  return {graph, {nodes, count}};
}

void RunEnd::mark(void* stream) {
  constexpr unsigned kWithoutTiming = 2;
  if (!stream) return;
  if (!event_) event_ = make_event(context_, kWithoutTiming);
  check(driver().event_record(event_.get(), stream), "Recording an event");
}

void RunEnd::wait(void* stream) const {
  const ContextScope scope(context_);
  if (!stream) check(driver().stream_synchronize(stream), "Running on the GPU");
  if (stream && event_) check(driver().event_synchronize(event_.get()), "Running on the GPU");
}

}  // namespace kiln::cuda
