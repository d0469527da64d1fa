// The arithmetic of the PReLU plugin, which the CPU and the GPU share.
#pragma once

#include <kiln/plugin.h>

#include <cmath>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define PRELU_FUNCTION __device__ inline
#else
#define PRELU_FUNCTION inline
#endif

#ifdef __CUDACC__
using Half = __half;
#else
// An IEEE 754 binary16 number, which C++17 lacks.
class Half {
 public:
  explicit Half(float value) : bits_(std::signbit(value) ? 0x8000 : 0) {
    const float size = std::fabs(value);
    if (!(size < 65520)) {
      bits_ |= std::isnan(size) ? 0x7E00 : 0x7C00;
      return;
    }
    const int exponent = std::ilogb(std::fmax(size, 0x1p-14f));
    bits_ |= ((exponent + 14) << 10) + static_cast<int>(std::rint(std::ldexp(size, 10 - exponent)));
  }

  explicit operator float() const {
    const int exponent = bits_ >> 10 & 31, fraction = bits_ & 1023;
    const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                       : std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
    return bits_ & 0x8000 ? -size : size;
  }

 private:
  uint16_t bits_;
};
#endif

// One run. The tensor is [outer, channels, inner]; with its channels last, `outer` counts pixels, and `inner`
// is 1.
struct Job {
  const void* x;
  const float* slopes;
  void* y;
  kiln_dtype dtype;
  int64_t count;  // Of elements, with the gaps between pixels.
  int64_t channels, channels_with_gap, inner;
  bool shares_slope;
  float rescale;  // From the input's scale to the output's.
};

template <class T>
PRELU_FUNCTION T stored(float value) {
  return T(value);
}
template <>
PRELU_FUNCTION int8_t stored<int8_t>(float value) {
  return static_cast<int8_t>(fminf(fmaxf(rintf(value), -128), 127));
}

template <class T>
PRELU_FUNCTION void compute(const Job& job, int64_t i) {
  const int64_t channel = i / job.inner % job.channels_with_gap;
  if (channel >= job.channels) return;
  const float x = static_cast<float>(static_cast<const T*>(job.x)[i]) * job.rescale;
  static_cast<T*>(job.y)[i] = stored<T>(x > 0 ? x : x * job.slopes[job.shares_slope ? 0 : channel]);
}

// Returns null, or what went wrong.
const char* launch(const Job& job, void* stream);
