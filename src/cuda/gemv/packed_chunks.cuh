// This file moves packed weights to shared memory in chunks of kChunkSize positions. A chunk is a block of a
// panel, or a part of a large block behind a copy of its header.
#pragma once

#include "cuda/gemv/packed_weights.cuh"
#include "cuda/gemv/weight_copies.cuh"

constexpr int kChunksPerBlock = kBlockSize / kChunkSize, kCodeBytes = kChunkBytes - kHeaderBytes;

// Starts to copy `count` chunks, at most kDepth.
inline void load_chunks(char* to, Tensor<unsigned char, 1> matrix, int panel, int first, int count,
                        Barrier done) {
  if constexpr (kChunksPerBlock == 1) {
    stream_bytes<kDepth * kChunkBytes>(to, block_at(matrix.data, panel, first), count * kChunkBytes, done);
  } else {
    for (int i = 0; i < count; ++i, to += kChunkBytes) {
      const unsigned char* block = block_at(matrix.data, panel, (first + i) / kChunksPerBlock);
      stream_bytes<kHeaderBytes>(to, block, kHeaderBytes, done);
      stream_bytes<kCodeBytes>(to + kHeaderBytes,
                               block + kHeaderBytes + (first + i) % kChunksPerBlock * kCodeBytes, kCodeBytes,
                               done);
    }
  }
}

// A ColumnPair holds a chunk's header for the columns 2 * (lane / 4) and the next.
struct ColumnPair {
  Vector<Scale, 2> scales;
  u32 zero_points[2] = {u32(kZeroPoint), u32(kZeroPoint)};

  explicit ColumnPair(const char* chunk) : scales(((const Vector<Scale, 2>*)chunk)[lane_index() / 4]) {
    if (kZeroPoint >= 0) return;
    const u32 both = ((const unsigned short*)(chunk + kScaleBytes))[lane_index() / 4];
    zero_points[0] = both & 0xFF, zero_points[1] = both >> 8;
  }
};
