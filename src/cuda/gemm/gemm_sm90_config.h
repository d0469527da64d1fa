#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda/codegen/gpu.h"
#include "cuda/gemm/implicit_gemm.h"
#include "cuda/gemm/prologue.h"

namespace kiln::cuda {

// A WgmmaConfig is one instantiation of gemm_sm90.cuh. gemm_sm90_mainloop.cuh explains the terms.
struct WgmmaConfig {
  enum class Loader { rows, im2col, halo };
  enum class Store { staged, direct, pooled };

  Loader loader = Loader::rows;
  Store store = Store::staged;
  WeightPacking packing;
  bool is_sparse = false;
  // A tile is `slabs` slabs of 64 rows high, and `columns` wide. Each of its `groups` warpgroups takes
  // `stack` of the slabs, or with sparse weights that many blocks of 64 columns.
  int groups = 1, stack = 1, slabs = 1, columns = 64;
  int split = 1;              // This is the split-K factor, and the size of a cluster.
  bool weights_stay = false;  // If so, the weights stay in shared memory for all of a block's tiles.
  int stages = 0, tap_stages = 0;
  int blocks_per_sm = 1;

  int accumulators() const { return slabs * columns / groups / 2; }  // A thread has this many.
  int chunk_rows() const { return is_sparse ? 32 : 16; }             // This is Band::kChunkRows.
  int sparse_instruction_rows() const { return loader == Loader::halo ? 64 : 64 * slabs; }
  int threads() const { return 128 * groups + 64; }
  bool streams_taps() const { return loader == Loader::halo && !weights_stay; }
};

// A WgmmaProblem holds the facts about a problem that do not depend on the configuration.
struct WgmmaProblem {
  ImplicitGemm gemm;
  DType result_type;
  bool has_adjacent_columns = false;  // The result's columns are contiguous.
  std::optional<Layout> y;            // This is the result as pixels, if TMA can store it.
  std::optional<int> residual;
  std::optional<Layout> residual_pixels;  // This is set if TMA can load it into the staging chunks of `y`.
  int column_operands = 0;
  double epilogue_instructions = 0;
  double traffic_bytes = 0;
  bool pools = false;
  bool has_prologue = false;
  int prologue_constants = 0;  // This many of its operands have one value for each channel.
  double prologue_instructions = 0;
};

std::optional<WgmmaProblem> wgmma_problem(const Problem& problem);
std::optional<WgmmaProblem> wgmma_problem(const Prologue& prologue);

// WgmmaGeometry holds the sizes that follow from a configuration. The members named `_at` are byte offsets in
// shared memory.
struct WgmmaGeometry {
  WgmmaGeometry(const Gpu& gpu, const WgmmaProblem& problem, const WgmmaConfig& config);

  bool fetches_residual;  // If not, the epilogue loads the residual like any other operand, with no prefetch.
  int64_t patch_height, patch_width, slab_bytes;
  int64_t column_bytes;  // A step of one column of the weights has this many.
  int64_t stages_per_tile;
  int64_t chunk_bytes, output_slots;
  int64_t weights_at, output_at, constants_at, prologue_at, barriers_at, shared_bytes;
  int64_t column_tiles;
  Dim slabs_down, slabs_across, row_tiles;
  Dim row_blocks;  // This many blocks, or clusters, work on each tile of columns.
};

std::vector<WgmmaConfig> wgmma_configs(const Gpu& gpu, const WgmmaProblem& problem);
// The problem's weights must have the 2:4 pattern.
std::vector<WgmmaConfig> sparse_wgmma_configs(const Gpu& gpu, const WgmmaProblem& problem);

double estimate_wgmma(const Gpu& gpu, const WgmmaProblem& problem, const WgmmaConfig& config);

// Returns the tile's part of a candidate's name, such as "im2col-m128n128k64-g2s4b1".
std::string tile_name(const WgmmaProblem& problem, const WgmmaConfig& config);

}  // namespace kiln::cuda
