#pragma once

#include "core/scalar/program.h"
#include "core/shape/dim.h"

namespace kiln {

// Returns an i64 program that computes the dim, for a device to evaluate. Its operand i is symbol i.
Program dim_program(const Dim& dim);

}  // namespace kiln
