#pragma once

#include <optional>

#include "import/import.h"

namespace kiln {

struct DetectorOptions {
  enum class Fit { stretch, crop, letterbox };
  enum class Head { yolov5, yolov8 };

  float min_score = 0.25f, max_overlap = 0.45f;
  int64_t max_boxes = 100;
  int64_t batch = 1;  // Where neither the model nor a shape settles it.
  // What is absent or empty follows from the model.
  std::optional<Head> head;
  std::optional<Fit> fit;
  bool bgr = false;
  std::vector<float> mean, scale;  // For each of the model's channels.
};

// A detection model, with all that leads from pixels to its input and from its outputs to boxes.
// docs/detect.md describes the inputs and outputs.
ImportedModel import_detector(const std::string& path, ImportOptions options, DetectorOptions detector);

}  // namespace kiln
