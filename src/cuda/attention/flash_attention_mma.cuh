// This kernel is flash attention on mma.sync, for 16-bit operands with aligned rows. attention_block.cuh
// describes the algorithm. A block takes one work item, and each warp takes kStack * 16 of its queries, whose
// scores and results stay in registers. With kHoldsQueries, so do their Q fragments.
//
// Shared memory holds the block's queries and a ring of kStages tiles of keys and values, which cp.async
// fills where the GPU has it. Rows are padded to kPitch or kValuePitch against bank conflicts, and not
// swizzled.
#pragma once

#include "cuda/attention/online_softmax.cuh"

// Works like load_matrices, but transposes each matrix.
inline void load_transposed_matrices(u32 address, u32 (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
}

inline void start_copy(u32 to, const void* from, bool exists) {
  if constexpr (kHasAsyncCopies) {
    copy_piece(to, from, exists, 16);
  } else {
    *(uint4*)__cvta_shared_to_generic(to) = exists ? *(const uint4*)from : uint4();
  }
}

// Starts copying `rows` rows of kLength elements. The rest of the tile becomes zeros.
template <int kHeight, int kLength, int kRowBytes = kPitch>
inline void start_rows(u32 tile, const Element* first, Index row_step, Index rows) {
  constexpr int kPieces = (kLength + 15) / 16 * 2;
#pragma unroll
  for (int done = 0; done < kHeight * kPieces; done += kThreads) {
    const u32 i = done + threadIdx.x;
    const int row = kThreads % kPieces ? i / kPieces : done / kPieces + threadIdx.x / kPieces;
    const int piece = (kThreads % kPieces ? i : threadIdx.x) % kPieces;
    const bool exists = row < rows && 8 * piece < kLength;
    if (done + kThreads <= kHeight * kPieces || row < kHeight)
      start_copy(tile + row * kRowBytes + 16 * piece, first + (exists ? row * row_step + 8 * piece : 0),
                 exists);
  }
}

// Tiles is the sequence of tiles that a block visits.
struct Tiles {
  const Args& a;
  const Head& head;
  u32 shared;
  KeyRange keys;
  int last = int((keys.end - keys.first - 1) / kKeys);

  Index first_key(int tile) const { return keys.first + Index(tile) * kKeys; }
  u32 stage(int tile) const {
    return shared + kBlockQueries * kPitch + tile % kStages * kKeys * (kPitch + kValuePitch);
  }

  // Every tile commits one cp.async group, even a tile beyond the last, so that counting groups counts tiles.
  void start(int tile) const {
    if (tile < last + !kFixedTiles) start_first<kKeys>(tile);
    if (kFixedTiles && tile == last) start_first<kLastKeys>(tile);
    close_copy_group();
  }

  template <int kCount>
  void start_first(int tile) const {
    const Index key = first_key(tile);
    start_rows<kCount, kSize>(stage(tile), a.k.data + head.k_at(a, key), a.k_stride(1), keys.end - key);
    start_rows<kCount, kColumns, kValuePitch>(stage(tile) + kKeys * kPitch, a.v.data + head.v_at(a, key),
                                              a.v_stride(1), keys.end - key);
  }
};

struct Warp : Rows {
  using Rows::Rows;
  u32 queries[kHeadSteps][kStack][4];

  void load_queries(u32 shared, int step) {
#pragma unroll
    for (int m = 0; m < kStack; ++m)
      load_matrices(matrices_at(shared, first_row + 16 * m, step), queries[step][m]);
  }

  template <int kCount, Cut kCut>
  void attend(const Tiles& tiles, int tile) {
    if (!has_queries() || (!kFixedTiles && tiles.first_key(tile) >= end_of_all)) return;
    const u32 stage = tiles.stage(tile);
    float scores[kStack][kCount / 8][4] = {};
#pragma unroll
    for (int i = 0; i < kCount / 16 * kHeadSteps; ++i) {
      const int j = i % (kCount / 16), step = i / (kCount / 16);
      if (!kHoldsQueries && j == 0) load_queries(tiles.shared, step);
      u32 keys[4];
      load_matrices(matrices_at(stage, 16 * j, step), keys);
#pragma unroll
      for (int m = 0; m < kStack; ++m) {
        mma(Element(), scores[m][2 * j], queries[step][m], keys[0], keys[2]);
        mma(Element(), scores[m][2 * j + 1], queries[step][m], keys[1], keys[3]);
      }
    }
    weigh<kCut>(scores, tiles.first_key(tile));
    rescale();
#pragma unroll
    for (int j = 0; j < kCount / 16; ++j) {
      u32 weights[kStack][4];
#pragma unroll
      for (int m = 0; m < kStack; ++m) pack_matrices(scores[m] + 2 * j, weights[m]);
#pragma unroll
      for (int step = 0; step < kValueSteps; ++step) {
        u32 values[4];
        load_transposed_matrices(matrices_at(stage + kKeys * kPitch, 16 * j, step, kValuePitch), values);
#pragma unroll
        for (int m = 0; m < kStack; ++m) {
          mma(Element(), results[m][2 * step], weights[m], values[0], values[1]);
          mma(Element(), results[m][2 * step + 1], weights[m], values[2], values[3]);
        }
      }
    }
  }
};

KILN_KERNEL(flash_attention_mma) {
  extern __shared__ __align__(16) char memory[];
  const u32 shared = shared_address(memory);
  release_next_kernel();
  const Head head(a, blockIdx.x);
  Warp warp(a, head);
  await_previous_kernel();

  start_rows<kBlockQueries, kSize>(shared, a.q.data + head.q_at(a, head.first_query), a.q_stride(1),
                                   a.queries - head.first_query);
  const Tiles tiles{a, head, shared, head.key_range(a)};
#pragma unroll
  for (int tile = 0; tile < kStages; ++tile) tiles.start(tile);
  warp.find_common_keys();
  await_copy_groups<kStages - 1>();
  __syncthreads();
#pragma unroll
  for (int step = 0; kHoldsQueries && step < kHeadSteps; ++step) warp.load_queries(shared, step);
  for (int tile = 0; tile < tiles.last + !kFixedTiles; ++tile) {
    warp.attend<kKeys, kInnerCut>(tiles, tile);
    if (!kFixedTiles && tile == tiles.last) break;
    // One barrier shows both that the next tile has arrived and that this tile's stage is free.
    await_copy_groups<kStages - lesser(kStages, 2)>();
    __syncthreads();
    tiles.start(tile + kStages);
  }
  if (kFixedTiles) warp.attend<kLastKeys, Cut::last_keys>(tiles, tiles.last);
  if (warp.has_queries()) warp.write(memory);
}
