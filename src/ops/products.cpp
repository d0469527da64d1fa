#include "ops/products.h"

#include "ops/arrays.h"
#include "ops/checks.h"

namespace kiln::ops {

void check_factors(std::string_view op, InputTypes inputs, Precision precision) {
  check_enough_operands(op, inputs, 2);
  for (const TensorType& factor : inputs.first(2)) {
    const bool is_int8 = precision == Precision::int8;
    if (compute_type(factor.dtype) != (is_int8 ? DType::i8 : DType::f32)) {
      fail(ErrorKind::invalid_model, "A {} multiplies {} tensors, but an operand is {}.", op,
           is_int8 ? "i8" : "f32, f16 or bf16", to_string(factor));
    }
  }
}

OutputTypes infer_epilogue(std::string_view op, const Program& epilogue, InputTypes inputs,
                           const Shape& shape, Constraints& needs) {
  const TensorType sum{DType::f32, shape};
  std::vector<TensorType> operands = {sum};
  for (const TensorType& operand : inputs.subspan(2)) {
    check_broadcasts_to(operand.shape, shape, needs);
    operands.push_back(operand);
  }
  check_program(op, epilogue, operands);
  const DType result = epilogue.type_of(epilogue.result());
  if (result != DType::f32 && result != DType::i8) {
    fail(ErrorKind::invalid_model, "The {}'s epilogue must give f32 or i8, but it gives {}.", op,
         to_string(result));
  }
  return {{result, shape}};
}

void apply_epilogue(const Program& epilogue, const Evaluation& evaluation) {
  std::vector<Tensor> operands = {evaluation.outputs[0]};
  operands.insert(operands.end(), evaluation.inputs.begin() + 2, evaluation.inputs.end());
  evaluation.outputs[0] = apply_program(epilogue, operands, operands[0].shape());
}

float dot(const float* a, const float* b, int64_t count) {
  // Separate sums, so that an addition need not wait for the one before.
  double sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += static_cast<double>(a[i + lane]) * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += static_cast<double>(a[i]) * b[i];
  return static_cast<float>(sums[0] + sums[1] + sums[2] + sums[3]);
}

}  // namespace kiln::ops
