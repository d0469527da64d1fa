// A cache's update is one launch for the new entries. Unless it is in place, an earlier launch of the same
// kernel copies the cache.
#include "ops/movement/cache_update.h"

#include "cuda/backend/families.h"
#include "cuda/codegen/program_code.h"
#include "cuda/codegen/thread_map.h"

namespace kiln::cuda {
namespace {

constexpr int kCacheOperand = 0, kEntriesOperand = 1;

// Returns the operands that are written to the result, in order.
std::vector<int> written_operands(const Problem& problem) {
  if (problem.only<ops::CacheUpdate>()->in_place) return {kEntriesOperand};
  return {kCacheOperand, kEntriesOperand};
}

ThreadMap cache_thread_map(const Problem& problem, int operand) {
  const Layout &source = problem.input_layout(operand), &y = problem.output_layout();
  IndexMap index_map{source.shape, {y.strides, source.strides, Shape(y.rank()), Shape(y.rank())}};
  if (operand == kEntriesOperand) {
    const int axis = problem.only<ops::CacheUpdate>()->axis;
    index_map.tracks[0][axis] = 0;
    index_map.tracks[2][0] = problem.input_layout(2).strides[0];
    index_map.tracks[3][axis] = 1;
  }
  return {index_map, std::min(full_width(y.dtype), 8), 0, 1, 2};
}

void emit_cache_update(const Gpu& gpu, Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const ops::CacheUpdate& op = *problem.only<ops::CacheUpdate>();
  const Layout& y = problem.output_layout();
  for (const int operand : written_operands(problem)) {
    const bool has_starts = operand == kEntriesOperand;
    const Dim position_stride = has_starts ? y.strides[op.axis] : 0;
    const ThreadMap thread_map = cache_thread_map(problem, operand);
    KernelWriter kernel(emitter, gpu, "cache_update");
    kernel.alias("Value", type_name(compute_type(y.dtype)));
    kernel.constants({{"kHasStarts", has_starts}, {"kIsCircular", op.is_circular}});
    thread_map.write(kernel);
    thread_map.write_output(kernel, "y", 0, emitter.view(problem.output()), {position_stride});
    thread_map.write_input(kernel, "entries", 1, emitter.view(problem.input(operand)));
    kernel.input("starts", emitter.view(problem.input(2)));
    kernel.sizes({{"length", y.shape[op.axis]}, {"position_stride", position_stride}});
    kernel.launch(thread_map.grid());
  }
}

std::vector<Candidate> cache_update_candidates(const Gpu& gpu, const Problem& problem) {
  if (!problem.only<ops::CacheUpdate>()) return {};
  const DType dtype = problem.output_layout().dtype;
  double microseconds = 0;
  for (const int operand : written_operands(problem)) {
    const auto elements = static_cast<double>(element_count(typical(problem.input_layout(operand).shape)));
    microseconds +=
        estimate_thread_map(gpu, cache_thread_map(problem, operand), 2 * elements * size_of(dtype), 20);
  }
  const std::string precision = arithmetic_name(dtype);
  return {{fmt::format("cuda_core.cache_update.{}.run.any", precision), Unit::cuda_cores, precision,
           microseconds, 0, std::bind_front(emit_cache_update, gpu)}};
}

}  // namespace

Tactic cache_update_tactic(const Gpu& gpu) {
  return {
      .family = "cache_update", .candidates = std::bind_front(cache_update_candidates, gpu), .general = true};
}

}  // namespace kiln::cuda
