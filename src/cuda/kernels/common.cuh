// Element types, and loads and stores of short runs of elements. Every kernel's source is: `Index`, this
// file, what its tactic generates (constants, `Args`, walks), and then the kernel's own file.
#pragma once

#include "core/scalar_functions.h"

using namespace kiln;
using u32 = unsigned;
using u64 = unsigned long long;

#define KILN_KERNEL(name) \
  extern "C" __global__ void __launch_bounds__(kThreads, kBlocksPerSm) name(const __grid_constant__ Args a)

struct alignas(64) TensorMap {
  char opaque[128];
};

// Lets the next kernel start up beside this one.
inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Until this returns, a thread may touch no memory but constants. Every kernel must call it, or the next one
// would not be ordered after the one before.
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

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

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

template <class T, class Wide>
inline T narrow(Wide x) {
  if constexpr (kIsSame<T, half>) {
    half result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(float(x)));
    return result;
  } else if constexpr (kIsSame<T, bfloat>) {
    const u32 bits = __float_as_uint(x);
    return {static_cast<unsigned short>(x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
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

inline void unpack_halves(u32 packed, float (&values)[2]) {
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(values[0]), "=f"(values[1])
      : "r"(packed));
}

// A tensor in global memory. Runs start on multiples of kAlign elements; above 1, they are adjacent too.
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

// V elements in registers, as they are stored.
template <class T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Run {
  T of[V];
};

// Reads elements at, at + step, ...; those from `count` on are zero.
template <int V, class T, int kAlign>
inline Run<T, V> fetch(Tensor<T, kAlign> tensor, Index at, Index step, int count) {
  constexpr int kPerWord = kAlign < V ? kAlign : V;
  using Word = typename WordOf<kPerWord * sizeof(T)>::Type;
  Run<T, V> run{};
  if (kPerWord > 1 && count >= V) {
#pragma unroll
    for (int i = 0; i < V; i += kPerWord) *(Word*)(run.of + i) = *(const Word*)(tensor.data + at + i);
  } else {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (i < count) run.of[i] = tensor.data[at + i * step];
    }
  }
  return run;
}

template <int V, class T, int kAlign>
inline void put(Tensor<T, kAlign> tensor, Index at, Index step, int count, const Run<T, V>& run) {
  constexpr int kPerWord = kAlign < V ? kAlign : V;
  using Word = typename WordOf<kPerWord * sizeof(T)>::Type;
  if (kPerWord > 1 && count >= V) {
#pragma unroll
    for (int i = 0; i < V; i += kPerWord) *(Word*)(tensor.data + at + i) = *(const Word*)(run.of + i);
  } else {
#pragma unroll
    for (int i = 0; i < V; ++i) {
      if (i < count) tensor.data[at + i * step] = run.of[i];
    }
  }
}

template <int V, class T, class Wide>
inline void widen(const Run<T, V>& run, Wide (&values)[V]) {
#pragma unroll
  for (int i = 0; i < V; ++i) values[i] = widen(run.of[i]);
}

template <int V, class T, int kAlign, class Wide>
inline void load(Tensor<T, kAlign> tensor, Index at, Index step, int count, Wide (&values)[V]) {
  widen(fetch<V>(tensor, at, step, count), values);
}

template <int V, class T, int kAlign, class Wide>
inline void store(Tensor<T, kAlign> tensor, Index at, Index step, int count, const Wide (&values)[V]) {
  Run<T, V> run;
  if constexpr (kIsSame<T, half> && V > 1 && kAlign > 1) {
#pragma unroll
    for (int i = 0; i < V; i += 2) *(u32*)(run.of + i) = pack_halves(values[i], values[i + 1]);
  } else {
#pragma unroll
    for (int i = 0; i < V; ++i) run.of[i] = narrow<T>(values[i]);
  }
  put(tensor, at, step, count, run);
}

// What a generated walk returns: an offset or a coordinate for each of its tracks. In a sweep, `count` is how
// many elements of the thread's run exist.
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

// For results that are rounded to 16 bits anyway.
inline float coarse_exp(float x) { return __expf(x); }
inline float coarse_sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }
