#pragma once

#include "import/uff/graph_file.h"

namespace kiln::uff {

using Nodes = std::vector<const NodeRecord*>;

// The k of a reference "node:k", which names one of a plugin's outputs.
std::optional<size_t> output_index(const NodeRecord& source, std::string_view id);

// How a file's nodes connect. They are stored in no particular order.
class NodeGraph {
 public:
  explicit NodeGraph(std::string_view content);
  NodeGraph(const NodeGraph&) = delete;

  Nodes all() const;
  // The node that one of `reader`'s inputs names.
  const NodeRecord* source(const NodeRecord& reader, std::string_view id) const;
  // The named nodes, where a mark stands for what it marks. Without names, the marked ones. Without any mark
  // either, those that nothing reads.
  Nodes find_outputs(const std::vector<std::string>& names = {}) const;
  // Each comes after the nodes that it reads.
  Nodes needed_in_order(const Nodes& outputs) const;

 private:
  const NodeRecord* named_output(const std::string& name) const;

  std::vector<NodeRecord> nodes_;
  std::map<std::string_view, const NodeRecord*> by_id_;
};

}  // namespace kiln::uff
