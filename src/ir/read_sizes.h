#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

// Gives symbols their values from its operand, an i64 vector, for the nodes that come after it. Nothing reads
// its result, yet it is never dead, and such nodes keep their order. A value out of range fails the run.
struct ReadSizes {
  static constexpr std::string_view name = "read_sizes";
  Shape sizes;  // Each is a bare symbol that nothing else gives, or a constant that the value must equal.
  std::vector<std::string> meanings;  // Of each, as the start of a sentence: "The K of node 'top'".

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;  // Checks the ranges, and returns the operand.
  std::string attributes() const;
};

// The results of the graph's ReadSizes nodes, in order.
std::vector<ValueId> size_readings(const Graph& graph);

}  // namespace kiln
