// This pass brings each product with matrices that are gathered from a constant table, as a mixture of
// experts has, into the one form that tactics take without copying the matrices
// (ops/contraction/grouped_matmul.h):
//   matmul(gather(w, i), x)  ->  transpose(matmul(transpose(x), gather(w, i))) with a transposed B
//   matmul(x, gather(w, i))  ->  matmul(x, gather(transpose(w), i)) with a transposed B

#include "ops/contraction/matmul.h"
#include "ops/movement/gather.h"
#include "ops/movement/order.h"
#include "ops/movement/view.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln::passes {
namespace {

// Returns the Gather that picks this operand's matrices from a constant table for the node alone, or null.
const Node* table_gather(const Rewriter& rewriter, const Node& node, int operand) {
  const ValueId matrices = node.inputs[operand];
  const auto* gather = rewriter.producer_as<ops::Gather>(matrices);
  if (!gather || gather->axis != 0 || !rewriter.only_read_by(node, matrices)) return nullptr;
  const Tensor* table = rewriter.graph().constant(rewriter.producer(matrices)->inputs[0]);
  return table && table->rank() == 3 && is_float(table->dtype()) ? rewriter.producer(matrices) : nullptr;
}

Replacement canonicalize_grouped_matmul(Rewriter& rewriter, const Node& node) {
  const auto* matmul = node.op.as<ops::MatMul>();
  if (!matmul || !matmul->epilogue.is_identity() || node.inputs[0] == node.inputs[1]) return std::nullopt;
  const bool swaps = !table_gather(rewriter, node, 1);
  const Node* picking = table_gather(rewriter, node, swaps ? 0 : 1);
  if (!picking || (swaps && rewriter.constant(node.inputs[1]))) return std::nullopt;
  const std::optional<ops::Check> check = picking->op.as<ops::Gather>()->check;
  if (!swaps && matmul->transpose_b && !check) return std::nullopt;

  const auto transposed = [&](ValueId value, bool is_needed) {
    const ops::Transpose step{ops::matrix_transpose_order(static_cast<int>(rewriter.shape(value).size()))};
    return is_needed ? rewriter.add(ops::View{{step}}, {value}, node.layers) : value;
  };
  const ValueId table = transposed(picking->inputs[0], !swaps && !matmul->transpose_b);
  const ValueId indices =
      check ? rewriter.add(*check, {picking->inputs[1]}, picking->layers) : picking->inputs[1];
  const ValueId rows = transposed(node.inputs[swaps ? 1 : 0], swaps && !matmul->transpose_b);
  const ValueId matrices = rewriter.add(ops::Gather{}, {table, indices}, picking->layers);
  ops::MatMul op = *matmul;
  op.transpose_b = true;
  return transposed(rewriter.add(op, {rows, matrices}, node.layers), swaps);
}

}  // namespace

void canonicalize_grouped_matmuls(Graph& graph) { rewrite(graph, {canonicalize_grouped_matmul}); }

}  // namespace kiln::passes
