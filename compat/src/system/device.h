#pragma once

#include <cstddef>
#include <kiln/runtime.hpp>
#include <string>
#include <vector>

// These functions make the few CUDA calls that Kiln's interface leaves to its caller.
namespace kiln::tensorrt {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr int64_t kDeviceAlignment = 256;  // CUDA aligns every allocation to this.

// Returns "cuda:N" for the calling thread's GPU, or kCpu if the program cannot have one or
// KILN_TENSORRT_DEVICE asks for the CPU. It throws if the program has a GPU that Kiln cannot use, since its
// addresses are there.
std::string current_device();
// Says why the device is the CPU, and what that means to the program.
std::string cpu_notice();

// Copies from the program's memory once all work on the device has ended. `what` names that memory.
void copy_to_host(const std::string& device, void* host, const void* address, size_t bytes,
                  const std::string& what);
// Copies in either direction after the stream's earlier work, and waits for the copy.
void copy_in_stream(const std::string& device, void* to, const void* from, size_t bytes, void* stream,
                    const std::string& what);
// Copies at once if both ends are host memory, and otherwise once all work on the device has ended.
void copy_from_anywhere(const std::string& device, void* to, const void* from, size_t bytes,
                        const std::string& what);
// Returns whether the thread's CUDA context is not the GPU's primary one, as after cuCtxCreate.
bool is_in_own_context(const std::string& device);
void wait_for(void* stream);  // The stream belongs to the thread's context.
// Waits for a stream of the program's, whichever context the thread has made current, if any.
void wait_for_program(const std::string& device, void* stream);
// The default stream counts as capturing while a stream that it synchronizes with is.
bool is_capturing(const std::string& device, void* stream);
void record_event(void* event, void* stream);

// Owns memory on the device. It comes from the allocator, which must outlive it, unless that is null.
class DeviceBuffer {
 public:
  DeviceBuffer(std::string device, size_t bytes, const kiln_allocator* allocator);
  DeviceBuffer(const DeviceBuffer&) = delete;
  ~DeviceBuffer();

  void* address() const { return address_; }
  void copy_to(void* to, size_t bytes, void* stream);  // The copy follows the stream's earlier work.
  void wait() const;  // Waits for the last copy, whose stream must still exist.

 private:
  std::string device_;
  const kiln_allocator* allocator_;
  std::vector<std::byte> on_host_;
  void *address_ = nullptr, *stream_ = nullptr;
};

// These return the calling thread's handles, or null if the program has not loaded that library.
void* cublas_handle();
void* cudnn_handle();

}  // namespace kiln::tensorrt
