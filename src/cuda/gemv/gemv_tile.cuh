// This file has what the parts of gemv.cuh share: a tile's shape and accumulators, and the copies.
#pragma once

#include "cuda/codegen/hopper.cuh"

constexpr int kWarps = kThreads / 32;
constexpr int kTileColumns = kPanels * kPanel;
constexpr int kAllPanels = kMatrices * kPanels;  // Those of the first matrix come first.
constexpr bool kUsesMma = !kIsSame<Element, float>;

// A lane accumulates two columns of each panel, for each group of rows. With mma, a group has 8 rows, and the
// four sums are rows 2 * (lane % 4) and the next of the first column, and then of the second. On CUDA cores,
// a group is one row, and sums 0 and 2 hold the lane's part of it, which is a quarter of K.
constexpr int kGroupRows = kUsesMma ? 8 : 1, kGroups = (kRows + kGroupRows - 1) / kGroupRows;
using Accumulators = float[kAllPanels][kGroups][4];

inline int lane_index() { return threadIdx.x % 32; }

// Starts to copy 16 bytes to shared memory, or zeros unless the source `exists`. Before Ampere, the copy ends
// at once.
inline void copy_vector(char* to, const void* from, bool exists = true) {
  if constexpr (kHasAsyncCopies) {
    copy_piece(shared_address(to), from, exists, 16);
  } else {
    *(uint4*)to = exists ? __ldg((const uint4*)from) : uint4{};
  }
}
