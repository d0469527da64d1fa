#pragma once

#include "cuda/codegen/kernel_writer.h"
#include "ops/contraction/recurrent.h"

// This is the host side of recurrent_cell.cuh.
namespace kiln::cuda {

struct RecurrentSizes {
  explicit RecurrentSizes(const Problem& problem);

  Dim steps, batch;
  int directions, gates, hidden, states, parameters, stages;
};

// Declares every operand but the weights, and defines `update_cell`. The cell may use approximate functions
// if its hidden state is `multiplied_as` a 16-bit type.
void write_cell(KernelWriter& kernel, DType multiplied_as);

}  // namespace kiln::cuda
