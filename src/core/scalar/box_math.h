#pragma once

// The reference evaluation, the CPU kernels and the GPU kernels all compile this file, so it includes
// nothing on the GPU.

#ifdef __CUDACC__
#define KILN_BOX_FUNCTION __device__ inline
#else
#include <cmath>
#define KILN_BOX_FUNCTION inline
#endif

namespace kiln {

struct Box {
  float low[2], high[2];
};

KILN_BOX_FUNCTION float shared_extent(const Box& a, const Box& b, int axis) {
  return (a.high[axis] < b.high[axis] ? a.high[axis] : b.high[axis]) -
         (a.low[axis] > b.low[axis] ? a.low[axis] : b.low[axis]);
}

KILN_BOX_FUNCTION float box_area(const Box& box, float margin) {
  return (box.high[0] - box.low[0] + margin) * (box.high[1] - box.low[1] + margin);
}

// Returns the squared distance of the centres, over the squared diagonal of the box that encloses both.
KILN_BOX_FUNCTION float relative_distance(const Box& a, const Box& b) {
  float distance = 0, diagonal = 0;
  for (int axis = 0; axis < 2; ++axis) {
    const float apart = (a.low[axis] + a.high[axis] - b.low[axis] - b.high[axis]) / 2;
    const float extent = fmaxf(a.high[axis], b.high[axis]) - fminf(a.low[axis], b.low[axis]);
    distance += apart * apart;
    diagonal += extent * extent;
  }
  return distance / diagonal;
}

// By default, the overlap of two boxes is their intersection over union (IoU).
struct OverlapMeasure {
  // This is added to each side for a box's own area, but not for the intersection.
  float area_margin = 0;
  // If it is positive, `relative_distance` to this power is subtracted. That is DIoU-NMS, from Zheng et al.,
  // "Distance-IoU Loss" (2020).
  float distance_power = 0;
};

// Returns true if the overlap exceeds the threshold. An empty or inverted box overlaps nothing.
KILN_BOX_FUNCTION bool boxes_overlap(const Box& a, const Box& b, float threshold, OverlapMeasure measure) {
  const float across = shared_extent(a, b, 0), down = shared_extent(a, b, 1), shared = across * down;
  if (!(across > 0 && down > 0)) return false;
  const float iou = shared / (box_area(a, measure.area_margin) + box_area(b, measure.area_margin) - shared);
  return iou > threshold && (measure.distance_power <= 0 ||
                             iou - powf(relative_distance(a, b), measure.distance_power) > threshold);
}

}  // namespace kiln
