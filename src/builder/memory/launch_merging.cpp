#include "builder/memory/launch_merging.h"

#include <algorithm>

#include "builder/tactic/storage.h"
#include "ir/control.h"

namespace kiln {
namespace {

// A GPU moves this many bytes in about the time of a launch. The merged kernel is not tuned part by part, so
// larger nodes keep their own launches.
constexpr double kMostBytes = 4 << 20;
// A node moves up past at most kFarthestMove others, since its result is then live for longer.
constexpr int kMostParts = 8, kFarthestMove = 8;

bool is_small_and_elementwise(const Problem& problem) {
  const auto is_elementwise = [](const Node& node) {
    return node.op.traits().pattern == Pattern::elementwise;
  };
  return std::ranges::all_of(problem.graph.nodes, is_elementwise) && !has_blocks(problem) &&
         problem.traffic_bytes() <= kMostBytes;
}

bool reads_result_of(const BufferizedNode& reader, const BufferizedNode& writer) {
  for (const GraphIO& input : reader.problem.graph.inputs) {
    for (const GraphIO& output : writer.problem.graph.outputs) {
      if (reader.buffers[input.value] == writer.buffers[output.value]) return true;
    }
  }
  return false;
}

BufferizedNode merged(BufferizedNode both, const BufferizedNode& added) {
  Graph& graph = both.problem.graph;
  const Graph& other = added.problem.graph;
  const auto shift = static_cast<ValueId>(graph.values.size());
  const auto append = [](auto& list, const auto& more) { list.insert(list.end(), more.begin(), more.end()); };
  append(graph.values, other.values);
  append(both.problem.layouts, added.problem.layouts);
  append(both.buffers, added.buffers);
  for (const GraphIO& input : other.inputs) graph.inputs.push_back({input.name, input.value + shift});
  for (const GraphIO& output : other.outputs) graph.outputs.push_back({output.name, output.value + shift});
  for (Node node : other.nodes) {
    for (ValueId& value : node.inputs) value += shift;
    for (ValueId& value : node.outputs) value += shift;
    graph.nodes.push_back(std::move(node));
  }
  both.winner = nullptr;
  return both;
}

// Returns false if no earlier node can take this one.
bool merge_into_earlier(std::vector<BufferizedNode>& earlier, const BufferizedNode& node,
                        const Backend& backend) {
  if (!is_small_and_elementwise(node.problem)) return false;
  for (int distance = 1; distance <= std::min<int64_t>(kFarthestMove, std::ssize(earlier)); ++distance) {
    BufferizedNode& other = earlier.end()[-distance];
    if (is_for_runtime(other.problem.node().op) || reads_result_of(node, other) ||
        reads_result_of(other, node))
      return false;
    if (other.problem.graph.nodes.size() >= kMostParts || !is_small_and_elementwise(other.problem)) continue;
    BufferizedNode both = merged(other, node);
    const auto takes_it = [&](const Tactic& tactic) {
      return tactic.general && !tactic.candidates(both.problem).empty();
    };
    if (std::ranges::none_of(backend.tactics, takes_it)) return false;
    other = std::move(both);
    return true;
  }
  return false;
}

}  // namespace

// Outside variables each element is written once, so two nodes that write to one buffer are independent.
std::vector<BufferizedNode> merge_small_launches(std::vector<BufferizedNode> nodes, const Graph& graph,
                                                 const Backend& backend) {
  const auto uses_variable = [](const Node& node) { return node.op.traits().effect == Effect::variable; };
  if (backend.target.kind == DeviceKind::cpu || std::ranges::any_of(graph.nodes, uses_variable)) return nodes;
  std::vector<BufferizedNode> result;
  for (BufferizedNode& node : nodes) {
    if (!merge_into_earlier(result, node, backend)) result.push_back(std::move(node));
  }
  return result;
}

}  // namespace kiln
