// The standard plugins are made through their creators, so their parameter structs are not provided.
#pragma once

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {
namespace plugin {}
}  // namespace nvinfer1
