#include <algorithm>

#include "cuda/backend/families.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/conv/depthwise_block.h"
#include "cuda/gemm/implicit_gemm.h"
#include "ops/contraction/conv.h"

namespace kiln::cuda {
namespace {

constexpr int64_t kChunk = 32, kMostChannels = 192, kMostPatchBytes = 40 * 1024;
constexpr int kVectorSize = 4;
constexpr DepthwiseBlock kDepthwiseBlocks[] = {{kVectorSize, 1, 1}, {kVectorSize, 1, 2}, {kVectorSize, 2, 2},
                                               {kVectorSize, 4, 2}, {kVectorSize, 7, 1}, {kVectorSize, 7, 2}};
constexpr std::pair<int, int> kExpansionTiles[] = {{4, 8},  {7, 7},   {8, 8},   {7, 14}, {8, 14},
                                                   {8, 16}, {14, 14}, {16, 16}, {14, 28}};

int pointwise_then_depthwise(std::span<const Node> nodes) {
  if (nodes.size() < 2) return 0;
  const auto *first = nodes[0].op.as<ops::Conv>(), *next = nodes[1].op.as<ops::Conv>();
  const bool matches = first && next && first->groups == 1 && first->window == ops::Window::of_size({1, 1}) &&
                       next->groups > 1 && nodes[1].inputs[0] == nodes[0].outputs[0];
  return matches ? 2 : 0;
}

// Returns the type of the tensor between the two convolutions.
DType middle_type(const Problem& problem) { return problem.graph.type(problem.node().outputs[0]).dtype; }

// One mma.sync takes 32 bytes of K, of which each of four lanes loads this many channels.
int64_t lane_channels(const ImplicitGemm& gemm) { return 8 / size_of(gemm.element); }

// Returns the 1x1 convolution as a GEMM, or nothing if the kernel cannot take the problem.
std::optional<ImplicitGemm> expansion_of(const Problem& problem) {
  const Graph& graph = problem.graph;
  if (graph.nodes.size() != 2 || graph.outputs.size() != 1 || !pointwise_then_depthwise(graph.nodes))
    return std::nullopt;
  std::optional<ImplicitGemm> gemm = implicit_gemm(problem);
  const Tensor* filter = graph.constant(graph.nodes[1].inputs[1]);
  const auto is_halves_or_bytes = [](DType dtype) { return dtype == DType::f16 || dtype == DType::i8; };
  const bool suits =
      gemm && !gemm->is_volume() && filter && is_halves_or_bytes(gemm->element) &&
      gemm->channels % lane_channels(*gemm) == 0 && gemm->channels <= kMostChannels &&
      gemm->columns % kVectorSize == 0 && filter->shape()[0] == gemm->columns && filter->shape()[1] == 1 &&
      is_halves_or_bytes(middle_type(problem)) && conforms(problem.output_layout(), Format::channels_last) &&
      Epilogue(problem).other_operands().empty() && Epilogue(problem, 1).other_operands().empty();
  return suits ? gemm : std::nullopt;
}

struct ExpansionConfig {
  DepthwiseBlock block;
  int tile_height, tile_width, threads;
};

struct ExpansionGeometry {
  const ops::Window& window;
  int64_t steps, chunks, patch_height, patch_width, patch_pitch, passes;
  Dim tiles_down, tiles_across, blocks;

  ExpansionGeometry(const Problem& problem, const ImplicitGemm& gemm, const ExpansionConfig& config)
      : window(problem.graph.nodes[1].op.as<ops::Conv>()->window) {
    const Shape& result = problem.output_layout().shape;
    steps = ceil_div(gemm.channels, 4 * lane_channels(gemm));
    chunks = ceil_div(gemm.columns, kChunk);
    patch_height = (config.tile_height - 1) * window.strides[0] + window.reach(0);
    patch_width = (config.tile_width - 1) * window.strides[1] + window.reach(1);
    // Vertically adjacent register tiles are read at the same time, so the pitch is padded until each lies in
    // the banks after those of the one above.
    const int64_t pixel_bytes = size_of(middle_type(problem)) * kChunk;
    patch_pitch = patch_width * pixel_bytes;
    for (int tried = 0; tried < 8 && patch_pitch * config.block.rows * window.strides[0] % 128 != pixel_bytes;
         ++tried)
      patch_pitch += 16;
    passes = ceil_div(patch_height * patch_width, config.threads / 2);
    tiles_down = ceil_div(result[2], config.tile_height);
    tiles_across = ceil_div(result[3], config.tile_width);
    blocks = result[0] * tiles_down * tiles_across * chunks;
  }

  int64_t shared_bytes() const { return patch_height * patch_pitch; }
};

// Packs the weights in the order of mma.sync's B fragments: [chunk][step][16 columns][lane][8
// columns][8 bytes of channels].
BufferView packed_expansion(Emitter& emitter, const ImplicitGemm& gemm, const ExpansionGeometry& geometry) {
  const ValueId value = emitter.problem().input(1);
  return emitter.derived(value, fmt::format("expansion {}", to_string(gemm.element)), [&] {
    const Tensor wide = emitter.problem().graph.constant(value)->converted(DType::f32);
    const int64_t own = lane_channels(gemm);
    Tensor packed(DType::f32, {geometry.chunks, geometry.steps, kChunk, 4 * own});
    for (int64_t i = 0; i < wide.size(); ++i) {
      const int64_t column = i / gemm.channels, channel = i % gemm.channels;
      const int64_t lane = (column % kChunk / 8 * 2 + column % 2) * 4 + channel / own % 4;
      const int64_t fragment = (column / kChunk * geometry.steps + channel / (4 * own)) * 2 + column % 8 / 4;
      packed.mutable_values<float>()[((fragment * 32 + lane) * 2 + column % 4 / 2) * own + channel % own] =
          wide.values<float>()[i];
    }
    return packed.converted(gemm.element);
  });
}

void emit_expansion(Emitter& emitter, const Gpu& gpu, const ExpansionConfig& config) {
  const Problem& problem = emitter.problem();
  const std::optional<ImplicitGemm> gemm = expansion_of(problem);
  KILN_ASSERT(gemm.has_value());
  const ExpansionGeometry geometry(problem, *gemm, config);
  const Layout& y = problem.output_layout();
  KernelWriter kernel(emitter, gpu, "expand_depthwise");
  kernel.direction_hint();
  kernel.alias("Element", type_name(gemm->element));
  kernel.alias("Accumulator", gemm->element == DType::i8 ? "int" : "float");
  kernel.alias("Middle", type_name(middle_type(problem)));
  kernel.constants({{"kWidth", kVectorSize},
                    {"kChannels", gemm->channels},
                    {"kSteps", geometry.steps},
                    {"kTileHeight", config.tile_height},
                    {"kTileWidth", config.tile_width},
                    {"kPatchHeight", geometry.patch_height},
                    {"kPatchWidth", geometry.patch_width},
                    {"kPatchPitch", geometry.patch_pitch}});
  kernel.input("x", emitter.view(problem.input(0)));
  kernel.input("first_weights", packed_expansion(emitter, *gemm, geometry));
  kernel.output("y", emitter.view(problem.output()), vector_alignment(y, 1, kVectorSize));
  kernel.sizes({{"x_image_stride", gemm->x.strides[0]},
                {"y_image_stride", y.strides[0]},
                {"y_step", 1},
                {"columns", gemm->columns},
                {"chunks", geometry.chunks},
                {"tiles_down", geometry.tiles_down},
                {"tiles_across", geometry.tiles_across}});
  config.block.write(kernel, config.tile_height, config.tile_width);
  Epilogue(problem).write(kernel, kVectorSize);
  Epilogue(problem, 1).write(kernel, kVectorSize);
  kernel.launch({geometry.blocks, config.threads, 1, static_cast<int>(geometry.shared_bytes())});
}

// The model counts instructions. `expanding` is a thread's work on the 1x1 convolution, and `per_item` is one
// register tile of the depthwise one. The estimate adds the time to issue all blocks' instructions, with 20%
// overhead, the latency of one thread's, and 30% of the time of the memory traffic.
double estimate(const Gpu& gpu, const Problem& problem, const ExpansionConfig& config,
                const ExpansionGeometry& geometry) {
  const int64_t items = config.tile_height / config.block.rows * (config.tile_width / config.block.pixels) *
                        kChunk / kVectorSize;
  const double per_item = config.block.instructions(geometry.window, Epilogue(problem, 1).instructions());
  const double expanding =
      static_cast<double>(geometry.passes) *
          (60 + 16 * Epilogue(problem).instructions() + 14 * static_cast<double>(geometry.steps)) +
      60;
  const double per_block = config.threads * expanding + static_cast<double>(round_up(items, 32)) * per_item;
  const double in_turn = expanding + static_cast<double>(ceil_div(items, config.threads)) * per_item;
  return gpu.launch_us() +
         1.2 * gpu.instructions_us(static_cast<double>(geometry.blocks.typical()) * per_block) +
         in_turn / gpu.cycles_per_us + 0.3 * gpu.traffic_us(problem.traffic_bytes());
}

std::vector<Candidate> expansion_candidates(const Gpu& gpu, const Problem& problem) {
  const std::optional<ImplicitGemm> gemm = expansion_of(problem);
  if (!gemm) return {};
  const std::string precision(to_string(gemm->precision));
  std::vector<Candidate> candidates;
  for (const auto& [height, width] : kExpansionTiles) {
    for (const DepthwiseBlock& block : kDepthwiseBlocks) {
      for (const int threads : {64, 128, 256}) {
        const ExpansionConfig config{block, height, width, threads};
        const ExpansionGeometry geometry(problem, *gemm, config);
        const bool has_registers = geometry.steps * (8 + 4 * geometry.passes) <= 112 && geometry.passes <= 8;
        if (height % block.rows != 0 || width % block.pixels != 0 ||
            !block.fits(geometry.window, middle_type(problem)))
          continue;
        if (!has_registers || geometry.shared_bytes() > kMostPatchBytes) continue;
        candidates.push_back({fmt::format("tensor_core.conv+conv.{}.expand-{}x{}-h{}w{}-t{}.nhwc", precision,
                                          height, width, block.rows, block.pixels, threads),
                              Unit::tensor_cores, precision, estimate(gpu, problem, config, geometry), 0,
                              [=](Emitter& emitter) { emit_expansion(emitter, gpu, config); }});
      }
    }
  }
  return candidates;
}

}  // namespace

Tactic expand_depthwise_tactic(const Gpu& gpu) {
  return {.family = "expand",
          .candidates = std::bind_front(expansion_candidates, gpu),
          .fusable = pointwise_then_depthwise};
}

}  // namespace kiln::cuda
