#pragma once

#include "cuda/gemm/multistage.h"
#include "cuda/recurrent/recurrent.h"

namespace kiln::cuda {

// An RnnConfig is one instantiation of persistent_rnn.cuh, whose files explain these numbers.
struct RnnConfig {
  enum class Exchange { block, cluster, grid };

  Arithmetic arithmetic;
  Exchange exchange;
  int slices, units, rows;
  int warps_m, warps_k, tiles, warp_chunks;
  int held_chunks = 0, shared_chunks = 0;

  int threads() const { return 32 * warps_m * warps_k; }
  int state_bytes() const { return warps_k * warp_chunks * rows * 4 * kVectorBytes; }
  int sum_bytes() const { return warps_k * rows * (warps_m * tiles * 16 + 4) * 4; }
  int chunk_bytes() const {
    return tiles * 2 * threads() * kVectorBytes;
  }  // This is one chunk of every warp.
  int shared_bytes() const {
    return (exchange == Exchange::cluster ? 2 : 1) * state_bytes() + sum_bytes() +
           shared_chunks * chunk_bytes();
  }

  Dim jobs(const RecurrentSizes& sizes) const { return ceil_div(sizes.batch, rows) * sizes.directions; }
  // Teams that meet in global memory should all run at once, so there are no more than the GPU has room for.
  Dim teams(const Gpu& gpu, const RecurrentSizes& sizes) const;
  Dim mailbox_pieces(const RecurrentSizes& sizes) const;
  std::string name() const;
};

// Returns the configurations that fit the GPU: either those that use clusters, or the others.
std::vector<RnnConfig> rnn_configs(const Gpu& gpu, const Problem& problem, bool in_clusters);

double estimate_rnn(const Gpu& gpu, const RecurrentSizes& sizes, const RnnConfig& config);

}  // namespace kiln::cuda
