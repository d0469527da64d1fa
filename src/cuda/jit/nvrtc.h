#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace kiln::cuda {

// NVRTC is opened on first use: from KILN_NVRTC if that is set, and otherwise from the loader's path,
// CUDA_HOME, CUDA_PATH or /usr/local/cuda. If it is not found, these functions throw `device` with advice on
// how to get it.

int nvrtc_version();  // NVRTC 12.8 is 1208.

// NVRTC 11.8 knows Hopper, but not the target sm_90a. Its kernels for that one are compiled as plain sm_90.
bool nvrtc_has_wgmma();

std::vector<int> nvrtc_architectures();  // Returns compute capabilities, in rising order.

// Throws `device` if a driver of this version (12030) could not load what this NVRTC compiles.
void require_driver_support(int driver_version);

// Throws `unsupported` if this NVRTC does not know the architecture.
void require_nvrtc_support(int capability);

// Returns false in a child that was forked during a compilation, where NVRTC's lock may be held forever.
bool can_compile_here();

// Compiles source that may include the embedded files. Throws `unsupported`, with NVRTC's log, on an error.
Module compile_to_cubin(const std::string& source, const std::string& architecture);

}  // namespace kiln::cuda
