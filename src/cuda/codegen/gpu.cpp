#include "cuda/codegen/gpu.h"

#include <charconv>

#include "support/error.h"

namespace kiln::cuda {
namespace {

constexpr int kKiB = 1024;

// An architecture that is not listed uses the row of the nearest older one. Pascal's SMs have more shared
// memory than their rows say, but a block can get only 48 KiB of it.
constexpr Gpu kGpus[] = {
    {60, 56, 49 * kKiB, 1400, 0.6e6, 4e6, 64, 0},          // P100
    {61, 28, 49 * kKiB, 1700, 0.4e6, 2.75e6, 128, 0},      // GTX 1080 Ti
    {62, 2, 49 * kKiB, 1300, 0.04e6, 0.5e6, 128, 0},       // Tegra X2
    {70, 80, 96 * kKiB, 1400, 0.8e6, 6e6, 64, 512},        // V100
    {72, 8, 96 * kKiB, 1350, 0.11e6, 0.5e6, 64, 512},      // Jetson Xavier
    {75, 40, 64 * kKiB, 1400, 0.28e6, 4e6, 64, 512},       // T4
    {80, 108, 164 * kKiB, 1400, 1.4e6, 40e6, 64, 1024},    // A100
    {86, 72, 100 * kKiB, 1650, 0.55e6, 6e6, 128, 512},     // A10
    {87, 16, 164 * kKiB, 1300, 0.18e6, 4e6, 128, 1024},    // Jetson Orin
    {88, 12, 100 * kKiB, 1000, 0.1e6, 1e6, 128, 512},      // A small Ampere
    {89, 128, 100 * kKiB, 2500, 0.9e6, 72e6, 128, 256},    // RTX 4090
    {90, 132, 228 * kKiB, 1700, 2.8e6, 50e6, 128, 1280},   // H100
    {100, 148, 228 * kKiB, 1800, 7e6, 126e6, 128, 1024},   // B200
    {110, 20, 228 * kKiB, 1500, 0.25e6, 32e6, 128, 1024},  // Thor
    {120, 170, 100 * kKiB, 2400, 1.6e6, 96e6, 128, 256},   // RTX 5090
};

}  // namespace

Gpu typical_gpu(const std::string& architecture) {
  int capability = 0;
  std::string_view suffix = "?";
  if (architecture.starts_with("sm_")) {
    const char* end = architecture.data() + architecture.size();
    suffix = {std::from_chars(architecture.data() + 3, end, capability).ptr, end};
  }
  if (capability < 10 || !(suffix.empty() || suffix == "a" || (suffix == "f" && capability >= 100))) {
    fail(ErrorKind::invalid_argument, "'{}' is not a GPU architecture. Those look like sm_86 or sm_90a.",
         architecture);
  }
  if (capability < kGpus[0].capability) {
    fail(ErrorKind::unsupported, "Kiln builds for GPUs from sm_60 on, and {} is older.", architecture);
  }
  Gpu gpu;
  for (const Gpu& known : kGpus) {
    if (known.capability <= capability) gpu = known;
  }
  gpu.capability = capability;
  return gpu;
}

}  // namespace kiln::cuda
