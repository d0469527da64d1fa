#include "cuda/tactics/cache_hints.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

// Positions among the kernel's arguments.
enum Hint { kBackwards, kLaterWeights, kLaterBytes };

constexpr int64_t kMostPrefetchedBytes = 8 << 20;

}  // namespace

void write_direction_hint(KernelWriter& kernel) { kernel.field("backwards", 0); }

void write_cache_hints(KernelWriter& kernel, const BufferView& weights) {
  write_direction_hint(kernel);
  kernel.input("later_weights", weights);
  kernel.field("later_bytes", 0);
}

void give_cache_hints(Plan& plan) {
  Step* previous = nullptr;
  bool backwards = false;
  for (Step& step : plan.steps) {
    const bool prefetches = step.kernel.starts_with("wgmma_");
    backwards = (prefetches || step.kernel.ends_with("depthwise")) && !backwards;
    if (!step.launch) continue;
    // A kernel whose name promises hints must have declared them.
    KILN_ASSERT(!prefetches || std::holds_alternative<IntegerArgument>(step.launch->arguments[kBackwards]));
    if (backwards) step.launch->arguments[kBackwards] = IntegerArgument{1};
    if (!prefetches) continue;
    if (previous && previous->launch) {
      const BufferView& weights = previous->reads[0] = step.reads[0];
      previous->launch->arguments[kLaterBytes] =
          IntegerArgument{std::min(plan.buffers[weights.buffer].size, kMostPrefetchedBytes)};
    }
    previous = &step;
  }
}

}  // namespace kiln::cuda
