#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace kiln {

// Runs one node's reference evaluation. The results have the types of the node's output values.
std::vector<Tensor> evaluate(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                             SymbolValues symbols);

// Runs a whole graph by reference evaluation, taking the symbols' values from the inputs' shapes.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace kiln
