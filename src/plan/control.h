#pragma once

#include <optional>
#include <vector>

#include "plan/plan.h"

// Control steps are carried out by the runtime itself, on any device. They divide a plan into parts that a
// device runs. docs/engine-format.md gives their stored form.
namespace kiln {

bool is_control(const Step& step);

// Starts one of several lists of steps that compute the same outputs. The first whose `conditions` are all
// at least 0 is run. `typical` holds the symbols' values that it was tuned at.
Step variant_step(const Shape& conditions, const Ints& typical);

// Steps that a device runs without a pause.
struct Segment {
  // With all the buffers. Its outputs are those whose shapes are known by then, and its constraints those
  // that no earlier segment could check.
  Plan plan;
  std::optional<Step> control;  // The step that ends it, unless it is the last.
};

struct Variant {
  Shape conditions;
  Ints typical;
  std::vector<Segment> segments;
  int profile = 0;
  std::vector<int> partners;  // pair_blocks of the segments' control steps.

  bool suits(SymbolValues symbols) const;
};

// A plan without control steps is one variant of one segment. Its steps' indices must be valid.
// Throws `invalid_engine` if a control step is malformed, or a symbol gets no value.
std::vector<Variant> split_plan(const Plan& plan);

// True if the inputs' shapes alone do not settle it.
bool depends_on_data(const Plan& plan, const Shape& shape);

Ints typical_values(const std::vector<Symbol>& symbols);

}  // namespace kiln
