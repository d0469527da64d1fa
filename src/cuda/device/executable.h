#pragma once

#include <memory>

#include "runtime/device.h"

namespace kiln::cuda {

// Loads a plan's modules into a context. Its runners replay the steps as one CUDA graph.
std::unique_ptr<Executable> load_executable(void* context, std::shared_ptr<const Plan> plan);

}  // namespace kiln::cuda
