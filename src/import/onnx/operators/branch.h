#pragma once

#include "import/onnx/call.h"

namespace kiln::onnx {

Items lower_if(Call& call);

}  // namespace kiln::onnx
