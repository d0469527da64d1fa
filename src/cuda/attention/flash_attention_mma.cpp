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
  int shared_bytes(const AttentionSizes& sizes) const {
    return (queries() + 2 * stages * keys) * row_pitch(sizes);
  }
  // Each of an SM's four partitions has 16384 registers for its share of the warps.
  int blocks_per_sm(const Gpu& gpu, const AttentionSizes& sizes) const {
    const int64_t held = keys / 2 + round_up(sizes.value_size, 16) / 2 + round_up(sizes.size, 16) / 4;
    const int64_t registers = round_up(stack * (held + 4) + (sizes.has_program() ? 56 : 32), 8);
    const int64_t by_registers = registers > 256 ? 0 : 512 / registers * 4 / warps;
    return static_cast<int>(std::min<int64_t>(by_registers, gpu.shared_bytes / (shared_bytes(sizes) + 1024)));
  }
};

void emit_mma(Emitter& emitter, const Gpu& gpu, const MmaConfig& config) {
  const AttentionSizes sizes(emitter.problem());
  KernelWriter kernel(emitter, gpu, "flash_attention_mma");
  kernel.constants({{"kStack", config.stack},
                    {"kStages", config.stages},
                    {"kResultColumns", round_up(sizes.value_size, 16)}});
  write_rows(kernel, sizes, config.queries(), config.keys);
  kernel.launch({sizes.items(config.queries(), sizes.value_size), 32 * config.warps,
                 config.blocks_per_sm(gpu, sizes), config.shared_bytes(sizes)});
}

// The model counts cycles. `per_key` is a warp's two GEMMs, softmax and shared-memory reads for one key, and
// `per_warp` adds a fixed cost for each tile. A warp that is alone in its SM partition leaves it idle for
// about half of the time, hence the factor 1.8. `loading` brings Q, K and V at 50 bytes a cycle, half of
// which counts as hidden, and 900 cycles stand for a wave's latency.
double estimate_mma(const Gpu& gpu, const Problem& problem, const MmaConfig& config) {
  const AttentionSizes sizes(problem);
  const auto head_sizes = static_cast<double>(round_up(sizes.size, 16) + round_up(sizes.value_size, 16));
  const auto keys =
      static_cast<double>(round_up(sizes.keys().typical(), sizes.keys().is_constant() ? 16 : config.keys));
  const double per_key =
      config.stack * (64 * head_sizes / gpu.fp16_per_cycle + (sizes.has_program() ? 6 : 2)) + head_sizes / 64;
  const double per_warp = keys * per_key + (keys / config.keys + 1) * (40 + 50 * config.stack);
  const auto blocks = static_cast<double>(
      ceil_div(sizes.items(config.queries(), sizes.value_size).typical(), gpu.multiprocessors));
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
      for (const int keys : {32, 64, 128}) {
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
