#include "ops/reduction/fused_reduce.h"

#include <limits>

#include "helpers/tensors.h"
#include "ops/pointwise.h"
#include "ops/reduction/softmax.h"
#include "tactics/harness.h"
#include "tactics/normalizations.h"

namespace kiln::test {
namespace {

Case& normalize(Case& test, ValueId x, const ops::FusedReduce& op, int channel_axis) {
  const Shape shape = test.graph.type(x).shape;
  test.name += fmt::format("normalize {} of {}", to_string(op.extents), to_string(shape));
  Ints per_channel(shape.size(), 1);
  per_channel[channel_axis] = shape[channel_axis].constant();
  return test.node(op, {x, test.constant(per_channel), test.constant(per_channel)});
}

Case norm_case(Norm norm, const Shape& shape, const Ints& extents, int channel_axis, Case test = {}) {
  return normalize(test, test.input(shape), normalization(norm, extents), channel_axis);
}

TEST_P(Tactics, LayerNorm) {
  check(norm_case(Norm::layer, {2, 7, 768}, {1, 1, 0}, 2));
  check(norm_case(Norm::rms, {3, 4099}, {1, 0}, 1));
  check(norm_case(Norm::layer, {2, 20, 5, 7}, {1, 0, 1, 1}, 1));
  check(norm_case(Norm::layer, {16384, 2}, {0, 1}, 0));
  check(norm_case(Norm::layer, {5, 1}, {1, 1}, 1));
  check(norm_case(Norm::rms, {3, 5, 96}, {1, 1, 24}, 2));
  check(norm_case(Norm::layer, {70000}, {0}, 0));
}

TEST_P(Tactics, GroupNorm) {
  check(norm_case(Norm::layer_silu, {2, 32, 24, 20}, {1, 4, 0, 0}, 1));
  check(norm_case(Norm::layer_silu, {2, 80, 9, 16}, {1, 10, 0, 0}, 1));
  check(norm_case(Norm::layer, {1, 160, 13, 11}, {1, 80, 0, 0}, 1));
  check(norm_case(Norm::layer, {3, 9, 7, 5}, {1, 3, 0, 0}, 1));
  check(norm_case(Norm::layer, {1, 24, 9, 16, 17}, {1, 1, 0, 0, 0}, 1));
  check(norm_case(Norm::rms, {3, 16, 11, 8}, {0, 1, 0, 0}, 1));
  check(norm_case(Norm::layer, {2, 16, 6, 8}, {1, 8, 3, 1}, 1));
}

TEST_P(Tactics, NormalizationOfVaryingSizes) {
  Case test;
  const Dim rows = test.graph.add_symbol({"rows", 0, 40, 70});
  test.runs = {{0}, {1}, {70}};
  check(norm_case(Norm::layer, {rows, 96}, {1, 0}, 1, test));
  check(norm_case(Norm::layer_silu, {2, 32, rows, 12}, {1, 4, 0, 0}, 1, test));
  check(norm_case(Norm::rms, {2, 8, rows}, {1, 0, 1}, 1, test));
}

TEST_P(Tactics, NormalizationFarFromZero) {
  // The squares are beyond f16, and their mean would cancel against the square of the mean.
  std::vector<float> values(16384);
  for (size_t i = 0; i < values.size(); ++i) values[i] = 8192 + 64.0f * static_cast<float>(i * i % 7 % 3);
  for (const Ints& extents : {Ints{1, 1, 1, 0}, Ints{1, 4, 0, 0}}) {
    Case test("far ");
    const ValueId x = test.input(Tensor::of_floats({1, 8, 32, 64}, values));
    check(normalize(test, x, normalization(Norm::layer, extents, 0), 1));
  }
}

TEST_P(Tactics, ANanStaysInItsGroup) {
  for (const float outlier :
       {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity()}) {
    Tensor x = random_tensor({2, 16, 20, 20}, 1);
    x.mutable_values<float>().front() = x.mutable_values<float>().back() = outlier;
    Case test("outlier ");
    check(normalize(test, test.input(x), normalization(Norm::layer, {1, 2, 0, 0}), 1));
  }
}

TEST_P(Tactics, ExtremesOfGroups) {
  using enum ScalarOp;
  ReductionProgram program{1};
  const int x = program.code.input(0, DType::f32), least = program.add_statistic(Statistic::Kind::min, x);
  const int range = program.code.apply(sub, {program.add_statistic(Statistic::Kind::max, x), least});
  program.results = {program.code.apply(div, {program.code.apply(sub, {x, least}), range})};
  Case test("min-max scaling");
  check(test.node(ops::FusedReduce{{1, 1, 0, 0}, program}, {test.input({2, 8, 30, 31})}));
}

TEST_P(Tactics, ReductionsTakeTheirNeighbours) {
  for (const Norm norm : {Norm::rms, Norm::layer_silu}) {
    Case test("residual ");
    const Shape shape = {2, 16, 9, 24};
    test.node(binary(ScalarOp::add), {test.input(shape), test.input(shape)});
    normalize(test, test.result(),
              normalization(norm, norm == Norm::rms ? Ints{1, 0, 1, 1} : Ints{1, 4, 0, 0}), 1);
    check(test);
    check(test.node(binary(ScalarOp::mul), {test.result(), test.input({2, 16, 1, 1})}));
  }
  Case masked("masked softmax");
  masked.node(binary(ScalarOp::add), {masked.input({3, 5, 77}), masked.input({3, 1, 77})});
  check(masked.node(ops::Softmax{2}, {masked.result()}));
}

}  // namespace
}  // namespace kiln::test
