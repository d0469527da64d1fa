// This file gives every kernel its element types, their conversions, and vectorized loads and stores. A
// kernel's source consists of the type `Index`, this file, the code that its tactic generates (constants,
// `Args` and index maps), and then the kernel's own file.
#pragma once

#include "core/scalar/scalar_functions.h"

using namespace kiln;
using u32 = unsigned;
using u64 = unsigned long long;

#if __CUDA_ARCH__ < 700
#define __grid_constant__
#endif

#define KILN_KERNEL(name) \
  extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) name(const __grid_constant__ Args a)

struct alignas(64) TensorMap {
  char opaque[128];
};

// Allows the next kernel to start while this one still runs (programmatic dependent launch).
inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until the previous kernel has finished. Until this returns, a thread may touch no global memory but
// constants. Every kernel must call it, or the next kernel would not be ordered after the previous one.
inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

struct half {
  unsigned short bits;
};
struct bfloat {
  unsigned short bits;
};

struct fp8 {  // E4M3
  unsigned char bits;
};

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

template <int kIndex, class First, class... Rest>
struct ChoiceOf : ChoiceOf<kIndex - 1, Rest...> {};
template <class First, class... Rest>
struct ChoiceOf<0, First, Rest...> {
  using Type = First;
};
// This is the type at that index of the list. The others are not instantiated.
template <int kIndex, class... Types>
using Choice = typename ChoiceOf<kIndex, Types...>::Type;

inline float infinity() { return __uint_as_float(0x7F800000); }

template <class T>
inline T widen(T x) {
  return x;
}
inline float widen(half x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
inline float widen(bfloat x) { return __uint_as_float(u32(x.bits) << 16); }

inline float widen(fp8 x) {
  // Shifted into the fields of a half, the bits stand for 2^-8 of the value, since the exponent biases differ
  // by 8.
  const unsigned short bits = (x.bits & 0x80) << 8 | (x.bits & 0x7F) << 7;
  return (x.bits & 0x7F) == 0x7F ? __uint_as_float(0x7FC00000) : widen(half{bits}) * 256;
}

// Converts two floats to E4M3, saturating at 448.
inline unsigned short pack_fp8(float low, float high) {
  unsigned short packed = 0;
#if __CUDA_ARCH__ >= 890
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(packed) : "f"(low), "f"(high));
#else
  for (int i = 0; i < 2; ++i) {
    const float x = i == 0 ? low : high, size = fminf(fabsf(x), 448);
    const u32 bits = __float_as_uint(size);
    const u32 code =
        size < 0x1p-6f ? __float2int_rn(size * 512) : (bits + 0x7FFFF + (bits >> 20 & 1) >> 20) - 960;
    packed |= ((x != x ? 0x7F : code) | __float_as_uint(x) >> 24 & 0x80) << 8 * i;
  }
#endif
  return packed;
}

// Rounds a float to the nearest value of T. The conversion to i8 saturates, and turns NaN into 0.
template <class T, class Wide>
inline T narrow(Wide x) {
  if constexpr (kIsSame<T, half>) {
    half result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(float(x)));
    return result;
  } else if constexpr (kIsSame<T, bfloat>) {
    const u32 bits = __float_as_uint(x);
    return {static_cast<unsigned short>(x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (kIsSame<T, fp8>) {
    return {static_cast<unsigned char>(pack_fp8(x, 0))};
  } else if constexpr (kIsSame<T, signed char> && kIsSame<Wide, float>) {
    return max(-128, min(__float2int_rn(x), 127));
  } else {
    return x;
  }
}

inline u32 pack_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 packed;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(low), "f"(high));
  return packed;
#else
  return narrow<half>(low).bits | u32(narrow<half>(high).bits) << 16;
#endif
}

inline u32 pack_bfloats(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 packed;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(low), "f"(high));
  return packed;
#else
  return narrow<bfloat>(low).bits | u32(narrow<bfloat>(high).bits) << 16;
#endif
}

inline u32 pack_bytes(const float* four) {
  u32 packed = 0;
#if __CUDA_ARCH__ >= 720
  asm("{ .reg .b32 high; cvt.pack.sat.s8.s32.b32 high, %4, %3, 0; cvt.pack.sat.s8.s32.b32 %0, %2, %1, high; }"
      : "=r"(packed)
      : "r"(__float2int_rn(four[0])), "r"(__float2int_rn(four[1])), "r"(__float2int_rn(four[2])),
        "r"(__float2int_rn(four[3])));
#else
  for (int i = 0; i < 4; ++i) packed |= u32(narrow<signed char>(four[i]) & 0xFF) << 8 * i;
#endif
  return packed;
}

// The byte is sign-extended first, because a conversion from 32 bits is four times as fast as one from 8.
inline float unpack_byte(u32 packed, int index) {
  int extended;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(extended) : "r"(packed), "r"(0x8880 + 0x1111 * index));
  return float(extended);
}

inline void unpack_halves(u32 packed, float (&values)[2]) {
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(values[0]), "=f"(values[1])
      : "r"(packed));
}

// A Tensor points into global memory. Every vector that the kernel accesses starts on a multiple of kAlign
// elements. If kAlign is above 1, a vector's elements are also contiguous, so kAlign of them move in one
// access.
template <class T, int kAlign>
struct Tensor {
  using Element = T;
  T* data;
};

// clang-format off
template <int kBytes> struct WordOf { using Type = uint4; };
template <> struct WordOf<8> { using Type = uint2; };
template <> struct WordOf<4> { using Type = u32; };
template <> struct WordOf<2> { using Type = unsigned short; };
template <> struct WordOf<1> { using Type = unsigned char; };
// clang-format on

// A Vector holds V elements in registers, in their storage type.
template <class T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Vector {
  T of[V];
};

// Loads the V elements at offsets `at`, `at + step` and so on. Those from `count` on are not read, and become
// zero.
template <int V, class T, int kAlign>
inline Vector<T, V> fetch(Tensor<T, kAlign> tensor, Index at, Index step, int count) {
  constexpr int kPerWord = kAlign < V ? kAlign : V;
  using Word = typename WordOf<kPerWord * sizeof(T)>::Type;
  Vector<T, V> vector{};
  if (kPerWord > 1 && count >= V) {
#pragma unroll
    for (int i = 0; i < V; i += kPerWord) *(Word*)(vector.of + i) = *(const Word*)(tensor.data + at + i);
  } else {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (i < count) vector.of[i] = tensor.data[at + i * step];
    }
  }
  return vector;
}

// Stores the first `count` elements of a vector at offsets `at`, `at + step` and so on.
template <int V, class T, int kAlign>
inline void put(Tensor<T, kAlign> tensor, Index at, Index step, int count, const Vector<T, V>& vector) {
  constexpr int kPerWord = kAlign < V ? kAlign : V;
  using Word = typename WordOf<kPerWord * sizeof(T)>::Type;
  if (kPerWord > 1 && count >= V) {
#pragma unroll
    for (int i = 0; i < V; i += kPerWord) *(Word*)(tensor.data + at + i) = *(const Word*)(vector.of + i);
  } else {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (i < count) tensor.data[at + i * step] = vector.of[i];
    }
  }
}

template <int V, class T, class Wide>
inline void widen(const Vector<T, V>& vector, Wide (&values)[V]) {
#pragma unroll
  for (int i = 0; i < V; ++i) {
    if constexpr (kIsSame<T, signed char> && kIsSame<Wide, float> && V >= 4) {
      values[i] = unpack_byte(((const u32*)vector.of)[i / 4], i % 4);
    } else {
      values[i] = widen(vector.of[i]);
    }
  }
}

template <class T, int V, class Wide>
inline Vector<T, V> narrow_vector(const Wide (&values)[V]) {
  Vector<T, V> vector;
#pragma unroll
  for (int i = 0; i < V; ++i) {
    if constexpr (kIsSame<T, half> && V > 1) {
      if (i % 2 == 0) *(u32*)(vector.of + i) = pack_halves(values[i], values[i + 1]);
    } else if constexpr (kIsSame<T, bfloat> && V > 1) {
      if (i % 2 == 0) *(u32*)(vector.of + i) = pack_bfloats(values[i], values[i + 1]);
    } else if constexpr (kIsSame<T, fp8> && V > 1) {
      if (i % 2 == 0) *(unsigned short*)(vector.of + i) = pack_fp8(values[i], values[i + 1]);
    } else if constexpr (kIsSame<T, signed char> && kIsSame<Wide, float> && V >= 4) {
      if (i % 4 == 0) *(u32*)(vector.of + i) = pack_bytes(values + i);
    } else {
      vector.of[i] = narrow<T>(values[i]);
    }
  }
  return vector;
}

// `load` and `store` are `fetch` and `put` with a conversion between the storage type and the compute type.
template <int V, class T, int kAlign, class Wide>
inline void load(Tensor<T, kAlign> tensor, Index at, Index step, int count, Wide (&values)[V]) {
  widen(fetch<V>(tensor, at, step, count), values);
}

template <int V, class T, int kAlign, class Wide>
inline void store(Tensor<T, kAlign> tensor, Index at, Index step, int count, const Wide (&values)[V]) {
  put(tensor, at, step, count, narrow_vector<T>(values));
}

// A generated index map returns a Place, which holds an offset or a coordinate for each track (see
// index_map.h). For a thread map, `count` says how many elements of the thread's vector lie inside the
// tensor.
template <int kTracks>
struct Place {
  Index at[kTracks];
  int count;
};

template <class T>
inline constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

inline bool is_inside(Index coordinate, Index size) {
  return UnsignedIndex(coordinate) < UnsignedIndex(size);
}

inline Index global_thread() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

// These approximations serve results that are rounded to 16 bits or fewer anyway.
inline float coarse_exp(float x) { return __expf(x); }
inline float coarse_sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }
inline float coarse_tanh(float x) {
#if __CUDA_ARCH__ >= 750
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return tanhf(x);
#endif
}

// Approximates erf(x * factor) by the tanh of a fitted polynomial. The fit's absolute error is at most 4e-5,
// and its relative error at most 2.1e-4.
inline float coarse_erf(float x, float factor) {
  const float t = x * (factor / 3.5f), square = __saturatef(t * t);
  return coarse_tanh(t * (3.9485014f + square * (4.4624955f - 0.93835601f * square)));
}
inline float coarse_gate(float x, float f) { return fmaf(x, f, x); }  // x * (1 + f)

// By way of tanh, SiLU needs the slow special function unit once rather than twice.
inline float coarse_silu(float x) {
  return __CUDA_ARCH__ >= 750 ? coarse_gate(0.5f * x, coarse_tanh(0.5f * x)) : x * coarse_sigmoid(x);
}
