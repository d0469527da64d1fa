// This file ends a tile of gemv.cuh. The warps' sums are added through shared memory in a fixed order, and
// each thread then finishes two adjacent columns of a row. With two matrices, the first one's result is the
// residual of the second one's epilogue.
#pragma once

#include "cuda/codegen/epilogue.cuh"
#include "cuda/gemv/gemv_tile.cuh"

using PartialSums = float[kWarps][kRows][kSumsPitch];

inline void share_sums(const Accumulators& acc, PartialSums& partial) {
  const int quarter = threadIdx.x % 4;
#pragma unroll
  for (int i = 0; i < kAllPanels * kGroups; ++i) {
    const int panel = i / kGroups, group = i % kGroups;
#pragma unroll
    for (int j = 0; j < 4; j += kUsesMma && kRows > 1 ? 1 : 2) {
      float sum = acc[panel][group][j];
      if (!kUsesMma) {
        sum += __shfl_xor_sync(~0u, sum, 1);
        sum += __shfl_xor_sync(~0u, sum, 2);
      }
      const int row = kUsesMma ? group * kGroupRows + 2 * quarter + j % 2 : group;
      if (kUsesMma ? row < kRows : quarter == 0)
        partial[threadIdx.x / 32][row][panel * kPanel + own_column(j / 2)] = sum;
    }
  }
}

// A TileEpilogue loads its operands at the start of a tile, so that they have arrived by its end.
class TileEpilogue {
 public:
  explicit TileEpilogue(int tile) : first_column_(tile * kTileColumns) {}

  template <class Arguments>
  void load_constants(const Arguments& a) {
#pragma unroll
    for (int i = 0; i < kOwnPairs; ++i) {
      if (local_row(i) >= kRows) continue;
      constants_[i] = load_column_values<2>(a, column(i));
      if constexpr (Arguments::is_gated) {
#pragma unroll
        for (int j = 0; j < kNextColumnOperands; ++j)
          load(next_column_operand(a, j), column(i), 1, 2, next_constants_[i][j]);
      }
    }
  }

  template <class Arguments>
  void load_residual(const Arguments& a, const BlockRows& rows) {
    if constexpr (Arguments::has_residual) {
#pragma unroll
      for (int i = 0; i < kOwnPairs; ++i) {
        if (!exists(a, rows, i)) continue;
        residual_[i] = fetch<2>(a.residual,
                                residual_row(a, rows.at(a, local_row(i))).at[0] + column(i) * a.residual_step,
                                a.residual_step, count(i));
      }
    }
  }

  template <class Arguments>
  void run(const Arguments& a, const BlockRows& rows, const PartialSums& partial) const {
#pragma unroll
    for (int i = 0; i < kOwnPairs; ++i) {
      if (!exists(a, rows, i)) continue;
      float results[kMatrices][2] = {};
#pragma unroll
      for (int j = 0; j < kMatrices * kWarps; ++j) {
        const int matrix = j / kWarps;
        const float2 sums =
            *(const float2*)&partial[j % kWarps][local_row(i)][matrix * kTileColumns + local_column(i)];
        results[matrix][0] += sums.x, results[matrix][1] += sums.y;
      }
      const Index row = rows.at(a, local_row(i));
      float residual[2];
      widen(residual_[i], residual);
      finish(a, row, column(i), count(i), constants_[i].of, residual, results[0]);
      if constexpr (Arguments::is_gated)
        next_finish(a, row, column(i), count(i), next_constants_[i], results[0], results[kMatrices - 1]);
      store_results(a, row, column(i), count(i), results[kMatrices - 1]);
    }
  }

 private:
  static constexpr int kRowPairs = kTileColumns / 2,
                       kOwnPairs = (kRows * kRowPairs + kThreads - 1) / kThreads;

  static int local_row(int i) { return (i * kThreads + threadIdx.x) / kRowPairs; }
  static int local_column(int i) { return (i * kThreads + threadIdx.x) % kRowPairs * 2; }
  Index column(int i) const { return first_column_ + local_column(i); }
  int count(int i) const { return columns_present<2>(column(i), kColumns); }
  bool exists(const Args& a, const BlockRows& rows, int i) const {
    return local_row(i) < kRows && rows.has(a, local_row(i)) && count(i) > 0;
  }

  Index first_column_;
  ColumnValues<2> constants_[kOwnPairs];
  float next_constants_[kOwnPairs][kNextColumnOperands + 1][2];
  Vector<Residual, 2> residual_[kOwnPairs];  // Widening it at once would wait for the load.
};
