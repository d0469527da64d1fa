#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "cuda/tactics/families.h"
#include "cuda/tactics/kernel_writer.h"
#include "cuda/tactics/program_code.h"

namespace kiln::cuda {
namespace {

constexpr int kFactors = ops::Attention::kFactorCount;

struct Sizes {
  explicit Sizes(const Problem& problem)
      : op(*problem.only<ops::Attention>()),
        scores(ops::scores_shape(problem.input_layout(0).shape, problem.input_layout(1).shape)),
        size(problem.input_layout(0).shape[3].constant()),
        value_size(problem.output_layout().shape[3].constant()) {}

  const Dim& queries() const { return scores[2]; }
  const Dim& keys() const { return scores[3]; }
  Dim blocks(int64_t block_queries) const {
    return scores[0] * scores[1] * ceil_div(queries(), block_queries);
  }
  bool has_program() const { return op.scores != Program::identity(DType::f32); }

  const ops::Attention& op;
  Shape scores;
  int64_t size, value_size;
};

void write_scores(KernelWriter& kernel, const Sizes& sizes) {
  const Problem& problem = kernel.problem();
  // Rounded by itself, so that it is not contracted with a mask's addition.
  std::vector<std::string> operands = {"__fmul_rn(scores[i], scale())"};
  std::string loads, flag = "false";
  for (int operand = kFactors; operand < problem.node().inputs.size(); ++operand) {
    const Layout layout = broadcast_layout(problem.input_layout(operand), sizes.scores);
    const std::string name = fmt::format("operand{}", operand);
    kernel.input(name, kernel.emitter().view(problem.input(operand)), run_alignment(layout, 3, 2));
    kernel.size_list(name + "_stride", layout.strides);
    const std::string row =
        fmt::format("batch * a.{0}_stride(0) + head * a.{0}_stride(1) + query * a.{0}_stride(2)", name);
    loads += fmt::format(
        "  {0} {1}[V];\n  load(a.{1}, {2} + key * a.{1}_stride(3), a.{1}_stride(3), count, {1});\n",
        type_name(compute_type(layout.dtype)), name, row);
    operands.push_back(name + "[i]");
    if (sizes.op.blank == ops::Attention::Blank::flagged) flag = fmt::format("a.{}.data[{}]", name, row);
  }
  constexpr std::string_view kQuery = "const Args& a, Index batch, Index head, Index query";
  kernel.define(
      fmt::format("inline float scale() {{ return {}; }}", literal(double{sizes.op.scale}, DType::f32)));
  kernel.define(fmt::format("inline bool is_flagged({}) {{ return {}; }}", kQuery, flag));
  kernel.define(
      fmt::format("template <int V>\ninline void adjust({}, Index key, int count, float (&scores)[V]) {{\n{}"
                  "#pragma unroll\n  for (int i = 0; i < V; ++i) {{\n{}  }}\n}}",
                  kQuery, loads, program_code(sizes.op.scores, operands, "scores[i]", DType::f32)));
}

// What kernels/attention_block.cuh needs.
void write_block(KernelWriter& kernel, const Sizes& sizes, int block_queries) {
  const Problem& problem = kernel.problem();
  const Dim& groups = problem.input_layout(1).shape[2];
  kernel.constants({{"kSize", sizes.size},
                    {"kValueSize", sizes.value_size},
                    {"kBlockQueries", block_queries},
                    {"kBlank", static_cast<int>(sizes.op.blank)}});
  kernel.sizes({{"heads", sizes.scores[1]},
                {"repeats", groups == sizes.scores[1] ? 1 : floor_div(sizes.scores[1], groups.constant())},
                {"queries", sizes.queries()},
                {"keys", sizes.keys()}});
  int operand = 0;
  for (const std::string name : {"q", "k", "v"}) {
    kernel.input(name, kernel.emitter().view(problem.input(operand)));
    kernel.size_list(name + "_stride", problem.input_layout(operand++).strides);
  }
  kernel.output("y", kernel.emitter().view(problem.output()), run_alignment(problem.output_layout(), 3, 2));
  kernel.size_list("y_stride", problem.output_layout().strides);
  write_scores(kernel, sizes);
}

void emit_general(Emitter& emitter, const Gpu& gpu, int block_queries) {
  constexpr int kKeys = 32;
  const Sizes sizes(emitter.problem());
  KernelWriter kernel(emitter, gpu, "attention");
  write_block(kernel, sizes, block_queries);
  const int64_t depth = round_up(sizes.size, 8);
  const int64_t floats =
      block_queries * (depth + kKeys) + kKeys * (depth + 4 + round_up(sizes.value_size, 32));
  kernel.launch({sizes.blocks(block_queries), 128, 2, static_cast<int>(floats * sizeof(float))});
}

std::vector<Candidate> general_candidates(const Gpu& gpu, const Problem& problem) {
  if (!problem.only<ops::Attention>()) return {};
  const Sizes sizes(problem);
  const bool has_rows = problem.input_layout(1).strides[3] == 1 && problem.input_layout(2).strides[3] == 1;
  std::vector<Candidate> candidates;
  for (const int block_queries : {32, 8}) {
    const auto blocks =
        static_cast<double>(std::max<int64_t>(sizes.blocks(block_queries).typical(), gpu.multiprocessors));
    const auto per_key = static_cast<double>((sizes.size + sizes.value_size + 60) *
                                             (2 * block_queries + (has_rows ? 20 : 60)));
    const double computing =
        gpu.instructions_us(blocks * per_key * static_cast<double>(round_up(sizes.keys().typical(), 32)));
    candidates.push_back({fmt::format("cuda_core.attention.fp32.q{}.any", block_queries), Unit::cuda_cores,
                          "fp32", gpu.launch_us() + gpu.traffic_us(problem.traffic_bytes()) + computing, 0,
                          [=](Emitter& emitter) { emit_general(emitter, gpu, block_queries); }});
  }
  return candidates;
}

// One way to run kernels/mma_attention.cuh.
struct MmaConfig {
  int warps, stack, keys, stages;

  int queries() const { return 16 * warps * stack; }
  int shared_bytes(const Sizes& sizes) const {
    return (queries() + 2 * stages * keys) *
           static_cast<int>(2 * round_up(std::max(sizes.size, sizes.value_size), 16) + 16);
  }
  // A quarter of a multiprocessor has 16384 registers for its share of the warps.
  int blocks_per_sm(const Gpu& gpu, const Sizes& sizes) const {
    const int64_t held = keys / 2 + round_up(sizes.value_size, 16) / 2 + round_up(sizes.size, 16) / 4;
    const int64_t registers = round_up(stack * (held + 4) + (sizes.has_program() ? 56 : 32), 8);
    const int64_t by_registers = registers > 256 ? 0 : 512 / registers * 4 / warps;
    return static_cast<int>(std::min<int64_t>(by_registers, gpu.shared_bytes / (shared_bytes(sizes) + 1024)));
  }
};

bool has_aligned_rows(const Layout& layout, DType element) {
  return layout.dtype == element && layout.shape[3].is_multiple_of(8) && run_alignment(layout, 3, 8) == 8;
}

void emit_mma(Emitter& emitter, const Gpu& gpu, const MmaConfig& config) {
  const Problem& problem = emitter.problem();
  const Sizes sizes(problem);
  const DType element = problem.input_layout(0).dtype;
  const bool is_static = sizes.keys().is_constant();
  const int64_t last_keys = is_static ? (sizes.keys().constant() - 1) % config.keys + 1 : config.keys;
  KernelWriter kernel(emitter, gpu, "mma_attention");
  kernel.alias("Element", type_name(element));
  kernel.constants({{"kStack", config.stack},
                    {"kKeys", config.keys},
                    {"kLastKeys", round_up(last_keys, 16)},
                    {"kSureKeys", is_static ? last_keys : 0},
                    {"kStages", config.stages},
                    {"kHasProgram", sizes.has_program()},
                    {"kWritesRows", has_aligned_rows(problem.output_layout(), element)}});
  write_block(kernel, sizes, config.queries());
  kernel.launch({sizes.blocks(config.queries()), 32 * config.warps, config.blocks_per_sm(gpu, sizes),
                 config.shared_bytes(sizes)});
}

// In cycles. A warp alone leaves its quarter of a multiprocessor idle for about half of the time.
double estimate_mma(const Gpu& gpu, const Problem& problem, const MmaConfig& config) {
  const Sizes sizes(problem);
  const auto depth = static_cast<double>(round_up(sizes.size, 16) + round_up(sizes.value_size, 16));
  const auto keys =
      static_cast<double>(round_up(sizes.keys().typical(), sizes.keys().is_constant() ? 16 : config.keys));
  const double per_key =
      config.stack * (64 * depth / gpu.fp16_per_cycle + (sizes.has_program() ? 6 : 2)) + depth / 64;
  const double per_warp = keys * per_key + (keys / config.keys + 1) * (40 + 50 * config.stack);
  const auto blocks =
      static_cast<double>(ceil_div(sizes.blocks(config.queries()).typical(), gpu.multiprocessors));
  const double waves = std::ceil(blocks / config.blocks_per_sm(gpu, sizes));
  const double loading = blocks * (keys + config.queries()) * depth * 2 / 50;
  const double computing =
      std::max(blocks * config.warps / 4, 1.8 * waves) * per_warp + loading / 2 + 900 * waves;
  return gpu.launch_us() + std::max(computing / gpu.cycles_per_us, gpu.traffic_us(problem.traffic_bytes()));
}

std::vector<MmaConfig> mma_configs(const Gpu& gpu, const Sizes& sizes) {
  std::vector<MmaConfig> configs;
  for (const int stack : {1, 2}) {
    const int64_t needed = ceil_div(sizes.queries().upper(), 16 * stack);
    std::set<int64_t> warp_counts;
    // Blocks share a head's queries evenly.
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
  const auto* op = problem.only<ops::Attention>();
  if (!op || (op->precision != Precision::fp16 && op->precision != Precision::bf16)) return {};
  if (gpu.capability < (op->precision == Precision::fp16 ? 75 : 80)) return {};
  const DType element = op->precision == Precision::fp16 ? DType::f16 : DType::bf16;
  for (int operand = 0; operand < kFactors; ++operand) {
    if (!has_aligned_rows(problem.input_layout(operand), element)) return {};
  }
  const std::string precision(to_string(op->precision));
  std::vector<Candidate> candidates;
  for (const MmaConfig& config : mma_configs(gpu, Sizes(problem))) {
    candidates.push_back({fmt::format("tensor_core.attention.{}.mma-q{}k{}-w{}s{}.linear", precision,
                                      config.queries(), config.keys, config.warps, config.stages),
                          Unit::tensor_cores, precision, estimate_mma(gpu, problem, config), 0,
                          [=](Emitter& emitter) { emit_mma(emitter, gpu, config); }});
  }
  return candidates;
}

}  // namespace

Tactic attention_tactic(const Gpu& gpu) {
  return {.family = "attention", .candidates = std::bind_front(general_candidates, gpu), .general = true};
}

Tactic mma_attention_tactic(const Gpu& gpu) {
  return {.family = "mma_attention", .candidates = std::bind_front(mma_candidates, gpu)};
}

}  // namespace kiln::cuda
