#pragma once

#include <bit>
#include <functional>
#include <map>
#include <memory>
#include <variant>

#include "cuda/device/driver.h"
#include "stand_in/limits.h"
#include "stand_in/stand_in.h"

// What the stand-in's calls work on. Everything but `call` must be used inside a `call`.
namespace kiln::stand_in {

constexpr int kGlobalCapture = 0;

// The launches of a stream that the host has not waited for are those after `finished`.
struct Progress {
  int64_t issued = 0, finished = 0;
};

using Launches = std::vector<uintptr_t>;  // Each is known by the first word of its arguments.

struct Capture {
  int mode = kGlobalCapture;
  Launches launches;
  void* last_node = nullptr;  // A node's handle is its place among the launches, counted from 1.
  std::vector<void*> forks;   // The other streams that have joined it.
  // A capture's address is the handle of its graph. The body of a conditional node counts as running once.
  std::vector<uint64_t> unused_conditions;
  std::shared_ptr<Capture> body;  // This belongs to the last conditional node.
  void* body_handle = nullptr;
  Capture* parent = nullptr;
};

struct Stream {
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
  std::shared_ptr<Capture> capture;
  int64_t captured = 0, joined = 0;  // Launches in captures, and how many of them another stream waits for.
};

struct Event {
  std::shared_ptr<Progress> progress;  // Null until it is recorded.
  int64_t position = 0;
  std::shared_ptr<Capture> capture;
  void* stream = nullptr;
  bool has_timing = true;
  int64_t microseconds = 0;  // Each launch on the GPU takes one.
};

struct Memory {
  size_t bytes = 0;
  bool is_on_host = false;
};

struct Module {
  int allowed_shared_bytes = 48 << 10;  // It is also its own only function.
};

struct Graph {
  Launches launches;
};

// This is one context of a GPU, and its address is the context's handle. Contexts of one GPU reach each
// other's memory, but share no other object.
struct Gpu {
  using Object = std::variant<Memory, Module, Stream, Event, Graph>;

  // Memory is found by its address, and the rest by handles that are never given twice.
  void* add(Object object, void* address = nullptr);

  template <class Kind>
  Kind& get(void* handle) {
    const auto found = objects.find(handle);
    require(found != objects.end() && std::holds_alternative<Kind>(found->second),
            "A handle must be alive, and of the current context");
    return std::get<Kind>(found->second);
  }

  template <class Kind>
  void remove(void* handle) {
    get<Kind>(handle);
    objects.erase(handle);
  }

  // Both null and CU_STREAM_LEGACY, which is 1, name the default stream.
  Stream& stream(void* handle) {
    return std::bit_cast<uintptr_t>(handle) > 1 ? get<Stream>(handle) : default_stream;
  }
  bool has_memory(const void* address, size_t bytes) const;
  void require_memory(const void* address, size_t bytes) const;
  void launch(void* stream, const Launches& launches);
  // Returns the first word of the arguments, if the launch is legal.
  uintptr_t accept(const cuda::LaunchConfig& config, void* function, void** arguments);
  void launch(const cuda::LaunchConfig& config, void* function, void** arguments);
  int64_t unfinished();
  Capture& capture_of(void* graph);  // The graph must be one that a stream is capturing.

  int ordinal = 0, capability = 0;
  int64_t capacity = int64_t{80} << 30;
  unsigned most_threads = 1024;
  Usage usage;
  Launches launched;
  std::map<const void*, Object> objects;
  Stream default_stream;
  std::vector<std::shared_ptr<Progress>> busy;  // Streams may be destroyed with work under way.
};

struct Thread {
  std::vector<Gpu*> contexts;
  int capture_mode = kGlobalCapture;
  const char* last_fault = "out of memory";
};

Thread& this_thread();
Gpu& gpu_at(int ordinal);
Gpu& current();
Gpu& create_context(int ordinal);
void destroy_context(const Gpu* context);

// For allocating, freeing and waiting, which a global capture forbids to every thread that has not opted out.
void require_no_global_capture();

// Does the work under the machine's lock, and turns a Fault into its status.
int call(const std::function<void()>& work);

// Declared and exported from the product's list, so that a definition with other parameters does not compile.
using cuda::ConditionalNodeParameters, cuda::DeviceAttribute, cuda::FunctionAttribute,
    cuda::KernelNodeParameters, cuda::LaunchConfig, cuda::PointerAttribute;
#pragma GCC visibility push(default)
#define KILN_DECLARE(member, symbol, parameters) extern "C" int symbol parameters;
KILN_DRIVER_FUNCTIONS(KILN_DECLARE)
KILN_OPTIONAL_DRIVER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
// TensorRT's interface calls these too.
extern "C" int cuDevicePrimaryCtxRelease_v2(int gpu);
extern "C" int cuCtxGetCurrent(void** context);
extern "C" int cuCtxGetDevice(int* gpu);
extern "C" int cuCtxSynchronize();
extern "C" int cuMemcpy(void* to, const void* from, size_t bytes);
extern "C" int cuMemcpyAsync(void* to, const void* from, size_t bytes, void* stream);
// Only programs call these.
extern "C" int cuCtxCreate_v2(void** context, unsigned flags, int gpu);
extern "C" int cuCtxDestroy_v2(void* context);
extern "C" int cuCtxSetCurrent(void* context);
#pragma GCC visibility pop

}  // namespace kiln::stand_in
