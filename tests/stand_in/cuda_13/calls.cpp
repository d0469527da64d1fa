// What a driver for CUDA 13.0 has beyond one for 11.4.
#include <cstring>

#include "stand_in/machine.h"

namespace kiln::stand_in {
namespace {

void require_mapped_memory(const TensorMap& map) {
  uint64_t bytes = map.sizes[0] * map.element_bytes();
  for (unsigned axis = 1; axis < map.rank; ++axis) bytes += (map.sizes[axis] - 1) * map.strides[axis - 1];
  current().require_memory(map.address, bytes);
}

}  // namespace

extern "C" {

int cuDriverGetVersion(int* version) {
  return call([&] { *version = 13000; });
}

int cuLaunchKernelEx(const cuda::LaunchConfig* config, void* function, void** arguments, void**) {
  return call([&] { current().launch(*config, function, arguments); });
}

int cuGraphConditionalHandleCreate(uint64_t* handle, void* graph, void* context, unsigned, unsigned) {
  return call([&] {
    static uint64_t last_handle = 0;
    require(context == &current(), "A condition must be of the context that its node runs in");
    current().capture_of(graph).unused_conditions.push_back(*handle = ++last_handle);
  });
}

int cuGraphAddNode(void** node, void* graph, void* const*, size_t, ConditionalNodeParameters* parameters) {
  return call([&] {
    Capture& capture = current().capture_of(graph);
    require(std::erase(capture.unused_conditions, parameters->handle) == 1,
            "A conditional node needs a condition of its own, which was made for its graph");
    require(parameters->context == &current() && parameters->body_count == 1,
            "A conditional node has one body");
    capture.body = std::make_shared<Capture>(Capture{.parent = &capture});
    *node = capture.body_handle = capture.body.get();
    parameters->bodies = &capture.body_handle;
    ++current().usage.conditional_nodes;
  });
}

int cuStreamUpdateCaptureDependencies(void* stream, void** nodes, size_t count, unsigned) {
  return call([&] {
    const std::shared_ptr<Capture>& capture = current().stream(stream).capture;
    require(capture && count == 1 && *nodes == capture->body_handle,
            "A capture can only follow its own nodes");
  });
}

int cuStreamBeginCaptureToGraph(void* handle, void* graph, void* const*, const void*, size_t, int mode) {
  return call([&] {
    Stream& stream = current().get<Stream>(handle);
    require(!stream.capture, "A stream can have only one capture");
    stream.capture = current().capture_of(static_cast<Capture*>(graph)->parent).body;
    stream.capture->mode = mode;
  });
}

int cuTensorMapEncodeTiled(void* object, int type, unsigned rank, void* address, const uint64_t* sizes,
                           const uint64_t* strides, const unsigned* box, const unsigned* steps, int,
                           int swizzle, int, int) {
  return call([&] {
    const TensorMap map{object, type, rank, address, sizes, strides, steps, swizzle};
    check_tiled_map(current().capability, map, box);
    require_mapped_memory(map);
    std::memset(object, 0, 128);
  });
}

int cuTensorMapEncodeIm2col(void* object, int type, unsigned rank, void* address, const uint64_t* sizes,
                            const uint64_t* strides, const int* lower, const int* upper, unsigned channels,
                            unsigned pixels, const unsigned* steps, int, int swizzle, int, int) {
  return call([&] {
    const TensorMap map{object, type, rank, address, sizes, strides, steps, swizzle};
    check_im2col_map(current().capability, map, lower, upper, channels, pixels);
    require_mapped_memory(map);
    std::memset(object, 0, 128);
  });
}
}

}  // namespace kiln::stand_in
