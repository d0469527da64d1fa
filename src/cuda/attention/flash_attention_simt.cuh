// This kernel is flash attention in FP32 on CUDA cores, for any types and strides. attention_block.cuh
// describes the algorithm. A block takes one work item in tiles of 32 keys, and each warp takes kRows of its
// queries. For the scores, a lane takes one key of the tile. For the results, it takes every 32nd column.
// A head that is longer than kChunk passes through shared memory in chunks of that length.
#pragma once

#include "cuda/attention/attention_block.cuh"

constexpr int kKeys = 32, kRows = kBlockQueries / (kThreads / 32);
constexpr int kLaneColumns = (kColumns + 31) / 32;

struct Tiles {
  float q[kBlockQueries][kChunk];
  float k[kKeys][kChunk + 4];  // The padding starts the lanes' rows in different banks.
  float v[kKeys][32 * kLaneColumns];
  float weights[kBlockQueries][kKeys];
};

// Copies `rows` rows of `length` elements, and fills the rest of the tile with zeros.
template <int kHeight, int kPitch, class Source>
inline void fill(float (&tile)[kHeight][kPitch], Source source, Index at, Index row_step, Index step,
                 Index rows, Index length) {
#pragma unroll 4
  for (int i = threadIdx.x; i < kHeight * kPitch; i += kThreads) {
    const int row = i / kPitch, column = i % kPitch;
    tile[row][column] =
        row < rows && column < length ? widen(source.data[at + row * row_step + column * step]) : 0;
  }
}

inline float add_dot(float sum, const float* x, const float (&y)[4]) {
  const float4 four = *(const float4*)x;
  return sum + four.x * y[0] + four.y * y[1] + four.z * y[2] + four.w * y[3];
}

inline int head_columns(const Head& head) { return lesser<int>(kColumns, kValueSize - head.first_column); }

struct Rows {
  const int first = threadIdx.x / 32 * kRows, lane = threadIdx.x % 32;
  float largest[kRows], weight_sums[kRows] = {}, results[kRows][kLaneColumns] = {};

  void add_products(const Tiles& tiles, float (&scores)[kRows][1]) const {
#pragma unroll 4
    for (int column = 0; column < kChunk; column += 4) {
      const auto four = *(const Vector<float, 4>*)&tiles.k[lane][column];
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        scores[r][0] = add_dot(scores[r][0], &tiles.q[first + r][column], four.of);
    }
  }

  void weigh(const Args& a, const Head& head, Index key, float (&scores)[kRows][1], Tiles& tiles) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Index query = Head::existing(a, head.first_query + first + r);
      const KeySpan span = head.keys_of(a, query);
      const float scaled = scores[r][0] * scale();
      adjust(a, head.batch, head.head, query, key, span.has(key) && key >= span.adjusted, scores[r]);
      const float score = !span.has(key) ? -infinity() : key < span.adjusted ? scaled : scores[r][0];
      const float before = largest[r];
      largest[r] = fmaxf(before, largest_across<32>(score));
      const float reference = reference_score(largest[r]);
      const float fade = scalar_exp(before - reference), weight = scalar_exp(score - reference);
      tiles.weights[first + r][lane] = weight;
      weight_sums[r] = weight_sums[r] * fade + weight;
#pragma unroll
      for (float& result : results[r]) result *= fade;
    }
  }

  void add_values(const Tiles& tiles) {
#pragma unroll 2
    for (int key = 0; key < kKeys; key += 4) {
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) {
        float four[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) four[i] = tiles.v[key + i][32 * c + lane];
#pragma unroll
        for (int r = 0; r < kRows; ++r)
          results[r][c] = add_dot(results[r][c], &tiles.weights[first + r][key], four);
      }
    }
  }

  void write(const Args& a, const Head& head) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Index query = head.first_query + first + r;
      const float sum = sum_across<32>(weight_sums[r]);
      const bool is_blank = head.is_blank(a, query, sum);
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) {
        const float result[1] = {is_blank ? 0 : results[r][c] / sum};
        const int column = 32 * c + lane;
        const bool exists = query < a.queries && column < head_columns(head);
        store(a.y, head.y_at(a, query) + column * a.y_stride(3), 0, exists, result);
      }
    }
  }
};

KILN_KERNEL(flash_attention_simt) {
  extern __shared__ __align__(16) char shared[];
  Tiles& tiles = *(Tiles*)shared;
  release_next_kernel();
  await_previous_kernel();
  const Head head(a, blockIdx.x);
  Rows rows;
#pragma unroll
  for (float& score : rows.largest) score = -infinity();
  const KeyRange keys = head.key_range(a);
  for (Index key = keys.first; key < keys.end; key += kKeys) {
    fill(tiles.v, a.v, head.v_at(a, key), a.v_stride(1), a.v_stride(3), a.keys - key, head_columns(head));
    float scores[kRows][1] = {};
#pragma unroll 1
    for (int done = 0; done < kSize; done += kChunk) {
      if (done > 0) __syncthreads();
      if (kSize > kChunk || key == keys.first) {
        fill(tiles.q, a.q, head.q_at(a, head.first_query) + done * a.q_stride(3), a.q_stride(1),
             a.q_stride(3), a.queries - head.first_query, kSize - done);
      }
      fill(tiles.k, a.k, head.k_at(a, key) + done * a.k_stride(3), a.k_stride(1), a.k_stride(3), a.keys - key,
           lesser(kSize - done, kChunk));
      __syncthreads();
      rows.add_products(tiles, scores);
    }
    rows.weigh(a, head, key + rows.lane, scores, tiles);
    __syncwarp();
    rows.add_values(tiles);
    __syncthreads();
  }
  rows.write(a, head);
}
