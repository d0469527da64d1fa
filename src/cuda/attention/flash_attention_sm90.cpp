#include <algorithm>
#include <cmath>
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
  int groups, keys, blocks_per_sm;
  bool overlaps;
  // With this, the producer is a whole warpgroup, which can give its registers to the consumers.
  bool moves_registers = false;
  int query_slots = 2, stages = 0;
  bool stages_results = true;

  int queries() const { return 64 * groups; }
  int threads() const { return 128 * groups + (moves_registers ? 128 : 32); }
  int64_t producer_registers() const { return groups == 2 ? 40 : 32; }
  int64_t consumer_registers() const {
    const int64_t each = registers_per_thread(threads(), blocks_per_sm);
    return moves_registers ? (each * (groups + 1) - producer_registers()) / groups / 8 * 8 : each;
  }
  bool has_registers(const AttentionSizes& sizes) const {
    const int64_t held = keys / 2 + (overlaps ? keys / 4 : 0) + round_up(slice_columns(sizes), 16) / 2;
    return held + (sizes.has_program() ? 56 : 32) <= consumer_registers();
  }

  int pitch(const AttentionSizes& sizes) const {
    return stages_results ? row_pitch(slice_columns(sizes)) : 0;
  }
  // A slot's size includes its two barriers, and for queries their range of keys.
  int64_t stage_bytes(const AttentionSizes& sizes) const {
    return (ceil_div(sizes.size, kPanel) + ceil_div(slice_columns(sizes), kPanel)) * keys * kPanelBytes + 32;
  }
  int64_t shared_bytes(const AttentionSizes& sizes) const {
    return query_slots * (queries() * ceil_div(sizes.size, kPanel) * kPanelBytes + 24) +
           queries() * pitch(sizes) + stages * stage_bytes(sizes);
  }
  // Takes as many stages as fit. To get two, it gives up the second slot of queries, and then the staging of
  // the results. Returns false if that is not enough.
  bool fit_stages(const Gpu& gpu, const AttentionSizes& sizes) {
    const int64_t useful = std::min<int64_t>(kMostKeyStages, 2 * ceil_div(sizes.keys().upper(), keys));
    for (int savings = 0; savings <= 2; ++savings) {
      query_slots = savings == 0 ? 2 : 1;
      stages_results = savings < 2;
      const int64_t fitting =
          (gpu.shared_bytes_per_block(blocks_per_sm) - shared_bytes(sizes)) / stage_bytes(sizes);
      if (fitting < 2) continue;
      stages = static_cast<int>(std::min(useful, fitting));
      return true;
    }
    return false;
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

void write_instructions(KernelWriter& kernel, const std::set<int64_t>& key_counts, int64_t columns) {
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
                  wgmma_statement(type, columns, "{{%{0}, %{1}, %{2}, %{3}}}, %{4}, p, 1, 1, 1",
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
  const int64_t columns = slice_columns(sizes);
  const int resident = gpu.multiprocessors * config.blocks_per_sm;
  const Dim items = sizes.items(config.queries(), columns);
  kernel.constants({{"kStages", config.stages},
                    {"kQuerySlots", config.query_slots},
                    {"kOverlaps", config.overlaps},
                    {"kHasOneTile", sizes.keys().upper() <= config.keys},
                    {"kConsumerRegisters", config.moves_registers ? config.consumer_registers() : 0},
                    {"kProducerRegisters", config.producer_registers()}});
  kernel.sizes({{"items", items}});
  write_rows(kernel, sizes, {config.queries(), columns, resident}, {1, config.keys, config.pitch(sizes)});
  write_instructions(kernel, {config.keys, last_tile_keys(sizes, config.keys)}, round_up(columns, 16));
  kernel.launch({min(items, resident), config.threads(), config.blocks_per_sm,
                 static_cast<int>(config.shared_bytes(sizes))});
}

// Returns the cycles that TMA takes for a row. A panel that it must fill up with zeros is the slower kind.
double row_cycles(int64_t elements) {
  const int64_t whole_panels = elements / kPanel;
  return 2.3 * static_cast<double>(whole_panels) + (elements % kPanel == 0 ? 0 : 6);
}

// The model counts the cycles of a work item. `multiplying` and `weighing` are a warpgroup's two GEMMs and
// its softmax, `alone` adds their latencies, and `loading` brings Q, K and V. The four totals of an SM
// overlap, but imperfectly, so they are combined as a 4-norm. The constants are a least-squares fit, to
// within 10%, of 65 timings on an H200 with heads from 40 to 512.
double estimate(const Gpu& gpu, const Problem& problem, const WgmmaAttentionConfig& config) {
  const AttentionSizes sizes(problem);
  const double keys = computed_keys(sizes, config.queries(), config.keys),
               tiles = std::ceil(keys / config.keys);
  const auto head_sizes = static_cast<double>(round_up(sizes.size, 16) + round_up(slice_columns(sizes), 16));
  const double multiplying = keys * head_sizes / 29;
  const double weighing = keys * (sizes.is_mostly_adjusted() ? 10 : 5) + 200 * tiles;
  const double alone = multiplying + weighing + (config.overlaps ? 60 : 260) * tiles + 1800;
  const double loading =
      (keys + config.queries()) * row_cycles(sizes.size) + keys * row_cycles(slice_columns(sizes));
  double each = static_cast<double>(sizes.items(config.queries(), slice_columns(sizes)).typical()) /
                gpu.multiprocessors;
  double rounds = each / config.blocks_per_sm;
  // Causal items even out among the SMs, but the longest takes twice as long as the average.
  const bool is_causal = sizes.op.last_diagonal && !sizes.op.first_diagonal;
  each = is_causal ? std::max(each, 1.0) : std::ceil(each);
  rounds = is_causal ? std::max(rounds, 2.0) : std::ceil(rounds);
  double total = 0;
  for (const double cycles :
       {rounds * alone, each * config.groups * multiplying, each * config.groups * weighing, each * loading})
    total += std::pow(cycles, 4);
  return gpu.launch_us() +
         std::max(std::pow(total, 0.25) / gpu.cycles_per_us, gpu.traffic_us(problem.traffic_bytes()));
}

std::vector<WgmmaAttentionConfig> configs_for(const Gpu& gpu, const AttentionSizes& sizes) {
  const int64_t all_keys = round_up(sizes.keys().upper(), 16);
  std::set<int> key_counts;
  for (const int64_t keys : Ints{32, 48, 64, 80, 96, 128, 176, all_keys <= 256 ? all_keys : 128})
    key_counts.insert(static_cast<int>(std::min(keys, all_keys)));
  std::vector<WgmmaAttentionConfig> configs;
  for (int groups = 1; groups <= std::min<int64_t>(4, ceil_div(sizes.queries().upper(), 64)); ++groups) {
    for (int blocks = 1; blocks * groups <= 4; ++blocks) {
      for (const bool overlaps : {false, true}) {
        for (const int keys : key_counts) {
          WgmmaAttentionConfig config{groups, keys, blocks, overlaps};
          config.moves_registers = !config.has_registers(sizes) && groups > 1 && blocks == 1;
          if ((!overlaps || keys < all_keys) && config.has_registers(sizes) && config.fit_stages(gpu, sizes))
            configs.push_back(config);
        }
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
    candidates.push_back(
        {fmt::format("tensor_core.attention.{}.wgmma-q{}k{}-s{}b{}{}.linear", precision, config.queries(),
                     config.keys, config.stages, config.blocks_per_sm, config.overlaps ? "o" : ""),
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
