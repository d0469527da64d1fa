// This kernel computes a convolution, or a MatMul with constant weights, as an implicit GEMM on Hopper's
// tensor cores. It is persistent and warp-specialized: two producer warps fill a ring of shared-memory stages
// by TMA, and kWarpgroups consumer warpgroups multiply them with wgmma and apply the epilogue.
//
// gemm_sm90_mainloop.cuh has the tile layout, the producers and the main loop. This file has the three ways
// to store a tile, and the kernel that puts the parts together.
#pragma once

#include "cuda/gemm/gemm_sm90_epilogue.cuh"
#include "cuda/gemm/gemm_sm90_mainloop.cuh"
#include "cuda/gemm/gemm_sm90_prologue.cuh"

using TileBand = Band<kBandColumns, kIsSparse ? kInstructionAccumulators : 0>;
using Vectors = TileBand::Vectors;
constexpr int kVectorSize = TileBand::kVectorSize, kThreadRows = TileBand::kThreadRows;
constexpr int kChunkRows = TileBand::kChunkRows;
// A warp's part of a tile is kChunksDown x kBands chunks.
constexpr int kChunksDown = kIsSparse ? 64 * kSlabs / kChunkRows : kStack;
constexpr int kBands = kIsSparse ? 1 : kTileColumns / kBandColumns;

// Returns the position of one of the warp's bands among those of the tile.
inline int band_in_tile(int warp, int band) { return kIsSparse ? warp : band; }

inline int band_column(const Block& block, int warp, int band) {
  return block.first_column() + band_in_tile(warp, band) * kBandColumns;
}

inline int vector_column(const Block& block, int warp, int band) {
  return block.first_column() + TileBand::vector_start(band_in_tile(warp, band));
}

inline const Accumulator* chunk_accumulators(const Accumulators& acc, int m, int band) {
  return kIsSparse ? acc[0] + m * 2 * kThreadRows : acc[m] + band * 2 * kVectorSize;
}

// These are the rows of the result that a warp holds in its chunks `m`.
struct ChunkRows {
  ChunkRows(const Args& a, int tile, int warp, int m) {
    constexpr int kPerSlab = 64 / kChunkRows;
    const int first = (kIsSparse ? m : warp) % kPerSlab * kChunkRows;
    corner = slab_corner(a, first_slab(a, tile) + (kIsSparse ? m / kPerSlab : warp / 4 * kStack + m));
    (kLoader == kLoadHalo ? corner.h : corner.w) += kLoader == kLoadHalo ? first / 8 : first;
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) of[i] = row_at(a, TileBand::row_in_chunk(i));
  }

  Index row_at(const Args& a, u32 in_chunk) const {
    if (kLoader != kLoadHalo) return corner.w + int(in_chunk) < a.rows ? corner.w + int(in_chunk) : -1;
    const int w = corner.w + in_chunk % 8, h = corner.h + in_chunk / 8;
    return w < a.width && h < a.height && corner.n < a.images ? (corner.n * a.height + h) * a.width + w : -1;
  }

  Pixel corner;           // This is the first of them.
  Index of[kThreadRows];  // These are the thread's own, or -1 beyond the result.
};

// Applies the epilogue to a chunk's accumulators. No operand is read for a row of -1.
inline Vectors finish_chunk(const Args& a, const Block& block, int warp, const ChunkRows& rows, int band,
                            const Accumulator* acc, const Vectors& residuals) {
  return TileBand::finish<kColumnOperands>(
      acc, block.constants() + band_in_tile(warp, band) * kBandColumns, kTileColumns,
      [&](int i, int first, auto& constants, auto& piece) {
        const Index column = vector_column(block, warp, band) + first;
        const int count = rows.of[i] < 0 ? 0 : columns_present<TileBand::kPiece>(column, a.columns);
        finish(a, rows.of[i], column, count, constants, residuals.of[i] + first, piece);
      });
}

// A Writer applies the epilogue to a warp's rows of a tile and stores them. The kernel calls `prepare` before
// the tile's main loop, so that the residual arrives during it, and `write` afterwards.
template <int kKind, class Arguments = Args>
struct Writer;

// The staged writer stores by TMA from shared memory, chunk by chunk. TMA loads the
// residual into the same chunks. They have TMA's swizzle for their row length (see `swizzled`), which spreads
// a warp's rows over the banks.
template <class Arguments>
struct Writer<kStoreStaged, Arguments> {
  static constexpr int kChunkBytes = kBandColumns * sizeof(Result),
                       kVectorBytes = kVectorSize * sizeof(Result);
  using Word = typename WordOf<lesser(kVectorBytes, 16)>::Type;
  const Arguments& a;
  const Block& block;
  const int warp;
  u32 parity = 0;

  u32 chunk_at(int m, int band) const {
    return kOutputAt + (warp * kOutputSlots + (m * kBands + band) % kOutputSlots) * kChunkRows * kChunkBytes;
  }

  Word& word_at(u32 chunk, int row, int word) const {
    const u32 at = TileBand::row_in_chunk(row) * kChunkBytes + TileBand::lane_in_row() * kVectorBytes +
                   word * sizeof(Word);
    return *(Word*)(block.shared + chunk + swizzled<kChunkBytes>(at));
  }

  void start() const {
    if (threadIdx.x == 0) prefetch_map(a.y_map);
    if constexpr (kHasResidual) {
      if (threadIdx.x == 32) prefetch_map(a.residual_map);
    }
  }

  void prepare(int tile) {
    if constexpr (kHasResidual) {
      if (threadIdx.x % 32 != 0) return;
      await_stores_read<0>();
      const Barrier done = block.residual_ready(warp);
      done.expect(kChunksDown * kBands * kChunkRows * kChunkBytes);
#pragma unroll
      for (int i = 0; i < kChunksDown * kBands; ++i) {
        const Pixel corner = ChunkRows(a, tile, warp, i / kBands).corner;
        const u32 to = block.base + chunk_at(i / kBands, i % kBands);
        const int column = band_column(block, warp, i % kBands);
        if (kLoader == kLoadHalo) load_box(to, a.residual_map, column, corner.w, corner.h, corner.n, done);
        if (kLoader != kLoadHalo) load_box(to, a.residual_map, column, corner.w, done);
      }
    }
  }

  Vectors read_chunk(u32 chunk) const {
    Vectors vectors;
#pragma unroll
    for (int row = 0; kHasResidual && row < kThreadRows; ++row) {
      Vector<Result, kVectorSize> vector;
#pragma unroll
      for (int word = 0; word < kVectorBytes / sizeof(Word); ++word)
        ((Word*)vector.of)[word] = word_at(chunk, row, word);
      widen(vector, vectors.of[row]);
    }
    return vectors;
  }

  void write_chunk(u32 chunk, const Vectors& vectors) const {
#pragma unroll
    for (int row = 0; row < kThreadRows; ++row) {
      const Vector<Result, kVectorSize> vector = narrow_vector<Result>(vectors.of[row]);
#pragma unroll
      for (int word = 0; word < kVectorBytes / sizeof(Word); ++word)
        word_at(chunk, row, word) = ((const Word*)vector.of)[word];
    }
  }

  void write(int tile, const Accumulators& acc) {
    const bool is_leader = threadIdx.x % 32 == 0;
    if (kHasResidual) block.residual_ready(warp).wait(parity);
    parity ^= 1;
#pragma unroll
    for (int m = 0; m < kChunksDown; ++m) {
      const ChunkRows rows(a, tile, warp, m);
      const Pixel corner = rows.corner;
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const u32 chunk = chunk_at(m, band);
        if (!kHasResidual && is_leader) await_stores_read<kOutputSlots - 1>();
        __syncwarp();
        write_chunk(chunk, finish_chunk(a, block, warp, rows, band, chunk_accumulators(acc, m, band),
                                        read_chunk(chunk)));
        publish_shared();
        __syncwarp();
        const int column = band_column(block, warp, band);
        if (is_leader && kLoader == kLoadHalo)
          store_box(a.y_map, column, corner.w, corner.h, corner.n, block.base + chunk);
        if (is_leader && kLoader != kLoadHalo) store_box(a.y_map, column, corner.w, block.base + chunk);
      }
    }
  }

  void stop() const {
    if (threadIdx.x % 32 == 0) await_stores_read<0>();
  }
};

// The direct writer stores from registers, to any layout. It also completes split-K: each block of the
// cluster owns a share of the bands, and receives every block's partial accumulators for them through
// distributed shared memory. It adds them in rank order, so the result is deterministic.
template <class Arguments>
struct Writer<kStoreDirect, Arguments> {
  static constexpr int kOwnedBands = kBands / kSplit, kOwnedQuads = kTileColumns / 8 / kSplit;
  const Arguments& a;
  const Block& block;
  const int warp;
  Vector<Residual, kVectorSize> residuals[kChunksDown][kOwnedBands][kThreadRows];

  // Returns where this thread receives a quad, which is four accumulators, from the block `rank`.
  static u32 inbox(int rank, int quad) {
    return kOutputAt + ((rank * kOwnedQuads + quad) * 32 * kConsumerWarps + threadIdx.x) * 16;
  }

  void start() const {}

  void prepare(int tile) {
    if constexpr (kHasResidual) {
#pragma unroll
      for (int i = 0; i < kChunksDown * kOwnedBands * kThreadRows; ++i) {
        const int m = i / kThreadRows / kOwnedBands, owned = i / kThreadRows % kOwnedBands;
        const Index row = ChunkRows(a, tile, warp, m).of[i % kThreadRows];
        const Index column = vector_column(block, warp, block.rank * kOwnedBands + owned);
        residuals[m][owned][i % kThreadRows] = fetch<kVectorSize>(
            a.residual, residual_row(a, row).at[0] + column * a.residual_step, a.residual_step,
            row < 0 ? 0 : columns_present<kVectorSize>(column, a.columns));
      }
    }
  }

  void exchange(Accumulator* acc) const {
#pragma unroll
    for (int quad = 0; quad < kTileColumns / 8; ++quad) {
      send_to_block(quad / kOwnedQuads, block.base + inbox(block.rank, quad % kOwnedQuads),
                    (const u32*)(acc + 4 * quad), block.partial_sums_ready());
    }
    block.partial_sums_ready().wait_for_cluster(0);
#pragma unroll
    for (int i = 0; i < kOwnedQuads * kSplit; ++i) {
      const int quad = i / kSplit, rank = i % kSplit;
      const auto part = *(const Vector<Accumulator, 4>*)(block.shared + inbox(rank, quad));
#pragma unroll
      for (int j = 0; j < 4; ++j) acc[4 * quad + j] = rank == 0 ? part.of[j] : acc[4 * quad + j] + part.of[j];
    }
  }

  void write(int tile, Accumulators& acc) const {
    if (kSplit > 1) exchange(acc[0]);
#pragma unroll
    for (int m = 0; m < kChunksDown; ++m) {
      const ChunkRows rows(a, tile, warp, m);
#pragma unroll
      for (int owned = 0; owned < kOwnedBands; ++owned) {
        const int band = block.rank * kOwnedBands + owned;
        Vectors addends;
#pragma unroll
        for (int row = 0; kHasResidual && row < kThreadRows; ++row)
          widen(residuals[m][owned][row], addends.of[row]);
        const Vectors results =
            finish_chunk(a, block, warp, rows, band, chunk_accumulators(acc, m, owned), addends);
        const Index column = vector_column(block, warp, band);
#pragma unroll
        for (int row = 0; row < kThreadRows; ++row) {
          store_results(a, rows.of[row], column,
                        rows.of[row] < 0 ? 0 : columns_present<kVectorSize>(column, a.columns),
                        results.of[row]);
        }
      }
    }
  }

  void stop() const {}
};

// The pooled writer fuses 2 x 2 max pooling, for the halo loader's squares. A thread holds two vertically
// adjacent pixels, and exchanges half of its vector with the thread that holds the two pixels beside them.
template <class Arguments>
struct Writer<kStorePooled, Arguments> {
  static constexpr int kHalf = kVectorSize / 2;
  const Arguments& a;
  const Block& block;
  const int warp;

  void start() const {}
  void prepare(int) const {}

  static bool is_right() { return threadIdx.x / 4 % 2; }

  // `value(lower, i)` returns element i of the thread's upper or lower vector.
  template <class T, class Value>
  static void pool(Value value, T (&largest)[kHalf]) {
#pragma unroll
    for (int i = 0; i < kHalf; ++i) {
      const T low = scalar_max(value(0, i), value(1, i));
      const T high = scalar_max(value(0, kHalf + i), value(1, kHalf + i));
      largest[i] = scalar_max(is_right() ? high : low, __shfl_xor_sync(~0u, is_right() ? low : high, 4));
    }
  }

  // If the epilogue is monotonic, the accumulators are pooled first, so that it runs on a quarter of the
  // values.
  void pool_band(const ChunkRows& rows, int band, const Accumulator* acc, float (&results)[kHalf]) const {
    if constexpr (kPoolsAccumulators) {
      Accumulator largest[kHalf];
      pool([&](int lower, int i) { return TileBand::accumulator_at(acc, lower, i); }, largest);
      float constants[kColumnOperands + 1][kHalf];
#pragma unroll
      for (int i = 0; i < kHalf; ++i) results[i] = largest[i];
#pragma unroll
      for (int i = 0; i < kColumnOperands; ++i) {
        TileBand::read(block.constants() + i * kTileColumns + band * kBandColumns, is_right() * kHalf,
                       constants[i]);
      }
      finish(a, 0, 0, 0, constants, nullptr, results);
    } else {
      const Vectors vectors = finish_chunk(a, block, warp, rows, band, acc, {});
      pool([&](int lower, int i) { return vectors.of[lower][i]; }, results);
    }
  }

  void write(int tile, const Accumulators& acc) const {
    const int across = threadIdx.x % 32 / 4;
#pragma unroll
    for (int m = 0; m < kChunksDown; ++m) {
      const ChunkRows rows(a, tile, warp, m);
      const Pixel corner = rows.corner;
      const int w = (corner.w + across) / 2, h = corner.h / 2;
      const bool exists = w < a.width / 2 && h < a.height / 2 && corner.n < a.images;
      const Index pooled_row = (corner.n * (a.height / 2) + h) * (a.width / 2) + w;
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        float results[kHalf];
        pool_band(rows, band, chunk_accumulators(acc, m, band), results);
        const Index column = vector_column(block, warp, band) + is_right() * kHalf;
        store_results(a, pooled_row, column, exists ? columns_present<kHalf>(column, a.columns) : 0, results);
      }
    }
  }

  void stop() const {}
};

template <class Arguments>
inline void consume(const Arguments& a, const Block& block, int warp) {
  Writer<kStore> writer{a, block, warp};
#pragma unroll
  for (int i = 0; i < kColumnOperands; ++i) {
    TileBand::stage(column_operand(a, i).data + block.first_column(), kTileColumns, 32 * kConsumerWarps,
                    block.constants() + i * kTileColumns);
  }
  if constexpr (kHasPrologue) stage_prologue_constants(a, block);
  asm volatile("bar.sync 1, %0;" ::"n"(32 * kConsumerWarps) : "memory");
  writer.start();
  await_previous_kernel();
  if (kWeightsStay) block.weights_ready().wait(0);
  Rings rings;
  for (int tile = block.first_tile; tile < a.row_tiles; tile += block.tile_step) {
    writer.prepare(tile);
    __syncwarp();
    Accumulators acc;
    if constexpr (kHasPrologue && kLoader == kLoadRows) {
      multiply_tile_from_registers(a, block, warp / 4, tile, rings, acc);
    } else {
      multiply_tile(a, block, warp / 4, tile, rings, acc);
    }
    writer.write(tile, acc);
  }
  writer.stop();
}

inline void init_barriers(const Block& block) {
  for (int slot = 0; slot < kStages; ++slot) {
    block.full(slot).init(kWeightsStay || kStreamsTaps ? 1 : 2);
    block.empty(slot).init(kConsumerWarps);
  }
  for (int slot = 0; slot < kTapStages; ++slot) {
    block.tap_full(slot).init(1);
    block.tap_empty(slot).init(kConsumerWarps);
  }
  if (kWeightsStay) block.weights_ready().init(1);
  for (int warp = 0; kHasResidual && kStore == kStoreStaged && warp < kConsumerWarps; ++warp) {
    block.residual_ready(warp).init(1);
  }
  if (kSplit > 1) {
    block.partial_sums_ready().init(1);
    block.partial_sums_ready().expect(64 * kSlabs * kTileColumns * sizeof(float));
  }
  publish_shared();
}

KILN_KERNEL(gemm_sm90) {
  extern __shared__ __align__(1024) char shared[];
  const Block block(shared);
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  release_next_kernel();
  if (threadIdx.x == 0) init_barriers(block);
  __syncthreads();
  if (kSplit > 1) publish_barriers_to_cluster();

  if (warp < kConsumerWarps) {
    consume(a, block, warp);
  } else if (warp == kConsumerWarps) {
    if (is_elected()) produce_input(a, block);
  } else if (is_elected()) {
    produce_weights(a, block);
    prefetch_later_weights(a);
  }
}
