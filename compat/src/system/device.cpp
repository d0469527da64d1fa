#include "system/device.h"

#include <cstdlib>
#include <cstring>
#include <map>

#include "support/os/system.h"
#include "system/failure.h"

namespace kiln::tensorrt {
namespace {

constexpr char kDeviceVariable[] = "KILN_TENSORRT_DEVICE";

// Returns the function's status, or -1 if it is null.
template <class... Args>
int call_found(void* function, Args... args) {
  return function ? reinterpret_cast<int (*)(Args...)>(function)(args...) : -1;
}

// Returns null if there is no driver, or it lacks the function.
void* driver_function(const char* name) {
  std::string why_not;
  static void* const driver =
      system::open_library(system::kIsWindows ? "nvcuda.dll" : "libcuda.so.1", why_not);
  return driver ? system::library_symbol(driver, name) : nullptr;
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

// The result is empty if the driver offers the program a GPU, whether or not Kiln can use it.
std::string why_without_gpu() {
  constexpr int kNotInstalled = -1, kStubLibrary = 34, kNoDevice = 100;
  int count = 0, status = call_driver("cuInit", 0U);
  if (status == 0) status = call_driver("cuDeviceGetCount", &count);
  if (status == kNotInstalled || status == kStubLibrary) return "There is no GPU with an NVIDIA driver";
  if (status == 0 || status == kNoDevice) return count > 0 ? "" : "There is no GPU";
  const char* reason = nullptr;
  call_driver("cuGetErrorString", status, &reason);
  return fmt::format("The NVIDIA driver did not start ({}, CUDA error {})",
                     reason ? reason : "no reason given", status);
}

int ordinal_of(const std::string& device) { return std::stoi(device.substr(device.find(':') + 1)); }

// The calling thread need not have used CUDA before, so its GPU's primary context is made current.
class PrimaryContext {
 public:
  explicit PrimaryContext(const std::string& device) {
    void* context = nullptr;
    require_success(call_driver("cuDevicePrimaryCtxRetain", &context, ordinal_of(device)), "Opening the GPU");
    require_success(call_driver("cuCtxPushCurrent_v2", context), "Selecting the GPU");
  }
  PrimaryContext(const PrimaryContext&) = delete;
  ~PrimaryContext() {
    void* context = nullptr;
    call_driver("cuCtxPopCurrent_v2", &context);
  }
};

void copy_on_host(void* to, const void* from, size_t bytes, const std::string& what) {
  if (system::is_unreadable(from) || system::is_unreadable(to))
    fail("{} is on a GPU that cannot be used, or has been freed. {}", what,
         current_device() == kCpu ? cpu_notice() : "");
  std::memcpy(to, from, bytes);
}

// Handles are never destroyed: by the time that a thread ends, their library may have shut down.
void* handle_from(const char* create) {
  thread_local std::map<std::string, void*> handles;
  void*& handle = handles[create + current_device()];
  if (!handle && call_found(system::loaded_symbol(create), &handle) != 0) handle = nullptr;
  return handle;
}

}  // namespace

std::string current_device() {
  if (is_cpu_asked_for() || !why_without_gpu().empty()) return std::string(kCpu);
  if (kiln_gpu_count() == 0) {
    int version = 0;
    call_driver("cuDriverGetVersion", &version);
    fail(KILN_DEVICE_ERROR,
         "Kiln needs an NVIDIA driver for CUDA 11.4 or later, but this one is too old: it is for CUDA {}.{}. "
         "Update "
         "it, or set {}=cpu and give the engine host memory.",
         version / 1000, version % 1000 / 10, kDeviceVariable);
  }
  int ordinal = 0;  // The ordinal stays 0 until the program has used a GPU.
  call_driver("cuCtxGetDevice", &ordinal);
  return fmt::format("cuda:{}", ordinal);
}

std::string cpu_notice() {
  return fmt::format("{}, so Kiln runs the engine on the CPU. Bindings and plugins use host memory.",
                     is_cpu_asked_for() ? fmt::format("{} is 'cpu'", kDeviceVariable) : why_without_gpu());
}

void copy_to_host(const std::string& device, void* host, const void* address, size_t bytes,
                  const std::string& what) {
  if (bytes == 0) return;
  if (device == kCpu) return copy_on_host(host, address, bytes, what);
  require_success(call_driver("cuCtxSynchronize"), "Waiting for the GPU");
  require_success(call_driver("cuMemcpy", host, address, bytes), "Copying from the GPU");
}

void copy_in_stream(const std::string& device, void* to, const void* from, size_t bytes, void* stream,
                    const std::string& what) {
  if (bytes == 0) return;
  if (device == kCpu) return copy_on_host(to, from, bytes, what);
  const PrimaryContext context(device);
  require_success(call_driver("cuMemcpyAsync", to, from, bytes, stream), "Copying to or from the GPU");
  require_success(call_driver("cuStreamSynchronize", stream), "Waiting for the stream");
}

void copy_from_anywhere(const std::string& device, void* to, const void* from, size_t bytes,
                        const std::string& what) {
  if (device == kCpu || !(system::is_unreadable(from) || system::is_unreadable(to)))
    return copy_on_host(to, from, bytes, what);
  copy_to_host(device, to, from, bytes, what);
  require_success(call_driver("cuCtxSynchronize"), "Waiting for the GPU");
}

bool is_in_own_context(const std::string& device) {
  void *current = nullptr, *primary = nullptr;
  int ordinal = 0;
  if (device == kCpu || call_driver("cuCtxGetCurrent", &current) != 0 || !current) return false;
  // A context of another GPU says nothing about the stream, which must belong to the engine's.
  if (call_driver("cuCtxGetDevice", &ordinal) != 0 || ordinal != ordinal_of(device)) return false;
  require_success(call_driver("cuDevicePrimaryCtxRetain", &primary, ordinal), "Opening the GPU");
  require_success(call_driver("cuDevicePrimaryCtxRelease_v2", ordinal), "Closing the GPU");
  return current != primary;
}

void wait_for(void* stream) {
  require_success(call_driver("cuStreamSynchronize", stream), "Waiting for the stream");
}

void wait_for_program(const std::string& device, void* stream) {
  if (device == kCpu) return;
  if (is_in_own_context(device)) return wait_for(stream);
  const PrimaryContext context(device);
  wait_for(stream);
}

DeviceBuffer::DeviceBuffer(std::string device, size_t bytes, const kiln_allocator* allocator)
    : device_(std::move(device)), allocator_(allocator) {
  bytes = std::max<size_t>(bytes, 1);
  if (allocator_) {
    address_ = allocator_->allocate(allocator_->user, bytes, kDeviceAlignment);
    if (!address_) fail(KILN_OUT_OF_MEMORY, "The allocator gave no memory when asked for {} bytes.", bytes);
    return;
  }
  if (device_ == kCpu) {
    on_host_.resize(bytes);
    address_ = on_host_.data();
    return;
  }
  const PrimaryContext context(device_);
  require_success(call_driver("cuMemAlloc_v2", &address_, bytes), "Allocating the GPU's memory");
}

DeviceBuffer::~DeviceBuffer() {
  try {
    if (device_ != kCpu) {
      const PrimaryContext context(device_);
      // The driver waits for the last copy before it frees memory, but an allocator does not.
      allocator_ ? call_driver("cuCtxSynchronize") : call_driver("cuMemFree_v2", address_);
    }
  } catch (const Error&) {
    // While the process exits, the driver may be gone already, and with it the memory.
  }
  if (allocator_) allocator_->deallocate(allocator_->user, address_);
}

void DeviceBuffer::copy_to(void* to, size_t bytes, void* stream) {
  if (bytes == 0) return;
  if (device_ == kCpu) return copy_on_host(to, address_, bytes, "An output's memory");
  const PrimaryContext context(device_);
  require_success(call_driver("cuMemcpyAsync", to, address_, bytes, stream_ = stream), "Copying on the GPU");
}

void DeviceBuffer::wait() const {
  if (device_ == kCpu) return;
  const PrimaryContext context(device_);
  wait_for(stream_);
}

bool is_capturing(const std::string& device, void* stream) {
  if (device == kCpu) return false;
  const PrimaryContext context(device);
  constexpr int kWouldJoinCapture = 906;
  int status = 0;
  const int result = call_driver("cuStreamIsCapturing", stream, &status);
  if (result == kWouldJoinCapture) return true;
  require_success(result, "Querying the stream");
  return status != 0;
}

void record_event(void* event, void* stream) {
  require_success(call_driver("cuEventRecord", event, stream), "Recording the event");
}

void* cublas_handle() { return handle_from("cublasCreate_v2"); }
void* cudnn_handle() { return handle_from("cudnnCreate"); }

}  // namespace kiln::tensorrt
