#include "system/device.h"

#include <cstdlib>
#include <cstring>
#include <map>

#include "system/failure.h"
#include "system/loader.h"

namespace kiln::tensorrt {
namespace {

constexpr char kDeviceVariable[] = "KILN_TENSORRT_DEVICE";

// Returns the function's status, or -1 if it is null.
template <class... Args>
int call_found(void* function, Args... args) {
  return function ? reinterpret_cast<int (*)(Args...)>(function)(args...) : -1;
}

template <class... Args>
int call_driver(const char* name, Args... args) {
  return call_found(driver_function(name), args...);
}

void require_success(int status, const char* doing) {
  if (status != 0) fail(KILN_DEVICE_ERROR, "{} failed with CUDA error {}.", doing, status);
}

bool is_cpu_asked_for() {
  const char* value = std::getenv(kDeviceVariable);
  if (value && *value && value != kCpu) fail("{} may only be 'cpu', but it is '{}'.", kDeviceVariable, value);
  return value && *value;
}

// Handles are never destroyed: by the time that a thread ends, their library may have shut down.
void* handle_from(const char* create) {
  thread_local std::map<std::string, void*> handles;
  void*& handle = handles[create + current_device()];
  if (!handle && call_found(loaded_function(create), &handle) != 0) handle = nullptr;
  return handle;
}

}  // namespace

std::string current_device() {
  if (is_cpu_asked_for() || kiln_gpu_count() == 0) return std::string(kCpu);
  int ordinal = 0;  // It stays so until the program has used a GPU.
  call_driver("cuCtxGetDevice", &ordinal);
  return fmt::format("cuda:{}", ordinal);
}

std::string cpu_notice() {
  return fmt::format("{}, so Kiln runs the engine on the CPU. Bindings and plugins use host memory.",
                     is_cpu_asked_for() ? fmt::format("{} is 'cpu'", kDeviceVariable) : "There is no GPU");
}

void copy_to_host(const std::string& device, void* host, const void* address, size_t bytes) {
  if (device == kCpu) {
    std::memcpy(host, address, bytes);
    return;
  }
  require_success(call_driver("cuCtxSynchronize"), "Waiting for the GPU");
  require_success(call_driver("cuMemcpy", host, address, bytes), "Copying from the GPU");
}

void record_event(void* event, void* stream) {
  require_success(call_driver("cuEventRecord", event, stream), "Recording the event");
}

void* cublas_handle() { return handle_from("cublasCreate_v2"); }
void* cudnn_handle() { return handle_from("cudnnCreate"); }

}  // namespace kiln::tensorrt
