#pragma once

#include "cuda/tactics/kernel_writer.h"

namespace kiln::cuda {

// What a wgmma step can do for L2 depends on the steps around it. These are arguments, not constants, so that
// equal layers share their code; no value of them changes a result.

// Declares them, with values that do nothing. It must come before the kernel's other arguments.
void write_cache_hints(KernelWriter& kernel, const BufferView& weights);

// Has each wgmma step fetch the next one's weights, and begin with the tiles that the step before it wrote
// last.
void give_cache_hints(Plan& plan);

}  // namespace kiln::cuda
