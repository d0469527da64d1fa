#include "precision/search/layer_choices.h"

#include <algorithm>
#include <cmath>

#include "ops/contraction/attention.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/recurrent.h"
#include "passes/analysis/queries.h"

namespace kiln::precision {
namespace {

// Moving an element counts as this many multiplications. A CPU does about ten in that time, and a GPU's
// tensor cores a few hundred. One number serves both, so that the same layers are chosen on every device.
constexpr double kMultiplicationsPerElement = 64;
// Measuring every layer's error is allowed about this many multiplications, within the bounds on the items.
constexpr double kMeasuringWork = 1e12;
constexpr int64_t kLeastItems = 2, kMostItems = 8;

double elements_of(const Graph& graph, ValueId value) {
  return static_cast<double>(element_count(typical(graph.type(value).shape)));
}

}  // namespace

double multiplications(const Graph& graph, const Node& node) {
  if (passes::multiplied_operands(node).empty()) return 0;
  const double results = elements_of(graph, node.outputs[0]);
  const Ints a = typical(graph.type(node.inputs[0]).shape), b = typical(graph.type(node.inputs[1]).shape);
  if (node.op.as<ops::Attention>())
    return (elements_of(graph, node.inputs[0]) + results) * static_cast<double>(b[1]);
  if (node.op.as<ops::Recurrent>()) return results * static_cast<double>(b[1]);
  return results * static_cast<double>(node.op.as<ops::Conv>() ? element_count(Ints(b.begin() + 1, b.end()))
                                                               : a.back());
}

double all_multiplications(const Graph& graph) {
  double total = 0;
  for (const Node& node : graph.nodes) total += multiplications(graph, node);
  return std::max(total, 1.0);
}

double quantized_percentage(const Graph& graph, const PrecisionPlan& plan) {
  double quantized = 0;
  for (const Node& node : graph.nodes) {
    const auto found = plan.nodes.find(node.outputs[0]);
    if (found != plan.nodes.end() && is_quantized(found->second)) quantized += multiplications(graph, node);
  }
  return 100 * quantized / all_multiplications(graph);
}

std::vector<LayerChoice> layer_choices(const Graph& graph, const PrecisionPlan& plan,
                                       const std::set<ValueId>& optional) {
  std::vector<LayerChoice> choices;
  for (const Node& node : graph.nodes) {
    if (!optional.contains(node.outputs[0]) || !plan.nodes.contains(node.outputs[0])) continue;
    const double moved = elements_of(graph, node.inputs[0]) + elements_of(graph, node.outputs[0]);
    choices.push_back({&node, multiplications(graph, node) + kMultiplicationsPerElement * moved});
  }
  return choices;
}

PrecisionPlan keeping_wide(PrecisionPlan plan, std::span<const LayerChoice> wide) {
  for (const LayerChoice& choice : wide) plan.nodes.erase(choice.node->outputs[0]);
  return plan;
}

void measure_errors(const Graph& graph, const PrecisionPlan& wide, Precision precision,
                    std::span<LayerChoice> choices, const AccuracyEvaluator& evaluator) {
  const double per_item = all_multiplications(graph) / static_cast<double>(evaluator.data().batch_size());
  const double affordable = kMeasuringWork / std::max(per_item * static_cast<double>(choices.size()), 1.0);
  const auto items = static_cast<int64_t>(std::clamp<double>(affordable, kLeastItems, kMostItems));
  const auto with_one = [&](size_t i) {
    PrecisionPlan plan = wide;
    plan.nodes[choices[i].node->outputs[0]] = precision;
    return plan;
  };
  const double floor = evaluator.errors_of(wide, items).overall;
  const std::vector<AccuracyEvaluator::Errors> alone =
      evaluator.errors_of_each(choices.size(), with_one, items, "measuring each layer's error");
  for (size_t i = 0; i < choices.size(); ++i) {
    const double error = alone[i].overall;
    choices[i].error = std::isfinite(floor) ? std::sqrt(std::max(error * error - floor * floor, 0.0)) : 0;
  }
}

}  // namespace kiln::precision
