#pragma once

#include "cuda/tactics/kernel_writer.h"

namespace kiln::cuda {

// What a step can do for L2 depends on the steps around it. These hints are arguments, not constants, so that
// equal layers share their code; no value of them changes a result. They come before a kernel's other
// arguments.

// For the depthwise kernels: a.backwards, to begin with the tiles that the step before wrote last.
void write_direction_hint(KernelWriter& kernel);

// For the wgmma kernels: that, and a.later_bytes of a.later_weights to fetch for the next such step.
void write_cache_hints(KernelWriter& kernel, const BufferView& weights);

void give_cache_hints(Plan& plan);

}  // namespace kiln::cuda
