#pragma once

#include <kiln/kiln.h>

#include "precision/request.h"

namespace kiln::api {

// What the options ask about precision. The result refers to the graph.
precision::Request to_request(const kiln_build_options& given, const Graph& graph);

Tensor to_tensor(const kiln_array& array);  // A copy.

}  // namespace kiln::api
