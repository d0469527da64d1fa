// This pass chooses the order of execution. The only reader of a value follows its producer directly wherever
// it can, because the builder offers only consecutive nodes to the tactics that fuse several.

#include <algorithm>

#include "ir/control.h"
#include "ops/contraction/dequantize.h"
#include "ops/contraction/matmul.h"
#include "ops/movement/gather.h"
#include "ops/movement/view.h"
#include "ops/reduction/fused_reduce.h"
#include "passes/passes.h"

namespace kiln::passes {
namespace {

// Returns the producers of the node's operands in the order to run them. Those whose results only this node
// reads come last. Among them a MatMul's A is later than the others, and weights that have to be expanded or
// gathered are last of all.
std::vector<int> producers_in_order(const Graph& graph, const Node& node, const Uses& uses) {
  const bool is_matmul = node.op.as<ops::MatMul>() != nullptr;
  const auto rank_of = [&](ValueId value, const Op& producer) {
    if (producer.as<ops::Dequantize>()) return 3;
    if (!uses.has_one_reader(value)) return 0;
    if (is_matmul && value == node.inputs[1] && producer.as<ops::Gather>()) return 3;
    const bool is_table = producer.as<ops::View>() && node.op.as<ops::Gather>() && value == node.inputs[0];
    return is_table || (is_matmul && value == node.inputs[0]) ? 2 : 1;
  };
  std::vector<std::pair<int, int>> ranked;
  for (const ValueId value : node.inputs) {
    const int producer = uses.producer[value];
    if (producer >= 0) ranked.emplace_back(rank_of(value, graph.nodes[producer].op), producer);
  }
  std::ranges::sort(ranked);
  std::vector<int> producers;
  for (const auto& entry : ranked) producers.push_back(entry.second);
  return producers;
}

// A tactic can fuse only adjacent nodes, and a residual sum that has other readers may have been placed well
// before its normalization. So such a sum moves down to it, past nodes that do not read it.
void keep_groups_together(Graph& graph) {
  constexpr int kFarthestMove = 16;
  std::vector<Node>& nodes = graph.nodes;
  for (auto group = nodes.begin(); group != nodes.end(); ++group) {
    if (!group->op.as<ops::FusedReduce>()) continue;
    const ValueId x = group->inputs[0];
    for (auto node = group; node != nodes.begin() && group - node < kFarthestMove;) {
      --node;
      if (has_effect(node->op) || std::ranges::count(node->inputs, x) > 0) break;
      if (node->outputs[0] != x) continue;
      if (node->op.traits().pattern == Pattern::elementwise) std::rotate(node, node + 1, group);
      break;
    }
  }
}

}  // namespace

// The order is a depth-first postorder from the outputs. The stack is explicit because graphs can be very
// deep.
void schedule(Graph& graph) {
  const Uses uses(graph);
  struct Visit {
    int node;
    bool operands_ready;
  };
  std::vector<Visit> stack;
  for (auto output = graph.outputs.rbegin(); output != graph.outputs.rend(); ++output) {
    if (uses.producer[output->value] >= 0) stack.push_back({uses.producer[output->value], false});
  }
  // Nodes with side effects go first, since any other node may need the sizes that they bind.
  const std::vector<ValueId> ordered = effects(graph);
  for (auto effect = ordered.rbegin(); effect != ordered.rend(); ++effect)
    stack.push_back({uses.producer[*effect], false});
  std::vector<bool> placed(graph.nodes.size());
  std::vector<Node> order;
  while (!stack.empty()) {
    const Visit visit = stack.back();
    stack.pop_back();
    if (placed[visit.node]) continue;
    if (visit.operands_ready) {
      placed[visit.node] = true;
      order.push_back(graph.nodes[visit.node]);
      continue;
    }
    stack.push_back({visit.node, true});
    const std::vector<int> producers = producers_in_order(graph, graph.nodes[visit.node], uses);
    for (auto producer = producers.rbegin(); producer != producers.rend(); ++producer) {
      stack.push_back({*producer, false});
    }
  }
  graph.nodes = std::move(order);
  hoist_shared_nodes(graph);
  keep_groups_together(graph);
  for (Node& node : graph.nodes) {
    if (node.op.as<BeginBlock>() || node.op.as<Load>()) node.inputs.clear();
  }
}

}  // namespace kiln::passes
