#include <algorithm>
#include <set>

#include "cuda/attention/attention.h"
#include "cuda/backend/families.h"
#include "cuda/codegen/wgmma_code.h"

namespace kiln::cuda {
namespace {

constexpr int kPanel = 64, kPanelBytes = 128, kMostKeyStages = 8;

// A WgmmaAttentionConfig is one instantiation of flash_attention_sm90.cuh. `groups` counts the consumer
// warpgroups.
struct WgmmaAttentionConfig {
  int groups, keys, blocks_per_sm, stages = 0;

  int queries() const { return 64 * groups; }
  int threads() const { return 128 * groups + 32; }
  int64_t stage_bytes(const AttentionSizes& sizes) const {
    return (ceil_div(sizes.size, kPanel) + ceil_div(sizes.value_size, kPanel)) * keys * kPanelBytes;
  }
  int64_t shared_bytes(const AttentionSizes& sizes) const {
    return queries() * (2 * ceil_div(sizes.size, kPanel) * kPanelBytes + row_pitch(sizes)) +
           stages * stage_bytes(sizes) + 16 * (2 + kMostKeyStages);
  }
  bool has_registers(const AttentionSizes& sizes) const {
    const int64_t needed =
        keys / 2 + round_up(sizes.value_size, kPanel) / 2 + (sizes.has_program() ? 56 : 32);
    return needed <= registers_per_thread(threads(), blocks_per_sm);
  }
};

// PTX names every accumulator register, so the instruction is generated for each N. `rest` holds the operands
// that follow the accumulators, and numbers them {0}, {1} and so on.
std::string wgmma_statement(std::string_view type, int64_t columns, std::string_view rest,
                            std::string_view bindings) {
  const int64_t count = columns / 2;
  std::string registers, outputs;
  for (int i = 0; i < count; ++i) {
    registers += fmt::format("{}%{}", i ? ", " : "", i);
    outputs += fmt::format("{}\"+f\"(acc[{}][{}])", i ? ", " : "", i / 4, i % 4);
  }
  return fmt::format(
      "asm volatile(\"{{ .reg .pred p; setp.ne.b32 p, %{0}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{1}k16.f32.{2}.{2}\"\n"
      "  \" {{{3}}}, {4}; }}\" : {5} : \"r\"(int(accumulate)), {6});",
      count, columns, type, registers,
      fmt::format(fmt::runtime(rest), count + 1, count + 2, count + 3, count + 4, count + 5), outputs,
      bindings);
}

void write_instructions(KernelWriter& kernel, const std::set<int64_t>& key_counts) {
  const std::string_view type = to_string(kernel.problem().input_layout(0).dtype);
  for (const int64_t keys : key_counts) {
    kernel.define(fmt::format(
        "inline void multiply_keys(float (&acc)[{}][4], u64 q, u64 k, bool accumulate) {{\n{}\n}}", keys / 8,
        wgmma_statement(type, keys, "%{0}, %{1}, p, 1, 1, 0, 0", R"("l"(q), "l"(k))")));
  }
  // The softmax weights are the A operand, in registers. The values are B, which wgmma reads transposed.
  kernel.define(
      fmt::format("inline void multiply_values(float (*acc)[4], const u32 (&w)[4], u64 v, bool accumulate = "
                  "true) {{\n{}\n}}",
                  wgmma_statement(type, kPanel, "{{%{0}, %{1}, %{2}, %{3}}}, %{4}, p, 1, 1, 1",
                                  R"("r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "l"(v))")));
}

// Returns a TMA descriptor whose box is one panel of `rows` rows of one head.
TensorMapArgument heads_map(const Layout& operand, int64_t rows) {
  TensorMapArgument map{.sizes = {operand.shape[3]},
                        .box = {kPanel, 1, rows, 1},
                        .element_strides = {1, 1, 1, 1},
                        .swizzle_bytes = kPanelBytes};
  for (const int axis : {2, 1, 0}) {
    map.sizes.push_back(operand.shape[axis]);
    // The stride of an axis of size 1 is never used, but TMA requires it to be aligned.
    map.byte_strides.push_back((operand.shape[axis] == 1 ? operand.shape[3] : operand.strides[axis]) *
                               size_of(operand.dtype));
  }
  return map;
}

bool suits_tma(const Problem& problem) {
  for (int operand = 0; operand < ops::Attention::kContractionOperands; ++operand) {
    const TensorMapArgument map = heads_map(problem.input_layout(operand), 1);
    const auto is_positive = [](const Dim& size) { return size.lower() > 0; };
    if (!std::ranges::all_of(map.sizes, is_positive) || !std::ranges::all_of(map.byte_strides, is_positive))
      return false;
  }
  return !needs_wide_index(problem);
}

void emit(Emitter& emitter, const Gpu& gpu, const WgmmaAttentionConfig& config) {
  const Problem& problem = emitter.problem();
  const AttentionSizes sizes(problem);
  KernelWriter kernel(emitter, gpu, "flash_attention_sm90");
  int operand = 0;
  for (const std::string_view name : {"q_map", "k_map", "v_map"}) {
    const TensorMapArgument map =
        heads_map(problem.input_layout(operand), operand == 0 ? config.queries() : config.keys);
    kernel.input_map(name, emitter.view(problem.input(operand++)), map);
  }
  kernel.constants(
      {{"kStack", 1}, {"kStages", config.stages}, {"kResultColumns", round_up(sizes.value_size, kPanel)}});
  const Dim items = sizes.items(config.queries(), sizes.value_size);
  kernel.sizes({{"items", items}});
  write_rows(kernel, sizes, config.queries(), config.keys);
  write_instructions(kernel, {config.keys, last_tile_keys(sizes, config.keys)});
  kernel.launch({min(items, gpu.multiprocessors * config.blocks_per_sm), config.threads(),
                 config.blocks_per_sm, static_cast<int>(config.shared_bytes(sizes))});
}

// The model counts the cycles of a work item. `weighing` is a warpgroup's softmax, `alone` adds its two GEMMs
// and their latencies, and `loading` brings Q, K and V at 30 bytes a cycle. One warpgroup's softmax overlaps
// with the GEMMs of the others, so the longest of the three totals sets the time. The last 900 cycles stand
// for the kernel's start.
double estimate(const Gpu& gpu, const Problem& problem, const WgmmaAttentionConfig& config) {
  const AttentionSizes sizes(problem);
  const int64_t tiles = ceil_div(sizes.keys().typical(), config.keys),
                items = sizes.items(config.queries(), sizes.value_size).typical();
  const auto keys = static_cast<double>((tiles - 1) * config.keys + last_tile_keys(sizes, config.keys));
  const auto head_sizes = static_cast<double>(round_up(sizes.size, 16) + round_up(sizes.value_size, kPanel));
  const double weighing = keys * (sizes.has_program() ? 8 : 4) + 80.0 * static_cast<double>(tiles) + 200;
  const double alone = weighing + keys * head_sizes / 32 + 250.0 * static_cast<double>(tiles) + 300;
  const double loading = (keys + config.queries()) * head_sizes * 2 / 30;
  const auto rounds = static_cast<double>(ceil_div(items, gpu.multiprocessors * config.blocks_per_sm));
  const auto each = static_cast<double>(ceil_div(items, gpu.multiprocessors));
  const double computing = std::max({rounds * alone, each * config.groups * weighing, each * loading}) + 900;
  return gpu.launch_us() + std::max(computing / gpu.cycles_per_us, gpu.traffic_us(problem.traffic_bytes()));
}

std::vector<WgmmaAttentionConfig> configs_for(const Gpu& gpu, const AttentionSizes& sizes) {
  const int64_t all_keys = round_up(sizes.keys().upper(), 16);
  std::set<int64_t> key_counts;
  for (const int64_t keys : {int64_t{64}, int64_t{128}, all_keys <= 256 ? all_keys : 128})
    key_counts.insert(std::min(keys, all_keys));
  std::vector<WgmmaAttentionConfig> configs;
  for (int groups = 1; groups <= std::min<int64_t>(4, ceil_div(sizes.queries().upper(), 64)); ++groups) {
    for (const int64_t keys : key_counts) {
      for (int blocks = 1; blocks * groups <= 4; ++blocks) {
        WgmmaAttentionConfig config{groups, static_cast<int>(keys), blocks};
        const int64_t spare = gpu.shared_bytes_per_block(blocks) - config.shared_bytes(sizes);
        const int64_t useful = std::min<int64_t>(kMostKeyStages, 2 * ceil_div(all_keys, keys));
        config.stages = static_cast<int>(std::min(useful, spare / config.stage_bytes(sizes)));
        if (config.stages >= 2 && config.has_registers(sizes)) configs.push_back(config);
      }
    }
  }
  return configs;
}

std::vector<Candidate> wgmma_attention_candidates(const Gpu& gpu, const Problem& problem) {
  if (!suits_tensor_cores(gpu, problem) || !suits_tma(problem)) return {};
  const AttentionSizes sizes(problem);
  const std::string precision(to_string(sizes.op.precision));
  std::vector<Candidate> candidates;
  for (const WgmmaAttentionConfig& config : configs_for(gpu, sizes)) {
    candidates.push_back({fmt::format("tensor_core.attention.{}.wgmma-q{}k{}-s{}b{}.linear", precision,
                                      config.queries(), config.keys, config.stages, config.blocks_per_sm),
                          Unit::tensor_cores, precision, estimate(gpu, problem, config), 0,
                          [=](Emitter& emitter) { emit(emitter, gpu, config); }});
  }
  return candidates;
}

}  // namespace

Tactic wgmma_attention_tactic(const Gpu& gpu) {
  return {.family = "wgmma_attention", .candidates = std::bind_front(wgmma_attention_candidates, gpu)};
}

}  // namespace kiln::cuda
