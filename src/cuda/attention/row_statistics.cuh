// This file has the steps of an online softmax that do not depend on how a kernel divides its work.
#pragma once

// These reduce across each group of kLanes consecutive lanes.
template <int kLanes, class T>
inline T largest_across(T value) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2)
    value = max(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

template <int kLanes>
inline float sum_across(float value) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

// Returns the value that is subtracted from the scores before exp. While all scores are -inf, it is 0, so
// that their weights become 0 and not NaN.
inline float reference_score(float largest) { return largest == -infinity() ? 0 : largest; }
