#pragma once

#include <optional>
#include <vector>

#include "plan/profiles.h"

namespace kiln {

// The shapes that a caller has given a plan's inputs, and the symbols' values that follow from them.
// Misuse throws `invalid_argument`.
class InputShapes {
 public:
  explicit InputShapes(const Plan& plan);

  // By default, any profile that holds the shapes will do.
  void hold_to(std::optional<int> profile);

  // Returns whether the shape changed. Inputs may disagree until `symbols` is called.
  bool set(int input, const Ints& shape);
  const Ints& get(int input) const;

  // Needs every shape. Symbols that depend on data have their typical values.
  const Ints& symbols();
  int profile() const { return profile_; }  // That of the last call of `symbols`.

 private:
  // The first profile allowed for which `misfit` returns no sentence. Throws with them all if there is none.
  template <class Misfit>
  int first_fit(const Misfit& misfit) const;
  std::string misfit(int profile, int input, const Ints& shape) const;
  void read_symbols();
  void check_derived_sizes() const;

  const Plan& plan_;
  std::vector<std::optional<Ints>> shapes_;
  std::vector<std::vector<Shape>> ranges_;  // By profile and input.
  std::optional<int> held_;
  int profile_ = 0;
  Ints symbols_;
  bool resolved_ = false;
};

// "3", or "1 to 8".
std::string range_text(int64_t lower, int64_t upper);

}  // namespace kiln
