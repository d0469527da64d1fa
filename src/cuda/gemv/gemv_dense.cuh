// This file loads and multiplies the chunks of gemv.cuh for weights that are floats, stored as [N][K]. A
// chunk is 128 bytes of each of a panel's 16 columns, swizzled against bank conflicts.
#pragma once

#include "cuda/gemv/gemv_tile.cuh"

constexpr int kPerVector = 16 / sizeof(Weight);

// Returns the first or the second of the columns that this lane accumulates.
inline int own_column(int which) { return lane_index() / 4 + 8 * which; }

inline void load_chunks(char* to, const Weight* matrix, int panel, int first, int /*count*/) {
  constexpr long long kPitch = (kK + kPerVector - 1) / kPerVector * kPerVector;
#pragma unroll
  for (int i = 0; i < 4 * kDepth; ++i) {
    const int column = i / kDepth * 4 + lane_index() / 8, chunk = i % kDepth, vector = lane_index() % 8;
    const int position = (first + chunk) * kChunkSize + vector * kPerVector;
    const bool exists = position < kK && (kColumns % kPanel == 0 || panel * kPanel + column < kStoredColumns);
    copy_vector(to + chunk * kChunkBytes + swizzled<128>(column * 128 + vector * 16),
                matrix + (exists ? (panel * kPanel + column) * kPitch + position : 0), exists);
  }
}

// Multiplies one chunk of every panel. Those lie kDepth chunks apart, and the rows of x lie kXPitch apart.
template <class T>
inline void multiply_chunks(const char* chunks, const T* x, Accumulators& acc) {
  const int lane = lane_index();
#pragma unroll
  for (int part = 0; part < 2; ++part) {
    if constexpr (kUsesMma) {
      u32 right[kGroups][4];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const int row = (group * kGroupRows + lane % 8) % kRows;
        load_matrices(shared_address(x + row * kXPitch + part * 32 + lane / 8 * 8), right[group]);
      }
#pragma unroll
      for (int i = 0; i < 2 * kAllPanels; ++i) {
        const int panel = i % kAllPanels, step = i / kAllPanels, vector = 4 * part + 2 * step + lane / 16;
        u32 left[4];
        load_matrices(shared_address(chunks) + panel * kDepth * kChunkBytes +
                          swizzled<128>(lane % 16 * 128 + vector * 16),
                      left);
#pragma unroll
        for (int group = 0; group < kGroups; ++group)
          mma(T(), acc[panel][group], left, right[group][2 * step], right[group][2 * step + 1]);
      }
    } else {
      const int vector = lane % 4 * 2 + part;
#pragma unroll
      for (int i = 0; i < 2 * kAllPanels; ++i) {
        const auto weights =
            *(const Vector<Weight, kPerVector>*)(chunks + i / 2 * kDepth * kChunkBytes +
                                                 swizzled<128>(own_column(i % 2) * 128 + vector * 16));
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          const auto values = *(const Vector<T, kPerVector>*)(x + row * kXPitch + vector * kPerVector);
#pragma unroll
          for (int j = 0; j < kPerVector; ++j)
            acc[i / 2][row][i % 2 * 2] += widen(weights.of[j]) * values.of[j];
        }
      }
    }
  }
}
