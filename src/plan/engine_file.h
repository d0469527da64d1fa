#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace kiln {

// The engine file's bytes, in pieces that share the plan's weights. Equal plans give equal bytes.
std::vector<Bytes> serialize(const Plan& plan);

// Verifies the file, then returns a plan whose weights and modules point into it. Each kind of damage throws
// `invalid_engine` with its own message.
Plan deserialize(const Bytes& file);

// True if the content starts as an engine file does, even one damaged by a text-mode transfer, or as a
// TensorRT plan does: `deserialize` has advice for those.
bool looks_like_engine(const Bytes& file);

}  // namespace kiln
