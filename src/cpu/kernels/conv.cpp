#include "cpu/kernels/product.h"
#include "cpu/kernels/sliding.h"

namespace kiln::cpu {
namespace {

// With fewer channels than this, copying the windows costs less than jumping from tap to tap.
constexpr int64_t kFewestChannelsInPlace = 8;

// Rows are pixels, and their pieces point at the channels of each tap, or at zeros for the padding.
//
// An input that cannot be read in place is copied a patch at a time. Where the windows of neighbouring pixels
// overlap, a piece then spans a whole line of the window, and the pixels share one copy of their input line.
class Conv final : public Product {
 public:
  Conv(Call& call, Sliding sliding, const ProductShape& shape, std::optional<Factor> factor, bool in_place)
      : Product(call, shape, std::move(factor)),
        input_(call.input(0)),
        sliding_(std::move(sliding)),
        in_place_(in_place),
        span_(sliding_.taps() / shape.piece_count),
        channels_(shape.depth / span_),
        advance_(span_ == 1 ? 1 : sliding_.stride()),
        zeros_(shape.depth),
        copies_(call.reserve<float>(in_place ? 0 : patch_rows() * shape.piece_count * shape.depth)) {}

 private:
  // Copies one piece of each pixel of the run, given its first tap inside the input. Returns the copy's end.
  float* copy_pieces(const Sliding::Run& run, int64_t offset, float* copy) const {
    const int64_t skipped = span_ == 1 ? 0 : run.at[2]->first_tap;
    const int64_t inside = span_ == 1 ? 1 : run.at[2]->end_tap - skipped;
    const int64_t lead = (run.pixels - 1) * advance_;  // Of the last pixel over the first.
    if (inside < span_) std::fill_n(copy, (lead + span_) * channels_, 0.0f);
    copy_block(input_.block(offset, sliding_.pixel_step() / advance_, input_.strides[1]),
               block_of(copy + skipped * channels_, channels_), lead + inside, channels_);
    return copy + (lead + span_) * channels_;
  }

  void locate_rows(int64_t group, int64_t first, int64_t count, const float** pieces,
                   const Worker& worker) const override {
    const int64_t per_row = shape().piece_count, group_offset = group * channels_ * input_.strides[1];
    const int64_t step = in_place_ ? sliding_.pixel_step() : advance_ * channels_;
    float* copy = copies_.of(worker);
    for (int64_t pixel = first; pixel < first + count;) {
      const Sliding::Run run = sliding_.run_at(pixel, first + count);
      if (run.inside_taps() < sliding_.taps()) std::fill_n(pieces, run.pixels * per_row, zeros_.data());
      int64_t latest = -1;
      sliding_.for_each_tap(run, [&](int64_t tap, int64_t offset) {
        const int64_t piece = tap / span_;
        if (std::exchange(latest, piece) == piece) return;
        const float* start = in_place_ ? input_.as<float>() + group_offset + offset : copy;
        if (!in_place_) copy = copy_pieces(run, group_offset + offset, copy);
        for (int64_t i = 0; i < run.pixels; ++i) pieces[i * per_row + piece] = start + i * step;
      });
      pieces += run.pixels * per_row;
      pixel += run.pixels;
    }
  }

  const Array& input_;
  Sliding sliding_;
  bool in_place_;
  int64_t span_;  // The taps in a piece.
  int64_t channels_;
  int64_t advance_;  // In a copy, the taps from one pixel to the next.
  std::vector<float> zeros_;
  Scratch<float> copies_;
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
  const bool in_place =
      input.has_float_lines(1) && (channels >= kFewestChannelsInPlace || sliding.taps() == 1);
  const int64_t span = !in_place && sliding.has_gapless_lines() ? sliding.size().back() : 1;
  const ProductShape shape{.groups = groups,
                           .rows = sliding.pixels(),
                           .columns = output.shape[1] / groups,
                           .piece_count = sliding.taps() / span,
                           .depth = element_count(Ints{span, channels}),
                           .column_axis = 1,
                           .side_by_side = true};
  return std::make_unique<Conv>(call, std::move(sliding), shape, std::move(factor), in_place);
}

}  // namespace

std::unique_ptr<Job> prepare_conv(Call& call) { return prepare_convolution(call, false); }

std::unique_ptr<Job> prepare_packed_conv(Call& call) { return prepare_convolution(call, true); }

}  // namespace kiln::cpu
