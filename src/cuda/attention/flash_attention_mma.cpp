#include <algorithm>
#include <cmath>
#include <set>

#include "cuda/attention/attention.h"
#include "cuda/backend/families.h"

namespace kiln::cuda {
namespace {

// An MmaConfig is one instantiation of flash_attention_mma.cuh. A warp takes `stack` times 16 queries.
struct MmaConfig {
  int warps, stack, keys, stages;

  int queries() const { return 16 * warps * stack; }
  // The results are staged in the rows of Q.
  static int pitch(const AttentionSizes& sizes) {
    return row_pitch(std::max(sizes.size, slice_columns(sizes)));
  }
  int64_t registers(const AttentionSizes& sizes, bool with_queries) const {
    const int64_t held =
        keys / 2 + round_up(slice_columns(sizes), 16) / 2 + (with_queries ? round_up(sizes.size, 16) / 4 : 4);
    return round_up(stack * (held + 4) + (sizes.has_program() ? 56 : 32), 8);
  }
  bool holds_queries(const AttentionSizes& sizes) const { return registers(sizes, true) <= 256; }
  int shared_bytes(const AttentionSizes& sizes) const {
    return (queries() + stages * keys) * pitch(sizes) + stages * keys * row_pitch(slice_columns(sizes));
  }
  // Each of an SM's four partitions has 16384 registers for its share of the warps.
  int blocks_per_sm(const Gpu& gpu, const AttentionSizes& sizes) const {
    const int64_t needed = registers(sizes, holds_queries(sizes));
    const int64_t by_registers = needed > 256 ? 0 : 512 / needed * 4 / warps;
    return static_cast<int>(std::min<int64_t>(by_registers, gpu.shared_bytes / (shared_bytes(sizes) + 1024)));
  }
};

void emit_mma(Emitter& emitter, const Gpu& gpu, const MmaConfig& config) {
  const AttentionSizes sizes(emitter.problem());
  const int64_t columns = slice_columns(sizes);
  const int blocks_per_sm = config.blocks_per_sm(gpu, sizes);
  KernelWriter kernel(emitter, gpu, "flash_attention_mma");
  kernel.constants({{"kStages", config.stages},
                    {"kValuePitch", row_pitch(columns)},
                    {"kHoldsQueries", config.holds_queries(sizes)}});
  write_rows(kernel, sizes, {config.queries(), columns, blocks_per_sm * gpu.multiprocessors},
             {config.stack, config.keys, MmaConfig::pitch(sizes)});
  kernel.launch(
      {sizes.items(config.queries(), columns), 32 * config.warps, blocks_per_sm, config.shared_bytes(sizes)});
}

// The model counts cycles. `per_key` is a warp's two GEMMs, softmax and shared-memory reads for one key, and
// `per_warp` adds a fixed cost for each tile. A warp that is alone in its SM partition leaves it idle for
// about half of the time, hence the factor 1.8. `loading` brings Q, K and V at 50 bytes a cycle, half of
// which counts as hidden, and 900 cycles stand for a wave's latency.
double estimate_mma(const Gpu& gpu, const Problem& problem, const MmaConfig& config) {
  const AttentionSizes sizes(problem);
  const auto head_sizes = static_cast<double>(round_up(sizes.size, 16) + round_up(slice_columns(sizes), 16));
  const double keys = computed_keys(sizes, config.queries(), config.keys);
  const double per_key =
      config.stack * (64 * head_sizes / gpu.fp16_per_cycle + (sizes.is_mostly_adjusted() ? 6 : 2)) +
      head_sizes / 64;
  const double per_warp = keys * per_key + (keys / config.keys + 1) * (40 + 50 * config.stack);
  const auto blocks = static_cast<double>(
      ceil_div(sizes.items(config.queries(), slice_columns(sizes)).typical(), gpu.multiprocessors));
  const double waves = std::ceil(blocks / config.blocks_per_sm(gpu, sizes));
  const double loading = blocks * (keys + config.queries()) * head_sizes * 2 / 50;
  const double computing =
      std::max(blocks * config.warps / 4, 1.8 * waves) * per_warp + loading / 2 + 900 * waves;
  return gpu.launch_us() + std::max(computing / gpu.cycles_per_us, gpu.traffic_us(problem.traffic_bytes()));
}

std::vector<MmaConfig> mma_configs(const Gpu& gpu, const AttentionSizes& sizes) {
  std::vector<MmaConfig> configs;
  for (const int stack : {1, 2}) {
    const int64_t needed = ceil_div(sizes.queries().upper(), 16 * stack);
    std::set<int64_t> warp_counts;
    // A head's queries are divided evenly among its blocks.
    for (const int64_t most : {2, 4, 8})
      warp_counts.insert(ceil_div(needed, std::max<int64_t>(ceil_div(needed, most), 1)));
    for (const int64_t warps : warp_counts) {
      for (const int keys : {sizes.size > 128 ? 16 : 128, 32, 64}) {
        const int64_t tiles = ceil_div(sizes.keys().upper(), keys);
        if (warps == 0 || (keys > 32 && keys >= 2 * sizes.keys().upper())) continue;
        for (const int64_t stages :
             std::set<int64_t>{std::min<int64_t>(tiles, 2), std::min<int64_t>(tiles, 4)}) {
          const MmaConfig config{static_cast<int>(warps), stack, keys, static_cast<int>(stages)};
          if (stages > 0 && config.blocks_per_sm(gpu, sizes) > 0) configs.push_back(config);
        }
      }
    }
  }
  return configs;
}

std::vector<Candidate> mma_candidates(const Gpu& gpu, const Problem& problem) {
  if (!suits_tensor_cores(gpu, problem)) return {};
  const std::string precision(to_string(problem.only<ops::Attention>()->precision));
  std::vector<Candidate> candidates;
  for (const MmaConfig& config : mma_configs(gpu, AttentionSizes(problem))) {
    candidates.push_back({fmt::format("tensor_core.attention.{}.mma-q{}k{}-w{}s{}.linear", precision,
                                      config.queries(), config.keys, config.warps, config.stages),
                          Unit::tensor_cores, precision, estimate_mma(gpu, problem, config), 0,
                          [=](Emitter& emitter) { emit_mma(emitter, gpu, config); }});
  }
  return candidates;
}

}  // namespace

Tactic mma_attention_tactic(const Gpu& gpu) {
  return {.family = "mma_attention", .candidates = std::bind_front(mma_candidates, gpu)};
}

}  // namespace kiln::cuda
