#include "ops/contraction/matmul.h"
#include "tactics/packed_matrices.h"

namespace kiln::test {
namespace {

constexpr WeightFormat kFormats[] = {
    {WeightCode::uint4, 37, 203, 32, true, WeightFormat::kPerBlock},
    {WeightCode::uint4, 16, 1280, 128, false, 8},
    {WeightCode::uint8, 70, 96, 64, false, WeightFormat::kPerBlock},
    {WeightCode::fp8, 18, 40, 64, true, 0},
};

TEST_P(Tactics, Dequantize) {
  for (const WeightFormat& format : kFormats) {
    Case test("dequantize " + to_string(format));
    random_weights(test, format, 2);
    check(test);
  }
}

Case packed_product(const WeightFormat& format, int64_t typical, int64_t most) {
  Case test(fmt::format("up to {} rows times {}", most, to_string(format)));
  const Dim rows = test.graph.add_symbol({"rows", 1, typical, most});
  test.runs = {{1}, {typical}, {most}};
  const ValueId x = test.input({1, rows, format.k}), residual = test.input({1, rows, format.columns});
  Program epilogue;
  const auto operand = [&](int index) { return epilogue.input(index, DType::f32); };
  const int biased = epilogue.apply(ScalarOp::add, {operand(0), operand(1)});
  epilogue.apply(ScalarOp::add, {biased, operand(2)});
  return test.node(ops::MatMul{.transpose_b = true, .epilogue = epilogue},
                   {x, random_weights(test, format, 3), test.constant({1, 1, format.columns}), residual});
}

TEST_P(Tactics, MatMulOfPackedWeights) {
  for (const WeightFormat& format : kFormats) check(packed_product(format, 3, 19));
}

TEST_P(Tactics, ManyRowsOfPackedWeights) {
  check(packed_product({WeightCode::uint4, 270, 2088, 32, true, WeightFormat::kPerBlock}, 70, 270));
  check(packed_product({WeightCode::uint8, 35, 600, 192, false, 128}, 40, 100));
}

}  // namespace
}  // namespace kiln::test
