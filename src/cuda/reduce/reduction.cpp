#include <algorithm>
#include <cmath>
#include <limits>

#include "cuda/backend/families.h"
#include "cuda/codegen/program_code.h"
#include "cuda/codegen/thread_map.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"

namespace kiln::cuda {
namespace {

using Kind = ops::Reduce::Kind;

// This describes how reduction_group.cuh divides a reduction or a softmax.
struct Reduction {
  ThreadMap kept;    // The tracks are y and x.
  IndexMap reduced;  // The tracks are x and y.
  bool reduces_innermost;

  Dim length() const { return element_count(reduced.sizes); }
};

Reduction reduction_of(const Problem& problem) {
  const auto* reduce = problem.only<ops::Reduce>();
  const Ints axes = reduce ? reduce->axes : Ints{problem.only<ops::Softmax>()->axis};
  const Layout &x = problem.input_layout(0), &y = problem.output_layout();
  std::vector<int> kept_axes, reduced_axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    (std::find(axes.begin(), axes.end(), axis) == axes.end() ? kept_axes : reduced_axes).push_back(axis);
  }
  const IndexMap whole{x.shape, {x.strides, reduce ? Shape(x.rank()) : y.strides}};
  const bool reduces_innermost = std::find(axes.begin(), axes.end(), whole.innermost_axis(0)) != axes.end();
  const bool gives_index = reduce && (reduce->kind == Kind::arg_max || reduce->kind == Kind::arg_min);
  // Eight-byte totals in wider vectors would not fit in shared memory.
  const int width = reduces_innermost || gives_index      ? 1
                    : compute_type(x.dtype) == DType::f32 ? std::min(full_width(x.dtype), 8)
                                                          : 2;
  return {ThreadMap(IndexMap{x.shape, {y.strides, x.strides}}.with_axes(kept_axes), width, 1, 1, 2),
          whole.with_axes(reduced_axes).ordered_by(0).simplified(), reduces_innermost};
}

void write_reduce(KernelWriter& kernel, const ops::Reduce& op, DType value) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const bool is_arithmetic = op.kind == Kind::sum || op.kind == Kind::mean || op.kind == Kind::product;
  const DType total = is_float(value) || !is_arithmetic ? value : is_signed(value) ? DType::i64 : DType::u64;
  double initial = op.kind == Kind::product ? 1 : 0;
  if (op.kind == Kind::min) initial = kInfinity;
  if (op.kind == Kind::max && total != DType::boolean) initial = -kInfinity;
  kernel.alias("Total", type_name(total));
  kernel.constants({{"kKind", static_cast<int>(op.kind)}, {"kLastIndex", op.last_index}});
  kernel.define(fmt::format("inline Total initial() {{ return {}; }}", literal(initial, total)));
}

// Where a group's members read far apart, a block takes four groups if it can, whose vectors are adjacent.
int block_threads(int group_size, bool reduces_innermost) {
  return std::clamp(reduces_innermost ? group_size : 4 * group_size, 256, 1024);
}

void emit_reduction(Emitter& emitter, const Gpu& gpu, int group_size) {
  const Problem& problem = emitter.problem();
  const auto [kept, reduced, reduces_innermost] = reduction_of(problem);
  const DType value = compute_type(problem.input_layout(0).dtype);
  KernelWriter kernel(emitter, gpu, std::string(problem.node().op.name()));
  kernel.alias("Value", type_name(value));
  kernel.constants({{"kReductionGroup", group_size}, {"kGroupIsAdjacent", reduces_innermost}});
  kept.write(kernel);
  kept.write_output(kernel, "y", 0, emitter.view(problem.output()), reduced.tracks[1]);
  kept.write_input(kernel, "x", 1, emitter.view(problem.input(0)), reduced.tracks[0]);
  kernel.sizes({{"length", element_count(reduced.sizes)}});
  kernel.index_map("reduced", reduced);
  if (const auto* reduce = problem.only<ops::Reduce>()) {
    write_reduce(kernel, *reduce, value);
  } else {
    kernel.constants({{"kLog", problem.only<ops::Softmax>()->log}});
  }
  const int threads = block_threads(group_size, reduces_innermost);
  kernel.launch({ceil_div(kept.vectors(), threads / group_size), threads});
}

// The kernel is bound by memory, of which short accesses waste a part, plus a nominal latency for each
// dependent load and each level of the tree.
double estimate(const Gpu& gpu, const Problem& problem, const Reduction& reduction, int group_size) {
  const double passes = problem.only<ops::Softmax>() ? 3 : 1;
  const auto each = static_cast<double>(ceil_div(reduction.length().typical(), group_size));
  const double levels = std::log2(group_size);
  // This many adjacent elements are loaded together, and so share sectors.
  const int together = reduction.reduces_innermost
                           ? group_size
                           : block_threads(group_size, false) / group_size * reduction.kept.width();
  const double waste = std::max(1.0, 32.0 / (together * size_of(problem.input_layout(0).dtype)));
  const double instructions =
      passes * group_size * (each * (6 + 3 * reduction.kept.width()) + levels * (6 + reduction.kept.width()));
  return estimate_thread_map(gpu, reduction.kept, problem.traffic_bytes() * std::sqrt(waste), instructions) +
         passes * (each * 0.08 + levels * 0.04);
}

template <class Op>
std::vector<Candidate> reduction_candidates(const Gpu& gpu, const Problem& problem) {
  if (!problem.only<Op>()) return {};
  const Reduction reduction = reduction_of(problem);
  const std::string precision = arithmetic_name(problem.input_layout(0).dtype);
  std::vector<Candidate> candidates;
  for (const int group_size : {1, 4, 16, 32, 128, 256, 1024}) {
    if (group_size > 1 && group_size >= 2 * reduction.length().upper()) break;
    candidates.push_back({fmt::format("cuda_core.{}.{}.team{}.any", Op::name, precision, group_size),
                          Unit::cuda_cores, precision, estimate(gpu, problem, reduction, group_size), 0,
                          [=](Emitter& emitter) { emit_reduction(emitter, gpu, group_size); }});
  }
  return candidates;
}

}  // namespace

Tactic reduce_tactic(const Gpu& gpu) {
  return {.family = "reduce",
          .candidates = std::bind_front(reduction_candidates<ops::Reduce>, gpu),
          .general = true};
}

Tactic softmax_tactic(const Gpu& gpu) {
  return {.family = "softmax",
          .candidates = std::bind_front(reduction_candidates<ops::Softmax>, gpu),
          .general = true};
}

}  // namespace kiln::cuda
