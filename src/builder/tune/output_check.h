#pragma once

#include <optional>

#include "builder/tactic/plan_builder.h"
#include "builder/tune/kernel_benchmark.h"

namespace kiln {

// Returns a draft like draft_of's that solves each node with its general tactic. Returns nothing if running
// it would take too long, as a large convolution in scalar code does. It also returns nothing for a recurrent
// layer. With large weights and random inputs that is chaotic, so the results of two right kernels drift
// apart.
std::optional<Draft> general_draft(const Problem& problem, const Backend& backend, DerivedConstants& derived);

// Runs both plans on random inputs, and returns the relative L2 distance of their outputs. Large outputs are
// sampled. Elements that `general` leaves unwritten or overflows do not count.
double output_distance(const Problem& problem, const std::shared_ptr<Device>& device, const Plan& plan,
                       const Plan& general);

}  // namespace kiln
