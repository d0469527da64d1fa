// This kernel multiplies many rows by packed weights on Hopper, without expanding them in memory. Only the A
// operand of wgmma may come from registers, so it computes the transposed product, as CUTLASS's mixed-input
// GEMM and Machete (Wilkinson, 2024) do: the decoded weights are A, and kRows rows of x are B.
//
// A block computes one tile. Each of its 8 consumer warps decodes kStack panels of 16 columns, and one more
// warp feeds a ring of stages of 128 positions with TMA. The kSplit blocks of a cluster divide K. In the end
// the accumulators pass through shared memory, which transposes them back and adds them in a fixed order.
#pragma once

#include "cuda/codegen/cluster.cuh"
#include "cuda/codegen/epilogue.cuh"
#include "cuda/codegen/hopper.cuh"
#include "cuda/gemv/packed_chunks.cuh"

constexpr int kConsumerWarps = 8, kPanels = kConsumerWarps * kStack, kTileColumns = kPanels * kPanel;
constexpr int kStageSize = kDepth * kChunkSize, kAllStages = (kK + kStageSize - 1) / kStageSize;
constexpr int kChunks = (kK + kChunkSize - 1) / kChunkSize;
constexpr int kBoxSize = 64, kBoxBytes = kRows * 128, kXBytes = kStageSize / kBoxSize * kBoxBytes;
constexpr int kPanelBytes = kDepth * kChunkBytes;
// A "slice" is the 16 positions of one instruction. This many are decoded while the previous ones multiply.
constexpr int kSlicesAtOnce = 4 / kStack;
// A large tile has a whole warpgroup for its producer, which can then give its registers to the consumers.
constexpr bool kTradesRegisters = kThreads == 384;

using Accumulators = float[kStack][kRows / 2];
using TileSums = float[kRows][kSumsPitch];

struct Tile {
  char* shared;
  int rank, first_stage, end_stage, first_panel;
  Index first_row;

  Tile(const Args& a, char* memory) : shared(memory), rank(blockIdx.x % kSplit) {
    first_stage = kAllStages * rank / kSplit;
    end_stage = kAllStages * (rank + 1) / kSplit;
    first_row = blockIdx.x / kSplit % a.row_tiles * kRows;
    first_panel = blockIdx.x / kSplit / a.row_tiles * kPanels;
  }

  u32 x(int slot) const { return shared_address(shared) + slot * kXBytes; }
  char* weights(int slot, int panel) const {
    return shared + kStages * kXBytes + (slot * kPanels + panel) * kPanelBytes;
  }
  Barrier full(int slot) const { return Barrier{shared_address(shared) + kBarriersAt}[slot]; }
  Barrier empty(int slot) const { return full(kStages + slot); }
};

inline int chunks_in(int stage) {
  return kChunks % kDepth == 0 ? kDepth : min(kChunks - stage * kDepth, kDepth);
}

inline void load_weights(const Args& a, const Tile& tile, int stage, int slot) {
  tile.full(slot).expect(kXBytes + kPanels * chunks_in(stage) * kChunkBytes);
#pragma unroll 1
  for (int panel = 0; panel < kPanels; ++panel) {
    copy_chunks(tile.weights(slot, panel), a.weights.data,
                min(tile.first_panel + panel, (kColumns - 1) / kPanel), stage * kDepth, chunks_in(stage),
                [&](char* to, const unsigned char* from, int bytes) {
                  load_bytes(shared_address(to), from, bytes, tile.full(slot));
                });
  }
}

// The first weights are loaded while the previous kernel still runs.
inline void produce(const Args& a, const Tile& tile) {
  prefetch_map(a.x_map);
#pragma unroll 1
  for (int slot = 0; slot < min(kStages, tile.end_stage - tile.first_stage); ++slot)
    load_weights(a, tile, tile.first_stage + slot, slot);
  await_previous_kernel();
  Ring<kStages> ring;
#pragma unroll 1
  for (int stage = tile.first_stage; stage < tile.end_stage; ++stage, ring.advance()) {
    if (stage >= tile.first_stage + kStages) {
      tile.empty(ring.slot).wait(ring.parity ^ 1);
      load_weights(a, tile, stage, ring.slot);
    }
#pragma unroll
    for (int box = 0; box < kStageSize / kBoxSize; ++box) {
      load_box(tile.x(ring.slot) + box * kBoxBytes, a.x_map, stage * kStageSize + box * kBoxSize,
               tile.first_row, tile.full(ring.slot));
    }
  }
}

// Returns the word's first two weights, rounded as the kernel `dequantize` rounds them.
template <class T>
inline u32 scaled_pair(u32 word, u32 zero_point, Scale scale) {
  if constexpr (kIsSame<T, half> && kIsSame<Scale, half> && !kIsFp8) {
    u32 pair = decode_pair<T>(word, 0, zero_point);
    asm("{ .reg .b32 both; mov.b32 both, {%1, %1}; mul.f16x2 %0, %0, both; }"
        : "+r"(pair)
        : "h"(*(const unsigned short*)&scale));
    return pair;
  } else {
    const float low = decode(word, 0, zero_point) * widen(scale),
                high = decode(word, 1, zero_point) * widen(scale);
    return kIsSame<T, half> ? pack_halves(low, high) : pack_bfloats(low, high);
  }
}

// Decodes the A fragment that starts at a position of the stage. Its rows r and r + 8 are the panel's columns
// 2 * r and the next. Shared memory holds anything in a chunk beyond K, so its scales are taken as zero.
inline void decode_slice(const char* panel, int position, int chunks, u32 (&fragment)[4]) {
  const char* chunk = panel + position / kChunkSize * kChunkBytes;
  ColumnPair columns(chunk);
  if (position / kChunkSize >= chunks) columns.scales = {};
  const int own = threadIdx.x % 32 % 4 * 2;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int word = (position % kChunkSize + i / 2 * 8) / kPerWord + own / kPerWord;
    const auto words =
        ((const Vector<u32, 2>*)(chunk + kHeaderBytes))[word * (kPanel / 2) + threadIdx.x % 32 / 4];
    fragment[i] = scaled_pair<Element>(words.of[i % 2] >> own % kPerWord / 2 * kBits,
                                       columns.zero_points[i % 2], columns.scales.of[i % 2]);
  }
}

// ptxas keeps a wgmma's registers only up to the end of an iteration, so each stage awaits its own. The other
// warpgroup fills that gap.
inline void consume(const Tile& tile, int warp, Accumulators& acc) {
  Ring<kStages> ring;
#pragma unroll 1
  for (int stage = tile.first_stage; stage < tile.end_stage; ++stage, ring.advance()) {
    tile.full(ring.slot).wait(ring.parity);
    const u64 x = wgmma_operand<128>(tile.x(ring.slot));
#pragma unroll
    for (int first = 0; first < kStageSize; first += 16 * kSlicesAtOnce) {
      u32 fragments[kSlicesAtOnce * kStack][4];
#pragma unroll
      for (int i = 0; i < kSlicesAtOnce * kStack; ++i) {
        decode_slice(tile.weights(ring.slot, warp * kStack + i % kStack), first + i / kStack * 16,
                     chunks_in(stage), fragments[i]);
#pragma unroll
        for (u32& word : fragments[i]) pin((int&)word);
      }
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < kSlicesAtOnce * kStack; ++i) {
        const int position = first + i / kStack * 16;
        wgmma(acc[i % kStack], fragments[i],
              advanced(x, position / kBoxSize * kBoxBytes + position % kBoxSize * 2),
              stage > tile.first_stage || position > 0);
      }
      wgmma_commit();
      wgmma_wait<1>();
    }
    wgmma_wait<0>();
    if (threadIdx.x % 32 == 0) tile.empty(ring.slot).arrive();
  }
#pragma unroll
  for (int i = 0; i < kStack * kRows / 2; ++i) pin(acc[i / (kRows / 2)][i % (kRows / 2)]);
}

inline void share_sums(const Accumulators& acc, int warp, TileSums& sums) {
#pragma unroll
  for (int i = 0; i < kStack * kRows / 4; ++i) {
    const int panel = i / (kRows / 4), eight = i % (kRows / 4) / 2, odd = i % 2;
    *(float2*)&sums[eight * 8 + threadIdx.x % 32 % 4 * 2 + odd]
                   [(warp * kStack + panel) * kPanel + threadIdx.x % 32 / 4 * 2] = {
        acc[panel][4 * eight + odd], acc[panel][4 * eight + 2 + odd]};
  }
}

inline void synchronize_consumers() { asm volatile("bar.sync 1, %0;" ::"n"(32 * kConsumerWarps) : "memory"); }

inline void synchronize_cluster() {
  __syncwarp();
  if (kSplit == 1) return;
  cluster_arrive();
  cluster_wait();
}

// Each block finishes its share of the tile's rows. A thread keeps its 4 columns, and loads the operands of
// several rows before it stores any.
inline void finish_tile(const Args& a, const Tile& tile, const TileSums& sums) {
  constexpr int kAcross = kTileColumns / 4, kDown = 32 * kConsumerWarps / kAcross, kOwnRows = kRows / kSplit;
  constexpr int kBatch = kOwnRows % (8 * kDown) == 0 ? 8 : (kOwnRows + kDown - 1) / kDown;
  const int local_column = threadIdx.x % kAcross * 4;
  const Index column = tile.first_panel * kPanel + local_column;
  const int count = columns_present<4>(column, kColumns);
  if (count <= 0) return;
  const ColumnValues<4> constants = load_column_values<4>(a, column);
#pragma unroll 1
  for (int first = threadIdx.x / kAcross; first < kOwnRows; first += kBatch * kDown) {
    float results[kBatch][4] = {};
    const auto local_row = [&](int i) {
      return tile.rank * kOwnRows + lesser(first + i * kDown, kOwnRows - 1);
    };
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
#pragma unroll
      for (int rank = 0; rank < kSplit; ++rank) {
        const float* own = &sums[local_row(i)][local_column];
        const float4 part = *(const float4*)(kSplit == 1 ? own : in_block(own, rank));
        results[i][0] += part.x, results[i][1] += part.y, results[i][2] += part.z, results[i][3] += part.w;
      }
      finish(a, lesser<Index>(tile.first_row + local_row(i), a.rows - 1), column, count, constants.of,
             nullptr, results[i]);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * kDown < kOwnRows && tile.first_row + local_row(i) < a.rows)
        store_results(a, tile.first_row + local_row(i), column, count, results[i]);
    }
  }
}

KILN_KERNEL(dequantizing_gemm_sm90) {
  extern __shared__ __align__(1024) char shared[];
  release_next_kernel();
  const Tile tile(a, shared);
  const int warp = __shfl_sync(~0u, int(threadIdx.x / 32), 0);
  if (threadIdx.x < kStages) {
    tile.full(threadIdx.x).init(1);
    tile.empty(threadIdx.x).init(kConsumerWarps);
    publish_shared();
  }
  __syncthreads();

  if (warp >= kConsumerWarps) {
    if constexpr (kTradesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == kConsumerWarps && is_elected()) produce(a, tile);
    synchronize_cluster();
    synchronize_cluster();
  } else {
    if constexpr (kTradesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    await_previous_kernel();
    Accumulators acc;
    consume(tile, warp, acc);
    // The sums take the place of the stages, which the other warpgroup may still read.
    TileSums& sums = *(TileSums*)shared;
    synchronize_consumers();
    share_sums(acc, warp, sums);
    kSplit == 1 ? synchronize_consumers() : synchronize_cluster();
    finish_tile(a, tile, sums);
    synchronize_cluster();  // A block must not exit while others read its sums.
  }
}
