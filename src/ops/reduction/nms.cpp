#include "ops/reduction/nms.h"

#include <algorithm>

#include "ops/operand_checks.h"

namespace kiln::ops {
namespace {

// `boxes` is empty if the op has no such operand.
Ints kept_positions(const NMS& op, std::span<const float> scores, std::span<const float> boxes) {
  Ints ranked, kept;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > op.score_threshold) ranked.push_back(i);
  }
  std::ranges::stable_sort(ranked, [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
  ranked.resize(std::min<int64_t>(std::ssize(ranked), op.candidates));
  const auto box = [&](int64_t i) {
    return Box{{boxes[4 * i], boxes[4 * i + 1]}, {boxes[4 * i + 2], boxes[4 * i + 3]}};
  };
  for (const int64_t i : ranked) {
    if (std::ssize(kept) == op.limit.constant()) break;
    const auto covers = [&](int64_t better) {
      return boxes_overlap(box(better), box(i), op.overlap_threshold, op.measure);
    };
    if (boxes.empty() || std::ranges::none_of(kept, covers)) kept.push_back(i);
  }
  return kept;
}

}  // namespace

OutputTypes NMS::infer(InputTypes inputs, Constraints& needs) const {
  if (inputs.size() != 1 && inputs.size() != 3) check_operand_count(name, inputs, 2);
  if (inputs.size() == 3 && inputs[2].rank() != 0)
    fail(ErrorKind::invalid_model, "The overlap threshold must be one number, but it is {}.",
         to_string(inputs[2]));
  for (const TensorType& operand : inputs) check_float(name, operand);
  const Shape& scores = inputs[0].shape;
  if (scores.size() != 3 || scores[2].expected_upper() > kMaxCount) {
    fail(ErrorKind::invalid_model,
         "Suppression needs scores of shape [images, classes, at most {} boxes], but they are {}.", kMaxCount,
         to_string(inputs[0]));
  }
  if (std::min(limit.lower(), candidates) < 0 || std::max(limit.upper(), candidates) > kMaxCount) {
    fail(ErrorKind::invalid_model, "Suppression cannot keep {} boxes out of the best {}.", to_string(limit),
         candidates);
  }
  if (inputs.size() > 1) {
    const Shape& boxes = inputs[1].shape;
    if (boxes.size() != 4 || boxes[3] != 4) {
      fail(ErrorKind::invalid_model,
           "Suppression needs boxes of shape [images, classes or 1, count, 4], but they are {}.",
           to_string(inputs[1]));
    }
    needs.require_equal(boxes[0], scores[0], "the boxes' and the scores' batch sizes");
    if (boxes[1] != 1) needs.require_equal(boxes[1], scores[1], "the boxes' and the scores' classes");
    needs.require_equal(boxes[2], scores[2], "the numbers of boxes and of scores");
  }
  return {{DType::i32, {scores[0], scores[1], limit}}};
}

void NMS::evaluate(const Evaluation& evaluation) const {
  const Tensor scores = evaluation.inputs[0].converted(DType::f32);
  const Tensor boxes = evaluation.inputs.size() > 1 ? evaluation.inputs[1].converted(DType::f32) : Tensor();
  const int64_t classes = scores.shape()[1], count = scores.shape()[2];
  const std::span<int32_t> result = evaluation.outputs[0].mutable_values<int32_t>();
  std::ranges::fill(result, -1);
  NMS settled = *this;
  settled.limit = evaluation.outputs[0].shape()[2];
  if (evaluation.inputs.size() == 3)
    settled.overlap_threshold = static_cast<float>(evaluation.inputs[2].to_doubles()[0]);
  for (int64_t row = 0; row < scores.shape()[0] * classes; ++row) {
    std::span<const float> own = boxes.values<float>();
    if (!own.empty()) own = own.subspan((boxes.shape()[1] == 1 ? row / classes : row) * count * 4, count * 4);
    std::ranges::copy(kept_positions(settled, scores.values<float>().subspan(row * count, count), own),
                      result.begin() + row * settled.limit.constant());
  }
}

std::string NMS::attributes() const {
  return fmt::format(
      "limit={} candidates={} score>{} overlap>{}{}{}", to_string(limit), candidates, score_threshold,
      overlap_threshold, measure.area_margin == 0 ? "" : fmt::format(" area_margin={}", measure.area_margin),
      measure.distance_power == 0 ? "" : fmt::format(" distance_power={}", measure.distance_power));
}

}  // namespace kiln::ops
