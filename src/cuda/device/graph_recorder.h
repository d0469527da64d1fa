#pragma once

#include "runtime/steering/run_recorder.h"

namespace kiln::cuda {

// Returns a recorder that makes CUDA graphs, with conditional nodes for the blocks that the GPU steers.
std::unique_ptr<RunRecorder> make_graph_recorder(void* context);

}  // namespace kiln::cuda
