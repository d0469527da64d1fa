#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/reduction/reduce.h"
#include "pass_test.h"

namespace kiln::test {
namespace {

using ops::Reshape;
using ops::Slice;
using ops::Transpose;

struct Views : PassTest {
  ValueId to_nhwc(ValueId x) { return view(x, Transpose{{0, 2, 3, 1}}); }
  ValueId to_nchw(ValueId x) { return view(x, Transpose{{0, 3, 1, 2}}); }
  ValueId keras_conv(ValueId x, int64_t filters) {
    return apply(add, {to_nhwc(conv(to_nchw(x), filters)), random_constant({1, 1, 1, filters})});
  }
};

TEST_F(Views, OppositeStepsVanish) {
  const ValueId x = to_nchw(to_nhwc(input({2, 3, 4, 5})));
  output(view(view(x, Reshape{{6, 20}}), Reshape{{2, 3, 4, 5}}));
  EXPECT_EQ(after(passes::merge_views), "");
}

TEST_F(Views, AResidualFromASharedConvolutionJoinsTheEpilogueOfItsBranch) {
  const ValueId x = conv(input({2, 3, 4, 5}), 8);
  output(conv(apply(add, {to_nchw(dense(to_nhwc(conv(x, 8, 3)), 8)), x}), 2));
  EXPECT_EQ(optimized().find("pointwise"), std::string::npos);
}

struct DecodingHead : Views {
  // Returns [batch, 4 + 3, 20 + 6] from two levels, each with a convolution for boxes and one for classes.
  ValueId predictions() {
    std::vector<ValueId> levels;
    for (const Shape& size : {Shape{4, 5}, Shape{2, 3}}) {
      const ValueId x = input({batch, 8, size[0], size[1]});
      levels.push_back(
          view(add_node(ops::Concat{1}, {conv(x, 4), conv(x, 3)}), Reshape{{batch, 7, size[0] * size[1]}}));
    }
    return add_node(ops::Concat{2}, levels);
  }
  ValueId channels(ValueId x, int64_t start, int64_t size) {
    return view(x, Slice{{0, start, 0}, {batch, size, 26}, {1, 1, 1}});
  }

  Dim batch = add_symbol({"batch", 1, 2, 3});
};

TEST_F(DecodingHead, SlicesTakeTheBranchesThatWereJoined) {
  const ValueId all = predictions();
  output(channels(all, 0, 4));
  output(apply(sigmoid, {channels(all, 4, 3)}));
  EXPECT_EQ(optimized(), "conv view conv view concat conv view conv view concat");
}

TEST_F(DecodingHead, OneSliceAcrossBranchesKeepsTheWholeConcatenation) {
  const ValueId all = predictions();
  output(channels(all, 0, 4));
  output(channels(all, 3, 2));
  EXPECT_EQ(optimized(), "conv conv concat view conv conv concat view concat view view");
}

TEST_F(Views, RotaryEmbeddingReadsTheHalvesWhereTheyAre) {
  const Dim tokens = add_symbol({"tokens", 1, 2, 3});
  const ValueId x = input({tokens, 3, 16}), cosines = input({tokens, 1, 16}), sines = input({tokens, 1, 1});
  const auto half = [&](int64_t start) { return view(x, Slice{{0, 0, start}, {tokens, 3, 8}, {1, 1, 1}}); };
  const ValueId turned = add_node(ops::Concat{2}, {apply(neg, {half(8)}), half(0)});
  output(apply(add, {apply(mul, {x, cosines}), apply(mul, {turned, sines})}));
  optimized();
  EXPECT_EQ(std::ranges::count(result.nodes, "pointwise", [](const Node& node) { return node.op.name(); }),
            2);
  EXPECT_EQ(std::ranges::count(result.nodes, "concat", [](const Node& node) { return node.op.name(); }), 1);
  EXPECT_EQ(result.nodes.back().op.name(), "concat");
}

TEST_F(Views, LikeStepsCompose) {
  output(to_nhwc(to_nhwc(input({2, 3, 4, 5}))));
  output(view(view(input({20}), Slice{{18}, {9}, {-2}}), Slice{{1}, {3}, {3}}));
  EXPECT_EQ(after(passes::merge_views), "view view");
  EXPECT_EQ(attributes(0), "transpose[0, 3, 1, 2]");
  EXPECT_EQ(attributes(1), "slice(starts=[16] sizes=[3] steps=[-6])");
}

TEST_F(Views, TransposesMeetAcrossSlicesAndUnitAxes) {
  output(to_nchw(view(to_nhwc(input({2, 4, 3, 5})), Slice{{0, 0, 0, 1}, {2, 3, 5, 2}, {1, 1, 1, 1}})));
  output(to_nchw(view(view(input({2, 3, 4}), Transpose{{0, 2, 1}}), Reshape{{2, 1, 4, 3}})));
  EXPECT_EQ(after(passes::merge_views), "view view");
  EXPECT_EQ(attributes(0), "slice(starts=[0, 1, 0, 0] sizes=[2, 2, 3, 5] steps=[1, 1, 1, 1])");
  EXPECT_EQ(attributes(1), "reshape[2, 3, 1, 4]");
}

TEST_F(Views, WhatKeepsTheShapeButMovesElementsStays) {
  output(view(input({3, 3}), Transpose{{1, 0}}));
  output(view(input({3}), Slice{{2}, {3}, {-1}}));
  EXPECT_EQ(after(passes::merge_views), "view view");
}

TEST_F(Views, ASharedCopyIsNotRepeated) {
  const ValueId shuffled = view(view(input({2, 4}), Transpose{{1, 0}}), Reshape{{8}});
  output(view(shuffled, Slice{{0}, {4}, {1}}));
  output(view(shuffled, Slice{{4}, {4}, {1}}));
  EXPECT_EQ(after(passes::merge_views), "view view view");
}

TEST_F(Views, ATensorFlowNetworkKeepsOnlyItsFirstTranspose) {
  const ValueId a = apply(relu, {keras_conv(input({add_symbol({"n", 1, 2, 3}), 5, 6, 3}), 4)});
  const ValueId b = apply(add, {a, keras_conv(a, 4)});
  const ValueId joined = add_node(ops::Concat{3}, {a, b});
  const ValueId padded = add_node(ops::Pad{ops::Pad::Mode::constant, {0, 1, 2, 0}, {0, 0, 1, 0}}, {joined});
  const ValueId pooled = add_node(ops::Reduce{ops::Reduce::Kind::mean, {1, 2}}, {keras_conv(padded, 7)});
  output(to_nchw(pooled));
  EXPECT_EQ(optimized(), "view conv conv concat conv reduce");
}

TEST_F(Views, ASqueezeAndExciteBlockLosesItsTransposes) {
  const ValueId x = to_nhwc(input({2, 4, 5, 6}));
  const ValueId mean = add_node(ops::Reduce{ops::Reduce::Kind::mean, {1, 2}}, {x});
  const ValueId gate = apply(sigmoid, {keras_conv(apply(relu, {keras_conv(mean, 2)}), 4)});
  output(to_nchw(apply(mul, {x, gate})));
  EXPECT_EQ(optimized(), "reduce conv conv pointwise");
}

TEST_F(Views, AReshapeDoesNotKeepAnActivationFromItsContraction) {
  const ValueId rows = view(dense(input({6, 4}), 5), Reshape{{2, 3, 5}});
  output(apply(add, {apply(relu, {apply(add, {rows, random_constant({1, 1, 5})})}), input({2, 3, 5})}));
  EXPECT_EQ(optimized(), "view matmul view");
}

TEST_F(Views, AReshapeStaysWhereABroadcastWouldNotSurviveIt) {
  output(apply(add, {view(dense(input({6, 4}), 5), Reshape{{2, 3, 5}}), random_constant({1, 3, 1})}));
  EXPECT_EQ(after(passes::sink_views), "matmul view pointwise");
}

TEST_F(Views, ATransposeStaysWhereMovingItGainsNothing) {
  output(dense(apply(relu, {to_nhwc(input({2, 3, 4, 5}))}), 2));
  EXPECT_EQ(after(passes::sink_views), "view pointwise matmul");
}

TEST_F(Views, ANormalizationOverChannelsLosesAllItsViews) {
  const ValueId x = to_nhwc(input({2, 3, 4, 5}));
  const ValueId squares = add_node(ops::Reduce{ops::Reduce::Kind::mean, {3}}, {apply(mul, {x, x})});
  output(to_nchw(apply(div, {x, apply(sqrt, {squares})})));
  EXPECT_EQ(optimized(), "fused_reduce");
}

TEST_F(Views, ATransposeIsNotMovedOntoAContraction) {
  output(apply(add, {conv(input({1, 2, 3, 5}), 4), to_nchw(input({1, 3, 5, 4}))}));
  EXPECT_EQ(optimized(), "view conv");
}

}  // namespace
}  // namespace kiln::test
