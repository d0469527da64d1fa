#include "ops/dim_values.h"
#include "ops/movement/cache_update.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/resize.h"
#include "run_op.h"

namespace kiln::test {
namespace {

using ops::Pad;
using ops::Resize;

TEST(Concat, JoinsRowsAndSkipsEmptyParts) {
  EXPECT_TRUE(gives(ops::Concat{1}, {counting({2, 1}), counting({2, 0}), counting({2, 2})}, {2, 3},
                    {1, 1, 2, 2, 3, 4}));
  EXPECT_TRUE(refuses(ops::Concat{1}, {counting({2, 1}), counting({3, 1})}, "axis 0"));
  EXPECT_TRUE(refuses(ops::Concat{0}, {counting({1}), Tensor::of_ints({1}, {1})}, "cannot be joined"));
}

TEST(Gather, WrapsNegativeIndicesAndClampsTheRest) {
  EXPECT_TRUE(gives(ops::Gather{1}, {counting({2, 3}), Tensor::of_ints({2, 2}, {-1, 1, 9, -9})}, {2, 2, 2},
                    {3, 2, 3, 1, 6, 5, 6, 4}));
  EXPECT_TRUE(gives(ops::Gather{0}, {counting({3}), Tensor::of_ints({}, {1})}, {}, {2}));
  EXPECT_TRUE(refuses(ops::Gather{0}, {counting({0}), Tensor::of_ints({}, {0})}, "picks from"));
  EXPECT_TRUE(refuses(ops::Gather{0}, {counting({3}), counting({1})}, "i32 or i64"));
}

TEST(CacheUpdate, WritesEachRowFromItsOwnStart) {
  const auto operands = [](int64_t first, int64_t second) {
    return std::vector{Tensor(DType::f32, {2, 3}), counting({2, 2}), Tensor::of_ints({2}, {first, second})};
  };
  const ops::CacheUpdate linear{1}, circular{1, true};
  EXPECT_TRUE(gives(linear, operands(1, 0), {2, 3}, {0, 1, 2, 3, 4, 0}));
  EXPECT_TRUE(gives(linear, operands(2, -1), {2, 3}, {0, 0, 1, 4, 0, 0}));
  EXPECT_TRUE(gives(linear, operands(INT64_MAX, INT64_MIN), {2, 3}, {0, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(gives(circular, operands(5, -2), {2, 3}, {2, 0, 1, 0, 3, 4}));
  EXPECT_TRUE(gives(linear, {counting({1, 2, 2}), counting({1, 1, 2}), Tensor::of_ints({1}, {1})}, {1, 2, 2},
                    {1, 2, 1, 2}));
  EXPECT_TRUE(refuses(ops::CacheUpdate{0}, operands(0, 0), "its batch"));
  EXPECT_TRUE(refuses(linear, {counting({2, 1}), counting({2, 2}), Tensor::of_ints({2}, {0, 0})},
                      "length of the cache"));
  EXPECT_TRUE(refuses(linear, {counting({2, 3}), counting({2, 2}), counting({2})}, "vector of i64"));
}

TEST(DimValues, EvaluatesItsSizes) {
  Graph graph;
  const Dim n = graph.add_symbol({"n", 1, 2, 9});
  graph.add_input("x", {DType::f32, {n}});
  graph.outputs.push_back({"y", graph.add_node(ops::DimValues{{2}, {n * 2 + 1, 4}}, {})});
  EXPECT_EQ(evaluate(graph, {{counting({5})}})[0].to_ints(), (Ints{11, 4}));
  EXPECT_TRUE(refuses(ops::DimValues{{3}, {1, 2}}, {}, "do not fill"));
}

TEST(Pad, HasFourModes) {
  const Tensor x = counting({3});
  EXPECT_TRUE(gives(Pad{Pad::Mode::constant, {1}, {2}, 9}, {x}, {6}, {9, 1, 2, 3, 9, 9}));
  EXPECT_TRUE(gives(Pad{Pad::Mode::reflect, {4}, {1}}, {x}, {8}, {1, 2, 3, 2, 1, 2, 3, 2}));
  EXPECT_TRUE(gives(Pad{Pad::Mode::edge, {2}, {1}}, {x}, {6}, {1, 1, 1, 2, 3, 3}));
  EXPECT_TRUE(gives(Pad{Pad::Mode::wrap, {4}, {1}}, {x}, {8}, {3, 1, 2, 3, 1, 2, 3, 1}));
}

TEST(Pad, OnlyAConstantExtendsAnEmptyAxis) {
  EXPECT_TRUE(gives(Pad{Pad::Mode::constant, {1, 0}, {0, 1}, 7}, {counting({0, 1})}, {1, 2}, {7, 7}));
  EXPECT_TRUE(refuses(Pad{Pad::Mode::edge, {1}, {0}}, {counting({0})}, "repeats"));
  EXPECT_TRUE(refuses(Pad{Pad::Mode::edge, {-1}, {0}}, {counting({3})}, "padding on axis 0"));
}

Resize row_resize(Resize::Mode mode, Resize::Mapping mapping, int64_t size) {
  return {.mode = mode, .mapping = mapping, .sizes = {size}, .scales = {0}};
}

TEST(Resize, RoundsTiesAsAsked) {
  Resize resize = row_resize(Resize::Mode::nearest, Resize::Mapping::asymmetric, 8);
  EXPECT_TRUE(gives(resize, {counting({2})}, {8}, {1, 1, 1, 2, 2, 2, 2, 2}));
  resize.rounding = Resize::Rounding::prefer_ceil;
  EXPECT_TRUE(gives(resize, {counting({2})}, {8}, {1, 1, 2, 2, 2, 2, 2, 2}));
  resize.rounding = Resize::Rounding::floor;
  EXPECT_TRUE(gives(resize, {counting({2})}, {8}, {1, 1, 1, 1, 2, 2, 2, 2}));
  resize.rounding = Resize::Rounding::ceil;
  EXPECT_TRUE(gives(resize, {counting({2})}, {8}, {1, 2, 2, 2, 2, 2, 2, 2}));
}

TEST(Resize, MapsCoordinates) {
  using enum Resize::Mapping;
  const auto linear = [](Resize::Mapping mapping, int64_t size) {
    return row_resize(Resize::Mode::linear, mapping, size);
  };
  EXPECT_TRUE(gives(linear(half_pixel, 4), {counting({2})}, {4}, {1, 1.25, 1.75, 2}));
  EXPECT_TRUE(gives(linear(align_corners, 5), {counting({2})}, {5}, {1, 1.25, 1.5, 1.75, 2}));
  EXPECT_TRUE(gives(linear(tf_half_pixel, 4), {counting({2})}, {4}, {1.25, 1.75, 2, 2}));
  EXPECT_TRUE(gives(linear(half_pixel, 1), {counting({4})}, {1}, {2.5}));
  EXPECT_TRUE(gives(linear(pytorch_half_pixel, 1), {counting({4})}, {1}, {1}));
  Resize scaled = linear(half_pixel_symmetric, 2);
  scaled.scales = {0.6f};
  EXPECT_TRUE(gives(scaled, {counting({4})}, {2}, {5 / 3.0f, 10 / 3.0f}));
}

TEST(Resize, InterpolatesCubicallyAndOnSeveralAxes) {
  EXPECT_TRUE(gives(row_resize(Resize::Mode::cubic, Resize::Mapping::align_corners, 5),
                    {floats({3}, {0, 32, 0})}, {5}, {0, 19, 32, 19, 0}));
  const Resize both{.mode = Resize::Mode::linear,
                    .mapping = Resize::Mapping::align_corners,
                    .sizes = {3, 3},
                    .scales = {0, 0}};
  EXPECT_TRUE(gives(both, {counting({2, 2})}, {3, 3}, {1, 1.5, 2, 2, 2.5, 3, 3, 3.5, 4}));
}

TEST(Resize, RefusesWhatItCannotDo) {
  EXPECT_TRUE(refuses(Resize{.sizes = {2, 1, 1, 1}, .scales = {0, 0, 0, 0}}, {counting({1, 1, 1, 1})},
                      "cannot change"));
  EXPECT_TRUE(refuses(Resize{.sizes = {2}, .scales = {0}}, {counting({0})}, "resized axis"));
  EXPECT_TRUE(refuses(Resize{.sizes = {2}, .scales = {-1}}, {counting({1})}, "positive"));
}

}  // namespace
}  // namespace kiln::test
