#pragma once

#include <functional>
#include <vector>

#include "frontend/graph_builder.h"

// These functions build branches and loops whose conditions are evaluated at run time. Their bodies may use
// any earlier Expr, but an Expr created in a body must not be used outside it.
namespace kiln::frontend {

using Exprs = std::vector<Expr>;

// Converts one boolean to the Dim 0 or 1. Unless it depends only on the inputs' shapes, a run pauses to read
// it.
Dim truth_of(Expr condition);

// Runs the first branch if the condition is 1, and the second if it is 0. Their results may differ in their
// sizes, and `unsupported` is thrown if they differ in rank. Each branch may be called twice.
Exprs branch(GraphBuilder& builder, const Dim& condition, const std::function<Exprs()>& if_true,
             const std::function<Exprs()>& if_false);

struct Iteration {
  Exprs carried;    // The next iteration gets these. Their sizes may change, but not their ranks.
  Exprs rows;       // These are scan outputs: each is stacked over the iterations, along a new first axis.
  Dim goes_on = 1;  // The loop continues if this result of `truth_of` is 1.
};

struct Loop {
  static constexpr int64_t kEndless = kLargestOpenSize;

  Dim max_iterations = kEndless;
  Dim starts = 1;         // The loop is entered if this result of `truth_of` is 1.
  bool may_stop = false;  // It must be set if `starts` or any iteration's `goes_on` can be 0.
  Exprs initial;
  // The body is called several times, to infer how the sizes change. Only the nodes of the last call are
  // kept.
  std::function<Iteration(const Dim& iteration, const Exprs& carried)> body;
};

// Returns the final loop-carried values, followed by the stacked scan outputs.
Exprs repeat(GraphBuilder& builder, const Loop& loop);

// Works like `repeat`, for a loop that cannot stop early. A loop with a small constant trip count is
// unrolled.
Exprs repeat_or_unroll(GraphBuilder& builder, const Loop& loop);

}  // namespace kiln::frontend
