#include <algorithm>

#include "core/scalar/convert.h"
#include "cuda/backend/families.h"
#include "cuda/recurrent/persistent_rnn_config.h"

namespace kiln::cuda {
namespace {

// Returns the weights as [direction][slice][chunk of a warp][tile][half][thread] pieces, in the order of
// rnn_product.cuh. Rows and columns beyond the matrix are zero.
Tensor packed_rnn_weights(const Tensor& weights, const RecurrentSizes& sizes, const RnnConfig& config) {
  const int per_piece = config.arithmetic.per_piece(), per_word = per_piece / 4;
  const Tensor floats = weights.converted(DType::f32);
  Tensor packed(DType::f32, {int64_t{sizes.directions} * config.slices, config.warp_chunks,
                             int64_t{config.tiles} * 2, config.threads(), per_piece});
  const std::span<float> values = packed.mutable_values<float>();
  for (int64_t piece = 0; piece < packed.size() / per_piece; ++piece) {
    int64_t rest = piece;
    const auto next = [&](int count) { return static_cast<int>(std::exchange(rest, rest / count) % count); };
    const int quarter = next(4), lane_row = next(8), warp_m = next(config.warps_m),
              warp_k = next(config.warps_k), half = next(2), tile = next(config.tiles),
              chunk = next(config.warp_chunks), slice = next(config.slices),
              direction = next(sizes.directions);
    for (int word = 0; word < 4; ++word) {
      const int row = (warp_m * config.tiles + tile) * 16 + word % 2 * 8 + lane_row;
      const int gate = row / config.units, unit = slice * config.units + row % config.units;
      const int k = ((warp_k * config.warp_chunks + chunk) * 4 + quarter) * per_piece +
                    (half * 2 + word / 2) * per_word;
      if (gate >= sizes.gates || unit >= sizes.hidden || k >= sizes.hidden) continue;
      std::copy_n(
          &floats
               .values<float>()[((direction * sizes.gates + gate) * sizes.hidden + unit) * sizes.hidden + k],
          std::min(per_word, sizes.hidden - k), &values[piece * per_piece + int64_t{word} * per_word]);
    }
  }
  if (config.arithmetic.precision == Precision::tf32)
    std::ranges::transform(values, values.begin(), round_to_tf32);
  return packed.converted(config.arithmetic.element);
}

Dim parked_floats(const Gpu& gpu, const RecurrentSizes& sizes, const RnnConfig& config) {
  return config.teams(gpu, sizes) * config.slices * sizes.states * config.rows * config.units;
}

// Emits the kernel that resets the exchange's memory, and declares that memory in the main kernel.
void write_grid_exchange(KernelWriter& kernel, const Gpu& gpu, const RnnConfig& config) {
  constexpr int kThreads = 256;
  Emitter& emitter = kernel.emitter();
  const RecurrentSizes sizes(emitter.problem());
  const Dim teams = config.teams(gpu, sizes), pieces = config.mailbox_pieces(sizes);
  const BufferView rolls = emitter.scratch(DType::u32, {teams}),
                   mailboxes = emitter.scratch(DType::u32, {pieces, 4});
  KernelWriter reset(emitter, gpu, "rnn_reset");
  for (KernelWriter* writer : {&reset, &kernel}) {
    writer->output("rolls", rolls);
    writer->output("mailboxes", mailboxes);
  }
  reset.sizes({{"teams", teams}});
  reset.size_list("pieces", {pieces}, true);
  reset.launch({.blocks = ceil_div(pieces, kThreads), .threads = kThreads});
  kernel.output("parked", emitter.scratch(DType::f32, {parked_floats(gpu, sizes, config)}));
}

void emit_persistent_rnn(const Gpu& gpu, const RnnConfig& config, Emitter& emitter) {
  using enum RnnConfig::Exchange;
  const Problem& problem = emitter.problem();
  const RecurrentSizes sizes(problem);
  const ValueId weights = problem.input(ops::Recurrent::kWeights);
  const std::string packing =
      fmt::format("rnn {} gates {} u{} w{}x{}", to_string(config.arithmetic.precision), sizes.gates,
                  config.units, config.warps_m, config.warps_k);
  KernelWriter kernel(emitter, gpu, "persistent_rnn");
  kernel.input("weights", emitter.derived(weights, packing, [&] {
    return packed_rnn_weights(*problem.graph.constant(weights), sizes, config);
  }));
  if (config.exchange == grid) write_grid_exchange(kernel, gpu, config);
  write_cell(kernel, config.arithmetic.element);
  kernel.alias("Element", type_name(config.arithmetic.element));
  kernel.constants({{"kUsesMma", config.arithmetic.on_tensor_cores()},
                    {"kMayLackMembers", config.exchange == grid},
                    {"kSlices", config.slices},
                    {"kUnits", config.units},
                    {"kRows", config.rows},
                    {"kWarpsM", config.warps_m},
                    {"kWarpsK", config.warps_k},
                    {"kTiles", config.tiles},
                    {"kWarpChunks", config.warp_chunks},
                    {"kHeldChunks", config.held_chunks},
                    {"kSharedChunks", config.shared_chunks}});
  kernel.define(fmt::format("#define KILN_EXCHANGE {}", config.exchange == block     ? "BlockExchange"
                                                        : config.exchange == cluster ? "ClusterExchange"
                                                                                     : "GridExchange<Args>"));
  const Dim teams = config.teams(gpu, sizes);
  kernel.sizes({{"jobs", config.jobs(sizes)}, {"teams", teams}});
  kernel.launch({.blocks = teams * config.slices,
                 .threads = config.threads(),
                 .shared_bytes = config.shared_bytes(),
                 .cluster = config.exchange == cluster ? config.slices : 1});
}

std::vector<Candidate> persistent_rnn_candidates(const Gpu& gpu, bool in_clusters, const Problem& problem) {
  if (!problem.only<ops::Recurrent>() || !problem.graph.constant(problem.input(ops::Recurrent::kWeights)))
    return {};
  const RecurrentSizes sizes(problem);
  std::vector<Candidate> candidates;
  for (const RnnConfig& config : rnn_configs(gpu, problem, in_clusters)) {
    const Dim workspace = config.exchange != RnnConfig::Exchange::grid
                              ? 0
                              : config.mailbox_pieces(sizes) * kVectorBytes +
                                    (config.teams(gpu, sizes) + parked_floats(gpu, sizes, config)) * 4;
    candidates.push_back({config.name(), config.arithmetic.unit(),
                          std::string(to_string(config.arithmetic.precision)),
                          estimate_rnn(gpu, sizes, config), workspace.expected_upper(),
                          std::bind_front(emit_persistent_rnn, gpu, config)});
  }
  return candidates;
}

}  // namespace

Tactic persistent_rnn_tactic(const Gpu& gpu) {
  return {.family = "persistent_rnn", .candidates = std::bind_front(persistent_rnn_candidates, gpu, false)};
}

Tactic cluster_rnn_tactic(const Gpu& gpu) {
  return {.family = "cluster_rnn", .candidates = std::bind_front(persistent_rnn_candidates, gpu, true)};
}

}  // namespace kiln::cuda
