#include "ops/contraction/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "pass_test.h"

namespace kiln::test {
namespace {

struct Precisions : PassTest {
  std::string assigned(Precision precision = Precision::fp16) {
    return after([&](Graph& graph) { passes::assign_precision(graph, {precision}); }, 1e-2);
  }
  DType stored(ValueId value) const { return result.type(value).dtype; }
  Precision arithmetic(ValueId gemm) const {
    return result.nodes[Uses(result).producer[gemm]].op.as<ops::MatMul>()->precision;
  }
  ValueId reduced(ValueId value, ops::Reduce::Kind kind) { return add_node(ops::Reduce{kind, {1}}, {value}); }
  ValueId x = input({4, 32});
};

TEST_F(Precisions, Fp16NarrowsInnerValuesOnly) {
  const ValueId bias = random_constant({1, 8}), gemm = dense(x, 8), y = apply(add, {gemm, bias});
  output(y);
  EXPECT_EQ(assigned(), "matmul pointwise");
  EXPECT_EQ(stored(gemm), DType::f16);
  EXPECT_EQ(arithmetic(gemm), Precision::fp16);
  for (const ValueId value : {x, bias, y}) EXPECT_EQ(stored(value), DType::f32);
}

TEST_F(Precisions, ATableIsAsNarrowAsWhatIsGatheredFromIt) {
  const ValueId table = random_constant({32, 32}), indices = input({4}, DType::i64);
  const ValueId inner = add_node(ops::Gather{}, {table, indices}),
                outer = add_node(ops::Gather{}, {table, indices});
  output(dense(inner, 8));
  output(outer);
  assigned();
  const auto table_of = [&](ValueId rows) {
    return stored(result.nodes[Uses(result).producer[rows]].inputs[0]);
  };
  EXPECT_EQ(table_of(inner), DType::f16);
  EXPECT_EQ(table_of(outer), DType::f32);
}

TEST_F(Precisions, WiderPrecisionsWidenInnerValues) {
  const ValueId half = cast(x, DType::f16), gemm = dense(half, 8), y = cast(gemm, DType::f16);
  output(y);
  for (const Precision precision : {Precision::fp32, Precision::tf32}) {
    assigned(precision);
    EXPECT_EQ(stored(half), DType::f32);
    EXPECT_EQ(stored(y), DType::f16);
    EXPECT_EQ(arithmetic(gemm), precision);
  }
}

TEST_F(Precisions, AnOutputIsNotCopiedToRoundItAgain) {
  output(cast(view(dense(x, 8), ops::Transpose{{1, 0}}), DType::f16));
  EXPECT_EQ(assigned(), "matmul view");
  EXPECT_EQ(assigned(Precision::fp32), "matmul view pointwise");
}

TEST_F(Precisions, ViewsAndConcatsOfTerminalsKeepTheirType) {
  const ValueId turned = view(x, ops::Transpose{{1, 0}}), inner = dense(turned, 8);
  const ValueId left = dense(inner, 2), right = dense(inner, 3);
  output(view(add_node(ops::Concat{1}, {left, right}), ops::Reshape{{160}}));
  EXPECT_EQ(assigned(), "view matmul matmul matmul concat view");
  EXPECT_EQ(stored(inner), DType::f16);
  for (const ValueId value : {turned, left, right}) EXPECT_EQ(stored(value), DType::f32);
}

TEST_F(Precisions, AJoinedConstantIsNarrowedForThatConcatAlone) {
  const ValueId shared = random_constant({4, 32});
  output(dense(add_node(ops::Concat{0}, {apply(add, {x, shared}), shared}), 2));
  assigned();
  EXPECT_EQ(stored(shared), DType::f32);
  EXPECT_EQ(stored(result.nodes[1].inputs[1]), DType::f16);
}

TEST_F(Precisions, TerminalsOfTwoTypesInOneConcatNeedACopy) {
  output(add_node(ops::Concat{0}, {input({1, 32}, DType::f16), x}));
  EXPECT_EQ(assigned(Precision::fp32), "pointwise concat");
}

TEST_F(Precisions, WeightsOutsideF16KeepTheirLayerWide) {
  const ValueId large = add_node(ops::MatMul{}, {x, random_constant({32, 4}, 1e6)});
  const ValueId small = add_node(ops::MatMul{}, {large, random_constant({4, 4}, 1e-6)});
  const ValueId usual = dense(apply(tanh, {small}), 3);
  output(usual);
  assigned();
  EXPECT_EQ(arithmetic(large), Precision::tf32);
  EXPECT_EQ(arithmetic(small), Precision::tf32);
  EXPECT_EQ(arithmetic(usual), Precision::fp16);
  EXPECT_EQ(stored(large), DType::f32);
}

TEST_F(Precisions, TinyValuesStayWideUntilSomethingLargerIsAdded) {
  const ValueId tiny = apply(mul, dense(x, 32), 1e-7), restored = apply(mul, tiny, 1e7);
  const ValueId swamped = apply(add, {tiny, x}), next = dense(swamped, 2);
  output(restored);
  output(next);
  assigned();
  EXPECT_EQ(stored(tiny), DType::f32);
  EXPECT_EQ(stored(swamped), DType::f16);
  EXPECT_EQ(arithmetic(next), Precision::fp16);
}

TEST_F(Precisions, ALayerScaleBeforeAResidualCostsNoFp16Arithmetic) {
  output(dense(apply(add, {apply(mul, {dense(x, 32), random_constant({1, 32}, 1e-6)}), x}), 2));
  EXPECT_EQ(optimized(Precision::fp16), "matmul matmul");
  for (const Node& node : result.nodes) EXPECT_EQ(arithmetic(node.outputs[0]), Precision::fp16);
}

TEST_F(Precisions, ATinyScaleStaysOutOfTheWeights) {
  output(apply(mul, {dense(x, 32), random_constant({1, 32}, 1e-6)}));
  EXPECT_EQ(optimized(Precision::fp16), "matmul");
  EXPECT_EQ(program(0), "mul($0, $1)");
  EXPECT_EQ(arithmetic(result.nodes[0].outputs[0]), Precision::fp16);
}

TEST_F(Precisions, ATinyBranchThatReachesItsResidualThroughViewsIsNarrow) {
  const ValueId branch = add_node(ops::MatMul{}, {x, random_constant({32, 32}, 1e-7)});
  output(apply(add, {x, roll(branch, 0, 1)}));
  assigned();
  EXPECT_EQ(arithmetic(branch), Precision::fp16);
  EXPECT_EQ(stored(branch), DType::f16);
}

TEST_F(Precisions, AMaskStaysWideUpToItsSoftmax) {
  const ValueId mask = apply(mul, apply(relu, {input({4, 1})}), -1e9), scores = apply(add, {x, mask});
  const ValueId weights = add_node(ops::Softmax{1}, {scores});
  output(dense(weights, 2));
  assigned();
  EXPECT_EQ(stored(mask), DType::f32);
  EXPECT_EQ(stored(scores), DType::f32);
  EXPECT_EQ(stored(weights), DType::f16);
}

TEST_F(Precisions, ANormalizationIsWideInsideOnly) {
  const ValueId large = apply(mul, x, 1000), squares = apply(mul, {large, large});
  const ValueId variance = reduced(squares, ops::Reduce::Kind::mean);
  const ValueId inverse = apply(div, {filled({1, 1}, 1), apply(sqrt, {apply(add, variance, 1e-12)})});
  const ValueId normalized = apply(mul, {large, inverse}), gemm = dense(normalized, 2);
  output(gemm);
  assigned();
  for (const ValueId value : {squares, variance, inverse}) EXPECT_EQ(stored(value), DType::f32);
  EXPECT_EQ(stored(normalized), DType::f16);
  EXPECT_EQ(arithmetic(gemm), Precision::fp16);
  optimized(Precision::fp16);
}

TEST_F(Precisions, ADecomposedSoftmaxDoesNotOverflow) {
  const ValueId powers = apply(exp, {apply(mul, x, 14)}), total = reduced(powers, ops::Reduce::Kind::sum);
  const ValueId shares = apply(div, {powers, total});
  output(dense(shares, 2));
  assigned();
  EXPECT_EQ(stored(powers), DType::f32);
  EXPECT_EQ(stored(total), DType::f32);
  EXPECT_EQ(stored(shares), DType::f16);
}

TEST_F(Precisions, AMeanOfActivationsIsNarrow) {
  const ValueId mean = reduced(apply(relu, {x}), ops::Reduce::Kind::mean);
  output(dense(mean, 2));
  assigned();
  EXPECT_EQ(stored(mean), DType::f16);
}

TEST_F(Precisions, IntegersAndIndicesStayExact) {
  const ValueId count = cast(input({4}, DType::i32), DType::f32),
                pixel = cast(input({4}, DType::u8), DType::f32);
  const ValueId scaled = apply(mul, input({4}), 4000), coordinate = apply(abs, {scaled});
  const ValueId picked = add_node(ops::Gather{0}, {random_constant({4000}), cast(coordinate, DType::i64)});
  output(apply(add, {apply(add, {count, pixel}), picked}));
  assigned();
  for (const ValueId value : {count, scaled, coordinate}) EXPECT_EQ(stored(value), DType::f32);
  for (const ValueId value : {pixel, picked}) EXPECT_EQ(stored(value), DType::f16);
}

}  // namespace
}  // namespace kiln::test
