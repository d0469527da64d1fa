// This pass is common subexpression elimination. Nodes with the same op, attributes, operands and result type
// are replaced by the first of them.

#include <unordered_map>

#include "ir/control.h"
#include "ops/contraction/dequantize.h"
#include "ops/movement/gather.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln::passes {
namespace {

// Exporters repeat a small constant for each use, so those are compared by content. Larger ones, such as
// weights, are compared by identity. Each layer also brings its own table of positions, which is i64.
constexpr size_t kLargestComparedBytes = 256, kLargestComparedTable = size_t{1} << 20;

std::string computation_key(const Graph& graph, const Node& node) {
  std::string key =
      fmt::format("{} {} {}", to_string(graph.type(node.outputs[0])), node.op.name(), node.op.attributes());
  for (const ValueId value : node.inputs) {
    const Tensor* tensor = graph.constant(value);
    if (tensor && tensor->bytes().size() <=
                      (tensor->dtype() == DType::i64 ? kLargestComparedTable : kLargestComparedBytes)) {
      key.append("|").append(to_string(graph.type(value))).append(tensor->bytes().text());
    } else {
      key += fmt::format("|%{}", value);
    }
  }
  return key;
}

}  // namespace

void merge_common_subexpressions(Graph& graph) {
  std::unordered_map<std::string, ValueId> first_results;
  // Checks are merged only within a block. A node that two blocks share is hoisted in front of them, where a
  // check would run even if neither block does.
  std::unordered_map<ValueId, int> blocks_of_checks;
  const std::vector<int> blocks = enclosing_blocks(graph);
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (ops::check_of(graph.nodes[i].op)) blocks_of_checks[graph.nodes[i].outputs[0]] = blocks[i];
  }
  rewrite(graph, {[&](Rewriter& rewriter, const Node& node) {
            // Each MatMul keeps its own, so that it can fuse with it.
            if (node.op.as<ops::Dequantize>()) return Replacement();
            const ValueId result = node.outputs[0];
            std::string key = computation_key(rewriter.graph(), node);
            if (ops::check_of(node.op)) key += fmt::format("|block {}", blocks_of_checks.at(result));
            const ValueId first = first_results.emplace(std::move(key), result).first->second;
            return first == result ? Replacement() : first;
          }});
}

}  // namespace kiln::passes
