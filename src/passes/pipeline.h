#pragma once

#include <functional>
#include <string_view>

#include "passes/quantize/precision_plan.h"
#include "support/fields.h"

namespace kiln {

struct PassConfig {
  // Optional passes stop after this many rewrites. The passes that backends rely on still run in full.
  int64_t pass_limit = INT64_MAX;
  bool prune_weights = false;  // If this is set, weights are pruned to 2:4 sparsity.
  bool skip_padding = false;
};

constexpr auto fields_of(Tag<PassConfig> /*tag*/) {
  return std::tuple(KILN_FIELD("pass_limit", pass_limit), KILN_FIELD("prune_weights", prune_weights),
                    KILN_FIELD("skip_padding", skip_padding));
}

// This says what the device gains from, where devices differ.
struct PassTarget {
  bool avoids_readbacks = false;  // It runs apart from the host.
  bool prefers_floats = false;    // It multiplies floats faster than it quantizes them dynamically.
  int64_t largest_head = 256;     // Attention is fused if its heads are no larger than this.
};

// The observer is called after each pass. It may be empty.
using PassObserver = std::function<void(std::string_view pass, const Graph& graph)>;

// Runs the passes that do not depend on precision, and verifies the graph after each. Afterwards no node is
// dead or has only constant operands. Returns the budget, with the number of rewrites that the optional
// passes made. `pack_weights`, if given, runs as one of the passes, once the matrices of products are final.
RewriteBudget simplify(Graph& graph, const PassConfig& config = {}, const PassObserver& observer = {},
                       const std::function<void(Graph&)>& pack_weights = {}, const PassTarget& target = {});

// Gives each value of a simplified graph its storage type, and orders the nodes so that the only reader of a
// value follows its producer wherever it can. Value ids stay valid. Returns the values that were replaced by
// quantized ones.
QuantizedValues lower(Graph& graph, const PrecisionPlan& plan, const PassObserver& observer = {});

}  // namespace kiln
