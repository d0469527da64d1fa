#pragma once

#include "tactics/harness.h"

namespace kiln::test {

inline Case with_unary_node(Case test, const Op& op, ValueId operand) {
  test.name = fmt::format("{} {} of {}", op.name(), op.attributes(), to_string(test.graph.type(operand)));
  return test.node(op, {operand});
}

inline Case unary_case(const Op& op, const Shape& shape, DType dtype = DType::f32, Case test = {}) {
  const ValueId operand = test.input(shape, dtype);
  return with_unary_node(std::move(test), op, operand);
}

inline Case unary_case_on(const Op& op, const Tensor& values) {
  Case test;
  const ValueId operand = test.input(values);
  return with_unary_node(std::move(test), op, operand);
}

// An empty case whose runs vary the batch and the height of that shape.
inline std::pair<Case, Shape> dynamic_images() {
  Case test;
  const Dim batch = test.graph.add_symbol({"batch", 0, 2, 3}),
            height = test.graph.add_symbol({"height", 1, 8, 41});
  test.runs = {{1, 1}, {3, 41}, {2, 6}, {0, 5}};
  return {test, {batch, 16, height, 7}};
}

}  // namespace kiln::test
