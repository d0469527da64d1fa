#include "precision/findings.h"

#include <algorithm>

#include "passes/plugin_codes.h"
#include "passes/weights.h"

namespace kiln::precision {
namespace {

std::map<ValueId, std::string> lasting_names(const Graph& graph) {
  std::map<ValueId, std::string> names;
  for (const Terminal& input : graph.inputs) names[input.value] = input.name;
  std::map<std::string, int> seen;
  for (const Node& node : graph.nodes) {
    for (const ValueId result : node.outputs) {
      const std::string name =
          fmt::format("{} {} {} {}", node.op.name(), node.layers.empty() ? "" : node.layers[0],
                      node.inputs.empty() ? "" : to_string(graph.type(node.inputs[0]).shape),
                      to_string(graph.type(result).shape));
      names[result] = fmt::format("{} {}", name, seen[name]++);
    }
  }
  return names;
}

template <class T>
void copy_if_new(const std::map<ValueId, T>& before, const std::map<ValueId, T>& after, ValueId value,
                 const std::string& name, std::map<std::string, T>& to) {
  const auto found = after.find(value);
  if (found != after.end() && !(before.contains(value) && before.at(value) == found->second))
    to[name] = found->second;
}

bool has_path(const Backend& backend, Precision precision) {
  return precision == Precision::fp32 || precision == Precision::int8 ||
         std::ranges::count(backend.precisions, precision) > 0;
}

bool can_quantize(const Graph& graph, const Node& node, const PrecisionPlan& plan, Precision precision) {
  const auto has_grid = [&](ValueId value) {
    const auto grid = plan.grids.find(value);
    return grid != plan.grids.end() &&
           grid->second.dtype == (precision == Precision::fp8 ? DType::f8 : DType::i8);
  };
  const std::vector<ValueId> of_plugin = passes::coded_values(graph, node);
  if (!of_plugin.empty()) return std::ranges::all_of(of_plugin, has_grid);
  return passes::Weights::of(graph, node) && has_grid(node.inputs[0]);
}

}  // namespace

Findings findings_of(const Graph& graph, const PrecisionPlan& before, const PrecisionPlan& after) {
  Findings findings;
  if (after.floats != before.floats) findings.floats = after.floats;
  for (const auto& [value, name] : lasting_names(graph)) {
    copy_if_new(before.nodes, after.nodes, value, name, findings.nodes);
    copy_if_new(before.grids, after.grids, value, name, findings.grids);
    copy_if_new(before.means, after.means, value, name, findings.means);
    if (after.beyond_half.contains(value)) findings.beyond_half.insert(name);
  }
  return findings;
}

void apply_findings(const Findings& findings, const Graph& graph, const Backend& backend,
                    const Reporter& reporter, PrecisionPlan& plan) {
  if (findings.floats) plan.floats = has_path(backend, *findings.floats) ? *findings.floats : Precision::fp32;
  const std::map<ValueId, std::string> names = lasting_names(graph);
  for (const auto& [value, name] : names) {
    const auto grid = findings.grids.find(name);
    if (grid != findings.grids.end() &&
        (grid->second.dtype != DType::f8 || has_path(backend, Precision::fp8)))
      plan.grids.try_emplace(value, grid->second);
    if (findings.means.contains(name)) plan.means[value] = findings.means.at(name);
    if (findings.beyond_half.contains(name)) plan.beyond_half.insert(value);
  }
  int64_t left = std::ranges::count_if(findings.nodes, [](auto& node) { return is_quantized(node.second); });
  for (const Node& node : graph.nodes) {
    const auto found = findings.nodes.find(names.at(node.outputs[0]));
    if (found == findings.nodes.end()) continue;
    const Precision precision = found->second;
    if (is_quantized(precision) && !can_quantize(graph, node, plan, precision)) continue;
    plan.nodes[node.outputs[0]] = has_path(backend, precision) ? precision : Precision::fp32;
    left -= is_quantized(precision);
  }
  if (left > 0) {
    reporter.log(Severity::warning,
                 "{} layers that were quantized stay in floating point, since the engine's scales do not "
                 "apply to them. Build the model again to calibrate them.",
                 left);
  }
}

}  // namespace kiln::precision
