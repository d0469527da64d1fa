// This kernel is greedy non-maximum suppression. A block handles one class of one image. It takes the
// candidates in rounds, best first and at most one for each thread, so its memory does not grow with their
// number. A round selects its candidates by bisection on their keys, sorts them, and suppresses those that
// overlap a kept box. The tracks of `locate` are the offsets in y, the scores and the boxes.
#pragma once

#include "core/scalar/box_math.h"

// Returns a key that orders candidates by score and then by position. A better candidate has a larger key,
// and no two keys are equal. The key is 0 for a candidate whose score does not exceed the threshold.
inline u64 key_of(const Args& a, Index row, Index position) {
  const float score = widen(a.scores.data[row + position * a.score_step]);
  if (!(score > __uint_as_float(kScoreThresholdBits))) return 0;
  const u32 bits = score == 0 ? 0 : __float_as_uint(score);
  return u64(bits >> 31 ? ~bits : bits | 0x80000000) << 32 | ~u32(position);
}

inline int position_of(u64 key) { return ~u32(key); }

inline Box box_at(const Args& a, Index row, Index position) {
  const auto* corner = a.boxes.data + row + position * a.box_step;
  return {{float(widen(corner[0])), float(widen(corner[a.corner_step]))},
          {float(widen(corner[2 * a.corner_step])), float(widen(corner[3 * a.corner_step]))}};
}

// Counts the keys in [low, high), and stores at most kThreads of them, in no particular order.
inline int collect(const Args& a, Index row, u64 low, u64 high, u64* keys) {
  __shared__ int total;
  __syncthreads();
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  for (Index position = threadIdx.x; position < a.count; position += kThreads) {
    const u64 key = key_of(a, row, position);
    if (key < low || key >= high) continue;
    const int slot = atomicAdd(&total, 1);
    if (slot < kThreads) keys[slot] = key;
  }
  __syncthreads();
  return total;
}

// Stores the best keys below `high`: all of them if they fit, and otherwise at least kThreads / 4.
inline int collect_best(const Args& a, Index row, u64 high, u64* keys) {
  int found = collect(a, row, 1, high, keys);
  if (found <= kThreads) return found;
  for (u64 too_low = 1, too_high = high; found > kThreads || found < kThreads / 4;) {
    const u64 middle = too_low + (too_high - too_low) / 2;
    found = collect(a, row, middle, high, keys);
    (found > kThreads ? too_low : too_high) = middle;
  }
  return found;
}

inline void sort_descending(u64* keys, int count) {
  const u64 own = threadIdx.x < count ? keys[threadIdx.x] : 0;
  int rank = 0;
  for (int i = 0; i < count; ++i) rank += keys[i] > own;
  __syncthreads();
  if (threadIdx.x < count) keys[rank] = own;
  __syncthreads();
}

KILN_KERNEL(nms) {
  __shared__ u64 keys[kThreads];
  __shared__ Box boxes[kThreads];
  __shared__ bool is_alive[kThreads];
  release_next_kernel();
  await_previous_kernel();
  const auto row = locate(a, blockIdx.x);
  const auto result = [&](int place) -> int& { return a.y.data[row.at[0] + place * a.y_step]; };
  const float threshold =
      kReadsThreshold ? float(widen(a.overlap.data[0])) : __uint_as_float(kOverlapThresholdBits);
  const OverlapMeasure measure = {__uint_as_float(kAreaMarginBits), __uint_as_float(kDistancePowerBits)};
  const int limit = a.limit;
  const int thread = threadIdx.x;
  int kept = 0;
  u64 high = ~u64(0);
  for (int left = kCandidates; left > 0 && kept < limit;) {
    const int found = collect_best(a, row.at[1], high, keys), count = min(found, left);
    if (found == 0) break;
    sort_descending(keys, found);
    high = keys[found - 1];
    left -= count;
    if constexpr (!kHasBoxes) {
      if (thread < min(count, limit - kept)) result(kept + thread) = position_of(keys[thread]);
      kept += count;
      continue;
    }
    bool survives = thread < count;
    if (survives) boxes[thread] = box_at(a, row.at[2], position_of(keys[thread]));
    for (int place = 0; place < kept && survives; ++place)
      survives = !boxes_overlap(box_at(a, row.at[2], result(place)), boxes[thread], threshold, measure);
    is_alive[thread] = survives;
    __syncthreads();
    // A flag is cleared only by a live box before it, so all threads agree on which box is kept next.
    for (int best = 0; best < count && kept < limit; ++best) {
      if (!is_alive[best]) continue;
      if (thread == best) result(kept) = position_of(keys[best]);
      ++kept;
      if (thread > best && is_alive[thread] && boxes_overlap(boxes[best], boxes[thread], threshold, measure))
        is_alive[thread] = false;
      __syncthreads();
    }
  }
  for (int place = kept + thread; place < limit; place += kThreads) result(place) = -1;
}
