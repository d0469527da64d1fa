#pragma once

#include <string_view>

#include "plan/plan.h"

namespace kiln {

// What a step must do at some sizes, and the least time that the hardware needs for it.
struct Work {
  double flop = 0, bytes = 0;
  double floor_microseconds = 0;  // The longer of computing and of moving, each at its peak. 0 if unknown.
};

Work work_of(const StepReport& report, SymbolValues symbols);

std::string_view to_string(Unit unit);

}  // namespace kiln
