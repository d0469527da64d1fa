// This kernel computes max or average pooling. Each thread loops over the window for one vector of y. The
// tracks of `locate` are y's offset, x's offset without the spatial axes, and then the coordinate on each of
// the kAxes spatial axes.
#pragma once

#include "cuda/codegen/mma.cuh"

using Stored = decltype(Args::x)::Element;
using Pixel = Vector<Stored, kWidth>;

// A maximum is one of the stored values, so these types are compared a whole word at a time, without
// widening.
constexpr bool kComparesWords =
    !kAverage && sizeof(Pixel) >= 4 &&
    (kIsSame<Stored, signed char> ||
     (__CUDA_ARCH__ >= 800 && (kIsSame<Stored, half> || kIsSame<Stored, bfloat>)));

inline u32 larger_word(u32 x, u32 y) {
  if (sizeof(Stored) == 2) return kIsSame<Stored, half> ? max_halves(x, y) : max_bfloats(x, y);
  asm("vmax4.s32.s32.s32 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(0));
  return x;
}

KILN_KERNEL(pool) {
  release_next_kernel();
  await_previous_kernel();
  if (global_thread() >= a.vectors) return;
  const auto place = locate(a, global_thread());
  Value results[kWidth];
#pragma unroll
  for (Value& result : results) result = initial();
  const Pixel lowest = narrow_vector<Stored>(results);
  Pixel largest = lowest;
  int counted = 0;

#pragma unroll kUnroll
  for (int tap = 0; tap < kTaps; ++tap) {
    Index at = place.at[1];
    bool inside = true, inside_pads = true;
    int rest = tap;
#pragma unroll
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      const Index coordinate =
          place.at[2 + axis] * a.stride(axis) + rest % a.window(axis) * a.dilation(axis) - a.pad(axis);
      rest /= a.window(axis);
      inside &= is_inside(coordinate, a.x_size(axis));
      inside_pads &= coordinate < a.x_size(axis) + a.pad_after(axis);
      at += coordinate * a.x_stride(axis);
    }
    Pixel vector = kComparesWords ? lowest : Pixel{};
    if (inside) vector = fetch<kWidth>(a.x, at, a.x_step, place.count);
    if constexpr (kComparesWords) {
#pragma unroll
      for (int i = 0; i < sizeof(Pixel) / 4; ++i)
        ((u32*)largest.of)[i] = larger_word(((u32*)largest.of)[i], ((u32*)vector.of)[i]);
      continue;
    }
    Value values[kWidth];
    widen(vector, values);
    counted += kCountPads ? inside_pads : inside;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (kAverage) results[i] += values[i];
      if (!kAverage && inside) results[i] = scalar_max(results[i], values[i]);
    }
  }
  if (kComparesWords) widen(largest, results);
  if (kAverage && counted > 0) {
    // Multiplying by the reciprocal can be off in the last bit, so it is used only for results of 16 bits or
    // fewer.
    constexpr bool kIsNarrow = sizeof(*a.y.data) < 4;
    const Value share = Value(1) / Value(counted);
#pragma unroll
    for (Value& result : results) result = kIsNarrow ? result * share : result / Value(counted);
  }
  store(a.y, place.at[0], a.y_step, place.count, results);
}
