#include <unordered_map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace kiln::passes {
namespace {

// Exporters repeat small constants for each use, so those are compared by content. Weights are not.
constexpr size_t kLargestComparedBytes = 256;

std::string computation_key(const Graph& graph, const Node& node) {
  std::string key =
      fmt::format("{} {} {}", to_string(graph.type(node.outputs[0])), node.op.name(), node.op.attributes());
  for (const ValueId value : node.inputs) {
    const Tensor* tensor = graph.constant(value);
    if (tensor && tensor->bytes().size() <= kLargestComparedBytes) {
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
  rewrite(graph, {[&](Rewriter& rewriter, const Node& node) {
            const ValueId result = node.outputs[0];
            const ValueId first =
                first_results.emplace(computation_key(rewriter.graph(), node), result).first->second;
            return first == result ? Replacement() : first;
          }});
}

}  // namespace kiln::passes
