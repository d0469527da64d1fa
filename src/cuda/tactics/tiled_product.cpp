#include <algorithm>

#include "cuda/tactics/epilogue.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/product_walks.h"
#include "ops/conv.h"

namespace kiln::cuda {
namespace {

struct Tile {
  int rows, columns, depth;
};
constexpr Tile kTiles[] = {{64, 64, 16},  {128, 128, 8}, {128, 64, 8}, {128, 32, 16},
                           {128, 16, 16}, {64, 32, 32},  {32, 32, 32}, {16, 16, 64}};

// A constant filter is stored with its output channels adjacent, so that a warp reads whole lines.
BufferView weights_view(Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const Tensor* filter = problem.graph.constant(problem.input(1));
  if (!filter || !problem.only<ops::Conv>() || filter->size() == 0) return emitter.view(problem.input(1));
  const int64_t columns = filter->shape()[0], depth = filter->size() / columns;
  BufferView view = emitter.derived(problem.input(1), "columns last", [&] {
    const Tensor wide = filter->converted(DType::f32);
    Tensor packed(DType::f32, {depth, columns});
    const std::span<const float> from = wide.values<float>();
    const std::span<float> to = packed.mutable_values<float>();
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t k = 0; k < depth; ++k) to[k * columns + column] = from[column * depth + k];
    }
    return packed;
  });
  view.layout.shape = to_shape(filter->shape());
  view.layout.strides = row_major_strides(view.layout.shape);
  for (Dim& stride : view.layout.strides) stride = stride * columns;
  view.layout.strides[0] = 1;
  return view;
}

int blocks_per_sm(const Tile& tile) { return tile.rows * tile.columns > 128 * 64 ? 1 : 2; }

bool sums_integers(const Problem& problem) { return product_precision(problem) == Precision::int8; }

void emit_tiled_product(Emitter& emitter, const Gpu& gpu, const Tile& tile) {
  const Problem& problem = emitter.problem();
  const BufferView weights = weights_view(emitter);
  const ProductWalks product = product_walks(problem, weights.layout);
  const Epilogue epilogue(problem);
  const int leading_track = product.left_along_depth ? 0 : static_cast<int>(product.depth.tracks.size()) - 1;

  KernelWriter kernel(emitter, gpu, "tiled_product");
  kernel.alias("Sum", sums_integers(problem) ? "int" : "float");
  kernel.constants({{"kDepth", tile.depth},
                    {"kLeftAlongDepth", product.left_along_depth},
                    {"kRightAlongDepth", product.weights_column_stride != 1},
                    {"kRowsAreAdjacent", problem.output_layout().strides[epilogue.column_axis()] != 1},
                    {"kLongestRun", product.longest_run(4)}});
  kernel.input("x", emitter.view(problem.input(0)));
  kernel.input("weights", weights);
  kernel.sizes({{"depth", product.depth_size()}});
  const Dim tiles = write_tiled_walks(kernel, product, tile.rows, tile.columns);
  kernel.walk("depth_of", product.depth.ordered_by(leading_track).simplified());
  epilogue.write(kernel, product.column_multiple(4));
  epilogue.write_result(kernel);
  kernel.launch({.blocks = tiles, .blocks_per_sm = blocks_per_sm(tile)});
}

double estimate(const Gpu& gpu, const Problem& problem, const ProductWalks& product, const Tile& tile) {
  constexpr double kLoadInstructions = 14, kLatencyCycles = 700;
  const int64_t blocks = product.batches().typical() * ceil_div(product.rows().typical(), tile.rows) *
                         ceil_div(product.columns.typical(), tile.columns);
  const auto steps = static_cast<double>(ceil_div(product.depth_size().typical(), tile.depth));
  const double sides = tile.rows + tile.columns;
  const double step_cycles =
      tile.depth * (tile.rows * tile.columns + sides * (16 + kLoadInstructions)) / gpu.fp32_per_cycle;
  const auto in_turn = static_cast<double>(ceil_div(blocks, gpu.multiprocessors));
  const double cycles = steps * std::max(in_turn * step_cycles * 1.25, kLatencyCycles + step_cycles);
  return gpu.launch_us() + cycles / gpu.cycles_per_us + gpu.traffic_us(problem.traffic_bytes());
}

std::vector<Candidate> tiled_product_candidates(const Gpu& gpu, const Problem& problem) {
  if (!product_precision(problem)) return {};
  const ProductWalks product = product_walks(problem, problem.input_layout(1));
  const char* precision = sums_integers(problem) ? "int8" : "fp32";
  std::vector<Candidate> candidates;
  for (const Tile& tile : kTiles) {
    candidates.push_back({fmt::format("cuda_core.{}.{}.m{}n{}k{}.any", operation_name(problem), precision,
                                      tile.rows, tile.columns, tile.depth),
                          Unit::cuda_cores, precision, estimate(gpu, problem, product, tile), 0,
                          [=](Emitter& emitter) { emit_tiled_product(emitter, gpu, tile); }});
  }
  return candidates;
}

}  // namespace

Tactic tiled_product_tactic(const Gpu& gpu) {
  return {.family = "tiled_product",
          .candidates = std::bind_front(tiled_product_candidates, gpu),
          .general = true};
}

}  // namespace kiln::cuda
