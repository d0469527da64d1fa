#pragma once

#include "ir/op.h"

namespace kiln::ops {

// A small i64 tensor of sizes that are known only at run time. It has no operands, and survives folding only
// where a model uses a size as data.
struct DimValues {
  static constexpr std::string_view name = "dim_values";
  Ints shape;
  Shape values;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
};

}  // namespace kiln::ops
