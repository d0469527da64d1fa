#include "builder/tactic/problem.h"

#include <algorithm>
#include <map>

#include "builder/tactic/storage.h"
#include "ops/pointwise.h"

namespace kiln {
namespace {

std::string format_of(const Problem& problem, ValueId value) {
  const Blocks blocks(problem, value);
  return blocks.width > 0 ? std::string(info(blocks.io_format).name) : format_name(blocks.within);
}

}  // namespace

double Problem::traffic_bytes() const {
  const auto bytes = [&](ValueId value) {
    const Layout& layout = layouts[value];
    return static_cast<double>(element_count(typical(layout.shape))) * size_of(layout.dtype);
  };
  double total = 0;
  for (const GraphIO& input : graph.inputs) total += bytes(input.value);
  for (const GraphIO& output : graph.outputs) total += bytes(output.value);
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (graph.constant(value)) total += bytes(value);
  }
  return total;
}

void Problem::set_layout(ValueId value, Layout layout) {
  graph.values[value].type.dtype = layout.dtype;
  layouts[value] = std::move(layout);
}

Problem extract_problem(const Graph& graph, const Uses& uses, int first, int count,
                        std::vector<ValueId>& inputs, std::vector<ValueId>& outputs) {
  Problem problem;
  problem.graph.symbols = graph.symbols;
  inputs.clear();
  outputs.clear();

  std::map<ValueId, ValueId> inner;
  const auto adopt = [&](ValueId outer) {
    const Value& value = graph.values[outer];
    problem.graph.values.push_back(value);
    problem.layouts.push_back(dense_layout(value.type.dtype, value.type.shape, Format::linear));
    return inner[outer] = static_cast<ValueId>(problem.layouts.size()) - 1;
  };
  const int end = first + count;
  for (int index = first; index < end; ++index) {
    Node node = graph.nodes[index];
    for (ValueId& value : node.inputs) {
      if (!inner.contains(value)) {
        const ValueId adopted = adopt(value);
        if (!graph.constant(value)) {
          problem.graph.inputs.push_back({graph.values[value].name, adopted});
          inputs.push_back(value);
        }
      }
      value = inner[value];
    }
    for (ValueId& value : node.outputs) {
      const ValueId adopted = adopt(value);
      const std::vector<int>& readers = uses.readers[value];
      if (index == end - 1 || uses.is_output[value] || (!readers.empty() && readers.back() >= end)) {
        problem.graph.outputs.push_back({graph.values[value].name, adopted});
        outputs.push_back(value);
      }
      value = adopted;
    }
    problem.graph.nodes.push_back(std::move(node));
  }
  return problem;
}

Problem copy_problem(const Layout& from, const Layout& to, const std::vector<Symbol>& symbols) {
  Problem problem;
  Graph& graph = problem.graph;
  graph.symbols = symbols;
  const ValueId source = graph.add_input("from", {from.dtype, from.shape});
  const ValueId result = graph.add_value({to.dtype, from.shape});
  graph.nodes.push_back({ops::Pointwise{Program::identity(compute_type(from.dtype))}, {source}, {result}});
  graph.outputs.push_back({"to", result});
  problem.layouts = {from, to};
  // The two shapes are equal at run time, but may be different expressions.
  problem.layouts[result].shape = from.shape;
  return problem;
}

std::string problem_key(const Problem& problem) {
  std::string key;
  for (const Node& node : problem.graph.nodes) {
    key += fmt::format("{} {{{}}}", node.op.name(), node.op.attributes());
    for (const ValueId value : node.inputs) key += fmt::format(" {}", value);
    key += '\n';
  }
  for (ValueId value = 0; value < problem.layouts.size(); ++value) {
    const Layout& layout = problem.layouts[value];
    key += fmt::format("{} {} {} {} {}\n", problem.graph.constant(value) ? "constant" : "variable",
                       to_string(layout.dtype), to_string(layout.shape), to_string(layout.strides),
                       to_string(layout.offset));
  }
  for (const GraphIO& output : problem.graph.outputs) key += fmt::format("output {}\n", output.value);
  for (const Symbol& symbol : problem.graph.symbols) {
    key += fmt::format("{} {}:{}:{}\n", symbol.name, symbol.min, symbol.typical, symbol.max);
  }
  return key;
}

std::string operation_name(const Problem& problem) {
  if (const auto* pointwise = problem.only<ops::Pointwise>(); pointwise && pointwise->program.is_identity()) {
    return "reformat";
  }
  const auto is_pointwise = [](const Node& node) { return node.op.as<ops::Pointwise>() != nullptr; };
  if (std::ranges::all_of(problem.graph.nodes, is_pointwise)) return std::string(ops::Pointwise::name);
  std::string name;
  for (const Node& node : problem.graph.nodes)
    name += fmt::format("{}{}", name.empty() ? "" : "+", node.op.name());
  return name;
}

std::string format_change(const Problem& problem) {
  std::string result = format_of(problem, problem.output());
  if (problem.graph.inputs.empty()) return result;
  const std::string source = format_of(problem, problem.graph.inputs.front().value);
  return source == result ? result : source + "->" + result;
}

std::string describe(const Problem& problem) {
  std::string text = operation_name(problem);
  const std::vector<std::string>& layers = problem.node().layers;
  if (!layers.empty()) text += fmt::format(" '{}'", layers.front());
  const auto add = [&](const std::vector<GraphIO>& graph_ios) {
    for (const GraphIO& graph_io : graph_ios) {
      text += fmt::format(" {} {}", to_string(problem.graph.type(graph_io.value)),
                          format_of(problem, graph_io.value));
    }
  };
  add(problem.graph.inputs);
  text += " ->";
  add(problem.graph.outputs);
  return text;
}

}  // namespace kiln
