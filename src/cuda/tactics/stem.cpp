#include <algorithm>

#include "cuda/tactics/conv_pool.h"
#include "cuda/tactics/epilogue.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/wgmma_code.h"
#include "cuda/tactics/window_code.h"

namespace kiln::cuda {
namespace {

constexpr int kMostColumns = 128, kMostTaps = 128, kMostPoolTaps = 16;

struct Config {
  bool uses_wgmma;
  int warps, stack;                     // Each warp convolves stack * 16 pixels of a tile.
  int tile_height = 0, tile_width = 0;  // In pooled pixels.
  int blocks_per_sm = 1;
};

constexpr Config kConfigs[] = {{false, 4, 1}, {false, 4, 2}, {false, 4, 4}, {false, 8, 2},
                               {false, 8, 4}, {true, 4, 2},  {true, 4, 4},  {true, 8, 1},
                               {true, 8, 2},  {true, 8, 4},  {true, 16, 1}};

// The sizes that follow from a problem and a configuration.
struct Geometry {
  ops::Window conv, pool;
  int64_t columns;  // Padded to 16.
  int64_t steps;
  int64_t conv_height, conv_width, conv_pitch;
  int64_t patch_height, patch_width, patch_pitch;
  int64_t patch_at, constants_at, conv_tile_at, shared_bytes;
  Dim tiles_down, tiles_across, tiles;

  Geometry(const Problem& problem, const Config& config)
      : conv(problem.node().op.as<ops::Conv>()->window),
        pool(fused_pool(problem) ? fused_pool(problem)->window : ops::Window::of_size({1, 1})) {
    const Shape& result = problem.output_layout().shape;
    columns = round_up(result[1].constant(), 16);
    steps = ceil_div(element_count(conv.size), 4);
    conv_height = (config.tile_height - 1) * pool.strides[0] + pool.size[0];
    conv_width = (config.tile_width - 1) * pool.strides[1] + pool.size[1];
    conv_pitch = 2 * columns + 16;
    patch_height = (conv_height - 1) * conv.strides[0] + conv.reach(0);
    patch_width = (conv_width - 1) * conv.strides[1] + conv.reach(1);
    // Where four taps straddle two rows, this puts the second row's in other banks than the first's.
    patch_pitch = patch_width + ((conv.reach(1) + 3 * conv.strides[1] - patch_width) % 16 + 16) % 16;
    patch_at = steps * columns * 32;
    constants_at = round_up(patch_at + patch_height * patch_pitch * 8, 16);
    conv_tile_at = constants_at + (std::ssize(problem.node().inputs) - 2) * columns * 4;
    shared_bytes = conv_tile_at + config.warps * config.stack * 16 * conv_pitch;
    tiles_down = ceil_div(result[2], config.tile_height);
    tiles_across = ceil_div(result[3], config.tile_width);
    tiles = result[0] * tiles_down * tiles_across;
  }

  int64_t patch_pixels() const { return patch_height * patch_width; }
};

// For mma.sync, as lanes hold them: [step][16 columns][lane][8 columns][4 channels]. For wgmma, swizzled rows
// of 32 bytes: [step][column][2 channels][tap][channel].
int64_t packed_position(const Geometry& geometry, bool uses_wgmma, int64_t column, int64_t channel,
                        int64_t tap) {
  if (uses_wgmma)
    return (tap / 4 * geometry.columns + column) * 16 + (channel / 2 ^ column / 4 % 2) * 8 + tap % 4 * 2 +
           channel % 2;
  const int64_t lane = column % 8 * 4 + tap % 4, block = tap / 4 * (geometry.columns / 16) + column / 16;
  return (block * 32 + lane) * 8 + column / 8 % 2 * 4 + channel;
}

BufferView packed_weights(Emitter& emitter, const Geometry& geometry, bool uses_wgmma) {
  const Tensor& filter = *emitter.problem().graph.constant(emitter.problem().input(1));
  return emitter.derived(emitter.problem().input(1), uses_wgmma ? "stem for wgmma" : "stem", [&] {
    const Tensor wide = filter.converted(DType::f32);
    const int64_t channels = filter.shape()[1], taps = element_count(geometry.conv.size);
    Tensor packed(DType::f32, {geometry.steps, geometry.columns, 16});
    for (int64_t i = 0; i < filter.size(); ++i) {
      const int64_t at =
          packed_position(geometry, uses_wgmma, i / taps / channels, i / taps % channels, i % taps);
      packed.mutable_values<float>()[at] = wide.values<float>()[i];
    }
    return packed.converted(DType::f16);
  });
}

void emit_stem(Emitter& emitter, const Gpu& gpu, const Config& config) {
  const Problem& problem = emitter.problem();
  const Geometry geometry(problem, config);
  const Epilogue epilogue(problem);
  const Layout &x = problem.input_layout(0), &y = problem.output_layout();
  const ops::Pool* pool = fused_pool(problem);
  KernelWriter kernel(emitter, gpu, "stem");
  kernel.constants({{"kChannels", x.shape[1].constant()},
                    {"kColumns", geometry.columns},
                    {"kUsesWgmma", config.uses_wgmma},
                    {"kStack", config.stack},
                    {"kTileHeight", config.tile_height},
                    {"kTileWidth", config.tile_width},
                    {"kConvHeight", geometry.conv_height},
                    {"kConvWidth", geometry.conv_width},
                    {"kConvPitch", geometry.conv_pitch},
                    {"kPatchHeight", geometry.patch_height},
                    {"kPatchWidth", geometry.patch_width},
                    {"kPatchPitch", geometry.patch_pitch},
                    {"kPoolOverhangs", pool && (pool->ceil_mode || pool->window.has_padding())},
                    {"kPatchAt", geometry.patch_at},
                    {"kConstantsAt", geometry.constants_at},
                    {"kConvTileAt", geometry.conv_tile_at}});
  kernel.input("x", emitter.view(problem.input(0)));
  kernel.input("weights", packed_weights(emitter, geometry, config.uses_wgmma));
  kernel.sizes({{"x_image_stride", x.strides[0]},
                {"x_channel_stride", x.strides[1]},
                {"columns", y.shape[1]},
                {"tiles_down", geometry.tiles_down},
                {"tiles_across", geometry.tiles_across},
                {"tiles", geometry.tiles}});
  write_window(kernel, geometry.conv);
  write_window(kernel, geometry.pool, "pool_");
  write_spatial_axes(kernel, x);
  kernel.size_list("conv_size", spatial(epilogue.shape()));
  kernel.size_list("y_size", spatial(y.shape));
  epilogue.write(kernel, y.shape[1].constant());
  epilogue.write_result(kernel);
  kernel.alias("Sum", "float");
  kernel.define(wgmma_function("wgmma", Precision::fp16, static_cast<int>(geometry.columns), true));
  kernel.launch({min(geometry.tiles, gpu.multiprocessors * config.blocks_per_sm), 32 * config.warps,
                 config.blocks_per_sm, static_cast<int>(geometry.shared_bytes)});
}

double estimate(const Gpu& gpu, const Problem& problem, const Config& config, const Geometry& geometry) {
  const auto pixels = static_cast<double>(config.warps * config.stack * 16);
  const auto columns = static_cast<double>(geometry.columns), steps = static_cast<double>(geometry.steps);
  const auto pool_taps = static_cast<double>(element_count(geometry.pool.size));
  const double multiplying = pixels * columns * steps * 16 / (config.uses_wgmma ? 2048 : gpu.fp16_per_cycle);
  const double sharing =
      steps * 32 * (pixels + (config.uses_wgmma ? pixels / 64 : config.warps) * columns) / 128;
  // A short row of the patch still costs whole sectors.
  const double others =
      (static_cast<double>(geometry.patch_height * (geometry.patch_width + 8)) * 25 + pixels * columns * 4 +
       config.tile_height * config.tile_width * columns / 8 * (30 + 8 * pool_taps)) /
      128;
  const auto in_turn = static_cast<double>(ceil_div(geometry.tiles.typical(), gpu.multiprocessors));
  const double overlap = std::min<double>(in_turn, config.blocks_per_sm);
  const double cycles = in_turn * (std::max(multiplying, sharing) + others + 600 / std::max(overlap, 1.0));
  return gpu.launch_us() + 1 +
         std::max(cycles / gpu.cycles_per_us,
                  gpu.traffic_us(problem.traffic_bytes()) + 0.2 * cycles / gpu.cycles_per_us);
}

bool is_stem(const Problem& problem) {
  const auto* conv = problem.node().op.as<ops::Conv>();
  const ops::Pool* pool = fused_pool(problem);
  if (!conv || (problem.graph.nodes.size() > 1 && !pool)) return false;
  if (pool && (pool->window.dilations != Ints{1, 1} || element_count(pool->window.size) > kMostPoolTaps))
    return false;
  const Tensor* filter = problem.graph.constant(problem.input(1));
  const Layout& y = problem.output_layout();
  return conv->precision == Precision::fp16 && conv->window.rank() == 2 && conv->groups == 1 && filter &&
         filter->size() > 0 && filter->shape()[0] <= kMostColumns && filter->shape()[1] <= 4 &&
         problem.input_layout(0).shape[1].is_constant() && element_count(conv->window.size) <= kMostTaps &&
         (y.dtype == DType::f16 || y.dtype == DType::i8 || y.dtype == DType::f8) &&
         conforms(y, Format::channels_last) && Epilogue(problem).other_operands().empty();
}

// How many such blocks fit on a multiprocessor without spilling; 0 if not even one.
int blocks_that_fit(const Gpu& gpu, const Config& config, const Geometry& geometry) {
  const int64_t multiplying = config.uses_wgmma ? geometry.columns / 2 + 4 * geometry.steps
                                                : config.stack * (geometry.columns / 2 + 6) + 40;
  const int64_t registers = multiplying + 4 * ceil_div(geometry.patch_pixels(), 32 * config.warps) + 20;
  if (registers > 255) return 0;
  int blocks = static_cast<int>(
      std::min<int64_t>(65536 / (round_up(registers, 8) * 32 * config.warps), 32 / config.warps));
  while (blocks > 0 && geometry.shared_bytes > gpu.shared_bytes_per_block(blocks)) --blocks;
  return blocks;
}

std::vector<Candidate> stem_candidates(const Gpu& gpu, const Problem& problem) {
  if (!is_stem(problem)) return {};
  std::vector<Candidate> candidates;
  for (Config config : kConfigs) {
    if (config.uses_wgmma && !gpu.has_wgmma()) continue;
    // The two best tile shapes for this many pixels.
    std::vector<Candidate> shapes;
    for (const int width : {4, 7, 8, 13, 14, 16, 26, 28, 32, 64}) {
      config.tile_width = width;
      config.tile_height = 1;
      const Geometry row(problem, config);
      const int64_t spare_rows = config.warps * config.stack * 16 / row.conv_width - row.conv_height;
      if (spare_rows < 0) break;
      config.tile_height = static_cast<int>(1 + spare_rows / row.pool.strides[0]);
      const Geometry geometry(problem, config);
      config.blocks_per_sm = blocks_that_fit(gpu, config, geometry);
      if (config.blocks_per_sm == 0) continue;
      shapes.push_back(
          {fmt::format("tensor_core.{}.fp16.stem-{}-m{}-h{}w{}-t{}.any->nhwc", operation_name(problem),
                       config.uses_wgmma ? "wgmma" : "mma", config.warps * config.stack * 16,
                       config.tile_height, config.tile_width, 32 * config.warps),
           Unit::tensor_cores, "fp16", estimate(gpu, problem, config, geometry), 0,
           [=](Emitter& emitter) { emit_stem(emitter, gpu, config); }});
    }
    std::stable_sort(shapes.begin(), shapes.end(), [](const Candidate& a, const Candidate& b) {
      return a.estimated_microseconds < b.estimated_microseconds;
    });
    candidates.insert(candidates.end(), shapes.begin(),
                      shapes.begin() + std::min<int64_t>(std::ssize(shapes), 2));
  }
  return candidates;
}

}  // namespace

Tactic stem_tactic(const Gpu& gpu) {
  return {
      .family = "stem", .candidates = std::bind_front(stem_candidates, gpu), .fusable = conv_then_max_pool};
}

}  // namespace kiln::cuda
