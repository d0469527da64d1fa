#include <algorithm>
#include <numeric>

#include "cuda/tactics/epilogue.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/window_code.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace kiln::cuda {
namespace {

struct Tile {
  int rows, columns, depth;
};
constexpr Tile kTiles[] = {{64, 64, 16},  {128, 128, 8}, {128, 64, 8}, {128, 32, 16},
                           {128, 16, 16}, {64, 32, 32},  {32, 32, 32}, {16, 16, 64}};

// A convolution or a MatMul as the walks of kernels/tiled_product.cuh.
struct Product {
  Walk batch, row, depth;
  Dim columns, weights_column_stride, x_origin;
  const ops::Window* padded_window = nullptr;
  bool is_grouped = false;  // A batch is a range of columns, not of rows.
  bool left_along_depth = false;

  Dim depth_size() const { return element_count(depth.sizes); }
};

bool moves_less(const Walk& a, const Walk& b) {
  const int in_a = a.innermost_axis(0), in_b = b.innermost_axis(0);
  return in_a >= 0 &&
         (in_b < 0 || std::abs(a.tracks[0][in_a].typical()) < std::abs(b.tracks[0][in_b].typical()));
}

Product product_of(const ops::Conv& op, const Layout& x, const Layout& w, const Shape& result) {
  const ops::Window& window = op.window;
  Product product{
      .columns = floor_div(w.shape[0], op.groups), .weights_column_stride = w.strides[0], .is_grouped = true};
  product.batch = {{op.groups}, {{w.shape[1] * x.strides[1]}, {product.columns * w.strides[0]}}};
  product.row = Walk{result, {x.strides}}.without_axis(1);
  product.depth = Walk{w.shape, {x.strides}}.without_axis(0);
  if (has_padding(window)) product.padded_window = &window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim& stride = x.strides[axis + 2];
    product.row.tracks[0][axis + 1] = stride * window.strides[axis];
    product.depth.tracks[0][axis + 1] = stride * window.dilations[axis];
    product.x_origin = product.x_origin - stride * window.pads_before[axis];
    if (!product.padded_window) continue;
    product.row.add_coordinate(axis + 1, window.strides[axis]);
    product.depth.add_coordinate(axis + 1, window.dilations[axis]);
  }
  product.depth.tracks.emplace_back(w.strides.begin() + 1, w.strides.end());
  product.left_along_depth = w.shape[1].typical() >= 4 && x.strides[1] == 1;
  product.depth = product.depth.ordered_by(
      product.left_along_depth ? 0 : static_cast<int>(product.depth.tracks.size()) - 1);
  return product;
}

Product product_of(const ops::MatMul& op, const Layout& x, const Layout& w, const Shape& result) {
  const int last = x.rank() - 1, depth_axis = op.transpose_b ? last : last - 1;
  Product product{.columns = result[last],
                  .weights_column_stride = w.strides[op.transpose_b ? last - 1 : last]};
  const Walk whole{result, {broadcast_layout(x, result).strides, broadcast_layout(w, result).strides}};
  // Leading axes along which the weights stay the same count as rows.
  int first_row_axis = last - 1;
  while (first_row_axis > 0 && whole.tracks[1][first_row_axis - 1] == 0) --first_row_axis;
  std::vector<int> batch_axes(first_row_axis), row_axes(last - first_row_axis);
  std::iota(batch_axes.begin(), batch_axes.end(), 0);
  std::iota(row_axes.begin(), row_axes.end(), first_row_axis);
  product.batch = whole.with_axes(batch_axes);
  product.row = Walk{result, {whole.tracks[0]}}.with_axes(row_axes);
  product.depth = {{x.shape[last]}, {{x.strides[last]}, {w.strides[depth_axis]}}};
  product.left_along_depth = moves_less(product.depth, product.row);
  return product;
}

// `w` is the layout in which the kernel reads the weights.
Product product_of(const Problem& problem, const Layout& w) {
  const Layout &x = problem.input_layout(0), &y = problem.output_layout();
  const auto* conv = problem.only<ops::Conv>();
  return conv ? product_of(*conv, x, w, y.shape) : product_of(*problem.only<ops::MatMul>(), x, w, y.shape);
}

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

void emit_tiled_product(Emitter& emitter, const Gpu& gpu, const Tile& tile) {
  const Problem& problem = emitter.problem();
  const BufferView weights = weights_view(emitter);
  const Product product = product_of(problem, weights.layout);
  const Epilogue epilogue(problem);
  const Layout& y = problem.output_layout();
  const Dim rows = element_count(product.row.sizes);
  const Dim row_tiles = ceil_div(rows, tile.rows), column_tiles = ceil_div(product.columns, tile.columns);
  int column_multiple = 4;
  while (!product.columns.is_multiple_of(column_multiple)) column_multiple /= 2;
  const bool starts_unaligned = product.is_grouped && product.batch.sizes[0] != 1;

  KernelWriter kernel(emitter, gpu, "tiled_product");
  kernel.constants({{"kTileRows", tile.rows},
                    {"kTileColumns", tile.columns},
                    {"kDepth", tile.depth},
                    {"kLeftAlongDepth", product.left_along_depth},
                    {"kRightAlongDepth", product.weights_column_stride != 1},
                    {"kRowsAreAdjacent", y.strides[epilogue.column_axis()] != 1},
                    {"kLongestRun", starts_unaligned ? column_multiple : 4},
                    {"kPaddedAxes", product.padded_window ? product.padded_window->rank() : 0}});
  kernel.input("x", emitter.view(problem.input(0)));
  kernel.input("weights", weights);
  kernel.sizes({{"rows", rows},
                {"columns", product.columns},
                {"depth", product.depth_size()},
                {"row_tiles", row_tiles},
                {"column_tiles", column_tiles},
                {"rows_per_batch", product.is_grouped ? 0 : rows},
                {"columns_per_batch", product.is_grouped ? product.columns : 0},
                {"weights_column_stride", product.weights_column_stride},
                {"x_origin", product.x_origin}});
  kernel.size_list("pad", product.padded_window ? product.padded_window->pads_before : Shape());
  kernel.size_list("x_size", product.padded_window ? spatial(problem.input_layout(0).shape) : Shape());
  kernel.walk("batch_of", product.batch.simplified());
  kernel.walk("row_of", product.row.simplified());
  kernel.walk("depth_of", product.depth.simplified());
  epilogue.write(kernel, column_multiple);
  epilogue.write_result(kernel);
  kernel.launch({.blocks = element_count(product.batch.sizes) * row_tiles * column_tiles,
                 .blocks_per_sm = blocks_per_sm(tile)});
}

double estimate(const Gpu& gpu, const Problem& problem, const Product& product, const Tile& tile) {
  constexpr double kLoadInstructions = 14, kLatencyCycles = 700;
  const int64_t blocks = element_count(product.batch.sizes).typical() *
                         ceil_div(element_count(product.row.sizes).typical(), tile.rows) *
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
  if (!problem.only<ops::Conv>() && !problem.only<ops::MatMul>()) return {};
  const Product product = product_of(problem, problem.input_layout(1));
  std::vector<Candidate> candidates;
  for (const Tile& tile : kTiles) {
    candidates.push_back({fmt::format("cuda_core.{}.fp32.m{}n{}k{}.any", operation_name(problem), tile.rows,
                                      tile.columns, tile.depth),
                          Unit::cuda_cores, "fp32", estimate(gpu, problem, product, tile), 0,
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
