#pragma once

#include <limits>

#include "core/scalar/box_math.h"
#include "ir/op.h"

namespace kiln::ops {

// NMS is greedy non-maximum suppression, done separately for each image and class.
//   scores  [images, classes, count]
//   boxes   [images, classes or 1, count, 4], the two lower coordinates and then the two upper ones
//   overlap a scalar, which is optional and replaces `overlap_threshold`
//   result  i32 [images, classes, limit], the indices of the kept boxes, best first, padded with -1
// The boxes are optional. Without them nothing is suppressed, so the op selects the best scores. All
// operands are compared as f32, and of two equal scores the earlier one wins.
struct NMS {
  static constexpr std::string_view name = "suppress";
  static constexpr int64_t kMaxCount = 1 << 30;
  Dim limit = 1;
  int64_t candidates = kMaxCount;  // Only this many of the best scores take part.
  // A score must exceed this threshold, which a NaN never does.
  float score_threshold = -std::numeric_limits<float>::infinity();
  float overlap_threshold = 1;  // A box is suppressed if its overlap with a kept box exceeds this.
  OverlapMeasure measure;

  OutputTypes infer(InputTypes inputs, Constraints& needs) const;
  void evaluate(const Evaluation& evaluation) const;
  std::string attributes() const;
  Traits traits() const { return {.has_symbols = !limit.is_constant()}; }
};

}  // namespace kiln::ops
