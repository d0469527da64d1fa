#pragma once

#include "core/scalar/program.h"
#include "ir/op.h"
#include "ops/contraction/window.h"

namespace kiln::ops {

// Conv is a convolution over two or three spatial axes. Its operands are x [N, C, ...], the weights [K, C /
// groups, window...], and then the operands of the epilogue.
struct Conv {
  static constexpr std::string_view name = "conv";
  Window window;
  int64_t groups = 1;
  // The epilogue applies the bias, the activation and the residual. Its operand 0 is the f32 accumulator. Its
  // operand i is the node's operand i + 1, which has the result's rank and broadcasts to the result's shape.
  // It returns f32 or i8.
  Program epilogue = Program::identity(DType::f32);
  // With int8, x and the weights are i8, and the exact integer accumulator is converted to f32 for the
  // epilogue.
  Precision precision = Precision::fp32;
  // This is empty, or has a flag for each [phase][tap], where filter k belongs to phase k % phases. A
  // transposed convolution is lowered to phases, whose windows are padded to one size with the flagged taps.
  // Their weights are zero, and in FP32 not even a NaN under such a tap reaches the accumulator.
  Ints absent_taps;
  // If this is set, the weights are constant and have the 2:4 pattern of sparsity.h. A kernel may then skip
  // their zeros. Only the last of the passes sets it.
  bool has_sparse_weights = false;

  // Computes the part of `evaluate` before the epilogue, with A, B and the accumulators in `dtype`.
  void accumulate(const Evaluation& evaluation, DType dtype) const;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
  Traits traits() const {
    return {.pattern = Pattern::contraction,
            .has_symbols = !window.has_static_pads(),
            .multiplied_operands = 2,
            .precision = precision,
            .program = &epilogue};
  }
};

}  // namespace kiln::ops
