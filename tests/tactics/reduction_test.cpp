#include <limits>

#include "helpers/tensors.h"
#include "ops/reduction/pool.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "tactics/unary_case.h"

namespace kiln::test {
namespace {

using PoolKind = ops::Pool::Kind;
using ReduceKind = ops::Reduce::Kind;

ops::Window square(int64_t size, int64_t stride, int64_t before, int64_t after) {
  return {{size, size}, {stride, stride}, {1, 1}, {before, before}, {after, after}};
}

Tensor with_one(float value, const Ints& shape) {
  Tensor tensor = random_tensor(shape, 3);
  tensor.mutable_values<float>()[tensor.size() / 3] = value;
  return tensor;
}

TEST_P(Tactics, MaxPool) {
  check(unary_case(ops::Pool{PoolKind::max, square(2, 2, 0, 0)}, {2, 16, 14, 19}));
  check(unary_case(ops::Pool{PoolKind::max, square(3, 2, 1, 1)}, {2, 64, 15, 22}));
  check(unary_case(ops::Pool{PoolKind::max, square(2, 1, 0, 1)}, {1, 37, 13, 13}));
  check(unary_case(ops::Pool{PoolKind::max, square(3, 2, 0, 0), true}, {3, 3, 12, 10}));
  check(unary_case(ops::Pool{PoolKind::max, square(13, 1, 6, 6)}, {1, 24, 9, 11}));
  check(unary_case(ops::Pool{PoolKind::max, {{2, 3, 2}, {1, 2, 2}, {2, 1, 3}, {1, 0, 1}, {0, 1, 1}}},
                   {1, 9, 5, 7, 9}));
  check(unary_case(ops::Pool{PoolKind::max, {{1, 3}, {1, 1}, {1, 1}, {0, 1}, {0, 1}}}, {1, 2, 1, 2500}));
  check(unary_case(ops::Pool{PoolKind::max, square(3, 2, 1, 1)}, {2, 5, 7, 7}, DType::u8));
  check(unary_case_on(ops::Pool{PoolKind::max, square(5, 1, 2, 2)},
                      random_tensor({2, 40, 7, 9}, 5, 129).converted(DType::i8)));
  check(unary_case(ops::Pool{PoolKind::max, square(2, 2, 0, 0)}, {0, 8, 4, 4}));
  check(unary_case_on(ops::Pool{PoolKind::max, square(3, 1, 1, 1)},
                      with_one(std::numeric_limits<float>::quiet_NaN(), {1, 16, 7, 7})));
}

TEST_P(Tactics, AveragePool) {
  for (const bool count_pads : {false, true}) {
    check(unary_case(ops::Pool{PoolKind::average, square(3, 1, 1, 1), false, count_pads}, {2, 24, 9, 11}));
    check(unary_case(ops::Pool{PoolKind::average, square(3, 2, 1, 1), true, count_pads}, {1, 13, 10, 12}));
  }
  check(unary_case(ops::Pool{PoolKind::average, square(7, 1, 0, 0)}, {3, 72, 7, 7}));
  check(unary_case(ops::Pool{PoolKind::average, ops::Window::of_size({2, 3, 2})}, {1, 8, 3, 5, 4}));
  check(unary_case(ops::Pool{PoolKind::average, square(2, 2, 0, 0)}, {1, 3, 5, 5}, DType::f64));
  for (const DType dtype : {DType::i32, DType::i64, DType::u64})
    check(unary_case(ops::Pool{PoolKind::max, square(3, 2, 1, 1)}, {1, 3, 5, 6}, dtype));
}

TEST_P(Tactics, Reduce) {
  check(unary_case(ops::Reduce{ReduceKind::mean, {2, 3}}, {3, 200, 7, 7}));
  check(unary_case(ops::Reduce{ReduceKind::mean, {2, 3}}, {2, 19, 57, 55}));
  check(unary_case(ops::Reduce{ReduceKind::sum, {1}}, {2, 37, 5, 9}));
  check(unary_case(ops::Reduce{ReduceKind::sum, {0, 2}}, {5, 3, 7, 9}));
  check(unary_case(ops::Reduce{ReduceKind::max, {0, 1}}, {131, 517}));
  check(unary_case(ops::Reduce{ReduceKind::min, {2}}, {3, 67, 769}));
  check(unary_case(ops::Reduce{ReduceKind::product, {0}}, {3, 101}));
  check(unary_case(ops::Reduce{ReduceKind::mean, {1}}, {5, 1, 3}));
  check(unary_case_on(ops::Reduce{ReduceKind::max, {1}},
                      with_one(std::numeric_limits<float>::quiet_NaN(), {5, 70})));
}

TEST_P(Tactics, ReduceOfOtherTypes) {
  check(unary_case(ops::Reduce{ReduceKind::sum, {1}}, {3, 301}, DType::u8));
  check(unary_case(ops::Reduce{ReduceKind::mean, {0}}, {7, 9}, DType::i32));
  check(unary_case(ops::Reduce{ReduceKind::sum, {0, 1}}, {7, 9}, DType::f64));
  check(unary_case(ops::Reduce{ReduceKind::min, {1}}, {9, 3}, DType::boolean));
  check(unary_case_on(ops::Reduce{ReduceKind::max, {1}},
                      Tensor::of_ints({2, 2}, {-9, -3, (1ll << 60) + 1, 1ll << 60})));
  for (const ReduceKind kind : {ReduceKind::sum, ReduceKind::product, ReduceKind::max, ReduceKind::min}) {
    for (const DType dtype : {DType::f32, DType::i32})
      check(unary_case(ops::Reduce{kind, {1}}, {3, 0, 2}, dtype));
  }
  check(unary_case(ops::Reduce{ReduceKind::sum, {1}}, {0, 3}));
}

TEST_P(Tactics, IndexOfExtreme) {
  for (const bool last : {false, true}) {
    check(unary_case(ops::Reduce{ReduceKind::arg_max, {1}, last}, {2, 21, 5, 7}, DType::i32));
    check(unary_case(ops::Reduce{ReduceKind::arg_min, {1}, last}, {3, 2500}));
  }
  check(unary_case_on(ops::Reduce{ReduceKind::arg_min, {1}},
                      with_one(std::numeric_limits<float>::quiet_NaN(), {5, 70})));
}

TEST_P(Tactics, Softmax) {
  check(unary_case(ops::Softmax{1}, {3, 1000}));
  check(unary_case(ops::Softmax{1, true}, {2, 5003}));
  check(unary_case(ops::Softmax{1}, {2, 2, 37, 31}));
  check(unary_case(ops::Softmax{3}, {2, 3, 17, 67}));
  check(unary_case(ops::Softmax{0, true}, {7, 5, 3}));
  check(unary_case(ops::Softmax{0}, {600, 24}));
  check(unary_case(ops::Softmax{1}, {5, 1}));
  check(unary_case(ops::Softmax{1}, {3, 9}, DType::f64));
  check(unary_case(ops::Softmax{0}, {0, 4}));
  check(unary_case_on(ops::Softmax{1}, random_tensor({4, 33}, 4, 1000)));
  check(unary_case_on(ops::Softmax{1}, with_one(-std::numeric_limits<float>::infinity(), {3, 40})));
}

TEST_P(Tactics, ReductionsOfDynamicShape) {
  const auto [dynamic, shape] = dynamic_images();
  check(unary_case(ops::Pool{PoolKind::max, square(3, 2, 1, 1)}, shape, DType::f32, dynamic));
  check(unary_case(ops::Pool{PoolKind::average, square(2, 2, 0, 1), true}, shape, DType::f32, dynamic));
  check(unary_case(ops::Reduce{ReduceKind::mean, {2, 3}}, shape, DType::f32, dynamic));
  check(unary_case(ops::Reduce{ReduceKind::arg_max, {2}}, shape, DType::f32, dynamic));
  check(unary_case(ops::Softmax{2}, shape, DType::f32, dynamic));
}

}  // namespace
}  // namespace kiln::test
