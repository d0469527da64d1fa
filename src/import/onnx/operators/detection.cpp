#include <algorithm>
#include <cmath>

#include "compose/boxes.h"
#include "compose/data_sizes.h"
#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/rearrange.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace compose;

// Either pair of opposite corners may describe a box.
Expr ordered_corners(Expr boxes) {
  const Expr first = slice(boxes, -1, 0, 2), second = slice(boxes, -1, 2, 2);
  return concat({minimum(first, second), maximum(first, second)}, -1);
}

// i32 [images, classes, limit], padded with -1.
Expr kept_boxes(Call& call) {
  const Expr scores = call[1];
  if (call[0].rank() != 3 || call[0].dim(2) != 4) {
    fail(ErrorKind::invalid_model, "The boxes must have the shape [images, count, 4], not {}.",
         to_string(call[0].shape()));
  }
  const Expr boxes =
      ordered_corners(call.flag("center_point_box") ? box_from_centre_and_size(call[0]) : call[0]);
  const double limit = call.optional(2) ? call.number(2, "max_output_boxes_per_class") : 0;
  ops::Suppress suppress{
      .limit =
          static_cast<int64_t>(std::clamp<double>(limit, 0, static_cast<double>(scores.dim(-1).upper()))),
      .overlap_threshold = call.optional(3) ? static_cast<float>(call.number(3, "iou_threshold")) : 0};
  if (call.optional(4)) suppress.score_threshold = static_cast<float>(call.number(4, "score_threshold"));
  return call.composer().node(suppress, {scores, unsqueeze(boxes, {1})});
}

// A row for each kept box: its image, its class and its position.
Expr non_max_suppression(Call& call) {
  const Expr kept = cast(kept_boxes(call), DType::i64);
  const Expr places = nonzero_positions(less_equal(0, kept));
  const auto at_places = [&](Expr values) {
    return gather(flatten(expand(values, kept.shape()), 0, 3), places, 0);
  };
  return stack({at_places(positions(kept, 0)), at_places(positions(kept, 1)), at_places(kept)}, 1);
}

// TensorRT's plugins put the classes after the boxes.
Expr classes_first(Expr x, int rank) {
  if (x.rank() == 3 && rank == 4) return unsqueeze(x, {1});
  if (x.rank() == 4 && rank == 3) x = squeeze(x, {3});
  return move_axis(x, 2, 1);
}

Items efficient_nms(Call& call) {
  call.ignore({"plugin_version", "plugin_namespace"});
  if (call.optional(2)) fail(ErrorKind::unsupported, "Decoding the boxes from anchors is not implemented.");
  if (call.flag("class_agnostic")) fail(ErrorKind::unsupported, "'class_agnostic' is not implemented.");
  const Expr boxes = classes_first(call[0], 4), scores = classes_first(call[1], 3);
  // A score that equals the threshold passes.
  const float threshold =
      std::nextafter(call.real("score_threshold", 0), std::numeric_limits<float>::lowest());
  const Detections found = select_boxes(
      call.flag("box_coding") ? box_from_centre_and_size(boxes) : ordered_corners(boxes),
      call.flag("score_activation") ? sigmoid(scores) : scores,
      {.per_class = {.score_threshold = threshold, .overlap_threshold = call.real("iou_threshold", 0.5)},
       .limit = call.integer("max_output_boxes", 100),
       .background = call.integer("background_class", -1)});
  return {found.counts(), found.boxes, found.scores, maximum(found.classes, 0)};
}

Items batched_nms(Call& call) {
  // The shapes tell the first two.
  call.ignore({"shareLocation", "numClasses", "scoreBits", "plugin_version", "plugin_namespace"});
  const bool whole_pixels = call.flag("caffeSemantics", true) & !call.flag("isNormalized", true);
  const Detections found = select_boxes(ordered_corners(classes_first(call[0], 4)), classes_first(call[1], 3),
                                        {.per_class = {.candidates = call.integer("topK"),
                                                       .score_threshold = call.real("scoreThreshold", 0),
                                                       .overlap_threshold = call.real("iouThreshold", 0)},
                                         .limit = call.integer("keepTopK"),
                                         .background = call.integer("backgroundLabelId", -1),
                                         .whole_pixels = whole_pixels});
  return {found.counts(), call.flag("clipBoxes", true) ? clip(found.boxes, 0, 1) : found.boxes, found.scores,
          cast(found.classes, found.scores.dtype())};
}

Items static_batched_nms(Call& call) {
  Items outputs = batched_nms(call);
  outputs[0] = squeeze(outputs[0].tensor, {1});
  return outputs;
}

Expr max_roi_pool(Call& call) {
  const Ints bins = call.integers("pooled_shape");
  if (bins.size() != 2) fail(ErrorKind::invalid_model, "'pooled_shape' must give a height and a width.");
  return max_pool_regions(call[0], call[1], bins[0], bins[1], call.real("spatial_scale", 1));
}

}  // namespace

Family detection_operators() {
  constexpr std::string_view kEfficientLimits = "No anchors, and no `class_agnostic`.";
  return {
      "Detection",
      {
          {"NonMaxSuppression", non_max_suppression, "Constant thresholds and `max_output_boxes_per_class`."},
          {"MaxRoiPool", max_roi_pool},
          {"EfficientNMS_TRT", efficient_nms, kEfficientLimits},
          {"TRT.EfficientNMS_TRT", efficient_nms, kEfficientLimits},
          {"BatchedNMS_TRT", static_batched_nms},
          {"BatchedNMSDynamic_TRT", batched_nms},
      }};
}

}  // namespace kiln::onnx
