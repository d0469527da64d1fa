#include <cmath>

#include "ops/contraction/matmul.h"
#include "ops/movement/gather.h"
#include "ops/movement/view.h"
#include "tactics/normalizations.h"
#include "tactics/packed_matrices.h"

namespace kiln::test {
namespace {

// A block size of 0 stands for float weights.
constexpr WeightFormat float_matrix(int64_t columns, int64_t k) {
  return {.columns = columns, .k = k, .block_size = 0};
}

// These have more tiles than a GPU has SMs, more rounds than a ring has stages, and ragged ends.
constexpr WeightFormat kWide = float_matrix(4500, 136), kDeep = float_matrix(24, 5000),
                       kOdd = float_matrix(37, 203);
constexpr WeightFormat kWideInt4 = {WeightCode::uint4, 4500, 160, 32, true, WeightFormat::kPerBlock};
constexpr WeightFormat kDeepInt4 = {WeightCode::uint4, 24, 9000, 64, true, 8};
constexpr WeightFormat kLongBlocks = {WeightCode::uint8, 33, 1100, 576, false, WeightFormat::kPerBlock};

struct FewRows : Case {
  FewRows(const std::string& kind, const WeightFormat& matrix, const Ints& counts)
      : Case(fmt::format("few rows: {} {} rows times {}", kind, to_string(counts), to_string(matrix))),
        format(matrix),
        rows(counts[0]) {
    if (counts.size() == 1) return;
    rows = graph.add_symbol({"rows", counts[0], counts[1], counts[2]});
    runs = {{counts[0]}, {counts[1]}, {counts[2]}};
  }

  ValueId x() { return input({1, rows, format.k}); }
  ValueId normalized(Norm norm, ValueId operand) {
    return node(normalization(norm, {1, 1, 0}),
                {operand, constant({1, 1, format.k}), constant({1, 1, format.k})})
        .result();
  }

  // The epilogue applies `last` to the biased product and to `other`.
  ValueId product(ValueId a, ScalarOp last, ValueId other) {
    Program epilogue;
    const auto operand = [&](int index) { return epilogue.input(index, DType::f32); };
    const int biased = epilogue.apply(ScalarOp::add, {operand(0), operand(1)});
    epilogue.apply(last, {biased, operand(2)});
    const bool is_packed = format.block_size > 0;
    const ValueId b =
        is_packed ? random_weights(*this, format, 3)
                  : constant({1, format.k, format.columns}, 1 / std::sqrt(static_cast<float>(format.k)));
    return node(ops::MatMul{.transpose_b = is_packed, .epilogue = epilogue},
                {a, b, constant({1, 1, format.columns}), other})
        .result();
  }
  FewRows& with_residual(ValueId a) {
    product(a, ScalarOp::add, input({1, rows, format.columns}));
    return *this;
  }
  FewRows& gated(ValueId a) {
    product(a, ScalarOp::mul, with_residual(a).result());
    return *this;
  }

  WeightFormat format;
  Dim rows;
};

TEST_P(Tactics, ProductsOfFewRows) {
  if (GetParam() == "cpu") GTEST_SKIP() << "The sizes are chosen for the GPU's kernel.";
  const std::pair<WeightFormat, Ints> cases[] = {{kWide, {1}},
                                                 {kDeep, {1, 3, 11}},
                                                 {kOdd, {2}},
                                                 {kWideInt4, {1, 8, 9}},
                                                 {kDeepInt4, {1}},
                                                 {kDeep, {29}},
                                                 {float_matrix(320, 200), {1, 30, 150}},
                                                 {kLongBlocks, {5}},
                                                 {kWideInt4, {1, 20, 40}}};
  for (const auto& [format, counts] : cases) {
    FewRows test("plain", format, counts);
    check(test.with_residual(test.x()));
  }
}

TEST_P(Tactics, FewRowsWithPrologues) {
  for (const WeightFormat& format : {kWide, kOdd, kDeepInt4}) {
    FewRows rms("rms", format, {1});
    check(rms.with_residual(rms.normalized(Norm::rms, rms.x())));
    FewRows layer("sum and layer", format, {1, 3, 10});
    const ValueId sum = layer.node(binary(ScalarOp::add), {layer.x(), layer.x()}).result();
    check(layer.with_residual(layer.normalized(Norm::layer, sum)));
    FewRows pointwise("pointwise", format, {2});
    check(pointwise.with_residual(
        pointwise.node(binary(ScalarOp::mul), {pointwise.x(), pointwise.x()}).result()));
  }
}

TEST_P(Tactics, GatedProductsOfFewRows) {
  for (const WeightFormat& format : {kWide, kDeep, kWideInt4, kLongBlocks}) {
    FewRows plain("gated", format, {1, 12, 19});
    check(plain.gated(plain.x()));
    FewRows rms("rms and gated", format, {1});
    check(rms.gated(rms.normalized(Norm::rms, rms.x())));
  }
}

TEST_P(Tactics, FewRowsThatAreReshaped) {
  FewRows test("reshaped", kOdd, {6});
  const ValueId x = test.input({2, 3, kOdd.k}), rows = test.normalized(Norm::layer, x);
  check(test.with_residual(test.node(ops::View{{ops::Reshape{{1, 6, kOdd.k}}}}, {rows}).result()));
}

// Each token's row meets several matrices. Some indices count from the end, or lie beyond it.
Case grouped_product(WeightFormat format, int64_t groups, int64_t tokens, bool has_prologue) {
  constexpr int64_t kChoices = 3;
  Case test(fmt::format("{} tokens in {} groups of {}", tokens, groups, to_string(format)));
  const Shape table = {groups, format.columns, format.k};
  ValueId x = test.input({tokens, has_prologue ? kChoices : 1, 1, format.k});
  if (has_prologue) x = test.node(binary(ScalarOp::mul), {x, test.input({tokens, 1, 1, format.k})}).result();
  Ints choices(tokens * kChoices);
  for (int64_t i = 0; i < std::ssize(choices); ++i) choices[i] = (i * i + i / 5) % (groups + 3) - 2;
  const ValueId indices = test.input(Tensor::of_ints({tokens, kChoices}, choices));
  format.columns *= groups;
  const ValueId matrices =
      format.block_size > 0
          ? test.node(ops::View{{ops::Reshape{table}}}, {random_weights(test, format, 2)}).result()
          : test.constant(constants(table), 0.1f);
  const ValueId picked = test.node(ops::Gather(), {matrices, indices}).result();
  return test.node(ops::MatMul{.transpose_b = true, .epilogue = binary(ScalarOp::mul).program},
                   {x, picked, test.input({tokens, kChoices, 1, 1})});
}

TEST_P(Tactics, GroupedProducts) {
  constexpr WeightFormat kInt4 = {WeightCode::uint4, 48, 104, 32, true, WeightFormat::kPerBlock};
  check(grouped_product(float_matrix(300, 72), 9, 1, false));
  check(grouped_product(float_matrix(21, 136), 4, 150, false));
  check(grouped_product(float_matrix(40, 50), 5, 4, true));
  check(grouped_product(kInt4, 7, 1, true));
  check(grouped_product(kInt4, 6, 20, false));
}

}  // namespace
}  // namespace kiln::test
