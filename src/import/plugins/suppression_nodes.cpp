// This file lowers the NMS plugins, which have a fixed number of results. Their inputs have the class axis
// after the box axis.
#include <cmath>

#include <utility>

#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "frontend/layers/vision/boxes.h"
#include "import/plugins/standard_node.h"

namespace kiln::standard {
namespace {

using namespace frontend;

// Returns [images, classes, count].
Expr scores_of(const Call& call) {
  const Expr given = call.inputs[1];
  return move_axis(given.rank() == 4 ? squeeze(given, {3}) : call.input(1, 3), 2, 1);
}

// Returns [images, classes or 1, count, 4].
Expr boxes_of(const Call& call) {
  const Expr given = call.inputs[0];
  const Expr boxes = given.rank() == 3 ? unsqueeze(given, {1}) : move_axis(call.input(0, 4), 2, 1);
  if (boxes.dim(3) != 4)
    fail(ErrorKind::invalid_model, "Each box must have four numbers, but their shape is {}.",
         to_string(given.shape()));
  return boxes;
}

Expr corners_of(Call& call) {
  const Expr boxes = boxes_of(call);
  const int64_t coding = call.integer("box_coding", 0);
  if (coding != 0 && coding != 1)
    fail(ErrorKind::invalid_model, "'box_coding' must be 0 or 1, not {}.", coding);
  if (call.inputs.size() < 3) return coding == 1 ? box_from_centre_and_size(boxes) : boxes;
  const Expr anchors = unsqueeze(call.input(2, 3), {1});
  if (coding == 0) return ordered_corners(boxes) + ordered_corners(anchors);
  const Expr size = slice(anchors, 3, 2, 2);
  return box_around(slice(boxes, 3, 0, 2) * size + slice(anchors, 3, 0, 2),
                    exp(slice(boxes, 3, 2, 2)) * size);
}

// Treats all boxes as one class, and carries each box's own class along as a fifth coordinate.
Detections select_across_classes(Expr boxes, Expr scores, Selection selection) {
  scores = without_class(scores, std::exchange(selection.background, -1));
  Expr classes = expand(positions(scores, 1), scores.shape());
  if (boxes.dim(1) == 1) {  // A box's best class would suppress its others.
    classes = reduce(scores, Reduction::arg_max, {1});
    scores = reduce(scores, Reduction::max, {1});
  }
  const auto as_one_class = [](Expr x) { return unsqueeze(flatten(x, 1, 3), {1}); };
  const Expr labelled = concat({cast(boxes, DType::f32), unsqueeze(cast(classes, DType::f32), {3})}, 3);
  const Detections found = select_boxes(as_one_class(labelled), as_one_class(scores), selection);
  return {cast(slice(found.boxes, 2, 0, 4), boxes.dtype()), found.scores,
          where(less(found.classes, 0), -1, cast(pick(found.boxes, 2, 4), DType::i32))};
}

// Here a score passes a threshold by reaching it, whereas the NMS op needs it to be exceeded.
float just_below(double threshold) {
  return std::nextafter(static_cast<float>(threshold), std::numeric_limits<float>::lowest());
}

Outputs efficient_nms(Call& call) {
  const Expr boxes = corners_of(call);
  const Expr scores = call.flag("score_activation") ? sigmoid(scores_of(call)) : scores_of(call);
  const Selection selection{.per_class = {.score_threshold = just_below(call.number("score_threshold", 0.5)),
                                          .overlap_threshold = just_below(call.number("iou_threshold", 0.5))},
                            .limit = call.positive("max_output_boxes", 100),
                            .background = call.integer("background_class", -1),
                            .has_any_corners = true};
  const Detections found = call.flag("class_agnostic") ? select_across_classes(boxes, scores, selection)
                                                       : select_boxes(boxes, scores, selection);
  return {found.counts(), found.boxes, found.scores, maximum(found.classes, 0)};
}

Outputs batched_nms(Call& call) {
  call.ignore({"shareLocation", "numClasses", "scoreBits"});  // The shapes tell the first two.
  // TensorRT adds a pixel to the sides of boxes that are not normalized. Only with Caffe's semantics does it
  // add one to those of their intersection too.
  const bool has_pixels = !call.flag("isNormalized", true), is_caffe = call.flag("caffeSemantics", true);
  const Detections found =
      select_boxes(boxes_of(call), scores_of(call),
                   {.per_class = {.candidates = call.positive("topK"),
                                  .score_threshold = static_cast<float>(call.number("scoreThreshold", 0)),
                                  .overlap_threshold = static_cast<float>(call.number("iouThreshold", 0)),
                                  .measure = {.area_margin = has_pixels && !is_caffe ? 1.0f : 0.0f}},
                    .limit = call.positive("keepTopK"),
                    .background = call.integer("backgroundLabelId", -1),
                    .whole_pixels = has_pixels && is_caffe,
                    .has_any_corners = true});
  return {found.counts(), call.flag("clipBoxes", true) ? clip(found.boxes, 0, 1) : found.boxes, found.scores,
          cast(found.classes, found.scores.dtype())};
}

Outputs static_batched_nms(Call& call) {
  Outputs outputs = batched_nms(call);
  outputs[0] = squeeze(outputs[0], {1});
  return outputs;
}

constexpr Kind kSuppressionNodes[] = {
    {"BatchedNMS_TRT", static_batched_nms, 2, 2},
    {"BatchedNMSDynamic_TRT", batched_nms, 2, 2},
    {"EfficientNMS_TRT", efficient_nms, 2, 3},
};

}  // namespace

std::span<const Kind> suppression_nodes() { return kSuppressionNodes; }

}  // namespace kiln::standard
