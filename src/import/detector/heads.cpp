#include "import/detector/heads.h"

#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/rearrange.h"
#include "compose/reductions.h"

namespace kiln::detector {
namespace {

using namespace compose;
using Head = DetectorOptions::Head;

// Boxes are [images, count, 4], and scores [images, classes, count].
Detections suppress(Expr boxes, Expr scores, const DetectorOptions& options) {
  return select_boxes(
      unsqueeze(boxes, {1}), scores,
      {.per_class = {.score_threshold = options.min_score, .overlap_threshold = options.max_overlap},
       .limit = options.max_boxes});
}

[[noreturn]] void refuse(const std::vector<Expr>& outputs, std::string_view wanted) {
  std::string shapes;
  for (const Expr& output : outputs) shapes += (shapes.empty() ? "" : ", ") + to_string(output.shape());
  fail(ErrorKind::unsupported,
       "It is no detector that Kiln can decode. That needs {}, but its outputs are {}.", wanted, shapes);
}

// The layer has suppressed already.
Detections read_ssd(const std::vector<Expr>& outputs, const DetectorOptions& options) {
  for (const Expr& output : outputs) {
    if (output.rank() != 4 || output.dim(1) != 1 || output.dim(3) != 7) continue;
    const Expr rows = squeeze(output, {1});
    return keep_best({slice(rows, 2, 3, 4), pick(rows, 2, 2), cast(pick(rows, 2, 1), DType::i32)},
                     options.max_boxes, options.min_score);
  }
  refuse(outputs, "a DetectionOutput layer");
}

// YOLOv5 has three candidates for each cell of its grids. Models that suppress by themselves have a few
// hundred rows of six numbers too, which mean something else.
bool may_be_final_rows(Expr head, int64_t height, int64_t width) {
  constexpr int64_t kCellsPerCandidate = 8 * 8;
  return head.dim(2) == 6 && head.dim(1).upper() * kCellsPerCandidate < height * width;
}

Detections read_yolo(const std::vector<Expr>& outputs, int64_t height, int64_t width,
                     const DetectorOptions& options) {
  constexpr std::string_view kWanted =
      "a first output of [images, boxes, 5 + classes] as in YOLOv5, or [images, 4 + classes, boxes] as in "
      "YOLOv8";
  Expr head = cast(outputs[0], DType::f32);
  if (head.rank() != 3 || (!options.head && may_be_final_rows(head, height, width))) refuse(outputs, kWanted);
  const bool has_boxes_last = head.dim(2).upper() > head.dim(1).upper();
  if (!has_boxes_last) head = move_axis(head, 2, 1);
  const int first_class =
      options.head.value_or(has_boxes_last ? Head::yolov8 : Head::yolov5) == Head::yolov5 ? 5 : 4;
  if (head.dim(1).lower() <= first_class) refuse(outputs, kWanted);

  const Expr classes = slice(head, 1, first_class, head.dim(1) - first_class);
  const Expr scores = first_class == 5 ? classes * slice(head, 1, 4, 1) : classes;
  // As in these models' own code, a box counts for its best class alone.
  const Expr is_best = equal(positions(classes, 1), reduce(classes, Reduction::arg_max, {1}));
  const auto across = static_cast<float>(width), down = static_cast<float>(height);
  const Expr frame = head.composer().constant(Tensor::of_floats({4}, {across, down, across, down}));
  return suppress(box_from_centre_and_size(move_axis(slice(head, 1, 0, 4), 1, 2)) / frame,
                  where(is_best, scores, 0), options);
}

}  // namespace

Detections read_heads(ModelFormat format, const std::vector<Expr>& outputs, int64_t height, int64_t width,
                      const DetectorOptions& options) {
  if (format == ModelFormat::darknet) return suppress(outputs[0], outputs[1], options);
  return format == ModelFormat::caffe ? read_ssd(outputs, options)
                                      : read_yolo(outputs, height, width, options);
}

}  // namespace kiln::detector
