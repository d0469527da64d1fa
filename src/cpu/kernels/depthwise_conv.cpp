#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/sliding.h"

namespace kiln::cpu {
namespace {

class DepthwiseConv final : public Job {
 public:
  explicit DepthwiseConv(Call& call)
      : sliding_(call),
        input_(call.input(0)),
        weights_(call.input(1)),
        channels_(call.output().shape[1]),
        patch_pixels_(ceil_div(kTaskElements / 2, channels_)),
        epilogue_(call, 1, patch_pixels_ * channels_),
        offsets_(call.reserve<int64_t>(sliding_.most_inside_taps())),
        lines_(call.reserve<const float*>(sliding_.most_inside_taps())) {
    require(input_.shape[1] == channels_ && input_.has_float_lines(1),
            "an f32 input whose channels are adjacent, and as many as its output's");
    require(weights_.shape == Ints{sliding_.taps(), channels_} && weights_.has_float_lines(1),
            "a line of f32 weights for each tap");
    divide(ceil_div(sliding_.pixels(), patch_pixels_), kTaskElements);
  }

 private:
  void run(int64_t first, int64_t end, const Worker& worker) const override {
    for (int64_t index = first; index < end; ++index) {
      const int64_t pixel = index * patch_pixels_;
      const Patch patch{pixel, std::min(patch_pixels_, sliding_.pixels() - pixel), 0, channels_};
      convolve(patch, epilogue_.destination(patch, worker), worker);
      epilogue_.finish(patch, worker);
    }
  }

  void convolve(const Patch& patch, const Destination& to, const Worker& worker) const {
    int64_t* offsets = offsets_.of(worker);
    const float** lines = lines_.of(worker);
    for (int64_t done = 0; done < patch.rows;) {
      const Sliding::Run run = sliding_.run_at(patch.row + done, patch.row + patch.rows);
      WindowRow row{input_.as<float>(), sliding_.pixel_step(), offsets, 0, run.pixels, channels_, lines};
      sliding_.for_each_tap(run, [&](int64_t tap, int64_t offset) {
        offsets[row.taps] = offset;
        lines[row.taps++] = weights_.as<float>() + tap * weights_.strides[0];
      });
      routines_.weighted_sum(row, to.at(done, 0));
      done += run.pixels;
    }
  }

  const TileRoutines& routines_ = tile_routines();
  Sliding sliding_;
  const Array &input_, &weights_;
  int64_t channels_, patch_pixels_;
  Epilogue epilogue_;
  Scratch<int64_t> offsets_;
  Scratch<const float*> lines_;
};

}  // namespace

std::unique_ptr<Job> prepare_depthwise_conv(Call& call) { return std::make_unique<DepthwiseConv>(call); }

}  // namespace kiln::cpu
