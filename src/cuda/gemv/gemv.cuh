// This kernel multiplies a few rows by a matrix of weights at the speed of memory, or by two matrices whose
// results one epilogue combines, as in a gated MLP. On tensor cores the weights are mma's A operand and up to
// 8 rows are its B, so a single row wastes little.
//
// The kernel is persistent. A block takes kRows rows, and loops over tiles of kPanels panels of 16 columns.
// K is divided into "chunks" of kChunkSize positions. In each of a tile's kRounds rounds, every warp takes
// kDepth consecutive chunks, so the warps split K. Each warp has a ring of kStages stages in shared memory,
// which it fills itself with cp.async. The warps meet only at the end of a tile.
//
// With programmatic dependent launch, kEarlyStages are filled while the previous kernel ends, which keeps
// DRAM busy between kernels. The "megakernel" of Spector et al. ("Look Ma, No Bubbles!", 2025) overlaps its
// loads likewise.
//
// The rows x either stream through the rings too, or a prologue computes them whole (gemv_prologue.cuh). The
// tactic includes gemv_dense.cuh or gemv_packed.cuh, which define load_chunks and multiply_chunks, and
// gemv_rows.cuh or gemv_groups.cuh, which define BlockRows.
#pragma once

#include "cuda/gemv/gemv_epilogue.cuh"

constexpr int kStageBytes = kAllPanels * kDepth * kChunkBytes;
constexpr bool kHasWholeRounds = kChunks == kRounds * kWarps * kDepth;
constexpr bool kRefills = kStages < (kColumnTiles + kColumnBlocks - 1) / kColumnBlocks * kRounds;

// A Work is one round of one tile.
struct Work {
  int tile, round = 0;

  bool exists() const { return tile < kColumnTiles; }
  void advance() {
    if (++round == kRounds) round = 0, tile += kColumnBlocks;
  }
};

struct WarpPipeline {
  char* shared;
  int warp;
  const BlockRows& rows;

  int first_chunk(int round) const { return (round * kWarps + warp) * kDepth; }
  char* weights(int slot) const { return shared + (warp * kStages + slot) * kStageBytes; }
  Element* x(int slot, int round) const {
    return (Element*)(shared + kXAt) +
           (kStreamsX ? (warp * kStages + slot) * kRows * kXPitch : first_chunk(round) * kChunkSize);
  }

  void load_weights(const Args& a, Work work, int slot) const {
    const int first = first_chunk(work.round);
    const int count = kHasWholeRounds ? kDepth : max(0, min(kChunks - first, kDepth));
#pragma unroll
    for (int i = 0; count > 0 && i < kAllPanels; ++i) {
      load_chunks(weights(slot) + i * kDepth * kChunkBytes, matrix(a, i / kPanels),
                  rows.first_panel() + lesser(work.tile * kPanels + i % kPanels, (kColumns - 1) / kPanel),
                  first, count);
    }
  }

  template <class Arguments>
  void load_x(const Arguments& a, int round, int slot) const {
    if constexpr (Arguments::streams_x) {
      constexpr int kElements = 16 / sizeof(Element), kVectors = kDepth * kChunkSize / kElements;
#pragma unroll
      for (int first = 0; first < kRows * kVectors; first += 32) {
        const int row = (first + lane_index()) / kVectors, at = (first + lane_index()) % kVectors * kElements;
        const int position = first_chunk(round) * kChunkSize + at;
        if (row >= kRows) break;
        const Index start = x_row(a, rows.at(a, row)).at[0];
        copy_vector((char*)(x(slot, round) + row * kXPitch + at),
                    a.x.data + start + (position < kK ? position : 0), position < kK);
      }
    }
  }

  // Each stage is one group of copies, which is empty beyond the last tile.
  void load_stage(const Args& a, Work work, int slot) const {
    if (work.exists()) {
      load_weights(a, work, slot);
      load_x(a, work.round, slot);
    }
    close_copy_group();
  }

  void multiply(int round, int slot, Accumulators& acc) const {
    await_copy_groups<kStages - 1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      if (!kHasWholeRounds && first_chunk(round) + i >= kChunks) break;
      multiply_chunks(weights(slot) + i * kChunkBytes, x(slot, round) + i * kChunkSize, acc);
    }
  }
};

KILN_KERNEL(gemv) {
  extern __shared__ __align__(128) char shared[];
  const int first_tile = blockIdx.x / a.row_tiles;
  BlockRows rows(a, (Index*)(shared + kMembersAt));
  // The shuffle tells the compiler that the warp's index is uniform.
  const WarpPipeline pipeline{shared, __shfl_sync(~0u, int(threadIdx.x / 32), 0), rows};
  Prologue prologue(a);
  TileEpilogue epilogue(first_tile);
  epilogue.load_constants(a);
  Work ahead{first_tile};
#pragma unroll 1
  for (int slot = 0; slot < kEarlyStages; ++slot, ahead.advance()) {
    if (ahead.exists()) pipeline.load_weights(a, ahead, slot);
    if (!kStreamsX) close_copy_group();
  }
  await_previous_kernel();
  // Only now has every SM room for a block of the next kernel. Released earlier, those blocks would crowd
  // onto the first SMs to become free.
  release_next_kernel();
  if (!rows.find(a)) return;

  epilogue.load_residual(a, rows);
  prologue.run(a, rows, first_tile == 0, (Element*)(shared + kXAt), (float*)(shared + kStatisticsAt));
  Work early{first_tile};
#pragma unroll
  for (int slot = 0; kStreamsX && slot < kEarlyStages; ++slot, early.advance()) {
    if (early.exists()) pipeline.load_x(a, early.round, slot);
    close_copy_group();
  }
#pragma unroll 1
  for (int slot = kEarlyStages; slot < kStages; ++slot, ahead.advance()) pipeline.load_stage(a, ahead, slot);

  PartialSums& partial = *(PartialSums*)(shared + kSumsAt);
  Ring<kStages> ring;
  for (int tile = first_tile;;) {
    Accumulators acc = {};
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round, ring.advance(), ahead.advance()) {
      pipeline.multiply(round, ring.slot, acc);
      __syncwarp();
      kRefills ? pipeline.load_stage(a, ahead, ring.slot) : close_copy_group();
    }
    if (tile != first_tile) __syncthreads();  // The previous tile's sums have then been read.
    share_sums(acc, partial);
    __syncthreads();
    epilogue.run(a, rows, partial);
    tile += kColumnBlocks;
    if (kColumnTiles == kColumnBlocks || tile >= kColumnTiles) break;
    epilogue = TileEpilogue(tile);
    epilogue.load_constants(a);
    epilogue.load_residual(a, rows);
  }
}
