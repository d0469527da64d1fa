#include "cpu/kernels/product.h"
#include "cpu/kernels/sliding.h"

namespace kiln::cpu {
namespace {

// With fewer channels than this, copying a window costs less than jumping from tap to tap.
constexpr int64_t kFewestChannelsInPlace = 8;

// Rows are pixels. Each is a list of pointers to its taps' channels in the input, or to zeros.
class IndirectConv final : public Product {
 public:
  IndirectConv(Call& call, Sliding sliding, const ProductShape& shape, std::optional<Factor> factor)
      : Product(call, shape, std::move(factor)),
        input_(call.input(0)),
        sliding_(std::move(sliding)),
        zeros_(shape.depth) {}

 private:
  void locate_rows(int64_t group, int64_t first, int64_t count, const float** pieces,
                   const Worker&) const override {
    const int64_t taps = sliding_.taps();
    const float* channels = input_.as<float>() + group * shape().depth;
    for (int64_t pixel = first; pixel < first + count;) {
      const Sliding::Run run = sliding_.run_at(pixel, first + count);
      if (run.inside_taps() < taps) std::fill_n(pieces, run.pixels * taps, zeros_.data());
      sliding_.for_each_tap(run, [&](int64_t tap, int64_t offset) {
        for (int64_t i = 0; i < run.pixels; ++i)
          pieces[i * taps + tap] = channels + offset + i * sliding_.pixel_step();
      });
      pieces += run.pixels * taps;
      pixel += run.pixels;
    }
  }

  const Array& input_;
  Sliding sliding_;
  std::vector<float> zeros_;
};

// Rows are pixels, whose windows are copied a patch at a time. The input has any type and strides.
class GatheringConv final : public Product {
 public:
  GatheringConv(Call& call, Sliding sliding, const ProductShape& shape, std::optional<Factor> factor)
      : Product(call, shape, std::move(factor)),
        input_(call.input(0)),
        sliding_(std::move(sliding)),
        windows_(call.reserve<float>(patch_rows() * shape.depth)) {}

 private:
  void locate_rows(int64_t group, int64_t first, int64_t count, const float** pieces,
                   const Worker& worker) const override {
    const int64_t depth = shape().depth, channels = depth / sliding_.taps(),
                  channel_stride = input_.strides[1];
    for (int64_t i = 0; i < count; ++i) pieces[i] = windows_.of(worker) + i * depth;
    for (int64_t pixel = first; pixel < first + count;) {
      const Sliding::Run run = sliding_.run_at(pixel, first + count);
      float* windows = windows_.of(worker) + (pixel - first) * depth;
      if (run.inside_taps() < sliding_.taps()) std::fill_n(windows, run.pixels * depth, 0.0f);
      sliding_.for_each_tap(run, [&](int64_t tap, int64_t offset) {
        copy_block(
            input_.block(offset + group * channels * channel_stride, sliding_.pixel_step(), channel_stride),
            block_of(windows + tap * channels, depth), run.pixels, channels);
      });
      pixel += run.pixels;
    }
  }

  const Array& input_;
  Sliding sliding_;
  Scratch<float> windows_;
};

std::unique_ptr<Job> prepare_convolution(Call& call, bool is_packed) {
  Sliding sliding(call);
  const Array &input = call.input(0), &weights = call.input(1), &output = call.output();
  const int64_t groups = call.integer("groups", 1, output.shape[1]);
  require(input.shape[1] % groups == 0 && output.shape[1] % groups == 0,
          "channels that divide into its groups");
  const int64_t channels = input.shape[1] / groups;

  std::optional<Factor> factor;
  if (!is_packed) {
    Ints expected = {output.shape[1], channels};
    expected.insert(expected.end(), sliding.size().begin(), sliding.size().end());
    require(weights.shape == expected, "weights that match its input, output and window");
    factor.emplace(Factor::of_filters(weights, groups));
  }
  ProductShape shape{.groups = groups,
                     .rows = sliding.pixels(),
                     .columns = output.shape[1] / groups,
                     .piece_count = sliding.taps(),
                     .depth = channels,
                     .column_axis = 1,
                     .side_by_side = true};
  if (input.has_float_lines(1) && (channels >= kFewestChannelsInPlace || sliding.taps() == 1)) {
    return std::make_unique<IndirectConv>(call, std::move(sliding), shape, std::move(factor));
  }
  shape.depth = element_count(Ints{channels, std::exchange(shape.piece_count, 1)});
  return std::make_unique<GatheringConv>(call, std::move(sliding), shape, std::move(factor));
}

}  // namespace

std::unique_ptr<Job> prepare_conv(Call& call) { return prepare_convolution(call, false); }

std::unique_ptr<Job> prepare_packed_conv(Call& call) { return prepare_convolution(call, true); }

}  // namespace kiln::cpu
