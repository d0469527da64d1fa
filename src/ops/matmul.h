#pragma once

#include "core/program.h"
#include "ir/op.h"

namespace kiln::ops {

// Matrix product of a [..., M, K] and b [..., K, N], of equal rank; the leading axes broadcast.
// The epilogue's operands follow, as for Conv.
struct MatMul {
  static constexpr std::string_view name = "matmul";
  bool transpose_b = false;  // b is [..., N, K].
  Program epilogue = Program::identity(DType::f32);
  Precision precision = Precision::fp32;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
};

}  // namespace kiln::ops
