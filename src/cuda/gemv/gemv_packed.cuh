// This file loads and multiplies the chunks of gemv.cuh for packed weights.
//
// Within each step of 32 positions, lane l decodes 8 consecutive ones, from 8 * (l % 4) on, of two adjacent
// columns. A sum does not depend on the order of K, so they enter the mma as they lie. The codes are exact in
// 16 bits, and the scales are applied to the FP32 sums of each chunk.
#pragma once

#include "cuda/gemv/gemv_tile.cuh"
#include "cuda/gemv/packed_chunks.cuh"

constexpr int kStep = 32, kPerLane = 8, kLaneWords = kPerLane / kPerWord;

// Returns the first or the second of the columns that this lane accumulates.
inline int own_column(int which) { return lane_index() / 4 * 2 + which; }

inline void load_chunks(char* stage, const unsigned char* matrix, int panel, int first, int count) {
  copy_chunks(stage, matrix, panel, first, count, [](char* to, const unsigned char* from, int bytes) {
#pragma unroll
    for (int start = 0; start < kDepth * kChunkBytes; start += 32 * 16) {
      const int at = start + lane_index() * 16;
      if (at < bytes) copy_vector(to + at, from + at);
    }
  });
}

template <class T>
inline void multiply_step(const char* codes, const u32 (&zero_points)[2], const T* x,
                          float (&sums)[kGroups][4]) {
  const int pair = lane_index() / 4, quarter = lane_index() % 4;
  Vector<u32, 2> words[kLaneWords];
#pragma unroll
  for (int i = 0; i < kLaneWords; ++i)
    words[i] = ((const Vector<u32, 2>*)codes)[(quarter * kLaneWords + i) * (kPanel / 2) + pair];
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const int row = kUsesMma ? (group * kGroupRows + pair) % kRows : group;
    const auto values = *(const Vector<T, kPerLane>*)(x + row * kXPitch + quarter * kPerLane);
    if constexpr (kIsSame<T, float>) {
#pragma unroll
      for (int i = 0; i < 2 * kPerLane; ++i) {
        const int column = i % 2, at = i / 2;
        sums[group][2 * column] +=
            decode(words[at / kPerWord].of[column], at % kPerWord, zero_points[column]) * values.of[at];
      }
    } else {
#pragma unroll
      for (int first = 0; first < kPerLane / 2; first += 2) {
        u32 left[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int column = i % 2, at = 2 * (first + i / 2);
          left[i] = decode_pair<T>(words[at / kPerWord].of[column], at % kPerWord / 2, zero_points[column]);
        }
        const u32* right = (const u32*)values.of;
        mma(T(), sums[group], left, right[first], right[first + 1]);
      }
    }
  }
}

// Multiplies one chunk of every panel. Those lie kDepth chunks apart, and the rows of x lie kXPitch apart.
inline void multiply_chunks(const char* chunks, const Element* x, Accumulators& acc) {
#pragma unroll
  for (int panel = 0; panel < kAllPanels; ++panel) {
    const char* chunk = chunks + panel * kDepth * kChunkBytes;
    const ColumnPair columns(chunk);
    float sums[kGroups][4] = {};
#pragma unroll
    for (int at = 0; at < kChunkSize; at += kStep)
      multiply_step(chunk + kHeaderBytes + at * kPanel * kBits / 8, columns.zero_points, x + at, sums);
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      acc[panel][i / 4][i % 4] +=
          sums[i / 4][i % 4] * (widen(columns.scales.of[i % 4 / 2]) * kPairCorrection<Element>);
    }
  }
}
