#include "import/detector/frames.h"

#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"

namespace kiln::detector {

using namespace frontend;

Frames::Frames(Expr sizes, int64_t height, int64_t width, DetectorOptions::Fit fit)
    : height_(height),
      width_(width),
      frame_(cast(sizes.builder().sizes({2}, {width, height}), DType::f32)),
      size_(maximum(cast(reverse(sizes, 1), DType::f32), 1)) {
  using Fit = DetectorOptions::Fit;
  Expr zoom = frame_ / size_;
  if (fit != Fit::stretch) zoom = reduce(zoom, fit == Fit::crop ? Reduction::max : Reduction::min, {1});
  fitted_ = maximum(round(size_ * zoom), 1);
  offset_ = floor((frame_ - fitted_) * 0.5);
}

Expr Frames::resample(Expr pixels, double border) const {
  GraphBuilder& builder = pixels.builder();
  // These are [images, axes, taps, places]. Outside the image, both taps have zero weight.
  const Expr size = unsqueeze(size_, {2, 3}), fitted = unsqueeze(fitted_, {2, 3});
  const Expr place = cast(iota(builder, std::max(height_, width_)), DType::f32) - unsqueeze(offset_, {2, 3});
  const Expr source = clip((place + 0.5) * (size / fitted) - 0.5, 0, size - 1);
  const Expr tap = floor(source) + builder.constant(Tensor::of_floats({2, 1}, {0, 1}));
  const Expr indices = cast(minimum(tap, size - 1), DType::i64);
  const Expr weights = where(less_equal(0, place) & less(place, fitted), 1 - abs(tap - source), 0);

  const auto across = [&](Expr both) { return slice(pick(both, 1, 0), 2, 0, width_); };
  const auto down = [&](Expr both) { return slice(pick(both, 1, 1), 2, 0, height_); };
  const Expr rows = unsqueeze(down(indices), {2, 4}), columns = unsqueeze(across(indices), {1, 3});
  const Expr row = positions(rows, 0) * size_value(builder, pixels.dim(1)) + rows;
  const Expr taps = gather(flatten(pixels, 0, 3), row * size_value(builder, pixels.dim(2)) + columns, 0);
  Expr image = builder.scalar(border, DType::f32);
  for (const int y : {0, 1}) {
    for (const int x : {0, 1}) {
      const Expr value = cast(pick(pick(taps, 1, y), 1, x), DType::f32) - border;
      image = image + value * unsqueeze(pick(down(weights), 1, y), {2, 3}) *
                          unsqueeze(pick(across(weights), 1, x), {1, 3});
    }
  }
  return image;
}

Expr Frames::to_image(Expr boxes) const {
  const auto per_corner = [](Expr value) { return unsqueeze(value, {1, 2}); };
  const Expr in_frame = split_axis(boxes, 2, {2, 2}) * frame_ - per_corner(offset_), size = per_corner(size_);
  return flatten(clip(in_frame * (size / per_corner(fitted_)), 0, size), 2, 4);
}

Expr Frames::image_fractions() const {
  const Expr fractions = unsqueeze(frame_ / fitted_, {1});
  return concat({fractions, fractions}, 2);
}

}  // namespace kiln::detector
