#include "ops/reduction/nms.h"

#include <cmath>

#include "helpers/tensors.h"
#include "tactics/unary_case.h"

namespace kiln::test {
namespace {

// The corners are small whole numbers, so that no order of the arithmetic changes an overlap.
Tensor scattered_boxes(const Ints& shape) {
  Tensor boxes = random_tensor(shape, 3);
  const std::span<float> values = boxes.mutable_values<float>();
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = i % 4 < 2 ? std::round(values[i] * 8) : values[i - 2] + std::round(values[i] * 4 + 3);
  return boxes;
}

Case suppress_case(const ops::NMS& op, const Ints& scores, int64_t box_classes) {
  Case test(fmt::format("suppress {} of {}", op.attributes(), to_string(scores)));
  return test.node(op, {test.input(to_shape(scores)),
                        test.input(scattered_boxes({scores[0], box_classes, scores[2], 4}))});
}

TEST_P(Tactics, NMS) {
  check(suppress_case({.limit = 40, .score_threshold = 0.25, .overlap_threshold = 0.3}, {2, 3, 77}, 1));
  check(suppress_case({.limit = 5, .candidates = 9, .overlap_threshold = 0}, {2, 3, 31}, 3));
}

TEST_P(Tactics, SuppressByOtherMeasures) {
  for (const OverlapMeasure measure : {OverlapMeasure{.area_margin = 1}, {.distance_power = 0.6}})
    check(suppress_case({.limit = 77, .overlap_threshold = 0.11, .measure = measure}, {2, 3, 77}, 1));
}

TEST_P(Tactics, SuppressReadsItsThreshold) {
  Case test("suppress with a threshold as an operand");
  check(test.node(ops::NMS{.limit = 40},
                  {test.input(to_shape({2, 3, 77})), test.input(scattered_boxes({2, 1, 77, 4})),
                   test.input(Tensor::of_floats({}, {0.125}))}));
}

TEST_P(Tactics, SuppressInManyRounds) {
  check(suppress_case({.limit = 700, .candidates = 1111, .overlap_threshold = 0.5}, {1, 2, 1500}, 1));
  check(suppress_case({.limit = 300, .overlap_threshold = 0.6}, {3, 60, 420}, 1));
}

TEST_P(Tactics, SuppressWithoutBoxes) {
  std::vector<float> ties(900, 0.5);
  for (size_t i = 0; i < ties.size(); i += 3) ties[i] = i % 2 ? -0.0f : 0.0f;
  ties[4] = NAN;
  ties[5] = -INFINITY;
  ties[800] = INFINITY;
  check(unary_case_on(ops::NMS{.limit = 901}, Tensor::of_floats({1, 1, 900}, ties)));
  const auto [dynamic, shape] = dynamic_images();
  check(unary_case(ops::NMS{.limit = 7, .score_threshold = 0}, {shape[0], 2, shape[2]}, DType::f32, dynamic));
}

}  // namespace
}  // namespace kiln::test
