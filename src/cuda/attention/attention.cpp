#include "cuda/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/backend/families.h"
#include "cuda/codegen/program_code.h"
#include "ops/arrays.h"

namespace kiln::cuda {
namespace {

constexpr int kQkvOperands = ops::Attention::kContractionOperands;

// Returns the memory of an operand of the scores. Of a constant that repeats along the batch, as the mask of
// shifted windows does for each image, only one period is stored, so that it stays in the cache.
BufferView score_operand(KernelWriter& kernel, ValueId value) {
  if (const Tensor* constant = kernel.problem().graph.constant(value)) {
    Tensor period = ops::one_period(*constant, 0);
    if (period.size() < constant->size())
      return kernel.emitter().derived(value, "one period of the batch", [&] { return period; });
  }
  return kernel.emitter().view(value);
}

constexpr std::string_view kQueryParameters = "const Args& a, Index batch, Index head, Index query";

// Declares an operand that broadcasts to `shape`, and returns the offset of a query's row in it.
std::string write_row_operand(KernelWriter& kernel, const std::string& name, ValueId value, Shape shape) {
  const BufferView view = score_operand(kernel, value);
  const Dim period = view.layout.shape[0];
  const bool repeats = period != kernel.problem().layouts[value].shape[0];
  if (repeats) shape[0] = period;
  const Layout layout = broadcast_layout(view.layout, shape);
  kernel.input(name, view, vector_alignment(layout, 3, 2));
  kernel.size_list(name + "_stride", layout.strides);
  return fmt::format("{1} * a.{0}_stride(0) + head * a.{0}_stride(1) + query * a.{0}_stride(2)", name,
                     repeats ? fmt::format("batch % {}", period.constant()) : "batch");
}

// Returns the layout of the margins, which the op must have.
const Layout& margins_layout(const Problem& problem, const ops::Attention& op) {
  return problem.input_layout(op.end_of_score_operands(problem.node().inputs.size()));
}

void write_spans(KernelWriter& kernel, const AttentionSizes& sizes) {
  const ops::Attention& op = sizes.op;
  const std::vector<ValueId>& inputs = kernel.problem().node().inputs;
  const auto clamped = [&](const std::optional<Dim>& diagonal) {
    return diagonal ? max(min(*diagonal, sizes.keys()), -sizes.queries()) : 0;
  };
  kernel.constants({{"kBlank", static_cast<int>(op.blank)},
                    {"kHasFirstDiagonal", op.first_diagonal.has_value()},
                    {"kHasLastDiagonal", op.last_diagonal.has_value()},
                    {"kHasMargins", op.has_margins}});
  kernel.sizes(
      {{"first_diagonal", clamped(op.first_diagonal)}, {"last_diagonal", clamped(op.last_diagonal)}});
  Shape rows = sizes.scores;
  std::string flag = "false", margin = "0";
  if (op.blank == ops::Attention::Blank::flagged)
    flag = fmt::format("a.flags.data[{}]", write_row_operand(kernel, "flags", inputs.back(), rows));
  if (op.has_margins) {
    rows[3] = ops::Attention::kMargins;
    margin = fmt::format(
        "a.margins.data[{} + which * a.margins_stride(3)]",
        write_row_operand(kernel, "margins", inputs[op.end_of_score_operands(inputs.size())], rows));
  }
  kernel.define(fmt::format("inline bool is_flagged({}) {{ return {}; }}", kQueryParameters, flag));
  kernel.define(fmt::format("inline int margin({}, int which) {{ return {}; }}", kQueryParameters, margin));
}

// A SimtAttentionConfig is one instantiation of flash_attention_simt.cuh.
struct SimtAttentionConfig {
  SimtAttentionConfig(const Gpu& gpu, const AttentionSizes& sizes, int queries)
      : queries(queries),
        chunk(std::min<int64_t>(round_up(sizes.size, 8), 128)),
        columns(std::min<int64_t>(sizes.value_size, 256)) {
    if (shared_bytes() > gpu.shared_bytes_per_block(2)) columns = std::min<int64_t>(columns, 128);
  }

  int shared_bytes() const {
    constexpr int kKeys = 32;
    return static_cast<int>((queries * (chunk + kKeys) + kKeys * (chunk + 4 + round_up(columns, 32))) *
                            sizeof(float));
  }

  int queries;
  int64_t chunk, columns;
};

void emit_general(Emitter& emitter, const Gpu& gpu, const SimtAttentionConfig& config) {
  const AttentionSizes sizes(emitter.problem());
  KernelWriter kernel(emitter, gpu, "flash_attention_simt");
  kernel.constants({{"kChunk", config.chunk}});
  write_block(kernel, sizes, {config.queries, config.columns, 2 * gpu.multiprocessors});
  kernel.launch({sizes.items(config.queries, config.columns), 128, 2, config.shared_bytes()});
}

std::vector<Candidate> general_candidates(const Gpu& gpu, const Problem& problem) {
  if (!problem.only<ops::Attention>()) return {};
  const AttentionSizes sizes(problem);
  const bool has_rows = problem.input_layout(1).strides[3] == 1 && problem.input_layout(2).strides[3] == 1;
  std::vector<Candidate> candidates;
  for (const int block_queries : {32, 8}) {
    const SimtAttentionConfig config(gpu, sizes, block_queries);
    if (config.shared_bytes() > gpu.shared_bytes_per_block(1)) continue;
    const auto blocks = static_cast<double>(
        std::max<int64_t>(sizes.items(block_queries, config.columns).typical(), gpu.multiprocessors));
    // The model counts a block's instructions for each key: the two dot products with every query, and the
    // loads of K and V, which cost three times as much if their rows are not contiguous. The 60 added to the
    // head sizes stands for the softmax.
    const auto per_key =
        static_cast<double>((sizes.size + config.columns + 60) * (2 * block_queries + (has_rows ? 20 : 60)));
    const double computing =
        gpu.instructions_us(blocks * per_key * std::ceil(sizes.visited_keys(block_queries) / 32) * 32);
    candidates.push_back({fmt::format("cuda_core.attention.fp32.q{}.any", block_queries), Unit::cuda_cores,
                          "fp32", gpu.launch_us() + gpu.traffic_us(problem.traffic_bytes()) + computing, 0,
                          [=](Emitter& emitter) { emit_general(emitter, gpu, config); }});
  }
  return candidates;
}

bool has_aligned_rows(const Layout& layout, DType element) {
  return layout.dtype == element && layout.shape[3].is_multiple_of(8) && vector_alignment(layout, 3, 8) == 8;
}

int64_t sure_keys(const AttentionSizes& sizes, int tile_keys) {
  return sizes.has_fixed_tiles() ? (sizes.keys().constant() - 1) % tile_keys + 1 : 0;
}

}  // namespace

double AttentionSizes::visited_keys(int64_t block_queries) const {
  constexpr int kSamples = 16;
  const int64_t height = queries().typical(), width = keys().typical(),
                blocks = ceil_div(height, block_queries);
  const int64_t first = op.first_diagonal.value_or(-height).typical(),
                last = op.last_diagonal.value_or(width).typical();
  double total = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t query = (2 * sample + 1) * blocks / (2 * kSamples) * block_queries;
    const int64_t count = std::min(query + block_queries + last, width) - std::max<int64_t>(query + first, 0);
    total += static_cast<double>(std::max<int64_t>(count, 1));
  }
  return total / kSamples;
}

void write_score_program(KernelWriter& kernel, const Program& program, float scale,
                         std::span<const ValueId> operands, const Shape& shape) {
  // The scaled score is rounded by itself, so that the compiler cannot contract it into an FMA with a mask's
  // addition.
  std::vector<std::string> elements = {"__fmul_rn(scores[i], scale())"};
  std::string loads;
  for (const ValueId operand : operands) {
    const std::string name = fmt::format("operand{}", elements.size());
    loads += fmt::format(
        "  {0} {1}[V];\n  load(a.{1}, {2} + key * a.{1}_stride(3), a.{1}_stride(3), count, {1});\n",
        type_name(compute_type(kernel.problem().layouts[operand].dtype)), name,
        write_row_operand(kernel, name, operand, shape));
    elements.push_back(name + "[i]");
  }
  kernel.define(fmt::format("inline float scale() {{ return {}; }}", literal(double{scale}, DType::f32)));
  kernel.define(
      fmt::format("template <int V>\ninline void adjust({}, Index key, int count, float (&scores)[V]) {{\n{}"
                  "#pragma unroll\n  for (int i = 0; i < V; ++i) {{\n{}  }}\n}}",
                  kQueryParameters, loads, program_code(program, elements, "scores[i]", DType::f32)));
}

void write_operands(KernelWriter& kernel, const AttentionSizes& sizes) {
  const Problem& problem = kernel.problem();
  const Dim& groups = problem.input_layout(1).shape[2];
  kernel.constants({{"kSize", sizes.size}, {"kValueSize", sizes.value_size}});
  kernel.sizes({{"heads", sizes.scores[1]},
                {"repeats", groups == sizes.scores[1] ? 1 : floor_div(sizes.scores[1], groups.constant())},
                {"queries", sizes.queries()},
                {"keys", sizes.keys()}});
  int operand = 0;
  for (const std::string name : {"q", "k", "v"}) {
    kernel.input(name, kernel.emitter().view(problem.input(operand)));
    kernel.size_list(name + "_stride", problem.input_layout(operand++).strides);
  }
  kernel.output("y", kernel.emitter().view(problem.output()),
                vector_alignment(problem.output_layout(), 3, 2));
  kernel.size_list("y_stride", problem.output_layout().strides);
  const std::span<const ValueId> inputs = problem.node().inputs;
  write_score_program(kernel, sizes.op.scores, sizes.op.scale,
                      inputs.first(sizes.op.end_of_score_operands(inputs.size())).subspan(kQkvOperands),
                      sizes.scores);
  write_spans(kernel, sizes);
}

void write_block(KernelWriter& kernel, const AttentionSizes& sizes, const WorkItem& item) {
  // In a simulation of causal attention with 8 to 72 heads, sections of at least four rounds kept the SMs
  // busy for 97% of the time on average.
  constexpr int kRoundsInSection = 4;
  const bool margins_vary = sizes.op.has_margins && margins_layout(kernel.problem(), sizes.op).shape[2] != 1;
  const bool is_sorted = (margins_vary || sizes.op.last_diagonal) && sizes.queries().upper() > item.queries;
  kernel.constants({{"kBlockQueries", item.queries},
                    {"kColumns", item.columns},
                    {"kMarginsVaryByQuery", margins_vary},
                    {"kLongestFirst", is_sorted}});
  const Dim heads = is_sorted ? max(sizes.scores[0] * sizes.scores[1], 1) : 1;
  const Dim wanted = floor_div(sizes.items(item.queries, item.columns), kRoundsInSection * item.resident);
  const Dim section_heads = is_sorted ? max(ceil_div(heads, max(wanted, 1)), 1) : 1;
  kernel.sizes(
      {{"all_heads", heads}, {"section_heads", section_heads}, {"sections", ceil_div(heads, section_heads)}});
  write_operands(kernel, sizes);
}

bool suits_tensor_cores(const Gpu& gpu, const Problem& problem) {
  const auto* op = problem.only<ops::Attention>();
  if (!op || (op->precision != Precision::fp16 && op->precision != Precision::bf16)) return false;
  const bool is_half = op->precision == Precision::fp16;
  for (int operand = 0; operand < kQkvOperands; ++operand) {
    if (!has_aligned_rows(problem.input_layout(operand), is_half ? DType::f16 : DType::bf16)) return false;
  }
  return gpu.capability >= (is_half ? 75 : 80);
}

int64_t slice_columns(const AttentionSizes& sizes) {
  int64_t columns = std::min<int64_t>(sizes.value_size, 256);
  while (sizes.value_size % columns != 0) columns -= 8;
  return columns;
}

void write_rows(KernelWriter& kernel, const AttentionSizes& sizes, const WorkItem& item,
                const RowTile& tile) {
  const DType element = kernel.problem().input_layout(0).dtype;
  kernel.alias("Element", type_name(element));
  kernel.constants(
      {{"kStack", tile.stack},
       {"kKeys", tile.keys},
       {"kFixedTiles", sizes.has_fixed_tiles()},
       {"kLastKeys", last_tile_keys(sizes, tile.keys)},
       {"kSureKeys", sure_keys(sizes, tile.keys)},
       {"kPitch", tile.pitch},
       {"kHasProgram", sizes.has_program()},
       {"kWritesRows", tile.pitch > 0 && has_aligned_rows(kernel.problem().output_layout(), element)}});
  write_block(kernel, sizes, item);
}

// The pitch is an odd number of 16-byte pieces, so that the eight rows of an ldmatrix lie in different banks
// without a swizzle.
int row_pitch(int64_t elements) { return static_cast<int>(2 * round_up(elements, 16) + 16); }

int64_t last_tile_keys(const AttentionSizes& sizes, int tile_keys) {
  return sizes.has_fixed_tiles() ? round_up(sure_keys(sizes, tile_keys), 16) : tile_keys;
}

double computed_keys(const AttentionSizes& sizes, int block_queries, int tile_keys) {
  if (!sizes.op.has_band())
    return static_cast<double>(round_up(sizes.keys().typical(), sizes.has_fixed_tiles() ? 16 : tile_keys));
  // The last tile is half empty on average, unless the blocks end where tiles do.
  return sizes.visited_keys(block_queries) + (tile_keys - std::gcd(block_queries, tile_keys)) / 2.0;
}

Tactic attention_tactic(const Gpu& gpu) {
  return {.family = "attention", .candidates = std::bind_front(general_candidates, gpu), .general = true};
}

}  // namespace kiln::cuda
