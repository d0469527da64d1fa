#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>

namespace kiln::cpu {

// Where rows of sums go, and what happens to them on the way, in the order of the fields. Each operation is
// rounded by itself, and a null pointer leaves it out. A line has one value for each column.
struct Destination {
  const float* scale = nullptr;  // A line.
  const float* bias = nullptr;   // A line.

  // One of the two is added, the bytes as byte * residual_scale + residual_bias[column].
  const float* residual = nullptr;
  const int8_t* byte_residual = nullptr;
  int64_t residual_stride = 0;
  float residual_scale = 1;
  const float* residual_bias = nullptr;

  const float* slope = nullptr;  // A line, which multiplies what is negative.
  float lower = -std::numeric_limits<float>::infinity(), upper = std::numeric_limits<float>::infinity();

  // One of the two receives the results. For bytes, the bounds must fit a byte; NaN gives 0.
  float* data = nullptr;
  int8_t* bytes = nullptr;
  int64_t stride = 0;

  static Destination of_sums(float* sums, int64_t stride) { return {.data = sums, .stride = stride}; }

  Destination at(int64_t row, int64_t column) const {
    Destination moved = *this;
    for (const float** line : {&moved.scale, &moved.bias, &moved.residual_bias, &moved.slope}) {
      if (*line) *line += column;
    }
    if (residual) moved.residual += row * residual_stride + column;
    if (byte_residual) moved.byte_residual += row * residual_stride + column;
    if (data) moved.data += row * stride + column;
    if (bytes) moved.bytes += row * stride + column;
    return moved;
  }
};

// A *plain* destination has no scale and no bytes. Kernels apply those to their registers, and leave the
// others to FinishRoutine, which reads rows of sums that do not overlap the results.
using FinishRoutine = void (*)(const float* sums, int64_t stride, int64_t rows, int64_t columns,
                               const Destination& to);

}  // namespace kiln::cpu
