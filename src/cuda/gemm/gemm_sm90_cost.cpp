#include <algorithm>

#include "cuda/gemm/gemm_sm90_config.h"

namespace kiln::cuda {
namespace {

// A sparse instruction reads twice as much of x in its N / 2 cycles as a dense one, so shared memory always
// limits it. A warpgroup pauses between steps, which shows unless another one fills the gap. For BERT-base's
// products on an H200, the best candidate was always among the first 6 by this estimate.
double sparse_step_cycles(const WgmmaConfig& config) {
  constexpr double kPause = 150;
  const double rows = config.sparse_instruction_rows();
  const double own = 2 * config.stack * 64 * config.slabs / rows * (18 + rows / 2);
  return std::max(own * config.groups, (own + kPause) / config.blocks_per_sm);
}

}  // namespace

// The model counts the cycles of one SM, whose tensor cores, TMA unit and CUDA cores work in parallel. A
// stage of the main loop takes the longest of these:
//   multiplying  the wgmma instructions of all resident blocks
//   loading      their TMA loads, limited by the cycles for each row or by kLoadBytesPerCycle
//   preparing    their prologues
//   waiting      the latency of a load, kLoadLatency, divided among the stages in flight
//   90 cycles    the least that a step with a barrier of its own takes
// A twentieth of the time of `reading` from L2 is added, so that of two otherwise equal tiles the one with
// less traffic ranks first. So are half of a prologue, which a warpgroup cannot wholly overlap with its own
// wgmmas, and a few cycles for the barrier of each streamed tap. Of 800 candidates timed on an H200, the
// median one of each loader took between 0.7 and 1.25 times its estimate.
//
// `finishing` is a tile's epilogue, `filling` is the one load of weights that stay in shared memory, and
// `exchanging` is the split-K reduction across the cluster. The total is the longer of this work and the
// memory traffic, plus 15% of the shorter for imperfect overlap.
double estimate_wgmma(const Gpu& gpu, const WgmmaProblem& problem, const WgmmaConfig& config) {
  using Loader = WgmmaConfig::Loader;
  using Store = WgmmaConfig::Store;
  constexpr double kLoadLatency = 900, kLoadBytesPerCycle = 66, kIm2colCyclesPerRow = 3.7,
                   kCyclesPerRow = 1.2;
  const WgmmaGeometry geometry(gpu, problem, config);
  const bool is_halo = config.loader == Loader::halo;
  const double columns = config.columns, row_bytes = config.packing.row_bytes, slabs = config.slabs;

  // An instruction takes N / 2 cycles, unless N is so small that reading its operands from shared memory
  // takes longer.
  const double steps = is_halo ? static_cast<double>(problem.gemm.plane_taps()) : 1;
  const double instructions = slabs * row_bytes / 32 * steps;
  const double multiplying = config.is_sparse ? steps * sparse_step_cycles(config)
                                              : instructions * std::max(columns / 2, 18 + columns / 4);
  const double rows =
      slabs * (is_halo ? static_cast<double>(geometry.patch_height * geometry.patch_width) : 64);
  const double weight_bytes = columns * static_cast<double>(geometry.column_bytes);
  const double weight_rows = config.weights_stay ? 0 : weight_bytes / row_bytes * steps;
  const double loading =
      std::max(rows * (config.loader == Loader::im2col ? kIm2colCyclesPerRow : kCyclesPerRow),
               (rows + weight_rows) * row_bytes / kLoadBytesPerCycle);
  const double reading = (rows + weight_rows) * row_bytes / kLoadBytesPerCycle;
  const double preparing =
      problem.has_prologue
          ? rows * row_bytes / 256 * (problem.prologue_instructions + 3) * (config.groups == 1 ? 1.5 : 1)
          : 0;

  const int64_t blocks = geometry.row_blocks.typical() * geometry.column_tiles * config.split;
  const auto together = static_cast<double>(ceil_div(blocks, gpu.multiprocessors));
  const auto tiles =
      static_cast<double>(ceil_div(geometry.row_tiles.typical(), geometry.row_blocks.typical()));
  const auto stages = static_cast<double>(ceil_div(geometry.stages_per_tile, config.split));
  const double waiting = config.streams_taps()            ? steps * kLoadLatency / (config.tap_stages - 1)
                         : stages * tiles > config.stages ? kLoadLatency / std::max(config.stages - 1, 1)
                                                          : 0;
  const double main_loop =
      stages * (std::max({together * multiplying, together * loading, together * preparing, waiting,
                          90.0 * (config.streams_taps() ? steps : 1)}) +
                0.05 * together * reading + preparing / 2 + (config.streams_taps() ? 6 * steps : 0));

  const double per_value = problem.epilogue_instructions + (config.store != Store::direct  ? 2
                                                            : problem.has_adjacent_columns ? 4
                                                                                           : 14);
  const double finishing =
      per_value * config.accumulators() / config.split * std::max(2, config.groups) + 250 +
      (geometry.fetches_residual && config.store == Store::staged ? std::max(0.0, kLoadLatency - main_loop)
                                                                  : 0);
  // While one block runs its epilogue, the SM's other blocks keep the tensor cores busy.
  const double per_tile = std::max(main_loop + finishing / (together * together), together * finishing / 2);
  const double filling = config.weights_stay ? static_cast<double>(config.packing.steps(problem.gemm)) *
                                                   weight_bytes / kLoadBytesPerCycle
                                             : 0;
  const double exchanging = config.split > 1 ? 600 + slabs * columns * 16 : 0;

  const double computing = (tiles * per_tile + filling * together + exchanging) / gpu.cycles_per_us;
  const double moving = gpu.traffic_us(problem.traffic_bytes);
  return gpu.launch_us() + std::max(computing, moving) + 0.15 * std::min(computing, moving);
}

}  // namespace kiln::cuda
