// This kernel runs a ReductionProgram: softmax, any normalization, and the elementwise work around it.
//
// A block takes a tile of groups. It makes one pass over them for each round of statistics that depends on
// the round before, and a last one that writes the results. A thread takes vectors of kWidth adjacent
// elements, kSteps of them in each iteration of a pass. With kResident there is one iteration, so the
// operands stay in registers and memory is read once.
//
// Threads are laid over a tile in one of two ways:
// - By rows, where a vector lies along a reduced axis, as in LayerNorm. Each group is shared by kMembers
//   adjacent threads.
// - By columns, where the innermost axis holds many groups of kSegment elements each, as for GroupNorm in
//   channels-last. kAcross adjacent threads cover the tile's columns, and kMembers such rows of threads share
//   its rows. A vector may then span several groups, so a thread keeps kSets sets of statistics, each for
//   kSetWidth of its elements.
//
// kSplit blocks may share a tile, taking its iterations in rotation. They exchange partial statistics through
// the shared memory of their cluster, or else through global memory with a launch for each pass. Partial
// results are always merged in the same order. Variances are merged as in Chan, Golub and LeVeque, "Updating
// formulae and a pairwise algorithm for computing sample variances" (1979).
//
// The tactic generates kind_of, pass_of, Operands, fetch_operands, evaluate and the index maps `locate`, over
// the kept axes, and `reduced`, over the vectors of a group.
#pragma once

#include "cuda/codegen/cluster.cuh"

enum { kSum, kMean, kMax, kMin, kVariance, kUniform };

// A tile has kGroups groups. Each has kSlots sets in one row of threads, and kEntries in the whole block.
constexpr int kGroups = kByColumns ? kAcross * kWidth / kSegment : kThreads / kMembers;
constexpr int kSlots = kByColumns ? kSegment / kSetWidth : 1, kEntries = kMembers * kSlots;

using Statistics = float[kSets][kStatistics];

struct Thread {
  explicit Thread(const Args& a) {
    rank = blockIdx.x % kSplit;
    tile = a.backwards ? a.tiles - 1 - blockIdx.x / kSplit : blockIdx.x / kSplit;
    member = kByColumns ? threadIdx.x / kAcross : threadIdx.x % kMembers;
    // A thread beyond the tensor repeats its last group, since it must still join the barriers.
    if constexpr (kByColumns) {
      const Index wanted = (tile % a.column_tiles * kAcross + threadIdx.x % kAcross) * kWidth;
      stores = wanted < a.columns;
      column = lesser<Index>(wanted, a.columns - kWidth);
      place = locate(a, tile / a.column_tiles);
    } else {
      const Index wanted = tile * kGroups + threadIdx.x / kMembers;
      stores = wanted < a.outer;
      column = 0;
      place = locate(a, lesser<Index>(wanted, a.outer - 1));
    }
  }

  // A block is a whole number of warps, which may leave some threads over.
  bool is_member() const { return !kByColumns || kThreads == kAcross * kMembers || member < kMembers; }
  int slot(int set) const { return threadIdx.x % kAcross * kSets + set; }
  int group(int set) const { return kByColumns ? slot(set) / kSlots : threadIdx.x / kMembers; }
  int entry(int set) const { return member * kSlots + (kByColumns ? slot(set) % kSlots : 0); }

  Index vector(Index iteration, int step) const { return (iteration * kSteps + step) * kMembers + member; }
  bool has(const Args& a, Index vector) const {
    return is_member() && (kWholeIterations || vector < a.vectors);
  }
  // A vector beyond the group repeats the last one, so that no load needs a predicate.
  Place<kTracks> offsets(const Args& a, Index vector) const {
    const bool is_inside = kWholeIterations && (!kByColumns || kThreads == kAcross * kMembers);
    Place<kTracks> along = reduced(a, is_inside ? vector : lesser<Index>(vector, a.vectors - 1));
#pragma unroll
    for (int track = 0; track < kTracks; ++track) along.at[track] += place.at[track] + column * a.step(track);
    return along;
  }

  Index tile, column;
  int rank, member;
  bool stores;
  Place<kTracks> place;
};

// The statistics of one pass over a part of a group. A variance holds the count, the mean and the sum of
// squared deviations, and any other kind one number.
template <int kPass>
struct Partial {
  static constexpr bool reduces(int k) { return pass_of(k) == kPass && kind_of(k) != kUniform; }

  Partial() {
#pragma unroll
    for (int k = 0; k < kStatistics; ++k) {
      of[k][0] = kind_of(k) == kMax ? -infinity() : kind_of(k) == kMin ? infinity() : 0;
      of[k][1] = of[k][2] = 0;
    }
  }

  // Calls visit(index, number) for each of its numbers, of which there are at most kFloats.
  template <class Visit>
  void for_each(Visit visit) {
    int index = 0;
#pragma unroll
    for (int k = 0; k < kStatistics; ++k) {
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        if (reduces(k) && (i == 0 || kind_of(k) == kVariance)) visit(index++, of[k][i]);
      }
    }
  }
  void write(float* to, int pitch) {
    for_each([&](int index, float number) { to[index * pitch] = number; });
  }
  static Partial read(const float* from, int pitch) {
    Partial partial;
    partial.for_each([&](int index, float& number) { number = from[index * pitch]; });
    return partial;
  }

  static float combined(int k, float x, float y) {
    return kind_of(k) == kMax ? scalar_max(x, y) : kind_of(k) == kMin ? scalar_min(x, y) : x + y;
  }

  void merge(const Partial& other) {
#pragma unroll
    for (int k = 0; k < kStatistics; ++k) {
      if (reduces(k) && kind_of(k) == kVariance) {
        const float count = of[k][0] + other.of[k][0], distance = other.of[k][1] - of[k][1];
        const float share = of[k][0] == 0 ? 1 : __fdividef(other.of[k][0], count);
        of[k][2] += other.of[k][2] + (distance * of[k][0]) * (distance * share);
        of[k][1] += distance * share;
        of[k][0] = count;
      } else if (reduces(k)) {
        of[k][0] = combined(k, of[k][0], other.of[k][0]);
      }
    }
  }

  // Gives the same total to each of kSubgroup adjacent threads of a warp.
  template <int kSubgroup>
  void merge_across_warp() {
#pragma unroll
    for (int distance = kSubgroup / 2; distance > 0; distance /= 2) {
      Partial other = *this;
      other.for_each([&](int, float& number) { number = __shfl_xor_sync(~0u, number, distance); });
      merge(other);
    }
    // Merging variances is not symmetric, so the threads' totals may differ in their last bits.
    if (kHasVariance && kSubgroup > 1)
      for_each([](int, float& number) { number = __shfl_sync(~0u, number, 0, kSubgroup); });
  }

  float of[kStatistics][3];
};

template <int kCount>
inline float* block_memory() {
  __shared__ float memory[kCount];
  return memory;
}

// Gives each set the total of its group over the block.
template <int kPass>
inline void merge_across_block(const Thread& thread, Partial<kPass> (&partials)[kSets]) {
  if constexpr (!kByColumns) {
    Partial<kPass>& partial = partials[0];
    partial.template merge_across_warp<lesser(kMembers, 32)>();
    if constexpr (kMembers > 32) {
      constexpr int kWarps = kThreads / 32, kWarpsOfGroup = kMembers / 32;
      float* of_warps = block_memory<kFloats * kWarps>();
      __syncthreads();
      if (threadIdx.x % 32 == 0) partial.write(of_warps + threadIdx.x / 32, kWarps);
      __syncthreads();
      partial =
          partial.read(of_warps + thread.group(0) * kWarpsOfGroup + threadIdx.x % kWarpsOfGroup, kWarps);
      partial.template merge_across_warp<kWarpsOfGroup>();
    }
  } else if constexpr (kEntries > 1) {
    // Each group's entries lie together, at an odd pitch that spreads the groups over the banks. A subgroup
    // of kSubgroup threads merges them, and puts the total behind them all.
    constexpr int kPitch = kEntries | 1, kPlane = kGroups * (kPitch + 1), kSubgroups = kThreads / kSubgroup;
    float *entries = block_memory<kFloats * kPlane>(), *totals = entries + kGroups * kPitch;
#pragma unroll
    for (int set = 0; set < kSets; ++set) {
      if (thread.is_member())
        partials[set].write(entries + thread.group(set) * kPitch + thread.entry(set), kPlane);
    }
    __syncthreads();
#pragma unroll
    for (int first = 0; first < kGroups; first += kSubgroups) {
      const int group = first + threadIdx.x / kSubgroup;
      Partial<kPass> total;
#pragma unroll 8
      for (int entry = threadIdx.x % kSubgroup; entry < kEntries; entry += kSubgroup)
        total.merge(total.read(entries + lesser(group, kGroups - 1) * kPitch + entry, kPlane));
      total.template merge_across_warp<kSubgroup>();
      if (group < kGroups && threadIdx.x % kSubgroup == 0) total.write(totals + group, kPlane);
    }
    __syncthreads();
#pragma unroll
    for (int set = 0; set < kSets; ++set)
      partials[set] = Partial<kPass>::read(totals + thread.group(set), kPlane);
  }
}

// Returns where the block `rank` of the thread's tile leaves its totals of a pass, as [kFloats][kGroups].
template <class Arguments>
inline float* totals_of_block(const Arguments& a, const Thread& thread, int pass, int rank) {
  if constexpr (kClustered) {
    __shared__ float totals[kPasses][kFloats * kGroups];
    return in_block(totals[pass], rank);
  } else {
    return a.totals.data + ((pass * a.tiles + thread.tile) * kSplit + rank) * (kFloats * kGroups);
  }
}

// Calls visit(operands, vector, is_first) for each of the thread's vectors, and for some beyond its group.
template <class Visit>
inline void for_each_vector(const Args& a, const Thread& thread, Operands (&x)[kSteps], Visit visit) {
  if constexpr (kResident) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Index vector = thread.vector(thread.rank, step);
      fetch_operands<kAtEachUse>(a, thread.offsets(a, vector), x[step]);
      visit(x[step], vector, step == 0);
    }
  } else {
#pragma unroll 1
    for (Index count = thread.rank; count < a.iterations; count += kSplit) {
      const Index iteration = a.backwards ? a.iterations - 1 - count : count;
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        fetch_operands<kAtEachUse>(a, thread.offsets(a, thread.vector(iteration, step)), x[step]);
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        visit(x[step], thread.vector(iteration, step), step == 0 && count == thread.rank);
    }
  }
}

// Until its last lines, a variance holds the sum and the sum of squares of the distances from the thread's
// first term, and then that term. Measuring from there avoids the cancellation in E[x^2] - E[x]^2.
template <int kPass>
inline void accumulate(const Args& a, const Thread& thread, Operands (&x)[kSteps], const Statistics& known,
                       Partial<kPass> (&partials)[kSets]) {
  float count = 0;
  for_each_vector(a, thread, x, [&](const Operands& operands, Index vector, bool is_first) {
    float terms[kWidth][kStatistics];
    evaluate<false>(a, operands, known, terms, {});
    const bool exists = thread.has(a, vector);
    if (exists) count += kSetWidth;
#pragma unroll
    for (int i = 0; i < kSets * kStatistics; ++i) {
      const int set = i / kStatistics, k = i % kStatistics, first = set * kSetWidth;
      if (!Partial<kPass>::reduces(k)) continue;
      float(&own)[3] = partials[set].of[k];
      float total = terms[first][k], squares = 0;
      if (kind_of(k) == kVariance) {
        if (is_first) own[2] = total;
        total -= own[2];
        squares = total * total;
      }
#pragma unroll
      for (int j = 1; j < kSetWidth; ++j) {
        const float term = kind_of(k) == kVariance ? terms[first + j][k] - own[2] : terms[first + j][k];
        total = Partial<kPass>::combined(k, total, term);
        squares += term * term;
      }
      if (exists) own[0] = Partial<kPass>::combined(k, own[0], total);
      if (exists && kind_of(k) == kVariance) own[1] += squares;
    }
  });
  const float inverse = count > 0 ? 1 / count : 0;
#pragma unroll
  for (int i = 0; i < kSets * kStatistics; ++i) {
    if (!Partial<kPass>::reduces(i % kStatistics) || kind_of(i % kStatistics) != kVariance) continue;
    float(&own)[3] = partials[i / kStatistics].of[i % kStatistics];
    const float shift = own[0] * inverse, squares = own[1] - own[0] * shift;
    own[0] = count;
    own[1] = own[2] + shift;
    own[2] = squares < 0 ? 0 : squares;
  }
}

template <int kPass>
inline void complete_statistics(const Args& a, const Operands& any, const Partial<kPass> (&totals)[kSets],
                                Statistics& known) {
#pragma unroll
  for (int k = 0; k < kStatistics; ++k) {
    if (pass_of(k) != kPass) continue;
    float terms[kWidth][kStatistics];
    evaluate<false>(a, any, known, terms, {});
#pragma unroll
    for (int set = 0; set < kSets; ++set) {
      const float total = totals[set].of[k][kind_of(k) == kVariance ? 2 : 0];
      known[set][k] = kind_of(k) == kUniform                           ? terms[set * kSetWidth][k]
                      : kind_of(k) == kMean || kind_of(k) == kVariance ? total / float(a.length)
                                                                       : total;
    }
  }
}

// With a launch for each pass, this one makes kOwnPass, and first merges the totals that the earlier ones
// left.
template <int kPass>
inline void run_from_pass(const Args& a, const Thread& thread, Operands (&x)[kSteps], Statistics& known) {
  constexpr bool kOneLaunch = kSplit == 1 || kClustered;
  if constexpr (kPass == kPasses) {
    // No block may end while another still reads its totals.
    if (kClustered) cluster_arrive();
    for_each_vector(a, thread, x, [&](const Operands& operands, Index vector, bool) {
      float terms[kWidth][kStatistics];
      if (thread.stores && thread.has(a, vector))
        evaluate<true>(a, operands, known, terms, thread.offsets(a, vector));
    });
    if (kClustered) cluster_wait();
  } else {
    Partial<kPass> partials[kSets];
    if constexpr (kOneLaunch || kPass == kOwnPass) {
      accumulate(a, thread, x, known, partials);
      merge_across_block(thread, partials);
      if constexpr (kSplit > 1) {
        float* totals = totals_of_block(a, thread, kPass, thread.rank);
#pragma unroll
        for (int set = 0; set < kSets; ++set) {
          if (thread.entry(set) == 0) partials[set].write(totals + thread.group(set), kGroups);
        }
      }
    }
    if constexpr (kOneLaunch || kPass < kOwnPass) {
      if constexpr (kSplit > 1) {
        if (kClustered) cluster_arrive(), cluster_wait();
#pragma unroll
        for (int set = 0; set < kSets; ++set) {
          partials[set] = {};
#pragma unroll 4
          for (int rank = thread.entry(set); rank < kSplit; rank += kEntries) {
            partials[set].merge(
                Partial<kPass>::read(totals_of_block(a, thread, kPass, rank) + thread.group(set), kGroups));
          }
        }
        merge_across_block(thread, partials);
      }
      complete_statistics(a, x[0], partials, known);
      run_from_pass<kPass + 1>(a, thread, x, known);
    }
  }
}

KILN_KERNEL(fused_reduce) {
  release_next_kernel();
  const Thread thread(a);
  Operands x[kSteps] = {};
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    fetch_operands<kBeforeWait>(a, thread.offsets(a, thread.vector(kResident ? thread.rank : 0, step)),
                                x[step]);
  await_previous_kernel();
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    fetch_operands<kOnce>(a, thread.offsets(a, thread.vector(kResident ? thread.rank : 0, step)), x[step]);
  Statistics known = {};
  run_from_pass<0>(a, thread, x, known);
}
