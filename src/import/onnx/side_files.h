#pragma once

#include <string>

#include "core/bytes.h"

namespace kiln::onnx {

// The path of the file that `model`, which lies in `folder`, calls `location`. Throws if it is missing, or if
// it lies outside the model's folder, by its name or by a link.
std::string side_file_path(const Bytes& model, const std::string& folder, const std::string& location);

}  // namespace kiln::onnx
