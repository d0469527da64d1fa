#pragma once

#include "builder/reporter.h"
#include "passes/precision_plan.h"

namespace kiln::precision {

// What calibrating and measuring added to a plan: the scales, and what is quantized or kept wide. The fields
// are those of PrecisionPlan. Their keys name a value by its layer and shape, so they apply to the same
// network with other weights, where the values' numbers may differ.
struct Findings {
  std::optional<Precision> floats;  // If the error budget widened them.
  std::map<std::string, Precision> nodes;
  std::map<std::string, Grid> grids;
  std::map<std::string, std::vector<double>> means;
  std::set<std::string> beyond_half;
};

// What `after` has beyond `before`. Both are plans for the simplified graph.
Findings findings_of(const Graph& graph, const PrecisionPlan& before, const PrecisionPlan& after);

// Adds them to a plan, as far as they suit the graph and the backend. Products that are left in floating
// point get a warning.
void apply_findings(const Findings& findings, const Graph& graph, const Backend& backend,
                    const Reporter& reporter, PrecisionPlan& plan);

}  // namespace kiln::precision
