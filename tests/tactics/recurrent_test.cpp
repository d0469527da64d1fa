#include "ops/contraction/recurrent.h"

#include <cmath>

#include "tactics/harness.h"

namespace kiln::test {
namespace {

using ops::Recurrent;

// Writes the programs of a cell with that many gates and states.
struct CellWriter {
  int gates, states;
  Program program;

  int operand(int index) { return program.input(index, DType::f32); }
  int state(int index) { return operand(2 * gates + index); }
  int sum(int gate) { return program.apply(ScalarOp::add, {operand(gate), operand(gates + gate)}); }
  int apply(ScalarOp function, int value) { return program.apply(function, {value}); }
  int times(int a, int b) { return program.apply(ScalarOp::mul, {a, b}); }
  int plus(int a, int b) { return program.apply(ScalarOp::add, {a, b}); }
  int gated(int gate, int value) { return times(apply(ScalarOp::sigmoid, sum(gate)), value); }
  Recurrent::Update update(int target, int value) const { return {target, program.pruned(value)}; }
};

struct CellKind {
  std::string name;
  Recurrent op;
  int64_t states;
};

CellKind rnn() {
  CellWriter cell{1, 1};
  return {"rnn", {{{1, {cell.update(0, cell.apply(ScalarOp::tanh, cell.sum(0)))}}}}, 1};
}

// With parameters, the memory is also scaled by one and the output by another.
CellKind lstm(bool has_parameters = false) {
  CellWriter cell{4, 2};
  int memory =
      cell.plus(cell.gated(2, cell.state(1)), cell.gated(0, cell.apply(ScalarOp::tanh, cell.sum(3))));
  int hidden = cell.gated(1, cell.apply(ScalarOp::tanh, cell.state(1)));
  if (has_parameters) memory = cell.times(memory, cell.state(2)), hidden = cell.times(hidden, cell.state(3));
  return {
      "lstm",
      {.stages = {{4, {cell.update(1, memory), cell.update(0, hidden)}}}, .has_parameters = has_parameters},
      2};
}

// Like a GRU that resets first, it multiplies twice in each step.
CellKind two_stages() {
  CellWriter cell{3, 2};
  const Recurrent::Stage first{
      2, {cell.update(1, cell.gated(0, cell.state(0))), cell.update(0, cell.gated(1, cell.state(0)))}};
  const int hidden = cell.plus(cell.state(1), cell.apply(ScalarOp::tanh, cell.sum(2)));
  return {"two stages", {{first, {1, {cell.update(0, hidden)}}}}, 2};
}

Case recurrent_case(CellKind cell, const Dim& steps, const Dim& batch, int64_t directions, int64_t hidden,
                    const Ints& lengths = {}, Case test = {}) {
  test.name += fmt::format("{} of {} steps, batch {}, {} x {} units", cell.name, to_string(steps),
                           to_string(batch), directions, hidden);
  const int64_t rows = cell.op.gates() * hidden;
  std::vector<ValueId> operands = {
      test.input({cell.states, batch, directions * hidden}),
      test.constant({directions, rows, hidden}, 0.5f / std::sqrt(static_cast<float>(hidden))),
      test.input({steps, batch, directions * rows})};
  if (cell.op.has_parameters) operands.push_back(test.constant({2, directions * hidden}));
  cell.op.has_lengths = !lengths.empty();
  if (cell.op.has_lengths)
    operands.push_back(test.input(Tensor::of_ints({std::ssize(lengths)}, lengths).converted(DType::i32)));
  return test.node(cell.op, operands);
}

TEST_P(Tactics, RecurrentCells) {
  check(recurrent_case(lstm(), 5, 3, 2, 72));
  check(recurrent_case(lstm(true), 4, 5, 2, 21, {4, 0, 2, 1, 3}));
  check(recurrent_case(two_stages(), 3, 2, 2, 50, {2, 3}));
  CellKind backwards = rnn();
  backwards.op.backwards = true;
  check(recurrent_case(backwards, 6, 1, 1, 3));
}

TEST_P(Tactics, RecurrentWithManyUnitsOrSequences) {
  check(recurrent_case(lstm(), 3, 2, 1, 400));
  check(recurrent_case(rnn(), 2, 75, 2, 130));
}

TEST_P(Tactics, RecurrentWithDynamicSizes) {
  Case test;
  const Dim steps = test.graph.add_symbol({"steps", 0, 4, 9}),
            batch = test.graph.add_symbol({"batch", 0, 2, 11});
  test.runs = {{9, 1}, {1, 11}, {0, 3}, {3, 0}};
  check(recurrent_case(lstm(), steps, batch, 2, 40, {}, test));
}

// A block that is never launched stands for one that a small or a busy GPU cannot start.
TEST_P(Tactics, RecurrentTeamFinishesWithoutAllItsBlocks) {
  Case test("missing blocks: ");
  test.edit_plan = [](Plan& plan) {
    if (plan.steps.size() < 2) return;  // Only a team that meets in global memory has a step before it.
    Dim& blocks = std::get<GpuKernel>(plan.steps.back().action).launch.grid[0];
    blocks = blocks - 1;
  };
  check(recurrent_case(lstm(true), 4, 3, 2, 40, {4, 1, 3}, test));
  check(recurrent_case(two_stages(), 3, 1, 1, 16, {}, test));
}

}  // namespace
}  // namespace kiln::test
