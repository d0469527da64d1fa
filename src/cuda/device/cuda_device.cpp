#include "cuda/device/cuda_device.h"

#include <algorithm>

#include "cuda/device/driver.h"
#include "cuda/device/executable.h"
#include "cuda/device/graph_recorder.h"

namespace kiln::cuda {
namespace {

int gpu_at(int ordinal) {
  std::string why_none;
  const int count = device_count(&why_none);
  if (count == 0) fail(ErrorKind::device, "{}", why_none);
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorKind::device, "There is no GPU {}: this machine's are numbered 0 to {}.", ordinal, count - 1);
  }
  int gpu = 0;
  check(driver().device_get(&gpu, ordinal), "Opening the GPU");
  return gpu;
}

int attribute(int gpu, DeviceAttribute which) {
  int value = 0;
  check(driver().device_attribute(&value, which, gpu), "Querying the GPU");
  return value;
}

Target describe_gpu(int gpu) {
  char name[256] = {};
  check(driver().device_name(name, sizeof(name) - 1, gpu), "Querying the GPU");
  const int capability = 10 * attribute(gpu, DeviceAttribute::major) + attribute(gpu, DeviceAttribute::minor);
  return {DeviceKind::cuda, architecture_name(capability), name,
          attribute(gpu, DeviceAttribute::multiprocessors)};
}

class CudaDevice final : public Device, public RecordingDevice {
 public:
  CudaDevice(int gpu, const Allocator& allocator)
      : target_(describe_gpu(gpu)),
        reaches_pageable_memory_(attribute(gpu, DeviceAttribute::reaches_pageable_memory) != 0),
        allocator_(allocator) {
    // The context is never released: memory may outlive this object, and starting a context again takes most
    // of a second.
    check(driver().context_retain(&context_, gpu), "Opening the GPU");
    stream_ = make_stream(context_);
  }

  const Target& target() const override { return target_; }
  void* context() const { return context_; }

  DeviceMemory allocate(int64_t bytes) override {
    if (allocator_) return allocator_.take(bytes, *this);
    const ContextScope scope(context_);
    void* address = nullptr;
    const int status = driver().memory_allocate(&address, std::max<int64_t>(bytes, 1));
    if (status == kOutOfMemory) {
      size_t available = 0, total = 0;
      driver().memory_info(&available, &total);
      fail(ErrorKind::out_of_memory, "{} MiB are needed on the {}, and {} of its {} MiB are free.",
           ceil_div(bytes, 1 << 20), target_.device_name, available >> 20, total >> 20);
    }
    check(status, "Allocating GPU memory");
    return own(context_, address, driver().memory_free);
  }

  // With unified addressing, all page-locked memory is mapped at its host address.
  DeviceMemory allocate_on_host(int64_t bytes) override {
    const ContextScope scope(context_);
    void* address = nullptr;
    check(driver().host_allocate(&address, bytes), "Allocating page-locked memory");
    return own(context_, address, driver().host_free);
  }

  DeviceMemory share(const Bytes& constant) override {
    const auto bytes = static_cast<int64_t>(constant.size());
    DeviceMemory memory = allocate(bytes);
    upload(memory.get(), constant.data(), bytes);
    return memory;
  }

  void upload(void* to, const void* from_host, int64_t bytes) override {
    transfer(driver().upload, to, from_host, bytes, "Copying to the GPU");
  }
  void download(void* to_host, const void* from, int64_t bytes) override {
    transfer(driver().download, to_host, from, bytes, "Copying from the GPU");
  }
  void copy(void* to, const void* from, int64_t bytes) override {
    transfer(driver().copy, to, from, bytes, "Copying within the GPU");
  }
  void fill(void* to, uint8_t byte, int64_t bytes) override {
    transfer(driver().fill, to, byte, bytes, "Filling GPU memory");
  }

  bool is_capturing(void* stream) const override {
    const ContextScope scope(context_);
    return cuda::is_capturing(stream);
  }

  std::string place_out_of_reach(const void* address, void* stream) const override {
    constexpr unsigned kUnknownToTheDriver = 0, kOnAGpu = 2;
    using enum PointerAttribute;
    unsigned type = kUnknownToTheDriver;
    void* seen_by_kernels = nullptr;
    int gpu = 0;
    PointerAttribute questions[] = {memory_type, device_address, ordinal};
    void* answers[] = {&type, static_cast<void*>(&seen_by_kernels), &gpu};
    const ContextScope scope(context_);
    check(driver().pointer_attributes(std::size(questions), questions, answers, address), "Locating memory");
    // An address that a graph allocates has no memory behind it until the graph runs, so any is accepted
    // during capture.
    if (seen_by_kernels || is_capturing(stream)) return {};
    if (type == kUnknownToTheDriver) return reaches_pageable_memory_ ? "" : "on the host, or has been freed";
    return type == kOnAGpu ? fmt::format("on GPU {}", gpu) : "on the host";
  }

  std::unique_ptr<Executable> load(std::shared_ptr<const Plan> plan) override {
    const Target& wanted = plan->target;
    if (wanted.kind != DeviceKind::cuda || wanted.architecture != target_.architecture) {
      fail(ErrorKind::invalid_engine,
           "The engine was built for {} ({}), and this GPU is {} ({}). Build it again from its model here.",
           wanted.architecture, wanted.device_name, target_.architecture, target_.device_name);
    }
    return load_executable(context_, std::move(plan));
  }

  std::unique_ptr<RunRecorder> make_recorder() override { return make_graph_recorder(context_); }

 private:
  template <class Start, class Source>
  void transfer(Start start, void* to, Source from, int64_t bytes, std::string_view action) {
    if (bytes == 0) return;
    const ContextScope scope(context_);
    check(start(to, from, bytes, stream_.get()), action);
    check(driver().stream_synchronize(stream_.get()), action);
  }

  Target target_;
  bool reaches_pageable_memory_;
  Allocator allocator_;
  void* context_ = nullptr;
  Handle stream_;
};

}  // namespace

std::string architecture_name(int capability) {
  return fmt::format("sm_{}{}", capability, capability == 90 ? "a" : "");
}

int device_count(std::string* why_none) {
  int count = 0;
  try {
    check(driver().device_count(&count), "Counting GPUs");
    if (count == 0) fail(ErrorKind::device, "The NVIDIA driver reports no GPU.");
  } catch (const Error& error) {
    if (why_none) *why_none = error.what();
  }
  return count;
}

Target describe_device(int ordinal) { return describe_gpu(gpu_at(ordinal)); }

std::shared_ptr<Device> open_device(int ordinal, const Allocator& allocator) {
  return std::make_shared<CudaDevice>(gpu_at(ordinal), allocator);
}

void* context_of(const Device& opened) { return dynamic_cast<const CudaDevice&>(opened).context(); }

}  // namespace kiln::cuda
