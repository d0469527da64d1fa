#include "import/detector/heads.h"

#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "import/detector/yolo_layout.h"

namespace kiln::detector {
namespace {

using namespace frontend;

// Boxes are [images, count, 4], and scores [images, classes, count].
Detections suppress(Expr boxes, Expr scores, const DetectorOptions& options, OverlapMeasure measure = {}) {
  return select_boxes(unsqueeze(boxes, {1}), scores,
                      {.per_class = {.score_threshold = options.min_score,
                                     .overlap_threshold = options.max_overlap,
                                     .measure = measure},
                       .limit = options.max_boxes});
}

Detections read_darknet(const Model& model, const DetectorOptions& options) {
  const Expr boxes = model.outputs[0], scores = model.outputs[1];
  if (model.metadata.distance_power == 0) return suppress(boxes, scores, options);
  // Unlike an IoU, a distance depends on the axes' units. Darknet's are the image's width and height.
  const Expr fractions = model.frames.image_fractions();
  Detections found =
      suppress(boxes * fractions, scores, options, {.distance_power = model.metadata.distance_power});
  found.boxes = found.boxes / fractions;
  return found;
}

// The model's last layer has already applied NMS.
Detections read_ssd(const std::vector<Expr>& outputs, const DetectorOptions& options) {
  for (const Expr& output : outputs) {
    if (output.rank() != 4 || output.dim(1) != 1 || output.dim(3) != 7) continue;
    const Expr rows = squeeze(output, {1});
    return keep_best({slice(rows, 2, 3, 4), pick(rows, 2, 2), cast(pick(rows, 2, 1), DType::i32)},
                     options.max_boxes, options.min_score);
  }
  refuse_outputs(outputs, "a DetectionOutput layer");
}

DecodedHead read_yolo(const Model& model, const DetectorOptions& options) {
  const YoloLayout layout = yolo_layout(model, options.head);
  const Expr head = move_axis(cast(model.outputs[0], DType::f32), layout.column_axis, 1);
  const Expr classes = slice(head, 1, layout.first_class, layout.classes);
  const Expr scores = layout.first_class == 5 ? classes * slice(head, 1, 4, 1) : classes;
  // As in these models' own code, a box counts for its best class alone.
  const Expr is_best = equal(positions(classes, 1), reduce(classes, Reduction::arg_max, {1}));
  const auto across = static_cast<float>(model.width), down = static_cast<float>(model.height);
  const Expr frame = head.builder().constant(Tensor::of_floats({4}, {across, down, across, down}));
  return {suppress(box_from_centre_and_size(move_axis(slice(head, 1, 0, 4), 1, 2)) / frame,
                   where(is_best, scores, 0), options),
          layout.classes};
}

}  // namespace

DecodedHead read_heads(const Model& model, const DetectorOptions& options) {
  const std::vector<Expr>& outputs = model.outputs;
  if (model.format == ModelFormat::darknet) return {read_darknet(model, options), outputs[1].dim(1).upper()};
  if (model.format == ModelFormat::caffe) return {read_ssd(outputs, options), model.metadata.classes};
  return read_yolo(model, options);
}

void refuse_outputs(const std::vector<Expr>& outputs, std::string_view wanted) {
  std::string shapes;
  for (const Expr& output : outputs) shapes += (shapes.empty() ? "" : ", ") + to_string(output.shape());
  fail(ErrorKind::unsupported,
       "It is no detector that Kiln can decode. That needs {}, but its outputs are {}.", wanted, shapes);
}

}  // namespace kiln::detector
