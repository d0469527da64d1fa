#include "ops/arrays.h"
#include "ops/contraction/attention.h"

#include <algorithm>
#include <limits>
#include <numbers>

#include "helpers/tensors.h"
#include "ops/pointwise.h"
#include "tactics/unary_case.h"

namespace kiln::test {
namespace {

using Blank = ops::Attention::Blank;

// q is [batch, queries, heads, size] and v [batch, keys, groups, value size].
Case attention_case(const ops::Attention& op, const Shape& q, const Shape& v,
                    const std::vector<Tensor>& operands = {}, Case test = {}) {
  test.name = fmt::format("attention {} of {} and {}", op.attributes(), to_string(q), to_string(v));
  std::vector<ValueId> inputs = {test.input(q), test.input({v[0], v[1], v[2], q[3]}), test.input(v)};
  for (const Tensor& operand : operands) inputs.push_back(test.input(operand));
  return test.node(op, inputs);
}

Program biased_scores() {
  Program program;
  program.apply(ScalarOp::add, {program.input(0, DType::f32), program.input(1, DType::f32)});
  return program;
}

Program masked_scores(double hidden) {
  Program program;
  program.apply(ScalarOp::select, {program.input(1, DType::boolean), program.input(0, DType::f32),
                                   program.constant(hidden, DType::f32)});
  return program;
}

// [1, 1, queries, keys]. Query i sees the last 2 * i keys: the first none at all, and the next none of the
// first tiles.
Tensor growing_mask(int64_t queries, int64_t keys) {
  Tensor mask(DType::boolean, {1, 1, queries, keys});
  for (int64_t i = 0; i < mask.size(); ++i)
    mask.mutable_values<bool>()[i] = i % keys >= keys - 2 * (i / keys);
  return mask;
}

TEST_P(Tactics, Attention) {
  check(attention_case({.scale = 0.5}, {2, 197, 2, 64}, {2, 197, 2, 64}));
  check(attention_case({.scale = 4}, {1, 33, 1, 32}, {1, 320, 1, 32}));
  check(attention_case({}, {1, 1, 3, 128}, {1, 70, 3, 128}));
  check(attention_case({}, {0, 4, 2, 8}, {0, 4, 2, 8}));
}

// More heads than a GPU takes at once.
TEST_P(Tactics, AttentionOfManyHeads) { check(attention_case({}, {70, 3, 20, 8}, {70, 67, 2, 8})); }

TEST_P(Tactics, AttentionOfOddHeads) {
  check(attention_case({}, {2, 19, 6, 40}, {2, 45, 2, 24}));
  check(attention_case({}, {1, 70, 3, 5}, {1, 3, 1, 35}));
  check(attention_case({1, biased_scores()}, {9, 2, 6, 21}, {9, 45, 2, 107},
                       {random_tensor({9, 6, 2, 45}, 1)}));
}

TEST_P(Tactics, AttentionWithMasks) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Shape q = {2, 21, 2, 16}, v = {2, 75, 2, 16};
  const Tensor mask = growing_mask(21, 75);
  check(attention_case({1, masked_scores(-kInfinity)}, q, v, {mask}));
  check(attention_case({1, masked_scores(-kInfinity), Blank::undefined}, q, v, {mask}));
  check(attention_case({1, masked_scores(std::numeric_limits<float>::lowest())}, q, v, {mask}));
}

TEST_P(Tactics, AttentionBetweenDiagonals) {
  check(attention_case({.scale = 0.5, .last_diagonal = 0}, {1, 400, 2, 64}, {1, 400, 1, 64}));
  check(attention_case({.first_diagonal = 31, .last_diagonal = 170}, {2, 270, 1, 24}, {2, 440, 1, 40}));
  // The first 140 queries and the last 20 see no key.
  check(attention_case({.blank = Blank::empty, .first_diagonal = -190, .last_diagonal = -140},
                       {1, 300, 1, 16}, {1, 90, 1, 16}));
  check(attention_case({.scores = biased_scores(), .last_diagonal = 3}, {1, 150, 2, 16}, {1, 153, 2, 16},
                       {random_tensor({1, 2, 1, 153}, 1, 4)}));
}

// There are enough items for several sections, of which the last has fewer heads.
TEST_P(Tactics, CausalAttentionOfManyHeads) {
  check(attention_case({.last_diagonal = 0}, {67, 70, 17, 8}, {67, 9, 1, 8}));
}

TEST_P(Tactics, CausalAttentionAfterAPast) {
  Case test;
  const Dim queries = test.graph.add_symbol({"queries", 1, 100, 200}),
            keys = test.graph.add_symbol({"keys", 1, 150, 300});
  test.runs = {{1, 1}, {1, 300}, {200, 200}, {131, 208}, {40, 9}};
  check(attention_case({.last_diagonal = keys - queries}, {2, queries, 2, 32}, {2, keys, 1, 32}, {}, test));
}

TEST_P(Tactics, AttentionWithMargins) {
  const Shape q = {3, 140, 2, 16}, v = {3, 300, 2, 16};
  const Tensor bias = random_tensor({3, 1, 1, 300}, 1, 4);
  const Tensor lengths =
      Tensor::of_ints({3, 1, 1, 3}, {0, 201, 0, 150, -4, 40, 0, 900, 0}).converted(DType::i32);
  check(attention_case({.scores = biased_scores(), .blank = Blank::empty, .has_margins = true}, q, v,
                       {bias, lengths}));
  check(attention_case({.blank = Blank::flagged, .last_diagonal = 160, .has_margins = true}, q, v,
                       {lengths, random_tensor({3, 1, 140, 1}, 3, 1, DType::boolean)}));
  Ints of_queries;
  for (int64_t query = 0; query < 140; ++query)
    of_queries.insert(of_queries.end(), {query, 2 * (139 - query), query % 50 == 0 ? 300 : 0});
  check(attention_case(
      {.scores = masked_scores(std::numeric_limits<float>::lowest()), .has_margins = true}, q, v,
      {growing_mask(140, 300), Tensor::of_ints({1, 1, 140, 3}, of_queries).converted(DType::i32)}));
}

TEST_P(Tactics, AttentionOfFewQueries) {
  check(attention_case({.scale = 0.25}, {2, 1, 9, 64}, {2, 1100, 3, 64}));
  check(attention_case({.scale = 0.25}, {1, 3, 7, 80}, {1, 333, 1, 136}));
  check(attention_case({.scale = 0.1}, {1, 1, 10, 256}, {1, 150, 1, 256}));
  check(attention_case({.first_diagonal = 101, .last_diagonal = 290}, {1, 5, 4, 128}, {1, 295, 2, 128}));
  // The last sequence sees no key.
  const Tensor margins =
      Tensor::of_ints({3, 1, 1, 3}, {0, 501, 0, 450, 3, 41, 0, 900, 0}).converted(DType::i32);
  check(attention_case({.scores = biased_scores(), .blank = Blank::empty, .has_margins = true}, {3, 2, 4, 32},
                       {3, 601, 2, 32}, {random_tensor({3, 4, 2, 601}, 1, 4), margins}));

  Case test;
  const Dim batch = test.graph.add_symbol({"batch", 1, 2, 3}),
            keys = test.graph.add_symbol({"keys", 1, 500, 2100});
  test.runs = {{1, 1}, {3, 17}, {2, 2100}};
  check(attention_case({}, {batch, 1, 4, 16}, {batch, keys, 1, 16}, {}, test));
}

TEST_P(Tactics, AttentionOfLargeHeads) {
  check(attention_case({.scale = 0.25}, {1, 130, 2, 256}, {1, 177, 1, 256}));
  check(attention_case({.scale = 0.25, .last_diagonal = 0}, {1, 200, 1, 160}, {1, 200, 1, 160}));
  check(attention_case({.scale = 0.125}, {2, 70, 1, 512}, {2, 100, 1, 512}));
  check(attention_case({.scale = 0.125}, {1, 9, 1, 301}, {1, 40, 1, 275}));
}

TEST_P(Tactics, KeyMargins) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const float hidden : {-kInfinity, -1e4f}) {
    Case test(fmt::format("key margins of a mask of {}", hidden));
    check(
        test.node(ops::KeyMargins{masked_scores(hidden), 9000, true}, {test.input(growing_mask(200, 333))}));
  }
  Case holes("key margins of a mask with holes");
  check(holes.node(ops::KeyMargins{masked_scores(-kInfinity), kInfinity, true},
                   {holes.input({3, 2, 5, 7}, DType::boolean)}));
}

TEST_P(Tactics, AttentionWithBiases) {
  check(attention_case({0.25, biased_scores()}, {2, 9, 3, 16}, {2, 530, 3, 16},
                       {random_tensor({2, 1, 1, 530}, 1, 4)}));
  check(
      attention_case({2, biased_scores(), Blank::flagged}, {2, 17, 3, 8}, {2, 17, 3, 8},
                     {random_tensor({1, 3, 17, 17}, 2), random_tensor({2, 1, 17, 1}, 3, 1, DType::boolean)}));
}

TEST_P(Tactics, AttentionWithAConstantBiasThatRepeatsAlongTheBatch) {
  Case test("attention with a periodic bias");
  const Shape shape = {6, 49, 2, 32};
  const Tensor bias = ops::joined(std::vector(2, random_tensor({3, 1, 49, 49}, 1)), 0);
  check(test.node(ops::Attention{0.25, biased_scores()},
                  {test.input(shape), test.input(shape), test.input(shape), test.graph.add_constant(bias)}));
}

TEST_P(Tactics, AttentionOfDynamicShape) {
  Case test("dynamic attention");
  const Dim batch = test.graph.add_symbol({"batch", 1, 2, 3}),
            queries = test.graph.add_symbol({"queries", 1, 8, 70}),
            keys = test.graph.add_symbol({"keys", 1, 8, 200});
  test.runs = {{1, 1, 1}, {3, 70, 64}, {2, 6, 193}};
  const Shape k = {batch, keys, 1, 24};
  check(
      test.node(ops::Attention{1, biased_scores()}, {test.input({batch, queries, 2, 24}), test.input(k),
                                                     test.input(k), test.input({batch, 1, queries, keys})}));
}

TEST_P(Tactics, AttentionAtTheDriversLimits) {
  Case empty;
  const Dim queries = empty.graph.add_symbol({"queries", 0, 64, 70}),
            keys = empty.graph.add_symbol({"keys", 1, 64, 70});  // The operator needs a key.
  empty.runs = {{0, 5}, {5, 1}};
  check(attention_case({}, {2, queries, 2, 64}, {2, keys, 2, 64}, {}, empty));
  if (!only_launches()) return;
  check(attention_case({}, {70'000, 128, 4, 64}, {70'000, 128, 4, 64}));
  check(attention_case({}, {1, 40'000'000, 1, 64}, {1, 70'000, 1, 64}));
  check(attention_case({}, {1, 70, 70'000, 128}, {1, 70, 70'000, 128}));
}

TEST_P(Tactics, Gelu) {
  std::vector<float> values = {0, 1e-3f, -1e-3f, -300, -60000};
  for (int i = -128; i <= 128; ++i) values.push_back(static_cast<float>(i) / 16);
  for (const ScalarOp gate : {ScalarOp::erf, ScalarOp::tanh}) {
    for (int order = 0; order < 3; ++order) {
      Program program;
      const int x = program.input(0, DType::f32);
      const int inner = program.apply(ScalarOp::div, {x, program.constant(std::numbers::sqrt2, DType::f32)});
      int factors[] = {
          x, program.constant(0.5, DType::f32),
          program.apply(ScalarOp::add, {program.apply(gate, {inner}), program.constant(1, DType::f32)})};
      std::rotate(factors, factors + order, factors + 3);
      program.apply(ScalarOp::mul, {program.apply(ScalarOp::mul, {factors[0], factors[1]}), factors[2]});
      check(unary_case_on(ops::Pointwise{program}, Tensor::of_floats({std::ssize(values)}, values)));
    }
  }
}

}  // namespace
}  // namespace kiln::test
