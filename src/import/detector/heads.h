#pragma once

#include "frontend/layers/vision/boxes.h"
#include "import/detector/detector.h"
#include "import/detector/frames.h"
#include "import/detector/metadata.h"
#include "import/formats.h"

namespace kiln::detector {

// Holds what is needed to decode a model's detection head.
struct Model {
  ModelFormat format;
  Metadata metadata;
  std::vector<frontend::Expr> outputs;
  int64_t height = 0, width = 0;  // These are the sizes of the model's input.
  const Frames& frames;
};

struct DecodedHead {
  frontend::Detections detections;  // The boxes are in fractions of the model's input.
  int64_t classes = 0;              // It is 0 if the outputs do not tell.
};

DecodedHead read_heads(const Model& model, const DetectorOptions& options);

[[noreturn]] void refuse_outputs(const std::vector<frontend::Expr>& outputs, std::string_view wanted);

}  // namespace kiln::detector
