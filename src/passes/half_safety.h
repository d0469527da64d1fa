#pragma once

#include <vector>

#include "ir/graph.h"

namespace kiln::passes {

// Where f16 would plainly overflow, or lose what a value is for. It is judged from the graph's structure and
// constants, taking inputs and activations to be of ordinary size.
struct HalfSafety {
  explicit HalfSafety(const Graph& graph);

  std::vector<bool> needs_f32;     // For each value: its storage.
  std::vector<bool> out_of_range;  // For each value: a product must not round it to f16 either.
};

}  // namespace kiln::passes
