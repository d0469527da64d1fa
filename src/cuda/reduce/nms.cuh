// This kernel is greedy non-maximum suppression. A block handles one class of one image. It takes the
// candidates in rounds of at most kRound, best first, so its memory does not grow with their number. A round
// selects its candidates by bisection on their keys, and sorts them. All threads then test them against the
// boxes that earlier rounds kept and against each other, which gives a matrix of bits, and one warp reads off
// which are kept. The tracks of `locate` are the offsets in y, the scores and the boxes.
#pragma once

#include "core/scalar/box_math.h"

// A candidate has kHelpers threads, in different warps.
constexpr int kRound = 256, kWords = kRound / 32, kHelpers = kThreads / kRound;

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

inline bool covers(const Box& better, const Box& box, float threshold) {
  const OverlapMeasure measure = {__uint_as_float(kAreaMarginBits), __uint_as_float(kDistancePowerBits)};
  return boxes_overlap(better, box, threshold, measure);
}

// Counts the keys in [low, high), and stores at most kRound of them, in no particular order.
inline int collect(const Args& a, Index row, u64 low, u64 high, u64* keys) {
  __shared__ int total;
  __syncthreads();
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  for (Index position = threadIdx.x; position < a.count; position += kThreads) {
    const u64 key = key_of(a, row, position);
    if (key < low || key >= high) continue;
    const int slot = atomicAdd(&total, 1);
    if (slot < kRound) keys[slot] = key;
  }
  __syncthreads();
  return total;
}

// Stores the best keys below `high`: all of them if they fit, and otherwise at least kRound / 4.
inline int collect_best(const Args& a, Index row, u64 high, u64* keys) {
  int found = collect(a, row, 1, high, keys);
  if (found <= kRound) return found;
  for (u64 too_low = 1, too_high = high; found > kRound || found < kRound / 4;) {
    const u64 middle = too_low + (too_high - too_low) / 2;
    found = collect(a, row, middle, high, keys);
    (found > kRound ? too_low : too_high) = middle;
  }
  return found;
}

inline void sort_descending(u64* keys, int count) {
  const u64 own = threadIdx.x < count ? keys[threadIdx.x] : 0;
  int rank = 0;
  for (int i = 0; i < count && threadIdx.x < count; ++i) rank += keys[i] > own;
  __syncthreads();
  if (threadIdx.x < count) keys[rank] = own;
  __syncthreads();
}

// Bit i of word w stands for candidate 32 * w + i.
struct Round {
  Box boxes[kRound], earlier[kRound];
  u32 alive[kWords];
  u32 covered_by[kWords][kRound];  // These are the better candidates that overlap each one.

  // Clears the bits of the candidates that overlap one of the first `count` earlier boxes.
  void suppress_by_earlier(int count, float threshold) {
    const int own = threadIdx.x % kRound;
    bool survives = alive[own / 32] >> own % 32 & 1;
    const Box box = boxes[own];
    for (int i = threadIdx.x / kRound; i < count && survives; i += kHelpers)
      survives = !covers(earlier[i], box, threshold);
    __syncthreads();
    const u32 survivors = __ballot_sync(~0u, survives);
    if (own % 32 == 0) atomicAnd(&alive[own / 32], survivors);
  }

  void compare_candidates(float threshold) {
    const int own = threadIdx.x % kRound;
    if (!(alive[own / 32] >> own % 32 & 1)) return;
    const Box box = boxes[own];
    for (int word = threadIdx.x / kRound; word <= own / 32; word += kHelpers) {
      u32 bits = 0;
#pragma unroll 4
      for (int i = 0; i < 32; ++i) bits |= u32(covers(boxes[32 * word + i], box, threshold)) << i;
      covered_by[word][own] = word < own / 32 ? bits : bits & (1u << own % 32) - 1;
    }
  }

  // One warp leaves the bits of the kept candidates. Within a word it iterates to the fixed point, which
  // takes as many passes as the longest chain of overlaps.
  void keep_uncovered() {
    for (int word = 0; word < kWords; ++word) {
      const int own = 32 * word + threadIdx.x;
      bool is_free = alive[word] >> threadIdx.x & 1;
      for (int i = 0; i < word && is_free; ++i) is_free = (covered_by[i][own] & alive[i]) == 0;
      const u32 better = is_free ? covered_by[word][own] : 0;
      u32 kept = __ballot_sync(~0u, is_free);
      for (u32 before = 0; kept != before;) {
        before = kept;
        kept = __ballot_sync(~0u, is_free && (better & before) == 0);
      }
      __syncwarp();
      if (threadIdx.x == 0) alive[word] = kept;
      __syncwarp();
    }
  }

  int kept_before(int candidate) const {
    int count = 0;
    for (int word = 0; 32 * word < candidate; ++word)
      count += __popc(alive[word] << max(32 * word + 32 - candidate, 0));
    return count;
  }
};

KILN_KERNEL(nms) {
  __shared__ u64 keys[kRound];
  __shared__ Round round;
  release_next_kernel();
  await_previous_kernel();
  const auto row = locate(a, blockIdx.x);
  const auto result = [&](int place) -> int& { return a.y.data[row.at[0] + place * a.y_step]; };
  const float threshold =
      kReadsThreshold ? float(widen(a.overlap.data[0])) : __uint_as_float(kOverlapThresholdBits);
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
    if (thread < kRound)
      round.boxes[thread] = thread < count ? box_at(a, row.at[2], position_of(keys[thread])) : Box{};
    const u32 present = __ballot_sync(~0u, thread < count);
    if (thread < kRound && thread % 32 == 0) round.alive[thread / 32] = present;
    for (int first = 0; first < kept; first += kRound) {
      const int earlier = min(kRound, kept - first);
      if (thread < earlier) round.earlier[thread] = box_at(a, row.at[2], result(first + thread));
      __syncthreads();
      round.suppress_by_earlier(earlier, threshold);
    }
    __syncthreads();
    round.compare_candidates(threshold);
    __syncthreads();
    if (thread < 32) round.keep_uncovered();
    __syncthreads();
    if (thread < count && round.alive[thread / 32] >> thread % 32 & 1) {
      const int place = kept + round.kept_before(thread);
      if (place < limit) result(place) = position_of(keys[thread]);
    }
    kept += round.kept_before(kRound);
  }
  for (int place = kept + thread; place < limit; place += kThreads) result(place) = -1;
}
