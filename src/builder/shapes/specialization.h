#pragma once

#include <functional>

#include "builder/build.h"

namespace kiln {

// Calls `tune` on the graph narrowed to each shape bucket, and joins the results as specializations of one
// plan. They share the I/O tensors, the arena, and all identical constants and modules.
Plan tune_specializations(const Graph& graph, const std::function<Plan(const Graph&)>& tune);

// Runs tune_plan for each profile and, on a GPU, for each of its shape buckets. CPU kernels divide their work
// at run time, so they need no specializations.
Plan tune_across_ranges(const Graph& graph, const Backend& backend, TuningOptions options);

}  // namespace kiln
