#include "ops/contraction/recurrent.h"

#include "ops/run_op.h"

namespace kiln::test {
namespace {

// Its state becomes the input plus the product.
ops::Recurrent linear_cell() {
  Program sum;
  const int input = sum.input(0, DType::f32);
  sum.apply(ScalarOp::add, {input, sum.input(1, DType::f32)});
  return {.stages = {{1, {{0, sum}}}}};
}

TEST(Recurrent, TheSecondDirectionStartsAtTheLastStep) {
  const std::vector<Tensor> operands = {floats({1, 1, 2}, {1, 0}), floats({2, 1, 1}, {2, 10}),
                                        counting({3, 1, 2})};
  EXPECT_TRUE(gives(linear_cell(), operands, {4, 1, 2}, {3, 642, 9, 64, 23, 6, 23, 642}));
}

TEST(Recurrent, ASequenceEndsAtItsLength) {
  ops::Recurrent op = linear_cell();
  op.has_lengths = true;
  const std::vector<Tensor> operands = {floats({1, 1, 2}, {1, 0}), floats({2, 1, 1}, {2, 10}),
                                        counting({3, 1, 2}), floats({1}, {2}).converted(DType::i32)};
  EXPECT_TRUE(gives(op, operands, {4, 1, 2}, {3, 42, 9, 4, 0, 0, 9, 42}));
}

TEST(Recurrent, TheWeightsMustBeSquareForEachGate) {
  EXPECT_TRUE(refuses(linear_cell(), {counting({1, 1, 2}), counting({1, 3, 2}), counting({3, 1, 2})},
                      "[directions, gates * hidden, hidden]"));
}

}  // namespace
}  // namespace kiln::test
