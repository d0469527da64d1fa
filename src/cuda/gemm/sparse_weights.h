#pragma once

#include "builder/tactic/tactic.h"

// This file compresses 2:4 sparse weights for mma.sp and wgmma.sp, whose operand A they are. The kept weights
// are stored with two bits each that give their positions in their groups of four. The PTX ISA describes that
// "metadata" under "Sparse matrix storage".
namespace kiln::cuda {

// A K step covers this many bytes of dense weights, which is two instructions.
inline constexpr int kSparseStepBytes = 128;

// Returns the bytes of one column's step: half of its weights, and a bit of metadata for each dense weight.
inline int sparse_column_bytes(DType element) {
  return kSparseStepBytes / 2 + kSparseStepBytes / size_of(element) / 8;
}

bool has_sparse_weights(const Node& node);

// A SparsePacking says how the weights are laid out: [step][block], where a block holds 16 columns for each
// of the `warps` that issue an instruction together. It has a row of 64 bytes for each column, swizzled as
// `swizzled` in hopper.cuh describes, and then each warp's metadata.
struct SparsePacking {
  DType element;
  int64_t channel_multiple;  // K runs through the taps, and within each through channels padded to this.
  int warps;
  // A warp multiplies this many consecutive blocks. The columns are permuted among those, so that a lane's
  // accumulators belong to 2 * stack adjacent columns, and the warp's to 16 * stack.
  int stack;

  // Returns the columns that a step holds.
  int64_t pitch(int64_t columns) const { return round_up(columns, 16 * warps * stack); }
};

// Packs the weights of the problem's first node, which must have the pattern. After the last step come zeros,
// so that a tile of up to 256 columns can be read at any column, and in one further step.
BufferView sparse_weights(Emitter& emitter, const SparsePacking& packing);

}  // namespace kiln::cuda
