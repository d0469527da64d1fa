#pragma once

#include <string>
#include <vector>

#include "builder/tactic.h"

namespace kiln::test {

// One way to pose a graph to the tactics.
struct Variant {
  std::string name;
  Problem problem;
  // Some operand is stored or multiplied in fewer bits than f32 has, so the data must be exact in those.
  bool is_narrow = false;
  double tolerance = 0;  // For each element, relative to its size plus the typical one's.
};

// The graph in each of the backend's precisions and storage types, and each combination of layouts.
std::vector<Variant> variants_of(const Graph& graph, const Backend& backend);

// f32 values rounded so that f16, bf16 and tf32 all hold them exactly. Other types are unchanged.
Tensor made_narrow(const Tensor& tensor);
Graph with_narrow_constants(Graph graph);

}  // namespace kiln::test
