// This pass removes whatever lies between packed weights and the MatMul that reads them:
//   matmul(x, cast(transpose(dequantize(w))))  ->  matmul(x, dequantize(w)) with a transposed B
// It also keeps a table of packed matrices from which a MatMul's B is gathered (see ops::GroupedMatMul).

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/evaluate.h"
#include "ops/contraction/dequantize.h"
#include "ops/contraction/grouped_matmul.h"
#include "ops/contraction/matmul.h"
#include "ops/movement/gather.h"
#include "ops/movement/view.h"
#include "ops/pointwise.h"
#include "passes/passes.h"
#include "passes/quantize/packed_weights.h"
#include "support/os/paging.h"

namespace kiln::passes {
namespace {

// Rounding weights of a few bits to a 16-bit float changes them far less than their quantization did.
bool only_rounds_floats(const Graph& graph, const Node& node) {
  const auto* pointwise = node.op.as<ops::Pointwise>();
  return pointwise && node.inputs.size() == 1 && graph.type(node.outputs[0]).dtype != DType::f8 &&
         std::ranges::all_of(pointwise->program.code(), [](const Instruction& instruction) {
           const DType type = instruction.type;
           return (instruction.op == ScalarOp::input || instruction.op == ScalarOp::cast) &&
                  (type == DType::f32 || type == DType::f16 || type == DType::bf16);
         });
}

// Describes a value as strides over the result of a Dequantize.
struct WeightView {
  ops::Dequantize op;
  ValueId packed;
  std::vector<std::string> layers;
  Layout layout;

  // Returns true if the value is the whole matrix, with K where that MatMul expects it.
  bool is_b_of(const ops::MatMul& matmul) const {
    const int k_axis = layout.rank() - (matmul.transpose_b ? 1 : 2);
    const int column_axis = layout.rank() - (matmul.transpose_b ? 2 : 1);
    const auto spans = [&](int axis, int64_t size, int64_t stride) {
      return layout.shape[axis] == size && (size == 1 || layout.strides[axis] == stride);
    };
    return layout.offset == 0 && element_count(layout.shape) == op.format.columns * op.format.k &&
           spans(k_axis, op.format.k, 1) && spans(column_axis, op.format.columns, op.format.k);
  }

  bool is_table() const {
    return ops::is_packed_table(op.format, layout.shape) &&
           layout == dense_layout(layout.dtype, layout.shape, Format::linear);
  }
};
using WeightViews = std::map<ValueId, WeightView>;

std::optional<WeightView> weight_view(const Graph& graph, const Node& node, const WeightViews& views) {
  if (const auto* op = node.op.as<ops::Dequantize>()) {
    const Shape& shape = graph.type(node.outputs[0]).shape;
    return WeightView{
        *op, node.inputs[0], node.layers, {DType::f32, shape, to_shape(row_major_strides(constants(shape)))}};
  }
  const auto found = node.inputs.empty() ? views.end() : views.find(node.inputs[0]);
  if (found == views.end()) return {};
  if (only_rounds_floats(graph, node)) return found->second;
  const auto* view = node.op.as<ops::View>();
  if (!view) return {};
  WeightView result = found->second;
  for (const ops::ViewStep& step : view->steps) {
    const std::optional<Layout> next = ops::layout_after(step, result.layout);
    if (!next) return {};
    result.layout = *next;
  }
  return result;
}

// Turns each Dequantize that is not among `kept` into a constant.
void expand_except(Graph& graph, const std::set<ValueId>& kept) {
  remove_dead_code(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op.as<ops::Dequantize>() && !kept.contains(node.outputs[0])) {
      graph.values[node.outputs[0]].constant =
          paged_out(evaluate(graph, node, std::span(graph.constant(node.inputs[0]), 1), {}).front());
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace

void attach_packed_weights(Graph& graph) {
  WeightViews views;
  std::map<ValueId, Node> picks;  // These Gathers pick matrices from a packed table.
  std::set<ValueId> attached;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (auto view = weight_view(graph, node, views)) views.emplace(node.outputs[0], std::move(*view));
    const auto* matmul = node.op.as<ops::MatMul>();
    const auto b = matmul ? views.find(node.inputs[1]) : views.end();
    if (matmul && b != views.end() && b->second.is_b_of(*matmul)) {
      ops::Dequantize weights = b->second.op;
      weights.rank = b->second.layout.rank();
      node.inputs[1] = graph.add_node(weights, {b->second.packed}, b->second.layers);
      attached.insert(node.inputs[1]);
      ops::MatMul transposed = *matmul;
      transposed.transpose_b = true;
      node.op = transposed;
    }
    const auto* gather = node.op.as<ops::Gather>();
    if (gather && gather->axis == 0 && views.contains(node.inputs[0]) && views.at(node.inputs[0]).is_table())
      picks.emplace(node.outputs[0], node);
    if (matmul && b == views.end() && matmul->transpose_b && picks.contains(node.inputs[1])) {
      const Node& pick = picks.at(node.inputs[1]);
      const WeightView& source = views.at(pick.inputs[0]);
      const ValueId table =
          ops::add_packed_table(graph, source.op, source.packed, source.layout.shape, source.layers);
      attached.insert(graph.nodes.back().inputs[0]);
      node.inputs[1] = graph.add_node(pick.op, {table, pick.inputs[1]}, pick.layers);
    }
    graph.nodes.push_back(std::move(node));
  }
  if (!views.empty()) expand_except(graph, attached);
}

void expand_packed_weights(Graph& graph) { expand_except(graph, {}); }

}  // namespace kiln::passes
