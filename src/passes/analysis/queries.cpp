#include "passes/analysis/queries.h"

#include "ops/contraction/attention.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/recurrent.h"

namespace kiln::passes {
namespace {

template <class Change>
Op changed_contraction(const Op& contraction, const Change& change) {
  const auto changed = [&](auto copy) -> Op {
    change(copy);
    return copy;
  };
  KILN_ASSERT(is_contraction(contraction));
  return contraction.as<ops::Conv>() ? changed(*contraction.as<ops::Conv>())
                                     : changed(*contraction.as<ops::MatMul>());
}

}  // namespace

Op with_epilogue(const Op& contraction, const Program& epilogue) {
  return changed_contraction(contraction, [&](auto& op) { op.epilogue = epilogue; });
}

std::span<const ValueId> multiplied_operands(const Node& node) {
  return std::span(node.inputs).first(node.op.traits().multiplied_operands);
}

Op with_precision(const Op& contraction, Precision precision) {
  const auto changed = [&](auto copy) -> Op {
    copy.precision = precision;
    return copy;
  };
  if (const auto* attention = contraction.as<ops::Attention>()) return changed(*attention);
  if (const auto* recurrent = contraction.as<ops::Recurrent>()) return changed(*recurrent);
  return changed_contraction(contraction, [&](auto& op) { op.precision = precision; });
}

int channel_axis(const Graph& graph, const Node& contraction) {
  return contraction.op.as<ops::Conv>() ? 1 : graph.type(contraction.inputs[0]).rank() - 1;
}

bool is_padded(const Op& op) {
  const auto* conv = op.as<ops::Conv>();
  return conv && conv->window.has_padding();
}

std::span<const ValueId> selected_operands(const Node& node) {
  return std::span(node.inputs).first(node.inputs.size() - node.op.traits().index_operands);
}

ValueId operand_read(const Node& node, const Instruction& input) {
  const int operand = input.args[0];
  if (!is_contraction(node.op)) return node.inputs[operand];
  return operand == 0 ? -1 : node.inputs[operand - 1 + kContractionOperands];
}

std::span<const int> arguments(const Instruction& instruction) {
  const bool is_leaf = instruction.op == ScalarOp::input || instruction.op == ScalarOp::constant;
  return std::span(instruction.args).first(is_leaf ? 0 : info(instruction.op).arity);
}

bool is_literal(const Instruction& instruction, double value) {
  if (instruction.op != ScalarOp::constant) return false;
  return (is_float(instruction.type) ? instruction.real : static_cast<double>(instruction.integer)) == value;
}

}  // namespace kiln::passes
