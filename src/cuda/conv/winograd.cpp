#include <algorithm>

#include "cuda/backend/families.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/window_code.h"
#include "cuda/conv/direct_conv.h"
#include "cuda/gemm/multistage.h"
#include "ops/contraction/conv.h"

namespace kiln::cuda {
namespace {

using Matrix = std::vector<std::vector<double>>;

constexpr int kTransformThreads = 128;
constexpr int64_t kFewestChannels = 16, kMostTransformedElements = 1 << 30;

// In one dimension, the results are output * ((filter * weights) . (input * x)), where the dot multiplies
// elementwise. Lavin and Gray call these matrices B^T, G and A^T.
struct Transforms {
  Matrix input, filter, output;
};

// Returns the coefficients, lowest first, of the monic polynomial that has all those roots except `left_out`.
std::vector<double> polynomial(std::span<const double> roots, size_t left_out) {
  std::vector<double> coefficients(roots.size() + 1);
  coefficients[0] = 1;
  for (size_t root = 0; root < roots.size(); ++root) {
    if (root == left_out) continue;
    for (size_t i = coefficients.size(); i-- > 0;)
      coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - roots[root] * coefficients[i];
  }
  return coefficients;
}

// Builds the transforms of F(side, 3) by Toom-Cook interpolation at kPoints and infinity. These points lose
// half as much accuracy as the usual 0, 1, -1, 2, -2. The input transform is halved and the output transform
// doubled, so that F(2, 3) never takes the input beyond its type's range.
Transforms transforms_for(int side) {
  constexpr double kPoints[] = {0, 1, -1, 0.5, -2};
  const std::span<const double> points = std::span(kPoints).first(side + 1);
  Transforms transforms{.output = Matrix(side, std::vector<double>(side + 2))};
  for (size_t j = 0; j < points.size(); ++j) {
    const double point = points[j];
    double divisor = 1, power = 2;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    transforms.input.push_back(polynomial(points, j));
    transforms.filter.push_back({1 / divisor, point / divisor, point * point / divisor});
    for (int i = 0; i < side; ++i, power *= point) transforms.output[i][j] = power;
  }
  transforms.input.push_back(polynomial(points, points.size()));
  transforms.filter.push_back({0, 0, 1});
  transforms.output.back().back() = 2;
  for (std::vector<double>& row : transforms.input) {
    for (double& factor : row) factor /= 2;
  }
  return transforms;
}

struct Winograd {
  Winograd(const Problem& problem, const Arithmetic& arithmetic, int square_side)
      : side(square_side),
        points((side + 2) * (side + 2)),
        result(problem.output_layout().shape),
        down(ceil_div(result[2], side)),
        across(ceil_div(result[3], side)),
        squares(result[0] * down * across),
        pitch(round_up(problem.input_layout(0).shape[1].constant(), arithmetic.per_piece())) {
    const GemmOperand operand{arithmetic.element, arithmetic.per_piece(), true};
    gemm = {.arithmetic = arithmetic,
            .index_maps = {.batch = {{points}, {{squares * pitch}, {result[1] * pitch}}},
                           .row = {{squares}, {{pitch}}},
                           .k = {{pitch}, {{1}, {1}}},
                           .columns = result[1],
                           .weights_column_stride = pitch},
            .left = operand,
            .right = operand,
            .weights_are_packed = true,
            .instructions_per_result = 4};
    gemm.traffic_bytes = static_cast<double>(
        scratch_bytes().typical() + points * result[1].constant() * pitch * size_of(arithmetic.element));
  }

  Dim scratch_bytes() const {
    return squares * points * (pitch * size_of(gemm.arithmetic.element) + gemm.partials_pitch() * 4);
  }
  // A thread transforms as many channels as its registers can hold a patch of.
  int vector_size() const { return side == 2 ? 4 : 2; }

  int side, points;
  Shape result;
  Dim down, across, squares;
  int64_t pitch;  // This is the channel count, padded to 16 bytes.
  MultistageProblem gemm;
};

// Returns the transformed filters as [point][column][pitch].
Tensor transformed_weights(const Tensor& source, const Winograd& winograd) {
  const Matrix filter = transforms_for(winograd.side).filter;
  const Tensor wide = source.converted(DType::f32);
  const int64_t columns = source.shape()[0], channels = source.shape()[1];
  Tensor result(DType::f32, {winograd.points, columns, winograd.pitch});
  std::vector<double> taps(9 * channels), sums(channels);
  for (int64_t column = 0; column < columns; ++column) {
    const float* from = wide.values<float>().data() + column * channels * 9;
    for (int64_t i = 0; i < channels * 9; ++i) taps[i % 9 * channels + i / 9] = from[i];
    for (int point = 0; point < winograd.points; ++point) {
      std::ranges::fill(sums, 0);
      for (int tap = 0; tap < 9; ++tap) {
        const double factor = filter[point / filter.size()][tap / 3] * filter[point % filter.size()][tap % 3];
        for (int64_t i = 0; factor != 0 && i < channels; ++i) sums[i] += factor * taps[tap * channels + i];
      }
      std::ranges::transform(
          sums, result.mutable_values<float>().begin() + (point * columns + column) * winograd.pitch,
          [](double sum) { return static_cast<float>(sum); });
    }
  }
  return result.converted(winograd.gemm.arithmetic.element);
}

// Declares what winograd.cuh needs, and adds the step.
void launch_transform(KernelWriter& kernel, const Winograd& winograd, const Matrix& matrix,
                      const Dim& pitch) {
  std::string factors;
  for (const std::vector<double>& row : matrix) {
    for (const double factor : row) factors += fmt::format("{}, ", factor);
  }
  kernel.constants({{"kSide", winograd.side}, {"kVectorSize", winograd.vector_size()}});
  kernel.sizes({{"down", winograd.down},
                {"across", winograd.across},
                {"squares", winograd.squares},
                {"pitch", pitch}});
  kernel.define(
      fmt::format("inline float factor(int i, int j) {{\n  constexpr float kAll[] = {{{}}};\n  return kAll[i "
                  "* (kSide + 2) + j];\n}}",
                  factors));
  kernel.launch(
      {ceil_div(winograd.squares * pitch, winograd.vector_size() * kTransformThreads), kTransformThreads});
}

BufferView emit_input_transform(Emitter& emitter, const Gpu& gpu, const Winograd& winograd) {
  const Problem& problem = emitter.problem();
  const Layout& x = problem.input_layout(0);
  BufferView points =
      emitter.scratch(winograd.gemm.arithmetic.element, {winograd.points, winograd.squares, winograd.pitch});
  KernelWriter kernel(emitter, gpu, "winograd_input");
  kernel.input("x", emitter.view(problem.input(0)), vector_alignment(x, 1, winograd.vector_size()));
  kernel.output("points", points, winograd.vector_size());
  kernel.sizes({{"channels", x.shape[1]}, {"x_image_stride", x.strides[0]}, {"x_step", x.strides[1]}});
  kernel.size_list("pad", problem.only<ops::Conv>()->window.pads_before);
  write_spatial_axes(kernel, x);
  launch_transform(kernel, winograd, transforms_for(winograd.side).input, winograd.pitch);
  return points;
}

// Only FP32 promises that an outlier affects no result outside its windows.
bool is_guarded(const Problem& problem) { return gemm_precision(problem) == Precision::fp32; }

Dim input_pixels(const Problem& problem) {
  const Shape& x = problem.input_layout(0).shape;
  return x[0] * x[2] * x[3];
}

BufferView emit_pixel_magnitudes(Emitter& emitter, const Gpu& gpu) {
  constexpr int kPixelsPerBlock = 32;
  const Problem& problem = emitter.problem();
  const Layout& x = problem.input_layout(0);
  BufferView magnitudes = emitter.scratch(DType::u32, {input_pixels(problem)});
  KernelWriter kernel(emitter, gpu, "pixel_magnitudes");
  kernel.input("x", emitter.view(problem.input(0)), vector_alignment(x, 1, 4));
  kernel.output("magnitudes", magnitudes);
  kernel.sizes({{"pixels", input_pixels(problem)}, {"channels", x.shape[1]}, {"x_step", x.strides[1]}});
  kernel.index_map("pixel_of", IndexMap{x.shape, {x.strides}}.without_axis(1).simplified());
  kernel.launch({ceil_div(input_pixels(problem), kPixelsPerBlock), 8 * kPixelsPerBlock});
  return magnitudes;
}

void emit_winograd(Emitter& emitter, const Gpu& gpu, const Arithmetic& arithmetic, int side,
                   const MultistageConfig& config) {
  const Problem& problem = emitter.problem();
  const Winograd winograd(problem, arithmetic, side);
  const BufferView weights = emitter.derived(
      problem.input(1), fmt::format("winograd {} {}", side, to_string(arithmetic.element)),
      [&] { return transformed_weights(*problem.graph.constant(problem.input(1)), winograd); });
  const std::optional<BufferView> magnitudes =
      is_guarded(problem) ? std::optional(emit_pixel_magnitudes(emitter, gpu)) : std::nullopt;
  const BufferView points = emit_input_transform(emitter, gpu, winograd);
  const BufferView partials = emit_partial_gemm(emitter, gpu, winograd.gemm, config, points, weights);

  const Epilogue epilogue(problem);
  KernelWriter kernel(emitter, gpu, "winograd_output");
  kernel.input("partials", partials, winograd.vector_size());
  kernel.sizes(
      {{"columns", winograd.result[1]}, {"height", winograd.result[2]}, {"width", winograd.result[3]}});
  epilogue.write(kernel, winograd.result[1].constant());
  epilogue.write_result(kernel);
  if (magnitudes) {
    kernel.input("magnitudes", *magnitudes);
    write_direct_conv(kernel);
  }
  launch_transform(kernel, winograd, transforms_for(side).output, winograd.gemm.partials_pitch());
}

// Estimates the two transform kernels, which are bound by memory. Their threads follow the channels, so a
// tensor whose channels are not contiguous counts kStridedPenalty times.
double transforms_us(const Gpu& gpu, const Problem& problem, const Winograd& winograd) {
  constexpr double kStridedPenalty = 8;
  auto bytes = static_cast<double>(winograd.scratch_bytes().typical());
  for (const Layout* layout : {&problem.input_layout(0), &problem.output_layout()})
    bytes += static_cast<double>(extent_bytes(*layout).typical()) *
             (layout->strides[1] == 1 ? 1 : kStridedPenalty);
  return 2 * (gpu.launch_us() + 0.7) + 1.1 * gpu.traffic_us(bytes);
}

bool is_plain_3x3(const Problem& problem) {
  const auto* conv = problem.only<ops::Conv>();
  const Tensor* weights = conv ? problem.graph.constant(problem.input(1)) : nullptr;
  return weights && is_float(weights->dtype()) && conv->groups == 1 && conv->window.size == Ints{3, 3} &&
         conv->window.strides == Ints{1, 1} && conv->window.dilations == Ints{1, 1} &&
         std::min(weights->shape()[0], weights->shape()[1]) >= kFewestChannels &&
         element_count(problem.output_layout().shape).typical() > 0;
}

std::vector<Candidate> winograd_candidates(const Gpu& gpu, const Problem& problem) {
  if (!is_plain_3x3(problem)) return {};
  const bool is_half = gemm_precision(problem) == Precision::fp16;
  const Arithmetic arithmetic =
      is_half ? mma_arithmetic(gpu, Precision::fp16).value_or(kFloatArithmetic) : kFloatArithmetic;
  const std::string precision(to_string(arithmetic.precision));
  std::vector<Candidate> candidates;
  for (const int side : {2, 4}) {
    // FP16 has too little precision for F(4, 3).
    if (side == 4 && arithmetic.element == DType::f16) continue;
    const Winograd winograd(problem, arithmetic, side);
    const int64_t workspace = winograd.scratch_bytes().upper() + 4 * input_pixels(problem).upper();
    if (workspace / 2 > kMostTransformedElements) continue;
    const double transforming = transforms_us(gpu, problem, winograd);
    for (const MultistageConfig& config : multistage_configs(gpu, winograd.gemm, false)) {
      candidates.push_back(
          {fmt::format("{}.conv.{}.winograd-f{}-{}.any", arithmetic.unit_name(), precision, side,
                       tile_name(winograd.gemm, config)),
           arithmetic.unit(), precision, transforming + estimate_multistage(gpu, winograd.gemm, config),
           workspace, [=](Emitter& emitter) { emit_winograd(emitter, gpu, arithmetic, side, config); }});
    }
  }
  return candidates;
}

}  // namespace

Tactic winograd_tactic(const Gpu& gpu) {
  return {.family = "winograd", .candidates = std::bind_front(winograd_candidates, gpu)};
}

}  // namespace kiln::cuda
