#pragma once

#include <span>
#include <vector>

#include "plan/plan.h"

// The control steps that end segments. docs/engine-format.md gives their stored form.
namespace kiln {

enum class Control { none, read_sizes, set_sizes, begin_branch, begin_loop, end };

Control control_of(const Step& step);

// Waits for the steps before it, then reads adjacent i64 values, one for each of `sizes`. A bare symbol takes
// its value, and a constant must equal it. `meanings` name the values in messages.
Step read_sizes_step(BufferView values, const Shape& sizes, const std::vector<std::string>& meanings);

// The same with values that follow from other sizes, so it waits for nothing.
Step set_sizes_step(const Shape& sizes, const Shape& values, const std::vector<std::string>& meanings);

// The steps up to the matching end run if, or for as long as, the condition is positive. `needs` must then
// hold.
Step begin_step(const Dim& condition, bool repeats, const Constraints& needs);
Step end_step();

// Throws `invalid_engine` unless the step has the attributes and operands of its kind.
void check_control_step(const Step& step);

// Of a checked begin step.
const Dim& condition_of(const Step& begin);
std::vector<Constraint> needs_of(const Step& begin);

// For each begin step the index of its end, and the reverse; -1 for the others.
// Throws `invalid_engine` unless they pair up.
std::vector<int> pair_blocks(std::span<const Control> controls);

}  // namespace kiln
