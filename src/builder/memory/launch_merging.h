#pragma once

#include "builder/memory/bufferize.h"

namespace kiln {

// Merges small elementwise nodes that lie close together and do not depend on each other into one problem, if
// the backend has a kernel for it. Each of them would cost a launch, which takes longer than its work. The
// rotary embeddings of the queries and the keys, and the appends to a cache, thus become one step.
//
// Like a copy, a merged node has no winner yet. `graph` is the one that was bufferized.
std::vector<BufferizedNode> merge_small_launches(std::vector<BufferizedNode> nodes, const Graph& graph,
                                                 const Backend& backend);

}  // namespace kiln
