#include <limits>

#include "ops/contraction/attention.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/pointwise.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "pass_test.h"

namespace kiln::test {
namespace {

struct Transformer : PassTest {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  // This applies the op with a literal, as importers write it.
  ValueId with(ScalarOp op, ValueId x, double number, bool literal_first = false) {
    Program program;
    const int a = program.input(0, DType::f32), b = program.constant(number, DType::f32);
    program.apply(op, {literal_first ? b : a, literal_first ? a : b});
    return add_node(ops::Pointwise{program}, {x});
  }
  ValueId where(ValueId condition, float number, ValueId x) {
    return apply(ScalarOp::select, {condition, filled(Ints(shape(x).size(), 1), number), x});
  }
  ValueId matmul(ValueId a, ValueId b, bool transpose_b = false) {
    return add_node(ops::MatMul{transpose_b}, {a, b});
  }
  ValueId softmax(ValueId x) { return add_node(ops::Softmax{type(x).rank() - 1}, {x}); }
  ValueId reshape(ValueId x, const Shape& sizes) { return view(x, ops::Reshape{sizes}); }
  ValueId transpose(ValueId x, const Ints& order) { return view(x, ops::Transpose{order}); }

  // [batch, count, length, 16]
  ValueId heads(ValueId x, int64_t count) {
    return transpose(reshape(dense(x, 16 * count), {shape(x)[0], shape(x)[1], count, 16}), {0, 2, 1, 3});
  }
  ValueId merged(ValueId x) {
    const Shape sizes = shape(x);
    return reshape(transpose(x, {0, 2, 1, 3}), {sizes[0], sizes[2], sizes[1] * sizes[3]});
  }
  ValueId tokens() { return input({add_symbol({"batch", 1, 2, 3}), add_symbol({"length", 1, 5, 6}), 8}); }

  const Node& only(std::string_view name) const {
    const auto has_name = [&](const Node& node) { return node.op.name() == name; };
    KILN_ASSERT(std::ranges::count_if(result.nodes, has_name) == 1);
    return *std::ranges::find_if(result.nodes, has_name);
  }
  const ops::Attention& attention() const { return *only("attention").op.as<ops::Attention>(); }
  bool has_transpose() const { return to_string(result).find("transpose[") != std::string::npos; }
};

TEST_F(Transformer, SelfAttentionIsOneGemmAndOneKernel) {
  const ValueId x = tokens();
  const Dim batch = shape(x)[0], length = shape(x)[1];
  // This is how PyTorch exports scaled_dot_product_attention.
  const ValueId keys =
      reshape(transpose(reshape(heads(x, 2), {batch * 2, length, 16}), {0, 2, 1}), {batch, 2, 16, length});
  const ValueId scores = matmul(with(mul, heads(x, 2), 0.5), with(mul, keys, 0.5));
  const ValueId hidden = input({batch, 1, 1, length}, DType::boolean);
  const ValueId weights = softmax(where(hidden, -kInfinity, scores));
  output(merged(matmul(where(apply(ScalarOp::is_nan, {weights}), 0, weights), heads(x, 2))));
  EXPECT_EQ(optimized(), "matmul view view view attention view");
  EXPECT_EQ(attention().attributes(),
            "scale=0.25 scores=select($1:bool, -inf, $0) blank=undefined precision=fp32");
  EXPECT_FALSE(has_transpose());
  optimized(Precision::fp16);
  EXPECT_EQ(attention().precision, Precision::fp16);
}

TEST_F(Transformer, RepeatedHeadsAreNotCopied) {
  const ValueId x = tokens(), memory = input({shape(x)[0], 7, 8});
  const Dim batch = shape(x)[0];
  const auto repeated = [&] {
    const ValueId groups = reshape(heads(memory, 2), {batch, 2, 1, 7, 16});
    return reshape(view(groups, ops::Broadcast{{batch, 2, 3, 7, 16}}), {batch, 6, 7, 16});
  };
  const ValueId capped = with(mul, apply(tanh, {with(div, matmul(heads(x, 6), repeated(), true), 4)}), 4);
  output(merged(matmul(softmax(capped), repeated())));
  optimized();
  EXPECT_EQ(result.type(only("attention").inputs[1]).shape, (Shape{batch, 7, 2, 16}));
  EXPECT_EQ(to_string(attention().scores), "mul(tanh($0), 4)");
}

TEST_F(Transformer, TheBatchAndTheHeadsMayBeOneAxis) {
  const ValueId x = tokens();
  const Dim batch = shape(x)[0], length = shape(x)[1];
  const auto flat = [&] { return reshape(heads(x, 2), {batch * 2, length, 16}); };
  const ValueId scores = reshape(matmul(flat(), flat(), true), {batch, 2, length, length});
  const ValueId biased =
      reshape(apply(add, {scores, input({batch, 1, 1, length})}), {batch * 2, length, length});
  output(merged(reshape(matmul(softmax(biased), flat()), {batch, 2, length, 16})));
  EXPECT_EQ(optimized(), "matmul view view view attention view");
  EXPECT_FALSE(has_transpose());
}

TEST_F(Transformer, OperandsAndFlagsBroadcast) {
  const ValueId weights = softmax(matmul(input({2, 1, 3, 4, 5}), input({1, 2, 1, 5, 6})));
  output(matmul(where(input({2, 1, 1, 4, 1}, DType::boolean), 0, weights), input({2, 2, 3, 7, 6}), true));
  optimized();
  EXPECT_EQ(attention().blank, ops::Attention::Blank::flagged);
}

TEST_F(Transformer, AttentionMayBeWrittenChannelsFirst) {
  const ValueId qkv = reshape(conv(input({2, 3, 4, 5}), 48), {2, 2, 24, 20});
  const auto part = [&](int64_t start) {
    return view(qkv, ops::Slice{{0, 0, start, 0}, {2, 2, 8, 20}, Ints(4, 1)});
  };
  const ValueId weights = softmax(with(mul, matmul(transpose(part(0), {0, 1, 3, 2}), part(8)), 0.25));
  output(reshape(matmul(part(16), transpose(weights, {0, 1, 3, 2})), {2, 16, 4, 5}));
  EXPECT_EQ(optimized(), "conv view view view attention view");
}

TEST_F(Transformer, AConstantMaskLosesTheAxesAlongWhichItIsUniform) {
  const ValueId x = input({4, 5, 8});
  const ValueId mask = view(random_constant({4, 1, 5, 5}), ops::Broadcast{{4, 3, 5, 5}});
  const ValueId scores = apply(add, {matmul(heads(x, 3), heads(x, 3), true), apply(neg, {mask})});
  output(merged(matmul(softmax(scores), heads(x, 3))));
  output(mask);
  optimized();
  EXPECT_EQ(result.type(only("attention").inputs[3]).shape, (Shape{4, 1, 5, 5}));
}

TEST_F(Transformer, OtherSoftmaxesStayAsTheyAre) {
  const auto scores = [&](int64_t size) { return matmul(input({4, size}), input({size, 4})); };
  const ValueId wanted = softmax(scores(3));
  output(wanted);
  output(matmul(wanted, input({4, 3})));
  output(matmul(add_node(ops::Softmax{0}, {scores(3)}), input({4, 3})));
  output(matmul(softmax(scores(513)), input({4, 3})));
  output(matmul(where(input({4, 4}, DType::boolean), 0, softmax(scores(3))), input({4, 3})));
  EXPECT_EQ(optimized().find("attention"), std::string::npos);
}

TEST_F(Transformer, ProjectionsMergeWithOrWithoutBiases) {
  const ValueId x = tokens();
  output(softmax(dense(x, 16)));
  output(softmax(apply(add, {dense(x, 32), random_constant({1, 1, 32})})));
  output(softmax(apply(relu, {dense(x, 16)})));
  EXPECT_EQ(optimized(), "matmul view softmax view softmax matmul softmax");
}

TEST_F(Transformer, OnlyTheRowsThatAreReadAreComputed) {
  const ValueId x = tokens();
  const Dim batch = shape(x)[0], length = shape(x)[1];
  const ValueId scores = apply(add, {matmul(heads(x, 2), heads(x, 2), true), input({1, 2, length, length})});
  const ValueId mixed = apply(add, {x, dense(merged(matmul(softmax(scores), heads(x, 2))), 8)});
  const ValueId variance = add_node(ops::Reduce{ops::Reduce::Kind::mean, {2}}, {apply(mul, {mixed, mixed})});
  const ValueId normal = apply(div, {mixed, apply(sqrt, {variance})});
  output(
      view(apply(add, {mixed, dense(normal, 8)}), ops::Slice{{0, length - 1, 0}, {batch, 1, 8}, {1, 1, 1}}));
  optimized();
  EXPECT_EQ(result.type(only("attention").outputs[0]).shape, (Shape{batch, 1, 2, 16}));
  EXPECT_EQ(result.type(only("fused_reduce").outputs[0]).shape, (Shape{batch, 1, 8}));
}

TEST_F(Transformer, AGemmCommutesWithAPermutationOfItsRows) {
  const ValueId rows = reshape(transpose(input({2, 5, 3, 4}), {1, 0, 2, 3}), {10, 12});
  output(apply(add, {transpose(reshape(dense(rows, 12), {5, 2, 12}), {1, 0, 2}), input({2, 5, 12})}));
  EXPECT_EQ(optimized(), "view matmul");
  EXPECT_FALSE(has_transpose());
}

TEST_F(Transformer, LargePatchesAreMultipliedAsRows) {
  ops::Window window = ops::Window::of_size({9, 8});
  window.strides = window.size;
  const ValueId x = input({add_symbol({"batch", 1, 2, 3}), 3, 20, add_symbol({"width", 8, 17, 24})});
  output(apply(
      add, {add_node(ops::Conv{window}, {x, random_constant({5, 3, 9, 8})}), random_constant({1, 5, 1, 1})}));
  EXPECT_EQ(optimized(), "view pad matmul view");
}

}  // namespace
}  // namespace kiln::test
