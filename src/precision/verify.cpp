#include "precision/verify.h"

#include <random>

#include "ir/control.h"
#include "ir/evaluate.h"
#include "ops/arrays.h"
#include "passes/pipeline.h"
#include "precision/plugin_trial.h"
#include "precision/probe.h"

namespace kiln::precision {
namespace {

Tensor decoded(const Tensor& codes, const Grid& grid) {
  Tensor values = codes.converted(DType::f32);
  const int64_t run = ops::count_between(codes.shape(), grid.axis + 1, codes.rank());
  int64_t index = 0;
  for (float& value : values.mutable_values<float>()) {
    value = static_cast<float>((static_cast<double>(value) - grid.zero) *
                               grid.step(index++ / run % std::ssize(grid.steps)));
  }
  return values;
}

}  // namespace

std::vector<Tensor> random_inputs(const Graph& graph, float least) {
  std::mt19937 engine;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run should give the same answer.
  std::vector<Tensor> inputs;
  for (const Terminal& input : graph.inputs) {
    const TensorType& type = graph.type(input.value);
    Tensor values(DType::f32, typical(type.shape));
    for (float& value : values.mutable_values<float>()) {
      value = is_float(type.dtype) ? least + static_cast<float>(engine() >> 8) * 0x1p-24f * (1 - least)
                                   : static_cast<float>(engine() % 2);
    }
    inputs.push_back(values.converted(type.dtype));
  }
  return inputs;
}

Device& device_to_verify_on(const Workshop& workshop) {
  if (!workshop.target.device)
    fail(ErrorKind::invalid_argument, "Verifying runs the engine, so it needs a device, not a target.");
  return *workshop.target.device;
}

std::vector<Comparison> compare_layers(const Graph& imported, const Request& request,
                                       const Workshop& workshop, std::vector<Tensor> inputs) {
  Device& device = device_to_verify_on(workshop);
  Chooser chooser(imported, request, workshop);
  const PrecisionPlan plan = chooser.choose();
  if (inputs.empty())
    inputs = chooser.data() ? chooser.data()->trials()[0].inputs : random_inputs(imported, 0);
  const Graph& graph = chooser.graph();
  Graph lowered = graph;
  const CodedValues coded = lower(lowered, plan);

  std::vector<ValueId> results, stored;
  std::vector<std::string> names;
  const std::vector<bool> observable = observable_values(graph);
  for (const Node& node : graph.nodes) {
    if (!observable[node.outputs[0]]) continue;
    names.push_back(describe(node));
    const ValueId result = results.emplace_back(node.outputs[0]);
    stored.push_back(coded.contains(result) ? coded.at(result).codes : result);
  }
  const auto run = [&](const Graph& subject) {
    const auto engine = std::make_shared<Plan>(tune_plan(subject, workshop.target, workshop.options));
    return Context(std::make_shared<Engine>(engine, workshop.target.device)).run(inputs);
  };
  const std::vector<Tensor> outputs = run(lowered), layers = run(exposing(lowered, stored));
  workshop.reporter.progress("computing the reference", 0, 2);
  const std::vector<Tensor> wanted_layers =
      evaluate(with_plugins_on(exposing(graph, results), device), inputs);
  workshop.reporter.progress("computing the reference", 1, 2);
  const std::vector<Tensor> wanted_outputs = evaluate(with_plugins_on(imported, device), inputs);

  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor got = coded.contains(results[i]) ? decoded(layers[i], coded.at(results[i]).grid) : layers[i];
    comparisons.push_back({names[i], layers[i].dtype(), Distance(got, wanted_layers[i]).relative()});
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    comparisons.push_back({fmt::format("output '{}'", graph.outputs[i].name), outputs[i].dtype(),
                           Distance(outputs[i], wanted_outputs[i]).relative()});
  }
  return comparisons;
}

}  // namespace kiln::precision
