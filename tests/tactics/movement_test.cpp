#include "ops/dim_values.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/resize.h"
#include "tactics/unary_case.h"

namespace kiln::test {
namespace {

using ResizeMode = ops::Resize::Mode;
using Mapping = ops::Resize::Mapping;
using PadMode = ops::Pad::Mode;

ops::Resize resize_to(const Shape& sizes, ResizeMode mode, Mapping mapping = Mapping::half_pixel) {
  return {.mode = mode, .mapping = mapping, .sizes = sizes, .scales = std::vector<float>(sizes.size())};
}

Case gather_case(const Shape& shape, int axis, const Tensor& indices, DType dtype = DType::f32,
                 Case test = {}) {
  test.name = fmt::format("gather of {} on axis {} by {}{}", to_string(TensorType{dtype, shape}), axis,
                          to_string(indices.dtype()), to_string(indices.shape()));
  return test.node(ops::Gather{axis}, {test.input(shape, dtype), test.input(indices)});
}

TEST_P(Tactics, NearestResize) {
  check(unary_case(resize_to({2, 32, 14, 10}, ResizeMode::nearest, Mapping::asymmetric), {2, 32, 7, 5}));
  check(unary_case(resize_to({1, 3, 4, 301}, ResizeMode::nearest), {1, 3, 9, 17}, DType::i64));
  check(unary_case(resize_to({2, 40, 6, 10}, ResizeMode::nearest), {2, 40, 3, 5}, DType::i8));
  check(unary_case(resize_to({0, 3, 4, 4}, ResizeMode::nearest), {0, 3, 2, 2}));
  using enum ops::Resize::Rounding;
  for (const ops::Resize::Rounding rounding : {prefer_floor, prefer_ceil, floor, ceil}) {
    ops::Resize resize = resize_to({1, 5, 4, 13}, ResizeMode::nearest);
    resize.rounding = rounding;
    check(unary_case(resize, {1, 5, 8, 6}));
  }
}

TEST_P(Tactics, InterpolatingResize) {
  for (const Mapping mapping :
       {Mapping::half_pixel, Mapping::half_pixel_symmetric, Mapping::pytorch_half_pixel,
        Mapping::align_corners, Mapping::asymmetric, Mapping::tf_half_pixel}) {
    ops::Resize resize = resize_to({2, 9, 1, 11}, ResizeMode::linear, mapping);
    resize.scales = {1, 1, 0.3f, 1.7f};
    check(unary_case(resize, {2, 9, 5, 7}));
  }
  check(unary_case(resize_to({1, 24, 14, 18}, ResizeMode::linear), {1, 24, 7, 9}));
  check(unary_case(resize_to({2, 3, 13, 5}, ResizeMode::cubic), {2, 3, 6, 11}));
  check(unary_case(resize_to({1, 4, 5, 7, 3}, ResizeMode::cubic, Mapping::align_corners), {1, 4, 3, 4, 5}));
  check(unary_case(resize_to({1, 7, 5, 5}, ResizeMode::linear), {1, 3, 5, 4}));
  check(unary_case(resize_to({11}, ResizeMode::linear), {4}, DType::f64));
}

TEST_P(Tactics, Pad) {
  for (const PadMode mode : {PadMode::constant, PadMode::reflect, PadMode::edge, PadMode::wrap}) {
    check(unary_case(ops::Pad{mode, {0, 0, 1, 2}, {0, 0, 3, 0}, 1.5}, {2, 19, 5, 7}));
    check(unary_case(ops::Pad{mode, {2, 7}, {3, 9}, -3}, {1, 3}, DType::i16));
  }
  check(unary_case(ops::Pad{PadMode::constant, {1, 3, 0, 0}, {0, 5, 0, 0}}, {1, 8, 3, 5}));
  check(unary_case(ops::Pad{PadMode::constant, {0, 0, 1, 1}, {0, 0, 1, 2}, -128}, {2, 40, 3, 5}, DType::i8));
  check(unary_case(ops::Pad{PadMode::constant, {1, 0}, {2, 1}, 7}, {0, 3}));
}

TEST_P(Tactics, Gather) {
  const Tensor indices = Tensor::of_ints({2, 3}, {0, 4, -1, -5, 99, -99});
  check(gather_case({5, 72}, 0, indices));
  check(gather_case({2, 5, 3, 7}, 1, indices.reshaped({6}).converted(DType::i32)));
  check(gather_case({3, 4, 5}, 2, indices));
  for (const DType dtype : {DType::f16, DType::i8}) {
    Case rows(fmt::format("gather of {} rows by constant indices", to_string(dtype)));
    const Tensor order = Tensor::of_ints({5}, {3, 4, 0, 1, 2}).converted(DType::i32);
    check(rows.node(ops::Gather{1}, {rows.input({3, 5, 96}, dtype), rows.graph.add_constant(order)}));
  }
  check(gather_case({5, 3}, 0, indices, DType::u8));
  check(gather_case({5}, 0, Tensor::of_ints({}, {3}), DType::i64));
  check(gather_case({5, 3}, 0, Tensor::of_ints({0}, {})));
}

// tests/onnx/test_checks.py has the checks that fail.
TEST_P(Tactics, ChecksThatPass) {
  const ops::Check range{.least = -5, .most = 4, .subject = "An index"};
  for (const DType dtype : {DType::i32, DType::i64}) check(unary_case(range, {3, 5, 7}, dtype));
  const Tensor divisors = Tensor::of_ints({2, 3}, {1, -1, 7, 100, -100, 3});
  for (const DType dtype : {DType::i8, DType::u16, DType::u64})
    check(unary_case_on(ops::Check{.kind = ops::Check::Kind::divisor}, divisors.converted(dtype)));
  Case gather("checked gather");
  check(gather.node(ops::Gather{0, range}, {gather.input({5, 9}), gather.input({4, 3}, DType::i64)}));
}

TEST_P(Tactics, MovementOfDynamicShape) {
  const auto [dynamic, shape] = dynamic_images();
  const Dim &batch = shape[0], &height = shape[2];
  check(unary_case(resize_to({batch, 16, height * 2, 14}, ResizeMode::nearest), shape, DType::f32, dynamic));
  check(unary_case(resize_to({batch, 16, 5, 9}, ResizeMode::linear), shape, DType::f32, dynamic));
  check(unary_case(ops::Pad{PadMode::edge, {0, 0, round_up(height, 4) - height, 1}, {0, 0, 1, 0}}, shape,
                   DType::f32, dynamic));
  check(gather_case(shape, 2, Tensor::of_ints({3}, {-1, 0, 5}), DType::f32, dynamic));

  Case sizes = dynamic;
  sizes.name = "dim values";
  check(sizes.node(ops::DimValues{{2, 2}, {batch, 7, height * batch, floor_div(height, 2) - 9}}, {}));
}

}  // namespace
}  // namespace kiln::test
