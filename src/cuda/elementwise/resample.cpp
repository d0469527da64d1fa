#include <algorithm>
#include <limits>
#include <numeric>

#include "cuda/backend/families.h"
#include "cuda/codegen/program_code.h"
#include "cuda/codegen/thread_map.h"
#include "cuda/codegen/window_code.h"
#include "ops/movement/pad.h"
#include "ops/movement/resize.h"
#include "ops/reduction/pool.h"

namespace kiln::cuda {
namespace {

// A Resampling describes a pad, a resize or a pool: an op that keeps the rank, and on some axes picks
// elements of x by the result's coordinates. Its kernel's tracks are y's offset, x's offset without those
// axes, and the result's coordinate on each of them.
struct Resampling {
  std::string kernel;
  std::string variant;  // This goes into the candidate's name, as in "max_pool".
  std::vector<int> axes;
  double taps = 1;  // The kernel reads this many elements for each result.
  // Declares what the kernel needs besides the thread map, x, y, Value, kAxes, a.x_size, a.x_stride and
  // a.y_size.
  std::function<void(KernelWriter&)> write;
};

Shape pick(const Shape& values, const std::vector<int>& axes) {
  return IndexMap{values}.with_axes(axes).sizes;
}

ThreadMap thread_map_of(const Problem& problem, const std::vector<int>& axes, int width) {
  const Layout& y = problem.output_layout();
  IndexMap index_map{y.shape, {y.strides, problem.input_layout(0).strides}};
  for (const int axis : axes) {
    index_map.tracks[1][axis] = 0;
    index_map.add_coordinate(axis);
  }
  return {index_map, width, 0, 0, 2};
}

void emit_resampling(Emitter& emitter, const Gpu& gpu, const Resampling& resampling, int width) {
  const Problem& problem = emitter.problem();
  const Layout& x = problem.input_layout(0);
  const std::vector<int>& axes = resampling.axes;
  const ThreadMap thread_map = thread_map_of(problem, axes, width);
  KernelWriter kernel(emitter, gpu, resampling.kernel);
  kernel.alias("Value", type_name(compute_type(x.dtype)));
  kernel.constants({{"kAxes", std::ssize(axes)}});
  thread_map.write(kernel);
  thread_map.write_output(kernel, "y", 0, emitter.view(problem.output()));
  thread_map.write_input(kernel, "x", 1, emitter.view(problem.input(0)), pick(x.strides, axes));
  kernel.size_list("x_size", pick(x.shape, axes));
  kernel.size_list("x_stride", pick(x.strides, axes));
  kernel.size_list("y_size", pick(problem.output_layout().shape, axes));
  resampling.write(kernel);
  kernel.launch(thread_map.grid());
}

std::vector<Candidate> candidates_of(const Gpu& gpu, const Problem& problem, const Resampling& resampling) {
  const Layout& x = problem.input_layout(0);
  const std::string precision = arithmetic_name(x.dtype);
  const int widest = x.dtype == DType::i8 ? full_width(x.dtype) : std::min(full_width(x.dtype), 8);
  std::vector<Candidate> candidates;
  for (const int width : {widest, widest / 2}) {
    const ThreadMap thread_map = thread_map_of(problem, resampling.axes, width);
    if (width != widest && thread_map.width() < width) break;
    const bool crosses_formats = IndexMap{x.shape, {x.strides}}.innermost_axis(0) !=
                                 IndexMap{x.shape, {problem.output_layout().strides}}.innermost_axis(0);
    const double per_tap = 8 + thread_map.width() * (2 + 4.0 / thread_map.alignment(1, x));
    // A thread reads its taps one after another, so each adds the latency of a load. Memory traffic counts
    // three times if x and y have different innermost axes.
    const double estimate =
        estimate_thread_map(gpu, thread_map, problem.traffic_bytes() * (crosses_formats ? 3 : 1),
                            resampling.taps * per_tap) +
        resampling.taps * 0.03;
    candidates.push_back({fmt::format("cuda_core.{}.{}.run{}.any", resampling.variant, precision, width),
                          Unit::cuda_cores, precision, estimate, 0,
                          [=](Emitter& emitter) { emit_resampling(emitter, gpu, resampling, width); }});
  }
  return candidates;
}

Resampling resampling_of(const ops::Pad& op, const Problem& problem) {
  std::vector<int> axes;
  for (int axis = 0; axis < op.before.size(); ++axis) {
    if (op.before[axis] != 0 || op.after[axis] != 0) axes.push_back(axis);
  }
  const DType type = compute_type(problem.input_layout(0).dtype);
  return {"pad", "pad", axes, 1, [=](KernelWriter& kernel) {
            kernel.constants({{"kMode", static_cast<int>(op.mode)}});
            kernel.size_list("before", pick(op.before, axes));
            kernel.define(fmt::format("inline Value filler() {{ return {}; }}", literal(op.value, type)));
          }};
}

Resampling resampling_of(const ops::Resize& op, const Problem& problem) {
  constexpr const char* kVariants[] = {"nearest_resize", "linear_resize", "cubic_resize"};
  const int mode = static_cast<int>(op.mode);
  std::vector<int> axes;
  std::string scales;
  for (int axis = 0; axis < op.sizes.size(); ++axis) {
    const float scale = op.scales[axis];
    if (op.sizes[axis] == problem.input_layout(0).shape[axis] && (scale == 0 || scale == 1)) continue;
    scales += fmt::format("i == {} ? {} : ", axes.size(), literal(double{scale}, DType::f32));
    axes.push_back(axis);
  }
  return {"resize", kVariants[mode], axes,
          static_cast<double>(int64_t{1} << mode * std::min<size_t>(axes.size(), 8)),
          [=](KernelWriter& kernel) {
            kernel.constants({{"kMode", mode},
                              {"kMapping", static_cast<int>(op.mapping)},
                              {"kRounding", static_cast<int>(op.rounding)}});
            kernel.define(fmt::format("inline float scale(int i) {{ return {}0; }}", scales));
            kernel.define(fmt::format("inline float cubic_coefficient() {{ return {}; }}",
                                      literal(double{op.cubic_coefficient}, DType::f32)));
          }};
}

Resampling resampling_of(const ops::Pool& op, const Problem& problem) {
  std::vector<int> axes(op.window.rank());
  std::iota(axes.begin(), axes.end(), 2);
  const int64_t taps = element_count(op.window.size);
  const bool averages = op.kind == ops::Pool::Kind::average;
  const std::string initial = literal(averages ? 0.0 : -std::numeric_limits<double>::infinity(),
                                      compute_type(problem.input_layout(0).dtype));
  return {"pool", averages ? "average_pool" : "max_pool", axes, static_cast<double>(taps),
          [=](KernelWriter& kernel) {
            kernel.constants({{"kAverage", averages},
                              {"kCountPads", op.count_pads},
                              {"kTaps", taps},
                              {"kUnroll", taps <= 27 ? taps : 8}});
            write_window(kernel, op.window);
            kernel.size_list("pad_after", op.window.pads_after);
            kernel.define(fmt::format("inline Value initial() {{ return {}; }}", initial));
          }};
}

template <class Op>
Tactic resampling_tactic(const Gpu& gpu) {
  const auto candidates = [gpu](const Problem& problem) {
    const Op* op = problem.only<Op>();
    return op ? candidates_of(gpu, problem, resampling_of(*op, problem)) : std::vector<Candidate>();
  };
  return {.family = std::string(Op::name), .candidates = candidates, .general = true};
}

}  // namespace

Tactic pad_tactic(const Gpu& gpu) { return resampling_tactic<ops::Pad>(gpu); }
Tactic resize_tactic(const Gpu& gpu) { return resampling_tactic<ops::Resize>(gpu); }
Tactic pool_tactic(const Gpu& gpu) { return resampling_tactic<ops::Pool>(gpu); }

}  // namespace kiln::cuda
