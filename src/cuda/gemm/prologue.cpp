#include "cuda/gemm/prologue.h"

#include <algorithm>

#include "ops/pointwise.h"
#include "passes/analysis/queries.h"

namespace kiln::cuda {

int pointwise_then_contraction(std::span<const Node> nodes) {
  const bool matches = nodes.size() >= 2 && nodes[0].op.as<ops::Pointwise>() &&
                       passes::is_contraction(nodes[1].op) && nodes[1].inputs[0] == nodes[0].outputs[0];
  return matches ? 2 : 0;
}

std::optional<Prologue> Prologue::of(const Problem& problem) {
  const Graph& graph = problem.graph;
  if (graph.nodes.size() != 2 || graph.outputs.size() != 1 || !pointwise_then_contraction(graph.nodes))
    return std::nullopt;
  const Node& pointwise = graph.nodes[0];
  const TensorType& a = graph.type(pointwise.outputs[0]);
  const auto is_large = [&](ValueId value) { return graph.type(value).shape == a.shape; };
  const auto is_narrow = [](DType dtype) { return dtype == DType::i8 || compute_type(dtype) != dtype; };
  if (!is_narrow(a.dtype) || std::ranges::count_if(pointwise.inputs, is_large) != 1 ||
      std::ranges::count(graph.nodes[1].inputs, pointwise.outputs[0]) != 1)
    return std::nullopt;
  const ValueId x = *std::ranges::find_if(pointwise.inputs, is_large);
  if (graph.constant(x) || !is_narrow(graph.type(x).dtype)) return std::nullopt;

  Prologue prologue{pointwise, problem, passes::channel_axis(graph, graph.nodes[1]), a.dtype};
  std::vector<Node>& nodes = prologue.contraction.graph.nodes;
  nodes.erase(nodes.begin());
  nodes[0].inputs[0] = x;
  prologue.instructions = prologue.code().instructions();
  return prologue;
}

void write_prologue(KernelWriter& kernel, const Prologue* prologue) {
  kernel.constants({{"kHasPrologue", prologue != nullptr}});
  if (prologue) return prologue->code().write(kernel, 1);
  kernel.constants({{"kPrologueColumnOperands", 0}});
}

}  // namespace kiln::cuda
