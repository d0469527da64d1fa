// Dynamic quantization finds the range of an activation, rounds it to bytes, and scales the sums of the
// product back. On a GPU those extra passes take far longer than the product does in 16-bit floats, so there
// this pass multiplies the activation itself. The scale then cancels, and nothing needs the range:
//   dynamic_product(sums, x W, s) * (s * c)  ->  x (W c)

#include "ops/contraction/conv.h"
#include "ops/dynamic_product.h"
#include "ops/movement/view.h"
#include "ops/pointwise.h"
#include "passes/analysis/queries.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln::passes {
namespace {

// Each factor may be an operand or a literal.
bool is_one_multiplication(const Node* node) {
  const auto* pointwise = node ? node->op.as<ops::Pointwise>() : nullptr;
  if (!pointwise || pointwise->program.code().size() != 3) return false;
  const std::vector<Instruction>& code = pointwise->program.code();
  return code[2].op == ScalarOp::mul && code[2].args[0] != code[2].args[1] && arguments(code[1]).empty() &&
         code[0] != code[1];
}

ValueId reshaped(Rewriter& rewriter, ValueId value, const Shape& shape) {
  return rewriter.add(ops::View{{ops::Reshape{shape}}}, {value});
}

// Returns the value that this one is a reshaping of, or else this one.
ValueId before_reshapes(const Rewriter& rewriter, ValueId value) {
  while (const auto* view = rewriter.producer_as<ops::View>(value)) {
    if (view->steps.size() != 1 || !std::holds_alternative<ops::Reshape>(view->steps[0])) break;
    value = rewriter.producer(value)->inputs[0];
  }
  return value;
}

// Returns the factor over the scale, with the factor's shape, if the factor is the scale times something.
std::optional<ValueId> without_scale(Rewriter& rewriter, ValueId factor, ValueId scale) {
  const Shape shape = rewriter.shape(factor);
  const ValueId product = before_reshapes(rewriter, factor);
  const Node* node = rewriter.producer(product);
  if (product == scale) return reshaped(rewriter, rewriter.add_constant(Tensor::of_floats({}, {1})), shape);
  const auto is_scale = [&](ValueId value) { return before_reshapes(rewriter, value) == scale; };
  if (!is_one_multiplication(node) || std::ranges::count_if(node->inputs, is_scale) != 1) return std::nullopt;
  std::vector<ValueId> operands = node->inputs;
  ValueId& operand = *std::ranges::find_if(operands, is_scale);
  operand = rewriter.add_constant(Tensor::of_floats(constants(rewriter.shape(operand)), {1}));
  return reshaped(rewriter, rewriter.add(node->op, operands), shape);
}

// The factor goes into the weights here, because fold_scales leaves whole numbers alone.
ValueId scaled_product(Rewriter& rewriter, ValueId product, ValueId factor, const Node& scaling) {
  const Node* contraction = rewriter.producer(product);
  if (contraction && is_contraction(contraction->op) && rewriter.constant(factor)) {
    Shape shape = rewriter.shape(factor);
    if (element_count(shape) == shape[channel_axis(rewriter.graph(), *contraction)]) {
      if (contraction->op.as<ops::Conv>()) std::swap(shape[0], shape[1]);
      const ValueId weights =
          rewriter.add(scaling.op, {contraction->inputs[1], reshaped(rewriter, factor, shape)});
      return rewriter.add(contraction->op, {contraction->inputs[0], weights},
                          joined_layers(contraction->layers, scaling.layers));
    }
  }
  return rewriter.add(scaling.op, {product, factor}, scaling.layers);
}

Replacement cancel_scale(Rewriter& rewriter, const Node& node) {
  for (int i = 0; i < 2 && node.inputs.size() == 2 && is_one_multiplication(&node); ++i) {
    const Node* marker = rewriter.producer(node.inputs[i]);
    if (!marker || !marker->op.as<ops::DynamicProduct>()) continue;
    const ValueId scale = before_reshapes(rewriter, marker->inputs[2]);
    if (const std::optional<ValueId> rest = without_scale(rewriter, node.inputs[1 - i], scale))
      return scaled_product(rewriter, marker->inputs[1], *rest, node);
  }
  return std::nullopt;
}

Replacement keep_sums(Rewriter& /*rewriter*/, const Node& node) {
  return node.op.as<ops::DynamicProduct>() ? Replacement(node.inputs[0]) : std::nullopt;
}

}  // namespace

void choose_dynamic_products(Graph& graph, bool prefers_floats) {
  if (prefers_floats) rewrite(graph, {cancel_scale});
  rewrite(graph, {keep_sums});
}

}  // namespace kiln::passes
