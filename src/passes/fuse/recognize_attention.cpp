// This pass recognizes attention that a model spells out in primitives:
//   matmul(softmax(mask(matmul(q, k) * scale)), v)  ->  attention(q, k, v, mask)
// Pointwise work on the scores becomes the op's `scores` program, scales on Q and K move into its scale, and
// keys and values that are repeated across heads become groups.

#include <algorithm>

#include "ops/arrays.h"
#include "ops/contraction/attention.h"
#include "ops/contraction/matmul.h"
#include "ops/movement/order.h"
#include "ops/pointwise.h"
#include "ops/reduction/softmax.h"
#include "passes/analysis/queries.h"
#include "passes/analysis/scalar_match.h"
#include "passes/canonicalize/view_chain.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

using Blank = ops::Attention::Blank;

constexpr int kLongestPath = 12;  // At most this many nodes may lie between the first MatMul and the softmax.

const ops::Transpose kSwapHeadsAndLength{{0, 2, 1, 3}};

const ops::MatMul* plain_contraction(const Node* node) {
  const auto* matmul = node ? node->op.as<ops::MatMul>() : nullptr;
  return matmul && matmul->epilogue == Program::identity(DType::f32) ? matmul : nullptr;
}

Shape leading(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Shape with_leading(Shape sizes, const Shape& shape) {
  sizes.insert(sizes.end(), shape.end() - 2, shape.end());
  return sizes;
}

// Returns the moderate positive literal that the node multiplies its operand by, or 0 if it does anything
// else.
double scale_of(const Node* node) {
  const ScalarMatch scalar(node);
  const double literal = scalar.args[1].literal;
  if (!(literal > 1e-6 && literal < 1e6)) return 0;
  return scalar.op == ScalarOp::mul ? literal : scalar.op == ScalarOp::div ? 1 / literal : 0;
}

// With a batch of 1, a reshape that only moves the batch axis may follow the broadcast of the heads. This
// puts such a reshape first.
void broadcast_last(ViewChain& chain) {
  const size_t count = chain.steps.size();
  if (count < 2 || !std::holds_alternative<ops::Broadcast>(chain.steps[count - 2]) ||
      !std::holds_alternative<ops::Reshape>(chain.steps[count - 1]))
    return;
  const Shape shape = chain.shape();
  ViewChain reordered = chain;
  reordered.steps.resize(count - 2);
  const std::optional<Shape> operand =
      shape_before_reshape(reordered.shape(), std::get<ops::Broadcast>(chain.steps[count - 2]).shape, shape);
  if (!operand) return;
  reordered.append(ops::Reshape{*operand});
  reordered.append(ops::Broadcast{shape});
  chain = reordered;
}

// Takes [batch, length, heads, size]. If each group of `repeats` heads is a broadcast of one head, it returns
// the tensor without the repeats.
std::optional<ViewChain> without_repeats(ViewChain chain, int64_t repeats) {
  Shape shape = chain.shape();
  shape[2] = floor_div(shape[2], repeats);
  chain.append(ops::Reshape{{shape[0], shape[1], shape[2], repeats, shape[3]}});
  ops::Transpose last{ops::identity_order(5)};
  if (!chain.steps.empty() && std::holds_alternative<ops::Transpose>(chain.steps.back())) {
    last = std::get<ops::Transpose>(chain.steps.back());
    chain.steps.pop_back();
  }
  broadcast_last(chain);
  if (chain.steps.empty() || !std::holds_alternative<ops::Broadcast>(chain.steps.back())) return std::nullopt;
  Shape repeated = chain.shape();
  chain.steps.pop_back();
  if (chain.shape()[last.order[3]] != 1) return std::nullopt;
  repeated[last.order[3]] = 1;
  chain.append(ops::Broadcast{repeated});
  chain.append(last);
  chain.append(ops::Reshape{shape});
  return chain;
}

void share_heads(ViewChain& keys, ViewChain& values) {
  const Dim heads = keys.shape()[2];
  for (int64_t repeats = heads.is_constant() ? heads.constant() : 1; repeats > 1; --repeats) {
    if (!heads.is_multiple_of(repeats)) continue;
    const std::optional<ViewChain> shared_keys = without_repeats(keys, repeats),
                                   shared_values = without_repeats(values, repeats);
    if (!shared_keys || !shared_values) continue;
    keys = *shared_keys;
    values = *shared_values;
    return;
  }
}

// An AttentionPattern matches backwards, from the MatMul of the softmax weights and V to the MatMul of Q and
// K.
class AttentionPattern {
 public:
  AttentionPattern(Rewriter& rewriter, const Uses& uses, const Node& result, int64_t largest_head)
      : rewriter_(rewriter),
        uses_(uses),
        result_(result),
        largest_head_(largest_head),
        layers_(result.layers) {}

  Replacement match() {
    const Node* softmax = plain_contraction(&result_) ? find_softmax() : nullptr;
    if (!softmax || !find_path(*softmax, softmax->inputs[0])) return std::nullopt;
    layers_ = joined_layers(softmax->layers, layers_);
    const Node& matmul = *path_.back();
    const Shape scores = rewriter_.shape(matmul.outputs[0]), shape = rewriter_.shape(result_.outputs[0]);
    const bool has_sizes = is_fused_size(rewriter_.shape(matmul.inputs[0]).back()) &&
                           is_fused_size(shape.back()) && scores.back().lower() > 0;
    if (!has_sizes || element_count(leading(scores)) != element_count(leading(shape))) return std::nullopt;
    ViewChain attended(rewriter_, add_attention(matmul));
    attended.append(kSwapHeadsAndLength);
    attended.append(ops::Reshape{shape});
    return attended.add_to(rewriter_);
  }

 private:
  bool is_fused_size(const Dim& size) const {
    return ops::is_head_size(size) && size.constant() <= largest_head_;
  }

  // Returns true for a reshape that changes only the batch axes.
  bool regroups(const Node& node) const {
    const auto* view = node.op.as<ops::View>();
    if (!view || view->steps.size() != 1 || !std::holds_alternative<ops::Reshape>(view->steps[0]))
      return false;
    const Shape before = rewriter_.shape(node.inputs[0]), after = rewriter_.shape(node.outputs[0]);
    return before.size() >= 2 && after.size() >= 2 && with_leading({}, before) == with_leading({}, after);
  }

  // A 16-bit model rounds the weights after a softmax in f32. That cast is dropped, since the op's precision
  // decides the rounding.
  bool only_rounds(const Node& node) const {
    if (ScalarMatch(&node).op != ScalarOp::cast) return false;
    const DType type = program_of(node.op)->code().back().type;
    return type == DType::f16 || type == DType::bf16;
  }

  // Matches select(condition, 0, weights). It records the condition, and steps `weights` back to the operand.
  bool blanks(const Node& node, ValueId& weights) {
    const ScalarMatch guard(&node);
    if (op_.blank != Blank::none || guard.op != ScalarOp::select || guard.args[1].literal != 0) return false;
    const ValueId condition = guard.args[0].value, operand = guard.args[2].value;
    if (condition < 0 || operand < 0 || rewriter_.shape(operand) != rewriter_.shape(weights)) return false;
    if (ScalarMatch(rewriter_, condition).argument_of(ScalarOp::is_nan) == operand) {
      op_.blank = Blank::undefined;
    } else if (rewriter_.shape(condition).back() == 1) {
      op_.blank = Blank::flagged;
      flags_ = condition;
      flagged_ = operand;
    }
    weights = operand;
    return op_.blank != Blank::none;
  }

  const Node* find_softmax() {
    ValueId weights = result_.inputs[0];
    size_t readers = 1;
    while (const Node* node = rewriter_.producer(weights)) {
      if (weights >= uses_.readers.size() || uses_.is_output[weights] ||
          uses_.readers[weights].size() != readers)
        break;
      if (const auto* softmax = node->op.as<ops::Softmax>())
        return !softmax->log && softmax->axis + 1 == rewriter_.shape(weights).size() ? node : nullptr;
      if (regroups(*node) || only_rounds(*node)) {
        weights = node->inputs[0];
        readers = 1;
      } else if (blanks(*node, weights)) {
        readers = op_.blank == Blank::undefined ? 2 : 1;
      } else {
        break;
      }
    }
    return nullptr;
  }

  // Extends the path back from `scores`. Returns false, with the path unchanged, unless it reaches a MatMul.
  bool find_path(const Node& reader, ValueId scores) {
    const Node* node = rewriter_.producer(scores);
    if (!node || !rewriter_.only_read_by(reader, scores) || path_.size() == kLongestPath ||
        compute_type(rewriter_.dtype(scores)) != DType::f32) {
      return false;
    }
    path_.push_back(node);
    if (plain_contraction(node)) return true;
    for (const ValueId operand : node->inputs) {
      const bool maps = node->op.as<ops::Pointwise>() && rewriter_.shape(operand) == rewriter_.shape(scores);
      if ((maps || regroups(*node)) && find_path(*node, operand)) return true;
    }
    path_.pop_back();
    return false;
  }

  // Where the batch and the heads are merged into one axis, the view that produces Q usually shows them
  // apart.
  Shape batch_and_heads(const Node& matmul) {
    const Shape scores = rewriter_.shape(matmul.outputs[0]);
    if (scores.size() == 2) return {1, 1};
    const Shape outer = leading(scores);
    double ignored = 1;
    ViewChain queries = unscaled(matmul.inputs[0], ignored);
    if (outer.size() == 1 && !queries.steps.empty()) {
      queries.steps.pop_back();
      const Shape before = queries.shape();
      if (before.size() == 4 && before[0] * before[1] == outer[0]) return leading(before);
    }
    return {element_count(Shape(outer.begin(), outer.end() - 1)), outer.back()};
  }

  // Returns the operand as it was before any scaling by literals, and multiplies those into `scale`.
  ViewChain unscaled(ValueId operand, double& scale) const {
    ViewChain outer(rewriter_, operand);
    const Node* source = rewriter_.producer(outer.source);
    if (scale_of(source) == 0) return outer;
    scale *= scale_of(source);
    ViewChain chain = unscaled(source->inputs[0], scale);
    for (const ops::ViewStep& step : outer.steps) chain.append(step);
    return chain;
  }

  // Reshapes the chain's leading axes, which broadcast to those of `whole`, to [batch, heads].
  void regroup(ViewChain& chain, ValueId whole) const {
    const Shape shape = chain.shape();
    chain.append(ops::Broadcast{with_leading(leading(rewriter_.shape(whole)), shape)});
    chain.append(ops::Reshape{with_leading(heads_, shape)});
  }

  // Where Q, K and V are slices of one reshaped tensor, each repeats the reshape. That one might need a copy
  // of its own, as when it splits the channels of a channels-last image into heads.
  ViewChain through_shared_reshape(const ViewChain& chain) const {
    ViewChain whole(rewriter_, chain.source);
    if (whole.steps.size() != 1 || !std::holds_alternative<ops::Reshape>(whole.steps[0])) return chain;
    for (const ops::ViewStep& step : chain.steps) whole.append(step);
    whole.layers = joined_layers(whole.layers, chain.layers);
    return whole;
  }

  ViewChain as_qkv(const ViewChain& operand, const Node& matmul, bool transposes) const {
    ViewChain chain = through_shared_reshape(operand);
    regroup(chain, matmul.outputs[0]);
    chain.append(transposes ? ops::Transpose{{0, 3, 1, 2}} : kSwapHeadsAndLength);
    return chain;
  }

  // Prepares a mask, a bias or the flags. The op broadcasts these implicitly, so a final broadcast is
  // dropped.
  ValueId as_score_operand(ValueId value, ValueId whole) const {
    ViewChain chain(rewriter_, value);
    if (element_count(leading(chain.shape())) == 1) {
      chain.append(ops::Reshape{with_leading({1, 1}, chain.shape())});
    } else {
      regroup(chain, whole);
    }
    if (!chain.steps.empty() && std::holds_alternative<ops::Broadcast>(chain.steps.back()))
      chain.steps.pop_back();
    const ValueId operand = chain.add_to(rewriter_);
    std::optional<Tensor> constant = rewriter_.constant(operand);
    if (!constant) return operand;
    // Constant folding, here or in the exporter, may have materialized a broadcast.
    for (int axis = 0; axis < constant->rank(); ++axis) {
      const Tensor period = ops::one_period(*constant, axis);
      if (period.shape()[axis] == 1) constant = period;
    }
    return rewriter_.add_constant(*constant);
  }

  // Builds the `scores` program from the path, and appends the operands that it reads.
  void follow_path(double& scale, std::vector<ValueId>& operands) {
    int score = op_.scores.result();
    for (auto node = path_.rbegin() + 1; node != path_.rend(); ++node) {
      const auto* pointwise = (*node)->op.as<ops::Pointwise>();
      if (!pointwise) continue;
      if (op_.scores.is_identity() && scale_of(*node) != 0) {
        scale *= scale_of(*node);
        continue;
      }
      std::vector<int> arguments;
      for (const ValueId value : (*node)->inputs) {
        const bool is_score = value == node[-1]->outputs[0];
        if (!is_score) operands.push_back(as_score_operand(value, (*node)->outputs[0]));
        const int index = static_cast<int>(operands.size()) - ops::Attention::kContractionOperands;
        arguments.push_back(is_score ? score : op_.scores.input(index, compute_type(rewriter_.dtype(value))));
      }
      score = op_.scores.inline_program(pointwise->program, arguments);
    }
    op_.scores = op_.scores.pruned(score);
  }

  ValueId add_attention(const Node& matmul) {
    heads_ = batch_and_heads(matmul);
    double scale = 1;
    const ViewChain q = as_qkv(unscaled(matmul.inputs[0], scale), matmul, false);
    ViewChain k = as_qkv(unscaled(matmul.inputs[1], scale), matmul, !plain_contraction(&matmul)->transpose_b);
    ViewChain v = as_qkv({rewriter_, result_.inputs[1]}, result_, plain_contraction(&result_)->transpose_b);
    share_heads(k, v);
    std::vector<ValueId> operands = {q.add_to(rewriter_), k.add_to(rewriter_), v.add_to(rewriter_)};
    follow_path(scale, operands);
    if (op_.blank == Blank::flagged) operands.push_back(as_score_operand(flags_, flagged_));
    op_.scale = static_cast<float>(scale);
    for (const Node* node : path_) layers_ = joined_layers(node->layers, layers_);
    return rewriter_.add(op_, operands, layers_);
  }

  Rewriter& rewriter_;
  const Uses& uses_;
  const Node& result_;
  int64_t largest_head_;
  std::vector<std::string> layers_;
  std::vector<const Node*> path_;  // The path runs from the softmax's operand back to the first MatMul.
  Shape heads_;                    // This is [batch, heads].
  ValueId flags_ = -1, flagged_ = -1;
  ops::Attention op_;
};

// Matches attention whose last MatMul is written transposed, as in networks that keep their channels first:
//   matmul(v, transpose(weights))  ->  transpose(matmul(weights, transpose(v)))
Replacement match_transposed(Rewriter& rewriter, const Uses& uses, const Node& node, int64_t largest_head) {
  const ops::MatMul* matmul = plain_contraction(&node);
  if (!matmul || !rewriter.only_read_by(node, node.inputs[1])) return std::nullopt;
  const ops::Transpose swap{
      ops::matrix_transpose_order(static_cast<int>(rewriter.shape(node.inputs[1]).size()))};
  ViewChain weights(rewriter, node.inputs[1]);
  if (!matmul->transpose_b) weights.append(swap);
  if (!weights.steps.empty() || !rewriter.producer_as<ops::Softmax>(weights.source)) return std::nullopt;
  const ValueId upright = rewriter.add(ops::MatMul{true}, {weights.source, node.inputs[0]}, node.layers);
  if (!rewriter.producer(upright)) return std::nullopt;
  const Replacement attended =
      AttentionPattern(rewriter, uses, *rewriter.producer(upright), largest_head).match();
  if (!attended) return std::nullopt;
  ViewChain result(rewriter, *attended);
  result.append(swap);
  return result.add_to(rewriter);
}

}  // namespace

void recognize_attention(Graph& graph, int64_t largest_head) {
  remove_dead_code(graph);
  const Uses uses(graph);
  rewrite(graph, {[&](Rewriter& rewriter, const Node& node) {
            const Replacement attended = AttentionPattern(rewriter, uses, node, largest_head).match();
            return attended ? attended : match_transposed(rewriter, uses, node, largest_head);
          }});
}

}  // namespace kiln::passes
