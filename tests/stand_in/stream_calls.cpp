// The driver's functions for streams, events and graphs.
#include <algorithm>
#include <bit>
#include <utility>

#include "stand_in/machine.h"

namespace kiln::stand_in {

extern "C" {

int cuStreamCreate(void** stream, unsigned) {
  return call([&] { *stream = current().add(Stream{}); });
}

int cuStreamDestroy_v2(void* stream) {
  return call([&] { current().remove<Stream>(stream); });
}

int cuStreamSynchronize(void* handle) {
  return call([&] {
    require_no_global_capture();
    const Stream& stream = current().stream(handle);
    require(!stream.capture, "A capturing stream cannot be waited for");
    stream.progress->finished = stream.progress->issued;
  });
}

int cuStreamWaitEvent(void* handle, void* event_handle, unsigned) {
  return call([&] {
    Stream& stream = current().stream(handle);
    const Event& event = current().get<Event>(event_handle);
    require(!stream.capture || stream.capture == event.capture, "A capture can only wait for its own events");
    if (!event.capture) return;
    if (!stream.capture) (stream.capture = event.capture)->forks.push_back(handle);
    Stream& source = current().stream(event.stream);
    source.joined = std::max(source.joined, event.position);
  });
}

int cuStreamIsCapturing(void* stream, int* status) {
  return call([&] { *status = current().stream(stream).capture != nullptr; });
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  return call([&] { std::swap(*mode, this_thread().capture_mode); });
}

int cuStreamBeginCapture_v2(void* handle, int mode) {
  return call([&] {
    Stream& stream = current().get<Stream>(handle);
    require(!stream.capture, "A stream can have only one capture");
    stream.capture = std::make_shared<Capture>(Capture{mode});
  });
}

int cuStreamEndCapture(void* handle, void** graph) {
  return call([&] {
    const std::shared_ptr<Capture> capture = std::exchange(current().get<Stream>(handle).capture, nullptr);
    require(capture != nullptr, "A capture must have begun");
    bool is_joined = true;
    for (void* fork : capture->forks) {
      Stream& stream = current().stream(fork);
      stream.capture = nullptr;
      is_joined &= std::exchange(stream.joined, stream.captured) == stream.captured;
    }
    require(is_joined, "Every fork of a capture must be joined");
    require(capture->unused_conditions.empty(), "Every condition must belong to a node");
    if (capture->parent) std::ranges::copy(capture->launches, std::back_inserter(capture->parent->launches));
    *graph = capture->parent ? capture.get() : current().add(Graph{capture->launches});
  });
}

int cuStreamGetCaptureInfo_v2(void* stream, int* status, uint64_t*, void** graph, void* const** nodes,
                              size_t* count) {
  return call([&] {
    const std::shared_ptr<Capture>& capture = current().stream(stream).capture;
    *status = capture != nullptr;
    if (!capture) return;
    capture->last_node = std::bit_cast<void*>(capture->launches.size());
    if (graph) *graph = capture.get();
    *nodes = &capture->last_node;
    *count = capture->launches.empty() ? 0 : 1;
  });
}

int cuGraphExecKernelNodeSetParams(void* instance, void* node, const KernelNodeParameters* parameters) {
  return call([&] {
    Launches& launches = current().get<Graph>(instance).launches;
    const size_t index = std::bit_cast<size_t>(node) - 1;
    require(index < launches.size(), "A node must be of the graph");
    LaunchConfig config{.shared_bytes = parameters->shared_bytes};
    std::ranges::copy(parameters->grid, config.grid);
    std::ranges::copy(parameters->block, config.block);
    launches[index] = current().accept(config, parameters->function, parameters->arguments);
  });
}

int cuGraphInstantiateWithFlags(void** instance, void* graph, unsigned long long) {
  return call([&] { *instance = current().add(current().get<Graph>(graph)); });
}

int cuGraphDestroy(void* graph) {
  return call([&] { current().remove<Graph>(graph); });
}

int cuGraphExecDestroy(void* instance) { return cuGraphDestroy(instance); }

int cuGraphLaunch(void* instance, void* stream) {
  return call([&] {
    current().launch(stream, current().get<Graph>(instance).launches);
    ++current().usage.graph_launches;
  });
}

int cuEventCreate(void** event, unsigned flags) {
  constexpr unsigned kWithoutTiming = 2;
  return call([&] { *event = current().add(Event{.has_timing = (flags & kWithoutTiming) == 0}); });
}

int cuEventDestroy_v2(void* event) {
  return call([&] { current().remove<Event>(event); });
}

int cuEventRecord(void* handle, void* stream_handle) {
  return call([&] {
    Event& event = current().get<Event>(handle);
    const Stream& stream = current().stream(stream_handle);
    const int64_t position = stream.capture ? stream.captured : stream.progress->issued;
    event = {stream.progress, position,         stream.capture,
             stream_handle,   event.has_timing, current().usage.launches};
  });
}

int cuEventSynchronize(void* handle) {
  return call([&] {
    require_no_global_capture();
    const Event& event = current().get<Event>(handle);
    require(!event.capture, "A captured event cannot be waited for");
    if (event.progress) event.progress->finished = std::max(event.progress->finished, event.position);
  });
}

int cuEventElapsedTime(float* milliseconds, void* first_handle, void* last_handle) {
  return call([&] {
    const Event &first = current().get<Event>(first_handle), &last = current().get<Event>(last_handle);
    for (const Event* event : {&first, &last})
      require(event->progress && event->has_timing && !event->capture, "A timed event must be recorded");
    *milliseconds = 1e-3f * static_cast<float>(last.microseconds - first.microseconds);
  });
}
}

}  // namespace kiln::stand_in
