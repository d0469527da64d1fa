#include <algorithm>

#include "cuda/tactics/epilogue.h"
#include "cuda/tactics/families.h"
#include "cuda/tactics/sweep.h"
#include "cuda/tactics/window_code.h"
#include "ops/conv.h"

namespace kiln::cuda {
namespace {

constexpr int kMostRegisters = 110;  // For a line of the input, and the sums.

constexpr std::pair<int, int> kBlocks[] = {{1, 1}, {1, 2}, {1, 4}, {1, 7}, {2, 2}, {2, 4},
                                           {4, 2}, {4, 4}, {7, 1}, {7, 2}, {2, 7}};

struct Share {
  int channels, rows, pixels;
};

int64_t span_of(const ops::Window& window, int pixels) {
  return (pixels - 1) * window.strides[1] + window.reach(1);
}

// Threads take runs of channels in NHWC, and single channels in NCHW.
Sweep sweep_of(const Problem& problem, const Share& share) {
  const Layout& y = problem.output_layout();
  const Shape& shape = y.shape;
  Walk walk{shape,
            {y.strides,
             {problem.input_layout(0).strides[0], 0, 0, 0},
             {0, 1, 0, 0},
             {shape[2] * shape[3], 0, shape[3], 1}}};
  walk.add_coordinate(2);
  walk.add_coordinate(3);
  for (const auto& [axis, block] : {std::pair(2, share.rows), std::pair(3, share.pixels)}) {
    walk.sizes[axis] = ceil_div(shape[axis], block);
    for (Shape& track : walk.tracks) track[axis] = track[axis] * block;
  }
  return {walk, share.channels, 2, 0, 3};
}

// [tap][channel] in f32, padded so that every run is whole.
BufferView packed_weights(Emitter& emitter) {
  const Tensor& filter = *emitter.problem().graph.constant(emitter.problem().input(1));
  return emitter.derived(emitter.problem().input(1), "depthwise", [&] {
    const int64_t channels = filter.shape()[0], taps = filter.size() / channels,
                  pitch = round_up(channels, 8);
    const Tensor wide = filter.converted(DType::f32);
    Tensor packed(DType::f32, {taps, pitch});
    for (int64_t i = 0; i < filter.size(); ++i) {
      packed.mutable_values<float>()[i % taps * pitch + i / taps] = wide.values<float>()[i];
    }
    return packed;
  });
}

void emit_depthwise(Emitter& emitter, const Gpu& gpu, const Share& share) {
  const Problem& problem = emitter.problem();
  const ops::Conv& op = *problem.only<ops::Conv>();
  const Layout &x = problem.input_layout(0), &y = problem.output_layout();
  const Sweep sweep = sweep_of(problem, share);
  const BufferView weights = packed_weights(emitter);
  KernelWriter kernel(emitter, gpu, "depthwise");
  kernel.constants({{"kRows", share.rows},
                    {"kPixels", share.pixels},
                    {"kRowsDivide", y.shape[2].is_multiple_of(share.rows)},
                    {"kPixelsDivide", y.shape[3].is_multiple_of(share.pixels)},
                    {"kMultiplier", y.shape[1].constant() / op.groups},
                    {"kUnroll", op.window.size[0] <= 3 || share.rows > 1 ? 64 : 1}});
  sweep.write(kernel);
  sweep.write_output(kernel, "y", 0, emitter.view(problem.output()), spatial(y.strides));
  kernel.input("x", emitter.view(problem.input(0)), run_alignment(x, 1, sweep.width()));
  kernel.input("weights", weights, 4);
  kernel.sizes({{"x_channel_stride", x.strides[1]},
                {"weights_pitch", weights.layout.shape[1]},
                {"y_height", y.shape[2]},
                {"y_width", y.shape[3]},
                {"y_row_stride", y.strides[2]},
                {"y_pixel_stride", y.strides[3]}});
  write_window(kernel, op.window);
  write_spatial_axes(kernel, x);
  Epilogue(problem).write(kernel, 1);
  kernel.launch({ceil_div(sweep.runs(), 128), 128});
}

double estimate(const Gpu& gpu, const Problem& problem, const Share& share, bool crosses_formats) {
  const ops::Window& window = problem.only<ops::Conv>()->window;
  const auto loads = static_cast<double>(((share.rows - 1) * window.strides[0] + window.size[0]) *
                                         span_of(window, share.pixels));
  const auto taps = static_cast<double>(element_count(window.size));
  const double instructions =
      loads * (8 + share.channels) + taps * (4 + share.channels) +
      share.rows * share.pixels * share.channels * (taps + Epilogue(problem).instructions() + 1);
  return estimate_sweep(gpu, sweep_of(problem, share), problem.traffic_bytes() * (crosses_formats ? 4 : 1),
                        1.3 * instructions) +
         instructions / gpu.cycles_per_us;
}

std::vector<Candidate> depthwise_candidates(const Gpu& gpu, const Problem& problem) {
  const auto* op = problem.only<ops::Conv>();
  if (!op || op->window.rank() != 2) return {};
  const Tensor* filter = problem.graph.constant(problem.input(1));
  if (!filter || filter->shape()[1] != 1 || filter->size() == 0 || element_count(op->window.size) > 1024)
    return {};
  const Layout &x = problem.input_layout(0), &y = problem.output_layout();
  const bool takes_runs =
      y.shape[1] == op->groups && conforms(x, Format::channels_last) && conforms(y, Format::channels_last);
  const bool crosses_formats = op->groups > 1 && conforms(x, Format::linear) != conforms(y, Format::linear);

  const int widest = std::min(full_width(x.dtype), 8);
  // Sums of so few bytes are exact in f32.
  const char* precision = op->precision == Precision::int8 ? "int8" : "fp32";
  std::vector<Candidate> candidates;
  for (const int channels : takes_runs ? std::vector{widest, widest / 2, widest / 4} : std::vector{1}) {
    for (const auto& [rows, pixels] : kBlocks) {
      const Share share{channels, rows, pixels};
      // Several rows at once hold all of the weights, and unroll the whole window.
      const int64_t weights = rows > 1 ? element_count(op->window.size) * channels : 0;
      const int64_t registers = span_of(op->window, pixels) * ceil_div(channels * size_of(x.dtype), 4) +
                                rows * pixels * channels + weights / 2;
      if (rows > y.shape[2].upper() || (rows > 1 && op->window.reach(0) + rows * op->window.strides[0] > 32))
        continue;
      if (registers > kMostRegisters || pixels > y.shape[3].upper()) continue;
      candidates.push_back({fmt::format("cuda_core.depthwise.{}.c{}h{}w{}.{}", precision, channels, rows,
                                        pixels, takes_runs ? "nhwc" : "any"),
                            Unit::cuda_cores, precision, estimate(gpu, problem, share, crosses_formats), 0,
                            [=](Emitter& emitter) { emit_depthwise(emitter, gpu, share); }});
    }
  }
  return candidates;
}

}  // namespace

Tactic depthwise_tactic(const Gpu& gpu) {
  return {.family = "depthwise", .candidates = std::bind_front(depthwise_candidates, gpu)};
}

}  // namespace kiln::cuda
