// This kernel is attention for a few queries and many keys, as when a decoder makes a token. It follows
// Flash-Decoding (Dao et al., 2023): the keys are split, each part gets an online softmax of its own, and the
// parts are merged by their maxima.
//
// A work item is up to kRows queries of the heads that share one group of keys and values, so the cache is
// read once. They are the rows of an mma.sync tile. The item's kSplits blocks have kWarps warps each, which
// take tiles of 16 keys in turn. K and V go from global memory straight into fragments, 16 bytes at a time: a
// dot product may take its terms in any order, and the columns of the result are put back in order at the
// end.
//
// The warps' parts are merged in shared memory. The blocks' parts are merged in the shared memory of their
// cluster, or else by a second launch through a workspace. The order is fixed in each case.
#pragma once

#include "cuda/attention/key_spans.cuh"
#include "cuda/attention/row_statistics.cuh"
#include "cuda/codegen/cluster.cuh"
#include "cuda/codegen/mma.cuh"

// These mirror the tactic's Phase.
enum { kWhole, kInCluster, kToWorkspace, kFromWorkspace };

constexpr int kWarps = kThreads / 32, kTileKeys = 16, kKeysInTurn = kSplits * kWarps * kTileKeys;
constexpr int kHalves = (kRows + 7) / 8;  // A lane holds one row in each half of the tile.
constexpr int kKeyChunks = (kSize + 31) / 32, kValueChunks = (kValueSize + 63) / 64;
// A part holds a row's weighted values, its maximum and its sum of weights, padded to whole float4.
constexpr int kPart = kValueSize + 4, kQuads = kValueSize / 4;
constexpr int kPrefetchedTiles = 4;

struct Item {
  Index batch, group, first_row;

  Item(const Args& a, u32 index) {
    first_row = Index(index % u32(a.row_tiles)) * kRows;
    group = index / u32(a.row_tiles) % u32(a.heads / a.repeats);
    batch = index / u32(a.row_tiles) / u32(a.heads / a.repeats);
  }

  // A row beyond the last repeats it, and is not stored.
  Index clamped(const Args& a, int row) const {
    return lesser<Index>(first_row + row, a.queries * a.repeats - 1);
  }
  bool has(const Args& a, int row) const { return first_row + row < a.queries * a.repeats; }
  Index query(const Args& a, int row) const { return clamped(a, row) / a.repeats; }
  Index head(const Args& a, int row) const { return group * a.repeats + clamped(a, row) % a.repeats; }
  const Element* key(const Args& a, Index index) const {
    return a.k.data + batch * a.k_stride(0) + index * a.k_stride(1) + group * a.k_stride(2);
  }
  const Element* value(const Args& a, Index index) const {
    return a.v.data + batch * a.v_stride(0) + index * a.v_stride(1) + group * a.v_stride(2);
  }
};

using Piece = Vector<u32, 4>;

inline Piece piece_or_zeros(const Element* address, bool exists) {
  return exists ? *(const Piece*)address : Piece{};
}

inline u32 pack_weights(float low, float high) {
  return kIsSame<Element, half> ? pack_halves(low, high) : pack_bfloats(low, high);
}

struct Warp {
  const Args& a;
  const Item& item;
  const int row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
  Piece queries[2][kKeyChunks] = {};
  KeySpan spans[kHalves];
  float largest[kHalves], weight_sums[kHalves] = {};
  // results[c][j][2 * h + i] is column 64 * c + 16 * quarter + 8 * i + j of the row in half h.
  float results[kValueChunks][8][2 * kHalves] = {};

  Warp(const Args& a, const Item& item) : a(a), item(item) {
#pragma unroll
    for (int h = 0; h < kHalves; ++h) {
      const Index head = item.head(a, row + 8 * h), query = item.query(a, row + 8 * h);
      const Element* q = a.q.data + item.batch * a.q_stride(0) + query * a.q_stride(1) + head * a.q_stride(2);
#pragma unroll
      for (int c = 0; c < kKeyChunks; ++c)
        queries[h][c] = piece_or_zeros(q + 32 * c + 8 * quarter, 32 * c + 8 * quarter < kSize);
      spans[h] = visible_keys(a, item.batch, head, query);
      largest[h] = -infinity();
    }
  }

  bool sees_tile(Index first_key) const {
    bool sees = false;
#pragma unroll
    for (const KeySpan& span : spans) sees |= span.first < first_key + kTileKeys && span.end > first_key;
    return __any_sync(~0u, sees);
  }

  // Turns the half's scores into weights, and rescales its results to the new maximum.
  void weigh(float (&scores)[2][4], int h, Index first_key) {
    float top = largest[h];
#pragma unroll
    for (int n = 0; n < 2; ++n) {
      const Index key = first_key + 8 * n + 2 * quarter;
      float pair[2] = {scores[n][2 * h], scores[n][2 * h + 1]};
      if (kHasProgram && key + 2 > spans[h].adjusted) {
        adjust(a, item.batch, item.head(a, row + 8 * h), item.query(a, row + 8 * h), key,
               int(lesser<Index>(a.keys - key, 2)), pair);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        float& score = scores[n][2 * h + i];
        score = kHasProgram && key + i >= spans[h].adjusted ? pair[i] : score * scale();
        top = fmaxf(top, score = spans[h].has(key + i) ? score : -infinity());
      }
    }
    top = largest_across<4>(top);
    const float reference = reference_score(top), fade = __expf(largest[h] - reference);
    largest[h] = top;
    weight_sums[h] *= fade;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float& score = scores[i / 2][2 * h + i % 2];
      weight_sums[h] += score = __expf(score - reference);
    }
#pragma unroll
    for (int i = 0; i < 16 * kValueChunks; ++i) results[i / 16][i / 2 % 8][2 * h + i % 2] *= fade;
  }

  void attend(Index first_key) {
    Piece keys[2][kKeyChunks], values[4][kValueChunks];
#pragma unroll
    for (int i = 0; i < 2 * kKeyChunks; ++i) {
      const Index key = first_key + 8 * (i % 2) + row;
      const int column = 32 * (i / 2) + 8 * quarter;
      keys[i % 2][i / 2] = piece_or_zeros(item.key(a, key) + column, key < a.keys && column < kSize);
    }
#pragma unroll
    for (int i = 0; i < 4 * kValueChunks; ++i) {
      const Index key = first_key + 8 * (i / 2 % 2) + 2 * quarter + i % 2;
      const int column = 64 * (i / 4) + 8 * row;
      values[i % 4][i / 4] = piece_or_zeros(item.value(a, key) + column, key < a.keys && column < kValueSize);
    }
    float scores[2][4] = {};
#pragma unroll
    for (int i = 0; i < 4 * kKeyChunks; ++i) {
      const int n = i % 2, word = i / 2 % 2 * 2, c = i / 4;
      const u32 left[4] = {queries[0][c].of[word], queries[1][c].of[word], queries[0][c].of[word + 1],
                           queries[1][c].of[word + 1]};
      mma(Element(), scores[n], left, keys[n][c].of[word], keys[n][c].of[word + 1]);
    }
    u32 weights[4] = {};
#pragma unroll
    for (int h = 0; h < kHalves; ++h) {
      weigh(scores, h, first_key);
      weights[h] = pack_weights(scores[0][2 * h], scores[0][2 * h + 1]);
      weights[h + 2] = pack_weights(scores[1][2 * h], scores[1][2 * h + 1]);
    }
#pragma unroll
    for (int i = 0; i < 8 * kValueChunks; ++i) {
      const int c = i / 8, j = i % 8;
      const auto of_two_keys = [&](int first) {
        return __byte_perm(values[first][c].of[j / 2], values[first + 1][c].of[j / 2],
                           j % 2 ? 0x7632 : 0x5410);
      };
      float sums[4] = {};
#pragma unroll
      for (int k = 0; k < 2 * kHalves; ++k) sums[k] = results[c][j][k];
      mma(Element(), sums, weights, of_two_keys(0), of_two_keys(2));
#pragma unroll
      for (int k = 0; k < 2 * kHalves; ++k) results[c][j][k] = sums[k];
    }
  }

  // `parts` is [kRows][kWarps][kPart].
  void write(float* parts) const {
#pragma unroll
    for (int h = 0; h < kHalves; ++h) {
      const float sum = sum_across<4>(weight_sums[h]);
      if (row + 8 * h >= kRows) continue;
      float* part = parts + ((row + 8 * h) * kWarps + threadIdx.x / 32) * kPart;
#pragma unroll
      for (int i = 0; i < 4 * kValueChunks; ++i) {
        const int c = i / 4, j = i % 2 * 4, k = 2 * h + i / 2 % 2, column = 64 * c + 16 * quarter + i % 4 * 4;
        if (column < kValueSize) {
          *(float4*)(part + column) = {results[c][j][k], results[c][j + 1][k], results[c][j + 2][k],
                                       results[c][j + 3][k]};
        }
      }
      if (quarter == 0) *(float2*)(part + kValueSize) = {largest[h], sum};
    }
  }
};

// A Quad is four columns of a row's part.
struct Quad {
  float values[4] = {}, largest = -infinity(), weight_sum = 0;

  template <int kCount>
  static Quad merged(const float* parts, int column) {
    Quad quad;
#pragma unroll
    for (int i = 0; i < kCount; ++i) quad.largest = fmaxf(quad.largest, parts[i * kPart + kValueSize]);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float2 softmax = *(const float2*)(parts + i * kPart + kValueSize);
      const float4 values = *(const float4*)(parts + i * kPart + column);
      const float fade = __expf(softmax.x - reference_score(quad.largest));
      quad.weight_sum += fade * softmax.y;
#pragma unroll
      for (int j = 0; j < 4; ++j) quad.values[j] += fade * (&values.x)[j];
    }
    return quad;
  }

  void write_part(float* part, int column) const {
    *(float4*)(part + column) = {values[0], values[1], values[2], values[3]};
    if (column == 0) *(float2*)(part + kValueSize) = {largest, weight_sum};
  }

  void write_result(const Args& a, const Item& item, int row, int column) {
    if (!item.has(a, row)) return;
    const Index head = item.head(a, row), query = item.query(a, row);
    const bool is_zero = is_blank(a, item.batch, head, query, weight_sum);
#pragma unroll
    for (float& value : values) value = is_zero ? 0 : __fdividef(value, weight_sum);
    store(a.y,
          item.batch * a.y_stride(0) + query * a.y_stride(1) + head * a.y_stride(2) + column * a.y_stride(3),
          a.y_stride(3), 4, values);
  }
};

// A prefetch changes no value, so it may precede the wait. The cache then comes from DRAM while the kernels
// that compute the queries still run.
inline void prefetch_tiles(const Args& a, const Item& item, Index first_key) {
  const bool takes_values = threadIdx.x % 32 >= kTileKeys;
#pragma unroll
  for (int tile = 0; tile < kPrefetchedTiles; ++tile) {
    const Index key = first_key + tile * kKeysInTurn + threadIdx.x % kTileKeys;
    const Element* start = takes_values ? item.value(a, key) : item.key(a, key);
    for (int column = 0; key < a.keys && column < (takes_values ? kValueSize : kSize); column += 64)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(start + column));
  }
}

inline void attend_to_split(const Args& a, const Item& item, int split, float* warp_parts) {
  Index first_key = (threadIdx.x / 32 * kSplits + split) * kTileKeys;
  if (kHasFirstDiagonal) first_key += greater<Index>(a.first_diagonal, 0) / kTileKeys * kTileKeys;
  prefetch_tiles(a, item, first_key);
  await_previous_kernel();
  Warp warp(a, item);
  // The first tile is loaded whether it is visible or not, so that it need not wait for the margins.
  for (Index key = first_key; key < a.keys; key += kKeysInTurn) {
    if (key == first_key || warp.sees_tile(key)) warp.attend(key);
  }
  warp.write(warp_parts);
  __syncthreads();
}

// The template parameter keeps a.parts from being looked up in the phases that lack it.
template <class Arguments>
inline void run_phase(const Arguments& a, float* warp_parts) {
  if constexpr (kPhase == kFromWorkspace) {
    await_previous_kernel();
    const Index quad = global_thread(), row = quad / kQuads;
    const int column = quad % kQuads * 4;
    if (row >= a.all_rows) return;
    Quad::merged<kSplits>(a.parts.data + row * kSplits * kPart, column)
        .write_result(a, Item(a, row / kRows), row % kRows, column);
  } else {
    const Index index = blockIdx.x / kSplits;
    const int split = blockIdx.x % kSplits;
    const Item item(a, index);
    // In a cluster, block b merges the rows b, b + kSplits and so on.
    float* block_parts = warp_parts + kRows * kWarps * kPart;
    if (kPhase == kInCluster) cluster_arrive();
    attend_to_split(a, item, split, warp_parts);
    // A block's shared memory may be written only once it has started.
    if (kPhase == kInCluster) cluster_wait();
    for (int i = threadIdx.x; i < kRows * kQuads; i += kThreads) {
      const int row = i / kQuads, column = i % kQuads * 4;
      Quad quad = Quad::merged<kWarps>(warp_parts + row * kWarps * kPart, column);
      if constexpr (kPhase == kWhole) {
        quad.write_result(a, item, row, column);
      } else if constexpr (kPhase == kInCluster) {
        quad.write_part(in_block(block_parts + (row / kSplits * kSplits + split) * kPart, row % kSplits),
                        column);
      } else {
        quad.write_part(a.parts.data + ((index * kRows + row) * kSplits + split) * kPart, column);
      }
    }
    if (kPhase != kInCluster) return;
    cluster_arrive();
    cluster_wait();
    for (int i = threadIdx.x; i / kQuads * kSplits + split < kRows; i += kThreads) {
      const int first_row = i / kQuads * kSplits, column = i % kQuads * 4;
      Quad::merged<kSplits>(block_parts + first_row * kPart, column)
          .write_result(a, item, first_row + split, column);
    }
  }
}

KILN_KERNEL(flash_decoding) {
  extern __shared__ __align__(16) float memory[];
  release_next_kernel();
  run_phase(a, memory);
}
