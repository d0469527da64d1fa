#pragma once

#include "frontend/graph_builder.h"
#include "import/detector/detector.h"

namespace kiln::detector {

// Maps each image of a batch to the frame, which is the model's input image. Images differ in size, so the
// mapping is computed at run time.
class Frames {
 public:
  // `sizes` is i32 [images, 2]: the height and width of each.
  Frames(frontend::Expr sizes, int64_t height, int64_t width, DetectorOptions::Fit fit);

  // Resamples u8 [images, rows, columns, 3], where each image lies at the top left, to f32 [images, height,
  // width, 3]. It interpolates as OpenCV's INTER_LINEAR does.
  frontend::Expr resample(frontend::Expr pixels, double border) const;

  // Converts boxes [images, count, 4] from fractions of the frame to pixels within the image.
  frontend::Expr to_image(frontend::Expr boxes) const;
  // Returns the frame's size in fractions of each image, for each coordinate of a box: [images, 1, 4].
  frontend::Expr image_fractions() const;

 private:
  // Both axes are handled at once, x and then y, since each separate result would be a step of the engine.
  int64_t height_, width_;
  frontend::Expr frame_;  // [2]
  frontend::Expr size_, fitted_,
      offset_;  // [images, 2]: each image's size, and its size and start in the frame.
};

}  // namespace kiln::detector
