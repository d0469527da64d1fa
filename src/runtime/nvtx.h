#pragma once

#include "plan/plan.h"

namespace kiln {

// True if a profiler, such as Nsight Systems or Nsight Compute, started this process and wants NVTX ranges.
bool profiler_is_attached();

// Names a step for that profiler, for as long as it lives. Without one it does nothing.
class StepRange {
 public:
  explicit StepRange(const Step& step);
  StepRange(const StepRange&) = delete;
  ~StepRange();
};

}  // namespace kiln
