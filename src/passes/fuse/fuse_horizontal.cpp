// This pass merges MatMuls that multiply the same operand by constant matrices, such as the Q, K and V
// projections, into one wider GEMM:
//   matmul(x, w1), matmul(x, w2)  ->  two slices of matmul(x, concat(w1, w2))
// Packed matrices of one format merge too, since their panels only need to follow each other.

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "ops/arrays.h"
#include "ops/contraction/dequantize.h"
#include "ops/contraction/matmul.h"
#include "ops/movement/view.h"
#include "passes/analysis/queries.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln::passes {
namespace {

// Slices that start on multiples of this many columns are aligned for any float type.
constexpr int64_t kColumnMultiple = 16;

Program add_bias() {
  Program program;
  const int accumulator = program.input(0, DType::f32);
  program.apply(ScalarOp::add, {accumulator, program.input(1, DType::f32)});
  return program;
}

// A Projection is a MatMul by one constant matrix, whose epilogue at most adds a constant bias and rounds.
struct Projection {
  Node node;
  Tensor weights;
  std::optional<ops::Dequantize> packing;

  const ops::MatMul& op() const { return *node.op.as<ops::MatMul>(); }
  bool has_bias() const { return node.inputs.size() > kContractionOperands; }

  // Projections merge if their keys are equal. Where nothing is rounded, a missing bias counts as zeros.
  std::tuple<ValueId, bool, std::string> key() const {
    const std::string epilogue = to_string(op().epilogue);
    std::string kind = op().epilogue.is_identity() || epilogue == to_string(add_bias()) ? "" : epilogue;
    if (packing) {
      WeightFormat format = packing->format;
      format.columns = 0;
      kind += to_string(format);
    }
    return {node.inputs[0], op().transpose_b, kind};
  }
};

bool only_adds_and_rounds(const Program& epilogue) {
  return std::ranges::all_of(epilogue.code(), [](const Instruction& instruction) {
    const ScalarOp op = instruction.op;
    return (op == ScalarOp::input || op == ScalarOp::add || op == ScalarOp::cast) &&
           compute_type(instruction.type) == DType::f32 && instruction.type != DType::f8;
  });
}

std::optional<Projection> as_projection(const Graph& graph, const Uses& uses, const Node& node) {
  const auto* matmul = node.op.as<ops::MatMul>();
  if (!matmul || uses.is_output[node.outputs[0]] || !only_adds_and_rounds(matmul->epilogue)) return {};
  const Dim columns = graph.type(node.outputs[0]).shape.back();
  if (!columns.is_multiple_of(kColumnMultiple)) return {};
  if (node.inputs.size() > kContractionOperands) {
    const Tensor* bias = graph.constant(node.inputs.back());
    if (node.inputs.size() > kContractionOperands + 1 || !bias || columns != bias->size() ||
        columns != bias->shape().back())
      return {};
  }
  if (const int producer = uses.producer[node.inputs[1]]; producer >= 0) {
    const auto* packing = graph.nodes[producer].op.as<ops::Dequantize>();
    if (!packing || !matmul->transpose_b) return {};
    return Projection{node, *graph.constant(graph.nodes[producer].inputs[0]), *packing};
  }
  const Tensor* weights = graph.constant(node.inputs[1]);
  if (!weights || !is_float(weights->dtype()) ||
      ops::count_between(weights->shape(), 0, weights->rank() - 2) != 1)
    return {};
  return Projection{node, *weights};
}

ValueId add_merged_weights(Graph& graph, const std::vector<Projection>& siblings,
                           const std::vector<std::string>& layers) {
  std::optional<ops::Dequantize> packing = siblings[0].packing;
  std::vector<Tensor> weights;
  for (const Projection& sibling : siblings) {
    weights.push_back(packing ? sibling.weights : sibling.weights.converted(DType::f32));
    if (!packing || !sibling.packing || weights.size() == 1) continue;
    packing->format.columns += sibling.packing->format.columns;
    packing->largest = std::max(packing->largest, sibling.packing->largest);
  }
  if (packing) return graph.add_node(*packing, {graph.add_constant(ops::joined(weights, 0))}, layers);
  return graph.add_constant(ops::joined(weights, weights[0].rank() - (siblings[0].op().transpose_b ? 2 : 1)));
}

ValueId add_merged(Graph& graph, const std::vector<Projection>& siblings) {
  ops::MatMul op = siblings[0].op();
  const int rank = graph.type(siblings[0].node.outputs[0]).rank();
  std::vector<Tensor> biases;
  std::vector<std::string> layers;
  for (const Projection& sibling : siblings) {
    Ints row(rank, 1);
    row.back() = graph.type(sibling.node.outputs[0]).shape.back().constant();
    biases.push_back(sibling.has_bias() ? graph.constant(sibling.node.inputs.back())->converted(DType::f32)
                                        : Tensor(DType::f32, row));
    if (sibling.has_bias()) op.epilogue = sibling.op().epilogue;
    layers = joined_layers(layers, sibling.node.layers);
  }
  std::vector<ValueId> operands = {siblings[0].node.inputs[0], add_merged_weights(graph, siblings, layers)};
  if (std::ranges::any_of(siblings, &Projection::has_bias))
    operands.push_back(graph.add_constant(ops::joined(biases, rank - 1)));
  return graph.add_node(op, operands, layers);
}

// Appends the merged MatMul, and a slice of it for each sibling's result.
void replace_siblings(Graph& graph, const std::vector<Projection>& siblings) {
  const ValueId merged = add_merged(graph, siblings);
  Shape starts(graph.type(merged).rank());
  for (const Projection& sibling : siblings) {
    const Node& node = sibling.node;
    TensorType& type = graph.values[node.outputs[0]].type;
    type.dtype = DType::f32;
    const ops::View slice{{ops::Slice{starts, type.shape, Ints(starts.size(), 1)}}};
    graph.nodes.push_back({slice, {merged}, node.outputs, node.layers});
    starts.back() = starts.back() + type.shape.back();
  }
}

}  // namespace

void fuse_horizontal(Graph& graph) {
  const Uses uses(graph);
  std::map<std::tuple<ValueId, bool, std::string>, std::vector<Projection>> families;
  std::map<ValueId, std::vector<Projection>*> family_of;  // The keys are the projections' results.
  for (const Node& node : graph.nodes) {
    const std::optional<Projection> projection = as_projection(graph, uses, node);
    if (projection) (family_of[node.outputs[0]] = &families[projection->key()])->push_back(*projection);
  }
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto family = family_of.find(node.outputs[0]);
    if (family == family_of.end() || family->second->size() <= 1) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    std::vector<Projection>& siblings = *family->second;
    if (siblings[0].node.outputs != node.outputs) continue;
    if (graph.rewrites.is_spent()) {
      siblings.clear();
      graph.nodes.push_back(std::move(node));
    } else {
      graph.rewrites.spend_on(node);
      replace_siblings(graph, siblings);
    }
  }
  remove_dead_code(graph);
}

}  // namespace kiln::passes
