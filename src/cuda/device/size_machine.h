#pragma once

#include "runtime/steering/run_recorder.h"

namespace kiln::cuda {

// This is the argument of the kernel that runs size code, in one thread.
struct SizeMachineArguments {
  FaultState* faults;
  int64_t count;
  SizeInstruction code[kLongestSizeCode];
};

// The runtime has no compiler, so that kernel is PTX, which the driver compiles. Its name is `size_machine`.
extern const char* const kSizeMachinePtx;

}  // namespace kiln::cuda
