#include <algorithm>
#include <set>

#include "cuda/gemm/multistage.h"

namespace kiln::cuda {
namespace {

constexpr MultistageTile kMmaTiles[] = {
    {256, 128, 64, 64}, {128, 256, 64, 64}, {128, 128, 64, 64}, {256, 64, 64, 64}, {128, 128, 64, 32},
    {128, 64, 64, 32},  {64, 128, 64, 32},  {64, 64, 32, 32},   {128, 32, 32, 32}, {128, 16, 32, 16},
    {32, 64, 16, 32},   {32, 32, 16, 16},   {16, 64, 16, 16}};
// Sparse weights take less shared memory than x, so these tiles are wide.
constexpr MultistageTile kSparseTiles[] = {{128, 256, 64, 64}, {128, 128, 64, 64}, {64, 256, 32, 64},
                                           {128, 128, 32, 64}, {128, 64, 32, 64},  {64, 128, 32, 64},
                                           {64, 64, 32, 32},   {32, 64, 16, 32},   {16, 64, 16, 16}};
constexpr MultistageTile kCoreTiles[] = {
    {128, 128, 32, 64}, {128, 64, 32, 64}, {64, 128, 32, 64}, {64, 64, 32, 32}, {128, 32, 32, 32},
    {128, 16, 32, 16},  {32, 64, 16, 32},  {32, 32, 16, 16},  {16, 64, 16, 16}, {4, 64, 4, 16}};

constexpr int kMostRegisters = 255, kMostSplit = 32;

int accumulators_per_thread(const MultistageTile& tile) { return tile.warp_rows * tile.warp_columns / 32; }

bool is_asynchronous(const Gpu& gpu, const Arithmetic& arithmetic, const GemmOperand& operand) {
  return gpu.has_async_copies() && operand.is_copied_as_is(arithmetic);
}

// Estimates the registers per thread, not counting prefetched operands.
int working_registers(const Arithmetic& arithmetic, const MultistageConfig& config) {
  const MultistageTile& tile = config.tile;
  const int lines = tile.rows * config.row_bytes / kVectorBytes / tile.threads();
  const int fragments = arithmetic.is_sparse()         ? tile.warp_rows + tile.warp_columns * 5 / 8 + 8
                        : arithmetic.on_tensor_cores() ? (tile.warp_rows + tile.warp_columns) / 2 + 8
                        : arithmetic.element == DType::f16
                            ? tile.warp_rows + 32 + accumulators_per_thread(tile)
                            : tile.warp_rows + 24;
  return accumulators_per_thread(tile) + std::max(fragments + 2 * lines, 56);
}

// An operand that cp.async cannot copy is prefetched into registers, which this estimate includes.
int registers(const Gpu& gpu, const MultistageProblem& problem, const MultistageConfig& config) {
  const auto waiting = [&](const GemmOperand& operand, int lines) {
    if (is_asynchronous(gpu, problem.arithmetic, operand)) return int64_t{0};
    const int bytes = std::max(size_of(operand.stored), 4 / operand.alignment);
    const int64_t pieces = ceil_div(lines * config.row_bytes / kVectorBytes, config.tile.threads());
    return pieces * problem.arithmetic.per_piece() * bytes / 4 +
           (operand.prologue ? 3 * problem.arithmetic.per_piece() : 8);
  };
  return working_registers(problem.arithmetic, config) +
         static_cast<int>(waiting(problem.left, config.tile.rows) +
                          waiting(problem.right, config.tile.columns));
}

int blocks_for_registers(int registers, const MultistageTile& tile) {
  return static_cast<int>(std::clamp<int64_t>(65536 / tile.threads() / round_up(registers, 8), 1, 6));
}

int64_t tile_count(const MultistageProblem& problem, const MultistageTile& tile) {
  const GemmIndexMaps& index_maps = problem.index_maps;
  return index_maps.batches().typical() * ceil_div(index_maps.rows().typical(), tile.rows) *
         ceil_div(index_maps.columns.typical(), tile.columns);
}

bool suits(const Gpu& gpu, const MultistageProblem& problem, const MultistageTile& tile) {
  const int64_t rows = problem.index_maps.rows().typical(), columns = problem.index_maps.columns.typical();
  const Arithmetic& arithmetic = problem.arithmetic;
  if (!arithmetic.on_tensor_cores() && arithmetic.element == DType::f16 && accumulators_per_thread(tile) > 32)
    return false;
  if (tile.rows <= 16) return rows <= 4 * tile.rows;
  if (tile.rows >= 2 * rows || tile.columns >= 2 * std::max<int64_t>(columns, 16)) return false;
  const bool is_needlessly_small = accumulators_per_thread(tile) < 32 && (tile.rows < 128 || columns > 48);
  return !is_needlessly_small || tile_count(problem, tile) <= 8 * gpu.multiprocessors;
}

// Returns the split-K factors that give each SM about half a block, one, two or four blocks.
std::set<int> splits_for(const Gpu& gpu, int64_t tiles, int64_t steps) {
  std::set<int> splits = {1};
  for (const int halves : {1, 2, 4, 8}) {
    const int64_t wanted =
        std::min({gpu.multiprocessors * halves / 2 / tiles, steps / 2, int64_t{kMostSplit}});
    if (wanted > 1) splits.insert(static_cast<int>(ceil_div(steps, ceil_div(steps, wanted))));
  }
  return splits;
}

// Adds the configuration with as many stages as fit at the highest occupancy. If those are only two, it also
// adds ones with fewer blocks and more stages.
void add_stagings(const Gpu& gpu, const MultistageProblem& problem, MultistageConfig config,
                  std::vector<MultistageConfig>& configs) {
  const int64_t in_turn = ceil_div(tile_count(problem, config.tile) * config.split, gpu.multiprocessors);
  const int64_t deepest = !gpu.has_async_copies()                                   ? 2
                          : config.stage_bytes(problem) <= 12 << 10 && in_turn <= 2 ? 6
                                                                                    : 4;
  const int64_t useful = std::clamp<int64_t>(config.steps(problem).upper(), 1, deepest);
  const int most_blocks = blocks_for_registers(working_registers(problem.arithmetic, config), config.tile);
  config.stages = static_cast<int>(std::min<int64_t>(useful, 2)) - 1;
  for (int blocks = static_cast<int>(std::min<int64_t>(most_blocks, in_turn)); blocks > 0; --blocks) {
    const int64_t stages =
        std::min<int64_t>(gpu.shared_bytes_per_block(blocks) / config.stage_bytes(problem), useful);
    if (stages <= config.stages) continue;
    config.stages = static_cast<int>(stages);
    configs.push_back(config);
    if (stages > 2) return;
  }
}

// Returns the multiply-adds of one SM in a cycle.
double rate(const Gpu& gpu, const Arithmetic& arithmetic) {
  if (arithmetic.on_tensor_cores()) {
    const bool is_emulated = arithmetic.element == DType::f8 && gpu.has_wgmma();
    const double dense = gpu.fp16_per_cycle * (is_emulated ? 0.7 : 2.0 / size_of(arithmetic.element));
    return arithmetic.is_sparse() ? 2 * dense : dense;
  }
  if (arithmetic.element == DType::i8) return 4 * 64;
  return gpu.fp32_per_cycle * (arithmetic.element == DType::f16 ? 1.5 : 1);
}

// Estimates the instructions that a thread needs to bring one 16-byte piece to shared memory.
double load_instructions(const Gpu& gpu, const Arithmetic& arithmetic, const GemmOperand& operand) {
  if (is_asynchronous(gpu, arithmetic, operand)) return 4;
  const double accesses = static_cast<double>(arithmetic.per_piece()) / operand.alignment;
  if (operand.prologue) return 20 + arithmetic.per_piece() * (operand.prologue->instructions + 1.5);
  return 6 + 8 * accesses + (operand.stored == arithmetic.element ? 0 : arithmetic.per_piece());
}

// Returns the cycles of shared memory that a warp needs to read one piece of K for its tile.
double reading_cycles(Atom atom, const MultistageTile& tile) {
  switch (atom) {
    case Atom::mma: return (tile.warp_rows + tile.warp_columns) / 8.0;
    case Atom::volta_mma:
      return (tile.warp_rows + tile.warp_columns) / 4.0;  // Two quad pairs read each line.
    case Atom::sparse_mma: return tile.warp_rows / 8.0 + tile.warp_columns * 5 / 64.0;
    default: return tile.warp_rows / 2.0 + tile.warp_columns / 4.0;
  }
}

// Estimates the SM cycles of one block's K step. Four resources work in parallel: the multipliers
// (`multiplying`), shared memory (`sharing`), L2 (`loading`) and instruction issue for the loads (`issuing`).
// The busiest one sets the time, and kInterference of the others is added for imperfect overlap. On CUDA
// cores, the loads also take issue slots from the multiplications.
double step_cycles(const Gpu& gpu, const MultistageProblem& problem, const MultistageConfig& config) {
  constexpr double kSharedBytesPerCycle = 128, kL2BytesPerCycle = 45, kIssuedPerCycle = 128,
                   kInterference = 0.15;
  const Arithmetic& arithmetic = problem.arithmetic;
  const MultistageTile& tile = config.tile;
  const double pieces = static_cast<double>(config.row_bytes) / kVectorBytes, warps = tile.threads() / 32.0;
  const double multiplying =
      tile.rows * tile.columns * pieces * arithmetic.per_piece() / rate(gpu, arithmetic);
  const double sharing = warps * pieces * reading_cycles(arithmetic.atom, tile) +
                         config.stage_bytes(problem) / kSharedBytesPerCycle;
  const double loading = config.stage_bytes(problem) / kL2BytesPerCycle;
  const double issuing = pieces *
                         (tile.rows * load_instructions(gpu, arithmetic, problem.left) +
                          tile.columns * load_instructions(gpu, arithmetic, problem.right)) /
                         kIssuedPerCycle;
  const double longest = std::max({multiplying, sharing, loading, issuing});
  return longest + kInterference * (multiplying + sharing + loading + issuing - longest) +
         (arithmetic.on_tensor_cores() ? 0 : issuing);
}

}  // namespace

std::vector<MultistageConfig> multistage_configs(const Gpu& gpu, const MultistageProblem& problem,
                                                 bool may_split) {
  const bool is_mma = problem.arithmetic.on_tensor_cores(), is_sparse = problem.arithmetic.is_sparse();
  using Tiles = std::span<const MultistageTile>;
  std::vector<MultistageConfig> configs;
  for (const MultistageTile& tile : is_sparse ? Tiles(kSparseTiles)
                                    : is_mma  ? Tiles(kMmaTiles)
                                              : Tiles(kCoreTiles)) {
    if (!suits(gpu, problem, tile)) continue;
    for (const int row_bytes : {64, 128}) {
      const bool is_too_long =
          problem.pieces().typical() <= 4 || (!is_mma && accumulators_per_thread(tile) > 32);
      if (is_sparse ? row_bytes != kSparseStepBytes : row_bytes == 128 && is_too_long) continue;
      const int64_t steps = MultistageConfig{tile, row_bytes}.steps(problem).typical();
      for (const int split : splits_for(gpu, tile_count(problem, tile), may_split ? steps : 1))
        add_stagings(gpu, problem, {.tile = tile, .row_bytes = row_bytes, .split = split}, configs);
    }
  }
  return configs;
}

std::string tile_name(const MultistageProblem& problem, const MultistageConfig& config) {
  const MultistageTile& tile = config.tile;
  return fmt::format("m{}n{}k{}-w{}s{}{}", tile.rows, tile.columns,
                     config.row_bytes / size_of(problem.arithmetic.element), tile.threads() / 32,
                     config.stages, config.split > 1 ? fmt::format("-split{}", config.split) : "");
}

int blocks_per_sm(const Gpu& gpu, const MultistageProblem& problem, const MultistageConfig& config) {
  int blocks = blocks_for_registers(registers(gpu, problem, config), config.tile);
  while (blocks > 1 && gpu.shared_bytes_per_block(blocks) < config.stages * config.stage_bytes(problem))
    --blocks;
  return blocks;
}

// The model rests on nominal rates. `busy` is the cycles for which a block occupies its SM, and `alone` adds
// the latencies that nothing hides if it runs by itself: of its start, of each step's barrier, and of a load,
// divided among the stages in flight. The total is the longer of that work and the memory traffic, plus a
// fifth of the shorter for imperfect overlap.
double estimate_multistage(const Gpu& gpu, const MultistageProblem& problem, const MultistageConfig& config) {
  constexpr double kLoadLatency = 700, kStepLatency = 90, kBlockLatency = 1500, kSpillPenalty = 3;
  const MultistageTile& tile = config.tile;
  const bool is_deep = is_asynchronous(gpu, problem.arithmetic, problem.left) &&
                       is_asynchronous(gpu, problem.arithmetic, problem.right);
  const auto steps = static_cast<double>(config.steps(problem).typical());
  const double step = step_cycles(gpu, problem, config) *
                      (registers(gpu, problem, config) > kMostRegisters ? kSpillPenalty : 1);
  const double per_result = config.split > 1 ? 4 : problem.instructions_per_result;
  const double finishing = tile.rows * tile.columns * per_result / gpu.fp32_per_cycle;
  const double waiting =
      is_deep && steps <= config.stages ? 0 : kLoadLatency / (is_deep ? config.stages - 1 : 1);
  // A prologue loads its other operands only when it needs them.
  const double stalling = kStepLatency + (problem.left.prologue ? kLoadLatency : 0);
  const double alone = kBlockLatency + steps * std::max(step + stalling, waiting) + finishing;
  const double busy = steps * step + finishing;

  // Blocks that share an SM hide most of each other's latencies.
  const int64_t in_turn = ceil_div(tile_count(problem, tile) * config.split, gpu.multiprocessors);
  const auto together = static_cast<double>(std::min<int64_t>(blocks_per_sm(gpu, problem, config), in_turn));
  const double per_block = std::max(alone / together, busy + (alone - busy) / (together * together));
  const double computing = static_cast<double>(in_turn) * per_block / gpu.cycles_per_us;
  const double moving = gpu.traffic_us(problem.traffic_bytes);
  return gpu.launch_us() + std::max(computing, moving) + 0.2 * std::min(computing, moving);
}

}  // namespace kiln::cuda
