#include "ops/contraction/grouped_matmul.h"

#include <algorithm>

#include "ops/contraction/matmul.h"
#include "ops/movement/gather.h"
#include "ops/movement/view.h"

namespace kiln::ops {

int GroupedMatMul::length(std::span<const Node> nodes) {
  const int table_nodes = !nodes.empty() && nodes[0].op.as<Dequantize>() ? 2 : 0;
  if (std::ssize(nodes) < table_nodes + 2) return 0;
  const Node &picking = nodes[table_nodes], &product = nodes[table_nodes + 1];
  const auto* gather = picking.op.as<Gather>();
  const auto* matmul = product.op.as<MatMul>();
  if (!gather || gather->axis != 0 || gather->check || !matmul || !matmul->transpose_b ||
      product.inputs[1] != picking.outputs[0] || std::ranges::count(product.inputs, picking.outputs[0]) != 1)
    return 0;
  const bool reads_table =
      table_nodes == 0 || (is_reshape(nodes[1].op) && nodes[1].inputs == nodes[0].outputs &&
                           picking.inputs[0] == nodes[1].outputs[0]);
  return reads_table ? table_nodes + 2 : 0;
}

std::optional<GroupedMatMul> GroupedMatMul::of(const Graph& graph, int first) {
  const auto nodes = std::span(graph.nodes).subspan(first);
  if (length(nodes) != std::ssize(nodes)) return std::nullopt;
  for (const Node& node : nodes.first(nodes.size() - 1)) {
    if (std::ranges::count(graph.outputs, node.outputs[0], &GraphIO::value) > 0) return std::nullopt;
  }
  const Node& picking = nodes.end()[-2];
  const TensorType& table = graph.type(picking.inputs[0]);
  const Precision precision = nodes.back().op.traits().precision;
  if (table.rank() != 3 || !graph.constant(nodes[0].inputs[0]) || element_count(table.shape) == 0 ||
      precision == Precision::int8 || precision == Precision::fp8)
    return std::nullopt;
  GroupedMatMul grouped{nodes[0].inputs[0], picking.inputs[1], table.shape[0].constant()};
  if (const auto* packing = nodes[0].op.as<Dequantize>()) {
    if (!is_packed_table(packing->format, table.shape)) return std::nullopt;
    grouped.format = packing->format;
  }
  return grouped;
}

Layout GroupedMatMul::indices_per_row(Layout indices) {
  indices.shape.insert(indices.shape.end(), {1, 1});
  indices.strides.insert(indices.strides.end(), {0, 0});
  return indices;
}

bool is_packed_table(const WeightFormat& format, const Shape& table) {
  return table.size() == 3 && table[0] * table[1] == format.columns && table[2] == format.k &&
         table[1].is_multiple_of(WeightFormat::kPanel);
}

ValueId add_packed_table(Graph& graph, Dequantize op, ValueId packed, const Shape& table,
                         const std::vector<std::string>& layers) {
  op.rank = 2;
  return graph.add_node(View{{Reshape{table}}}, {graph.add_node(op, {packed}, layers)}, layers);
}

}  // namespace kiln::ops
