#include "cuda/gemv/gemv_config.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda/codegen/index_map.h"
#include "cuda/codegen/program_code.h"
#include "cuda/codegen/wgmma_code.h"
#include "cuda/gemm/gemm_index_maps.h"
#include "cuda/gemv/gemv_prologue.h"
#include "cuda/gemv/weights.h"

namespace kiln::cuda {
namespace {

constexpr int64_t kPanel = WeightFormat::kPanel;
constexpr int kMostGemvStages = 16, kMostWholeRows = 8, kMostRowVectors = 32;
// DRAM delivers about this much to an SM while a kernel waits for the previous one.
constexpr int64_t kEarlyBytes = 72 << 10;
// For a few rows, deeper rings were no faster on an H200, and would keep smaller kernels from starting beside
// this one.
constexpr int kMostBlockBytes = 150 << 10;

// A float chunk is one cache line of each column.
int64_t chunk_size_of(const GemvProblem& gemv) {
  if (!gemv.format) return 128 / size_of(element_of(gemv.precision));
  return gemv.format->block_size <= 128 ? gemv.format->block_size
                                        : std::gcd<int64_t>(gemv.format->block_size, 128);
}

int64_t chunk_bytes_of(const GemvProblem& gemv) {
  return gemv.format ? packed_chunk_bytes(*gemv.format, chunk_size_of(gemv)) : kPanel * 128;
}

bool can_stream(const GemvProblem& gemv, DType element) {
  const Layout x = gemv.over_rows(gemv.matmuls.input(0));
  const int per_vector = kVectorBytes / size_of(element);
  return !gemv.has_prologue && x.dtype == element && gemv.k % per_vector == 0 &&
         vector_alignment(x, x.rank() - 1, per_vector) == per_vector;
}

int64_t row_vectors_per_thread(const GemvProblem& gemv, const GemvConfig& config) {
  return ceil_div(gemv.k, 8 * 32 * config.warps);
}

int64_t needed_registers(const GemvProblem& gemv, const GemvConfig& config) {
  const int64_t groups = config.uses_mma ? ceil_div(config.rows, 8) : config.rows;
  const int64_t for_x = gemv.format ? chunk_size_of(gemv) / (config.uses_mma ? 8 : 4) + 4 : 8;
  const int64_t multiplying = groups * (4 * gemv.matrices() * config.panels + for_x);
  const int64_t vectors = row_vectors_per_thread(gemv, config);
  const int64_t preparing = config.streams_x
                                ? 0
                                : 4 * std::min<int64_t>(config.rows * vectors, 8) + 2 * config.rows +
                                      8 * std::min<int64_t>(vectors * shared_constants(gemv), 4);
  return 32 + std::max(multiplying, preparing);
}

// Divides K among at most `config.warps` warps, in rounds that give a stage about `stage_bytes`.
void divide_k(const GemvProblem& gemv, int64_t stage_bytes, GemvConfig& config) {
  const int64_t chunks = ceil_div(gemv.k, chunk_size_of(gemv));
  const int64_t x_bytes =
      config.streams_x ? config.rows * chunk_size_of(gemv) * (config.uses_mma ? 2 : 4) : 0;
  const int64_t deepest =
      std::max<int64_t>(stage_bytes / (gemv.matrices() * config.panels * chunk_bytes_of(gemv) + x_bytes), 1);
  const int64_t share = ceil_div(chunks, config.warps),
                rounds = ceil_div(share, std::bit_floor<uint64_t>(deepest));
  config.depth = static_cast<int>(ceil_div(share, rounds));
  config.warps = static_cast<int>(ceil_div(chunks, rounds * config.depth));
}

// Gives the configuration as many stages as fit and can be used. Returns false if those are too few.
bool fit_ring(const Gpu& gpu, const GemvProblem& gemv, GemvConfig& config) {
  if (needed_registers(gemv, config) > registers_per_thread(32 * config.warps, config.blocks_per_sm))
    return false;
  if (!config.streams_x && config.rows * row_vectors_per_thread(gemv, config) > kMostRowVectors) return false;
  const GemvGeometry geometry(gpu, gemv, config);
  const int64_t useful = gpu.has_async_copies()
                             ? std::min<int64_t>(geometry.tiles_per_block * geometry.rounds, kMostGemvStages)
                             : 1;
  // Where SMs are shared with other kernels, two blocks of this one may land on the same SM. That costs
  // little only if they have nothing left to load.
  const int64_t least = config.blocks_per_sm > 1 && !geometry.fills_sms
                            ? geometry.tiles_per_block * geometry.rounds
                            : std::min<int64_t>(useful, 2);
  const int share = gpu.shared_bytes_per_block(config.blocks_per_sm);
  const int room = config.rows > kMostWholeRows ? share : std::min(share, kMostBlockBytes);
  for (config.stages = static_cast<int>(useful); config.stages >= least; --config.stages) {
    if (GemvGeometry(gpu, gemv, config).shared_bytes <= room) return true;
  }
  return false;
}

// Returns the configuration with the least estimate that keeps the choices in `base`.
std::optional<GemvConfig> best_config(const Gpu& gpu, const GemvProblem& gemv, const GemvConfig& base) {
  std::optional<GemvConfig> best;
  double least = 0;
  for (const int blocks_per_sm : {gpu.has_dependent_launch() ? 3 : 2, 1}) {
    for (const int warps : {8, 4}) {
      for (const int panels : {1, 2, 4}) {
        for (const int stage_bytes : {5120, 2560, 10240}) {
          GemvConfig config = base;
          config.blocks_per_sm = blocks_per_sm, config.warps = warps, config.panels = panels;
          divide_k(gemv, stage_bytes, config);
          if (!fit_ring(gpu, gemv, config)) continue;
          const double estimate = estimate_gemv(gpu, gemv, config);
          if (!best || estimate < least) best = config, least = estimate;
        }
      }
    }
  }
  return best;
}

}  // namespace

GemvGeometry::GemvGeometry(const Gpu& gpu, const GemvProblem& gemv, const GemvConfig& config)
    : element(config.uses_mma ? element_of(gemv.precision) : DType::f32),
      chunk_size(chunk_size_of(gemv)),
      chunk_bytes(chunk_bytes_of(gemv)),
      chunks(ceil_div(gemv.k, chunk_size)),
      rounds(ceil_div(chunks, config.warps * config.depth)),
      column_tiles(ceil_div(gemv.columns, config.panels * kPanel)),
      row_tiles(gemv.grouped ? gemv.rows : ceil_div(gemv.rows, config.rows)),
      busy_row_tiles(gemv.used_groups() * ceil_div(gemv.rows_per_group(), config.rows)),
      fills_sms(!gpu.has_dependent_launch() || gemv.grouped || config.warps < 4 || busy_row_tiles > 1),
      loads_constants_early(row_vectors_per_thread(gemv, config) * shared_constants(gemv) <= 4) {
  const int64_t own_blocks = fills_sms ? config.blocks_per_sm : 1;
  // Groups differ in size, so each is divided among several blocks however many there are.
  const int64_t sharing =
      std::max<int64_t>(gpu.multiprocessors * own_blocks / busy_row_tiles, gemv.grouped ? 4 : 1);
  tiles_per_block = ceil_div(column_tiles, sharing);
  column_blocks = ceil_div(column_tiles, tiles_per_block);

  // The pitch spreads one load over all banks. It reads 64 bytes of two rows for packed weights, and 16 bytes
  // of eight rows for floats.
  const int64_t row_bytes = (config.streams_x ? config.depth : chunks) * chunk_size * size_of(element);
  const int64_t shift = config.rows == 1 || !config.uses_mma ? row_bytes % 128 : gemv.format ? 64 : 16;
  x_pitch = (round_up(row_bytes - shift, 128) + shift) / size_of(element);
  sums_pitch = gemv.matrices() * config.panels * kPanel + 4;

  const int64_t slots = config.warps * config.stages;
  x_at = slots * gemv.matrices() * config.panels * config.depth * chunk_bytes;
  sums_at = x_at + (config.streams_x ? slots : 1) * config.rows * x_pitch * size_of(element);
  statistics_at = sums_at + config.warps * config.rows * sums_pitch * 4;
  members_at = round_up(
      statistics_at + std::ssize(gemv.row_program.program.statistics) * config.rows * config.warps * 4, 8);
  shared_bytes = members_at + (gemv.grouped ? 8 * (config.rows + 1) : 0);
  // More than half of an SM keeps a second block out.
  reserved_bytes = std::max<int64_t>(shared_bytes, config.blocks_per_sm == 1 ? gpu.shared_bytes / 2 : 0);

  // A group's weights are not known early. Streamed rows are awaited together with all earlier copies, which
  // matters where decoding the weights takes nearly as long as loading them.
  const bool loads_early = !gemv.grouped && (gpu.has_dependent_launch() || !config.streams_x);
  const int64_t fitting = gemv.format ? kEarlyBytes / (x_at / config.stages) : config.stages;
  early_stages = loads_early ? std::clamp<int64_t>(fitting, 1, config.stages) : 0;
}

std::optional<GemvConfig> gemv_config(const Gpu& gpu, const GemvProblem& gemv) {
  GemvConfig base{.uses_mma = (gemv.precision == Precision::fp16 && gpu.has_mma()) ||
                              (gemv.precision == Precision::bf16 && gpu.capability >= 80)};
  const int64_t widest = base.uses_mma ? 32 : 4, typical = gemv.rows_per_group();
  // Beyond this, a GEMM is faster. One with packed weights would have to expand them first.
  if (!gemv.grouped && typical > widest * (gemv.format ? 8 : base.uses_mma ? 1 : 2)) return {};
  if (gemv.has_prologue && typical > kMostWholeRows) return {};
  const int64_t wanted = std::clamp<int64_t>(
      std::max(typical, gemv.grouped ? 1 : std::min<int64_t>(gemv.rows.upper(), 8)), 1, widest);
  base.streams_x = can_stream(gemv, base.uses_mma ? element_of(gemv.precision) : DType::f32);
  const auto most_rows = static_cast<int>(
      std::bit_ceil<uint64_t>(base.streams_x ? wanted : std::min<int64_t>(wanted, kMostWholeRows)));
  std::optional<GemvConfig> config;
  for (base.rows = most_rows; !config && base.rows > 0; base.rows /= 2) config = best_config(gpu, gemv, base);
  return config;
}

// The main loop takes the longest of these:
//   moving       the traffic of DRAM
//   reading      the traffic of L2, which includes each tile's reading of x, at twice DRAM's rate
//   multiplying  the instructions of the busiest SM, which were counted in the machine code
//   waiting      the latency of a load, divided among the stages in flight
// The prologue and the ends of the tiles are added. So is a part of a launch, for a block that leaves no room
// for the next GEMV. The latencies and rates are nominal. On an H200, the tiles that the model chose for
// Llama's layers were within 5% of the best of about 20 others.
double estimate_gemv(const Gpu& gpu, const GemvProblem& gemv, const GemvConfig& config) {
  constexpr double kLoadCycles = 1200, kTileCycles = 150, kRoundInstructions = 30, kCopyInstructions = 3,
                   kUnhiddenMicroseconds = 0.4, kBytesPerCycle = 40;
  const GemvGeometry geometry(gpu, gemv, config);
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double blocks = real(geometry.busy_row_tiles * geometry.column_blocks);
  const double waves = real(ceil_div(geometry.busy_row_tiles * geometry.column_blocks, gpu.multiprocessors));
  const double tiles = real(geometry.tiles_per_block), rounds = tiles * real(geometry.rounds);
  const double panels = gemv.matrices() * config.panels,
               x_bytes = real(config.rows * gemv.k * size_of(geometry.element));
  const double block_bytes = tiles * panels * real(geometry.chunks * geometry.chunk_bytes) +
                             x_bytes * (config.streams_x ? tiles : 1);

  // These are a warp's instructions for 32 positions of one panel.
  const double per_step =
      config.uses_mma ? (gemv.format ? 28 : 2) + real(ceil_div(config.rows, 8)) * (gemv.format ? 8 : 4)
                      : (gemv.format ? 64 : 8) + 20 * config.rows;
  const double copies = panels * real(ceil_div(config.depth * geometry.chunk_bytes, 32 * kVectorBytes));
  const double per_round = kRoundInstructions + copies * kCopyInstructions +
                           panels * config.depth * real(geometry.chunk_size) / 32 * per_step;
  // A warp alone issues about every fourth cycle, and an SM's four schedulers about every second.
  const double cycles_per_instruction = std::max(4.0, waves * config.warps / 2);
  const double multiplying = rounds * per_round * cycles_per_instruction;
  const double waiting = std::max(rounds - config.stages, 0.0) * kLoadCycles / config.stages;
  const double in_sm =
      std::max({multiplying, waiting, waves * block_bytes / kBytesPerCycle}) / gpu.cycles_per_us;
  const double in_memory =
      std::max(gpu.traffic_us(gemv.traffic_bytes), blocks * block_bytes / 2 / gpu.memory_bytes_per_us);

  const double preparing = config.streams_x ? 0
                                            : real(8 * config.rows * row_vectors_per_thread(gemv, config)) *
                                                  (instruction_count(gemv.row_program.program.code) / 2 + 1) *
                                                  cycles_per_instruction;
  const double unhidden = gpu.has_dependent_launch() && config.blocks_per_sm == 1 ? kUnhiddenMicroseconds : 0;
  return gpu.launch_us() + std::max(in_sm, in_memory) + 0.05 * std::min(in_sm, in_memory) +
         (preparing + tiles * kTileCycles) / gpu.cycles_per_us + unhidden;
}

std::string tile_name(const GemvProblem& gemv, const GemvConfig& config) {
  std::string name =
      fmt::format("gemv-m{}n{}k{}-w{}s{}b{}", config.rows, config.panels * kPanel,
                  config.depth * chunk_size_of(gemv), config.warps, config.stages, config.blocks_per_sm);
  if (gemv.format) name += fmt::format("-{}", to_string(gemv.format->code));
  return name;
}

}  // namespace kiln::cuda
