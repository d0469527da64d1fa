// The wgmma kernels apply their epilogues band by band. A band is a range of kColumns columns of the tile.
//
// wgmma gives a thread two adjacent columns out of every eight, in an "upper" row and in the "lower" row
// eight below it. The weights' columns are permuted within each band (see WeightPacking::band), so that those
// accumulators belong to a quarter of the band's columns, all adjacent. A thread can therefore store whole
// vectors in any type. It processes each vector in pieces of up to four columns.
//
// Sparse weights are the instruction's A, so it computes the transpose, and the lanes change roles. A warp
// then has one band, of 16 columns from each of its instructions, and a thread has an eighth of those, again
// adjacent (see SparsePacking::stack). It has two adjacent rows out of every eight.
#pragma once

#include "cuda/codegen/epilogue.cuh"

// For transposed results, the accumulators of consecutive instructions lie kTransposedPitch apart.
template <int kColumns, int kTransposedPitch = 0>
struct Band {
  static constexpr bool kIsTransposed = kTransposedPitch > 0;
  // A warp finishes a "chunk" of kChunkRows rows of the band at once. kLanes lanes share each row, and a
  // thread has a vector in kThreadRows rows.
  static constexpr int kChunkRows = kIsTransposed ? 32 : 16, kLanes = kIsTransposed ? 8 : 4;
  static constexpr int kThreadRows = kChunkRows * kLanes / 32;
  static constexpr int kVectorSize = kColumns / kLanes, kPiece = lesser(kVectorSize, 4);

  struct Vectors {
    float of[kThreadRows][kVectorSize];
  };

  static int lane_in_row() { return kIsTransposed ? threadIdx.x % 32 / 4 : threadIdx.x % 4; }
  static int vector_start(int band) { return band * kColumns + lane_in_row() * kVectorSize; }
  // Returns the position of one of the thread's rows in its chunk.
  static int row_in_chunk(int row) {
    return kIsTransposed ? row / 2 * 8 + threadIdx.x % 4 * 2 + row % 2 : threadIdx.x % 32 / 4 + 8 * row;
  }

  // Copies `count` values of a per-column constant to shared memory. The pieces that a row's lanes read at
  // the same time are placed side by side, which avoids bank conflicts.
  static void stage(const float* constant, int count, int threads, float* staged) {
#pragma unroll
    for (u32 first = 0; first < count; first += threads) {
      const u32 column = first + threadIdx.x;
      const u32 lane = column % kColumns / kVectorSize, piece = column % kVectorSize / kPiece;
      if (column < count)
        staged[column / kColumns * kColumns + (piece * kLanes + lane) * kPiece + column % kPiece] =
            constant[column];
    }
  }

  // Reads V staged values for the thread's vector, from element `first` on, which must be a multiple of V.
  template <int V>
  static void read(const float* staged, int first, float (&values)[V]) {
    constexpr int kAtOnce = lesser(V, kPiece);
#pragma unroll
    for (int i = 0; i < V; i += kAtOnce) {
      const int at = ((first + i) / kPiece * kLanes + lane_in_row()) * kPiece + (first + i) % kPiece;
      widen(*(const Vector<float, kAtOnce>*)(staged + at), (float(&)[kAtOnce])values[i]);
    }
  }

  // Returns the accumulator for element i of the vector in one of the thread's rows.
  static Accumulator accumulator_at(const Accumulator* acc, int row, int i) {
    if (kIsTransposed) return acc[i / 2 * kTransposedPitch + row / 2 * 4 + i % 2 * 2 + row % 2];
    return acc[i / 2 * 4 + 2 * row + i % 2];
  }

  // Calls epilogue(row, first, constants, piece) for each piece of all vectors. `staged` points at the band
  // in the first of kOperands constants, which lie `pitch` floats apart.
  template <int kOperands, class Epilogue>
  static Vectors finish(const Accumulator* acc, const float* staged, int pitch, Epilogue epilogue) {
    Vectors results;
#pragma unroll
    for (int first = 0; first < kVectorSize; first += kPiece) {
      float constants[kOperands + 1][kPiece];
#pragma unroll
      for (int i = 0; i < kOperands; ++i) read(staged + i * pitch, first, constants[i]);
#pragma unroll
      for (int row = 0; row < kThreadRows; ++row) {
        float piece[kPiece];
#pragma unroll
        for (int i = 0; i < kPiece; ++i) piece[i] = accumulator_at(acc, row, first + i);
        epilogue(row, first, constants, piece);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) results.of[row][first + i] = piece[i];
      }
    }
    return results;
  }
};
