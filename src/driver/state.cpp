#include "driver/state.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "ops/movement/cache_update.h"
#include "ops/movement/concat.h"
#include "ops/pointwise.h"
#include "passes/passes.h"
#include "plan/state.h"

namespace kiln::driver {
namespace {

constexpr std::string_view kUsualInputs = "past_key_values.*", kUsualOutputs = "present.*";

// If `name` matches the pattern `from`, this returns `to` with the text of each star of `from` in place of
// its own stars, in order. The two have as many stars.
std::optional<std::string> translate(std::string_view name, std::string_view from, std::string_view to) {
  const size_t star = from.find('*');
  if (star == from.npos) return name == from ? std::optional(std::string(to)) : std::nullopt;
  if (!name.starts_with(from.substr(0, star))) return std::nullopt;
  const size_t place = to.find('*');
  for (size_t end = star; end <= name.size(); ++end) {
    if (const auto rest = translate(name.substr(end), from.substr(star + 1), to.substr(place + 1)))
      return fmt::format("{}{}{}", to.substr(0, place), name.substr(star, end - star), *rest);
  }
  return std::nullopt;
}

std::string list_names(const std::vector<GraphIO>& graph_ios) {
  constexpr size_t kMostNames = 8;
  std::vector<std::string> names;
  for (const GraphIO& io : std::span(graph_ios).first(std::min(graph_ios.size(), kMostNames)))
    names.push_back(fmt::format("'{}'", io.name));
  if (graph_ios.size() > kMostNames) names.push_back(fmt::format("{} more", graph_ios.size() - kMostNames));
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

// The automatic request passes over an input that has no output, as the cache of cross-attention has none.
std::vector<StatePair> match_request(const Graph& graph, const StateRequest& request) {
  const bool is_automatic = request.input.empty() && request.output.empty();
  const std::string_view from = is_automatic ? kUsualInputs : request.input,
                         to = is_automatic ? kUsualOutputs : request.output;
  if (std::ranges::count(from, '*') != std::ranges::count(to, '*'))
    fail(ErrorKind::invalid_argument, "The state '{}={}' needs as many stars on each side.", from, to);
  std::vector<StatePair> pairs;
  for (int input = 0; input < std::ssize(graph.inputs); ++input) {
    const std::optional<std::string> name = translate(graph.inputs[input].name, from, to);
    if (!name) continue;
    const auto output = std::ranges::find(graph.outputs, *name, &GraphIO::name);
    if (output != graph.outputs.end()) {
      pairs.push_back({input, static_cast<int>(output - graph.outputs.begin())});
    } else if (!is_automatic) {
      fail(ErrorKind::invalid_argument,
           "There is no output '{}' to be the state of '{}'. The outputs are: {}.", *name,
           graph.inputs[input].name, list_names(graph.outputs));
    }
  }
  if (pairs.empty()) {
    fail(ErrorKind::invalid_argument,
         "The state '{}={}' matches nothing. The inputs are: {}. The outputs are: {}.", from, to,
         list_names(graph.inputs), list_names(graph.outputs));
  }
  return pairs;
}

// Returns true if a concatenation or a cache's update makes `output` by adding entries to `input`, and
// nothing else reads `input`. Other readers would have been tuned for a dense tensor, or would need the old
// entries.
bool can_update_in_place(const Graph& graph, const Uses& uses, ValueId input, ValueId output) {
  if (!uses.has_one_reader(input) || uses.readers[input][0] != uses.producer[output]) return false;
  const Node& node = graph.nodes[uses.producer[output]];
  return (node.op.as<ops::Concat>() || node.op.as<ops::CacheUpdate>()) && node.inputs[0] == input &&
         std::ranges::count(node.inputs, input) == 1 &&
         growth_of(graph.type(output).shape) == Growth::reserved &&
         std::ranges::count(graph.outputs, output, &GraphIO::value) == 1;
}

// Returns the encoding that gives the operand and the result of such an op one buffer, and tells the op.
IOEncoding share_buffer(Op& op, const Shape& result) {
  if (const auto* concat = op.as<ops::Concat>()) {
    // The rounding keeps the outer axes' strides aligned for vector accesses.
    return {.append_axis = concat->axis, .capacity = round_up(result[concat->axis].upper(), kVectorBytes)};
  }
  ops::CacheUpdate update = *op.as<ops::CacheUpdate>();
  update.in_place = true;
  op = update;
  // The cache keeps its shape, and room on the outermost axis leaves it dense.
  return {.append_axis = 0, .capacity = std::max<int64_t>(result[0].upper(), 1)};
}

// A model of 16-bit floats rounds each output. If this one can update `input` in place, it is stored
// rounded instead, so that the old entries need not be rewritten.
void round_in_update(Graph& graph, const Uses& uses, ValueId input, GraphIO& output) {
  const int producer = uses.producer[output.value];
  const DType held = graph.type(output.value).dtype;
  if (producer < 0 || graph.type(input).dtype != held || !uses.readers[output.value].empty()) return;
  Program rounding = Program::identity(compute_type(held));
  rounding.cast(rounding.result(), held);
  const Node& node = graph.nodes[producer];
  const auto* pointwise = node.op.as<ops::Pointwise>();
  if (!pointwise || pointwise->program != rounding || uses.is_output[node.inputs[0]]) return;
  const ValueId rounded = std::exchange(output.value, node.inputs[0]);
  if (can_update_in_place(graph, uses, input, output.value)) {
    graph.values[output.value].type.dtype = held;
  } else {
    output.value = rounded;
  }
}

void move_to_end(std::vector<IOTensor>& io_tensors, const std::vector<StatePair>& pairs,
                 int StatePair::*side) {
  std::vector<IOTensor> ordered;
  for (int i = 0; i < std::ssize(io_tensors); ++i) {
    if (std::ranges::count(pairs, i, side) == 0) ordered.push_back(io_tensors[i]);
  }
  for (const StatePair& pair : pairs) ordered.push_back(io_tensors[pair.*side]);
  io_tensors = std::move(ordered);
}

}  // namespace

std::vector<StatePair> match_states(const Graph& graph, const std::vector<StateRequest>& requests) {
  std::map<int, int> outputs;  // This is indexed by the input.
  for (const StateRequest& request : requests) {
    for (const auto& [input, output] : match_request(graph, request)) {
      if (outputs.try_emplace(input, output).first->second == output) continue;
      fail(ErrorKind::invalid_argument, "Input '{}' cannot have both '{}' and '{}' as its state.",
           graph.inputs[input].name, graph.outputs[outputs[input]].name, graph.outputs[output].name);
    }
  }
  std::vector<StatePair> pairs;
  for (const auto& [input, output] : outputs) {
    if (std::ranges::count(pairs, output, &StatePair::output) > 0) {
      fail(ErrorKind::invalid_argument, "Output '{}' cannot be the state of two inputs.",
           graph.outputs[output].name);
    }
    pairs.push_back({input, output});
  }
  return pairs;
}

void round_appended_states(Graph& graph, const std::vector<StatePair>& pairs,
                           const precision::IOChoices& choices) {
  const Uses uses(graph);
  for (const StatePair& pair : pairs) {
    round_in_update(graph, uses, graph.inputs[pair.input].value, graph.outputs[pair.output]);
    const ValueId input = graph.inputs[pair.input].value, output = graph.outputs[pair.output].value;
    DType& dtype = graph.values[output].type.dtype;
    const DType held = choices.outputs[pair.output].dtype.value_or(dtype);
    if (compute_type(held) == compute_type(dtype) && can_update_in_place(graph, uses, input, output))
      dtype = held;
  }
  if (!pairs.empty()) passes::remove_dead_code(graph);
}

void encode_states(Graph& graph, const std::vector<StatePair>& pairs, TuningOptions& options) {
  const Uses uses(graph);
  const auto tensor_of = [&](const GraphIO& io, const IOEncoding& form) {
    return IOTensor{.name = io.name,
                    .dtype = graph.type(io.value).dtype,
                    .shape = graph.type(io.value).shape,
                    .form = form};
  };
  for (const StatePair& pair : pairs) {
    const GraphIO &input = graph.inputs[pair.input], &output = graph.outputs[pair.output];
    check_state_pair(tensor_of(input, options.inputs[pair.input]),
                     tensor_of(output, options.outputs[pair.output]), ErrorKind::invalid_argument);
    if (!can_update_in_place(graph, uses, input.value, output.value)) continue;
    options.inputs[pair.input] = options.outputs[pair.output] =
        share_buffer(graph.nodes[uses.producer[output.value]].op, graph.type(output.value).shape);
  }
}

void declare_states(const std::vector<StatePair>& pairs, Plan& plan) {
  move_to_end(plan.inputs, pairs, &StatePair::input);
  move_to_end(plan.outputs, pairs, &StatePair::output);
  plan.state_count = static_cast<int>(pairs.size());
}

}  // namespace kiln::driver
