#include "builder/tactic/step_report.h"

#include <algorithm>
#include <set>

#include "ops/contraction/attention.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/recurrent.h"
#include "ops/movement/cache_update.h"
#include "ops/movement/gather.h"

namespace kiln {
namespace {

constexpr size_t kMostRivals = 8;

Shape times(Shape factors, const Dim& factor) {
  factors.push_back(factor);
  return factors;
}

// Returns the factors of the number of scores between the op's diagonals.
Shape scores_in_band(const ops::Attention& op, const Shape& scores) {
  if (!op.has_band()) return scores;
  const Dim &queries = scores[2], &keys = scores[3];
  const auto twice_triangle = [](const Dim& side) { return max(side, 0) * (max(side, 0) + 1); };
  const auto twice_up_to = [&](const Dim& given) {
    const Dim last = max(min(given, keys), -queries);
    return twice_triangle(queries + last) - twice_triangle(queries + last - keys) - twice_triangle(last);
  };
  const Dim twice =
      twice_up_to(op.last_diagonal.value_or(keys)) - twice_up_to(op.first_diagonal.value_or(-queries) - 1);
  return {scores[0], scores[1], max(floor_div(twice, 2), 0)};
}

// Only contractions count, as in the FLOP figures that models are published with.
void count_flop(const Graph& graph, const Node& node, Count& flop) {
  const auto operand = [&](int index) -> const Shape& { return graph.type(node.inputs[index]).shape; };
  const auto add = [&](Shape multiply_adds) { flop.terms.push_back(times(std::move(multiply_adds), 2)); };
  if (node.op.as<ops::Conv>()) {
    Shape factors = graph.type(node.outputs[0]).shape;
    factors.insert(factors.end(), operand(1).begin() + 1, operand(1).end());
    add(factors);
  } else if (node.op.as<ops::MatMul>()) {
    add(times(graph.type(node.outputs[0]).shape, operand(0).back()));
  } else if (node.op.as<ops::Recurrent>()) {
    add(times(operand(ops::Recurrent::kInputs), operand(ops::Recurrent::kWeights).back()));
  } else if (const auto* attention = node.op.as<ops::Attention>()) {
    add(times(scores_in_band(*attention, ops::scores_shape(operand(0), operand(1))),
              operand(0).back() + operand(2).back()));
  }
}

// A contraction's weights stay f32 in the graph, and its tactic narrows them.
int stored_size(const Problem& problem, ValueId value) {
  for (const Node& node : problem.graph.nodes) {
    const Traits& traits = node.op.traits();
    const Precision precision = traits.pattern == Pattern::contraction ? traits.precision : Precision::fp32;
    const bool is_half = precision == Precision::fp16 || precision == Precision::bf16;
    if (is_half && node.inputs[1] == value && problem.graph.constant(value)) return size_of(DType::f16);
  }
  return size_of(problem.layouts[value].dtype);
}

Count count_bytes(const Problem& problem) {
  const Graph& graph = problem.graph;
  std::set<ValueId> moved;
  for (const GraphIO& input : graph.inputs) moved.insert(input.value);
  for (const GraphIO& output : graph.outputs) moved.insert(output.value);
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (graph.constant(value)) moved.insert(value);
  }
  Count bytes;
  for (const ValueId value : moved) {
    Shape shape = problem.layouts[value].shape;
    const bool is_table = problem.only<ops::Gather>() && value == problem.input(0);
    const Shape& picked = problem.output_layout().shape;
    if (is_table && element_count(typical(picked)) < element_count(typical(shape))) shape = picked;
    if (ops::updates_in_place(problem.node().op)) {
      if (value == problem.input(0)) continue;
      if (value == problem.output()) shape = problem.input_layout(1).shape;
    }
    bytes.terms.push_back(times(shape, stored_size(problem, value)));
  }
  return bytes;
}

std::vector<Rival> timed_rivals(const TuningTask& task) {
  std::vector<Rival> rivals;
  for (const TunedCandidate& tuned : task.tuned_candidates) {
    if (tuned.timing && tuned.failure.empty()) rivals.push_back({tuned.candidate.name, tuned.microseconds()});
  }
  std::ranges::stable_sort(rivals, {}, &Rival::microseconds);
  rivals.resize(std::min(rivals.size(), kMostRivals));
  return rivals;
}

}  // namespace

StepReport report_winner(const Problem& problem, const TuningTask& task, const Backend& backend) {
  const TunedCandidate& winner = *task.winner();
  const Candidate& candidate = winner.candidate;
  StepReport report{.operation = operation_name(problem),
                    .tactic = candidate.name,
                    .unit = candidate.unit,
                    .precision = candidate.precision,
                    .format = format_change(problem),
                    .microseconds = winner.microseconds(),
                    .measured = winner.timing.has_value(),
                    .bytes = count_bytes(problem),
                    .rivals = timed_rivals(task)};
  if (backend.peak) report.peak = backend.peak(candidate.unit, candidate.precision);
  for (const Node& node : problem.graph.nodes) {
    report.layers.insert(report.layers.end(), node.layers.begin(), node.layers.end());
    count_flop(problem.graph, node, report.flop);
  }
  return report;
}

void share_report(const StepReport& report, std::span<Step> steps) {
  const auto shared_bytes = [](const Step& step) {
    const auto* kernel = step.as<GpuKernel>();
    return kernel ? kernel->launch.shared_bytes : 0;
  };
  const auto main = std::ranges::max_element(steps.rbegin(), steps.rend(), {}, shared_bytes);
  for (Step& step : steps) {
    step.report = report;
    step.report.microseconds /= static_cast<double>(steps.size());
    if (&step != &*main) step.report.flop = step.report.bytes = {};
  }
}

}  // namespace kiln
