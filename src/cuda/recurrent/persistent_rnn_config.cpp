#include "cuda/recurrent/persistent_rnn_config.h"

#include <algorithm>
#include <set>

namespace kiln::cuda {
namespace {

using Exchange = RnnConfig::Exchange;

constexpr int kLargestCluster = 8;  // Every GPU with clusters runs this size, and so does every MIG instance.
constexpr int kUnitStep = 8;        // A slice has whole pieces of the state, in every type.
constexpr int kMostTiles = 8, kMostCellsPerThread = 4;

int divide_up(int a, int b) { return (a + b - 1) / b; }

int columns_of(const RnnConfig& config) {
  return config.arithmetic.on_tensor_cores() ? divide_up(config.rows, 8) : config.rows;
}

int cells_per_thread(const RnnConfig& config) {
  return divide_up(config.rows * config.units, config.threads());
}

// Puts as many chunks as fit into registers, and then into shared memory. Returns false if even the rest of
// the kernel does not fit.
bool place_weights(const Gpu& gpu, const RecurrentSizes& sizes, RnnConfig& config) {
  constexpr int kRegisterFile = 65536, kOtherRegisters = 56, kStaticSharedBytes = 64;
  const int accumulators = config.tiles * columns_of(config) * (config.arithmetic.on_tensor_cores() ? 4 : 2);
  const int cells = cells_per_thread(config) * (sizes.gates + sizes.states + sizes.parameters + 8);
  const int spare_registers = std::min(kRegisterFile / config.threads(), 255) - kOtherRegisters -
                              accumulators - 4 * columns_of(config) - cells;
  const int spare_bytes = gpu.shared_bytes_per_block(1) - kStaticSharedBytes - config.shared_bytes();
  if (spare_registers < 0 || spare_bytes < 0) return false;
  config.held_chunks = std::min(config.warp_chunks, spare_registers / (8 * config.tiles));
  config.shared_chunks =
      std::min(config.warp_chunks - config.held_chunks, spare_bytes / config.chunk_bytes());
  return true;
}

// Adds the ways to divide a slice among the warps of a block.
void add_warp_grids(const Gpu& gpu, const RecurrentSizes& sizes, RnnConfig config,
                    std::vector<RnnConfig>& configs) {
  const int tiles = divide_up(sizes.gates * config.units, 16);
  const int chunks = divide_up(config.slices * config.units, 4 * config.arithmetic.per_piece());
  for (const int warps : {4, 8, 16}) {
    for (config.warps_k = 1; config.warps_k <= std::min(warps, chunks); config.warps_k *= 2) {
      if (warps > 4 && warps / config.warps_k >= 2 * tiles) continue;
      config.tiles = divide_up(tiles, warps / config.warps_k);
      config.warps_m = warps / config.warps_k;
      config.warp_chunks = divide_up(chunks, config.warps_k);
      config.shared_chunks = 0;
      if (config.tiles <= kMostTiles && cells_per_thread(config) <= kMostCellsPerThread &&
          place_weights(gpu, sizes, config))
        configs.push_back(config);
    }
  }
}

}  // namespace

Dim RnnConfig::teams(const Gpu& gpu, const RecurrentSizes& sizes) const {
  if (exchange != Exchange::grid) return jobs(sizes);
  return min(jobs(sizes), std::max(gpu.multiprocessors / slices / sizes.directions, 1) * sizes.directions);
}

Dim RnnConfig::mailbox_pieces(const RecurrentSizes& sizes) const {
  if (exchange != Exchange::grid) return 0;
  return jobs(sizes) * (sizes.steps * sizes.stages + 1) * (state_bytes() / kVectorBytes);
}

std::string RnnConfig::name() const {
  constexpr std::string_view kExchanges[] = {"block", "cluster", "grid"};
  return fmt::format("{}.recurrent.{}.{}{}-u{}n{}-w{}x{}.any", arithmetic.unit_name(),
                     to_string(arithmetic.precision), kExchanges[static_cast<int>(exchange)], slices, units,
                     rows, warps_m, warps_k);
}

std::vector<RnnConfig> rnn_configs(const Gpu& gpu, const Problem& problem, bool in_clusters) {
  const RecurrentSizes sizes(problem);
  const Precision precision = problem.only<ops::Recurrent>()->precision;
  std::optional<Arithmetic> arithmetic = mma_arithmetic(gpu, precision);
  if (!arithmetic || arithmetic->atom != Atom::mma || size_of(arithmetic->element) == 1)
    arithmetic = kFloatArithmetic;
  const int most_slices = in_clusters ? kLargestCluster : std::max(gpu.multiprocessors / sizes.directions, 1);
  std::set<int> slice_units;
  for (int slices = 1; slices < 2 * most_slices; slices *= 2)
    slice_units.insert(divide_up(sizes.hidden, std::min(slices, most_slices) * kUnitStep) * kUnitStep);

  std::vector<RnnConfig> configs;
  for (const int units : slice_units) {
    const int slices = divide_up(sizes.hidden, units);
    if (in_clusters && slices == 1) continue;
    const Exchange exchange = in_clusters   ? Exchange::cluster
                              : slices == 1 ? Exchange::block
                                            : Exchange::grid;
    const int most_rows = arithmetic->on_tensor_cores() ? 32 : 8;
    for (int rows = 1; rows <= most_rows && rows / 2 < sizes.batch.upper(); rows *= 2)
      add_warp_grids(gpu, sizes, {*arithmetic, exchange, slices, units, rows}, configs);
  }
  return configs;
}

// The model counts the cycles of one turn, whose parts follow each other: the product, which is bound by the
// arithmetic, by shared memory or by its chain of dependent instructions, then the cell, and then the
// exchange. The constants are nominal latencies and rates, but for that of global memory, which was fitted to
// 40 configurations of an FP16 LSTM with 512 units on an H200.
double estimate_rnn(const Gpu& gpu, const RecurrentSizes& sizes, const RnnConfig& config) {
  const bool uses_mma = config.arithmetic.on_tensor_cores();
  const double warp_chunks = config.warp_chunks, fragments = warp_chunks * config.tiles * columns_of(config);
  const double warps = config.warps_m * config.warps_k;
  const double arithmetic =
      warps * fragments * (uses_mma ? 4096 / gpu.fp16_per_cycle : 256 / gpu.fp32_per_cycle);
  const double reading = (config.shared_chunks * config.chunk_bytes()) / 128.0 +
                         warps * warp_chunks * columns_of(config) * (uses_mma ? 4 : 2);
  const double chain = warp_chunks * (uses_mma ? 50 : 16);
  const double streaming =
      (config.warp_chunks - config.held_chunks - config.shared_chunks) * (config.chunk_bytes() / 30.0 + 150);
  const double product =
      std::max({arithmetic, reading, chain}) + 0.3 * std::min(arithmetic, reading) + streaming;
  const double cell =
      250 + 2 * config.sum_bytes() / 128.0 + 100 * cells_per_thread(config) + config.rows * config.units;
  const double exchange = config.exchange == Exchange::block ? 0
                          : config.exchange == Exchange::cluster
                              ? 400 + config.state_bytes() / 16.0
                              : 900 + config.state_bytes() / 16.0 + 4 * config.slices;
  // Clusters cannot span the groups of SMs that a GPU is made of, which leaves about a tenth of them unused.
  const int usable =
      config.exchange == Exchange::cluster ? gpu.multiprocessors * 9 / 10 : gpu.multiprocessors;
  const int64_t at_once =
      config.exchange == Exchange::grid ? config.teams(gpu, sizes).typical() : usable / config.slices;
  const int64_t turns = ceil_div(config.jobs(sizes).typical(), std::max<int64_t>(at_once, 1)) *
                        (sizes.steps.typical() * sizes.stages + 1);
  const double loading = 2000 + config.warp_chunks * config.chunk_bytes() / 30.0;
  const double reset =
      config.exchange != Exchange::grid
          ? 0
          : gpu.launch_us() +
                gpu.traffic_us(static_cast<double>(config.mailbox_pieces(sizes).typical() * kVectorBytes));
  return gpu.launch_us() + reset +
         (loading + static_cast<double>(turns) * (product + cell + exchange)) / gpu.cycles_per_us;
}

}  // namespace kiln::cuda
