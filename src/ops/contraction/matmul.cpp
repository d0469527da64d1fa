#include "ops/contraction/matmul.h"

#include <numeric>

#include "ops/arrays.h"
#include "ops/contraction/contraction.h"
#include "ops/movement/order.h"
#include "ops/operand_checks.h"

namespace kiln::ops {
namespace {

// Returns, for each matrix in the result's batch, the index of the operand's matrix that broadcasts to it.
Ints matrix_indices(const Tensor& operand, const Tensor& result) {
  const Ints batch(operand.shape().begin(), operand.shape().end() - 2);
  Ints indices(element_count(batch));
  std::iota(indices.begin(), indices.end(), 0);
  return broadcasted(Tensor::of_ints(batch, indices), Ints(result.shape().begin(), result.shape().end() - 2))
      .to_ints();
}

}  // namespace

OutputTypes MatMul::infer(InputTypes inputs, Constraints& needs) const {
  check_contraction_operands(name, inputs, precision);
  const Shape &a = inputs[0].shape, &b = inputs[1].shape;
  const size_t rank = a.size();
  if (rank < 2 || b.size() != rank) {
    fail(ErrorKind::invalid_model, "A matmul needs operands of one rank, 2 or more, but they are {} and {}.",
         to_string(a), to_string(b));
  }
  needs.require_equal(
      a[rank - 1], b[transpose_b ? rank - 1 : rank - 2],
      fmt::format("the inner sizes of the multiplied matrices {} and {}", to_string(a), to_string(b)));
  Shape shape = broadcast_shapes(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2), needs);
  shape.push_back(a[rank - 2]);
  shape.push_back(b[transpose_b ? rank - 2 : rank - 1]);
  return infer_epilogue(name, epilogue, inputs, shape, needs);
}

void MatMul::accumulate(const Evaluation& evaluation, DType dtype) const {
  const Tensor a = evaluation.inputs[0].converted(dtype), given = evaluation.inputs[1].converted(dtype);
  const Tensor b = transpose_b ? given : transposed(given, matrix_transpose_order(a.rank()));
  Tensor& result = evaluation.outputs[0] = evaluation.outputs[0].converted(dtype);
  const int64_t rows = a.shape()[a.rank() - 2], columns = result.shape().back(), k = a.shape().back();
  const Ints a_matrices = matrix_indices(a, result), b_matrices = matrix_indices(b, result);
  visit_accumulator_type(dtype, [&]<class T>(T) {
    T* accumulator = result.mutable_values<T>().data();
    for (size_t matrix = 0; matrix < a_matrices.size(); ++matrix) {
      const T* a_rows = a.values<T>().data() + a_matrices[matrix] * rows * k;
      const T* b_columns = b.values<T>().data() + b_matrices[matrix] * columns * k;
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column)
          *accumulator++ = dot(a_rows + row * k, b_columns + column * k, k);
      }
    }
  });
}

void MatMul::evaluate(const Evaluation& evaluation) const {
  accumulate(evaluation, DType::f32);
  apply_epilogue(epilogue, evaluation);
}

std::string MatMul::attributes() const {
  return fmt::format("transpose_b={} epilogue={} precision={}{}", transpose_b, to_string(epilogue),
                     to_string(precision), has_sparse_weights ? " sparse" : "");
}

}  // namespace kiln::ops
