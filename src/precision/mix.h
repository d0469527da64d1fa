#pragma once

#include "precision/probe.h"

namespace kiln::precision {

// A tuned engine for a simplified graph under the plan. By default it is tuned at the typical shapes alone.
Plan tuned(Graph graph, const PrecisionPlan& plan, const Workshop& workshop,
           decltype(&tune_plan) tune = tune_plan);

// Finds a plan whose error stays within the request's budget, and reports what it keeps wide and why.
// `quantized` has every product quantized that may be; only those in `optional` may be made wide again.
PrecisionPlan mix_within_budget(const Graph& graph, PrecisionPlan quantized,
                                const std::set<ValueId>& optional, const Request& request, const Judge& judge,
                                const Workshop& workshop);

}  // namespace kiln::precision
