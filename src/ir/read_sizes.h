#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

// Gives symbols their values from its operand, an i64 vector, for the nodes that come after it. That is an
// effect, as ir/control.h describes them. A value out of range fails the run.
struct ReadSizes {
  static constexpr std::string_view name = "read_sizes";
  Shape sizes;  // Each is a bare symbol that nothing else gives, or a constant that the value must equal.
  std::vector<std::string> meanings;  // Of each, as the start of a sentence: "The K of node 'top'".

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& /*evaluation*/) const {}
  std::string attributes() const;
};

}  // namespace kiln
