#include "cuda/tactics/cache_hints.h"

#include <algorithm>
#include <cstdlib>

namespace kiln::cuda {
namespace {

// Positions among the kernel's arguments.
enum Hint { kLaterWeights, kLaterBytes, kBackwards };

constexpr int64_t kMostPrefetchedBytes = 8 << 20;

}  // namespace

void write_cache_hints(KernelWriter& kernel, const BufferView& weights) {
  kernel.input("later_weights", weights);
  kernel.field("later_bytes", 0);
  kernel.field("backwards", 0);
}

void give_cache_hints(Plan& plan) {
  const int temp = std::getenv("KILN_TEMP") ? std::atoi(std::getenv("KILN_TEMP")) : 7;
  Step* previous = nullptr;
  bool backwards = false;
  for (Step& step : plan.steps) {
    const bool takes_hints = step.kernel.starts_with("wgmma_");
    backwards = takes_hints && !backwards;
    if (!takes_hints || !step.launch) continue;
    step.launch->arguments[kBackwards] = IntegerArgument{backwards && (temp & 1)};
    if (previous && previous->launch && (temp & 4)) {
      const BufferView& weights = previous->reads[kLaterWeights] = step.reads[kLaterWeights];
      previous->launch->arguments[kLaterBytes] =
          IntegerArgument{std::min(plan.buffers[weights.buffer].size, kMostPrefetchedBytes)};
    }
    previous = &step;
  }
}

}  // namespace kiln::cuda
