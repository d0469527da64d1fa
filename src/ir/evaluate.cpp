#include "ir/evaluate.h"

#include "core/dim_symbols.h"
#include "ir/read_sizes.h"

namespace kiln {
namespace {

Ints symbol_values(const Graph& graph, std::span<const Tensor> inputs) {
  Ints values;
  for (const Symbol& symbol : graph.symbols) values.push_back(symbol.typical);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = graph.type(graph.inputs[i].value);
    for (int axis = 0; axis < type.rank() && axis < inputs[i].rank(); ++axis) {
      const int symbol = type.shape[axis].symbol_index();
      if (symbol >= 0) values[symbol] = inputs[i].shape()[axis];
    }
  }
  return values;
}

void check_inputs(const Graph& graph, std::span<const Tensor> inputs, SymbolValues symbols) {
  for (size_t i = 0; i < symbols.size(); ++i) {
    const Symbol& symbol = graph.symbols[i];
    if (symbols[i] < symbol.min || symbols[i] > symbol.max) {
      fail(ErrorKind::invalid_argument, "The size '{}' is {}, outside its range of {} to {}.", symbol.name,
           symbols[i], symbol.min, symbol.max);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = graph.type(graph.inputs[i].value);
    if (inputs[i].dtype() != type.dtype || inputs[i].shape() != evaluate(type.shape, symbols)) {
      fail(ErrorKind::invalid_argument, "Input '{}' must be {}, but it is {}{}.", graph.inputs[i].name,
           to_string(type), to_string(inputs[i].dtype()), to_string(inputs[i].shape()));
    }
  }
}

// Sizes that are still to be read hold their typical values, so a constraint that mentions one must wait.
void check_constraints(const Graph& graph, SymbolValues symbols, const std::vector<bool>& is_pending) {
  Constraints settled = graph.constraints;
  std::erase_if(settled.list, [&](const Constraint& rule) {
    return mentions(rule.left, is_pending) || mentions(rule.right, is_pending);
  });
  settled.check(symbols);
}

std::vector<bool> symbols_to_read(const Graph& graph) {
  std::vector<bool> is_read(graph.symbols.size());
  for (const Node& node : graph.nodes) {
    const auto* reading = node.op.as<ReadSizes>();
    for (const Dim& size : reading ? reading->sizes : Shape{}) {
      if (!size.is_constant()) is_read[size.symbol_index()] = true;
    }
  }
  return is_read;
}

void learn_sizes(const Shape& sizes, const Ints& values, Ints& symbols, std::vector<bool>& is_pending) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i].is_constant()) continue;
    symbols[sizes[i].symbol_index()] = values[i];
    is_pending[sizes[i].symbol_index()] = false;
  }
}

}  // namespace

std::vector<Tensor> evaluate(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                             SymbolValues symbols) {
  KILN_ASSERT(inputs.size() == node.inputs.size());
  std::vector<Tensor> operands, results;
  for (const Tensor& input : inputs) operands.push_back(input.converted(compute_type(input.dtype())));
  for (const ValueId value : node.outputs) {
    results.emplace_back(compute_type(graph.type(value).dtype), evaluate(graph.type(value).shape, symbols));
  }
  node.op.evaluate({operands, results, symbols});
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = results[i].converted(graph.type(node.outputs[i]).dtype);
  }
  return results;
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail(ErrorKind::invalid_argument, "The graph takes {} inputs, but {} were given.", graph.inputs.size(),
         inputs.size());
  }
  Ints symbols = symbol_values(graph, inputs);
  check_inputs(graph, inputs, symbols);
  std::vector<bool> is_pending = symbols_to_read(graph);
  check_constraints(graph, symbols, is_pending);

  std::vector<Tensor> tensors(graph.values.size());
  const auto read = [&](ValueId value) { return graph.values[value].constant.value_or(tensors[value]); };
  for (size_t i = 0; i < inputs.size(); ++i) tensors[graph.inputs[i].value] = inputs[i];

  const Uses uses(graph);
  for (int index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    std::vector<Tensor> operands;
    for (const ValueId value : node.inputs) operands.push_back(read(value));
    const std::vector<Tensor> results =
        with_context(describe(node), [&] { return evaluate(graph, node, operands, symbols); });
    for (size_t i = 0; i < results.size(); ++i) tensors[node.outputs[i]] = results[i];
    if (const auto* reading = node.op.as<ReadSizes>()) {
      learn_sizes(reading->sizes, results[0].to_ints(), symbols, is_pending);
      check_constraints(graph, symbols, is_pending);
    }
    for (const ValueId value : node.inputs) {
      if (uses.readers[value].back() == index && !uses.is_output[value]) tensors[value] = Tensor();
    }
  }

  std::vector<Tensor> outputs;
  for (const Terminal& output : graph.outputs) outputs.push_back(read(output.value));
  return outputs;
}

}  // namespace kiln
