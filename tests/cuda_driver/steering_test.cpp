#include "cuda_driver/on_a_stream.h"
#include "frontend/control/control.h"
#include "frontend/data_sizes.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"

namespace kiln::test {
namespace {

using frontend::Expr, frontend::Exprs, frontend::Iteration;

struct Steering : Streams {
  static Dim is_large(Expr value) { return truth_of(less(1, sum(value, {0}))); }

  Expr branch_on_x(const std::function<Expr()>& if_true) {
    return branch(
        builder, is_large(x), [&] { return Exprs{if_true()}; }, [&] { return Exprs{-x}; })[0];
  }

  Expr loop_until_small(bool stacks = false) {
    const auto body = [&](const Dim&, const Exprs& carried) {
      return Iteration{{carried[0] / 2}, stacks ? carried : Exprs(), is_large(carried[0])};
    };
    return repeat(builder, {.max_iterations = 30, .may_stop = true, .initial = {x}, .body = body}).back();
  }

  Expr loop_over_x() {
    const auto body = [&](const Dim& turn, const Exprs& carried) {
      return Iteration{{carried[0] * pick(x, 0, turn)}};
    };
    return repeat(builder, {.max_iterations = x.dim(0), .initial = {x}, .body = body})[0];
  }

  std::unique_ptr<Context> context_for(Expr y) {
    builder.output("y", y);
    return filled_context(engine_of(builder.finish()));
  }

  // Checks that a run has become one graph that nothing waits for, and returns its conditional nodes.
  int64_t conditional_nodes_of_one_launch(Expr y) {
    const auto context = context_for(y);
    const int64_t nodes_before = stand_in::usage(0).conditional_nodes;
    for (int run = 0; run < 2; ++run) context->enqueue(stream.get());
    context->synchronize();
    const stand_in::Usage before = stand_in::usage(0);
    context->enqueue(stream.get());
    const stand_in::Usage after = stand_in::usage(0);
    EXPECT_EQ(after.graph_launches - before.graph_launches, 1);
    EXPECT_EQ(after.unfinished, after.launches - before.launches);
    context->synchronize();
    EXPECT_EQ(capture([&] { context->enqueue(stream.get()); }), after.unfinished);
    return after.conditional_nodes - nodes_before;
  }

  void expect_host_to_steer(Expr y) {
    const auto context = context_for(y);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "cannot be capturing",
                        refusal([&] { capture([&] { context->enqueue(stream.get()); }); }));
  }

  frontend::GraphBuilder builder;
  Expr x = builder.input("x", {DType::f32, {builder.add_symbol({"length", 1, 20, 40})}});
};

TEST_F(Steering, ALoopOverAShapeIsRecordedWithAllItsIterations) {
  EXPECT_EQ(conditional_nodes_of_one_launch(loop_over_x()), 0);
}

TEST_F(Steering, EachSideOfABranchIsAConditionalNode) {
  EXPECT_EQ(conditional_nodes_of_one_launch(branch_on_x([&] { return loop_over_x(); })), 2);
}

TEST_F(Steering, ConditionalNodesNest) {
  EXPECT_EQ(conditional_nodes_of_one_launch(branch_on_x([&] { return loop_until_small(); })), 3);
}

TEST_F(Steering, ASelectionThatIsReducedNeedsNoControlAtAll) {
  EXPECT_EQ(conditional_nodes_of_one_launch(sum(gather(x, nonzero_positions(less(0, x)), 0), {0})), 0);
}

TEST_F(Steering, TheHostSteersALoopThatStacksItsIterations) { expect_host_to_steer(loop_until_small(true)); }

TEST_F(Steering, TheHostSteersABranchThatDecidesAShape) {
  expect_host_to_steer(branch_on_x([&] { return frontend::concat({x, x}, 0); }));
}

}  // namespace
}  // namespace kiln::test
