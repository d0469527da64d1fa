// Transforms sums of [point][square][pitch] into pixels, and applies the epilogue.
#pragma once

#include "cuda/kernels/epilogue.cuh"
#include "cuda/kernels/winograd.cuh"

KILN_KERNEL(winograd_output) {
  release_next_kernel();
  await_previous_kernel();
  const Square square = square_of_thread(a);
  const int count = columns_present<kRun>(square.channel, a.columns);
  if (square.index >= a.squares || count <= 0) return;

  float sums[kPoints * kPoints][kRun], halfway[kSide * kPoints][kRun];
#pragma unroll
  for (int i = 0; i < kPoints * kPoints; ++i)
    load(a.sums, (i * a.squares + square.index) * a.pitch + square.channel, 1, kRun, sums[i]);
#pragma unroll
  for (int i = 0; i < kPoints; ++i) transform<kSide, kPoints>(sums + i, halfway + i);

  const ColumnValues<kRun> constants = load_column_values<kRun>(a, square.channel);
#pragma unroll
  for (int i = 0; i < kSide; ++i) {
    float line[kSide][kRun];
    transform<kSide, 1>(halfway + i * kPoints, line);
#pragma unroll
    for (int j = 0; j < kSide; ++j) {
      if (square.top + i >= a.height || square.left + j >= a.width) continue;
      const Index row = (square.image * a.height + square.top + i) * a.width + square.left + j;
      finish(a, row, square.channel, count, constants.of, nullptr, line[j]);
      store_results(a, row, square.channel, count, line[j]);
    }
  }
}
