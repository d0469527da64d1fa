// This is greedy non-maximum suppression, with one class of one image as a work item. The boxes that pass the
// score threshold are popped from a heap, best first, and each is kept unless it overlaps one that was kept
// before. Once many are kept, a spatial index finds the few that are near. The output is the kept positions,
// padded with -1. Without boxes, the kernel is a top-k.

#include <limits>
#include <optional>

#include "core/scalar/box_math.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/reduce/box_grid.h"
#include "support/cancellation.h"

namespace kiln::cpu {
namespace {

class NMS final : public PreparedKernel {
 public:
  explicit NMS(KernelCall& call)
      : scores_(call.input(0)),
        boxes_(call.inputs().size() > 1 ? &call.input(1) : nullptr),
        overlap_(call.inputs().size() > 2 ? &call.input(2) : nullptr),
        output_(call.output()),
        candidates_(call.integer("candidates", 0, std::numeric_limits<int32_t>::max())),
        score_threshold_(static_cast<float>(call.reals("score_threshold", 1)[0])),
        overlap_threshold_(static_cast<float>(call.reals("overlap_threshold", 1)[0])) {
    const Ints& shape = scores_.shape;
    require(scores_.rank() == 3 && output_.rank() == 3 && output_.shape[0] == shape[0] &&
                output_.shape[1] == shape[1],
            "scores and an output of the same images and classes");
    require(!boxes_ || boxes_->shape == Ints{shape[0], 1, shape[2], 4} ||
                boxes_->shape == Ints{shape[0], shape[1], shape[2], 4},
            "a box for each score");
    require(!overlap_ || overlap_->rank() == 0, "one overlap threshold");
    if (call.has_attribute("overlap_measure")) {
      const std::vector<double>& measure = call.reals("overlap_measure", 2);
      measure_ = {static_cast<float>(measure[0]), static_cast<float>(measure[1])};
    }
    values_ = call.reserve<float>(shape[2]);
    waiting_ = call.reserve<int64_t>(shape[2]);
    kept_ = call.reserve<int64_t>(output_.shape[2]);
    kept_boxes_ = call.reserve<Box>(output_.shape[2]);
    const int64_t indexed = boxes_ ? std::min(output_.shape[2], shape[2]) : 0;
    bucket_count_ = BoxGrid::buckets_for(indexed);
    links_ = call.reserve<BoxGrid::Links>(indexed);
    buckets_ = call.reserve<int32_t>(bucket_count_);
    divide(shape[0] * shape[1], shape[2]);
  }

 private:
  static constexpr int64_t kFewBoxes = 128;  // Up to this many are faster to scan than to index.

  void run(int64_t first, int64_t end, const Worker& worker) const override {
    const int64_t classes = scores_.shape[1], limit = output_.shape[2];
    for (int64_t row = first; row < end; ++row) {
      const int64_t image = row / classes, label = row % classes;
      int64_t* kept = kept_.of(worker);
      std::fill(kept + select(image, label, worker), kept + limit, -1);
      copy_line(block_of(kept), line_of(output_, image, label), limit);
    }
  }

  // Returns the number of boxes kept. With a heap, only the candidates that are examined get sorted.
  int64_t select(int64_t image, int64_t label, const Worker& worker) const {
    float* values = values_.of(worker);
    int64_t *const heap = waiting_.of(worker), *end = heap, count = 0;
    copy_line(line_of(scores_, image, label), block_of(values), scores_.shape[2]);
    for (int64_t i = 0; i < scores_.shape[2]; ++i) {
      if (values[i] > score_threshold_) *end++ = i;
    }
    const auto is_worse = [&](int64_t a, int64_t b) {
      return values[a] != values[b] ? values[a] < values[b] : a > b;
    };
    std::make_heap(heap, end, is_worse);
    Box* boxes = kept_boxes_.of(worker);
    float threshold = overlap_threshold_;
    if (overlap_) copy_line(overlap_->line(0, 1), block_of(&threshold), 1);
    std::optional<BoxGrid> grid;
    int32_t indexed = 0;
    for (int64_t seen = 0; seen < candidates_ && end != heap && count < output_.shape[2]; ++seen) {
      if (seen % 256 == 255 && is_cancelled()) break;
      std::pop_heap(heap, end--, is_worse);
      if (boxes_) {
        const Box box = boxes[count] = box_at(image, label, *end);
        const auto covers = [&](const Box& better) {
          return boxes_overlap(better, box, threshold, measure_);
        };
        if (!grid && count == kFewBoxes)
          grid.emplace(boxes, links_.of(worker), std::span(buckets_.of(worker), bucket_count_));
        for (; grid && indexed < count; ++indexed) grid->add(indexed);
        if (grid ? grid->any_near(box, covers) : std::any_of(boxes, boxes + count, covers)) continue;
      }
      kept_.of(worker)[count++] = *end;
    }
    return count;
  }

  static Block line_of(const Array& array, int64_t image, int64_t label) {
    return array.line(image * array.strides[0] + label * array.strides[1], array.strides[2]);
  }

  Box box_at(int64_t image, int64_t label, int64_t position) const {
    const Ints& strides = boxes_->strides;
    const int64_t offset =
        image * strides[0] + (boxes_->shape[1] == 1 ? 0 : label * strides[1]) + position * strides[2];
    float corners[4];
    copy_line(boxes_->line(offset, strides[3]), block_of(corners), 4);
    return {{corners[0], corners[1]}, {corners[2], corners[3]}};
  }

  const Array &scores_, *boxes_, *overlap_, &output_;
  int64_t candidates_;
  float score_threshold_, overlap_threshold_;
  OverlapMeasure measure_;
  Scratch<float> values_;
  Scratch<int64_t> waiting_, kept_;
  Scratch<Box> kept_boxes_;
  Scratch<BoxGrid::Links> links_;
  Scratch<int32_t> buckets_;
  int64_t bucket_count_ = 0;
};

}  // namespace

std::unique_ptr<PreparedKernel> prepare_nms(KernelCall& call) { return std::make_unique<NMS>(call); }

}  // namespace kiln::cpu
