#pragma once

#include "cuda/codegen/kernel_writer.h"
#include "cuda/gemv/gemv_problem.h"

namespace kiln::cuda {

// Returns how many operands of the row program are the same constant for every row.
int shared_constants(const GemvProblem& gemv);

// Generates the code that gemv_prologue.cuh expects, and includes that file. The shared constants are loaded
// before the previous kernel ends if `loads_early`.
void write_row_program(KernelWriter& kernel, const GemvProblem& gemv, bool loads_early);

}  // namespace kiln::cuda
