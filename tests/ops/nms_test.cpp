#include "ops/reduction/nms.h"

#include <cmath>

#include "ops/run_op.h"

namespace kiln::test {
namespace {

// Neighbours overlap by a third, and the outer two not at all.
Tensor row_of_boxes() { return floats({1, 1, 3, 4}, {0, 0, 2, 1, 1, 0, 3, 1, 2, 0, 4, 1}); }

TEST(NMS, LetsOnlyKeptBoxesSuppress) {
  const Tensor scores = floats({1, 2, 3}, {0.7, 0.8, 0.9, 0.1, 0.9, 0.1});
  EXPECT_TRUE(gives(ops::NMS{.limit = 3, .overlap_threshold = 0.3}, {scores, row_of_boxes()}, {1, 2, 3},
                    {2, 0, -1, 1, -1, -1}));
  EXPECT_TRUE(gives(ops::NMS{.limit = 2, .overlap_threshold = 0.4}, {scores, row_of_boxes()}, {1, 2, 2},
                    {2, 1, 1, 0}));
  EXPECT_TRUE(gives(ops::NMS{.limit = 2, .candidates = 2, .overlap_threshold = 0.3}, {scores, row_of_boxes()},
                    {1, 2, 2}, {2, -1, 1, -1}));
}

TEST(NMS, MeasuresOverlapsInOtherWays) {
  const auto keeps_neighbour = [](OverlapMeasure measure, float threshold) {
    return gives(ops::NMS{.limit = 2, .overlap_threshold = threshold, .measure = measure},
                 {floats({1, 1, 3}, {0.9, 0.8, 0.7}), row_of_boxes()}, {1, 1, 2}, {0, 1});
  };
  // Each area is 3 * 2, so the overlap is 1 / 11.
  EXPECT_TRUE(keeps_neighbour({.area_margin = 1}, 0.091));
  EXPECT_FALSE(keeps_neighbour({.area_margin = 1}, 0.090));
  // The overlap is 1 / 3 - (1 / 10)^0.6.
  EXPECT_TRUE(keeps_neighbour({.distance_power = 0.6}, 0.0822));
  EXPECT_FALSE(keeps_neighbour({.distance_power = 0.6}, 0.0821));
}

TEST(NMS, SelectsTheScoresAboveTheThreshold) {
  EXPECT_TRUE(gives(ops::NMS{.limit = 4, .score_threshold = 1}, {floats({1, 1, 5}, {2, NAN, 1, 3, 2})},
                    {1, 1, 4}, {3, 0, 4, -1}));
}

TEST(NMS, RefusesBoxesThatDoNotMatch) {
  EXPECT_TRUE(refuses(ops::NMS{}, {counting({1, 1, 2}), row_of_boxes()}, "numbers of boxes and of scores"));
  EXPECT_TRUE(refuses(ops::NMS{}, {counting({1, 1, 2}), counting({1, 2, 4})}, "boxes of shape"));
}

}  // namespace
}  // namespace kiln::test
