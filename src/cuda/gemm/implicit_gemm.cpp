#include "cuda/gemm/implicit_gemm.h"

#include "core/scalar/convert.h"
#include "cuda/codegen/kernel_writer.h"
#include "cuda/gemm/gemm_index_maps.h"
#include "ops/contraction/conv.h"
#include "ops/contraction/matmul.h"
#include "support/parallel.h"

namespace kiln::cuda {
namespace {

// These are the strides of the weights as the model stores them.
struct WeightStrides {
  int64_t column, channel;
};

WeightStrides weight_strides(const Problem& problem, const ImplicitGemm& gemm) {
  const auto* matmul = problem.node().op.as<ops::MatMul>();
  if (matmul && !matmul->transpose_b) return {1, gemm.columns};
  return {gemm.channels * gemm.taps(), gemm.taps()};
}

// Returns a channel's position along K when each 16 words are transposed as a 4 x 4 matrix.
template <class T>
int64_t in_register_order(int64_t channel) {
  constexpr int64_t kPerWord = 4 / sizeof(T);
  const int64_t word = channel / kPerWord;
  return (word / 16 * 16 + word % 4 * 4 + word / 4 % 4) * kPerWord + channel % kPerWord;
}

template <class T>
Tensor pack(const Tensor& rounded, const ImplicitGemm& gemm, const WeightPacking& packing,
            WeightStrides strides) {
  const int64_t step_channels = packing.step_channels(gemm), blocks = packing.channel_blocks(gemm);
  const int64_t pitch = packing.padded_columns(gemm), taps = gemm.taps();
  constexpr int64_t kPerPiece = 16 / sizeof(T);
  Tensor packed(rounded.dtype(), {packing.steps(gemm) * pitch + 256, step_channels});
  const T* from = rounded.values<T>().data();
  T* to = packed.mutable_values<T>().data();
  const auto pack_channels = [&](int64_t column, int64_t first_channel, int64_t end) {
    const int64_t first = column / gemm.columns % packing.merge * gemm.channels;
    // The column moves to the row of B whose accumulator the right lane will hold (see WeightPacking::band).
    // That row's 16-byte pieces are then swizzled as TMA would do it.
    const int64_t vector_size = packing.band / 4, lane = column % packing.band / vector_size,
                  within_vector = column % vector_size;
    const int64_t row = column - column % packing.band + within_vector / 2 * 8 + lane * 2 + within_vector % 2;
    const int64_t swizzle = row * packing.row_bytes / 128 % (packing.row_bytes / 16) * kPerPiece;
    for (int64_t channel = first_channel; channel < end; ++channel) {
      const int64_t k = packing.follows_registers ? in_register_order<T>(channel) : first + channel;
      const int64_t block = k / step_channels, within = k % step_channels;
      for (int64_t tap = 0; tap < taps; ++tap) {
        to[((tap * blocks + block) * pitch + row) * step_channels + (within ^ swizzle)] =
            from[column * strides.column + channel * strides.channel + tap];
      }
    }
  };
  // A tile keeps both sides in the cache, whichever axis of the weights is contiguous.
  constexpr int64_t kTile = 64, kElementsPerJob = 1 << 20;
  const int64_t job_columns =
      round_up(ceil_div(kElementsPerJob, std::max<int64_t>(gemm.channels * taps, 1)), kTile);
  parallel_for_each(ceil_div(gemm.all_columns(), job_columns), [&](int64_t job) {
    const int64_t end = std::min((job + 1) * job_columns, gemm.all_columns());
    for (int64_t channel = 0; channel < gemm.channels; channel += kTile) {
      for (int64_t column = job * job_columns; column < end; ++column)
        pack_channels(column, channel, std::min(channel + kTile, gemm.channels));
    }
  });
  return packed;
}

}  // namespace

std::optional<Layout> as_pixels(const Problem& problem, const Layout& layout) {
  Layout pixels = layout;
  if (problem.node().op.as<ops::MatMul>()) {
    const int last = layout.rank() - 1;
    const Dim rows = element_count(Shape(layout.shape.begin(), layout.shape.end() - 1));
    Dim stride;
    if (!merge_axes(layout, 0, last, stride)) return std::nullopt;
    pixels.shape = {1, layout.shape[last], 1, rows};
    pixels.strides = {0, layout.strides[last], 0, stride};
  }
  if (!conforms(pixels, Format::channels_last)) return std::nullopt;
  // The stride of an axis of size 1 is never used, but TMA requires it to be aligned.
  Dim covered = round_up(pixels.shape[1], kVectorBytes / size_of(pixels.dtype));
  pixels.strides[1] = 1;
  for (int axis = pixels.rank() - 1; axis >= 0; --axis) {
    if (axis == 1) continue;
    if (pixels.shape[axis] == 1) pixels.strides[axis] = covered;
    covered = pixels.strides[axis] * pixels.shape[axis];
  }
  return pixels;
}

std::optional<Layout> as_images(const Layout& pixels) {
  if (pixels.rank() == 4) return pixels;
  const Shape &sizes = pixels.shape, &strides = pixels.strides;
  if (sizes[0] != 1 && strides[0] != strides[2] * sizes[2]) return std::nullopt;
  return Layout{pixels.dtype,
                {sizes[0] * sizes[2], sizes[1], sizes[3], sizes[4]},
                {strides[2], strides[1], strides[3], strides[4]},
                pixels.offset};
}

std::optional<Dim> pixel_stride(const Layout& pixels) {
  const IndexMap rows = IndexMap{pixels.shape, {pixels.strides}}.without_axis(1).simplified();
  if (rows.rank() > 1) return std::nullopt;
  return rows.rank() == 1 ? rows.tracks[0][0] : pixels.strides.back();
}

std::optional<ImplicitGemm> implicit_gemm(const Problem& problem) {
  const auto* conv = problem.node().op.as<ops::Conv>();
  const auto* matmul = problem.node().op.as<ops::MatMul>();
  if (!conv && !matmul) return std::nullopt;
  const Precision precision = conv ? conv->precision : matmul->precision;
  const DType element = element_of(precision);
  const Tensor* weights = problem.graph.constant(problem.input(1));
  if (precision == Precision::fp32 || !weights || weights->size() == 0 ||
      problem.input_layout(0).dtype != element)
    return std::nullopt;
  const std::optional<Layout> x = as_pixels(problem, problem.input_layout(0));
  if (!x || element_count(x->shape).lower() <= 0 || needs_wide_index(problem)) return std::nullopt;

  const Ints& sizes = weights->shape();
  if (conv) {
    return ImplicitGemm{
        precision,    element,      *x,       problem.graph.type(problem.node().outputs[0]).shape,
        conv->window, conv->groups, sizes[1], sizes[0] / conv->groups};
  }
  const int64_t channels = sizes[sizes.size() - (matmul->transpose_b ? 1 : 2)];
  const int64_t columns = sizes[sizes.size() - (matmul->transpose_b ? 2 : 1)];
  if (channels * columns != weights->size()) return std::nullopt;
  return ImplicitGemm{precision, element,  *x,     {1, columns, 1, x->shape[3]}, ops::Window::of_size({1, 1}),
                      1,         channels, columns};
}

BufferView packed_weights(Emitter& emitter, const ImplicitGemm& gemm, const WeightPacking& packing,
                          int node) {
  const Problem& problem = emitter.problem();
  const ValueId weights = problem.graph.nodes[node].inputs[1];
  const WeightStrides strides = weight_strides(problem, gemm);
  const std::string name =
      fmt::format("swizzled {} {} {} {} {} {} {}", to_string(gemm.precision), packing.follows_registers,
                  packing.band, packing.row_bytes, packing.merge, gemm.groups, strides.column);
  return emitter.derived(weights, name, [&] {
    const Tensor stored = problem.graph.constant(weights)->converted(gemm.element);
    if (size_of(gemm.element) == 1) return pack<uint8_t>(stored, gemm, packing, strides);
    if (size_of(gemm.element) == 2) return pack<uint16_t>(stored, gemm, packing, strides);
    Tensor packed = pack<float>(stored, gemm, packing, strides);
    for (float& weight : packed.mutable_values<float>()) weight = round_to_tf32(weight);
    return packed;
  });
}

}  // namespace kiln::cuda
