#pragma once

#include <vector>

#include "import/onnx/proto.h"

namespace kiln::onnx {

// Its inputs, and what its subgraphs read from around them.
Names reads_of(const NodeProto& node);

// The nodes that the graph's outputs need, each after those that it reads and otherwise in the file's order.
// Throws `invalid_model` for a cycle, or a name that two nodes write.
std::vector<const NodeProto*> needed_in_order(const GraphProto& graph);

// What people call the node: its name, else that of its first output.
std::string_view display_name(const NodeProto& node);

}  // namespace kiln::onnx
