// A convolution in which each output channel reads one input channel. A thread computes kWidth channels of
// kPixels neighbours in a row, so that it loads each input once per row of the window.
// Tracks: y, x's image, the channel, the result's row at its first pixel, and that pixel's two coordinates.
#pragma once

#include "cuda/kernels/epilogue.cuh"

constexpr int kWindowWidth = Args{}.window(1), kStride = Args{}.stride(1), kDilation = Args{}.dilation(1);
constexpr int kSpan = (kPixels - 1) * kStride + (kWindowWidth - 1) * kDilation + 1;

KILN_KERNEL(depthwise) {
  release_next_kernel();
  await_previous_kernel();
  if (global_thread() >= a.runs) return;
  const auto place = locate(a, global_thread());
  const Index channel = place.at[2], first_q = place.at[5];
  const Index plane = place.at[1] + channel / kMultiplier * a.x_channel_stride;
  const Index left = first_q * kStride - a.pad(1);
  float sums[kPixels][kWidth] = {};

#pragma unroll kUnroll
  for (int r = 0; r < a.window(0); ++r) {
    const Index h = place.at[4] * a.stride(0) + r * a.dilation(0) - a.pad(0);
    Run<decltype(a.x)::Element, kWidth> runs[kSpan] = {};
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      if (is_inside(h, a.x_size(0)) && is_inside(left + i, a.x_size(1))) {
        const Index at = plane + h * a.x_stride(0) + (left + i) * a.x_stride(1);
        runs[i] = fetch<kWidth>(a.x, at, a.x_channel_stride, place.count);
      }
    }
#pragma unroll
    for (int s = 0; s < kWindowWidth; ++s) {
      float weights[kWidth];
      load(a.weights, (r * kWindowWidth + s) * a.weights_pitch + channel, 1, kWidth, weights);
#pragma unroll
      for (int pixel = 0; pixel < kPixels; ++pixel) {
        float values[kWidth];
        widen(runs[pixel * kStride + s * kDilation], values);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) sums[pixel][i] += values[i] * weights[i];
      }
    }
  }

  const ColumnValues<kWidth> constants = load_column_values<kWidth>(a, channel);
#pragma unroll
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    if (first_q + pixel >= a.y_width) break;
    finish(a, place.at[3] + pixel, channel, place.count, constants.of, nullptr, sums[pixel]);
    store(a.y, place.at[0] + pixel * a.y_pixel_stride, a.y_step, place.count, sums[pixel]);
  }
}
