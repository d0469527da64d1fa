// These passes deal with 2:4 structured sparsity (see sparsity.h). The tuner takes layers that differ only in
// their weights for one problem, so the pattern must be an attribute of the op before a tactic may rely on
// it.

#include "ops/arrays.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "ops/contraction/sparsity.h"
#include "passes/analysis/queries.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

// With fewer channels, nearly all of a sparse instruction's K would be padding.
constexpr int64_t kFewestSparseChannels = 16;

// Returns the K axis of the node's weights, if they are one constant matrix or the filters of an ungrouped
// convolution. Only those have sparse kernels.
std::optional<int> sparsity_axis(const Graph& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  const auto* matmul = node.op.as<ops::MatMul>();
  const Tensor* weights = conv || matmul ? graph.constant(node.inputs[1]) : nullptr;
  if (!weights || weights->size() == 0) return std::nullopt;
  const int rank = weights->rank(), axis = conv ? 1 : rank - (matmul->transpose_b ? 1 : 2);
  const int64_t matrices = conv ? conv->groups : ops::count_between(weights->shape(), 0, rank - 2);
  if (matrices != 1 || weights->shape()[axis] < kFewestSparseChannels) return std::nullopt;
  return axis;
}

template <class Contraction>
void mark_as_sparse(Node& node) {
  if (!node.op.as<Contraction>()) return;
  Contraction marked = *node.op.as<Contraction>();
  marked.has_sparse_weights = true;
  node.op = marked;
}

}  // namespace

void prune_weights(Graph& graph) {
  for (Node& node : graph.nodes) {
    const std::optional<int> axis = sparsity_axis(graph, node);
    if (!axis) continue;
    // Another node may read the same constant in another way, so the pruned weights are a new one.
    const Tensor weights = *graph.constant(node.inputs[1]);
    node.inputs[1] =
        graph.add_constant(ops::pruned_to_sparse_pattern(weights, *axis).converted(weights.dtype()));
  }
  remove_dead_code(graph);
}

void mark_sparse_weights(Graph& graph) {
  for (Node& node : graph.nodes) {
    const std::optional<int> axis = sparsity_axis(graph, node);
    // The tensor cores' sparse TF32 has another pattern, 1:2.
    if (!axis || precision_of(node.op) == Precision::fp32 || precision_of(node.op) == Precision::tf32 ||
        !ops::has_sparse_pattern(*graph.constant(node.inputs[1]), *axis))
      continue;
    mark_as_sparse<ops::Conv>(node);
    mark_as_sparse<ops::MatMul>(node);
  }
}

}  // namespace kiln::passes
