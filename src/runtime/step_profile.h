#pragma once

#include "plan/work.h"

namespace kiln {

// A step as it ran inside its network.
struct StepProfile {
  const StepReport* report = nullptr;  // It lasts as long as the engine.
  double microseconds = 0;
  Work work;
};

}  // namespace kiln
