// This file moves packed weights to shared memory in chunks of kChunkSize positions. A chunk is a block of a
// panel, or a part of a large block behind a copy of its header.
#pragma once

#include "cuda/gemv/packed_weights.cuh"

constexpr int kChunksPerBlock = kBlockSize / kChunkSize, kCodeBytes = kChunkBytes - kHeaderBytes;

// Copies `count` chunks by calls of copy(to, from, bytes), whose sizes are multiples of 16.
template <class Copy>
inline void copy_chunks(char* to, const unsigned char* matrix, int panel, int first, int count,
                        const Copy& copy) {
  if constexpr (kChunksPerBlock == 1) {
    copy(to, block_at(matrix, panel, first), count * kChunkBytes);
  } else {
    for (int i = 0; i < count; ++i, to += kChunkBytes) {
      const unsigned char* block = block_at(matrix, panel, (first + i) / kChunksPerBlock);
      copy(to, block, kHeaderBytes);
      copy(to + kHeaderBytes, block + kHeaderBytes + (first + i) % kChunksPerBlock * kCodeBytes, kCodeBytes);
    }
  }
}

// A ColumnPair holds a chunk's header for the columns 2 * (lane / 4) and the next.
struct ColumnPair {
  Vector<Scale, 2> scales;
  u32 zero_points[2] = {u32(kZeroPoint), u32(kZeroPoint)};

  explicit ColumnPair(const char* chunk) : scales(((const Vector<Scale, 2>*)chunk)[threadIdx.x % 32 / 4]) {
    if (kZeroPoint >= 0) return;
    const u32 both = ((const unsigned short*)(chunk + kScaleBytes))[threadIdx.x % 32 / 4];
    zero_points[0] = both & 0xFF, zero_points[1] = both >> 8;
  }
};
