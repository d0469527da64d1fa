#pragma once

#include "ir/op.h"

namespace kiln::ops {

// DynamicProduct marks the sums of a contraction whose input was quantized over its own range, at run time.
// Its result is operand 0, which has those sums. Operand 1 is what they would be if the input had not been
// rounded, times the input's scale, and operand 2 is that scale, a scalar. The first pass keeps one of the
// two forms, so no backend sees this op.
struct DynamicProduct {
  static constexpr std::string_view name = "dynamic_product";

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const { evaluation.outputs[0] = evaluation.inputs[0]; }
  std::string attributes() const { return {}; }
};

}  // namespace kiln::ops
