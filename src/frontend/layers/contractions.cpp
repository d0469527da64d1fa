#include "frontend/layers/contractions.h"

#include <algorithm>

#include "frontend/layers/elementwise.h"
#include "frontend/layers/grouped_matmul.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/wide_contraction.h"
#include "ops/movement/gather.h"

namespace kiln::frontend {
namespace {

// The operands must have the same rank, which is at least 2.
Expr multiply_matrices(Expr a, Expr b, bool transpose_b) {
  const Dim depth = a.builder().constraints().require_equal(a.dim(-1), b.dim(transpose_b ? -1 : -2),
                                                            "the inner sizes of a matrix product");
  if (depth == 0) {
    const Expr columns = transpose_b ? b : move_axis(b, -1, -2);
    return reduce(unsqueeze(a, {-2}) * unsqueeze(columns, {-3}), Reduction::sum, {-1}, false);
  }
  return contraction(ops::MatMul{transpose_b}, a, b);
}

// Returns true for a constant, or for what a chain of unary nodes makes of one.
bool comes_from_constant(const Graph& graph, ValueId value) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend() && !graph.constant(value); ++node) {
    if (node->outputs[0] != value) continue;
    if (node->inputs.size() != 1) return false;
    value = node->inputs[0];
  }
  return graph.constant(value) != nullptr;
}

// If b gathers a matrix for each matrix of a, from a table that has fewer, this multiplies by groups instead
// of copying each. Otherwise it returns an absent Expr. Constant floats are left to the backends, which group
// the rows themselves (see ops::GroupedMatMul).
Expr multiply_by_gathered(Expr a, Expr b, bool transpose_b) {
  constexpr size_t kLookBack = 64;  // The limit keeps the import of a long model linear.
  GraphBuilder& builder = a.builder();
  const std::span<const Node> nodes = builder.graph().nodes,
                              recent = nodes.last(std::min(nodes.size(), kLookBack));
  const auto producer = std::ranges::find(recent, b.id(), [](const Node& node) { return node.outputs[0]; });
  const auto* picks = producer == recent.end() ? nullptr : producer->op.as<ops::Gather>();
  if (!picks || picks->axis != 0 || picks->check || a.rank() != b.rank()) return {};
  const ValueId indices_id = producer->inputs[1];
  const Expr table(builder, producer->inputs[0], b.dtype()),
      indices(builder, indices_id, builder.graph().type(indices_id).dtype);
  const Shape batch = indices.shape();
  const auto broadcasts = [&](int64_t axis) { return a.dim(axis) == 1 || a.dim(axis) == batch[axis]; };
  if (table.rank() != 3 || table.dim(0).lower() < 1 ||
      element_count(batch).upper() <= 2 * table.dim(0).upper() ||
      !std::ranges::all_of(axis_range(0, indices.rank()), broadcasts)) {
    return {};
  }
  if (compute_type(b.dtype()) == DType::f32 && comes_from_constant(builder.graph(), table.id())) return {};
  const Expr count = size_value(builder, table.dim(0)),
             given = cast(flatten(indices, 0, indices.rank()), DType::i64);
  const RowGroups groups(clip(where(less(given, 0), given + count, given), 0, count - 1), table.dim(0));
  Shape shape = batch;
  shape.insert(shape.end(), {a.dim(-2), a.dim(-1)});
  const Expr tiles = groups.to_tiles(flatten(expand(a, shape), 0, indices.rank()));
  const Expr product = multiply_matrices(flatten(tiles, 1, 3), groups.per_tile(table), transpose_b);
  return split_axis(groups.to_rows(split_axis(product, 1, {tiles.dim(1), tiles.dim(2)})), 0, batch);
}

}  // namespace

Expr contraction(const std::variant<ops::Conv, ops::MatMul>& form, Expr a, Expr b) {
  GraphBuilder& builder = a.builder();
  const DType dtype = compute_type(a.dtype());
  if (compute_type(b.dtype()) != dtype || dtype == DType::boolean) {
    fail(ErrorKind::invalid_model, "A product cannot multiply {} by {}.", to_string(a.dtype()),
         to_string(b.dtype()));
  }
  if (dtype == DType::f32)
    return cast(std::visit([&](const auto& op) { return builder.node(op, {a, b}); }, form), a.dtype());
  // Sums that wrap around have the same low bits in any wider integer type.
  const DType wide = dtype == DType::f64 ? dtype : size_of(dtype) == 8 ? DType::i64 : DType::i32;
  return cast(builder.node(ops::WideContraction{form}, {cast(a, wide), cast(b, wide)}), dtype);
}

Expr matmul(Expr a, Expr b, bool transpose_b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail(ErrorKind::invalid_model, "A matrix product cannot take a scalar.");
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {0}), true), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b, transpose_b), {-2});
  if (const Expr grouped = multiply_by_gathered(a, b, transpose_b)) return grouped;
  const int rank = std::max(a.rank(), b.rank());
  return multiply_matrices(with_rank(a, rank), with_rank(b, rank), transpose_b);
}

Expr fully_connected(Expr x, Expr weights, Expr bias) {
  const Expr sums = matmul(x, weights, true);
  return bias ? sums + along_axis(bias, -1, sums.rank()) : sums;
}

Expr gemm(Expr a, Expr b, Expr c, const GemmOptions& options) {
  if (b.rank() != 2) {
    fail(ErrorKind::invalid_model, "The second factor must be a matrix, but its shape is {}.",
         to_string(b.shape()));
  }
  if (options.transpose_a && a.rank() > 1) a = move_axis(a, -1, -2);
  const bool adds = c && options.beta != 0;
  const bool scales = options.alpha != 1 || (adds && options.beta != 1);
  // Integers are scaled as reals, and truncated once.
  const auto scaled = [&](Expr x, double factor) {
    if (scales && !is_float(x.dtype())) x = cast(x, DType::f64);
    return factor == 1 ? x : x * factor;
  };
  const Expr sums = scaled(matmul(a, b, options.transpose_b), options.alpha);
  return cast(adds ? sums + scaled(c, options.beta) : sums, a.dtype());
}

}  // namespace kiln::frontend
