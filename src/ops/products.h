#pragma once

#include "core/program.h"
#include "ir/op.h"

// What Conv and MatMul have in common: two factors, then the operands of an epilogue.
namespace kiln::ops {

void check_factors(std::string_view op, InputTypes inputs, Precision precision);

// Checks the epilogue and its operands against a sum of that shape, and returns the op's result type.
OutputTypes infer_epilogue(std::string_view op, const Program& epilogue, InputTypes inputs,
                           const Shape& shape, Constraints& needs);

// Replaces the sums in the evaluation's output by the epilogue's results.
void apply_epilogue(const Program& epilogue, const Evaluation& evaluation);

// Summed in double, and rounded once.
float dot(const float* a, const float* b, int64_t count);

}  // namespace kiln::ops
