#include "frontend/layers/recurrent.h"

#include <map>

#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "ops/contraction/recurrent.h"
#include "ops/pointwise.h"

namespace kiln::frontend {
namespace {

int gates_of(const Cell& cell) {
  int gates = 0;
  for (const CellStage& stage : cell) gates += stage.gates;
  return gates;
}

// Applies the update to scalars in a graph of its own, and joins the nodes that it adds into one program.
Program traced_update(const CellUpdate& update, const RecurrentLayer& layer) {
  GraphBuilder scratch;
  Program program;
  std::map<ValueId, int> instructions;
  const auto scalars = [&](size_t count) {
    Exprs values;
    while (values.size() < count) {
      const auto operand = static_cast<int>(instructions.size());
      values.push_back(scratch.input(std::to_string(operand), {}));
      instructions[values.back().id()] = program.input(operand, DType::f32);
    }
    return values;
  };
  const int gates = gates_of(layer.cells[0]);
  const Expr result = update.value(
      {scalars(gates), scalars(gates), scalars(layer.initial.size()), scalars(layer.parameters.size())});
  for (const Node& node : scratch.graph().nodes) {
    std::vector<int> operands;
    for (const ValueId value : node.inputs) operands.push_back(instructions.at(value));
    KILN_ASSERT(node.op.as<ops::Pointwise>());
    instructions[node.outputs[0]] = program.inline_program(node.op.as<ops::Pointwise>()->program, operands);
  }
  return program.pruned(instructions.at(result.id()));
}

std::vector<ops::Recurrent::Stage> traced_cell(const Cell& cell, const RecurrentLayer& layer) {
  std::vector<ops::Recurrent::Stage> stages;
  for (const auto& [gates, updates] : cell) {
    stages.push_back({gates});
    for (const CellUpdate& update : updates)
      stages.back().updates.push_back({update.state, traced_update(update, layer)});
  }
  return stages;
}

// A few steps are left to ordinary layers, which spread each product over the whole device.
bool suits_recurrent_op(const RecurrentLayer& layer) {
  constexpr int64_t kFewSteps = 3;
  const Dim steps = layer.inputs.dim(0);
  const Dim hidden = layer.weights.dim(2);
  return !layer.before_product && compute_type(layer.inputs.dtype()) == DType::f32 &&
         (!steps.is_constant() || steps.constant() > kFewSteps) && hidden.lower() > 0 &&
         hidden.upper() <= ops::Recurrent::kLargestHidden && layer.weights.constant();
}

Exprs run_as_op(const RecurrentLayer& layer, std::vector<ops::Recurrent::Stage> stages) {
  GraphBuilder& builder = layer.inputs.builder();
  const ops::Recurrent op{.stages = std::move(stages),
                          .backwards = layer.backwards,
                          .has_parameters = !layer.parameters.empty(),
                          .has_lengths = static_cast<bool>(layer.lengths)};
  Exprs operands = {stack(layer.initial, 0), builder.constant(layer.weights.constant().value()),
                    layer.inputs};
  if (op.has_parameters) operands.push_back(stack(layer.parameters, 0));
  if (op.has_lengths) operands.push_back(cast(layer.lengths, DType::i32));
  const Expr all(builder, builder.node(op, operands).id(), layer.inputs.dtype());
  const Dim steps = layer.inputs.dim(0);
  Exprs results = {slice(all, 0, 0, steps)};
  for (int64_t i = 0; i < std::ssize(layer.initial); ++i) results.push_back(pick(all, 0, steps + i));
  return results;
}

// The layer must have one direction, as must that of `run_as_loop`.
Exprs states_after_step(const RecurrentLayer& layer, const Dim& step, const Exprs& states) {
  const Dim hidden = layer.weights.dim(2);
  CellOperands operands{.inputs = split_evenly(pick(layer.inputs, 0, step), 1, gates_of(layer.cells[0])),
                        .states = states,
                        .parameters = layer.parameters};
  for (const auto& [gates, updates] : layer.cells[0]) {
    const Expr factor = layer.before_product ? layer.before_product(operands.states[0]) : operands.states[0];
    const Expr weights =
        slice(pick(layer.weights, 0, 0), 0, hidden * std::ssize(operands.products), hidden * gates);
    for (const Expr product : split_evenly(fully_connected(factor, weights, {}), 1, gates))
      operands.products.push_back(product);
    for (const auto& [state, value] : updates) operands.states[state] = value(operands);
  }
  return operands.states;
}

Exprs run_as_loop(const RecurrentLayer& layer) {
  GraphBuilder& builder = layer.inputs.builder();
  const Dim steps = layer.inputs.dim(0);
  const auto body = [&](const Dim& iteration, const Exprs& before) {
    const Dim step = layer.backwards ? steps - 1 - iteration : iteration;
    Exprs next = states_after_step(layer, step, before);
    if (!layer.lengths) return Iteration{next, {next[0]}};
    const Expr is_live = less(size_value(builder, step), cast(along_axis(layer.lengths, 0, 2), DType::i64));
    const Expr output = where(is_live, next[0], 0);
    for (size_t part = 0; part < next.size(); ++part) next[part] = where(is_live, next[part], before[part]);
    return Iteration{next, {output}};
  };
  Exprs results = layer.initial;
  if (steps == 0) {
    results.push_back(expand(unsqueeze(results[0], {0}), {0, 1, 1}));
  } else {
    results = repeat_or_unroll(builder, {.max_iterations = steps, .initial = layer.initial, .body = body});
    if (layer.backwards) results.back() = reverse(results.back(), 0);
  }
  std::rotate(results.begin(), results.end() - 1, results.end());
  return results;
}

RecurrentLayer one_direction(RecurrentLayer layer, int index) {
  const auto take_half = [&](Expr& both) { both = split_evenly(both, -1, 2)[index]; };
  layer.cells = {layer.cells[index]};
  layer.weights = slice(layer.weights, 0, index, 1);
  layer.backwards |= index == 1;
  take_half(layer.inputs);
  std::ranges::for_each(layer.initial, take_half);
  std::ranges::for_each(layer.parameters, take_half);
  return layer;
}

}  // namespace

Exprs run_recurrent(const RecurrentLayer& layer) {
  if (suits_recurrent_op(layer)) {
    std::vector<ops::Recurrent::Stage> stages = traced_cell(layer.cells.front(), layer);
    if (stages == traced_cell(layer.cells.back(), layer)) return run_as_op(layer, std::move(stages));
  }
  if (layer.cells.size() == 1) return run_as_loop(layer);
  Exprs results = run_recurrent(one_direction(layer, 0));
  const Exprs second = run_recurrent(one_direction(layer, 1));
  for (size_t i = 0; i < results.size(); ++i) results[i] = concat({results[i], second[i]}, -1);
  return results;
}

}  // namespace kiln::frontend
