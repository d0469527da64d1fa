#include <algorithm>

#include "frontend/data_sizes.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "frontend/layers/vision/boxes.h"
#include "import/onnx/operators.h"
#include "import/onnx/size_operands.h"

namespace kiln::onnx {
namespace {

using namespace frontend;

std::optional<float> fixed_number(Expr scalar) {
  const std::optional<Tensor> fixed = scalar ? scalar.constant() : std::nullopt;
  return fixed ? std::optional(static_cast<float>(fixed->to_doubles()[0])) : std::nullopt;
}

// Returns i32 [images, classes, limit], padded with -1.
Expr kept_boxes(NodeContext& call) {
  const Expr scores = call[1];
  if (call[0].rank() != 3 || call[0].dim(2) != 4) {
    fail(ErrorKind::invalid_model, "The boxes must have the shape [images, count, 4], not {}.",
         to_string(call[0].shape()));
  }
  const Expr boxes =
      ordered_corners(call.flag("center_point_box") ? box_from_centre_and_size(call[0]) : call[0]);
  ops::NMS suppress{.limit = 0, .overlap_threshold = 0};
  std::vector<Expr> operands = {scores, unsqueeze(boxes, {1})};
  const auto setting = [&](size_t index) {
    return call.optional(index) ? reshape(fixed_if_given(call, index), {}) : Expr();
  };
  const Expr most = setting(2), overlap = setting(3), least_score = setting(4);
  if (most) {
    const std::optional<Shape> known = most.known_values();
    suppress.limit = min(min(scores.dim(-1), ops::NMS::kMaxCount), known ? max(known->at(0), 0) : INT64_MAX);
  }
  if (const std::optional<float> fixed = fixed_number(overlap)) {
    suppress.overlap_threshold = *fixed;
  } else if (overlap) {
    operands.push_back(overlap);
  }
  if (const std::optional<float> fixed = fixed_number(least_score)) {
    suppress.score_threshold = *fixed;
  } else if (least_score) {
    operands[0] = where(less(least_score, scores), scores, suppress.score_threshold);
  }
  const Expr kept = call.builder().node(suppress, operands);
  return !most || most.known_values() ? kept : where(less(positions(kept, 2), most), kept, -1);
}

// Returns a row for each kept box: its image, its class and its position.
Expr non_max_suppression(NodeContext& call) {
  const Expr kept = cast(kept_boxes(call), DType::i64);
  if (kept.dim(0) == 1 && kept.dim(1) == 1) {
    // One class of one image has its boxes in front of the padding already.
    const Expr all = flatten(kept, 0, 3), marks = cast(less_equal(0, all), DType::i64);
    const Dim count = read_count(sum(marks, {0}), all.dim(0), "number of selected elements");
    return pad_axis(unsqueeze(slice(all, 0, 0, count), {1}), 1, 2, 0);
  }
  const Expr places = nonzero_positions(less_equal(0, kept));
  const auto at_places = [&](Expr values) {
    return gather(flatten(expand(values, kept.shape()), 0, 3), places, 0);
  };
  return stack({at_places(positions(kept, 0)), at_places(positions(kept, 1)), at_places(kept)}, 1);
}

Expr max_roi_pool(NodeContext& call) {
  const Ints bins = call.integers("pooled_shape");
  if (bins.size() != 2) fail(ErrorKind::invalid_model, "'pooled_shape' must give a height and a width.");
  return max_pool_regions(call[0], call[1], bins[0], bins[1], call.real("spatial_scale", 1));
}

}  // namespace

Family detection_operators() {
  return {"Detection",
          {
              {"NonMaxSuppression", non_max_suppression},
              {"MaxRoiPool", max_roi_pool},
          }};
}

}  // namespace kiln::onnx
