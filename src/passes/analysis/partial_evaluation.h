#pragma once

#include <map>

#include "core/scalar/program.h"

namespace kiln::passes {

// Returns the program that is left when some instructions have known values, which are given by their
// indices. It folds constants, and drops what they make irrelevant, as in `false & x`. It takes x * 0 for 0
// and x + -inf for -inf, which holds if x is finite.
Program partially_evaluated(const Program& program, const std::map<int, double>& known = {});

// Returns the instruction's value if it is a constant, and else NaN.
double literal_of(const Instruction& instruction);

}  // namespace kiln::passes
