#pragma once

#include "core/packed_weights.h"
#include "cuda/codegen/kernel_writer.h"

namespace kiln::cuda {

// Declares the constants that packed_weights.cuh expects, except for kPanel, kColumns and kK.
void write_weight_format(KernelWriter& kernel, const WeightFormat& format);

// Returns the bytes of a chunk of that many positions in shared memory (see packed_chunks.cuh).
inline int64_t packed_chunk_bytes(const WeightFormat& format, int64_t size) {
  return format.header_bytes() + WeightFormat::kPanel * size * format.bits() / 8;
}

// Returns true for a MatMul in a float precision whose B is one constant matrix.
bool has_float_matrix(const Graph& graph, const Node& node);

// Returns a MatMul's constant B as [N, K] in the precision's element type, with K padded to whole vectors.
// Every family can read this layout, so an engine's specializations share one copy whichever families win in
// them. The matrices of a table follow each other, each padded to whole panels.
BufferView k_major_weights(Emitter& emitter, ValueId b, bool is_transposed, Precision precision);

}  // namespace kiln::cuda
