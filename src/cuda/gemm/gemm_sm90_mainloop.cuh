// This file has the tile layout, the producers and the main loop of gemm_sm90.cuh. A is the input, and B is
// the packed weights.
//
// A block keeps one tile of kTileColumns columns, and loops over tiles of rows. A tile consists of "slabs" of
// 64 rows, the M of one wgmma, and each of the kWarpgroups warpgroups takes kStack of them. K advances in
// steps of kRowBytes of the channels at one filter tap. With split-K, the kSplit blocks of a cluster share a
// tile's steps. There are three loaders for A:
//   rows    A is a plain matrix, and a slab is 64 consecutive rows.
//   im2col  A slab is 64 consecutive output pixels, which TMA gathers once for each tap.
//   halo    A slab is a square of 8 x 8 pixels. TMA loads it with its border, once for all taps of a plane.
// The planes of a volume's result count as images of the batch.
//
// B stays in shared memory (kWeightsStay), or shares the ring of stages with A. With the halo loader, a stage
// of A lasts for many steps, so B has a ring of kTapStages of its own.
//
// Shared memory holds the stages of A, those of B, the output staging, the per-column constants, the
// prologue's per-channel constants and the barriers, in that order. A and B are K-major, in rows of kRowBytes
// that are swizzled against bank conflicts as `swizzled` in hopper.cuh describes. TMA swizzles A, and B is
// packed that way in advance.
//
// The tactic generates `wgmma`, one instruction with M = 64, N = kTileColumns and 32 bytes of K.
//
// With 2:4 sparse weights (kIsSparse), the operands change places, since only an instruction's A may be
// sparse. Its N then covers the tile's kSlabs slabs, and its K is 64 bytes. The warpgroups divide the columns
// instead: each takes kStack blocks of 64, which sparse_weights.h describes.
#pragma once

#include "cuda/codegen/hopper.cuh"

enum { kLoadRows, kLoadIm2col, kLoadHalo };
enum { kStoreStaged, kStoreDirect, kStorePooled };

constexpr int kConsumerWarps = 4 * kWarpgroups;
constexpr int kPlaneTaps = kWindowHeight * kWindowWidth, kTaps = kWindowDepth * kPlaneTaps;
constexpr int kWeightStepBytes = kTileColumns * kColumnBytes;
constexpr int kTapsPerStage = kLoader == kLoadHalo ? kPlaneTaps : 1;
constexpr int kStagesPerTile = kTaps * kChannelBlocks / kTapsPerStage;

constexpr bool kStreamsTaps = kLoader == kLoadHalo && !kWeightsStay;

constexpr int kInstructionAccumulators = (kIsSparse ? 64 * kSlabs : kTileColumns) / 2;
using Accumulators = Accumulator[kStack][kInstructionAccumulators];

struct Block {
  char* shared;
  u32 base;
  int rank;  // This is the block's rank among the kSplit blocks that share a tile.
  int column_tile, first_tile, tile_step;
  int first_stage, end_stage;  // The block takes this range of each tile's kStagesPerTile stages.

  explicit Block(char* memory) : shared(memory), base(shared_address(memory)) {
    rank = blockIdx.x % kSplit;
    column_tile = blockIdx.x / kSplit % kColumnTiles;
    first_tile = blockIdx.x / (kSplit * kColumnTiles);
    tile_step = gridDim.x / (kSplit * kColumnTiles);
    first_stage = kStagesPerTile * rank / kSplit;
    end_stage = kStagesPerTile * (rank + 1) / kSplit;
    // If the main loop might be skipped, ptxas would copy accumulators in it and serialize the wgmmas.
    __builtin_assume(first_stage < end_stage);
  }

  int first_column() const { return column_tile * kTileColumns; }
  u32 input(int slot) const { return base + slot * kSlabs * kSlabBytes; }
  u32 weights(int slot) const { return base + kWeightsAt + slot * kWeightStepBytes; }
  float* constants() const { return (float*)(shared + kConstantsAt); }

  Barrier full(int slot) const { return Barrier{base + kBarriersAt}[slot]; }
  Barrier empty(int slot) const { return full(kStages + slot); }
  Barrier weights_ready() const { return full(2 * kStages); }
  Barrier partial_sums_ready() const { return full(2 * kStages + 1); }
  Barrier residual_ready(int warp) const { return full(2 * kStages + 2 + warp); }
  Barrier tap_full(int slot) const { return residual_ready(kConsumerWarps + slot); }
  Barrier tap_empty(int slot) const { return tap_full(kTapStages + slot); }
};

struct Rings {
  Ring<kStages> stages;
  Ring<kTapStages> taps;
};

// Every consumer warp calls this when it has read a slot.
inline void release_slot(Barrier empty) {
  if (threadIdx.x % 32 == 0) empty.arrive();
}

// A Pixel is a position in the convolution's result. Without the halo loader, only `w` is used, and it is the
// GEMM's row.
struct Pixel {
  int w, h, n;
};

inline int first_slab(const Args& a, int tile) {
  return (a.backwards ? a.row_tiles - 1 - tile : tile) * kSlabs;
}

inline Pixel slab_corner(const Args& a, u32 slab) {
  if (kLoader != kLoadHalo) return {int(slab * 64), 0, 0};
  return {int(slab % a.slabs_across * 8), int(slab / a.slabs_across % a.slabs_down * 8),
          int(slab / a.slabs_across / a.slabs_down)};
}

inline int stage_channel(const Block& block, u32 stage) {
  return block.column_tile / kColumnTilesPerGroup * kGroupChannels + stage % kChannelBlocks * kStepChannels;
}

// Returns the index, in the packed weights, of the step that multiplies a stage of A at one of its taps.
inline int weight_step(u32 stage, int tap) {
  if (kLoader != kLoadHalo || kWindowDepth == 1) return tap * kChannelBlocks + stage;
  return (stage / kChannelBlocks * kTapsPerStage + tap) * kChannelBlocks + stage % kChannelBlocks;
}

inline void load_input_stage(const Args& a, const Block& block, int tile, u32 stage, int slot) {
  const int channel = stage_channel(block, stage);
  const u32 row = first_slab(a, tile) * 64, tap = stage / kChannelBlocks;
  const Barrier done = block.full(slot);
  if (kLoader == kLoadRows) {
    done.expect(kSlabs * kSlabBytes);
    load_box(block.input(slot), a.x_map, channel, row, done);
  } else if (kLoader == kLoadIm2col) {
    done.expect(kSlabs * kSlabBytes);
    const int w = row % a.width * kStrideAcross - a.pad_left,
              h = row / a.width % a.height * kStrideDown - a.pad_top;
    const u32 image = row / a.width / a.height;
    const int across = tap % kWindowWidth * kDilationAcross;
    if (kIsVolume) {
      load_im2col(block.input(slot), a.x_map, channel, w, h, image % a.planes * kStrideDeep - a.pad_front,
                  image / a.planes, across, tap / kWindowWidth % kWindowHeight * kDilationDown,
                  tap / kPlaneTaps * kDilationDeep, done);
    } else {
      load_im2col(block.input(slot), a.x_map, channel, w, h, image, across,
                  tap / kWindowWidth * kDilationDown, done);
    }
  } else {
    done.expect(kSlabs * kPatchHeight * kPatchWidth * kRowBytes);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const Pixel corner = slab_corner(a, first_slab(a, tile) + slab);
      const u32 to = block.input(slot) + slab * kSlabBytes, image = corner.n;
      const int w = corner.w - a.pad_left, h = corner.h - a.pad_top;
      const int d = image % a.planes * kStrideDeep + tap * kDilationDeep - a.pad_front;
      if (kIsVolume) load_box(to, a.x_map, channel, w, h, d, image / a.planes, done);
      if (!kIsVolume) load_box(to, a.x_map, channel, w, h, image, done);
    }
  }
}

// The two producers follow. Each runs in one thread of a warp of its own.
inline void produce_input(const Args& a, const Block& block) {
  prefetch_map(a.x_map);
  await_previous_kernel();
  Ring<kStages> ring;
  for (int tile = block.first_tile; tile < a.row_tiles; tile += block.tile_step) {
#pragma unroll 1
    for (int stage = block.first_stage; stage < block.end_stage; ++stage, ring.advance()) {
      block.empty(ring.slot).wait(ring.parity ^ 1);
      load_input_stage(a, block, tile, stage, ring.slot);
    }
  }
}

// Packed weights lie step by step as they will in shared memory, so a plain bulk copy loads them.
template <class T>
inline void load_weight_step(Tensor<T, 1> weights, const Block& block, int step, int slot, Barrier done) {
  const char* tile = (const char*)weights.data + u64(block.column_tile) * kWeightStepBytes;
  load_bytes(block.weights(slot), tile + u64(step) * kWeightPitch, kWeightStepBytes, done);
}

// The axes of this map are K, three that permute the columns of a band, and the bands.
inline void load_weight_step(const TensorMap& weights, const Block& block, int step, int slot, Barrier done) {
  load_box(block.weights(slot), weights, step * kStepChannels, 0, 0, 0, block.first_column() / kBandColumns,
           done);
}

// The weights do not depend on the previous kernel, so this producer starts while that one still runs.
inline void produce_weights(const Args& a, const Block& block) {
  if (kWeightsStay) {
    block.weights_ready().expect(kTaps * kChannelBlocks * kWeightStepBytes);
    for (int step = 0; step < kTaps * kChannelBlocks; ++step)
      load_weight_step(a.weights, block, step, step, block.weights_ready());
    return;
  }
  Ring<kStreamsTaps ? kTapStages : kStages> ring;
  for (int tile = block.first_tile; tile < a.row_tiles; tile += block.tile_step) {
#pragma unroll 1
    for (int stage = block.first_stage; stage < block.end_stage; ++stage) {
#pragma unroll 1
      for (int tap = 0; tap < kTapsPerStage; ++tap, ring.advance()) {
        (kStreamsTaps ? block.tap_empty(ring.slot) : block.empty(ring.slot)).wait(ring.parity ^ 1);
        const Barrier done = kStreamsTaps ? block.tap_full(ring.slot) : block.full(ring.slot);
        done.expect(kWeightStepBytes);
        load_weight_step(a.weights, block, weight_step(stage, tap), ring.slot, done);
      }
    }
  }
}

// With the halo loader, each tap reads the same patch from another starting pixel, and the eight-row groups
// of A lie one patch row apart.
constexpr int kInputGroupBytes = (kLoader == kLoadHalo ? kPatchWidth : 8) * kRowBytes;

inline int tap_offset(int tap) {
  return (tap / kWindowWidth * kDilationDown * kPatchWidth + tap % kWindowWidth * kDilationAcross) *
         kRowBytes;
}

// Issues the wgmma instructions of one step of K.
template <class Sums>
inline void multiply_step(u64 input, u64 weights, int tap, bool is_first_stage, Sums& acc) {
#pragma unroll
  for (int k_byte = 0; k_byte < kRowBytes; k_byte += 32) {
#pragma unroll
    for (int m = 0; m < kStack; ++m) {
      wgmma(acc[m], advanced(input, m * kSlabBytes + tap_offset(tap) + k_byte), advanced(weights, k_byte),
            !is_first_stage || tap > 0 || k_byte > 0);
    }
  }
}

// Multiplies one step of sparse weights, and waits for the result. The instructions read their metadata from
// registers until they end, so the next step's cannot be loaded before. Other warpgroups fill that gap.
template <class Sum>
inline void multiply_sparse_step(const Block& block, int group, u64 input, u32 weights, bool is_first_step,
                                 Sum (&acc)[kStack][kInstructionAccumulators]) {
  constexpr int kKeptBytes = kRowBytes / 2, kBlockBytes = 64 * kColumnBytes;
  // Patches are not evenly spaced as rows are, so each needs an instruction of its own.
  constexpr int kPatches = kLoader == kLoadHalo ? kSlabs : 1, kEach = kInstructionAccumulators / kPatches;
  const u32 own = weights + group * kStack * kBlockBytes;
  const char* metadata_at = block.shared + (own - block.base) + 64 * kKeptBytes +
                            threadIdx.x / 32 % 4 * 16 * (kColumnBytes - kKeptBytes);
  Vector<u32, 2> metadata[kStack];
#pragma unroll
  for (int m = 0; m < kStack; ++m) metadata[m] = sparse_metadata<Element>(metadata_at + m * kBlockBytes);
  const u64 kept = wgmma_operand<kKeptBytes>(own);
  wgmma_begin();
#pragma unroll
  for (int i = 0; i < 2 * kStack * kPatches; ++i) {
    const int part = i / (kStack * kPatches), m = i / kPatches % kStack, patch = i % kPatches;
    wgmma((Sum(&)[kEach])acc[m][patch * kEach], advanced(kept, m * kBlockBytes + part * 32),
          advanced(input, patch * kSlabBytes + part * 64), metadata[m].of[part], !is_first_step || part > 0);
  }
  wgmma_commit();
  wgmma_wait<0>();
}

inline void await_accumulators(Accumulators& acc) {
  wgmma_wait<0>();
#pragma unroll
  for (int i = 0; i < kStack * kInstructionAccumulators; ++i)
    pin(acc[i / kInstructionAccumulators][i % kInstructionAccumulators]);
}

// Runs the main loop over K for one tile. A slot is released only after the next one's instructions have been
// issued, so that the tensor cores always have work.
template <class Arguments>
inline void multiply_tile(const Arguments& a, const Block& block, int group, int tile, Rings& rings,
                          Accumulators& acc) {
  int previous_slot = 0, previous_tap_slot = 0;
#pragma unroll 1
  for (int stage = block.first_stage; stage < block.end_stage; ++stage, rings.stages.advance()) {
    const int slot = rings.stages.slot;
    const bool is_first = stage == block.first_stage;
    block.full(slot).wait(rings.stages.parity);
    if constexpr (kHasPrologue) apply_prologue_in_place(a, block, group, tile, stage, slot);
    const u64 input = wgmma_operand<kRowBytes, kInputGroupBytes>(
        block.input(slot) + (kIsSparse ? 0 : group * kStack * kSlabBytes));
    if constexpr (kIsSparse) {
#pragma unroll
      for (int tap = 0; tap < kTapsPerStage; ++tap) {
        if (kStreamsTaps) block.tap_full(rings.taps.slot).wait(rings.taps.parity);
        const int step = kStreamsTaps ? rings.taps.slot : kWeightsStay ? weight_step(stage, tap) : slot;
        multiply_sparse_step(block, group, advanced(input, tap_offset(tap)), block.weights(step),
                             is_first && tap == 0, acc);
        if (kStreamsTaps) release_slot(block.tap_empty(rings.taps.slot)), rings.taps.advance();
      }
      release_slot(block.empty(slot));
    } else if constexpr (kStreamsTaps) {
#pragma unroll
      for (int tap = 0; tap < kTapsPerStage; ++tap, rings.taps.advance()) {
        block.tap_full(rings.taps.slot).wait(rings.taps.parity);
        const u64 weights = wgmma_operand<kRowBytes>(block.weights(rings.taps.slot));
        wgmma_begin();
        multiply_step(input, weights, tap, is_first, acc);
        wgmma_commit();
        wgmma_wait<1>();
        if (!is_first || tap > 0) release_slot(block.tap_empty(previous_tap_slot));
        if (!is_first && tap == 0) release_slot(block.empty(previous_slot));
        previous_tap_slot = rings.taps.slot;
      }
    } else {
      const u64 weights =
          wgmma_operand<kRowBytes>(block.weights(kWeightsStay ? weight_step(stage, 0) : slot));
      wgmma_begin();
#pragma unroll
      for (int tap = 0; tap < kTapsPerStage; ++tap)
        multiply_step(input, advanced(weights, tap * kChannelBlocks * kWeightStepBytes), tap, is_first, acc);
      wgmma_commit();
      wgmma_wait<1>();
      if (!is_first) release_slot(block.empty(previous_slot));
    }
    previous_slot = slot;
  }
  await_accumulators(acc);
  if (kIsSparse) return;
  if (kStreamsTaps) release_slot(block.tap_empty(previous_tap_slot));
  release_slot(block.empty(previous_slot));
}
