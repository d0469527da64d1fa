#pragma once

#include "builder/contest.h"

namespace kiln {

// The contest of a ReadSizes node. The runtime does that work itself, so it is settled from the start.
Contest size_reading_contest(Problem problem, std::string key);

}  // namespace kiln
