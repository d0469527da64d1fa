#pragma once

#include <optional>

#include "plan/plan.h"

namespace kiln {

// The plan with its independent branches on lanes of their own, and its arena laid out so that they need not
// wait for each other's memory. Nothing if the steps' times promise no gain. It must have no control steps.
std::optional<Plan> with_concurrent_branches(const Plan& serial);

}  // namespace kiln
