#pragma once

#include "ops/pointwise.h"
#include "ops/reduction/fused_reduce.h"

namespace kiln::test {

enum class Norm { rms, layer, layer_silu };

// The operands are x, a scale and a shift.
inline ops::FusedReduce normalization(Norm norm, const Ints& extents, double epsilon = 1e-5) {
  using enum ScalarOp;
  ReductionProgram program{3};
  Program& code = program.code;
  int x = code.input(0, DType::f32);
  if (norm != Norm::rms) x = code.apply(sub, {x, program.add_statistic(Statistic::Kind::mean, x)});
  const int variance = program.add_statistic(Statistic::Kind::mean, code.apply(mul, {x, x}));
  const int deviation = code.apply(sqrt, {code.apply(add, {variance, code.constant(epsilon, DType::f32)})});
  const int scaled = code.apply(mul, {code.apply(div, {x, deviation}), code.input(1, DType::f32)});
  const int y = code.apply(add, {scaled, code.input(2, DType::f32)});
  program.results = {norm == Norm::layer_silu ? code.apply(mul, {y, code.apply(sigmoid, {y})}) : y};
  return {extents, program};
}

inline ops::Pointwise binary(ScalarOp op) {
  Program program;
  program.apply(op, {program.input(0, DType::f32), program.input(1, DType::f32)});
  return {program};
}

}  // namespace kiln::test
