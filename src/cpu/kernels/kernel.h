#pragma once

#include <algorithm>
#include <memory>
#include <string_view>

#include "cpu/kernels/call.h"

namespace kiln::cpu {

// This is a kernel that is prepared for one call, as a number of work items that threads may compute in any
// order. Preparation checks the operands and does all the allocation. No result depends on how the items are
// distributed.
class PreparedKernel {
 public:
  virtual ~PreparedKernel() = default;

  // All tasks run once in each phase, and a phase starts only when the one before it has ended.
  virtual int64_t phase_count() const { return 1; }
  int64_t task_count() const { return ceil_div(items_, items_per_task_); }
  void run_task(int64_t task, const Worker& worker) const {
    const int64_t first = task * items_per_task_;
    run(first, std::min(items_, first + items_per_task_), worker);
  }

 protected:
  // Less work than this, in elements moved, is not worth handing to another thread.
  static constexpr int64_t kTaskElements = 16384;

  void divide(int64_t items, int64_t elements_per_item) {
    items_ = items;
    items_per_task_ = ceil_div(kTaskElements, std::max<int64_t>(elements_per_item, 1));
  }

 private:
  virtual void run(int64_t first, int64_t end, const Worker& worker) const = 0;

  int64_t items_ = 0, items_per_task_ = 1;
};

// This lists every kernel as X(function, name). Engine files store the names, so each must keep its meaning
// for ever. docs/cpu.md defines them.
// clang-format off
#define KILN_CPU_KERNELS(X)                                                                         \
  X(pointwise, "pointwise") X(conv, "conv") X(packed_conv, "packed_conv")                           \
  X(depthwise_conv, "depthwise_conv") X(matmul, "matmul") X(packed_matmul, "packed_matmul")         \
  X(max_pool, "max_pool") X(average_pool, "average_pool") X(reduce, "reduce") X(softmax, "softmax") \
  X(resize, "resize") X(pad, "pad") X(gather, "gather") X(integers, "integers")                     \
  X(normalize, "normalize") X(attention, "attention") X(nms, "suppress")                            \
  X(key_margins, "key_margins") X(cache_update, "cache_update")                                     \
  X(winograd_conv, "winograd_conv") X(sort, "sort") X(scan, "cumulate") X(scatter, "scatter")       \
  X(check, "check") X(wide_conv, "wide_conv") X(wide_matmul, "wide_matmul")                        \
  X(fused_reduce, "fused_reduce") X(dequantize, "dequantize")                                       \
  X(dequantizing_matmul, "dequantizing_matmul") X(grouped_matmul, "grouped_matmul")                 \
  X(recurrent, "recurrent")
// clang-format on

// These require that the call's output is not empty.
#define KILN_DECLARE_KERNEL(function, name) \
  std::unique_ptr<PreparedKernel> prepare_##function(KernelCall& call);
KILN_CPU_KERNELS(KILN_DECLARE_KERNEL)
#undef KILN_DECLARE_KERNEL

// Returns null if the output is empty. The prepared kernel refers to the call, which must outlive it. An
// unknown kernel, or operands that do not suit it, throw `invalid_engine`.
std::unique_ptr<PreparedKernel> prepare(std::string_view kernel, KernelCall& call);

// Engine files store these as attribute values, so new enumerators must be appended.
enum class Reduction { sum, mean, product, max, min, arg_max, arg_min };
enum class Padding { constant, reflect, edge, wrap };
enum class Blank { none, undefined, flagged, empty };

}  // namespace kiln::cpu
