#pragma once

#include <optional>
#include <vector>

#include "plan/plan.h"

namespace kiln {

// The shapes that a caller has given a plan's inputs, and the symbols' values that follow from them.
// Misuse throws `invalid_argument`.
class InputShapes {
 public:
  explicit InputShapes(const Plan& plan);

  // Returns whether the shape changed. Inputs may disagree until `symbols` is called.
  bool set(int input, const Ints& shape);
  const Ints& get(int input) const;

  // Needs every shape. Symbols that depend on data have their typical values.
  const Ints& symbols();

 private:
  void read_symbols();
  void check_derived_sizes() const;

  const Plan& plan_;
  std::vector<std::optional<Ints>> shapes_;
  Ints symbols_;
  bool resolved_ = false;
};

// "3", or "1 to 8".
std::string range_text(int64_t lower, int64_t upper);

}  // namespace kiln
