#pragma once

#include "network/definition.h"

namespace kiln::tensorrt {

// The network as an imported model, which is what Kiln can refit. Throws unless it is an ONNX model as it was
// parsed, or was defined layer by layer without plugins.
Network import_for_refit(const Definition& network, const RangesOf& ranges_of);

}  // namespace kiln::tensorrt
