// The general tactic maps each op to the CPU kernel of its name, which takes any types and strides. Most
// estimates are the cost of moving the operands plus a nominal number of cycles for each output element (see
// families.cpp).

#include "builder/tactic/step_checks.h"
#include "cpu/kernels/evaluator.h"
#include "cpu/kernels/kernel.h"
#include "cpu/tactics/families.h"
#include "ops/contraction/attention.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/wide_contraction.h"
#include "ops/dim_values.h"
#include "ops/movement/cache_update.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/resize.h"
#include "ops/pointwise.h"
#include "ops/reduction/nms.h"
#include "ops/reduction/ordering.h"
#include "ops/reduction/pool.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"

namespace kiln::cpu {
namespace {

static_assert(static_cast<int>(ops::Reduce::Kind::arg_min) == static_cast<int>(Reduction::arg_min));
static_assert(static_cast<int>(ops::Pad::Mode::wrap) == static_cast<int>(Padding::wrap));
static_assert(static_cast<int>(ops::Attention::Blank::empty) == static_cast<int>(Blank::empty));

// A lowering names an op's kernel, and holds its attributes and estimated cost.
struct Lowering {
  std::string kernel;
  std::vector<Attribute> attributes;
  double cycles = 0;
  Unit unit = Unit::cpu_scalar;
  std::optional<Program> program;
};

template <class Number>
Attribute number(std::string name, Number value) {
  return {std::move(name), {static_cast<int64_t>(value)}};
}

Unit vector_if(bool condition) { return condition ? Unit::cpu_vector : Unit::cpu_scalar; }

double cycles_with(const Problem& problem, double per_output) {
  return moving_cycles(problem) + per_output * elements_of(problem.output_layout());
}

// Each patch of about a hundred rows packs B again. Constant weights have tactics that do the same work
// without that, so for them the estimate is deliberately too high to be worth a benchmark.
double unpacked_gemm_cycles(const Problem& problem) {
  const double penalty = problem.graph.constant(problem.input(1)) ? 10 : 1.3;
  return penalty * gemm_cycles(problem, tile_routines().panel_width) +
         2 * elements_of(problem.input_layout(1));
}

Lowering lower(const ops::Pointwise& op, const Problem& problem) {
  return {"pointwise",
          {},
          cycles_with(problem, cycles_of(op.program)),
          vector_if(is_vectorizable(op.program)),
          op.program};
}

Lowering lower(const ops::Conv& op, const Problem& problem) {
  return {"conv", conv_attributes(op), unpacked_gemm_cycles(problem), Unit::cpu_vector, op.epilogue};
}

Lowering lower(const ops::MatMul& op, const Problem& problem) {
  return {"matmul",
          {number("transpose_b", op.transpose_b)},
          unpacked_gemm_cycles(problem),
          Unit::cpu_vector,
          op.epilogue};
}

Lowering lower(const ops::WideContraction& op, const Problem& problem) {
  const Layout& weights = problem.input_layout(1);
  if (op.conv()) {
    const double k_size =
        elements_of(weights) / static_cast<double>(std::max<int64_t>(weights.shape[0].typical(), 1));
    return {"wide_conv", conv_attributes(*op.conv()), cycles_with(problem, k_size)};
  }
  const auto k_size = static_cast<double>(problem.input_layout(0).shape.back().typical());
  return {"wide_matmul", {number("transpose_b", op.matmul()->transpose_b)}, cycles_with(problem, k_size)};
}

Lowering lower(const ops::Pool& op, const Problem& problem) {
  const bool vectors =
      (has_float_lines(problem.input_layout(0), 1) && has_float_lines(problem.output_layout(), 1)) ||
      (has_byte_lines(problem.input_layout(0), 1) && has_byte_lines(problem.output_layout(), 1));
  const double taps = static_cast<double>(element_count(op.window.size));
  Lowering lowering{"max_pool", window_attributes(op.window),
                    cycles_with(problem, (vectors ? 0.2 : 1.5) * taps), vector_if(vectors)};
  if (op.kind == ops::Pool::Kind::average) {
    lowering.kernel = "average_pool";
    lowering.attributes.push_back(number("count_pads", op.count_pads));
  }
  return lowering;
}

Lowering lower(const ops::Reduce& op, const Problem& problem) {
  return {"reduce",
          {number("kind", op.kind), number("last_index", op.last_index)},
          moving_cycles(problem) + elements_of(problem.input_layout(0))};
}

Lowering lower(const ops::Softmax& op, const Problem& problem) {
  return {"softmax",
          {number("axis", op.axis), number("log", op.log)},
          cycles_with(problem, 1.5),
          vector_if(problem.input_layout(0).dtype != DType::f64)};
}

Lowering lower(const ops::Attention& op, const Problem& problem) {
  const auto keys = static_cast<double>(problem.input_layout(1).shape[1].typical());
  std::vector<Attribute> attributes = {{"scale", {}, {op.scale}}, number("blank", op.blank)};
  if (op.first_diagonal) attributes.push_back({"first_diagonal", {*op.first_diagonal}});
  if (op.last_diagonal) attributes.push_back({"last_diagonal", {*op.last_diagonal}});
  if (op.has_margins) attributes.push_back(number("margins", 1));
  return {"attention", attributes, cycles_with(problem, 0.2 * keys), Unit::cpu_vector, op.scores};
}

Lowering lower(const ops::KeyMargins& op, const Problem& problem) {
  return {"key_margins",
          {{"gap", {}, {op.gap}}, number("only_adds", op.only_adds)},
          moving_cycles(problem),
          Unit::cpu_vector,
          op.scores};
}

Lowering lower(const ops::Resize& op, const Problem& problem) {
  return {"resize",
          {number("mode", op.mode),
           number("mapping", op.mapping),
           number("rounding", op.rounding),
           {"cubic_coefficient", {}, {op.cubic_coefficient}},
           {"scales", {}, {op.scales.begin(), op.scales.end()}}},
          cycles_with(problem, op.mode == ops::Resize::Mode::nearest ? 1 : 4)};
}

Lowering lower(const ops::Pad& op, const Problem& problem) {
  return {"pad",
          {number("mode", op.mode), {"before", op.before}, {"value", {}, {op.value}}},
          cycles_with(problem, 0.5)};
}

// The kernel locates each line of its output on its own, so short lines are slow.
Lowering lower(const ops::Gather& op, const Problem& problem) {
  constexpr double kLineCycles = 80;
  const Layout& y = problem.output_layout();
  int64_t line = 1;
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (y.strides[axis] == Dim(1)) line = std::max(line, y.shape[axis].typical());
  }
  return {
      "gather", {number("axis", op.axis)}, elements_of(y) * (1 + kLineCycles / static_cast<double>(line))};
}

Lowering lower(const ops::CacheUpdate& op, const Problem& problem) {
  return {"cache_update",
          {number("axis", op.axis), number("circular", op.is_circular), number("in_place", op.in_place)},
          op.in_place ? elements_of(problem.input_layout(1)) : moving_cycles(problem)};
}

Lowering lower(const ops::Check&, const Problem& problem) { return {"check", {}, cycles_with(problem, 1)}; }

Lowering lower(const ops::NMS& op, const Problem& problem) {
  return {"suppress",
          {number("candidates", op.candidates),
           {"score_threshold", {}, {op.score_threshold}},
           {"overlap_threshold", {}, {op.overlap_threshold}},
           {"overlap_measure", {}, {op.measure.area_margin, op.measure.distance_power}}},
          2 * elements_of(problem.input_layout(0))};
}

Lowering lower(const ops::Sort& op, const Problem& problem) {
  return {"sort", {number("descending", op.descending)}, cycles_with(problem, 100)};
}

Lowering lower(const ops::Scan& op, const Problem& problem) {
  return {
      "cumulate", {number("axis", op.axis), number("multiplies", op.multiplies)}, cycles_with(problem, 4)};
}

Lowering lower(const ops::Scatter& op, const Problem& problem) {
  return {"scatter", {number("merge", op.merge)}, moving_cycles(problem)};
}

Lowering lower(const ops::DimValues& op, const Problem&) { return {"integers", {{"values", op.values}}}; }

template <class... Ops>
std::optional<Lowering> lower_one_of(const Problem& problem) {
  std::optional<Lowering> lowering;
  ((problem.only<Ops>() && (lowering = lower(*problem.only<Ops>(), problem))) || ...);
  return lowering;
}

}  // namespace

std::vector<Candidate> general_candidates(const Problem& problem, int threads) {
  std::optional<Lowering> found =
      lower_one_of<ops::Pointwise, ops::Conv, ops::MatMul, ops::Pool, ops::Reduce, ops::Softmax, ops::Resize,
                   ops::Pad, ops::Gather, ops::NMS, ops::DimValues, ops::Attention, ops::KeyMargins,
                   ops::Sort, ops::Scan, ops::Scatter, ops::CacheUpdate, ops::Check, ops::WideContraction>(
          problem);
  if (!found) return {};
  Candidate candidate = describe_candidate(problem, found->unit, "", "any", found->cycles, threads);
  candidate.emit = [lowering = std::move(*found)](Emitter& emitter) {
    const ops::Check* check = ops::check_of(emitter.problem().node().op);
    CpuKernel kernel{lowering.kernel, lowering.attributes, lowering.program};
    if (check) kernel.attributes.push_back({"bounds", {check->least, check->most}});
    Step step = step_of(emitter, std::move(kernel));
    if (check) step.check = step_check(emitter.problem());
    emitter.add(std::move(step));
  };
  return {candidate};
}

}  // namespace kiln::cpu
