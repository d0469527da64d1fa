#include "frontend/checks.h"
#include "frontend/data_sizes.h"
#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "ir/read_sizes.h"
#include "ops/reduction/nms.h"
#include "passes/pass_test.h"

namespace kiln::test {
namespace {

namespace f = frontend;
using f::Expr;

// A test selects rows of x by their first element, and computes outputs of fixed sizes from them.
struct Padding : ::testing::Test {
  static constexpr int64_t kMostRows = 9;

  Expr rows_above(double threshold) const {
    return gather(x, nonzero_positions(less(threshold, pick(x, 1, 0))), 0);
  }

  // Outputs the first elements of the value in row-major order, followed by sevens.
  void show(Expr value) {
    constexpr int64_t kShown = 100;
    const Expr flat = flatten(value, 0, value.rank()), first = slice(flat, 0, 0, min(flat.dim(0), kShown));
    builder.output(fmt::format("y{}", builder.graph().outputs.size()),
                   pad_axis(first, 0, 0, kShown - first.dim(0), 7));
  }

  static bool reads_sizes(const Graph& graph) {
    return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.op.as<ReadSizes>(); });
  }

  Graph padded() const {
    Graph graph = builder.finish();
    passes::fold_constants(graph);
    passes::pad_data_sizes(graph);
    verify(graph);
    return graph;
  }

  static Tensor sample(int64_t rows, unsigned seed, float shift = 0) {
    Tensor values = random_tensor({rows, 4}, seed);
    for (float& value : values.mutable_values<float>()) value += shift;
    return values;
  }

  // The shifts select no row, some and all.
  void expect_same_without_readbacks(const std::vector<float>& shifts = {-2, 0, 0.3, 2}) {
    const Graph before = builder.finish(), after = padded();
    ASSERT_FALSE(reads_sizes(after));
    for (const int64_t rows : {int64_t{1}, int64_t{5}, kMostRows}) {
      for (unsigned seed = 0; seed < 3 * shifts.size(); ++seed) {
        const std::vector<Tensor> inputs = {sample(rows, seed, shifts[seed % shifts.size()])};
        EXPECT_TRUE(outputs_match(evaluate(after, inputs), evaluate(before, inputs), 1e-6))
            << rows << " " << seed;
      }
    }
  }

  f::GraphBuilder builder;
  Expr x = builder.input("x", {DType::f32, {builder.add_symbol({"rows", 1, 5, kMostRows}), 4}});
};

TEST_F(Padding, ViewsMoveOnlyTheElementsThatExist) {
  const Expr some = rows_above(0);
  const Dim count = some.dim(0);
  show(transpose(some, {1, 0}));
  show(reverse(some, 0));
  show(slice(some, 0, floor_div(count, 2), count - floor_div(count, 2)));
  show(slice(some, 0, 0, ceil_div(count, 2), 2));
  show(reshape(some, {2, count, 2}));
  show(unsqueeze(pick(some, 1, 0), {1}) * pick(rows_above(0.5), 1, 1));
  show(slice(x, 0, 0, min(count, x.dim(0))) * size_value(builder, floor_div(count - 3, 2), DType::f32));
  expect_same_without_readbacks();
}

TEST_F(Padding, JoinedAndPaddedTensorsHaveNoGaps) {
  const Expr some = rows_above(0), fewer = rows_above(0.5);
  show(f::concat({some, x, fewer, some}, 0));
  show(f::concat({some, -some}, 1));
  show(pad(some, {fewer.dim(0), 1}, {2, 0}, ops::Pad::Mode::constant, -3));
  expect_same_without_readbacks();
}

TEST_F(Padding, ReductionsAndSortsIgnoreThePadding) {
  const Expr some = f::concat({rows_above(0), slice(x, 0, 0, 1)}, 0), whole = cast(some * 50, DType::i32);
  for (const Expr values : {some, whole}) {
    for (const f::Reduction kind : {f::Reduction::sum, f::Reduction::max, f::Reduction::min})
      show(reduce(values, kind, {0}, false));
    show(cumulate(values, f::Reduction::sum, 0, false, false));
    for (const bool largest : {false, true}) show(top_positions(values, 0, min(values.dim(0), 3), largest));
  }
  show(reduce(some, f::Reduction::product, {0}, false));
  show(gather(some, cast(pick(x, 1, 1) * 0 - 1, DType::i64), 0));
  expect_same_without_readbacks();
}

TEST_F(Padding, SuppressionSeesOnlyTheSelectedBoxes) {
  const Expr some = rows_above(0), corners = slice(some, 1, 2, 2);
  const Expr kept =
      builder.node(ops::NMS{.limit = some.dim(0), .overlap_threshold = 0.3},
                   {with_rank(pick(some, 1, 1), 3), with_rank(f::concat({corners, corners + 1}, 1), 4)});
  const Expr places = flatten(kept, 0, 3);
  show(gather(some, check_indices(gather(places, nonzero_positions(less_equal(0, places)), 0), some.dim(0)),
              0));
  expect_same_without_readbacks();
}

TEST_F(Padding, WhatTheHostWouldHaveRefusedStillFails) {
  const Expr some = rows_above(0);
  builder.output("same", reshape(some, x.shape()));
  expect_same_without_readbacks({2});
  EXPECT_TRUE(fails_with([&] { evaluate(padded(), std::vector{sample(5, 0, -2)}); }, "the element counts"));
}

TEST_F(Padding, AnIndexBeyondTheSelectedRowsFails) {
  const Expr some = f::concat({slice(x, 0, 0, 1), rows_above(0)}, 0);
  show(gather(some, check_indices(cast(pick(x, 1, 1) * 0 + 1, DType::i64), some.dim(0)), 0));
  expect_same_without_readbacks({2});
  EXPECT_TRUE(fails_with([&] { evaluate(padded(), std::vector{sample(5, 0, -2)}); }, "out of range"));
}

TEST_F(Padding, AnOutputWhoseSizeComesFromDataKeepsTheReadback) {
  builder.output("some", rows_above(0));
  EXPECT_TRUE(reads_sizes(padded()));
}

TEST_F(Padding, ProductsAreNotComputedOnPadding) {
  show(matmul(rows_above(0), builder.constant(random_tensor({4, 4}, 1))));
  EXPECT_TRUE(reads_sizes(padded()));
}

}  // namespace
}  // namespace kiln::test
