#include <cmath>

#include "helpers.h"

namespace kiln::api_test {
namespace {

// Builds and runs the layers that `define` puts after the input.
void expect_layer(const Array& input, const std::function<Tensor(Network&, Tensor)>& define,
                  const Shape& shape, const Floats& values) {
  Network network;
  const Tensor y = define(network, network.input("x", input.dtype, input.shape));
  EXPECT_EQ(network.info(y).shapes.max, shape);
  network.output("y", y);
  const Array output = Context(network.build(on_cpu())).run({input}).at(0);
  ASSERT_EQ(output.shape, shape);
  const Floats got = output.to_floats();
  for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(got.at(i), values[i], 1e-5) << "at " << i;
}

Array image() { return Array::of_floats({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6}); }
Array matrix() { return Array::of_floats({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST(Layers, ConvolutionTakesStridesPadsAndBias) {
  const auto define = [](Network& n, Tensor x) {
    return n.convolution(x, constant(n, {1, 1, 2, 2}, {1, 1, 1, 1}), constant(n, {1}, {100}),
                         {.strides = {1, 2}, .pads_before = {0, 1}, .pads_after = {1, 0}});
  };
  expect_layer(image(), define, {1, 1, 2, 2}, {105, 116, 104, 111});
}

TEST(Layers, ConvolutionTakesGroupsAndDilations) {
  const auto define = [](Network& n, Tensor x) {
    return n.convolution(x, constant(n, {2, 1, 2}, {1, 1, 1, -1}), KILN_NO_TENSOR, {.dilations = {2}}, 2);
  };
  expect_layer(Array::of_floats({1, 2, 3}, {1, 2, 3, 4, 5, 6}), define, {1, 2, 1}, {4, -2});
}

TEST(Layers, TransposedConvolutionSpreadsEachElement) {
  const auto define = [](Network& n, Tensor x) {
    return n.transposed_convolution(x, constant(n, {1, 1, 2}, {1, 10}), KILN_NO_TENSOR, {.strides = {2}});
  };
  expect_layer(Array::of_floats({1, 1, 2}, {1, 2}), define, {1, 1, 4}, {1, 10, 2, 20});
}

TEST(Layers, PoolingKindsTreatPadsAsDocumented) {
  const std::pair<kiln_pooling, Floats> cases[] = {
      {KILN_POOL_MAX, {5, 6}}, {KILN_POOL_AVERAGE, {3, 4.5}}, {KILN_POOL_AVERAGE_WITH_PADS, {3, 2.25}}};
  for (const auto& test : cases) {
    const auto define = [&](Network& n, Tensor x) {
      return n.pooling(test.first, x, {2, 2}, {.strides = {2, 2}, .pads_after = {0, 1}});
    };
    expect_layer(image(), define, {1, 1, 1, 2}, test.second);
  }
}

TEST(Layers, ResizeMatchesPyTorch) {
  const Array row = Array::of_floats({1, 1, 1, 2}, {0, 4});
  expect_layer(row,
               [](Network& n, Tensor x) {
                 return n.resize(KILN_RESIZE_NEAREST, x, {1, 3});
               },
               {1, 1, 1, 3}, {0, 0, 4});
  expect_layer(row,
               [](Network& n, Tensor x) {
                 return n.resize(KILN_RESIZE_LINEAR, x, {1, 4});
               },
               {1, 1, 1, 4}, {0, 1, 3, 4});
  expect_layer(row,
               [](Network& n, Tensor x) {
                 return n.resize(KILN_RESIZE_CUBIC, x, {1, 4});
               },
               {1, 1, 1, 4}, {-0.421875, 0.90625, 3.09375, 4.421875});
}

TEST(Layers, Products) {
  const auto dense = [](Network& n, Tensor x) {
    return n.fully_connected(x, constant(n, {1, 3}, {1, 10, 100}), constant(n, {1}, {0.5}));
  };
  expect_layer(matrix(), dense, {2, 1}, {321.5, 654.5});
  const auto gram = [](Network& n, Tensor x) { return n.matmul(x, n.transpose(x, {1, 0})); };
  expect_layer(matrix(), gram, {2, 2}, {14, 32, 32, 77});
}

TEST(Layers, Normalizations) {
  const auto batch = [](Network& n, Tensor x) {
    const auto of = [&](float value) { return constant(n, {1}, {value}); };
    return n.batch_norm(x, of(4), of(10), of(1), of(3), 1);
  };
  expect_layer(image(), batch, {1, 1, 2, 3}, {10, 12, 14, 16, 18, 20});
  const auto layer = [](Network& n, Tensor x) {
    return n.layer_norm(x, -1, constant(n, {3}, {2, 2, 3}), KILN_NO_TENSOR, 1.0 / 3);
  };
  expect_layer(matrix(), layer, {2, 3}, {-2, 0, 3, -2, 0, 3});
}

TEST(Layers, EachUnaryFunctionIsTheOneNamed) {
  const double x = 0.7, sigmoid = 1 / (1 + std::exp(-x)), softplus = std::log1p(std::exp(x));
  const std::pair<kiln_unary, double> cases[] = {{KILN_RELU, x},
                                                 {KILN_SIGMOID, sigmoid},
                                                 {KILN_TANH, std::tanh(x)},
                                                 {KILN_SILU, x * sigmoid},
                                                 {KILN_GELU, x * (1 + std::erf(x / std::sqrt(2))) / 2},
                                                 {KILN_HARD_SWISH, x * (x + 3) / 6},
                                                 {KILN_MISH, x * std::tanh(softplus)},
                                                 {KILN_SOFTPLUS, softplus},
                                                 {KILN_NEG, -x},
                                                 {KILN_SQRT, std::sqrt(x)},
                                                 {KILN_EXP, std::exp(x)},
                                                 {KILN_LOG, std::log(x)}};
  for (const auto& test : cases) {
    SCOPED_TRACE(test.first);
    expect_layer(Array::of_floats({1}, {0.7f}),
                 [&](Network& n, Tensor in) { return n.unary(test.first, in); }, {1},
                 {static_cast<float>(test.second)});
  }
  expect_layer(Array::of_floats({1}, {-3}), [](Network& n, Tensor in) { return n.unary(KILN_ABS, in); }, {1},
               {3});
}

TEST(Layers, EachBinaryFunctionIsTheOneNamed) {
  const std::pair<kiln_binary, Floats> cases[] = {
      {KILN_ADD, {-1, 7}}, {KILN_SUB, {-5, 3}}, {KILN_MUL, {-6, 10}}, {KILN_DIV, {-1.5, 2.5}},
      {KILN_POW, {9, 25}}, {KILN_MIN, {-3, 2}}, {KILN_MAX, {2, 5}},   {KILN_PRELU, {-6, 5}}};
  for (const auto& test : cases) {
    SCOPED_TRACE(test.first);
    const auto define = [&](Network& n, Tensor x) { return n.binary(test.first, x, constant(n, {}, {2})); };
    expect_layer(Array::of_floats({2}, {-3, 5}), define, {2}, test.second);
  }
}

TEST(Layers, EachReductionIsTheOneNamed) {
  const std::pair<kiln_reduction, float> cases[] = {
      {KILN_REDUCE_SUM, 15}, {KILN_REDUCE_MEAN, 5},    {KILN_REDUCE_PRODUCT, 96}, {KILN_REDUCE_MAX, 8},
      {KILN_REDUCE_MIN, 3},  {KILN_REDUCE_ARG_MAX, 1}, {KILN_REDUCE_ARG_MIN, 2}};
  for (const auto& test : cases) {
    SCOPED_TRACE(test.first);
    const auto define = [&](Network& n, Tensor x) { return n.reduce(test.first, x, {-1}, false); };
    expect_layer(Array::of_floats({1, 3}, {4, 8, 3}), define, {1}, {test.second});
  }
}

TEST(Layers, SoftmaxAndCast) {
  expect_layer(Array::of_floats({2}, {0, std::log(3.0f)}),
               [](Network& n, Tensor x) { return n.softmax(x, 0); }, {2}, {0.25, 0.75});
  expect_layer(Array::of_floats({2}, {-1.7f, 2.9f}), [](Network& n, Tensor x) { return n.cast(x, KILN_I32); },
               {2}, {-1, 2});
}

TEST(Layers, Rearrangements) {
  expect_layer(image(),
               [](Network& n, Tensor x) {
                 return n.reshape(x, {0, -1});
               },
               {1, 6}, {1, 2, 3, 4, 5, 6});
  expect_layer(matrix(), [](Network& n, Tensor x) { return n.slice(x, 1, -1, -100, -2); }, {2, 2},
               {3, 1, 6, 4});
  expect_layer(matrix(),
               [](Network& n, Tensor x) {
                 return n.pad(x, {0, 1}, {-1, 0}, 9);
               },
               {1, 4}, {9, 1, 2, 3});
  const auto joined = [](Network& n, Tensor x) { return n.concat({x, constant(n, {2, 1}, {7, 8})}, -1); };
  expect_layer(matrix(), joined, {2, 4}, {1, 2, 3, 7, 4, 5, 6, 8});
  const auto taken = [](Network& n, Tensor x) {
    return n.gather(x, n.constant(Array::of_floats({3}, {2, 0, 1}).converted(KILN_I64)), 1);
  };
  expect_layer(matrix(), taken, {2, 3}, {3, 1, 2, 6, 4, 5});
}

TEST(Layers, AFailedCallLeavesTheNetworkUsable) {
  Network network;
  const Tensor x = network.input("x", KILN_F32, Shape{1, 2});
  EXPECT_THROW(network.matmul(x, x), Error);
  EXPECT_THROW(network.transpose(x, {0, 0}), Error);
  EXPECT_THROW(network.concat({}, 0), Error);
  EXPECT_THROW(network.convolution(x, x, x, {}, 0), Error);
  EXPECT_THROW(network.slice(x, 0, 0, 1, 0), Error);
  EXPECT_THROW(network.input("x", KILN_F32, {{1}, {2}, {3}}), Error);
  EXPECT_THROW(network.build(on_cpu()), Error);  // It has no output yet.
  network.output("y", network.unary(KILN_NEG, x));
  Context context(network.build(on_cpu()));
  EXPECT_EQ(run_row(context, {1, -2}), (Floats{-1, 2}));
}

TEST(Layers, RefuseTensorsOfAnotherNetwork) {
  Network first, second;
  const Tensor x = first.input("x", KILN_F32, Shape{1});
  second.input("x", KILN_F32, Shape{1});
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "does not belong", [&] { second.unary(KILN_RELU, x); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "does not belong", [&] { first.unary(KILN_RELU, x + 1); }));
  EXPECT_TRUE(fails(KILN_INVALID_ARGUMENT, "KILN_NO_TENSOR", [&] { first.output("y", KILN_NO_TENSOR); }));
}

}  // namespace
}  // namespace kiln::api_test
