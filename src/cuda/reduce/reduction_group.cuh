// A reduction group of kReductionGroup threads shares one vector of results, and each member takes every
// kReductionGroup-th element of the reduced axes. Adjacent threads belong to one group if kGroupIsAdjacent,
// and else to adjacent groups, so that their loads are coalesced either way.
#pragma once

constexpr int kGroupsInBlock = kThreads / kReductionGroup;

inline int group_member() {
  return kGroupIsAdjacent ? threadIdx.x % kReductionGroup : threadIdx.x / kGroupsInBlock;
}

inline Index group_vector() {
  return Index(blockIdx.x) * kGroupsInBlock +
         (kGroupIsAdjacent ? threadIdx.x / kReductionGroup : threadIdx.x % kGroupsInBlock);
}

// A group beyond the last vector repeats it, since it must still join the block's barriers. It stores
// nothing.
inline auto group_place(const Args& a) { return locate(a, lesser<Index>(group_vector(), a.vectors - 1)); }

// All of a kernel's combinations of one type share this array, since two would not fit for a large block.
template <class T>
inline auto& group_scratch() {
  __shared__ T shared[kWidth][kThreads];
  return shared;
}

// Combines the members' values in a fixed order, and gives the result to all of them.
template <class T, class Combine>
inline void combine_across_group(T (&values)[kWidth], Combine combine) {
  if constexpr (kReductionGroup > 1) {
    auto& shared = group_scratch<T>();
    constexpr int kStep = kGroupIsAdjacent ? 1 : kGroupsInBlock;
    const int member = group_member();
#pragma unroll
    for (int i = 0; i < kWidth; ++i) shared[i][threadIdx.x] = values[i];
    __syncthreads();
    for (int distance = kReductionGroup / 2; distance > 0; distance /= 2) {
      if (member < distance) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          shared[i][threadIdx.x] = values[i] = combine(values[i], shared[i][threadIdx.x + distance * kStep]);
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = shared[i][threadIdx.x - member * kStep];
    __syncthreads();
  }
}
