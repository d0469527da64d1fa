#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.h"

namespace kiln {

struct PassOptions {
  // What the backend will use. For fp16, inner float values are stored as f16; else all are widened to f32.
  // The graph's inputs and outputs keep their types either way.
  Precision precision = Precision::fp32;
  // Stops after this many passes, to bisect a wrong rewrite. The passes that backends rely on still run.
  int pass_limit = -1;
  std::function<void(std::string_view pass, const Graph& graph)> after_pass;
};

// Runs every pass in order, verifying the graph after each. Afterwards no node is dead or has only constant
// operands, and the only reader of a value follows its producer directly wherever the order allows.
void optimize(Graph& graph, const PassOptions& options);

}  // namespace kiln
