#pragma once

#include <span>

#include "passes/precision_plan.h"

namespace kiln::precision {

// Tensors that share one grid, because pooling, resizing, joining or rearranging turns one into another.
struct Group {
  std::vector<ValueId> members;
  std::vector<ValueId> read;          // The members that arithmetic reads. Their values set the range.
  std::vector<const Node*> products;  // Those whose first factor is a member.
  int axis = -1;  // Of channels that all members share, and that may differ in their steps.
  // Groups that are added to each other, as along a residual path, have one family. Their channels' steps are
  // in the same proportions, so that one factor converts between them.
  int family = 0;
};

// The groups of the tensors that the products, named by their results, should read as bytes.
// Values that the plan already gives a grid are in none.
std::vector<Group> find_groups(const Graph& graph, const std::set<ValueId>& products,
                               const PrecisionPlan& plan);

}  // namespace kiln::precision
