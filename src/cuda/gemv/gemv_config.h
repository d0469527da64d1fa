#pragma once

#include <optional>
#include <string>

#include "cuda/codegen/gpu.h"
#include "cuda/gemv/gemv_problem.h"

namespace kiln::cuda {

// A GemvConfig is one instantiation of gemv.cuh, which explains the terms.
struct GemvConfig {
  bool uses_mma = false;
  bool streams_x = false;  // Otherwise the row program computes whole rows in shared memory.
  int rows = 1, warps = 8, panels = 1, depth = 1, stages = 1;
  int blocks_per_sm = 1;  // This many blocks of its size fit on an SM, of this kernel or of later ones.
};

// GemvGeometry holds the sizes that follow from a configuration. The members named `_at` are byte offsets in
// shared memory.
struct GemvGeometry {
  GemvGeometry(const Gpu& gpu, const GemvProblem& gemv, const GemvConfig& config);

  DType element;  // The rows have this type in shared memory.
  int64_t chunk_size, chunk_bytes, chunks, rounds;
  int64_t column_tiles, column_blocks, tiles_per_block;
  Dim row_tiles;
  int64_t busy_row_tiles;  // This many have rows at the typical sizes.
  int64_t early_stages;
  int64_t x_pitch, sums_pitch;
  bool fills_sms;  // Its own blocks take every place on the SMs, and leave none to the next kernel.
  bool loads_constants_early;
  int64_t x_at, sums_at, statistics_at, members_at, shared_bytes;
  int64_t reserved_bytes;  // A block may reserve more than it uses.
};

// Returns the configuration with the least estimate. The tuner could not choose better, since it times a
// kernel with its weights in L2, and a decoder streams them from DRAM.
std::optional<GemvConfig> gemv_config(const Gpu& gpu, const GemvProblem& gemv);

double estimate_gemv(const Gpu& gpu, const GemvProblem& gemv, const GemvConfig& config);

// Returns the tile's part of a candidate's name, such as "gemv-m8n16k256-w8s3b1-int4".
std::string tile_name(const GemvProblem& gemv, const GemvConfig& config);

}  // namespace kiln::cuda
