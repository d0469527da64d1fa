#include "cuda/gemm/gemm_sm90_config.h"

#include <algorithm>
#include <numeric>

#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/wgmma_code.h"
#include "cuda/conv/conv_pool.h"
#include "cuda/gemm/sparse_weights.h"

namespace kiln::cuda {
namespace {

using Loader = WgmmaConfig::Loader;
using Store = WgmmaConfig::Store;

constexpr int kMostStages = 8, kLeastTapStages = 3;

// TMA's im2col mode holds a window's corners in 8 bits for an image and 5 for a volume, and its strides in 3.
bool fits_im2col(const ops::Window& window) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t farthest =
        std::max({window.reach(axis), window.pads_before[axis].upper(), window.pads_after[axis].upper()});
    if (farthest > (window.rank() == 2 ? 127 : 15) || window.strides[axis] > 8) return false;
  }
  return true;
}

std::vector<Loader> loaders_for(const WgmmaProblem& problem) {
  const ImplicitGemm& gemm = problem.gemm;
  const ops::Window& window = gemm.window;
  std::vector<Loader> loaders;
  if (!problem.pools && element_count(window.strides) == 1 && gemm.taps() == 1 && !window.has_padding() &&
      pixel_stride(gemm.x))
    return {Loader::rows};
  // The im2col loader would apply a prologue again for each tap.
  if (!problem.pools && !problem.has_prologue && fits_im2col(window)) loaders.push_back(Loader::im2col);
  const auto suits_halo = [&](int axis) { return window.strides[axis] == 1 && window.reach(axis) <= 9; };
  if (suits_halo(gemm.down()) && suits_halo(gemm.across()) && gemm.plane_taps() <= 49)
    loaders.push_back(Loader::halo);
  return loaders;
}

std::vector<WeightPacking> packings_for(const ImplicitGemm& gemm) {
  const int64_t bytes = gemm.channels * size_of(gemm.element);
  std::vector<WeightPacking> packings;
  int64_t least_padded = 0;
  for (const int row_bytes : {128, 64, 32}) {
    if (gemm.groups > 1) {
      // A group's channels must fill whole K steps, or a step would run into the next group's channels.
      const int64_t merge = row_bytes / std::gcd<int64_t>(row_bytes, bytes);
      if (gemm.groups % merge == 0 && (merge > 1 || packings.empty())) packings.push_back({row_bytes, merge});
    } else if (packings.empty() || round_up(bytes, row_bytes) * 8 < least_padded * 7) {
      least_padded = round_up(bytes, row_bytes);
      if (bytes <= row_bytes) packings.clear();
      packings.push_back({row_bytes});
    }
  }
  return packings;
}

bool suits_columns(const ImplicitGemm& gemm, const WgmmaConfig& config) {
  if (gemm.groups > 1) return gemm.columns * config.packing.merge % config.columns == 0;
  const int64_t least = round_up(gemm.columns, 16);
  return config.columns < 2 * least &&
         round_up(least, config.columns) * 4 <= std::max<int64_t>(least * 5, least * 4 + 96);
}

bool has_registers(const WgmmaProblem& problem, const WgmmaConfig& config) {
  const int64_t for_epilogue = config.store == Store::direct && problem.residual ? 56
                               : problem.epilogue_instructions > 12              ? 48
                                                                                 : 38;
  // A prologue holds the fragments of two stages.
  const int64_t for_prologue = problem.has_prologue ? 40 + config.stack * config.packing.row_bytes / 4 : 0;
  return config.accumulators() + std::max(for_epilogue, for_prologue) <=
         registers_per_thread(config.threads(), config.blocks_per_sm);
}

// Gives the configuration as many stages as fit in shared memory and can be used. Returns false if those are
// too few.
bool fit_stages(const Gpu& gpu, const WgmmaProblem& problem, WgmmaConfig& config) {
  config.stages = 1;
  config.tap_stages = config.streams_taps() ? kLeastTapStages : 0;
  const WgmmaGeometry one(gpu, problem, config);
  if (one.stages_per_tile < (config.streams_taps() ? 1 : 2) * config.split && config.split > 1) return false;
  const int64_t blocks = one.row_blocks.typical() * one.column_tiles * config.split;
  const int64_t tiles_each = ceil_div(one.row_tiles.typical(), one.row_blocks.typical());
  if (config.split > 1 && blocks > gpu.multiprocessors * config.blocks_per_sm) return false;
  if (config.weights_stay && config.loader != Loader::halo && tiles_each < 2) return false;

  const int64_t per_tile = ceil_div(one.stages_per_tile, config.split);
  const int64_t useful = std::min<int64_t>(per_tile * tiles_each, kMostStages);
  config.stages = 2;
  const int64_t stage_bytes = WgmmaGeometry(gpu, problem, config).shared_bytes - one.shared_bytes;
  const int64_t spare = gpu.shared_bytes_per_block(config.blocks_per_sm) - one.shared_bytes;
  if (spare < 0) return false;
  if (config.streams_taps()) {
    // A patch lasts for all of its taps, so a second one is enough, and the weights get the rest.
    const int64_t step_bytes = config.columns * one.column_bytes;
    config.tap_stages = static_cast<int>(
        std::min<int64_t>(kLeastTapStages + (spare - stage_bytes) / step_bytes, kMostStages));
    return spare >= stage_bytes;
  }
  config.stages = static_cast<int>(std::min(useful, 1 + spare / stage_bytes));
  // A stage is held until the next one is in use, so loads run ahead only if there is a third.
  return config.stages >= std::min<int64_t>(useful, per_tile <= 2 ? 2 : 3);
}

void add_variants(const Gpu& gpu, const WgmmaProblem& problem, WgmmaConfig config, bool may_keep_weights,
                  std::vector<WgmmaConfig>& configs) {
  const bool is_halo = config.loader == Loader::halo;
  const bool can_stage = problem.y && (is_halo || pixel_stride(*problem.y));
  const int64_t tiles = ceil_div(problem.gemm.rows().typical(), 64 * config.slabs) *
                        ceil_div(problem.gemm.all_columns(), config.columns);
  const auto add = [&](Store store, int split, bool weights_stay) {
    config.store = store, config.split = split, config.weights_stay = weights_stay;
    // Four lanes cover a band's row. A direct store gives each lane 16 bytes, and a staged one fills the 128
    // bytes of TMA's widest swizzle.
    const int element = size_of(problem.result_type);
    config.packing.band =
        config.is_sparse ? 16 * config.stack
                         : std::gcd(config.columns / split, (store == Store::direct ? 64 : 128) / element);
    if (store == Store::staged && config.packing.band * element < 32) return;
    int last_stages = 0;
    for (config.blocks_per_sm = 1; config.blocks_per_sm <= 4; ++config.blocks_per_sm) {
      if (!has_registers(problem, config)) break;
      if (!fit_stages(gpu, problem, config)) continue;
      // Room for more blocks changes nothing once all blocks are resident and have the same stages.
      const bool is_repeat =
          config.stages == last_stages && tiles * split <= gpu.multiprocessors * (config.blocks_per_sm - 1);
      if (!is_repeat) configs.push_back(config);
      last_stages = config.stages;
    }
  };
  for (const bool weights_stay : {false, true}) {
    // Streaming the weights tap by tap pays only if a patch serves several of them.
    if (is_halo && !weights_stay && (problem.gemm.plane_taps() < 4 || config.columns < 32)) continue;
    if (weights_stay && !may_keep_weights) continue;
    if (problem.pools) add(Store::pooled, 1, weights_stay);
    if (problem.pools) continue;
    if (can_stage) add(Store::staged, 1, weights_stay);
    if (!can_stage || tiles <= 2 * gpu.multiprocessors || problem.gemm.all_columns() <= 32 ||
        !problem.residual)
      add(Store::direct, 1, weights_stay);
  }
  if (config.is_sparse) return;
  for (const int split : {2, 3, 4, 6, 8}) {
    const bool may_split =
        !is_halo || (!problem.pools && problem.gemm.plane_taps() >= 4 && config.columns >= 32);
    if (may_split && config.stack == 1 && config.columns % (8 * split) == 0) add(Store::direct, split, false);
  }
}

}  // namespace

std::optional<WgmmaProblem> wgmma_problem(const Problem& problem) {
  const std::optional<ImplicitGemm> gemm = implicit_gemm(problem);
  if (!gemm) return std::nullopt;
  const bool pools = pools_two_by_two(problem);
  if (problem.graph.nodes.size() > 1 && !pools) return std::nullopt;

  const Epilogue epilogue(problem);
  WgmmaProblem result{.gemm = *gemm,
                      .result_type = problem.output_layout().dtype,
                      .has_adjacent_columns = problem.output_layout().strides[epilogue.column_axis()] == 1,
                      .residual = epilogue.residual(),
                      .column_operands = epilogue.column_operand_count(),
                      .epilogue_instructions = epilogue.instructions(),
                      .traffic_bytes = problem.traffic_bytes(),
                      .pools = pools};
  const Layout& y = problem.output_layout();
  // TMA stores whole 16-byte pieces, so a ragged last piece would overrun the last column.
  if (gemm->all_columns() * size_of(y.dtype) % kVectorBytes == 0) result.y = as_pixels(problem, y);
  if (result.y) result.y = as_images(*result.y);
  if (result.residual && problem.input_layout(*result.residual).dtype == y.dtype) {
    result.residual_pixels = as_pixels(problem, problem.input_layout(*result.residual));
    if (result.residual_pixels && !pixel_stride(*result.residual_pixels)) result.residual_pixels.reset();
    if (result.residual_pixels) result.residual_pixels = as_images(*result.residual_pixels);
  }
  return result;
}

std::optional<WgmmaProblem> wgmma_problem(const Prologue& prologue) {
  std::optional<WgmmaProblem> result = wgmma_problem(prologue.contraction);
  if (!result || result->gemm.is_volume() || prologue.result_type != result->gemm.element ||
      size_of(prologue.result_type) != 2 ||
      result->gemm.groups * result->gemm.channels * size_of(result->gemm.element) % kVectorBytes != 0)
    return std::nullopt;
  result->has_prologue = true;
  result->prologue_constants = prologue.code().column_operand_count();
  result->prologue_instructions = prologue.instructions;
  return result;
}

WgmmaGeometry::WgmmaGeometry(const Gpu& gpu, const WgmmaProblem& problem, const WgmmaConfig& config) {
  const ImplicitGemm& gemm = problem.gemm;
  const bool is_halo = config.loader == Loader::halo;
  const int64_t row_bytes = config.packing.row_bytes, steps = config.packing.steps(gemm);
  fetches_residual = config.store == Store::staged
                         ? problem.residual_pixels.has_value()
                         : config.store == Store::direct && problem.residual &&
                               config.accumulators() <= std::min(32 * config.split, 64);
  column_bytes = config.is_sparse ? sparse_column_bytes(gemm.element) : row_bytes;
  patch_height = 7 + gemm.window.reach(gemm.down());
  patch_width = 7 + gemm.window.reach(gemm.across());
  slab_bytes = is_halo ? round_up(patch_height * patch_width * row_bytes, 1024) : 64 * row_bytes;
  stages_per_tile = is_halo ? steps / gemm.plane_taps() : steps;

  chunk_bytes = config.packing.band * size_of(problem.result_type);
  const int64_t chunks = 32 * config.accumulators() / (config.chunk_rows() * config.packing.band);
  output_slots = fetches_residual || chunks % 2 != 0 ? chunks : 2;
  int64_t output_bytes = config.split > 1 ? 64 * config.slabs * config.columns * 4 : 0;
  if (config.store == Store::staged)
    output_bytes = 4 * config.groups * output_slots * config.chunk_rows() * chunk_bytes;

  weights_at = config.stages * config.slabs * slab_bytes;
  output_at = weights_at + (config.weights_stay ? steps
                            : is_halo           ? config.tap_stages
                                                : config.stages) *
                               round_up(config.columns * column_bytes, 256);
  output_at = round_up(output_at, chunk_bytes * 8);
  constants_at = output_at + output_bytes;
  prologue_at = constants_at + problem.column_operands * config.columns * 4;
  barriers_at = prologue_at + problem.prologue_constants * gemm.groups * gemm.channels * 4;
  shared_bytes = barriers_at + 8 * ((config.streams_taps() ? 4 : 2) * kMostStages + 2 + 4 * config.groups);

  column_tiles = ceil_div(gemm.all_columns(), config.columns);
  slabs_down = ceil_div(gemm.height(), 8);
  slabs_across = ceil_div(gemm.width(), 8);
  row_tiles = is_halo ? ceil_div(gemm.result[0] * gemm.planes() * slabs_down * slabs_across, config.slabs)
                      : ceil_div(gemm.rows(), 64 * config.slabs);
  const int64_t resident = std::max<int64_t>(gpu.multiprocessors * config.blocks_per_sm / column_tiles, 1);
  row_blocks = config.split > 1 ? row_tiles : min(row_tiles, resident);
}

std::vector<WgmmaConfig> wgmma_configs(const Gpu& gpu, const WgmmaProblem& problem) {
  constexpr std::pair<int, int> kGroupsAndStacks[] = {{1, 1}, {2, 1}, {3, 1}, {1, 2}, {2, 2}};
  std::vector<WgmmaConfig> configs;
  for (const Loader loader : loaders_for(problem)) {
    for (const WeightPacking& packing : packings_for(problem.gemm)) {
      for (const auto& [groups, stack] : kGroupsAndStacks) {
        if (64 * (groups * stack - 1) >= problem.gemm.rows().upper()) continue;
        for (const int columns : {16, 32, 48, 64, 96, 128, 160, 192, 256}) {
          WgmmaConfig config{.loader = loader,
                             .packing = packing,
                             .groups = groups,
                             .stack = stack,
                             .slabs = groups * stack,
                             .columns = columns};
          if (!suits_columns(problem.gemm, config)) continue;
          add_variants(gpu, problem, config, true, configs);
          // With steps of half the length, two blocks fit on an SM, and each hides the other's epilogue.
          if (loader != Loader::halo || packing.row_bytes != 128 || problem.gemm.groups > 1 ||
              config.slabs == 1)
            continue;
          config.packing.row_bytes = 64;
          const auto is_narrow = [](const WeightPacking& other) { return other.row_bytes == 64; };
          if (std::ranges::none_of(packings_for(problem.gemm), is_narrow))
            add_variants(gpu, problem, config, false, configs);
        }
      }
    }
  }
  return configs;
}

std::vector<WgmmaConfig> sparse_wgmma_configs(const Gpu& gpu, const WgmmaProblem& problem) {
  constexpr std::pair<int, int> kGroupsAndStacks[] = {{1, 1}, {2, 1}, {3, 1}, {1, 2}, {2, 2}};
  std::vector<WgmmaConfig> configs;
  for (const Loader loader : loaders_for(problem)) {
    for (const auto& [groups, stack] : kGroupsAndStacks) {
      for (int slabs = 1; slabs <= 4 && 64 * (slabs - 1) < problem.gemm.rows().upper(); ++slabs) {
        const WgmmaConfig config{.loader = loader,
                                 .packing = {kSparseStepBytes},
                                 .is_sparse = true,
                                 .groups = groups,
                                 .stack = stack,
                                 .slabs = slabs,
                                 .columns = 64 * groups * stack};
        if (suits_columns(problem.gemm, config)) add_variants(gpu, problem, config, true, configs);
      }
    }
  }
  return configs;
}

std::string tile_name(const WgmmaProblem& problem, const WgmmaConfig& config) {
  constexpr const char* kLoaders[] = {"rows", "im2col", "halo"};
  std::string name =
      fmt::format("{}-m{}n{}k{}-g{}s{}b{}", kLoaders[static_cast<int>(config.loader)], 64 * config.slabs,
                  config.columns, config.packing.step_channels(problem.gemm), config.groups,
                  config.streams_taps() ? config.tap_stages : config.stages, config.blocks_per_sm);
  if (config.weights_stay) name += "-keep";
  if (config.split > 1) name += fmt::format("-split{}", config.split);
  return name;
}

}  // namespace kiln::cuda
