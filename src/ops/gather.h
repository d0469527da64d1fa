#pragma once

#include "ir/op.h"

namespace kiln::ops {

// Picks slices of operand 0 along an axis by the i32 or i64 indices in operand 1, whose shape replaces that
// axis. Negative indices count from the end, and those still out of range are clamped.
struct Gather {
  static constexpr std::string_view name = "gather";
  int axis = 0;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
};

}  // namespace kiln::ops
