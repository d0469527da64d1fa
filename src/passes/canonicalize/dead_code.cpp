// This pass removes the nodes that neither an output nor a side effect depends on, and frees the data of
// unused constants.

#include <algorithm>

#include "ir/control.h"
#include "passes/passes.h"

namespace kiln::passes {

void remove_dead_code(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId value) -> bool { return needed[value]; });
  };
  for (const GraphIO& output : graph.outputs) needed[output.value] = true;
  for (const ValueId effect : effects(graph)) needed[effect] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_needed(*node)) continue;
    // A block lists the outer values that its nodes read, and some of those nodes may be dead.
    if (node->op.as<BeginBlock>()) std::erase_if(node->inputs, [&](ValueId value) { return !needed[value]; });
    for (const ValueId value : node->inputs) needed[value] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return !is_needed(node); });
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (!needed[value]) graph.values[value].constant.reset();
  }
}

}  // namespace kiln::passes
