// This kernel expands packed weights to a matrix of floats. Each thread decodes one word, and a warp reads
// two adjacent words of each of a panel's columns.
#pragma once

#include "cuda/gemv/packed_weights.cuh"

KILN_KERNEL(dequantize) {
  release_next_kernel();
  constexpr int kWordsPerBlock = kBlockSize / kPerWord, kWords = kBlocks * kWordsPerBlock;
  const UnsignedIndex index = global_thread();
  const int lane = index % kPanel, word = index / kPanel % kWords;
  const Index panel = index / kPanel / kWords, column = panel * kPanel + lane;
  const int count = lesser(kK - word * kPerWord, kPerWord);
  await_previous_kernel();
  if (column >= kColumns || count <= 0) return;

  const unsigned char* block = block_at(a.weights.data, panel, word / kWordsPerBlock);
  const float scale = widen(((const Scale*)block)[lane]);
  const u32 zero_point = kZeroPoint < 0 ? block[kScaleBytes + lane] : kZeroPoint;
  const u32 codes = ((const u32*)(block + kHeaderBytes))[word % kWordsPerBlock * kPanel + lane];
  float weights[kPerWord];
#pragma unroll
  for (int i = 0; i < kPerWord; ++i) weights[i] = decode(codes, i, zero_point) * scale;
  store(a.y, column * a.y_column_step + word * kPerWord * a.y_step, a.y_step, count, weights);
}
