// This pass makes an encoder skip its padded tokens, as Effective Transformer and FasterTransformer do.
//
// The real tokens of all sequences are packed into the rows of one sequence, whose length a run reads back.
// Layers that treat each token by itself then work on those rows, and self-attention's margins keep each
// token within its own sequence. Any other reader gets the rows back in their places, with zeros for the
// padding.

#include <algorithm>
#include <set>

#include "ir/control.h"
#include "ops/contraction/attention.h"
#include "ops/contraction/dequantize.h"
#include "ops/contraction/matmul.h"
#include "ops/movement/concat.h"
#include "ops/movement/view.h"
#include "ops/pointwise.h"
#include "ops/reduction/fused_reduce.h"
#include "passes/attention/packed_tokens.h"
#include "passes/attention/score_bias.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

constexpr int kQkv = ops::Attention::kContractionOperands;

std::vector<ValueId> mask_operands(const Node& attention) {
  const int end = attention.op.as<ops::Attention>()->end_of_score_operands(attention.inputs.size());
  return {attention.inputs.begin() + kQkv, attention.inputs.begin() + end};
}

// Returns true for an Attention with as many queries as keys, whose mask depends only on the sequence and the
// key.
bool has_padding_mask(const Graph& graph, const Node& node) {
  const auto* op = node.op.as<ops::Attention>();
  if (!op || op->has_band() || op->blank == ops::Attention::Blank::flagged) return false;
  const Shape &q = graph.type(node.inputs[0]).shape, &k = graph.type(node.inputs[1]).shape;
  const std::vector<ValueId> masks = mask_operands(node);
  const std::optional<Bias> bias = bias_of(op->scores);
  const auto is_of_keys = [&](ValueId mask) { return graph.type(mask).shape == Shape{k[0], 1, 1, k[1]}; };
  return q[1] == k[1] && k[1] != 1 && bias && bias->only_adds && !masks.empty() &&
         std::ranges::all_of(masks, is_of_keys);
}

// An EncoderLayers finds the nodes that can work on packed rows.
class EncoderLayers {
 public:
  EncoderLayers(const Graph& graph, const Node& first)
      : graph_(graph),
        uses_(graph),
        first_(first),
        tokens_{graph.type(first.inputs[1]).shape[0], graph.type(first.inputs[1]).shape[1]} {}

  const TokenAxes& tokens() const { return tokens_; }

  // Returns true for an Attention with the first one's mask, whose queries and keys come from the same
  // tokens.
  bool is_self_attention(const Node& node) const {
    if (!has_padding_mask(graph_, node) || mask_operands(node) != mask_operands(first_) ||
        node.op.as<ops::Attention>()->scores != first_.op.as<ops::Attention>()->scores)
      return false;
    const std::set<ValueId> of_queries = sources(node.inputs[0]);
    return std::ranges::any_of(sources(node.inputs[1]),
                               [&](ValueId value) { return of_queries.contains(value); });
  }

  // Returns the nodes that the mask is computed by.
  std::vector<bool> mask_nodes() const {
    std::vector<bool> is_needed(graph_.nodes.size());
    for (std::vector<ValueId> values = mask_operands(first_); !values.empty();) {
      const int producer = uses_.producer[values.back()];
      values.pop_back();
      if (producer < 0 || is_needed[producer]) continue;
      is_needed[producer] = true;
      std::ranges::copy(graph_.nodes[producer].inputs, std::back_inserter(values));
    }
    return is_needed;
  }

  // Those are the self-attentions, the token-wise layers after them, and those that only such nodes read.
  std::vector<bool> packed_nodes() const {
    const std::vector<bool> makes_mask = mask_nodes();
    std::vector<bool> is_packed(graph_.nodes.size()), sees_zeros(graph_.nodes.size());
    const auto reads = [&](const Node& node, const std::vector<bool>& marked) {
      return std::ranges::any_of(node.inputs, [&](ValueId x) -> bool {
        return uses_.producer[x] >= 0 && marked[uses_.producer[x]];
      });
    };
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      const bool attends = is_self_attention(node);
      is_packed[i] = attends || (reads(node, is_packed) && is_token_wise(node));
      sees_zeros[i] = reads(node, sees_zeros) || (!is_packed[i] && reads(node, is_packed));
      if (attends && sees_zeros[i]) {
        fail(
            ErrorKind::unsupported,
            "Padding cannot be skipped, because a layer before the {} mixes tokens without the padding mask.",
            describe(node));
      }
    }
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      const ValueId result = graph_.nodes[i].outputs[0];
      if (!is_packed[i] && !makes_mask[i] && !uses_.is_output[result] && is_token_wise(graph_.nodes[i]))
        is_packed[i] =
            std::ranges::all_of(uses_.readers[result], [&](int reader) -> bool { return is_packed[reader]; });
    }
    return is_packed;
  }

 private:
  // Returns true if each token of the result depends only on the same token of the operands.
  bool is_token_wise(const Node& node) const {
    const Shape& shape = graph_.type(node.outputs[0]).shape;
    const int axes = tokens_.count_in(shape);
    if (axes == 0) return false;
    if (const auto* view = node.op.as<ops::View>())
      return tokens_.packed_view(*view, graph_.type(node.inputs[0]).shape, 1).has_value();
    if (const auto* concat = node.op.as<ops::Concat>()) return concat->axis >= axes;
    if (const auto* fused = node.op.as<ops::FusedReduce>())
      return std::count(fused->extents.begin(), fused->extents.begin() + axes, 1) == axes;
    if (node.op.as<ops::MatMul>()) {
      const ValueId b = node.inputs[1];
      const bool has_weights =
          graph_.constant(b) ||
          (uses_.producer[b] >= 0 && graph_.nodes[uses_.producer[b]].op.as<ops::Dequantize>());
      return has_weights && std::ssize(shape) == axes + 1 && (axes == 1 || graph_.type(b).shape[0] == 1);
    }
    return node.op.as<ops::Pointwise>() != nullptr;
  }

  // Returns the value, and those with all the tokens that it is computed from token by token.
  std::set<ValueId> sources(ValueId value) const {
    std::set<ValueId> found;
    for (std::vector<ValueId> values = {value}; !values.empty();) {
      const ValueId next = values.back();
      values.pop_back();
      const Shape& shape = graph_.type(next).shape;
      if (graph_.constant(next) || tokens_.count_in(shape) == 0 || !found.insert(next).second) continue;
      if (const int producer = uses_.producer[next]; producer >= 0 && is_token_wise(graph_.nodes[producer]))
        std::ranges::copy(graph_.nodes[producer].inputs, std::back_inserter(values));
    }
    return found;
  }

  const Graph& graph_;
  const Uses uses_;
  const Node& first_;
  TokenAxes tokens_;
};

// Adds the node's packed form to the graph.
void add_packed(Graph& graph, PackedTokens& packed, const TokenAxes& tokens, const Node& node) {
  const int axes = tokens.count_in(graph.type(node.outputs[0]).shape);
  Op op = node.op;
  std::vector<ValueId> operands;
  if (const auto* attention = node.op.as<ops::Attention>()) {
    using Blank = ops::Attention::Blank;
    // The margins imply the diagonals, which tell the tuner how few keys a query sees.
    op = ops::Attention{.scale = attention->scale,
                        .blank = attention->blank == Blank::none ? Blank::empty : attention->blank,
                        .precision = attention->precision,
                        .first_diagonal = 1 - tokens.length,
                        .last_diagonal = tokens.length - 1,
                        .has_margins = true};
    for (int i = 0; i < kQkv; ++i) operands.push_back(packed.rows_of(node.inputs[i], 2));
    operands.push_back(packed.margins());
  } else if (const auto* view = node.op.as<ops::View>()) {
    const Shape source = graph.type(node.inputs[0]).shape;
    op = *tokens.packed_view(*view, source, packed.rows());
    operands = {packed.rows_of(node.inputs[0], tokens.count_in(source))};
  } else {
    for (size_t i = 0; i < node.inputs.size(); ++i)
      operands.push_back(node.op.as<ops::MatMul>() && i == 1 ? node.inputs[i]
                                                             : packed.rows_of(node.inputs[i], axes));
  }
  packed.define(node.outputs[0], graph.add_node(op, operands, node.layers), node.layers);
}

}  // namespace

void skip_padding(Graph& graph) {
  if (!effects(graph).empty())
    fail(ErrorKind::unsupported,
         "Padding cannot be skipped in a model with control flow or sizes from data.");
  const Graph padded = graph;
  const auto first = std::ranges::find_if(padded.nodes, [&](const Node& node) {
    return has_padding_mask(padded, node) && EncoderLayers(padded, node).is_self_attention(node);
  });
  if (first == padded.nodes.end()) {
    fail(ErrorKind::unsupported,
         "Padding cannot be skipped, because the model has no self-attention whose only mask is one of "
         "padded keys.");
  }
  const EncoderLayers layers(padded, *first);
  const std::vector<bool> makes_mask = layers.mask_nodes(), is_packed = layers.packed_nodes();
  graph.nodes.clear();
  for (size_t i = 0; i < padded.nodes.size(); ++i) {
    if (makes_mask[i]) graph.nodes.push_back(padded.nodes[i]);
  }
  PackedTokens packed(graph, layers.tokens(), bias_of(first->op.as<ops::Attention>()->scores)->code,
                      mask_operands(*first));
  for (size_t i = 0; i < padded.nodes.size(); ++i) {
    if (is_packed[i]) add_packed(graph, packed, layers.tokens(), padded.nodes[i]);
    if (!is_packed[i] && !makes_mask[i]) graph.nodes.push_back(padded.nodes[i]);
  }
  remove_dead_code(graph);
}

}  // namespace kiln::passes
