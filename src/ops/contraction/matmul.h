#pragma once

#include "core/scalar/program.h"
#include "ir/op.h"

namespace kiln::ops {

// MatMul is a batched GEMM of A [..., M, K] and B [..., K, N]. They have the same rank, and their leading
// axes broadcast. The epilogue and its operands are as in Conv.
struct MatMul {
  static constexpr std::string_view name = "matmul";
  bool transpose_b = false;  // If this is set, B is [..., N, K].
  Program epilogue = Program::identity(DType::f32);
  Precision precision = Precision::fp32;
  bool has_sparse_weights = false;  // This is as in Conv.

  // Computes the part of `evaluate` before the epilogue, with A, B and the accumulators in `dtype`.
  void accumulate(const Evaluation& evaluation, DType dtype) const;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
  Traits traits() const {
    return {.pattern = Pattern::contraction,
            .multiplied_operands = 2,
            .precision = precision,
            .program = &epilogue};
  }
};

}  // namespace kiln::ops
