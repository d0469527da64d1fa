#include "cuda/codegen/epilogue.h"

#include <algorithm>

#include "builder/tactic/storage.h"
#include "cuda/codegen/program_code.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/wide_contraction.h"
#include "ops/pointwise.h"

namespace kiln::cuda {
namespace {

constexpr int kWidestTile = 256, kWidestVector = 16;

bool is_widening(const Instruction& instruction) {
  return instruction.op == ScalarOp::cast && instruction.type == DType::f32;
}

// Returns true if the program reads the operand only to convert it to f32.
bool only_widens(const Program& program, int operand) {
  const std::vector<Instruction>& code = program.code();
  return std::ranges::all_of(code, [&](const Instruction& reader) {
    const auto is_operand = [&](int value) {
      return code[value].op == ScalarOp::input && code[value].args[0] == operand;
    };
    return is_widening(reader) ||
           std::ranges::none_of(std::span(reader.args).first(info(reader.op).arity), is_operand);
  });
}

// Rewrites the program for a kernel that holds every value in a float. The residual arrives as a float, and a
// final conversion to i8 is dropped, because the store rounds and saturates.
Program on_floats(const Program& program, int residual) {
  Program rewritten;
  for (Instruction instruction : program.code()) {
    if (instruction.op == ScalarOp::input && instruction.args[0] == residual) instruction.type = DType::f32;
    rewritten.append(instruction);
  }
  const std::vector<Instruction>& code = rewritten.code();
  const Instruction last = code.back();
  const bool quantizes = last.op == ScalarOp::cast && last.type == DType::i8 &&
                         code[last.args[0]].op == ScalarOp::round && code[last.args[0]].type == DType::f32;
  return quantizes ? rewritten.pruned(code[last.args[0]].args[0]) : rewritten;
}

// A Trend says how an instruction's result depends on the accumulator. `non_negative` and `fixed` results do
// not depend on it, and a `rising` one never decreases as the accumulator grows.
enum class Trend { non_negative, fixed, rising, unknown };

Trend trend_of(const Instruction& instruction, const std::vector<Trend>& trends) {
  using enum Trend;
  if (instruction.op == ScalarOp::constant) return instruction.real >= 0 ? non_negative : fixed;
  const Trend a = trends[instruction.args[0]];
  const Trend b = info(instruction.op).arity > 1 ? trends[instruction.args[1]] : fixed;
  if (std::max(a, b) != rising || instruction.type != DType::f32) return unknown;
  switch (instruction.op) {
    case ScalarOp::add:
    case ScalarOp::min:
    case ScalarOp::max:
    case ScalarOp::relu:
    case ScalarOp::round: return rising;
    case ScalarOp::sub: return b == rising ? unknown : rising;
    case ScalarOp::mul: return std::min(a, b) == non_negative ? rising : unknown;
    case ScalarOp::prelu: return b == non_negative ? rising : unknown;
    default: return unknown;
  }
}

// Returns the constant as one f32 for each column, padded with zeros so that a whole tile can be read at any
// column.
BufferView column_constant(Emitter& emitter, ValueId value, int64_t columns) {
  const Tensor& source = *emitter.problem().graph.constant(value);
  return emitter.derived(value, fmt::format("padded columns {}", columns), [&] {
    const Tensor wide = source.converted(DType::f32);
    Tensor padded(DType::f32, {columns + kWidestTile});
    for (int64_t i = 0; i < columns; ++i)
      padded.mutable_values<float>()[i] = wide.values<float>()[i % wide.size()];
    return padded;
  });
}

const ops::Conv* conv_of(const Op& op) {
  const auto* wide = op.as<ops::WideContraction>();
  return wide ? wide->conv() : op.as<ops::Conv>();
}

const Program& epilogue_program(const Op& op) {
  if (const ops::Conv* conv = conv_of(op)) return conv->epilogue;
  const auto* wide = op.as<ops::WideContraction>();
  return (wide ? wide->matmul() : op.as<ops::MatMul>())->epilogue;
}

}  // namespace

Epilogue::Epilogue(const Problem& problem, int node)
    : Epilogue(problem, node == 0 ? "" : "next_", epilogue_program(problem.graph.nodes[node].op),
               problem.graph.nodes[node].inputs, problem.graph.nodes[node].outputs[0],
               conv_of(problem.graph.nodes[node].op)
                   ? 1
                   : problem.graph.type(problem.graph.nodes[node].outputs[0]).rank() - 1) {}

Epilogue Epilogue::of_prologue(const Problem& problem, const Node& pointwise, ValueId x, int column_axis) {
  Program program;
  std::vector<ValueId> inputs = {x, x};
  std::vector<int> read;
  for (const ValueId value : pointwise.inputs) {
    if (value != x) inputs.push_back(value);
    const int operand = value == x ? 0 : static_cast<int>(inputs.size()) - 2;
    read.push_back(program.input(operand, compute_type(problem.layouts[value].dtype)));
  }
  const int result = program.inline_program(pointwise.op.as<ops::Pointwise>()->program, read);
  program = program.pruned(result);
  if (problem.layouts[x].dtype == DType::i8 && only_widens(program, 0)) program = on_floats(program, 0);
  return {problem, "prologue_", program, inputs, pointwise.outputs[0], column_axis};
}

Epilogue::Epilogue(const Problem& problem, std::string prefix, Program program, std::vector<ValueId> inputs,
                   ValueId result, int column_axis)
    : problem_(problem),
      prefix_(std::move(prefix)),
      program_(std::move(program)),
      inputs_(std::move(inputs)),
      result_(result),
      column_axis_(column_axis),
      shape_(problem.graph.type(result).shape) {
  for (int operand = 2; operand < inputs_.size(); ++operand) {
    const Tensor* constant = problem.graph.constant(inputs_[operand]);
    const bool is_per_column = constant && compute_type(constant->dtype()) == DType::f32 &&
                               constant->size() == constant->shape()[column_axis_] &&
                               shape_[column_axis_].is_constant();
    (is_per_column ? column_operands_ : other_operands_).push_back(operand);
  }
}

double Epilogue::instructions() const {
  return instruction_count(on_floats(program_, -1)) + 2.0 * static_cast<double>(other_operands_.size());
}

std::optional<int> Epilogue::residual() const {
  for (const int operand : other_operands_) {
    const Layout& layout = layout_of(operand);
    const bool is_float = compute_type(layout.dtype) == DType::f32;
    if (layout.shape == shape_ &&
        (is_float || (layout.dtype == DType::i8 && only_widens(program_, operand - 1))))
      return operand;
  }
  return std::nullopt;
}

bool Epilogue::keeps_order() const {
  if (!other_operands_.empty()) return false;
  const auto trend_of_operand = [&](int operand) {
    if (operand == 0) return Trend::rising;
    const std::vector<double> values = problem_.graph.constant(inputs_[operand + 1])->to_doubles();
    return std::ranges::all_of(values, [](double x) { return x >= 0; }) ? Trend::non_negative : Trend::fixed;
  };
  const Program program = on_floats(program_, -1);
  std::vector<Trend> trends;
  for (const Instruction& instruction : program.code()) {
    trends.push_back(instruction.op == ScalarOp::input ? trend_of_operand(instruction.args[0])
                                                       : trend_of(instruction, trends));
  }
  return trends.back() == Trend::rising;
}

void Epilogue::write_rows(KernelWriter& kernel, std::string_view name, const Layout& layout) const {
  kernel.sizes({{fmt::format("{}_step", name), layout.strides[column_axis_]}});
  kernel.index_map(fmt::format("{}_row", name),
                   IndexMap{layout.shape, {layout.strides}}.without_axis(column_axis_).simplified());
}

void Epilogue::write_result(KernelWriter& kernel) const {
  const Blocks blocks(problem_, problem_.output());
  const Layout& y = blocks.within;
  kernel.sizes({{"y_block", blocks.width}, {"y_skip", blocks.skip}});
  kernel.output("y", kernel.emitter().view(problem_.output()),
                vector_alignment(y, column_axis_, kWidestVector));
  write_rows(kernel, "y", y);
}

void Epilogue::write_operand(KernelWriter& kernel, std::string_view name, int operand) const {
  const Layout layout = broadcast_layout(layout_of(operand), shape_);
  kernel.input(name, kernel.emitter().view(inputs_[operand]),
               vector_alignment(layout, column_axis_, kWidestVector));
  write_rows(kernel, name, layout);
}

void Epilogue::write(KernelWriter& kernel, int64_t column_multiple, std::optional<int> residual) const {
  const char* count_name = prefix_.empty()      ? "kColumnOperands"
                           : prefix_ == "next_" ? "kNextColumnOperands"
                                                : "kPrologueColumnOperands";
  kernel.constants({{count_name, column_operand_count()}});
  if (prefix_.empty())
    kernel.constants({{"kColumnMultiple", column_multiple}, {"kHasResidual", residual.has_value()}});
  // The program's operand 0 is the accumulator, and its operand i is the node's operand i + 1.
  std::vector<std::string> operands(inputs_.size() - 1, "acc[i]");
  std::string choice, loads;
  for (int i = 0; i < column_operand_count(); ++i) {
    const ValueId value = inputs_[column_operands_[i]];
    kernel.input(fmt::format("{}column{}", prefix_, i),
                 column_constant(kernel.emitter(), value, shape_[column_axis_].constant()), 4);
    choice += fmt::format("i == {0} ? a.{1}column{0} : ", i, prefix_);
    operands[column_operands_[i] - 1] = fmt::format("columns[{}][i]", i);
  }
  for (const int operand : other_operands_) {
    const std::string name = operand == residual ? "residual" : fmt::format("{}operand{}", prefix_, operand);
    operands[operand - 1] = name + "[i]";
    if (operand == residual) continue;
    write_operand(kernel, name, operand);
    loads += fmt::format(
        "  {0} {1}[V];\n  load(a.{1}, {1}_row(a, row).at[0] + column * a.{1}_step, a.{1}_step, count, "
        "{1});\n",
        type_name(compute_type(layout_of(operand).dtype)), name);
  }
  kernel.define(fmt::format(
      "inline Tensor<float, 4> {}column_operand(const Args& a, int i) {{ return {}Tensor<float, 4>(); }}",
      prefix_, choice));
  // A prologue has no accumulator whose rounding would excuse approximations, so it must give the very bytes
  // that its node would give alone.
  const DType result = problem_.layouts[result_].dtype;
  const DType stored = prefix_ == "prologue_" && result == DType::i8 ? DType::f32 : result;
  const std::string code =
      program_code(on_floats(program_, residual.value_or(0) - 1), operands, "acc[i]", stored);
  kernel.define(fmt::format(
      "template <int V>\ninline void {}finish(const Args& a, Index row, Index column, int count,\n"
      "    const float (*columns)[V], const float* residual, float (&acc)[V]) {{\n"
      "{}#pragma unroll\n  for (int i = 0; i < V; ++i) {{\n{}  }}\n}}",
      prefix_, loads, code));
}

}  // namespace kiln::cuda
