#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace kiln::cuda {

// The part of the CUDA driver's interface that Kiln uses is declared here, so that building needs no toolkit.
// Handles and device addresses are all `void*`.

struct LaunchAttribute {
  enum Id : int { cluster_size = 4, dependent_launch = 6 };
  Id id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNodeParameters {
  void* function;
  unsigned grid[3], block[3], shared_bytes;
  void **arguments, **extra;
};

// This is CUgraphNodeParams for an IF or a WHILE node with one body.
struct ConditionalNodeParameters {
  int node_type = 13, reserved[3] = {};
  uint64_t handle = 0;
  int repeats = 0;
  unsigned body_count = 1;
  void** bodies = nullptr;  // The driver sets this.
  void* context = nullptr;
  int64_t padding[26] = {};
};
static_assert(sizeof(void*) != 8 || sizeof(ConditionalNodeParameters) == 256);

enum class DeviceAttribute : int {
  multiprocessors = 16,
  major = 75,
  minor = 76,
  reaches_pageable_memory = 88
};
enum class PointerAttribute : int { memory_type = 2, device_address = 3, ordinal = 9 };
enum class FunctionAttribute : int { max_dynamic_shared_bytes = 8, shared_carveout_percent = 9 };

// Each entry is X(member, exported symbol, parameters). Every function returns a status for `check`.
// clang-format off
#define KILN_DRIVER_FUNCTIONS(X)                                                                     \
  X(init, cuInit, (unsigned))                                                                        \
  X(get_version, cuDriverGetVersion, (int*))                                                         \
  X(get_error_string, cuGetErrorString, (int, const char**))                                         \
  X(device_count, cuDeviceGetCount, (int*))                                                          \
  X(device_get, cuDeviceGet, (int*, int))                                                            \
  X(device_name, cuDeviceGetName, (char*, int, int))                                                 \
  X(device_attribute, cuDeviceGetAttribute, (int*, DeviceAttribute, int))                            \
  X(context_retain, cuDevicePrimaryCtxRetain, (void**, int))                                         \
  X(context_push, cuCtxPushCurrent_v2, (void*))                                                      \
  X(context_pop, cuCtxPopCurrent_v2, (void**))                                                       \
  X(memory_info, cuMemGetInfo_v2, (size_t*, size_t*))                                                \
  X(memory_allocate, cuMemAlloc_v2, (void**, size_t))                                                \
  X(memory_free, cuMemFree_v2, (void*))                                                              \
  X(pointer_attributes, cuPointerGetAttributes, (unsigned, PointerAttribute*, void**, const void*))  \
  X(host_allocate, cuMemAllocHost_v2, (void**, size_t))                                              \
  X(host_free, cuMemFreeHost, (void*))                                                               \
  X(upload, cuMemcpyHtoDAsync_v2, (void*, const void*, size_t, void*))                               \
  X(download, cuMemcpyDtoHAsync_v2, (void*, const void*, size_t, void*))                             \
  X(copy, cuMemcpyDtoDAsync_v2, (void*, const void*, size_t, void*))                                 \
  X(fill, cuMemsetD8Async, (void*, unsigned char, size_t, void*))                                    \
  X(module_load, cuModuleLoadData, (void**, const void*))                                            \
  X(module_unload, cuModuleUnload, (void*))                                                          \
  X(module_function, cuModuleGetFunction, (void**, void*, const char*))                              \
  X(function_set, cuFuncSetAttribute, (void*, FunctionAttribute, int))                               \
  X(launch, cuLaunchKernel,                                                                          \
    (void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,     \
     void**))                                                                                        \
  X(stream_create, cuStreamCreate, (void**, unsigned))                                               \
  X(stream_destroy, cuStreamDestroy_v2, (void*))                                                     \
  X(stream_synchronize, cuStreamSynchronize, (void*))                                                \
  X(stream_wait, cuStreamWaitEvent, (void*, void*, unsigned))                                        \
  X(stream_is_capturing, cuStreamIsCapturing, (void*, int*))                                         \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int*))                                \
  X(capture_begin, cuStreamBeginCapture_v2, (void*, int))                                            \
  X(capture_end, cuStreamEndCapture, (void*, void**))                                                \
  X(capture_info, cuStreamGetCaptureInfo_v2, (void*, int*, uint64_t*, void**, void* const**, size_t*)) \
  X(graph_set_kernel, cuGraphExecKernelNodeSetParams, (void*, void*, const KernelNodeParameters*))   \
  X(graph_instantiate, cuGraphInstantiateWithFlags, (void**, void*, unsigned long long))             \
  X(graph_destroy, cuGraphDestroy, (void*))                                                          \
  X(graph_launch, cuGraphLaunch, (void*, void*))                                                     \
  X(graph_executable_destroy, cuGraphExecDestroy, (void*))                                           \
  X(event_create, cuEventCreate, (void**, unsigned))                                                 \
  X(event_destroy, cuEventDestroy_v2, (void*))                                                       \
  X(event_record, cuEventRecord, (void*, void*))                                                     \
  X(event_synchronize, cuEventSynchronize, (void*))                                                  \
  X(event_elapsed, cuEventElapsedTime, (float*, void*, void*))

// These are null if the driver lacks them. The first four let the GPU steer branches and loops, and only Hopper
// and later GPUs need the others.
#define KILN_OPTIONAL_DRIVER_FUNCTIONS(X)                                                            \
  X(conditional_create, cuGraphConditionalHandleCreate, (uint64_t*, void*, void*, unsigned, unsigned)) \
  X(graph_add_node, cuGraphAddNode, (void**, void*, void* const*, size_t, ConditionalNodeParameters*)) \
  X(capture_set_dependencies, cuStreamUpdateCaptureDependencies, (void*, void**, size_t, unsigned))  \
  X(capture_begin_in_graph, cuStreamBeginCaptureToGraph,                                             \
    (void*, void*, void* const*, const void*, size_t, int))                                          \
  X(launch_with_attributes, cuLaunchKernelEx, (const LaunchConfig*, void*, void**, void**))          \
  X(encode_tiled_map, cuTensorMapEncodeTiled,                                                        \
    (void*, int, unsigned, void*, const uint64_t*, const uint64_t*, const unsigned*, const unsigned*, \
     int, int, int, int))                                                                            \
  X(encode_im2col_map, cuTensorMapEncodeIm2col,                                                      \
    (void*, int, unsigned, void*, const uint64_t*, const uint64_t*, const int*, const int*, unsigned, \
     unsigned, const unsigned*, int, int, int, int))
// clang-format on

struct Driver {
#define KILN_MEMBER(member, symbol, parameters) int(*member) parameters = nullptr;
  KILN_DRIVER_FUNCTIONS(KILN_MEMBER)
  KILN_OPTIONAL_DRIVER_FUNCTIONS(KILN_MEMBER)
#undef KILN_MEMBER
  int version = 0;  // CUDA 12.3 is 12030.
};

inline constexpr int kOldestDriverVersion = 11040;

#ifdef _WIN32
inline constexpr const char* kDriverFile = "nvcuda.dll";
#else
inline constexpr const char* kDriverFile = "libcuda.so.1";
#endif

// Opens and starts the driver on first use. Throws `device`, with the reason, if that fails.
const Driver& driver();

// Returns true in a child that was forked after the driver started. `driver` throws there.
bool is_driver_inherited();

inline constexpr int kOutOfMemory = 2;
inline constexpr int kRelaxedCapture = 2;

// Throws `out_of_memory` or `device` for a failed call: "`action` failed: the driver's reason."
void check(int status, std::string_view action);

// As `check`, but throws `unsupported` if the driver refuses a kernel's resources. The GPU stays usable after
// that, so the tuner drops the candidate and goes on.
void check_launch_status(int status, std::string_view action);

// Throws `device` if an optional function is null. `feature` names what needs it.
void require_function(bool is_present, std::string_view feature);

// A ContextScope makes a context current, and restores the caller's when it ends. It also relaxes the
// thread's capture mode, so that allocating, freeing and waiting do not invalidate a graph that the caller or
// another thread is capturing.
class ContextScope {
 public:
  explicit ContextScope(void* context);
  ContextScope(const ContextScope&) = delete;
  ~ContextScope();

 private:
  int capture_mode_ = kRelaxedCapture;  // After the exchange, this holds the caller's mode.
};

// A Handle owns a driver object, and releases it in its context when the last copy is destroyed.
using Handle = std::shared_ptr<void>;
Handle own(void* context, void* object, int (*release)(void*));

// Creates a stream that does not synchronize with the default stream.
Handle make_stream(void* context);

// The context must be current for these.
bool is_capturing(void* stream);
Handle make_event(void* context, unsigned flags = 0);
double microseconds_between(const Handle& first_event, const Handle& last_event);

}  // namespace kiln::cuda
