#include "cuda/tactics/cache_hints.h"

#include <algorithm>
#include <cstdlib>

namespace kiln::cuda {
namespace {

// Positions among the kernel's arguments.
enum Hint { kLaterWeights, kLaterBytes, kBackwards, kXIsSpent, kResidualIsSpent };

constexpr int64_t kMostPrefetchedBytes = 8 << 20;

// The reads that TMA makes: the input, and then the residual if there is one.
std::vector<int> mapped_buffers(const Step& step, const Launch& launch) {
  std::vector<int> buffers;
  for (const Argument& argument : launch.arguments) {
    const auto* map = std::get_if<TensorMapArgument>(&argument);
    if (map && map->view < step.reads.size()) buffers.push_back(step.reads[map->view].buffer);
  }
  return buffers;
}

}  // namespace

void write_cache_hints(KernelWriter& kernel, const BufferView& weights) {
  kernel.input("later_weights", weights);
  for (const char* name : {"later_bytes", "backwards", "x_is_spent", "residual_is_spent"})
    kernel.field(name, 0);
}

void give_cache_hints(Plan& plan) {
  const int temp = std::getenv("KILN_TEMP") ? std::atoi(std::getenv("KILN_TEMP")) : 7;
  const auto takes_hints = [](const Step& step) { return step.kernel == "wgmma_product"; };
  bool backwards = false;
  for (Step& step : plan.steps) {
    backwards = takes_hints(step) && !backwards;
    if (backwards && step.launch && (temp & 1)) step.launch->arguments[kBackwards] = IntegerArgument{1};
  }

  std::vector<bool> is_read_later(plan.buffers.size());
  std::optional<BufferView> later_weights;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (takes_hints(*step) && step->launch) {
      std::vector<Argument>& arguments = step->launch->arguments;
      int hint = kXIsSpent;
      for (const int buffer : mapped_buffers(*step, *step->launch))
        arguments[hint++] = IntegerArgument{!is_read_later[buffer] && (temp & 2)};
      const BufferView weights = step->reads[kLaterWeights];
      if (later_weights && (temp & 4)) {
        step->reads[kLaterWeights] = *later_weights;
        arguments[kLaterBytes] =
            IntegerArgument{std::min(plan.buffers[later_weights->buffer].size, kMostPrefetchedBytes)};
      }
      later_weights = weights;
    }
    for (const BufferView& view : step->reads) is_read_later[view.buffer] = true;
  }
}

}  // namespace kiln::cuda
