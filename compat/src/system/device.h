#pragma once

#include <cstddef>
#include <string>

// The little of CUDA that Kiln's interface leaves to its caller.
namespace kiln::tensorrt {

inline constexpr std::string_view kCpu = "cpu";

// "cuda:N" for the calling thread's GPU. It is kCpu if there is none, or KILN_TENSORRT_DEVICE asks for that.
std::string current_device();
// Says why the device is the CPU, and what that means to the program.
std::string cpu_notice();

// Waits for the device first.
void copy_to_host(const std::string& device, void* host, const void* address, size_t bytes);
void record_event(void* event, void* stream);

// The calling thread's handles, or null if the program has not loaded that library.
void* cublas_handle();
void* cudnn_handle();

}  // namespace kiln::tensorrt
