// This pass distributes a Concat's readers over its operands, as a detector's decoding head needs. Slices
// that only undo an inner Concat take its operands, and elementwise work moves to where it can become an
// epilogue:
//   concat(concat(a, b, axis=1), concat(c, d, axis=1), axis=2)[:, :size of a]  ->  concat(a, c, axis=2)
//   sigmoid(concat(conv(x), conv(y)))  ->  concat(sigmoid(conv(x)), sigmoid(conv(y)))
// Elementwise work also moves above a Concat that only reorders a tensor's last axis, as in rotary embedding,
// so that it reads the slices where they are:
//   x * c + concat(-x[h:], x[:h]) * s  ->  concat(x[:h] * c[:h] - x[h:] * s[:h], x[h:] * c[h:] + x[:h] *
//   s[h:])

#include <algorithm>

#include "ops/movement/concat.h"
#include "ops/pointwise.h"
#include "passes/analysis/queries.h"
#include "passes/canonicalize/view_chain.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

// A Cut is a range of positions along one axis.
struct Cut {
  int axis;
  Dim start, size;
};

bool is_reshape(const Node& node) {
  const auto* view = node.op.as<ops::View>();
  return view && view->steps.size() == 1 && std::holds_alternative<ops::Reshape>(view->steps[0]);
}

// Returns the cut that the node starts with, if it is a View whose first step slices exactly one axis.
std::optional<Cut> leading_cut(const Graph& graph, const Node& node) {
  const auto* view = node.op.as<ops::View>();
  const auto* slice = view && !view->steps.empty() ? std::get_if<ops::Slice>(view->steps.data()) : nullptr;
  if (!slice) return std::nullopt;
  const Shape& shape = graph.type(node.inputs[0]).shape;
  std::optional<Cut> cut;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (slice->steps[axis] != 1) return std::nullopt;
    if (slice->sizes[axis] == shape[axis]) continue;
    if (cut) return std::nullopt;
    cut = {axis, slice->starts[axis], slice->sizes[axis]};
  }
  return cut;
}

// Builds that part of the value from whole operands of the Concats that produce it. It fails if the part
// would need a slice, or if an inner value has another reader and so would still be built.
Replacement part_of(Rewriter& rewriter, ValueId value, const Cut& cut) {
  const Node* node = rewriter.producer(value);
  const auto* concat = node ? node->op.as<ops::Concat>() : nullptr;
  if (!concat && !(node && is_reshape(*node))) return std::nullopt;
  if (concat && concat->axis == cut.axis) {
    Dim start = 0;
    for (const ValueId operand : node->inputs) {
      const Dim size = rewriter.shape(operand)[cut.axis];
      if (start == cut.start && size == cut.size) return operand;
      start = start + size;
    }
    return std::nullopt;
  }
  Shape shape = rewriter.shape(value);
  const Shape before = rewriter.shape(node->inputs[0]);
  if (!concat && std::ranges::mismatch(shape, before).in1 - shape.begin() <= cut.axis) return std::nullopt;
  std::vector<ValueId> parts;
  for (const ValueId operand : node->inputs) {
    const Replacement part =
        rewriter.only_read_by(*node, operand) ? part_of(rewriter, operand, cut) : std::nullopt;
    if (!part) return std::nullopt;
    parts.push_back(*part);
  }
  shape[cut.axis] = cut.size;
  return rewriter.add(concat ? node->op : Op(ops::View{{ops::Reshape{shape}}}), parts, node->layers);
}

// Returns, for each value, the cuts that its readers start with. There are none if any reader takes all of
// it.
std::vector<std::vector<Cut>> find_cuts(const Graph& graph) {
  const Uses uses(graph);
  std::vector<std::vector<Cut>> cuts(graph.values.size());
  for (ValueId value = 0; value < cuts.size(); ++value) {
    for (const int reader : uses.readers[value]) {
      if (const std::optional<Cut> cut = leading_cut(graph, graph.nodes[reader])) cuts[value].push_back(*cut);
    }
    if (uses.is_output[value] || cuts[value].size() != uses.readers[value].size()) cuts[value].clear();
  }
  return cuts;
}

// An operand can lie inside only one Concat, so either all readers of the old one are rewritten or none.
Replacement take_operands(Rewriter& rewriter, const Node& node, const std::vector<std::vector<Cut>>& cuts) {
  const std::optional<Cut> cut = leading_cut(rewriter.graph(), node);
  if (!cut) return std::nullopt;
  const ValueId whole = node.inputs[0];
  const auto is_whole_operands = [&](const Cut& other) {
    return other.axis == cut->axis && part_of(rewriter, whole, other);
  };
  if (!rewriter.producer_as<ops::Concat>(whole) || whole >= cuts.size() || cuts[whole].empty() ||
      !std::ranges::all_of(cuts[whole], is_whole_operands))
    return std::nullopt;
  const Replacement part = part_of(rewriter, whole, *cut);
  const Steps& steps = node.op.as<ops::View>()->steps;
  if (!part || steps.size() == 1) return part;
  return rewriter.add(ops::View{Steps(steps.begin() + 1, steps.end())}, {*part}, node.layers);
}

// Applies the unary `pointwise` to the contractions that `value` is rearranged from. It fails unless there
// are only such sources, and nothing else reads them.
Replacement applied_to_sources(Rewriter& rewriter, const Node& pointwise, const Node& reader, ValueId value) {
  const Node* node = rewriter.producer(value);
  if (!node || !rewriter.only_read_by(reader, value) || std::ranges::count(reader.inputs, value) > 1)
    return std::nullopt;
  if (is_contraction(node->op)) return rewriter.add(pointwise.op, {value}, pointwise.layers);
  if (!node->op.as<ops::Concat>() && !is_reshape(*node)) return std::nullopt;
  std::vector<ValueId> parts;
  for (const ValueId operand : node->inputs) {
    const Replacement part = applied_to_sources(rewriter, pointwise, *node, operand);
    if (!part) return std::nullopt;
    parts.push_back(*part);
  }
  return rewriter.add(node->op, parts, joined_layers(node->layers, pointwise.layers));
}

Replacement distribute_pointwise(Rewriter& rewriter, const Node& node) {
  if (!node.op.as<ops::Pointwise>() || node.inputs.size() != 1 ||
      rewriter.dtype(node.outputs[0]) != DType::f32 || !rewriter.producer_as<ops::Concat>(node.inputs[0]))
    return std::nullopt;
  return applied_to_sources(rewriter, node, node, node.inputs[0]);
}

// Returns the tensor that the value is a View of, perhaps through a unary Pointwise that only `reader` reads.
std::optional<ValueId> viewed_tensor(const Rewriter& rewriter, const Node& reader, ValueId value) {
  const Node* node = rewriter.producer(value);
  if (node && node->op.as<ops::Pointwise>() && node->inputs.size() == 1 &&
      rewriter.only_read_by(reader, value))
    value = node->inputs[0];
  return rewriter.producer_as<ops::View>(value) ? std::optional(ViewChain(rewriter, value).source)
                                                : std::nullopt;
}

// Returns true for a Concat of two slices of one tensor along the last axis, if both keep vectors aligned.
bool swaps_slices(const Rewriter& rewriter, const Node& node) {
  constexpr int kAlignedElements = 8;
  const auto* concat = node.op.as<ops::Concat>();
  if (!concat || node.inputs.size() != 2 || concat->axis + 1 != std::ssize(rewriter.shape(node.outputs[0])))
    return false;
  const std::optional<ValueId> source = viewed_tensor(rewriter, node, node.inputs[0]);
  return source && source == viewed_tensor(rewriter, node, node.inputs[1]) &&
         std::ranges::all_of(node.inputs, [&](ValueId part) {
           return rewriter.shape(part).back().is_multiple_of(kAlignedElements);
         });
}

Replacement apply_to_slices(Rewriter& rewriter, const Node& node) {
  if (!node.op.as<ops::Pointwise>()) return std::nullopt;
  const Shape shape = rewriter.shape(node.outputs[0]);
  const auto swapped = std::ranges::find_if(node.inputs, [&](ValueId operand) {
    const Node* producer = rewriter.producer(operand);
    return producer && rewriter.shape(operand) == shape && rewriter.only_read_by(node, operand) &&
           swaps_slices(rewriter, *producer);
  });
  if (swapped == node.inputs.end()) return std::nullopt;
  const Node concat = *rewriter.producer(*swapped);
  std::vector<ValueId> parts;
  Dim start = 0;
  for (const ValueId part : concat.inputs) {
    const Dim size = rewriter.shape(part).back();
    std::vector<ValueId> operands;
    for (const ValueId operand : node.inputs) {
      ViewChain chain(rewriter, operand);
      ops::Slice slice{Shape(shape.size()), rewriter.shape(operand), Ints(shape.size(), 1)};
      const bool is_broadcast = slice.sizes.back() == 1;
      slice.starts.back() = start;
      slice.sizes.back() = size;
      if (!is_broadcast) chain.append(slice);
      operands.push_back(operand == *swapped ? part : is_broadcast ? operand : chain.add_to(rewriter));
    }
    parts.push_back(rewriter.add(node.op, operands, node.layers));
    start = start + size;
  }
  return rewriter.add(concat.op, parts, concat.layers);
}

}  // namespace

void split_concatenations(Graph& graph) {
  remove_dead_code(graph);
  const std::vector<std::vector<Cut>> cuts = find_cuts(graph);
  rewrite(graph, {[&](Rewriter& rewriter, const Node& node) { return take_operands(rewriter, node, cuts); }});
  rewrite(graph, {distribute_pointwise});
}

void split_swapped_slices(Graph& graph) { rewrite(graph, {apply_to_slices}); }

}  // namespace kiln::passes
