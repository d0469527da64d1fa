// This file multiplies the hidden state by one slice of the recurrent weights, for persistent_rnn.cuh.
//
// A slice has a row for each gate of each of its kUnits hidden units, in tiles of 16 rows. K is divided into
// chunks of four 16-byte pieces. The warps form a kWarpsM x kWarpsK grid, and each takes kTiles tiles by
// kWarpChunks chunks. Lane l holds piece l % 4 of rows l / 4 and l / 4 + 8 of each, with their words
// interleaved, which gives the A fragments of two mma.sync. The B fragments are then the same piece of the
// state, since the order of K does not matter. CUDA cores use that layout too.
//
// The first kHeldChunks of a warp stay in registers, and the next kSharedChunks in shared memory. Any others
// are read from L2 in every turn.
#pragma once

#include "cuda/codegen/mma.cuh"

constexpr int kPerPiece = 16 / sizeof(Element);
constexpr int kStatePieces = kWarpsK * kWarpChunks * kRows * 4;
constexpr int kSumPitch = kWarpsM * kTiles * 16 + 4;  // The padding spreads a warp's stores over all banks.

// The state of kRows sequences lies as [chunk][row][4] pieces.
inline int state_piece(int row, int piece) { return (piece / 4 * kRows + row) * 4 + piece % 4; }

class SliceProduct {
 public:
  static constexpr int kChunkPieces = kTiles * 2 * kThreads;

  explicit SliceProduct(uint4* shared) : shared_(shared + threadIdx.x) {}

  // A thread reads back only what it stored itself, so this needs no barrier.
  void load(const Args& a, int slice) {
    global_ = (const uint4*)a.weights.data + u64(slice) * kWarpChunks * kChunkPieces + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kHeldChunks * kTiles * 2; ++i) held_[i] = global_[i * kThreads];
#pragma unroll 4
    for (int i = 0; i < kSharedChunks * kTiles * 2; ++i)
      shared_[i * kThreads] = global_[kHeldChunks * kChunkPieces + i * kThreads];
  }

  // Writes the partial sums as [kWarpsK][kRows][kSumPitch].
  void multiply(const uint4* state, float* sums) const {
    const int warp = threadIdx.x / 32, warp_k = warp / kWarpsM;
    state += warp_k * kWarpChunks * kRows * 4;
    Accumulators acc = {};
#pragma unroll
    for (int chunk = 0; chunk < kHeldChunks; ++chunk)
      add_chunk<1>(acc, held_ + chunk * kTiles * 2, state + chunk * kRows * 4);
    constexpr int kResidentChunks = kHeldChunks + kSharedChunks;
#pragma unroll kUnrolledChunks
    for (int chunk = kHeldChunks; chunk < kResidentChunks; ++chunk)
      add_chunk<kThreads>(acc, shared_ + (chunk - kHeldChunks) * kChunkPieces, state + chunk * kRows * 4);
#pragma unroll kUnrolledChunks
    for (int chunk = kResidentChunks; chunk < kWarpChunks; ++chunk)
      add_chunk<kThreads>(acc, global_ + chunk * kChunkPieces, state + chunk * kRows * 4);
    store(acc, sums + warp_k * kRows * kSumPitch + warp % kWarpsM * kTiles * 16 + threadIdx.x % 32 / 4);
  }

 private:
  static constexpr int kUnrolledChunks = kTiles > 2 ? 1 : 2;
  // On tensor cores a column is a tile of 8 sequences, and on CUDA cores it is one sequence.
  static constexpr int kColumns = kUsesMma ? (kRows + 7) / 8 : kRows;
  using Accumulators = float[kTiles][kColumns][kUsesMma ? 4 : 2];

  template <int kStride>
  static void add_chunk(Accumulators& acc, const uint4* weights, const uint4* state) {
    const int lane = threadIdx.x % 32;
    uint4 right[kColumns];
#pragma unroll
    for (int column = 0; column < kColumns; ++column)
      right[column] = state[(kUsesMma ? (column * 8 + lane / 4) % kRows : column) * 4 + lane % 4];
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int tile = i % kTiles, half = i / kTiles;
      const uint4 left = weights[(tile * 2 + half) * kStride];
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
        const uint4& piece = right[column];
        add_words(acc[tile][column], left, half ? piece.z : piece.x, half ? piece.w : piece.y);
      }
    }
  }

  template <int kCount>
  static void add_words(float (&acc)[kCount], uint4 left, u32 low, u32 high) {
    if constexpr (kCount == 4) {
      mma(Element(), acc, {left.x, left.y, left.z, left.w}, low, high);
    } else {
      const auto real = [](u32 word) { return __uint_as_float(word); };
      acc[0] = fmaf(real(left.z), real(high), fmaf(real(left.x), real(low), acc[0]));
      acc[1] = fmaf(real(left.w), real(high), fmaf(real(left.y), real(low), acc[1]));
    }
  }

  static void store(const Accumulators& acc, float* sums) {
    const int quarter = threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < kTiles * kColumns; ++i) {
      const int tile = i / kColumns, column = i % kColumns;
#pragma unroll
      for (int j = 0; j < (kUsesMma ? 4 : 2); ++j) {
        float sum = acc[tile][column][j];
        if constexpr (kUsesMma) {
          const int row = column * 8 + quarter * 2 + j % 2;
          if (row < kRows) sums[row * kSumPitch + tile * 16 + j / 2 * 8] = sum;
        } else {
          sum += __shfl_xor_sync(~0u, sum, 1);
          sum += __shfl_xor_sync(~0u, sum, 2);
          if (quarter == 0) sums[column * kSumPitch + tile * 16 + j * 8] = sum;
        }
      }
    }
  }

  uint4 held_[kHeldChunks > 0 ? kHeldChunks* kTiles * 2 : 1];
  uint4* shared_;
  const uint4* global_;
};
