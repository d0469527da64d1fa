// This file wraps the barrier and the distributed shared memory of a cluster of blocks. Before Hopper, where
// no kernel has clusters, the functions do nothing.
#pragma once

inline void cluster_arrive() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
}

inline void cluster_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
#endif
}

// Returns where the cluster's block `rank` has the variable that this block has at `address`.
template <class T>
inline T* in_block(T* address, int rank) {
#if __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(rank));
#endif
  return address;
}
