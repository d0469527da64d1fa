#pragma once

#include <functional>
#include <string_view>

#include "passes/precision_plan.h"

namespace kiln {

struct PassOptions {
  Precision precision = Precision::fp32;  // Of floats, as in PrecisionPlan.
  // Stops after this many passes, to bisect a wrong rewrite. The passes that backends rely on still run.
  int pass_limit = -1;
  std::function<void(std::string_view pass, const Graph& graph)> after_pass;
};

// Runs every pass in order, verifying the graph after each. Afterwards no node is dead or has only constant
// operands, and the only reader of a value follows its producer directly wherever the order allows.
void optimize(Graph& graph, const PassOptions& options);

// The two halves of that, for callers that choose precisions in between. `lower` keeps the ids of values, and
// returns those that it replaced by bytes.
void simplify(Graph& graph);
CodedValues lower(Graph& graph, const PrecisionPlan& plan);

}  // namespace kiln
