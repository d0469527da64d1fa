#include "passes/pipeline.h"

#include "passes/passes.h"
#include "passes/quantize/packed_weights.h"

namespace kiln {
namespace {

struct Pass {
  std::string_view name;
  std::function<void(Graph&)> run;
  bool required = false;  // Backends rely on a required pass, so the pass limit does not apply to it.
};

std::vector<Pass> simplifying_passes(const PassConfig& config,
                                     const std::function<void(Graph&)>& pack_weights,
                                     const PassTarget& target) {
  return {
      {"choose_dynamic_products",
       [=](Graph& graph) { passes::choose_dynamic_products(graph, target.prefers_floats); }, true},
      {"remove_dead_code", passes::remove_dead_code, true},
      {"attach_packed_weights", passes::attach_packed_weights, true},
      // This runs before constant folding, which would materialize broadcasts that their readers can do.
      {"simplify_algebra", passes::simplify_algebra},
      {"fold_constants", passes::fold_constants, true},
      {"merge_views", passes::merge_views},
      {"merge_common_subexpressions", passes::merge_common_subexpressions},
      {"simplify_checks", passes::simplify_checks},
      {"canonicalize_grouped_matmuls", passes::canonicalize_grouped_matmuls},
      {"pad_data_sizes", target.avoids_readbacks ? passes::pad_data_sizes : nullptr},
      {"recognize_attention", [=](Graph& graph) { passes::recognize_attention(graph, target.largest_head); }},
      {"recognize_masks", passes::recognize_masks},
      {"group_reductions", passes::group_reductions},
      {"patch_conv_to_matmul", passes::patch_conv_to_matmul},
      {"sink_views", passes::sink_views},
      {"merge_common_subexpressions", passes::merge_common_subexpressions},
      {"simplify_algebra", passes::simplify_algebra},
      {"join_slices", passes::join_slices},
      {"nest_concatenations", passes::nest_concatenations},
      {"fold_pads", passes::fold_pads},
      {"fold_scales", passes::fold_scales},
      {"merge_shortcut_convs", passes::merge_shortcut_convs},
      {"fuse_pointwise", passes::fuse_pointwise},
      {"split_swapped_slices", passes::split_swapped_slices},
      {"fuse_pointwise", passes::fuse_pointwise},
      {"merge_common_subexpressions", passes::merge_common_subexpressions},
      {"fuse_reduction_epilogues", passes::fuse_reduction_epilogues},
      {"fuse_epilogues", passes::fuse_epilogues},
      {"split_concatenations", passes::split_concatenations},
      {"fold_upsampling", passes::fold_upsampling},
      {"fuse_horizontal", passes::fuse_horizontal},
      {"prune_weights", config.prune_weights ? passes::prune_weights : nullptr, true},
      // This comes before slices are hoisted, which would hide most rows from calibration.
      {"quantize_weights", pack_weights, true},
      {"hoist_slices", passes::hoist_slices},
      {"merge_views", passes::merge_views},
      {"gather_rows", passes::gather_rows},
      {"skip_padding", config.skip_padding ? passes::skip_padding : nullptr, true},
      {"fuse_pointwise", config.skip_padding ? passes::fuse_pointwise : nullptr},
      // The passes since the first fusion have moved more Pointwise nodes next to their contractions.
      {"merge_views", passes::merge_views},
      {"fuse_epilogues", passes::fuse_epilogues},
      {"fold_constants", passes::fold_constants, true},
  };
}

// The passes capture both arguments by reference.
std::vector<Pass> lowering_passes(const PrecisionPlan& plan, QuantizedValues& quantized) {
  return {
      {"assign_precision", [&](Graph& graph) { quantized = passes::assign_precision(graph, plan); }, true},
      {"mark_sparse_weights", passes::mark_sparse_weights},
      {"schedule", passes::schedule, true}};
}

RewriteBudget run_passes(Graph& graph, const std::vector<Pass>& passes, RewriteBudget budget,
                         const PassObserver& observer) {
  verify(graph);
  for (const Pass& pass : passes) {
    if (!pass.run || (!pass.required && budget.is_spent())) continue;
    graph.rewrites = pass.required ? RewriteBudget() : budget;
    with_context(fmt::format("pass '{}'", pass.name), [&] {
      pass.run(graph);
      verify(graph);
    });
    if (!pass.required) {
      budget = graph.rewrites;
      if (budget.is_spent()) budget.last = fmt::format("{} in pass '{}'", budget.last, pass.name);
    }
    if (observer) observer(pass.name, graph);
  }
  graph.rewrites = {};
  return budget;
}

}  // namespace

RewriteBudget simplify(Graph& graph, const PassConfig& config, const PassObserver& observer,
                       const std::function<void(Graph&)>& pack_weights, const PassTarget& target) {
  return run_passes(graph, simplifying_passes(config, pack_weights, target), {.limit = config.pass_limit},
                    observer);
}

QuantizedValues lower(Graph& graph, const PrecisionPlan& plan, const PassObserver& observer) {
  QuantizedValues quantized;
  run_passes(graph, lowering_passes(plan, quantized), {}, observer);
  return quantized;
}

}  // namespace kiln
