#include "ops/contraction/matmul.h"

#include <cmath>

#include "tactics/epilogues.h"

namespace kiln::test {
namespace {

enum class Right { constant, constant_transposed, variable, variable_transposed };

// `b` is given as [..., K, N], however it is stored.
Case matmul_case(const Shape& a, Shape b, Right right, Tail tail = Tail::none, Case test = {}) {
  const bool is_constant = right == Right::constant || right == Right::constant_transposed;
  ops::MatMul product{.transpose_b =
                          right == Right::constant_transposed || right == Right::variable_transposed};
  product.precision = test.precision();
  if (product.transpose_b) std::swap(b.back(), b[b.size() - 2]);
  const float scale = std::sqrt(3.0f / std::max<int64_t>(a.back().typical(), 1));
  std::vector<ValueId> operands = {test.factor(a),
                                   is_constant ? test.weights(constants(b), scale) : test.factor(b)};
  Constraints ignored;
  const Shape shape = product.infer(test.graph.types(operands), ignored)[0].shape;
  product.epilogue = add_epilogue(test, tail, shape, static_cast<int>(shape.size()) - 1, operands);
  test.name = fmt::format("matmul {} by {} {}{} {}", to_string(a), is_constant ? "constant" : "variable",
                          to_string(b), product.transpose_b ? " transposed" : "", tail_name(tail));
  return test.node(product, operands);
}

TEST_P(Tactics, MatMulByAConstant) {
  check(matmul_case({1, 2048}, {2048, 1000}, Right::constant_transposed, Tail::bias));
  check(matmul_case({7, 512}, {512, 10}, Right::constant, Tail::bias));
  check(matmul_case({197, 192}, {192, 264}, Right::constant, Tail::residual_relu));
  check(matmul_case({131, 37}, {37, 255}, Right::constant_transposed, Tail::swish));
  check(matmul_case({3, 45, 64}, {1, 64, 72}, Right::constant, Tail::image_scale));
  check(matmul_case({2, 3, 11, 40}, {1, 1, 40, 24}, Right::constant_transposed, Tail::masked));
  check(matmul_case({3, 17, 32}, {3, 32, 16}, Right::constant, Tail::relu));
  check(matmul_case({33, 1}, {1, 1}, Right::constant));
}

TEST_P(Tactics, MatMulOfTwoInputs) {
  check(matmul_case({65, 72}, {72, 136}, Right::variable, Tail::relu));
  check(matmul_case({2, 3, 37, 64}, {2, 3, 64, 37}, Right::variable_transposed));
  check(matmul_case({2, 3, 37, 37}, {2, 3, 37, 64}, Right::variable, Tail::relu_residual));
  check(matmul_case({3, 1, 5, 19}, {1, 4, 19, 7}, Right::variable, Tail::bias));
  check(matmul_case({1, 9, 16}, {5, 16, 24}, Right::variable_transposed, Tail::leaky));
  check(matmul_case({1, 301}, {301, 1}, Right::variable));
}

TEST_P(Tactics, Int8MatMul) {
  using enum Coding;
  check(matmul_case({3, 2048}, {2048, 200}, Right::constant_transposed, Tail::bias, bytes_to_floats));
  check(matmul_case({197, 192}, {192, 272}, Right::constant, Tail::residual_relu, bytes));
  check(matmul_case({2, 45, 37}, {1, 37, 255}, Right::constant_transposed, Tail::swish, bytes));
  check(matmul_case({2, 37, 64}, {2, 64, 37}, Right::variable_transposed, Tail::none, bytes_to_floats));
  check(matmul_case({65, 72}, {72, 48}, Right::constant, Tail::relu, floats_to_bytes));
}

TEST_P(Tactics, SparseMatMul) {
  const auto sparse = [](const Case& test) { check(with_sparse_weights(test)); };
  sparse(matmul_case({397, 320}, {320, 520}, Right::constant, Tail::residual_relu));
  sparse(matmul_case({3, 1100}, {1100, 200}, Right::constant_transposed, Tail::bias));
  sparse(matmul_case({2, 45, 37}, {1, 37, 255}, Right::constant_transposed, Tail::masked));
  sparse(matmul_case({270, 400}, {400, 384}, Right::constant, Tail::residual_relu, Coding::bytes));
  sparse(
      matmul_case({70, 2048}, {2048, 72}, Right::constant_transposed, Tail::bias, Coding::bytes_to_floats));
  Case dynamic;
  const Dim rows = dynamic.graph.add_symbol({"rows", 1, 200, 300});
  dynamic.runs = {{1}, {67}, {300}};
  sparse(matmul_case({rows, 64}, {64, 128}, Right::constant, Tail::swish, dynamic));
}

// The partial sums pass 2^24, where f32 would round, and then cancel.
TEST_P(Tactics, Int8SumsAreExact) {
  constexpr int64_t kDepth = 8192, kColumns = 16;
  Tensor weights(DType::i8, {kColumns, kDepth}), x(DType::i8, {1, kDepth});
  std::ranges::fill(x.mutable_values<int8_t>(), 127);
  for (int64_t i = 0; i < weights.size(); ++i) {
    weights.mutable_values<int8_t>()[i] = i % kDepth < kDepth / 2    ? 127
                                          : i % kDepth == kDepth / 2 ? -126
                                                                     : -127;
  }
  Case test("long sums of bytes");
  check(test.node(ops::MatMul{.transpose_b = true, .precision = Precision::int8},
                  {test.input(x), test.graph.add_constant(weights)}));
}

TEST_P(Tactics, MatMulOfEmptyMatrices) {
  check(matmul_case({0, 16}, {16, 8}, Right::constant, Tail::bias));
  check(matmul_case({5, 0}, {0, 7}, Right::variable, Tail::bias));
  check(matmul_case({5, 0}, {0, 8}, Right::constant, Tail::relu));
}

TEST_P(Tactics, MatMulAtTheDriversLimits) {
  if (!only_launches()) return check(matmul_case({70'000, 1, 2}, {70'000, 2, 1}, Right::variable));
  check(matmul_case({70'000, 64, 64}, {70'000, 64, 64}, Right::variable_transposed));
  check(matmul_case({200'000'000, 16}, {16, 16}, Right::constant, Tail::residual_relu));
  check(matmul_case({50'000, 64}, {64, 50'000}, Right::variable));
  check(matmul_case({8, 300'000'000}, {300'000'000, 8}, Right::variable_transposed));
  Case dynamic;
  const Dim size = dynamic.graph.add_symbol({"size", 0, 64, 128});
  dynamic.runs = {{0}, {1}, {128}};
  check(matmul_case({64, size * 16}, {size * 16, 64}, Right::variable_transposed, Tail::bias, dynamic));
  check(matmul_case({size, 64}, {64, 64}, Right::constant, Tail::residual_relu, dynamic));
}

TEST_P(Tactics, MatMulOfDynamicShape) {
  Case dynamic;
  const Dim batch = dynamic.graph.add_symbol({"batch", 1, 2, 4}),
            length = dynamic.graph.add_symbol({"length", 1, 64, 150});
  dynamic.runs = {{1, 1}, {4, 23}, {3, 150}};
  check(matmul_case({batch, length, 64}, {1, 64, 48}, Right::constant, Tail::residual_relu, dynamic));
  check(
      matmul_case({batch, length, 32}, {batch, 32, length}, Right::variable_transposed, Tail::none, dynamic));
  check(matmul_case({batch, 7, length}, {batch, length, 16}, Right::variable, Tail::bias, dynamic));
}

}  // namespace
}  // namespace kiln::test
