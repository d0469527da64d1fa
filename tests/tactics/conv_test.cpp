#include "ops/contraction/conv.h"

#include <algorithm>
#include <cmath>

#include "helpers/tensors.h"
#include "ops/pointwise.h"
#include "ops/reduction/pool.h"
#include "tactics/epilogues.h"

namespace kiln::test {
namespace {

struct ConvSpec {
  Shape input;
  int64_t filters;
  Ints size;
  Tail tail = Tail::none;
  Ints strides, dilations;  // 1 if empty.
  Shape before, after;      // Half the window if empty.
  int64_t groups = 1;
  bool variable_weights = false;
};

// If the case has nodes already, the convolution reads their result.
Case conv_case(const ConvSpec& spec, Case test = {}) {
  ops::Conv conv{ops::Window::of_size(spec.size), spec.groups};
  conv.precision = test.precision();
  ops::Window& window = conv.window;
  if (!spec.strides.empty()) window.strides = spec.strides;
  if (!spec.dilations.empty()) window.dilations = spec.dilations;
  for (int axis = 0; axis < window.rank(); ++axis) {
    window.pads_before[axis] = spec.before.empty() ? window.reach(axis) / 2 : spec.before[axis];
    window.pads_after[axis] = spec.after.empty() ? window.reach(axis) / 2 : spec.after[axis];
  }
  Ints weights = {spec.filters, spec.input[1].constant() / spec.groups};
  weights.insert(weights.end(), spec.size.begin(), spec.size.end());
  const float scale = std::sqrt(3.0f * spec.filters / std::max<int64_t>(element_count(weights), 1));
  std::vector<ValueId> operands = {
      test.graph.nodes.empty() ? test.factor(spec.input) : test.result(),
      spec.variable_weights ? test.factor(to_shape(weights)) : test.weights(weights, scale)};
  Constraints ignored;
  const Shape shape = conv.infer(test.graph.types(operands), ignored)[0].shape;
  conv.epilogue = add_epilogue(test, spec.tail, shape, 1, operands);
  test.name += fmt::format("conv {} to {} {} groups={} {} to {}", to_string(spec.input), spec.filters,
                           to_string(window), spec.groups, tail_name(spec.tail),
                           test.has_byte_result() ? "bytes" : "floats");
  return test.node(conv, operands);
}

Case then_max_pool(Case test, int64_t size, int64_t pad, bool ceil_mode = false) {
  test.name += fmt::format(", then max pool {}", size);
  return test.node(
      ops::Pool{.window = {{size, size}, {2, 2}, {1, 1}, {pad, pad}, {pad, pad}}, .ceil_mode = ceil_mode},
      {test.result()});
}

TEST_P(Tactics, PointwiseConv) {
  check(conv_case({{2, 64, 9, 11}, 256, {1, 1}, Tail::residual_relu}));
  check(conv_case({{1, 256, 13, 13}, 255, {1, 1}, Tail::bias}));
  check(conv_case({{3, 16, 7, 5}, 100, {1, 1}, Tail::relu6}));
  check(conv_case({{2, 72, 11, 3}, 24, {1, 1}, Tail::relu_residual}));
  check(conv_case({{2, 128, 15, 13}, 64, {1, 1}, Tail::none, {2, 2}}));
  check(conv_case({{5, 24, 1, 1}, 5, {1, 1}, Tail::swish}));
  check(conv_case({{3, 32, 9, 7}, 32, {1, 1}, Tail::image_scale}));
  check(conv_case({{1, 8, 5, 7}, 16, {1, 1}, Tail::bias, {}, {}, {1, 2}, {2, 0}}));
}

// Rounds a case's data so far to sixteenths. Its sums are then exact in every precision, so a kernel and the
// reference round them alike, even to fp8.
Case with_exact_sums(Case test) {
  const auto coarse = [](const Tensor& tensor) {
    std::vector<float> values(tensor.values<float>().begin(), tensor.values<float>().end());
    for (float& value : values) value = std::round(value * 16) / 16;
    return Tensor::of_floats(tensor.shape(), values);
  };
  for (Value& value : test.graph.values) {
    if (value.constant) value.constant = coarse(*value.constant);
  }
  std::ranges::transform(test.input_values({}), test.given_inputs.begin(), coarse);
  return test;
}

// With a window, the second convolution is depthwise.
Case then_conv(Case test, int64_t filters, Tail tail, int64_t size = 1, int64_t stride = 1) {
  if (size == 1 && test.coding == Coding::floats) test = with_exact_sums(std::move(test));
  const ValueId middle = test.result();
  const int64_t groups = size == 1 ? 1 : filters,
                channels = test.graph.type(middle).shape[1].constant() / groups;
  ops::Conv conv{{{size, size}, {stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}},
                 groups};
  conv.precision = test.precision();
  const float scale = std::sqrt(3.0f / channels) / size;
  std::vector<ValueId> operands = {middle, test.weights({filters, channels, size, size}, scale)};
  Constraints ignored;
  conv.epilogue =
      add_epilogue(test, tail, conv.infer(test.graph.types(operands), ignored)[0].shape, 1, operands);
  test.name += fmt::format(", then {} to {} {}", to_string(conv.window), filters, tail_name(tail));
  return test.node(conv, operands);
}

TEST_P(Tactics, TwoPointwiseConvs) {
  check(then_conv(conv_case({{2, 64, 9, 11}, 256, {1, 1}, Tail::residual_relu}), 64, Tail::relu));
  check(then_conv(conv_case({{1, 24, 13, 7}, 64, {1, 1}, Tail::image_scale}), 48, Tail::none));
  check(then_conv(conv_case({{3, 128, 7, 5}, 640, {1, 1}, Tail::relu_residual}), 128, Tail::leaky));
  check(then_conv(conv_case({{3, 16, 111, 109}, 128, {1, 1}, Tail::residual_relu}), 16, Tail::relu));
  check(then_conv(conv_case({{2, 64, 9, 11}, 256, {1, 1}, Tail::residual_relu}, Coding::bytes), 64,
                  Tail::relu));
}

TEST_P(Tactics, PointwiseThenDepthwiseConv) {
  check(then_conv(conv_case({{2, 16, 19, 33}, 96, {1, 1}, Tail::relu6}), 96, Tail::relu6, 3, 2));
  check(then_conv(conv_case({{3, 24, 15, 9}, 44, {1, 1}, Tail::bias}), 44, Tail::none, 3));
  check(then_conv(conv_case({{1, 112, 7, 5}, 72, {1, 1}, Tail::swish}), 72, Tail::swish, 5));
  using enum Coding;
  check(then_conv(conv_case({{2, 16, 19, 33}, 96, {1, 1}, Tail::relu}, bytes), 96, Tail::swish, 3, 2));
  check(then_conv(conv_case({{2, 72, 9, 15}, 44, {1, 1}, Tail::bias}, bytes), 44, Tail::bias, 5));
}

TEST_P(Tactics, Conv3x3) {
  check(conv_case({{2, 64, 13, 11}, 64, {3, 3}, Tail::relu}));
  check(conv_case({{1, 16, 19, 21}, 32, {3, 3}, Tail::leaky}));
  check(conv_case({{3, 32, 9, 9}, 100, {3, 3}, Tail::residual_relu}));
  check(conv_case({{1, 128, 11, 9}, 256, {3, 3}, Tail::swish, {2, 2}}));
  check(conv_case({{2, 24, 10, 7}, 5, {3, 3}, Tail::masked}));
  check(conv_case({{1, 72, 8, 9}, 24, {3, 3}, Tail::none, {}, {}, {0, 0}, {0, 0}}));
  check(conv_case({{2, 8, 17, 3}, 16, {3, 3}, Tail::image_scale}));
  check(conv_case({{1, 12, 9, 27}, 70, {3, 3}, Tail::relu_residual, {}, {}, {2, 0}, {1, 3}}));
}

TEST_P(Tactics, ConvOfFewChannels) {
  check(conv_case({{2, 3, 33, 37}, 64, {7, 7}, Tail::relu, {2, 2}}));
  check(conv_case({{2, 3, 32, 40}, 32, {3, 3}, Tail::relu6, {2, 2}}));
  check(conv_case({{1, 3, 21, 135}, 16, {3, 3}, Tail::leaky}));
  check(conv_case({{3, 1, 15, 15}, 5, {5, 5}, Tail::bias}));
  check(conv_case({{1, 4, 17, 19}, 24, {3, 3}, Tail::residual_relu, {1, 2}, {2, 1}}));
  check(conv_case({{2, 3, 29, 31}, 100, {4, 4}, Tail::none, {4, 4}, {}, {0, 0}, {0, 0}}));
}

TEST_P(Tactics, StemsOfVolumesAndSignals) {
  check(conv_case({{2, 1, 9, 11, 37}, 32, {3, 3, 3}, Tail::leaky}));
  check(conv_case({{1, 4, 7, 10, 9}, 52, {3, 3, 3}, Tail::residual_relu, {2, 1, 2}, {1, 2, 1}}));
  check(conv_case({{2, 1, 1, 1403}, 256, {1, 10}, Tail::bias, {1, 5}, {}, {0, 0}, {0, 0}}));
  check(conv_case({{1, 2, 611, 1}, 70, {9, 1}, Tail::masked, {2, 1}}));
  check(conv_case({{1, 1, 5, 6, 7}, 24, {3, 3, 3}, Tail::relu}, Coding::floats_to_bytes));

  Case dynamic;
  const Dim batch = dynamic.graph.add_symbol({"batch", 0, 2, 3}),
            side = dynamic.graph.add_symbol({"side", 1, 16, 40});
  dynamic.runs = {{1, 1}, {3, 5}, {2, 35}, {0, 7}};
  check(conv_case({{batch, 2, side, 5, side}, 16, {3, 3, 3}, Tail::image_scale}, dynamic));
}

TEST_P(Tactics, ConvWindows) {
  check(conv_case({{1, 32, 11, 13}, 24, {5, 5}, Tail::relu}));
  check(conv_case({{2, 16, 9, 8}, 16, {7, 7}, Tail::bias, {3, 2}}));
  check(conv_case({{2, 64, 7, 17}, 32, {1, 7}, Tail::relu}));
  check(conv_case({{1, 32, 13, 15}, 64, {3, 3}, Tail::bias, {}, {2, 3}}));
  check(conv_case({{2, 64, 12, 14}, 32, {3, 3}, Tail::relu6, {2, 2}, {}, {0, 0}, {1, 1}}));
  check(conv_case({{1, 16, 5, 6}, 16, {2, 3}, Tail::bias, {}, {}, {4, 0}, {1, 5}}));
  check(conv_case({{2, 32, 5, 5}, 16, {3, 3}, Tail::bias, {}, {18, 18}}));
  check(conv_case({{1, 8, 25, 41}, 16, {3, 3}, Tail::none, {9, 11}}));
  check(conv_case({{3, 16, 5, 5}, 100, {5, 5}, Tail::relu, {}, {}, {0, 0}, {0, 0}}));
}

TEST_P(Tactics, GroupedConv) {
  check(
      conv_case({.input = {2, 128, 7, 9}, .filters = 256, .size = {3, 3}, .tail = Tail::relu, .groups = 2}));
  check(conv_case(
      {.input = {1, 128, 9, 11}, .filters = 128, .size = {3, 3}, .tail = Tail::relu, .groups = 32}));
  check(conv_case(
      {.input = {2, 72, 7, 5}, .filters = 24, .size = {1, 1}, .tail = Tail::residual_relu, .groups = 3}));
  check(conv_case({.input = {1, 15, 9, 9}, .filters = 35, .size = {3, 3}, .strides = {2, 2}, .groups = 5}));
}

TEST_P(Tactics, DepthwiseConv) {
  const auto depthwise = [](ConvSpec spec) {
    spec.groups = spec.input[1].constant();
    check(conv_case(spec));
  };
  depthwise({{2, 32, 15, 17}, 32, {3, 3}, Tail::relu6});
  depthwise({{1, 72, 14, 13}, 72, {3, 3}, Tail::swish, {2, 2}});
  depthwise({{2, 24, 9, 11}, 24, {5, 5}, Tail::residual_relu, {}, {2, 1}});
  depthwise({{1, 58, 7, 7}, 58, {7, 7}, Tail::image_scale});
  depthwise({{3, 3, 11, 9}, 3, {3, 3}, Tail::none, {2, 2}, {}, {0, 0}, {1, 1}});
  depthwise({{1, 256, 3, 21}, 256, {1, 7}, Tail::bias});
  depthwise({{2, 8, 9, 7}, 24, {3, 3}, Tail::relu});
  depthwise({{1, 6, 4, 133}, 6, {5, 5}, Tail::leaky});
  depthwise({{1, 40, 9, 12}, 40, {3, 3}, Tail::relu, {1, 2}, {1, 2}});
  depthwise({{1, 16, 5, 4, 7}, 16, {3, 3, 3}, Tail::leaky});
}

// A convolution that keeps its number of channels, in groups of `group`.
Case small_group_case(int64_t group, ConvSpec spec, Case test = {}) {
  spec.groups = spec.filters / group;
  return conv_case(spec, std::move(test));
}

TEST_P(Tactics, DepthwiseConvOfLargeWindows) {
  check(small_group_case(1, {{3, 48, 14, 14}, 48, {7, 7}, Tail::bias}));
  check(small_group_case(1, {{9, 24, 7, 7}, 24, {7, 7}, Tail::residual_relu}));
  check(small_group_case(1, {{1, 16, 30, 61}, 16, {7, 7}, Tail::masked}));
  check(small_group_case(1, {{1, 20, 17, 19}, 20, {13, 13}, Tail::relu}));
  check(small_group_case(1, {{2, 16, 23, 59}, 16, {7, 7}, Tail::bias, {2, 2}}));
  check(small_group_case(1, {{1, 9, 19, 27}, 9, {3, 5}, Tail::none, {2, 1}, {2, 3}, {0, 9}, {3, 1}}));
  check(small_group_case(1, {{2, 16, 15, 6}, 16, {11, 1}, Tail::leaky}));
  check(small_group_case(1, {{2, 24, 9, 13}, 24, {5, 5}, Tail::relu}, Coding::floats_to_bytes));
}

// With more images than a GPU has SMs, a tile takes several of them.
TEST_P(Tactics, DepthwiseConvOfManySmallImages) {
  check(small_group_case(1, {{301, 40, 5, 3}, 40, {7, 7}, Tail::image_scale}));
  check(small_group_case(1, {{531, 8, 17, 5}, 8, {3, 3}, Tail::relu, {2, 2}}));
}

TEST_P(Tactics, ConvOfSmallGroups) {
  check(small_group_case(2, {{2, 22, 9, 13}, 22, {5, 5}, Tail::swish}));
  check(small_group_case(4, {{3, 44, 15, 11}, 44, {3, 3}, Tail::image_scale, {2, 2}}));
  check(small_group_case(8, {{2, 72, 14, 14}, 72, {3, 3}, Tail::relu}));
  check(small_group_case(8, {{1, 24, 13, 29}, 24, {3, 3}, Tail::residual_relu, {2, 2}}));

  Case dynamic;
  const Dim batch = dynamic.graph.add_symbol({"batch", 0, 2, 5}),
            side = dynamic.graph.add_symbol({"side", 1, 14, 40});
  dynamic.runs = {{1, 1}, {5, 11}, {2, 37}, {0, 7}};
  const Dim same_padding = side - floor_div(side, 2) * 2;
  check(small_group_case(1, {{batch, 24, side, side}, 24, {7, 7}, Tail::residual_relu}, dynamic));
  check(small_group_case(
      4, {{batch, 16, side, side}, 16, {3, 3}, Tail::bias, {2, 2}, {}, {same_padding, same_padding}, {1, 1}},
      dynamic));
}

TEST_P(Tactics, ConvOfVolumes) {
  check(conv_case({{2, 16, 5, 6, 7}, 24, {3, 3, 3}, Tail::relu}));
  check(conv_case({{1, 3, 7, 9, 8}, 16, {3, 5, 1}, Tail::residual_relu, {2, 1, 2}, {1, 2, 1}}));
  check(conv_case({{1, 64, 3, 5, 3}, 32, {1, 1, 1}, Tail::bias}));
}

TEST_P(Tactics, ConvOfVolumesOfManyChannels) {
  check(conv_case({{2, 32, 5, 9, 11}, 32, {3, 3, 3}, Tail::residual_relu}));
  check(conv_case({{1, 72, 6, 8, 8}, 64, {3, 3, 3}, Tail::bias, {2, 2, 2}}));
  check(conv_case(
      {{2, 16, 7, 6, 9}, 48, {3, 2, 3}, Tail::image_scale, {2, 1, 1}, {2, 1, 2}, {1, 0, 2}, {2, 1, 0}}));
  check(conv_case({{2, 64, 3, 5, 7}, 128, {1, 1, 1}, Tail::residual_relu}));
}

TEST_P(Tactics, ConvOfWideTiles) {
  check(conv_case({{3, 128, 17, 15}, 128, {3, 3}, Tail::residual_relu}));
  check(conv_case({{3, 200, 17, 15}, 256, {1, 1}, Tail::bias}));
}

// Returns a case that ends in relu(x * scale + shift), with a scale for each channel or for each image too.
// The values are coarse, so that the result is exact in every type. If the case's factors are bytes, the
// result is quantized, and x has the type `x_type`.
Case with_prologue(const Shape& shape, bool scales_each_image, Case test = {}, DType x_type = DType::f32) {
  const auto halves = [](const Ints& sizes, unsigned seed) {
    Tensor tensor = random_tensor(sizes, seed, 2);
    for (float& value : tensor.mutable_values<float>()) value = std::round(value * 2) / 2;
    return tensor;
  };
  Program program;
  const int scaled = program.apply(
      ScalarOp::mul, {program.input(0, DType::f32), program.cast(program.input(1, x_type), DType::f32)});
  const int result =
      program.apply(ScalarOp::relu, {program.apply(ScalarOp::add, {scaled, program.input(2, DType::f32)})});
  if (test.has_byte_factors()) {
    const int steps = program.apply(ScalarOp::mul, {result, program.constant(26.0, DType::f32)});
    program.cast(program.apply(ScalarOp::round, {steps}), DType::i8);
  }
  const Ints sizes = constants(shape), per_channel = {1, sizes[1], 1, 1};
  const ValueId x = test.input(halves(sizes, 1).converted(x_type));
  const ValueId scale = scales_each_image ? test.input(halves({sizes[0], sizes[1], 1, 1}, 2))
                                          : test.graph.add_constant(halves(per_channel, 2));
  test.name = fmt::format("prologue of {}, then ", to_string(x_type));
  return test.node(ops::Pointwise{program}, {scale, x, test.graph.add_constant(halves(per_channel, 3))});
}

TEST_P(Tactics, ConvWithPrologue) {
  const ConvSpec specs[] = {{{3, 96, 14, 15}, 128, {1, 1}, Tail::relu},
                            {{5, 1000, 3, 3}, 24, {1, 1}, Tail::residual_relu},
                            {{2, 72, 11, 13}, 64, {3, 3}, Tail::bias},
                            {{2, 16, 9, 9}, 16, {3, 3}, Tail::none, {}, {}, {2, 0}, {0, 1}}};
  for (const ConvSpec& spec : specs) {
    for (const bool scales_each_image : {false, true})
      check(conv_case(spec, with_prologue(spec.input, scales_each_image)));
  }
}

TEST_P(Tactics, ConvWithQuantizingPrologue) {
  const ConvSpec wide{{3, 144, 14, 15}, 24, {1, 1}, Tail::residual_relu},
      deep{{5, 1008, 1, 3}, 64, {1, 1}, Tail::bias};
  check(conv_case(wide, with_prologue(wide.input, true, Coding::bytes)));
  check(conv_case(deep, with_prologue(deep.input, false, Coding::bytes_to_floats)));
  check(conv_case(wide, with_prologue(wide.input, false, Coding::bytes, DType::i8)));
}

TEST_P(Tactics, DeepConvOfFewPixels) {
  check(conv_case({{1, 512, 7, 7}, 128, {3, 3}, Tail::relu}));
  check(conv_case({{1, 2048, 7, 7}, 100, {1, 1}, Tail::residual_relu}));
  check(conv_case({{2, 256, 5, 3}, 255, {3, 3}, Tail::leaky}));
}

// More tiles of 128 pixels than two waves on a large GPU, so that a persistent kernel loops.
TEST_P(Tactics, ConvOfManyPixels) {
  check(conv_case({{3, 16, 109, 107}, 16, {3, 3}, Tail::residual_relu}));
  check(conv_case({{5, 64, 83, 85}, 24, {1, 1}, Tail::relu}));
  check(conv_case({{2, 3, 131, 136}, 16, {3, 3}, Tail::leaky}));
}

TEST_P(Tactics, ConvThenMaxPool) {
  check(then_max_pool(conv_case({{2, 3, 36, 72}, 16, {3, 3}, Tail::leaky}), 2, 0));
  check(then_max_pool(conv_case({{1, 3, 19, 35}, 32, {3, 3}, Tail::swish}), 2, 0));
  check(then_max_pool(conv_case({{2, 16, 26, 38}, 32, {3, 3}, Tail::leaky}), 2, 0));
  check(then_max_pool(conv_case({{3, 32, 13, 21}, 64, {3, 3}, Tail::relu}), 2, 0));
  check(then_max_pool(conv_case({{2, 64, 18, 14}, 128, {3, 3}, Tail::bias}), 2, 0));
  check(then_max_pool(conv_case({{2, 3, 64, 96}, 64, {7, 7}, Tail::relu, {2, 2}}), 3, 1));
  check(then_max_pool(conv_case({{1, 3, 45, 53}, 64, {7, 7}, Tail::bias, {2, 2}}), 3, 1));
}

TEST_P(Tactics, StridedStemThenMaxPool) {
  check(then_max_pool(conv_case({{2, 3, 23, 290}, 64, {7, 7}, Tail::relu, {2, 2}}), 3, 0, true));
  check(then_max_pool(conv_case({{3, 1, 21, 38}, 24, {3, 3}, Tail::swish, {2, 2}}), 3, 1));
  check(
      then_max_pool(conv_case({{1, 4, 30, 27}, 37, {8, 5}, Tail::leaky, {2, 2}, {}, {0, 1}, {2, 0}}), 3, 0));
  check(then_max_pool(conv_case({{2, 3, 31, 43}, 10, {5, 3}, Tail::bias, {2, 1}}), 2, 0));
  // More rows than blocks, so that a block goes on from one image into the next.
  check(then_max_pool(conv_case({{23, 3, 107, 9}, 8, {7, 7}, Tail::bias, {2, 2}}), 3, 1));
}

TEST_P(Tactics, ConvOfDynamicShape) {
  Case dynamic;
  const Dim batch = dynamic.graph.add_symbol({"batch", 0, 2, 5}),
            height = dynamic.graph.add_symbol({"height", 3, 16, 40});
  dynamic.runs = {{1, 3}, {5, 11}, {3, 38}, {0, 7}};
  check(conv_case({{batch, 64, height, 9}, 64, {3, 3}, Tail::residual_relu}, dynamic));
  check(conv_case({{batch, 32, height, 7}, 100, {1, 1}, Tail::image_scale}, dynamic));
  check(conv_case({{batch, 3, height, 24}, 32, {7, 7}, Tail::relu, {2, 2}}, dynamic));
  check(conv_case({.input = {batch, 24, height, 9}, .filters = 24, .size = {3, 3}, .groups = 24}, dynamic));
  check(then_max_pool(conv_case({{batch, 16, height, 20}, 32, {3, 3}, Tail::leaky}, dynamic), 2, 0));
  check(then_max_pool(conv_case({{batch, 3, 12, height}, 32, {7, 7}, Tail::relu, {2, 2}}, dynamic), 3, 1));
  const Dim same_padding = height - floor_div(height, 2) * 2;
  check(conv_case({{batch, 16, height, 8}, 24, {3, 3}, Tail::bias, {2, 2}, {}, {same_padding, 0}, {1, 1}},
                  dynamic));
}

TEST_P(Tactics, Int8Conv) {
  using enum Coding;
  check(conv_case({{2, 64, 9, 11}, 256, {1, 1}, Tail::residual_relu}, bytes));
  check(conv_case({{1, 256, 13, 13}, 255, {1, 1}, Tail::bias}, bytes_to_floats));
  check(conv_case({{2, 128, 15, 13}, 64, {1, 1}, Tail::none, {2, 2}}, bytes));
  check(conv_case({{3, 24, 7, 5}, 100, {1, 1}, Tail::relu6}, bytes));
  check(conv_case({{2, 64, 13, 11}, 64, {3, 3}, Tail::relu}, bytes));
  check(conv_case({{1, 16, 19, 21}, 32, {3, 3}, Tail::leaky}, bytes));
  check(conv_case({{3, 32, 9, 9}, 100, {3, 3}, Tail::residual_relu}, bytes_to_floats));
  check(conv_case({{1, 128, 11, 9}, 144, {3, 3}, Tail::swish, {2, 2}}, bytes));
  check(conv_case({{1, 512, 7, 7}, 48, {3, 3}, Tail::relu_residual}, bytes));
  check(conv_case({{1, 3, 13, 15}, 5, {5, 3}, Tail::masked, {}, {2, 3}}, bytes));
  check(conv_case({.input = {2, 64, 7, 5}, .filters = 96, .size = {3, 3}, .tail = Tail::relu, .groups = 2},
                  bytes));
  check(conv_case({{1, 16, 3, 6, 5}, 24, {3, 3, 3}, Tail::relu}, bytes));
}

TEST_P(Tactics, SparseConv) {
  const auto sparse = [](const Case& test) { check(with_sparse_weights(test)); };
  sparse(conv_case({{2, 72, 13, 11}, 128, {3, 3}, Tail::residual_relu}));
  sparse(conv_case({{1, 18, 15, 13}, 60, {2, 3}, Tail::image_scale, {2, 1}, {1, 2}}));
  sparse(conv_case({{1, 32, 3, 6, 5}, 64, {3, 3, 3}, Tail::relu}));
  sparse(conv_case({{2, 144, 9, 11}, 256, {3, 3}, Tail::swish, {2, 2}}, Coding::bytes));
  sparse(conv_case({{3, 128, 9, 17}, 128, {3, 1}, Tail::residual_relu}, Coding::bytes));
  const ConvSpec plain{{3, 96, 14, 15}, 128, {1, 1}, Tail::relu};
  sparse(conv_case(plain, with_prologue(plain.input, true)));
  // With more tiles than blocks, the weights may stay in shared memory.
  sparse(conv_case({{3, 32, 109, 107}, 64, {1, 1}, Tail::residual_relu}, Coding::bytes));
}

TEST_P(Tactics, Int8ConvOfManyPixels) {
  check(conv_case({{3, 32, 109, 107}, 32, {1, 1}, Tail::residual_relu}, Coding::bytes));
}

TEST_P(Tactics, Int8DepthwiseConv) {
  using enum Coding;
  check(conv_case({{2, 32, 15, 17}, 32, {3, 3}, Tail::relu6, {}, {}, {}, {}, 32}, bytes));
  check(conv_case({{1, 72, 14, 13}, 72, {3, 3}, Tail::swish, {2, 2}, {}, {}, {}, 72}, bytes));
  check(conv_case({{2, 48, 9, 11}, 48, {5, 5}, Tail::residual_relu, {}, {}, {}, {}, 48}, bytes));
  check(conv_case({{1, 58, 7, 7}, 58, {3, 3}, Tail::bias, {}, {}, {}, {}, 58}, bytes_to_floats));
  check(small_group_case(4, {{2, 24, 9, 13}, 24, {7, 7}, Tail::bias}, bytes_to_floats));
}

TEST_P(Tactics, Int8ConvThenMaxPool) {
  check(then_max_pool(conv_case({{2, 16, 26, 38}, 32, {3, 3}, Tail::leaky}, Coding::bytes), 2, 0));
  check(then_max_pool(conv_case({{3, 32, 13, 21}, 64, {3, 3}, Tail::relu}, Coding::bytes), 2, 0));
  check(then_max_pool(conv_case({{2, 64, 18, 14}, 128, {3, 3}, Tail::bias}, Coding::bytes), 2, 0));
}

TEST_P(Tactics, FloatConvToInt8) {
  const Case stem = Coding::floats_to_bytes;
  check(conv_case({{2, 3, 32, 40}, 32, {3, 3}, Tail::relu6, {2, 2}}, stem));
  check(conv_case({{2, 64, 9, 11}, 48, {1, 1}, Tail::relu}, stem));
  check(then_max_pool(conv_case({{2, 3, 36, 72}, 16, {3, 3}, Tail::leaky}, stem), 2, 0));
  check(then_max_pool(conv_case({{2, 3, 64, 96}, 64, {7, 7}, Tail::relu, {2, 2}}, stem), 3, 1));
}

TEST_P(Tactics, Int8ConvOfDynamicShape) {
  Case dynamic = Coding::bytes;
  const Dim batch = dynamic.graph.add_symbol({"batch", 0, 2, 5}),
            height = dynamic.graph.add_symbol({"height", 3, 16, 40});
  dynamic.runs = {{1, 3}, {5, 11}, {0, 7}};
  check(conv_case({{batch, 64, height, 9}, 64, {3, 3}, Tail::residual_relu}, dynamic));
}

TEST_P(Tactics, ConvAtTheDriversLimits) {
  if (!only_launches()) return check(conv_case({{1, 16, 3, 131}, 16, {1, 128}}));
  for (const Coding coding : {Coding::floats, Coding::bytes}) {
    for (const int64_t reach : {127, 128, 129}) {
      check(conv_case({{1, 16, 3, 300}, 16, {1, reach}, Tail::none, {}, {}, {0, 0}, {0, 0}}, coding));
      check(conv_case({{1, 32, 5, 5}, 16, {3, 3}, Tail::none, {}, {}, {reach, 0}, {0, reach}}, coding));
    }
    check(conv_case({{2, 64, 40, 40}, 32, {3, 3}, Tail::relu, {8, 9}}, coding));
    check(conv_case({{2, 64, 1, 1}, 32, {9, 9}, Tail::relu, {8, 8}}, coding));
    check(conv_case({{70'000, 64, 7, 7}, 64, {3, 3}, Tail::residual_relu}, coding));
    check(conv_case({{1, 16, 1, 70'000'000}, 16, {1, 3}, Tail::relu}, coding));
    check(conv_case({{1, 32, 9'000, 9'000}, 32, {3, 3}, Tail::relu}, coding));
    check(conv_case({{1, 70'000, 2, 2}, 16, {1, 1}, Tail::bias}, coding));
    check(conv_case({{1, 16, 2, 2}, 70'000, {1, 1}, Tail::bias}, coding));
    check(conv_case({{3, 16, 7'000, 7'000}, 16, {31, 31}, Tail::bias, {}, {}, {}, {}, 16}, coding));
    check(
        then_conv(conv_case({{70'000, 64, 14, 14}, 256, {1, 1}, Tail::relu}, Coding::bytes), 64, Tail::relu));
  }
  check(then_max_pool(conv_case({{1, 3, 20'000, 20'000}, 32, {7, 7}, Tail::relu, {2, 2}}), 3, 1));
  check(then_max_pool(conv_case({{70'000, 3, 64, 64}, 16, {3, 3}, Tail::leaky}), 2, 0));
  Case dynamic;
  const Dim batch = dynamic.graph.add_symbol({"batch", 1, 2, 600}),
            side = dynamic.graph.add_symbol({"side", 1, 32, 300});
  dynamic.runs = {{1, 1}, {600, 1}, {1, 300}, {600, 300}};
  check(conv_case({{batch, 64, side, side}, 64, {3, 3}, Tail::residual_relu, {2, 2}}, dynamic));
  check(conv_case({{batch, 3, side, side}, 32, {7, 7}, Tail::relu, {2, 2}}, dynamic));
}

TEST_P(Tactics, UnusualConv) {
  check(conv_case(
      {.input = {2, 16, 7, 9}, .filters = 24, .size = {3, 3}, .tail = Tail::relu, .variable_weights = true}));
  check(conv_case(
      {.input = {1, 8, 9, 9}, .filters = 8, .size = {4, 4}, .groups = 8, .variable_weights = true}));
  check(conv_case({{0, 16, 5, 5}, 16, {3, 3}, Tail::bias}));
  check(conv_case({{1, 0, 5, 5}, 16, {3, 3}, Tail::bias}));
  check(conv_case({{1, 1, 7, 5}, 1, {3, 3}, Tail::bias}));
}

}  // namespace
}  // namespace kiln::test
