#include "driver/backends.h"

#include <algorithm>
#include <set>

#include "cpu/tactics/cpu_backend.h"
#include "cuda/backend/cuda_backend.h"
#include "cuda/backend/library_tactics.h"
#include "cuda/device/cuda_device.h"
#include "cuda/jit/nvrtc.h"

namespace kiln::driver {
namespace {

using Families = std::set<std::string>;

// Returns the families of every backend, so that one list of tactics is valid on all machines.
Families known_families() {
  Families families(std::begin(cuda::kLibraryFamilies), std::end(cuda::kLibraryFamilies));
  for (const Tactic& tactic : cuda::all_tactics()) families.insert(tactic.family);
  for (const Tactic& tactic : cpu::make_backend(1).tactics) families.insert(tactic.family);
  return families;
}

void require_known(const std::string& family, const Families& known) {
  if (known.contains(family)) return;
  std::string names;
  for (const std::string& name : known) names += (names.empty() ? "" : ", ") + name;
  fail(ErrorKind::invalid_argument, "There is no family of tactics named '{}'; the families are {}.", family,
       names);
}

Backend gpu_or_else_cpu(int threads, const std::string& cache_folder, const Reporter& reporter) {
  std::string why_none;
  if (cuda::device_count(&why_none) == 0) {
    reporter.log(Severity::info, "Building for the CPU, since there is no GPU that Kiln can use. {}",
                 why_none);
    return cpu::make_backend(threads);
  }
  try {
    return cuda::make_backend(0, cache_folder);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::device && error.kind() != ErrorKind::unsupported) throw;
    reporter.log(Severity::warning, "Building for the CPU, since Kiln cannot build for the GPU. {}",
                 error.what());
    return cpu::make_backend(threads);
  }
}

Backend backend_of(const DeviceChoice& device, const std::optional<std::string>& architecture,
                   const std::string& cache_folder, const Reporter& reporter) {
  if (architecture) {
    if (device.kind == DeviceKind::cpu) {
      fail(ErrorKind::invalid_argument, "The target '{}' asks for a GPU engine, but the device is the CPU.",
           *architecture);
    }
    return cuda::make_offline_backend(*architecture, cache_folder);
  }
  if (device.kind == DeviceKind::cpu) return cpu::make_backend(device.threads);
  if (device.kind == DeviceKind::cuda) return cuda::make_backend(device.ordinal, cache_folder);
  return gpu_or_else_cpu(device.threads, cache_folder, reporter);
}

}  // namespace

Backend choose_backend(const DeviceChoice& device, const std::optional<std::string>& architecture,
                       const std::string& cache_folder, const Reporter& reporter) {
  Backend backend = backend_of(device, architecture, cache_folder, reporter);
  if (backend.target.architecture == "sm_90a" && !cuda::nvrtc_has_wgmma()) {
    reporter.log(Severity::warning,
                 "NVRTC 11 lacks Hopper's wgmma instructions, so this engine will be slower than with NVRTC "
                 "12 or later.");
  }
  return backend;
}

Backend untimed_backend(const Target& target, const std::string& cache_folder) {
  if (target.kind == DeviceKind::cuda) return cuda::make_offline_backend(target, cache_folder);
  Backend backend = cpu::make_backend(target.processors);
  backend.target = target;
  backend.device = nullptr;
  return backend;
}

std::vector<std::string> forbidden_families(std::string_view list) {
  constexpr std::string_view kSeparators = ", ";
  if (list.empty()) return {std::begin(cuda::kLibraryFamilies), std::end(cuda::kLibraryFamilies)};
  const Families known = known_families();
  Families alone, added, forbidden;
  for (size_t start = 0; (start = list.find_first_not_of(kSeparators, start)) != std::string_view::npos;) {
    const std::string_view word = list.substr(start, list.find_first_of(kSeparators, start) - start);
    Families& kind = word.starts_with('-') ? forbidden : word.starts_with('+') ? added : alone;
    const std::string family(word.substr(&kind == &alone ? 0 : 1));
    require_known(family, known);
    kind.insert(family);
    start += word.size();
  }
  for (const std::string& family : known) {
    const bool is_usual = alone.empty() && std::ranges::count(cuda::kLibraryFamilies, family) == 0;
    if (!is_usual && !alone.contains(family) && !added.contains(family)) forbidden.insert(family);
  }
  return {forbidden.begin(), forbidden.end()};
}

void add_library_families(Backend& backend, int ordinal, TuningConfig& config, const Reporter& reporter) {
  if (backend.target.kind != DeviceKind::cuda) return;
  for (const std::string_view family : cuda::kLibraryFamilies) {
    if (std::ranges::count(config.forbidden_families, family) > 0) continue;
    try {
      cuda::add_library_family(backend, ordinal, family);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::device) throw;
      reporter.log(Severity::warning, "The family {} is left out. {}", family, error.what());
      config.forbidden_families.emplace_back(family);
    }
  }
}

}  // namespace kiln::driver
