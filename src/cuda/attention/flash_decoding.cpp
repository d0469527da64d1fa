#include <algorithm>
#include <cmath>

#include "cuda/attention/attention.h"
#include "cuda/backend/families.h"

namespace kiln::cuda {
namespace {

// A DecodingConfig is one instantiation of flash_decoding.cuh for a problem.
struct DecodingConfig {
  // This says what a launch does. Splits that share no cluster take two.
  enum class Phase { whole, in_cluster, to_workspace, from_workspace };
  static constexpr int kTileKeys = 16, kMostQueries = 16, kLargestHead = 256, kLargestCluster = 8;

  DecodingConfig(const Problem& problem, int warp_count, int split_count, bool is_clustered)
      : warps(warp_count),
        splits(split_count),
        phase(splits == 1    ? Phase::whole
              : is_clustered ? Phase::in_cluster
                             : Phase::to_workspace) {
    const AttentionSizes sizes(problem);
    const Dim groups = problem.input_layout(1).shape[2];
    const Dim all_rows =
        sizes.queries() * (groups == sizes.scores[1] ? 1 : floor_div(sizes.scores[1], groups.constant()));
    // The results of 16 rows of a large head would not fit in the registers.
    rows = static_cast<int>(std::clamp<int64_t>(all_rows.upper(), 1, sizes.value_size > 128 ? 8 : 16));
    row_tiles = ceil_div(all_rows, rows);
    items = sizes.scores[0] * groups * row_tiles;
    part_floats = static_cast<int>(sizes.value_size) + 4;
    const int64_t halves = ceil_div(rows, 8), keys = round_up(sizes.size, 32),
                  values = round_up(sizes.value_size, 64);
    registers =
        static_cast<int>(std::min<int64_t>((2 + halves) * keys / 8 + (1 + halves) * values / 4 + 56, 255));
  }

  int shared_bytes() const {
    const int64_t of_cluster = phase == Phase::in_cluster ? round_up(rows, splits) : 0;
    return static_cast<int>((rows * warps + of_cluster) * part_floats * sizeof(float));
  }
  int blocks_per_sm(const Gpu& gpu) const {
    return std::min({2048 / static_cast<int>(round_up(registers, 8)) / warps,
                     gpu.shared_bytes / (shared_bytes() + 1024), 32 / warps});
  }
  Dim workspace_floats() const {
    return phase == Phase::to_workspace ? items * rows * splits * part_floats : 0;
  }

  int warps, splits;
  Phase phase;
  int rows = 0, part_floats = 0, registers = 0;
  Dim row_tiles, items;
};

void emit_decoding(Emitter& emitter, const Gpu& gpu, const DecodingConfig& config) {
  using Phase = DecodingConfig::Phase;
  const AttentionSizes sizes(emitter.problem());
  const auto start = [&](KernelWriter& kernel, Phase phase) {
    kernel.alias("Element", type_name(emitter.problem().input_layout(0).dtype));
    kernel.constants({{"kPhase", static_cast<int>(phase)},
                      {"kSplits", config.splits},
                      {"kRows", config.rows},
                      {"kHasProgram", sizes.has_program()}});
    kernel.sizes({{"row_tiles", max(config.row_tiles, 1)}, {"all_rows", config.items * config.rows}});
    write_operands(kernel, sizes);
  };
  KernelWriter kernel(emitter, gpu, "flash_decoding");
  start(kernel, config.phase);
  const LaunchGrid grid{config.items * config.splits, 32 * config.warps, config.blocks_per_sm(gpu),
                        config.shared_bytes(), config.phase == Phase::in_cluster ? config.splits : 1};
  if (config.phase != Phase::to_workspace) return kernel.launch(grid);
  const BufferView parts = emitter.scratch(DType::f32, {config.workspace_floats()});
  kernel.output("parts", parts);
  kernel.launch(grid);

  constexpr int kMergingThreads = 64;
  KernelWriter merging(emitter, gpu, "flash_decoding");
  start(merging, Phase::from_workspace);
  merging.input("parts", parts);
  merging.launch(
      {ceil_div(config.items * config.rows * (sizes.value_size / 4), kMergingThreads), kMergingThreads});
}

// A warp waits for memory once for each of its tiles and once for its queries, and an SM takes 48 bytes a
// cycle at most. The latencies are nominal: 0.6 us for L2, and 0.4 us for merging within a block or a
// cluster.
double estimate_decoding(const Gpu& gpu, const Problem& problem, const DecodingConfig& config) {
  const AttentionSizes sizes(problem);
  const auto blocks = static_cast<double>(config.items.typical() * config.splits);
  const double keys = std::ceil(sizes.visited_keys(DecodingConfig::kMostQueries) / config.splits);
  const double per_sm = std::ceil(blocks / gpu.multiprocessors),
               waves = std::ceil(per_sm / config.blocks_per_sm(gpu));
  const double waiting = waves * (0.6 * std::ceil(keys / (config.warps * DecodingConfig::kTileKeys)) + 0.4);
  const double loading =
      per_sm * keys * 2 * static_cast<double>(sizes.size + sizes.value_size) / 48 / gpu.cycles_per_us;
  const double merging = config.phase == DecodingConfig::Phase::whole ? 0
                         : config.phase == DecodingConfig::Phase::in_cluster
                             ? 0.4 * waves
                             : gpu.launch_us() + 0.01 * config.splits;
  const double moving = std::max(loading, gpu.traffic_us(problem.traffic_bytes()));
  return gpu.launch_us() + std::max(waiting, moving) + 0.3 * std::min(waiting, moving) + merging;
}

std::vector<Candidate> decoding_candidates(const Gpu& gpu, const Problem& problem) {
  if (!suits_tensor_cores(gpu, problem)) return {};
  const AttentionSizes sizes(problem);
  if (sizes.queries().upper() > DecodingConfig::kMostQueries ||
      std::max(sizes.size, sizes.value_size) > DecodingConfig::kLargestHead)
    return {};
  const std::string precision(to_string(sizes.op.precision));
  std::vector<Candidate> candidates;
  const auto offer = [&](const DecodingConfig& config, std::string_view split_name) {
    const int64_t keys_in_turn = int64_t{config.splits} * config.warps * DecodingConfig::kTileKeys;
    const bool has_idle_half =
        keys_in_turn >= 2 * sizes.keys().upper() && (config.splits > 1 || config.warps > 2);
    const Dim workspace = config.workspace_floats();
    if (has_idle_half || config.blocks_per_sm(gpu) == 0 || workspace.upper() > kMostOpenElements) return;
    candidates.push_back({fmt::format("tensor_core.attention.{}.decoding-w{}-{}{}.linear", precision,
                                      config.warps, split_name, config.splits),
                          Unit::tensor_cores, precision, estimate_decoding(gpu, problem, config),
                          workspace.upper() * size_of(DType::f32),
                          [=](Emitter& emitter) { emit_decoding(emitter, gpu, config); }});
  };
  for (const int warps : {2, 4, 8, 16}) {
    for (int splits = 1; splits <= 32; splits *= 2) {
      offer({problem, warps, splits, false}, "split");
      if (splits > 1 && splits <= DecodingConfig::kLargestCluster && gpu.has_clusters())
        offer({problem, warps, splits, true}, "cluster");
    }
  }
  return candidates;
}

}  // namespace

Tactic decoding_attention_tactic(const Gpu& gpu) {
  return {.family = "decoding_attention", .candidates = std::bind_front(decoding_candidates, gpu)};
}

}  // namespace kiln::cuda
