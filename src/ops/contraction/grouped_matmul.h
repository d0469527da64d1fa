#pragma once

#include <optional>
#include <span>

#include "core/shape/layout.h"
#include "ops/contraction/dequantize.h"

namespace kiln::ops {

// A GroupedMatMul is a run of nodes that multiplies each row by a matrix which an index picks from a table
// [groups, N, K], as in a mixture of experts. A tactic that takes the whole run copies no matrix.
//   matmul(a, gather(table, indices)) with a transposed B
// The table is a constant, or a View that splits the columns of a Dequantize into groups of whole panels.
struct GroupedMatMul {
  // Returns how many nodes from the start of the span may be such a run, or 0. It implements Tactic::fusable.
  static int length(std::span<const Node> nodes);
  // Returns nothing unless the graph ends in such a run from node `first` on, whose only result is the last.
  static std::optional<GroupedMatMul> of(const Graph& graph, int first = 0);

  // Returns the layout of the indices over the product's shape, given their own.
  static Layout indices_per_row(Layout indices);

  ValueId weights;  // This constant holds the table, as floats or packed.
  ValueId indices;
  int64_t groups;
  std::optional<WeightFormat> format;  // It covers the columns of all groups.
};

// Returns true if packed weights may be read as a table of this shape.
bool is_packed_table(const WeightFormat& format, const Shape& table);

// Adds the nodes that make such a table of packed weights, and returns it.
ValueId add_packed_table(Graph& graph, Dequantize op, ValueId packed, const Shape& table,
                         const std::vector<std::string>& layers);

}  // namespace kiln::ops
