#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "import/formats.h"

namespace kiln::detector {

// Holds what a model's file says about its head. ONNX files have it if Ultralytics or YOLOv5 exported them.
struct Metadata {
  int64_t classes = 0;  // It is 0 if the file does not say.
  std::vector<std::string> names;
  std::string task;              // It is "detect", "segment", "pose", "obb", another task, or empty.
  int64_t keypoint_columns = 0;  // A pose head has this many after the classes.
  bool has_final_boxes = false;  // The model selects its boxes itself.
  float distance_power = 0;      // It is positive if the model asks for DIoU-NMS.
};

Metadata read_metadata(ModelFormat format, std::string_view content);

}  // namespace kiln::detector
