#include "import/detector/metadata.h"

#include <map>

#include "import/caffe/net.h"
#include "import/darknet/heads.h"
#include "import/wire.h"
#include "support/text.h"

namespace kiln::detector {
namespace {

std::map<std::string_view, std::string_view> onnx_properties(std::string_view model) {
  constexpr uint32_t kMetadataProps = 14, kKey = 1;
  std::map<std::string_view, std::string_view> properties;
  for (WireReader reader(model); reader.next();) {
    if (reader.field() != kMetadataProps) continue;
    std::string_view key, value;
    for (WireReader entry(reader.bytes()); entry.next();)
      (entry.field() == kKey ? key : value) = entry.bytes();
    properties[key] = value;
  }
  return properties;
}

// The exporters store Python's text for a list or a dict. This lists its strings, without the keys.
std::vector<std::string> python_strings(std::string_view text) {
  std::vector<std::string> strings;
  for (size_t at = text.find_first_of("'\""); at < text.size(); at = text.find_first_of("'\"", at + 1)) {
    std::string value;
    for (const char quote = text[at++]; at < text.size() && text[at] != quote; ++at) {
      if (text[at] == '\\' && at + 1 < text.size() && (text[at + 1] == quote || text[at + 1] == '\\')) ++at;
      value += text[at];
    }
    if (at + 1 >= text.size() || text[at + 1] != ':') strings.push_back(value);
  }
  return strings;
}

// Returns the product of a shape such as "[17, 3]", or 0.
int64_t keypoint_columns(std::string_view shape) {
  const size_t comma = shape.find(',');
  if (comma == shape.npos) return 0;
  const auto number = [](std::string_view part) -> int64_t {
    std::string digits(part);
    std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
    return parse_integer(digits).value_or(0);
  };
  return number(shape.substr(0, comma)) * number(shape.substr(comma));
}

Metadata onnx_metadata(std::string_view model) {
  std::map<std::string_view, std::string_view> properties = onnx_properties(model);
  std::vector<std::string> names = python_strings(properties["names"]);
  const bool has_nms = properties["args"].find("'nms': True") != std::string_view::npos;
  return {
      .classes = std::ssize(names),
      .names = std::move(names),
      .task = std::string(properties["task"]),
      .keypoint_columns = keypoint_columns(properties["kpt_shape"]),
      .has_final_boxes = has_nms || properties["end2end"] == "True" || properties["head"] == "RTDETRDecoder"};
}

Metadata caffe_metadata(std::string_view prototxt) {
  const caffe::Message root = caffe::parse_prototxt(prototxt);
  for (const caffe::NetLayer& layer : caffe::select_inference_net(root).layers) {
    if (caffe::type_key(layer.type) == "detectionoutput")
      return {.classes = layer.definition->child("detection_output_param").integer("num_classes", 0)};
  }
  return {};
}

}  // namespace

Metadata read_metadata(ModelFormat format, std::string_view content) {
  if (format == ModelFormat::onnx) return onnx_metadata(content);
  if (format == ModelFormat::darknet)
    return {.distance_power = darknet::distance_power_of(darknet::parse_cfg(content))};
  return format == ModelFormat::caffe ? caffe_metadata(content) : Metadata();
}

}  // namespace kiln::detector
