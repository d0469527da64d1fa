// This tactic multiplies many rows by packed weights on Hopper, with dequantizing_gemm_sm90.cuh.

#include <algorithm>
#include <numeric>

#include "cuda/backend/families.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/wgmma_code.h"
#include "cuda/gemm/gemm_index_maps.h"
#include "cuda/gemm/implicit_gemm.h"
#include "cuda/gemv/gemv_problem.h"
#include "cuda/gemv/weights.h"
#include "ops/contraction/dequantize.h"

namespace kiln::cuda {
namespace {

constexpr int64_t kMixedStageSize = 128, kMostMixedStages = 8;

struct MixedConfig {
  int rows, stack, split, blocks_per_sm;
  int stages = 0;

  int columns() const { return 128 * stack; }
  int sums_pitch() const { return columns() + 4; }
};

// A MixedGemm is a product of 16-bit rows, which TMA can load, and packed weights.
struct MixedGemm {
  static std::optional<MixedGemm> of(const Problem& problem) {
    const std::optional<GemvProblem> gemv = GemvProblem::of(problem, GemvRun::Kind::packed);
    if (!gemv || !gemv->format || gemv->has_prologue || needs_wide_index(problem)) return std::nullopt;
    const DType element = element_of(gemv->precision);
    const std::optional<Layout> x = as_pixels(gemv->matmuls, gemv->a_layout());
    if (size_of(element) != 2 || !x || x->dtype != element || gemv->rows.lower() <= 0) return std::nullopt;
    return MixedGemm{*gemv, *gemv->format, *x};
  }

  int64_t chunk_size() const { return std::gcd(format.block_size, kMixedStageSize); }
  int64_t chunk_bytes() const { return packed_chunk_bytes(format, chunk_size()); }
  int64_t all_stages() const { return ceil_div(format.k, kMixedStageSize); }
  int64_t stage_bytes(const MixedConfig& config) const {
    return config.rows * kMixedStageSize * 2 +
           config.columns() / WeightFormat::kPanel * (kMixedStageSize / chunk_size()) * chunk_bytes();
  }
  int64_t barriers_at(const MixedConfig& config) const {
    return std::max<int64_t>(config.stages * stage_bytes(config), config.rows * config.sums_pitch() * 4);
  }
  Dim row_tiles(const MixedConfig& config) const { return ceil_div(product.rows, config.rows); }
  Dim blocks(const MixedConfig& config) const {
    return row_tiles(config) * (ceil_div(format.columns, config.columns()) * config.split);
  }

  GemvProblem product;
  WeightFormat format;
  Layout x;
};

void emit_mixed_gemm(const Gpu& gpu, const MixedConfig& config, Emitter& emitter) {
  const std::optional<MixedGemm> gemm = MixedGemm::of(emitter.problem());
  KILN_ASSERT(gemm.has_value());
  const WeightFormat& format = gemm->format;
  KernelWriter kernel(emitter, gpu, "dequantizing_gemm_sm90");
  kernel.alias("Element", type_name(gemm->x.dtype));
  kernel.alias("Accumulator", "float");
  kernel.constants({{"kPanel", WeightFormat::kPanel},
                    {"kColumns", format.columns},
                    {"kK", format.k},
                    {"kRows", config.rows},
                    {"kStack", config.stack},
                    {"kSplit", config.split},
                    {"kStages", config.stages},
                    {"kChunkSize", gemm->chunk_size()},
                    {"kChunkBytes", gemm->chunk_bytes()},
                    {"kDepth", kMixedStageSize / gemm->chunk_size()},
                    {"kSumsPitch", config.sums_pitch()},
                    {"kBarriersAt", gemm->barriers_at(config)}});
  write_weight_format(kernel, format);
  kernel.input_map("x_map", emitter.view(gemm->product.matmuls.input(0)),
                   rows_map(gemm->x, 128, config.rows));
  kernel.input("weights", emitter.view(gemm->product.weights[0]));
  kernel.sizes({{"rows", gemm->product.rows}, {"row_tiles", gemm->row_tiles(config)}});
  const Epilogue epilogue(gemm->product.matmuls);
  epilogue.write(kernel, std::gcd<int64_t>(format.columns, 4));
  epilogue.write_result(kernel);
  kernel.define(wgmma_function("wgmma", gemm->product.precision, config.rows, true));
  kernel.launch({.blocks = gemm->blocks(config),
                 .threads = config.rows * config.stack > 128 ? 384 : 288,
                 .blocks_per_sm = config.blocks_per_sm,
                 .shared_bytes = static_cast<int>(gemm->barriers_at(config) + 16 * config.stages),
                 .cluster = config.split});
}

// A stage takes the longer of its instructions, which have N / 2 cycles each, and of its decoding, whose
// instructions were counted in the machine code. A lone block has too few warps to issue in every cycle.
double estimate_mixed_gemm(const Gpu& gpu, const MixedGemm& gemm, const MixedConfig& config) {
  constexpr double kSlices = 16, kStartCycles = 1500, kExchangeCycles = 1000;
  const bool scales_in_half = gemm.format.has_half_scales && gemm.product.precision == Precision::fp16;
  // Clusters do not fill every SM, since each must lie within one GPC.
  const int64_t usable = config.split > 2 ? gpu.multiprocessors * 10 / 11 : gpu.multiprocessors;
  const int64_t per_sm = ceil_div(gemm.blocks(config).typical(), usable);
  const double decoding = (scales_in_half ? 24 : 40) * (per_sm > 1 && config.blocks_per_sm > 1 ? 1.3 : 2);
  const double multiplying = config.rows / 2.0;
  const double stage =
      kSlices * config.stack * (std::max(multiplying, decoding) + 0.25 * std::min(multiplying, decoding));
  const double finishing =
      kStartCycles + config.rows * config.columns() / 10.0 + (config.split > 1 ? kExchangeCycles : 0);
  const double computing = static_cast<double>(per_sm) *
                           (static_cast<double>(ceil_div(gemm.all_stages(), config.split)) * stage +
                            finishing / config.blocks_per_sm) /
                           gpu.cycles_per_us;
  const double moving = gpu.traffic_us(gemm.product.traffic_bytes);
  return gpu.launch_us() + std::max(computing, moving) + 0.15 * std::min(computing, moving);
}

std::vector<Candidate> mixed_gemm_candidates(const Gpu& gpu, const Problem& problem) {
  constexpr std::pair<int, int> kRowsAndStacks[] = {{16, 1}, {32, 1},  {64, 1}, {128, 1},
                                                    {64, 2}, {128, 2}, {256, 1}};
  const std::optional<MixedGemm> gemm = MixedGemm::of(problem);
  if (!gemm || gemm->product.rows.upper() <= 8) return {};
  const std::string precision(to_string(gemm->product.precision));
  std::vector<Candidate> candidates;
  for (const auto& [rows, stack] : kRowsAndStacks) {
    if (rows / 2 >= gemm->product.rows.upper()) continue;
    for (const int split : {1, 2, 4, 8}) {
      MixedConfig config{rows, stack, split, rows * stack <= 64 ? 2 : 1};
      const bool overfills = gemm->blocks(config).typical() > gpu.multiprocessors * config.blocks_per_sm;
      if (split > 1 && (overfills || gemm->all_stages() < 2 * split)) continue;
      const int64_t fitting = (gpu.shared_bytes_per_block(config.blocks_per_sm) - 16 * kMostMixedStages) /
                              gemm->stage_bytes(config);
      config.stages =
          static_cast<int>(std::min({fitting, kMostMixedStages, ceil_div(gemm->all_stages(), split)}));
      candidates.push_back(
          {fmt::format("tensor_core.{}.{}.dequantizing_wgmma-m{}n{}-s{}b{}{}-{}.linear->any",
                       operation_name(problem), precision, rows, config.columns(), config.stages,
                       config.blocks_per_sm, split > 1 ? fmt::format("-split{}", split) : "",
                       to_string(gemm->format.code)),
           Unit::tensor_cores, precision, estimate_mixed_gemm(gpu, *gemm, config), 0,
           std::bind_front(emit_mixed_gemm, gpu, config)});
    }
  }
  return candidates;
}

}  // namespace

Tactic dequantizing_wgmma_tactic(const Gpu& gpu) {
  return {.family = "dequantizing_wgmma",
          .candidates = std::bind_front(mixed_gemm_candidates, gpu),
          .fusable = ops::dequantize_then_matmul};
}

}  // namespace kiln::cuda
