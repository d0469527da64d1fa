#include "ops/contraction/sparsity.h"

#include "ops/contraction/matmul.h"
#include "pass_test.h"

namespace kiln::test {
namespace {

std::vector<double> pruned(const std::vector<float>& weights, const Ints& shape, int k_axis) {
  return ops::pruned_to_sparse_pattern(Tensor::of_floats(shape, weights), k_axis).to_doubles();
}

TEST(SparsePattern, PruningKeepsTheLargerTwoOfFourAlongK) {
  using Values = std::vector<double>;
  EXPECT_EQ(pruned({1, -4, 3, 2, 5, 5, 5}, {1, 7}, 1), (Values{0, -4, 3, 0, 5, 5, 0}));
  EXPECT_EQ(pruned({1, 8, 2, 7, 3, 6, 4, 5}, {4, 2}, 0), (Values{0, 8, 0, 7, 3, 0, 4, 0}));
}

TEST(SparsePattern, OnlyTheZerosOfFloatsMayHaveASign) {
  const Tensor floats = Tensor::of_floats({4}, {-0.0f, 1, -0.0f, 2});
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f8})
    EXPECT_TRUE(ops::has_sparse_pattern(floats.converted(dtype), 0));
  EXPECT_FALSE(ops::has_sparse_pattern(Tensor::of_floats({4}, {-128, 1, 0, 2}).converted(DType::i8), 0));
}

struct SparseWeights : PassTest {
  ValueId times(const Tensor& weights, bool transpose_b) {
    return add_node(ops::MatMul{.transpose_b = transpose_b}, {x, add_constant(weights)});
  }
  bool is_marked(Precision precision = Precision::fp16) {
    optimized(precision);
    return attributes(0).ends_with(" sparse");
  }
  ValueId x = input({4, 32});
  Tensor sparse_rows = ops::pruned_to_sparse_pattern(random_tensor({32, 32}, 1), 1);
};

TEST_F(SparseWeights, AreMarkedInPrecisionsThatCanUseThem) {
  output(times(sparse_rows, true));
  EXPECT_TRUE(is_marked());
  EXPECT_FALSE(is_marked(Precision::fp32));
}

TEST_F(SparseWeights, MustBeSparseAlongK) {
  output(times(sparse_rows, false));
  EXPECT_FALSE(is_marked());
}

TEST_F(SparseWeights, AreSpoiledByOneGroup) {
  std::ranges::fill(sparse_rows.mutable_values<float>().last(3), 1e-3f);
  output(times(sparse_rows, true));
  EXPECT_FALSE(is_marked());
}

TEST_F(SparseWeights, PruningLeavesTheOtherReadersOfAConstantAlone) {
  const Tensor dense = random_tensor({32, 32}, 1);
  const ValueId weights = add_constant(dense);
  output(add_node(ops::MatMul{.transpose_b = true}, {x, weights}));
  output(apply(mul, {input({32, 32}), weights}));
  result = *this;
  passes::prune_weights(result);
  EXPECT_EQ(result.constant(result.nodes[0].inputs[1])->to_doubles(), sparse_rows.to_doubles());
  EXPECT_EQ(result.constant(result.nodes[1].inputs[1])->to_doubles(), dense.to_doubles());
}

}  // namespace
}  // namespace kiln::test
