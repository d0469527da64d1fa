#pragma once

#include <optional>
#include <vector>

#include "plan/control.h"

namespace kiln {

// Returns every size that a step's views and launch, or the values and the condition of a control step, are
// computed from. Constants are left out.
Shape sizes_used_by(const Step& step);

// Returns the sizes that a readback or an assignment gives values to. Other steps have none.
std::span<const SizeTarget> size_targets_of(const Step& step);

// A device can steer a run if what it reads back only decides which blocks run, and how often. Those symbols,
// and those that follow from them, then exist only on the device. This returns a flag for each symbol that
// says so, or nothing if the host needs one of them: for a launch, a constraint or the shape of an output.
std::optional<std::vector<bool>> device_symbols(const Plan& plan, const Specialization& specialization);

}  // namespace kiln
