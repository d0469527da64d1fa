// This file wraps the warp-level tensor-core instructions (mma.sync), and the copies that feed them:
// cp.async, ldmatrix and stmatrix.
#pragma once

inline u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Computes acc[16 x 8] += A[16 x 16] * B[16 x 8] for FP16 operands and FP32 accumulators. `left` is the A
// fragment, and the `right` words are the B fragment. Lane l holds the accumulators of columns 2 * (l % 4)
// and the next: first those in row l / 4, and then those in row l / 4 + 8.
inline void mma_halves(float (&acc)[4], const u32 (&left)[4], u32 right_low, u32 right_high) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
      " {%0, %1, %2, %3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high));
#else
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(left[2 * i]), "r"(left[2 * i + 1]), "r"(i == 0 ? right_low : right_high));
  }
#endif
}

#define KILN_MMA(form, bind)                                                                      \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : bind(acc[0]), bind(acc[1]), bind(acc[2]), bind(acc[3])                                    \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high))

// Does the same for 32 bytes of K in any operand type. Floats are multiplied as TF32.
template <class T, class Accumulator>
inline void mma(T, Accumulator (&acc)[4], const u32 (&left)[4], u32 right_low, u32 right_high) {
  if constexpr (kIsSame<T, half>) {
    mma_halves(acc, left, right_low, right_high);
  } else if constexpr (kIsSame<T, bfloat>) {
    KILN_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kIsSame<T, float>) {
    KILN_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  } else if constexpr (!kIsSame<T, signed char>) {
    KILN_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
  } else if constexpr (__CUDA_ARCH__ >= 800) {
    KILN_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+r"(acc[i % 2 * 2]), "+r"(acc[i % 2 * 2 + 1])
          : "r"(left[i]), "r"(i < 2 ? right_low : right_high));
    }
  }
}

// This is Volta's instruction. Each of a warp's four "quad pairs", which are lanes 4 q to 4 q + 3 and those
// 16 higher, computes its own acc[8 x 8] += A[8 x 4] * B[4 x 8] in FP16. Thread t of the eight gives row t of
// A and column t of B. Its accumulator v lies in row (t & 5) + (v & 2) and column (t & 2) + (v & 5).
inline void mma_quad_pairs(float (&acc)[8], const u32* left, const u32* right) {
  asm("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9},"
      " {%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3]), "+f"(acc[4]), "+f"(acc[5]), "+f"(acc[6]),
        "+f"(acc[7])
      : "r"(left[0]), "r"(left[1]), "r"(right[0]), "r"(right[1]));
}

// Without this qualifier, which came with CUDA 12.5, the instruction is slow on GPUs after Hopper.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1205
#define KILN_SPARSE "sp::ordered_metadata"
#else
#define KILN_SPARSE "sp"
#endif

#define KILN_SPARSE_MMA(form, bind)                                                                          \
  asm("mma." KILN_SPARSE ".sync.aligned." form                                                               \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"                   \
      : bind(acc[0]), bind(acc[1]), bind(acc[2]), bind(acc[3])                                               \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]), "r"(right[2]), \
        "r"(right[3]), "r"(metadata))

// Does what `mma` does, for 64 bytes of K and a 2:4 sparse A. `left` holds the half of A that was kept, and
// `metadata` says where in their groups those elements belong.
template <class T, class Accumulator>
inline void sparse_mma(T, Accumulator (&acc)[4], const u32 (&left)[4], const u32 (&right)[4], u32 metadata) {
  if constexpr (kIsSame<T, half>) {
    KILN_SPARSE_MMA("m16n8k32.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (kIsSame<T, bfloat>) {
    KILN_SPARSE_MMA("m16n8k32.row.col.f32.bf16.bf16.f32", "+f");
  } else if constexpr (kIsSame<T, fp8>) {
    KILN_SPARSE_MMA("m16n8k64.row.col.f32.e4m3.e4m3.f32", "+f");
  } else {
    KILN_SPARSE_MMA("m16n8k64.row.col.s32.s8.s8.s32", "+r");
  }
}

// Returns this lane's metadata for the two sparse instructions of a K step. `group` points at the metadata of
// the warp's 16 rows of A, as sparse_weights.h lays it out. With 16-bit elements, the instruction reads only
// the first two lanes of every four.
template <class T>
inline Vector<u32, 2> sparse_metadata(const char* group) {
  const u32 lane = threadIdx.x % 32;
  return ((const Vector<u32, 2>*)group)[sizeof(T) == 1 ? lane : lane / 4 * 2 + lane % 2];
}

// cp.async copies from global to shared memory without using registers. Copies are awaited in groups, oldest
// first.
constexpr bool kHasAsyncCopies = __CUDA_ARCH__ >= 800;

// Starts a copy that writes 16 bytes. If `exists`, the first `bytes` of them come from the source. The rest
// are zeros.
inline void copy_piece(u32 address, const void* source, bool exists, u32 bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(address), "l"(source),
               "r"(exists ? bytes : 0));
}

// Starts a copy of 8 or 16 bytes, which are all zeros unless the source `exists`.
template <int kBytes>
inline void copy_bytes(u32 address, const void* source, bool exists) {
  if (kBytes == 16) return copy_piece(address, source, exists, 16);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(address), "l"(source),
               "r"(exists ? 8 : 0));
}

inline void close_copy_group() {
  if constexpr (kHasAsyncCopies) asm volatile("cp.async.commit_group;");
}

template <int kLeftPending>
inline void await_copy_groups() {
  if constexpr (kHasAsyncCopies) asm volatile("cp.async.wait_group %0;" ::"n"(kLeftPending) : "memory");
}

// Loads four 8 x 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8.
inline void load_matrices(u32 address, u32 (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
}

inline void store_matrices(u32 address, const u32 (&words)[4]) {
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], {%0, %1, %2, %3};" ::"r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(address)
               : "memory");
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const u32 row = __shfl_sync(~0u, address, 8 * i + threadIdx.x % 32 / 4);
    asm volatile("st.shared.b32 [%0], %1;" ::"r"(row + threadIdx.x % 4 * 4), "r"(words[i]) : "memory");
  }
#endif
}

// Returns the elementwise maximum of two packed pairs of halves. A NaN on either side gives NaN.
inline u32 max_halves(u32 x, u32 y) {
#if __CUDA_ARCH__ >= 800
  u32 larger;
  asm("max.NaN.f16x2 %0, %1, %2;" : "=r"(larger) : "r"(x), "r"(y));
  return larger;
#else
  float left[2], right[2];
  unpack_halves(x, left);
  unpack_halves(y, right);
  return pack_halves(scalar_max(left[0], right[0]), scalar_max(left[1], right[1]));
#endif
}

// Does the same for bfloats. It is valid only from Ampere on.
inline u32 max_bfloats(u32 x, u32 y) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
#endif
  return x;
}
