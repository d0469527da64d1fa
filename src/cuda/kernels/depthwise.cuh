// A convolution in which each output channel reads one input channel. A thread computes kWidth channels of a
// block of kRows x kPixels pixels, and loads each input under it once.
// Tracks: y, x's image, the channel, the result's row at the block's first pixel, and that pixel's
// coordinates.
#pragma once

#include "cuda/kernels/epilogue.cuh"

constexpr int kWindowWidth = Args{}.window(1), kStride = Args{}.stride(1), kDilation = Args{}.dilation(1);
constexpr int kSpan = (kPixels - 1) * kStride + (kWindowWidth - 1) * kDilation + 1;
constexpr int kRowSpan = (kRows - 1) * Args{}.stride(0) + (Args{}.window(0) - 1) * Args{}.dilation(0) + 1;

using Line = Run<decltype(Args::x)::Element, kWidth>[kSpan];

// Adds what one row of the window contributes to one row of pixels.
inline void add_window_row(const Args& a, const Line& line, int r, Index channel,
                           float (&sums)[kPixels][kWidth]) {
#pragma unroll
  for (int s = 0; s < kWindowWidth; ++s) {
    float weights[kWidth];
    load(a.weights, (r * kWindowWidth + s) * a.weights_pitch + channel, 1, kWidth, weights);
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      float values[kWidth];
      widen(line[pixel * kStride + s * kDilation], values);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[pixel][i] += values[i] * weights[i];
    }
  }
}

KILN_KERNEL(depthwise) {
  release_next_kernel();
  await_previous_kernel();
  if (global_thread() >= a.runs) return;
  const auto place = locate(a, global_thread());
  const Index channel = place.at[2], first_p = place.at[4], first_q = place.at[5];
  const Index top = first_p * a.stride(0) - a.pad(0), left = first_q * kStride - a.pad(1);
  auto corner = a.x;
  corner.data +=
      place.at[1] + channel / kMultiplier * a.x_channel_stride + top * a.x_stride(0) + left * a.x_stride(1);
  float sums[kRows][kPixels][kWidth] = {};

#pragma unroll kUnroll
  for (int down = 0; down < kRowSpan; down += kRows == 1 ? a.dilation(0) : 1) {
    Line line = {};
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      if (is_inside(top + down, a.x_size(0)) && is_inside(left + i, a.x_size(1))) {
        line[i] =
            fetch<kWidth>(corner, down * a.x_stride(0) + i * a.x_stride(1), a.x_channel_stride, place.count);
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int reach = down - row * a.stride(0);
      if (reach % a.dilation(0) == 0 && reach >= 0 && reach / a.dilation(0) < a.window(0)) {
        add_window_row(a, line, reach / a.dilation(0), channel, sums[row]);
      }
    }
  }

  const ColumnValues<kWidth> constants = load_column_values<kWidth>(a, channel);
  auto results = a.y;
  results.data += place.at[0];
#pragma unroll
  for (int i = 0; i < kRows * kPixels; ++i) {
    const int row = i / kPixels, pixel = i % kPixels;
    const bool exists =
        (kRowsDivide || first_p + row < a.y_height) && (kPixelsDivide || first_q + pixel < a.y_width);
    const int count = exists ? place.count : 0;
    finish(a, place.at[3] + row * a.y_width + pixel, channel, count, constants.of, nullptr, sums[row][pixel]);
    store(results, row * a.y_row_stride + pixel * a.y_pixel_stride, a.y_step, count, sums[row][pixel]);
  }
}
