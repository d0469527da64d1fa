// This kernel fuses a 1x1 convolution with the depthwise one after it, as in MobileNetV2's inverted residual
// block. The wide tensor between them stays in shared memory. The input (Element) and that tensor (Middle)
// may each be halves or bytes.
//
// A block computes 32 channels of a tile of kTileHeight x kTileWidth output pixels. First it computes the 1x1
// convolution with mma.sync for the patch of pixels under that tile, 16 pixels for each warp and pass. Then
// its threads take register tiles of the depthwise convolution (see depthwise_block.cuh). The patch is not
// swizzled: the tactic pads kPatchPitch against bank conflicts.
#pragma once

#include "cuda/codegen/epilogue.cuh"
#include "cuda/codegen/mma.cuh"
#include "cuda/conv/depthwise_block.cuh"

constexpr int kChunk = 32, kPixelBytes = sizeof(Middle) * kChunk;
constexpr int kPerLane = 8 / sizeof(Element), kStepChannels = 4 * kPerLane;
constexpr int kPatchPixels = kPatchHeight * kPatchWidth;
constexpr int kPixelsPerPass = kThreads / 32 * 16,
              kPasses = (kPatchPixels + kPixelsPerPass - 1) / kPixelsPerPass;

struct Tile {
  Index image, p, q, first_channel;
};

inline Tile tile_at(const Args& a, UnsignedIndex index) {
  const UnsignedIndex tile = index / a.chunks;
  return {Index(tile / a.tiles_across / a.tiles_down),
          Index(tile / a.tiles_across % a.tiles_down * kTileHeight),
          Index(tile % a.tiles_across * kTileWidth), Index(index % a.chunks * kChunk)};
}

// A PatchPixel is the thread's upper or lower row among the 16 pixels that its warp takes in a pass.
struct PatchPixel {
  u32 index;
  Index h, w;

  PatchPixel(const Args& a, const Tile& tile, int pass, int lower)
      : index(pass * kPixelsPerPass + threadIdx.x / 32 * 16 + lower * 8 + threadIdx.x % 32 / 4),
        h(tile.p * a.stride(0) - a.pad(0) + index / kPatchWidth),
        w(tile.q * a.stride(1) - a.pad(1) + index % kPatchWidth) {}

  bool is_in_image(const Args& a) const {
    return index < kPatchPixels && is_inside(h, a.x_size(0)) && is_inside(w, a.x_size(1));
  }
};

// Computes the 1x1 convolution into the patch. The weights are permuted so that a lane loads 8 adjacent bytes
// of the input out of every 32 straight from global memory, and accumulates 8 adjacent output channels.
inline void expand(const Args& a, const Tile& tile, char* patch) {
  const int lane = threadIdx.x % 32;
  uint4 weights[kSteps][2];
#pragma unroll
  for (int i = 0; i < 2 * kSteps; ++i) {
    weights[i / 2][i % 2] =
        ((const uint4*)a.first_weights.data)[(tile.first_channel / kChunk * 2 * kSteps + i) * 32 + lane];
  }
  const ColumnValues<8> constants = load_column_values<8>(a, tile.first_channel + lane % 4 * 8);
  await_previous_kernel();

  uint2 inputs[kPasses][2][kSteps] = {};
#pragma unroll
  for (int i = 0; i < 2 * kPasses; ++i) {
    const PatchPixel pixel(a, tile, i / 2, i % 2);
    const Element* from = a.x.data + (tile.image * a.x_image_stride + pixel.h * a.x_stride(0) +
                                      pixel.w * a.x_stride(1) + lane % 4 * kPerLane);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (pixel.is_in_image(a) && kStepChannels * step + lane % 4 * kPerLane < kChannels)
        inputs[i / 2][i % 2][step] = *(const uint2*)(from + kStepChannels * step);
    }
  }
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    if (pass * kPixelsPerPass + threadIdx.x / 32 * 16 >= kPatchPixels) break;
    Accumulator acc[4][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      const uint2 upper = inputs[pass][0][i / 2], lower = inputs[pass][1][i / 2];
      const uint4 right = weights[i / 2][i % 2];
      mma(Element(), acc[i % 2 * 2], {upper.x, lower.x, upper.y, lower.y}, right.x, right.y);
      mma(Element(), acc[i % 2 * 2 + 1], {upper.x, lower.x, upper.y, lower.y}, right.z, right.w);
    }
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const PatchPixel pixel(a, tile, pass, lower);
      float vector[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) vector[i] = acc[i / 2][2 * lower + i % 2];
      finish(a, 0, 0, 0, constants.of, nullptr, vector);
      using Word = WordOf<8 * sizeof(Middle)>::Type;
      const Vector<Middle, 8> stored = narrow_vector<Middle>(vector);
      Word* to =
          (Word*)(patch + pixel.index / kPatchWidth * kPatchPitch + pixel.index % kPatchWidth * kPixelBytes) +
          lane % 4;
      // The depthwise convolution's padding must be zero, not the first epilogue's result for zero.
      if (pixel.index < kPatchPixels) *to = pixel.is_in_image(a) ? *(const Word*)stored.of : Word{};
    }
  }
}

KILN_KERNEL(expand_depthwise) {
  extern __shared__ __align__(16) char patch[];
  constexpr int kVectors = kChunk / kWidth, kBlocksDown = kTileHeight / kRows;
  const Tile tile = tile_at(a, a.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  release_next_kernel();
  expand(a, tile, patch);
  __syncthreads();

  const int vector = threadIdx.x % kVectors;
  const Index channel = tile.first_channel + vector * kWidth;
  if (channel >= a.columns) return;
  float constants[kNextColumnOperands + 1][kWidth];
#pragma unroll
  for (int i = 0; i < kNextColumnOperands; ++i)
    load(next_column_operand(a, i), channel, 1, kWidth, constants[i]);
#pragma unroll 1
  for (u32 block = threadIdx.x / kVectors; block < kBlocksDown * (kTileWidth / kPixels);
       block += kThreads / kVectors) {
    const int down = block % kBlocksDown * kRows, across = block / kBlocksDown * kPixels;
    const char* corner = patch + down * a.stride(0) * kPatchPitch + across * kStride * kPixelBytes +
                         vector * kWidth * sizeof(Middle);
    float acc[kRows][kPixels][kWidth] = {};
    accumulate_block(a, channel, acc, [&](int h, int w) {
      using Word = WordOf<kWidth * sizeof(Middle)>::Type;
      Vector<Middle, kWidth> input;
      *(Word*)input.of = *(const Word*)(corner + h * kPatchPitch + w * kPixelBytes);
      return input;
    });
    const Index p = tile.p + down, q = tile.q + across;
    store_block(
        a, tile.image * a.y_image_stride + p * a.y_row_stride + q * a.y_pixel_stride + channel, p, q, kWidth,
        acc, [&](int row, int pixel, int) { next_finish(a, 0, 0, 0, constants, nullptr, acc[row][pixel]); });
  }
}
