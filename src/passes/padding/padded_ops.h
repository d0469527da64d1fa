#pragma once

#include "passes/padding/padded_graph.h"

namespace kiln::passes {

// This is a padded tensor, with the sizes of its part that means something.
struct Padded {
  ValueId value;
  Shape sizes;
};

// Appends nodes that compute the op on padded operands, and returns a tensor whose leading elements on each
// axis are the op's result, which has the sizes `result`. Throws `unsupported` for an op that has no such
// form.
ValueId add_padded_op(PaddedGraph& graph, const Op& op, const std::vector<Padded>& operands,
                      const Shape& result);

}  // namespace kiln::passes
