// The three ways in which a warp of wgmma_product finishes its rows of a tile. `prepare` comes before the
// sums, `write` after them. A thread holds sums[4 * j + 2 * lower + i]: column 8 * j + 2 * (lane % 4) + i.
#pragma once

#include "cuda/kernels/wgmma_tile.cuh"

inline int lane_column() { return threadIdx.x % 4 * 2; }

// Applies the epilogue to two columns of one row. A row of -1 reads no operand.
inline void finish_pair(const Args& a, const Block& block, Index row, int column, const float* residual,
                        float (&pair)[2]) {
  const Index global_column = block.first_column() + column;
  finish(a, row, global_column, row < 0 ? 0 : columns_present<2>(global_column, a.columns),
         staged_column_pair<kTileColumns>(block.constants(), column).of, residual, pair);
}

template <int kKind, class Arguments = Args>
struct Writer;

// Through shared memory and TMA, in chunks of 16 rows by kChunkBytes. The residual arrives in the same
// chunks.
template <class Arguments>
struct Writer<kStoreStaged, Arguments> {
  static constexpr int kChunkColumns = kChunkBytes / sizeof(Result), kChunks = kTileColumns / kChunkColumns;
  const Arguments& a;
  const Block& block;
  const int warp;
  u32 parity = 0;

  u32 chunk_at(int m, int chunk) const {
    return kOutputAt + (warp * kOutputSlots + (m * kChunks + chunk) % kOutputSlots) * 16 * kChunkBytes;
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
      done.expect(kStack * 16 * kTileColumns * sizeof(Result));
#pragma unroll
      for (int i = 0; i < kStack * kChunks; ++i) {
        const Pixel corner = warp_corner(a, tile, warp, i / kChunks);
        const u32 to = block.base + chunk_at(i / kChunks, i % kChunks);
        const int column = block.first_column() + i % kChunks * kChunkColumns;
        if (kLoader == kLoadHalo) load_box(to, a.residual_map, column, corner.w, corner.h, corner.n, done);
        if (kLoader != kLoadHalo) load_box(to, a.residual_map, column, corner.w, done);
      }
    }
  }

  // Finishes 16 columns from `first`, which lie at byte `offset` of each row of the chunk.
  void stage_columns(const float* sums, const Index (&rows)[2], int first, u32 chunk, int offset) const {
    const int lane = threadIdx.x % 32;
    const u32 matrices =
        block.base + chunk + swizzled<kChunkBytes>(lane % 16 * kChunkBytes + offset + lane / 16 * 16);
    u32 words[4] = {};
    if (sizeof(Result) == 2 && kHasResidual) load_matrices(matrices, words);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = i / 2 * 8 + lane_column();
      float2& cell =
          *(float2*)(block.shared + chunk +
                     swizzled<kChunkBytes>((lane / 4 + i % 2 * 8) * kChunkBytes + offset + 4 * column));
      float pair[2] = {sums[2 * i], sums[2 * i + 1]}, residual[2];
      unpack_halves(words[i], residual);
      if (sizeof(Result) == 4 && kHasResidual) residual[0] = cell.x, residual[1] = cell.y;
      finish_pair(a, block, rows[i % 2], first + column, residual, pair);
      words[i] = pack_halves(pair[0], pair[1]);
      if (sizeof(Result) == 4) cell = {pair[0], pair[1]};
    }
    if (sizeof(Result) == 2) store_matrices(matrices, words);
  }

  void write(int tile, const Sums& sums) {
    const bool is_leader = threadIdx.x % 32 == 0;
    if (kHasResidual) block.residual_ready(warp).wait(parity);
    parity ^= 1;
#pragma unroll
    for (int m = 0; m < kStack; ++m) {
      const Pixel corner = warp_corner(a, tile, warp, m);
      const Index rows[2] = {thread_row(a, corner, 0), thread_row(a, corner, 1)};
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        if (!kHasResidual && is_leader) await_stores_read<kOutputSlots - 1>();
        __syncwarp();
#pragma unroll
        for (int column = 0; column < kChunkColumns; column += 16) {
          const int first = chunk * kChunkColumns + column;
          stage_columns(sums[m] + first / 2, rows, first, chunk_at(m, chunk), column * sizeof(Result));
        }
        publish_shared();
        __syncwarp();
        const u32 from = block.base + chunk_at(m, chunk);
        const int column = block.first_column() + chunk * kChunkColumns;
        if (is_leader && kLoader == kLoadHalo) store_box(a.y_map, column, corner.w, corner.h, corner.n, from);
        if (is_leader && kLoader != kLoadHalo) store_box(a.y_map, column, corner.w, from);
      }
    }
  }

  void stop() const {
    if (threadIdx.x % 32 == 0) await_stores_read<0>();
  }
};

// From registers, to any layout. With a split depth, each block of the cluster owns a share of the columns:
// it receives everyone's partial sums for them, and adds them in the order of the ranks.
template <class Arguments>
struct Writer<kStoreDirect, Arguments> {
  static constexpr int kOwned = kTileColumns / 8 / kSplit, kConsumers = 32 * kConsumerWarps;
  const Arguments& a;
  const Block& block;
  const int warp;
  float residuals[kStack][kOwned][2][2];

  int column_of(int owned) const { return (block.rank * kOwned + owned) * 8 + lane_column(); }
  static u32 inbox(int rank, int owned) {
    return kOutputAt + ((rank * kOwned + owned) * kConsumers + threadIdx.x) * 16;
  }

  void start() const {
    if (kSplit > 1) cluster_wait();
  }

  void prepare(int tile) {
    if constexpr (kHasResidual) {
#pragma unroll
      for (int i = 0; i < kStack * kOwned * 2; ++i) {
        const int m = i / 2 / kOwned, owned = i / 2 % kOwned;
        const Index row = thread_row(a, warp_corner(a, tile, warp, m), i % 2);
        const Index column = block.first_column() + column_of(owned);
        load(a.residual, residual_row(a, row).at[0] + column * a.residual_step, a.residual_step,
             row < 0 ? 0 : columns_present<2>(column, a.columns), residuals[m][owned][i % 2]);
      }
    }
  }

  void exchange(Sums& sums) const {
#pragma unroll
    for (int j = 0; j < kTileColumns / 8; ++j) {
      send_to_block(j / kOwned, block.base + inbox(block.rank, j % kOwned), sums[0] + 4 * j,
                    block.partial_sums_ready());
    }
    block.partial_sums_ready().wait(0);
#pragma unroll
    for (int owned = 0; owned < kOwned; ++owned) {
      float* total = sums[0] + 4 * owned;
      total[0] = total[1] = total[2] = total[3] = 0;
#pragma unroll
      for (int rank = 0; rank < kSplit; ++rank) {
        const float4 part = *(const float4*)(block.shared + inbox(rank, owned));
        total[0] += part.x, total[1] += part.y, total[2] += part.z, total[3] += part.w;
      }
    }
  }

  void write(int tile, Sums& sums) const {
    if (kSplit > 1) exchange(sums);
#pragma unroll
    for (int i = 0; i < kStack * 2; ++i) {
      const int m = i / 2, lower = i % 2;
      const Index row = thread_row(a, warp_corner(a, tile, warp, m), lower);
      if (row < 0) continue;
#pragma unroll
      for (int owned = 0; owned < kOwned; ++owned) {
        float pair[2] = {sums[m][4 * owned + 2 * lower], sums[m][4 * owned + 2 * lower + 1]};
        finish_pair(a, block, row, column_of(owned), residuals[m][owned][lower], pair);
        const Index column = block.first_column() + column_of(owned);
        store_results(a, row, column, columns_present<2>(column, a.columns), pair);
      }
    }
  }

  void stop() const {}
};

// The maximum of each 2 x 2 pixels of the halo loader's squares. A thread holds the two pixels above one
// another; it trades columns with the thread that holds the two beside them.
template <class Arguments>
struct Writer<kStorePooled, Arguments> {
  const Arguments& a;
  const Block& block;
  const int warp;

  void start() const {}
  void prepare(int) const {}

  void write(int tile, const Sums& sums) const {
    const int across = threadIdx.x % 32 / 4;
    const bool is_right = across % 2;
#pragma unroll
    for (int m = 0; m < kStack; ++m) {
      const Pixel corner = warp_corner(a, tile, warp, m);
      const Index rows[2] = {thread_row(a, corner, 0), thread_row(a, corner, 1)};
      const int w = (corner.w + across) / 2, h = corner.h / 2;
      const bool exists = w < a.width / 2 && h < a.height / 2 && corner.n < a.images;
      const Index pooled_row = (corner.n * (a.height / 2) + h) * (a.width / 2) + w;
#pragma unroll
      for (int first = 0; first < kTileColumns; first += 16) {
        float pairs[4][2], results[2];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          pairs[i][0] = sums[m][first / 2 + 2 * i], pairs[i][1] = sums[m][first / 2 + 2 * i + 1];
          finish_pair(a, block, rows[i % 2], first + i / 2 * 8 + lane_column(), nullptr, pairs[i]);
        }
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const float low = scalar_max(pairs[0][i], pairs[1][i]), high = scalar_max(pairs[2][i], pairs[3][i]);
          results[i] = scalar_max(is_right ? high : low, __shfl_xor_sync(~0u, is_right ? low : high, 4));
        }
        const Index column = block.first_column() + first + is_right * 8 + lane_column();
        if (exists) store_results(a, pooled_row, column, columns_present<2>(column, a.columns), results);
      }
    }
  }

  void stop() const {}
};
