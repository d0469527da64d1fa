// This file computes the whole rows of A that gemv.cuh holds in shared memory. A is the first result of a
// program that may take statistics of each row, as a normalization does. Every block computes it for itself,
// which for a few rows costs less than a kernel of its own.
//
// A thread takes the same vectors of 8 positions in every row. The tactic generates RowOperands, fetch_early,
// fetch_late, RowValues, evaluate and store_others.
#pragma once

#include "cuda/gemv/gemv_tile.cuh"

constexpr int kRowVectors = kChunks * kChunkSize / 8;
constexpr int kOwnVectors = (kRowVectors + kThreads - 1) / kThreads;
// If the operands do not stay in registers, each statistic reads them again.
constexpr bool kHoldsOperands = kRows * kOwnVectors <= 8;

constexpr bool is_mean(int statistic) { return kMeans >> statistic & 1; }
constexpr bool is_uniform(int statistic) { return kUniforms >> statistic & 1; }

struct Prologue {
  RowOperands operands[kRows][kOwnVectors];
  float known[kRows][kStatistics + 1] = {};

  static int position(int vector) { return (vector * kThreads + threadIdx.x) * 8; }
  static int count(int vector) {
    if (kK % (8 * kThreads) == 0) return 8;
    return kK % 8 == 0 ? (position(vector) < kK ? 8 : 0) : lesser(kK - position(vector), 8);
  }

  // Constants come from DRAM, so they are loaded while the previous kernel still runs.
  explicit Prologue(const Args& a) {
#pragma unroll
    for (int vector = 0; vector < kOwnVectors; ++vector) {
      fetch_early(a, position(vector), count(vector), operands[0][vector]);
#pragma unroll
      for (int row = 1; row < kRows; ++row) operands[row][vector] = operands[0][vector];
    }
  }

  void fetch(const Args& a, const BlockRows& rows, int row, int vector) {
    fetch_late(a, rows.at(a, row), position(vector), count(vector), operands[row][vector]);
  }

  void reduce(const Args& a, const BlockRows& rows, int statistic, float (*of_warps)[kWarps]) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float sum = 0;
#pragma unroll
      for (int vector = 0; vector < kOwnVectors; ++vector) {
        if (!kHoldsOperands) fetch(a, rows, row, vector);
        const RowValues values = evaluate(operands[row][vector], known[row]);
#pragma unroll
        for (int i = 0; i < 8; ++i) sum += i < count(vector) ? values.terms[statistic][i] : 0;
      }
#pragma unroll
      for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
      if (lane_index() == 0) of_warps[row][threadIdx.x / 32] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) sum += of_warps[row][warp];
      known[row][statistic] = is_mean(statistic) ? sum * (1.0f / kK) : sum;
    }
  }

  // Fills x, with zeros beyond K. Only one of the blocks that share these rows `stores_others`.
  void run(const Args& a, const BlockRows& rows, bool stores_others, Element* x, float* statistics) {
#pragma unroll
    for (int i = 0; kHoldsOperands && i < kRows * kOwnVectors; ++i)
      fetch(a, rows, i / kOwnVectors, i % kOwnVectors);
#pragma unroll
    for (int k = 0; k < kStatistics; ++k) {
      if (!is_uniform(k)) reduce(a, rows, k, (float(*)[kWarps])statistics + k * kRows);
#pragma unroll
      for (int row = 0; is_uniform(k) && row < kRows; ++row)
        known[row][k] = evaluate(RowOperands(), known[row]).terms[k][0];
    }
#pragma unroll
    for (int i = 0; i < kRows * kOwnVectors; ++i) {
      const int row = i / kOwnVectors, vector = i % kOwnVectors;
      if (!kHoldsOperands) fetch(a, rows, row, vector);
      RowValues values = evaluate(operands[row][vector], known[row]);
      if (stores_others && rows.has(a, row))
        store_others(a, rows.at(a, row), position(vector), count(vector), values);
#pragma unroll
      for (int j = 0; j < 8; ++j) values.result0[j] = j < count(vector) ? values.result0[j] : 0;
      if (position(vector) < 8 * kRowVectors)
        *(Vector<Element, 8>*)(x + row * kXPitch + position(vector)) = narrow_vector<Element>(values.result0);
    }
    __syncthreads();
  }
};
