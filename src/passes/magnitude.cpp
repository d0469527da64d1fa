#include "passes/magnitude.h"

#include <algorithm>
#include <cmath>

#include "core/convert.h"
#include "passes/queries.h"

namespace kiln::passes {
namespace {

constexpr double kHalfSmallestNormal = 1.0 / 16384;

struct Argument {
  Range range;
  double literal;  // NaN unless it is one, so that every test of it fails.
};

Estimate estimate_root(Range of) { return {of == Range::unbounded ? Range::statistic : of}; }

Estimate estimate_product(Argument a, Argument b, Estimate mix) {
  const auto is_extreme = [](double factor) { return overflows(factor) || underflows(factor); };
  if (is_extreme(a.literal) || is_extreme(b.literal)) return {Range::unbounded};
  const bool normalizes = std::min(a.range, b.range) == Range::statistic && mix.range == Range::unbounded;
  return normalizes ? Estimate() : mix;
}

Estimate estimate_quotient(Argument a, Argument b, Estimate mix) {
  if (!std::isnan(b.literal)) return estimate_product(a, {b.range, 1 / b.literal}, mix);
  const bool normalizes = b.range == Range::unbounded || b.range == Range::statistic;
  if (!normalizes) return mix;
  return {a.range < Range::ordinary ? Range::statistic : Range::ordinary};
}

}  // namespace

bool overflows(double value) { return std::isfinite(value) && std::abs(value) > kHalfMax; }

bool underflows(double value) { return value != 0 && std::abs(value) < kHalfSmallestNormal; }

bool is_wide_integer(DType dtype) { return !is_float(dtype) && size_of(dtype) > 1; }

Estimate estimate_instruction(const Program& program, const Instruction& instruction,
                              std::span<const Estimate> earlier) {
  if (!is_float(instruction.type)) return {Range::constant};
  if (instruction.op == ScalarOp::constant)
    return {overflows(instruction.real) ? Range::unbounded : Range::constant};

  const std::span<const int> args = arguments(instruction);
  Estimate mix{Range::constant};
  for (const int arg : args)
    mix = {std::max(mix.range, earlier[arg].range), mix.amplified || earlier[arg].amplified};
  const auto argument = [&](int arg) {
    const Instruction& source = program.code()[arg];
    return Argument{earlier[arg].range, source.op == ScalarOp::constant ? source.real : std::nan("")};
  };
  const Argument a = argument(args.front()), b = argument(args.back());

  switch (instruction.op) {
    case ScalarOp::cast:
      if (is_float(program.type_of(args[0]))) return mix;
      return {is_wide_integer(program.type_of(args[0])) ? Range::unbounded : Range::ordinary};
    case ScalarOp::add:
    case ScalarOp::sub:
    case ScalarOp::neg:
    case ScalarOp::abs: return mix;
    case ScalarOp::mul: return estimate_product(a, b, {mix.range, mix.amplified || args[0] == args[1]});
    case ScalarOp::div: return estimate_quotient(a, b, mix);
    case ScalarOp::pow: return b.literal < 1 ? estimate_root(a.range) : Estimate{mix.range, true};
    case ScalarOp::exp: return {mix.range, true};
    case ScalarOp::sqrt:
    case ScalarOp::log: return estimate_root(a.range);
    // Exporters write the missing bound of a clip as the largest float, which no result comes near.
    case ScalarOp::min: return {b.literal > 0 ? a.range : mix.range};
    case ScalarOp::max: return {b.literal < 0 ? a.range : mix.range};
    case ScalarOp::sign:
    case ScalarOp::sigmoid:
    case ScalarOp::tanh:
    case ScalarOp::erf:
    case ScalarOp::sin:
    case ScalarOp::cos:
    case ScalarOp::atan: return {};
    default: return {mix.range};
  }
}

}  // namespace kiln::passes
