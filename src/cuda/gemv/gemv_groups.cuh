// This file chooses a block's rows for gemv.cuh where an index picks each row's matrix, as in a mixture of
// experts. There is a block for every row. That of a group's first row takes the group's first kRows rows,
// that of the next row left over takes the next kRows, and all others exit. So the rows need no sorting.
#pragma once

#include "cuda/gemv/gemv_tile.cuh"

// Indices count as a Gather's do.
inline int group_of(const Args& a, Index row) {
  const long long index = a.indices.data[indices_row(a, row).at[0]];
  return max(0ll, min(index < 0 ? index + kTableGroups : index, kTableGroups - 1ll));
}

class BlockRows {
 public:
  BlockRows(const Args& a, Index* members) : first_(blockIdx.x % a.row_tiles), members_(members) {}

  // Returns false if the block has no rows.
  bool find(const Args& a) {
    group_ = group_of(a, first_);
    if (kRows == 1) return true;
    Index earlier = 0;
#pragma unroll 4
    for (Index row = threadIdx.x; row - threadIdx.x < first_; row += kThreads)
      earlier += __syncthreads_count(row < first_ && group_of(a, row) == group_);
    if (earlier % kRows != 0) return false;
    if (threadIdx.x < 32) collect(a);
    __syncthreads();
    count_ = members_[kRows];
    return true;
  }

  int first_panel() const { return group_ * ((kColumns + kPanel - 1) / kPanel); }
  bool has(const Args&, int row) const { return row < count_; }
  Index at(const Args&, int row) const { return kRows == 1 ? first_ : members_[lesser(row, count_ - 1)]; }

 private:
  void collect(const Args& a) const {
    constexpr int kAtOnce = 8;
    int found = 0;
    for (Index start = first_ + threadIdx.x; start - threadIdx.x < a.rows && found < kRows;
         start += 32 * kAtOnce) {
      bool matches[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        matches[i] =
            group_of(a, lesser<Index>(start + 32 * i, a.rows - 1)) == group_ && start + 32 * i < a.rows;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const u32 lanes = __ballot_sync(~0u, matches[i]);
        const int place = found + __popc(lanes & (1u << threadIdx.x) - 1);
        if (matches[i] && place < kRows) members_[place] = start + 32 * i;
        found += __popc(lanes);
      }
    }
    if (threadIdx.x == 0) members_[kRows] = lesser(found, kRows);
  }

  Index first_;
  Index* members_;  // The count follows them.
  int group_ = 0, count_ = 1;
};
