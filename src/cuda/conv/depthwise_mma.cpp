#include <algorithm>

#include "cuda/backend/families.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/window_code.h"
#include "ops/contraction/conv.h"

namespace kiln::cuda {
namespace {

constexpr int kStripsPerTile = 16, kMostTileVectors = 8;

// depthwise_mma.cuh explains strips, quads and vectors.
struct StripTile {
  int rows, vectors;
  int strips_down, strips_across;

  int images() const { return kStripsPerTile / strips_down / strips_across; }
  int height() const { return rows * strips_down; }
  int width() const { return 4 * strips_across; }
  int channels() const { return 8 * vectors; }
};

int64_t channels_per_group(const Problem& problem) { return problem.input_layout(1).shape[1].constant(); }

// StripGeometry holds the sizes that follow from a problem and a tile.
struct StripGeometry {
  int64_t group_pairs, quads, row_span;
  int64_t patch_height, patch_width, patch_pitch;
  int64_t plane_bytes, shared_bytes;
  int64_t registers;
  int64_t quad_mmas;  // A warp issues this many MMAs for each quad of K.
  Dim tiles_deep, tiles_across, tiles_down, tiles;

  StripGeometry(const Problem& problem, const StripTile& tile) {
    const ops::Window& window = problem.only<ops::Conv>()->window;
    const Layout& y = problem.output_layout();
    group_pairs = ceil_div(channels_per_group(problem), 2);
    quads = ceil_div(3 * window.strides[1] + window.reach(1), 4);
    row_span = (tile.rows - 1) * window.strides[0] + window.reach(0);
    patch_height = (tile.height() - 1) * window.strides[0] + window.reach(0);
    patch_width = (tile.width() - 1) * window.strides[1] + window.reach(1);
    const bool swizzles_last_pixel = window.strides[1] == 2 && (patch_width - 1) / 8 % 2 == 1;
    patch_pitch = swizzles_last_pixel ? round_up(patch_width, 8) : patch_width;

    const int64_t patch_bytes = tile.images() * patch_height * patch_pitch * 16;
    const int64_t result_bytes = int64_t{tile.images()} * tile.height() * tile.width() * 8 * size_of(y.dtype);
    // The padding spreads a pixel's vectors over all banks.
    plane_bytes = round_up(std::max(patch_bytes, result_bytes), 128) + 128 / tile.vectors;
    shared_bytes = tile.vectors * (plane_bytes + window.size[0] * group_pairs * (window.size[1] + 1) * 32);

    // A thread holds its accumulators, the filter rows in use, two A fragments of each pair, and addresses.
    const int64_t live_filter_rows =
        std::min(window.size[0], (tile.rows - 1) * window.strides[0] / window.dilations[0] + 1);
    registers = 16 * int64_t{tile.rows} + 8 * group_pairs * live_filter_rows + 32 + 32;
    quad_mmas = 4 * group_pairs * tile.rows * window.size[0];

    tiles_deep = ceil_div(y.shape[1], tile.channels());
    tiles_across = ceil_div(y.shape[3], tile.width());
    tiles_down = ceil_div(y.shape[2], tile.height());
    tiles = ceil_div(y.shape[0], tile.images()) * tiles_down * tiles_across * tiles_deep;
  }
};

// Returns how many such blocks fit on an SM without spilling, which may be 0.
int resident_blocks(const Gpu& gpu, const StripTile& tile, const StripGeometry& geometry) {
  if (geometry.registers > 255) return 0;
  // Each of an SM's four schedulers has registers of its own.
  const int64_t warps = 4 * (512 / round_up(geometry.registers, 8));
  auto blocks = static_cast<int>(warps / tile.vectors);
  while (blocks > 0 && geometry.shared_bytes > gpu.shared_bytes_per_block(blocks)) --blocks;
  return blocks;
}

// Packs the filters as [vector][row][input pair of the group][tap][output channel of a pair][output pair]
// [input channel of the pair]. Each row gets a last tap of zeros, and the vectors are padded to whole tiles.
BufferView banded_filters(Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const DType type = problem.input_layout(0).dtype == DType::bf16 ? DType::bf16 : DType::f16;
  return emitter.derived(problem.input(1), fmt::format("depthwise_mma {}", to_string(type)), [&] {
    const Tensor filter = problem.graph.constant(problem.input(1))->converted(DType::f32);
    const Ints& shape = filter.shape();
    const int64_t group = shape[1], height = shape[2], width = shape[3], pairs = ceil_div(group, 2);
    Tensor packed(DType::f32,
                  {round_up(ceil_div(shape[0], 8), kMostTileVectors), height, pairs, width + 1, 16});
    for (int64_t i = 0; i < filter.size(); ++i) {
      const int64_t tap = i % width, row = i / width % height, out = i / width / height / group;
      const int64_t in = out / group * group + i / width / height % group;
      const int64_t at = ((out / 8 * height + row) * pairs + in / 2 % pairs) * (width + 1) + tap;
      packed.mutable_values<float>()[at * 16 + out % 2 * 8 + out % 8 / 2 * 2 + in % 2] =
          filter.values<float>()[i];
    }
    return packed.converted(type);
  });
}

void emit_depthwise_mma(Emitter& emitter, const Gpu& gpu, const StripTile& tile) {
  const Problem& problem = emitter.problem();
  const Layout &x = problem.input_layout(0), &y = problem.output_layout();
  const StripGeometry geometry(problem, tile);
  KernelWriter kernel(emitter, gpu, "depthwise_mma");
  kernel.direction_hint();
  kernel.constants({{"kRows", tile.rows},
                    {"kImages", tile.images()},
                    {"kStripsDown", tile.strips_down},
                    {"kStripsAcross", tile.strips_across},
                    {"kGroupPairs", geometry.group_pairs},
                    {"kPatchHeight", geometry.patch_height},
                    {"kPatchWidth", geometry.patch_width},
                    {"kPatchPitch", geometry.patch_pitch},
                    {"kPlaneBytes", geometry.plane_bytes}});
  kernel.input("x", emitter.view(problem.input(0)));
  kernel.input("weights", banded_filters(emitter));
  kernel.sizes({{"images", y.shape[0]},
                {"columns", y.shape[1]},
                {"x_image_stride", x.strides[0]},
                {"tiles_deep", geometry.tiles_deep},
                {"tiles_across", geometry.tiles_across},
                {"tiles_down", geometry.tiles_down}});
  kernel.field("zero", 0);
  kernel.size_list("y_size", spatial(y.shape));
  write_window(kernel, problem.only<ops::Conv>()->window);
  write_spatial_axes(kernel, x);
  const Epilogue epilogue(problem);
  epilogue.write(kernel, y.shape[1].constant());
  epilogue.write_result(kernel);
  kernel.launch({geometry.tiles, 32 * tile.vectors, resident_blocks(gpu, tile, geometry),
                 static_cast<int>(geometry.shared_bytes)});
}

// The model counts the SM cycles of one warp's share of a tile. Its main loop takes the longer of the tensor
// cores' time and that of its shared-memory loads, which move 128 bytes in a cycle. Copying the patch and
// finishing the results add to that, and each wave of blocks waits once for memory. The constants are counts
// of instructions and nominal rates, and were not fitted to timings.
double estimate(const Gpu& gpu, const Problem& problem, const StripTile& tile,
                const StripGeometry& geometry) {
  constexpr double kWaveLatency = 1200;
  const int64_t filter_loads = problem.only<ops::Conv>()->window.size[0] * geometry.group_pairs;
  const double multiplying =
      static_cast<double>(geometry.quads * geometry.quad_mmas) * 1024 / gpu.fp16_per_cycle;
  const auto loading = static_cast<double>(4 * geometry.quads * (2 * geometry.row_span + filter_loads));
  // A warp's global access takes 4 cycles if it covers whole cache lines, and up to 8 if it does not.
  const double access = 4 + 8.0 / tile.vectors;
  const double copying =
      static_cast<double>(tile.images() * geometry.patch_height * geometry.patch_width) / 32 * access;
  const double finishing = 2 * tile.rows * (8 + access + 2 * Epilogue(problem).instructions());
  const int64_t in_turn = ceil_div(geometry.tiles.typical(), gpu.multiprocessors);
  const int64_t warps = std::max<int64_t>(in_turn * tile.vectors, 4);  // Fewer leave tensor cores idle.
  const double cycles =
      static_cast<double>(warps) * (std::max(multiplying, loading) + copying + finishing) +
      static_cast<double>(ceil_div(in_turn, resident_blocks(gpu, tile, geometry))) * kWaveLatency;
  const double busy = cycles / gpu.cycles_per_us, traffic = gpu.traffic_us(problem.traffic_bytes());
  return gpu.launch_us() + std::max(busy, traffic) + 0.2 * std::min(busy, traffic);
}

bool suits_strips(const Problem& problem) {
  const auto* conv = problem.only<ops::Conv>();
  if (!conv || conv->window.rank() != 2) return false;
  const Tensor* filter = problem.graph.constant(problem.input(1));
  if (!filter || filter->size() == 0) return false;
  const Layout &x = problem.input_layout(0), &y = problem.output_layout();
  const int64_t channels = filter->shape()[0], group = filter->shape()[1];
  // Bytes are multiplied as halves, and the FP32 sum of this many products is still exact.
  constexpr int64_t kMostExactTerms = 1023;
  const bool has_operands =
      (conv->precision == Precision::int8 && filter->size() / channels <= kMostExactTerms) ||
      (conv->precision == Precision::fp16 && x.dtype == DType::f16) ||
      (conv->precision == Precision::bf16 && x.dtype == DType::bf16);
  // An asynchronous copy addresses all 16 bytes of a vector, so a ragged last one could reach past the
  // buffer.
  return has_operands && 8 % group == 0 && channels == conv->groups * group && channels % 8 == 0 &&
         y.shape[1].is_constant() && std::ranges::max(conv->window.strides) <= 2 &&
         conforms(x, Format::channels_last) && conforms(y, Format::channels_last);
}

// Returns the arrangement of the strips with the lowest estimate, or nothing if none fits.
std::optional<Candidate> best_arrangement(const Gpu& gpu, const Problem& problem, int rows, int vectors) {
  constexpr int64_t kMostUnrolledMmas = 400;
  const std::string precision(to_string(problem.only<ops::Conv>()->precision));
  std::optional<Candidate> best;
  for (const int across : {2, 4, 8}) {
    for (int down = kStripsPerTile / across; down > 0; down /= 2) {
      const StripTile tile{rows, vectors, down, across};
      const StripGeometry geometry(problem, tile);
      if (geometry.quad_mmas > kMostUnrolledMmas || resident_blocks(gpu, tile, geometry) == 0) continue;
      const double microseconds = estimate(gpu, problem, tile, geometry);
      if (best && best->estimated_microseconds <= microseconds) continue;
      best = {fmt::format("tensor_core.conv.{}.depthwise_mma-n{}h{}w{}c{}-r{}.nhwc", precision, tile.images(),
                          tile.height(), tile.width(), tile.channels(), rows),
              Unit::tensor_cores,
              precision,
              microseconds,
              0,
              [=](Emitter& emitter) { emit_depthwise_mma(emitter, gpu, tile); }};
    }
  }
  return best;
}

std::vector<Candidate> depthwise_mma_candidates(const Gpu& gpu, const Problem& problem) {
  if (!suits_strips(problem)) return {};
  const int64_t channels = problem.output_layout().shape[1].constant();
  std::vector<Candidate> candidates;
  for (const int rows : {2, 4, 7}) {
    for (const int vectors : {2, 4, kMostTileVectors}) {
      if (vectors > 2 && 4 * int64_t{vectors} >= channels) break;  // Half the tile would hold all channels.
      if (auto candidate = best_arrangement(gpu, problem, rows, vectors))
        candidates.push_back(std::move(*candidate));
    }
  }
  return candidates;
}

}  // namespace

Tactic depthwise_mma_tactic(const Gpu& gpu) {
  return {.family = "depthwise_mma", .candidates = std::bind_front(depthwise_mma_candidates, gpu)};
}

}  // namespace kiln::cuda
