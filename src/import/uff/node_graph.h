#pragma once

#include "import/uff/graph_file.h"

namespace kiln::uff {

using Nodes = std::vector<const NodeRecord*>;

// How a file's nodes connect. They are stored in no particular order.
class NodeGraph {
 public:
  explicit NodeGraph(std::string_view content);
  NodeGraph(const NodeGraph&) = delete;

  Nodes all() const;
  // The node that one of `reader`'s inputs names.
  const NodeRecord* source(const NodeRecord& reader, std::string_view id) const;
  // The marked nodes. Without any mark, those that nothing reads.
  Nodes find_outputs() const;
  // Each comes after the nodes that it reads.
  Nodes needed_in_order(const Nodes& outputs) const;

 private:
  std::vector<NodeRecord> nodes_;
  std::map<std::string_view, const NodeRecord*> by_id_;
};

}  // namespace kiln::uff
