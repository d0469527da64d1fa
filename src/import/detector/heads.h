#pragma once

#include "compose/boxes.h"
#include "import/detector/detector.h"
#include "import/formats.h"

namespace kiln::detector {

// The detections that a model's outputs stand for, in fractions of its input, which has that size.
compose::Detections read_heads(ModelFormat format, const std::vector<compose::Expr>& outputs, int64_t height,
                               int64_t width, const DetectorOptions& options);

}  // namespace kiln::detector
