#include "ops/contraction/attention.h"

#include <cmath>

#include "ops/run_op.h"

namespace kiln::test {
namespace {

TEST(Attention, NeedsAKey) {
  const Tensor queries = counting({1, 2, 1, 2}), one = counting({1, 1, 1, 2}), none = counting({1, 0, 1, 2});
  EXPECT_TRUE(gives(ops::Attention{}, {queries, one, one}, {1, 2, 1, 2}, {1, 2, 1, 2}));
  EXPECT_TRUE(refuses(ops::Attention{}, {queries, none, none}, "number of keys"));
}

// Equal scores make each result the mean of the values that its query sees, which are 1, 2, 3 and 4.
TEST(Attention, SeesTheKeysBetweenItsDiagonals) {
  const std::vector<Tensor> operands = {floats({1, 3, 1, 1}, {0, 0, 0}), counting({1, 4, 1, 1}),
                                        counting({1, 4, 1, 1})};
  EXPECT_TRUE(gives(ops::Attention{.last_diagonal = 1}, operands, {1, 3, 1, 1}, {1.5, 2, 2.5}));
  EXPECT_TRUE(gives(ops::Attention{.first_diagonal = 0, .last_diagonal = 1}, operands, {1, 3, 1, 1},
                    {1.5, 2.5, 3.5}));
  EXPECT_TRUE(gives(ops::Attention{.blank = ops::Attention::Blank::empty, .last_diagonal = -1}, operands,
                    {1, 3, 1, 1}, {0, 1, 1.5}));
}

TEST(Attention, HidesItsMarginsAndAdjustsOnlyTheLastKeys) {
  Program hide;
  hide.constant(-INFINITY, DType::f32);
  const Tensor margins = Tensor::of_ints({1, 1, 3, 3}, {1, 0, 0, 0, 2, 0, 0, 0, 3}).converted(DType::i32);
  EXPECT_TRUE(
      gives(ops::Attention{.scores = hide, .has_margins = true},
            {floats({1, 3, 1, 1}, {0, 0, 0}), counting({1, 4, 1, 1}), counting({1, 4, 1, 1}), margins},
            {1, 3, 1, 1}, {3, 1.5, 1}));
}

TEST(KeyMargins, HideOnlyWhatAQueryGivesNoWeight) {
  Program add;
  add.apply(ScalarOp::add, {add.input(0, DType::f32), add.input(1, DType::f32)});
  const float none = -INFINITY, low = -1e30f;
  const Tensor mask =
      floats({1, 1, 4, 4}, {low, 0, 0, none, 0, low, 0, low, low, low, low, low, none, none, none, none});
  EXPECT_EQ(run_op(ops::KeyMargins{add, 9000, true}, {mask}).to_ints(),
            (Ints{1, 1, 1, 0, 1, 3, 0, 0, 4, 4, 4, 0}));
  EXPECT_EQ(run_op(ops::KeyMargins{add, INFINITY, false}, {mask}).to_ints(),
            (Ints{0, 1, 4, 0, 0, 4, 0, 0, 4, 4, 4, 0}));
}

}  // namespace
}  // namespace kiln::test
