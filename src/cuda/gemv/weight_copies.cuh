// This file copies weights to shared memory: with TMA if kUsesTma, and otherwise with cp.async or, before
// Ampere, through registers.
#pragma once

#include "cuda/codegen/hopper.cuh"

inline int lane_index() { return threadIdx.x % 32; }

// Starts to copy 16 bytes to shared memory, or zeros unless the source `exists`.
inline void copy_vector(char* to, const void* from, bool exists = true) {
  if constexpr (kHasAsyncCopies) {
    copy_piece(shared_address(to), from, exists, 16);
  } else {
    *(uint4*)to = exists ? __ldg((const uint4*)from) : uint4{};
  }
}

// Weights that are read only once (kEvicts) should leave L2 before the activations and the code do.
inline u64 streaming_policy() {
  u64 policy;
  if (kEvicts)
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// Starts to copy a multiple of 16 bytes, at most kMostBytes. With TMA one lane calls it, and otherwise the
// whole warp.
template <int kMostBytes>
inline void stream_bytes(char* to, const unsigned char* from, int bytes, Barrier done) {
  if constexpr (kUsesTma) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
        "[%3], %4;" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(done.address), "l"(streaming_policy())
        : "memory");
  } else {
#pragma unroll
    for (int first = 0; first < kMostBytes; first += 32 * 16) {
      const int at = first + lane_index() * 16;
      if (at < bytes) copy_vector(to + at, from + at);
    }
  }
}

inline void stream_box(char* to, const TensorMap& map, int column, int row, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], "
      "[%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(done.address), "l"(streaming_policy())
      : "memory");
}
