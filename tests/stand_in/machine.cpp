#include "stand_in/machine.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <list>
#include <mutex>
#include <utility>

namespace kiln::stand_in {
namespace {

constexpr size_t kRememberedLaunches = 1 << 16;  // This bounds the memory of a program that never asks.

struct Machine {
  std::mutex mutex;
  std::array<Gpu, std::size(kCapabilities)> gpus;
  std::list<Gpu> created_contexts;
  std::vector<std::string> faults;
  uintptr_t handles = 0;
};

// Never destroyed, since a program's own static objects may use it as they go.
Machine& machine() {
  static Machine& instance = *new Machine;
  return instance;
}

bool holds(const Gpu& context, const void* address, size_t bytes) {
  auto found = context.objects.upper_bound(address);
  const Memory* memory = found == context.objects.begin() ? nullptr : std::get_if<Memory>(&(--found)->second);
  return memory && reinterpret_cast<uintptr_t>(address) + bytes <=
                       reinterpret_cast<uintptr_t>(found->first) + memory->bytes;
}

}  // namespace

void* Gpu::add(Object object, void* address) {
  if (!address) address = reinterpret_cast<void*>(++machine().handles * 16);
  objects.emplace(address, std::move(object));
  return address;
}

bool Gpu::has_memory(const void* address, size_t bytes) const {
  return holds(gpu_at(ordinal), address, bytes) ||
         std::ranges::any_of(machine().created_contexts, [&](const Gpu& context) {
           return context.ordinal == ordinal && holds(context, address, bytes);
         });
}

void Gpu::require_memory(const void* address, size_t bytes) const {
  require(has_memory(address, bytes), "Device memory must lie in one allocation of the current GPU");
}

void Gpu::launch(void* handle, const Launches& launches) {
  Stream& queue = stream(handle);
  const int64_t count = std::ssize(launches);
  if (queue.capture) {
    std::ranges::copy(launches, std::back_inserter(queue.capture->launches));
    queue.captured += count;
    return;
  }
  usage.launches += count;
  if (launched.size() > kRememberedLaunches) launched.clear();
  std::ranges::copy(launches, std::back_inserter(launched));
  queue.progress->issued += count;
  if (std::ranges::count(busy, queue.progress) == 0) busy.push_back(queue.progress);
}

uintptr_t Gpu::accept(const cuda::LaunchConfig& config, void* function, void** arguments) {
  constexpr int kOutOfResources = 701;
  check_launch(capability, config, get<Module>(function).allowed_shared_bytes);
  if (config.block[0] > most_threads) throw Fault{"too many resources requested for launch", kOutOfResources};
  uintptr_t first = 0;
  if (arguments) std::memcpy(&first, arguments[0], sizeof(first));
  return first;
}

void Gpu::launch(const cuda::LaunchConfig& config, void* function, void** arguments) {
  launch(config.stream, {accept(config, function, arguments)});
}

Capture& Gpu::capture_of(void* graph) {
  const bool is_capturing = std::ranges::any_of(objects, [&](const auto& entry) {
    const auto* stream = std::get_if<Stream>(&entry.second);
    return stream && stream->capture.get() == graph;
  });
  require(graph && is_capturing, "A graph must be alive, and of the current context");
  return *static_cast<Capture*>(graph);
}

int64_t Gpu::unfinished() {
  std::erase_if(busy, [](const auto& progress) { return progress->finished == progress->issued; });
  int64_t count = 0;
  for (const auto& progress : busy) count += progress->issued - progress->finished;
  return count;
}

Thread& this_thread() {
  thread_local Thread thread;
  return thread;
}

Gpu& gpu_at(int ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(kCapabilities), "A GPU's ordinal must be below their count");
  Gpu& gpu = machine().gpus[ordinal];
  gpu.ordinal = ordinal;
  gpu.capability = kCapabilities[ordinal];
  return gpu;
}

Gpu& current() {
  require(!this_thread().contexts.empty(), "A context must be current");
  return *this_thread().contexts.back();
}

Gpu& create_context(int ordinal) {
  const int capability = gpu_at(ordinal).capability;
  Gpu& context = machine().created_contexts.emplace_back();
  context.ordinal = ordinal;
  context.capability = capability;
  return context;
}

void destroy_context(const Gpu* context) {
  require(machine().created_contexts.remove_if([&](const Gpu& one) { return &one == context; }) == 1,
          "Only a context that was created can be destroyed");
  std::erase(this_thread().contexts, context);
}

void require_no_global_capture() {
  if (this_thread().capture_mode != kGlobalCapture) return;
  for (const Gpu& gpu : machine().gpus) {
    for (const auto& [handle, object] : gpu.objects) {
      const Stream* stream = std::get_if<Stream>(&object);
      require(!stream || !stream->capture || stream->capture->mode != kGlobalCapture,
              "No thread may allocate, free or wait during a global capture");
    }
  }
}

int call(const std::function<void()>& work) {
  const std::lock_guard lock(machine().mutex);
  try {
    work();
  } catch (const Fault& fault) {
    this_thread().last_fault = fault.rule;
    if (fault.status != Fault().status) return fault.status;
    machine().faults.emplace_back(fault.rule);
    std::fprintf(stderr, "Driver fault: %s.\n", fault.rule);
    return fault.status;
  }
  return 0;
}

Usage usage(int ordinal) {
  const std::lock_guard lock(machine().mutex);
  Gpu& gpu = gpu_at(ordinal);
  gpu.usage.objects = std::ssize(gpu.objects);
  gpu.usage.unfinished = gpu.unfinished();
  return gpu.usage;
}

std::vector<uintptr_t> take_first_arguments(int ordinal) {
  const std::lock_guard lock(machine().mutex);
  return std::exchange(gpu_at(ordinal).launched, {});
}

void limit_memory(int ordinal, int64_t bytes) {
  call([&] { gpu_at(ordinal).capacity = bytes; });
}

void limit_threads(int ordinal, int threads) {
  call([&] { gpu_at(ordinal).most_threads = threads; });
}

std::vector<std::string> take_faults() {
  const std::lock_guard lock(machine().mutex);
  return std::exchange(machine().faults, {});
}

}  // namespace kiln::stand_in
