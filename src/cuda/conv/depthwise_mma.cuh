// This kernel computes a depthwise convolution, or one with groups of up to 8 channels, on tensor cores. It
// reads and writes NHWC. A filter row is a banded (Toeplitz) matrix from input pixels to output pixels, so
// that one mma.sync applies all of its taps:
//   M  counts 16 strips. A strip is a column of kRows quads, and a quad is 4 adjacent pixels of a row.
//   N  counts a pair of output channels in each pixel of a quad.
//   K  counts a pair of input channels in each pixel of one or two quads, which lie under those windows.
// A 7 x 7 window takes 21 quads of K, where a block-diagonal B would take 49. In A and in the accumulators,
// lane l holds pixel l % 4 of the strips l / 4 and l / 4 + 8. One 16-byte load of a pixel is therefore the
// lane's part of four MMAs, one for each pair of a vector of 8 channels, and nothing is transposed.
//
// A block's tile is kImages x kStripsDown x kStripsAcross = 16 strips, by one vector for each warp. The block
//   1. copies its filters, and the input patch with its halo, to shared memory,
//   2. loads each row of the patch once for each K step, and applies it to every output row that needs it,
//   3. applies the epilogue, and passes the results through shared memory so that they fill whole sectors.
// Each warp has a plane of shared memory, which holds [image][row][pixel] vectors and later its results.
// A vector of bytes takes half of its place there, and becomes halves as it is loaded.
#pragma once

#include "cuda/codegen/epilogue.cuh"
#include "cuda/codegen/mma.cuh"

using Stored = decltype(Args::x)::Element;
using Element = Choice<sizeof(Stored) - 1, half, Stored>;
using Results = Vector<decltype(Args::y)::Element, 8>;
using Pairs = Vector<u32, 4>;

constexpr int kVectors = kThreads / 32;
constexpr int kWindowHeight = Args{}.window(0), kWindowWidth = Args{}.window(1);
constexpr int kRowStride = Args{}.stride(0), kRowDilation = Args{}.dilation(0);
constexpr int kStride = Args{}.stride(1), kDilation = Args{}.dilation(1);
// The windows of a strip cover kRowSpan x kSpan input pixels.
constexpr int kRowSpan = (kRows - 1) * kRowStride + (kWindowHeight - 1) * kRowDilation + 1;
constexpr int kSpan = 3 * kStride + (kWindowWidth - 1) * kDilation + 1, kQuads = (kSpan + 3) / 4;
// A vector's filters are Pairs in the order [row][input pair of the group][tap][output channel of the pair].
// Each row ends with a tap of zeros, which stands for everything outside the band.
constexpr int kFilterPitch = 2 * (kWindowWidth + 1), kFilterSize = kWindowHeight * kGroupPairs * kFilterPitch;

struct Tile {
  Index image, top, left, channel;  // These are coordinates in the result.
};

inline Tile tile_at(const Args& a, UnsignedIndex index) {
  Tile tile;
  tile.channel = index % a.tiles_deep * (8 * kVectors), index /= a.tiles_deep;
  tile.left = index % a.tiles_across * (4 * kStripsAcross), index /= a.tiles_across;
  tile.top = index % a.tiles_down * (kRows * kStripsDown), index /= a.tiles_down;
  tile.image = index * kImages;
  return tile;
}

// A Strip holds the coordinates of a strip's first result within the tile.
struct Strip {
  int image, top, left;

  explicit Strip(u32 index)
      : image(index / kStripsAcross / kStripsDown),
        top(index / kStripsAcross % kStripsDown * kRows),
        left(index % kStripsAcross * 4) {}
};

// Returns a pixel's position in a row of the patch. Eight lanes load a quad of two adjacent strips at once.
// With stride 2 those quads would share their banks, so the quads of every other 8 pixels trade places.
inline int swizzled(int pixel) { return kStride == 2 ? pixel ^ (pixel >> 1 & 4) : pixel; }

// A thread keeps to one column of the patch as it moves down, so that a copy costs few instructions.
inline void copy_patch(const Args& a, const Tile& tile, u32 planes) {
  constexpr int kAcross = lesser(kPatchWidth, 32), kDown = 32 / kAcross;
  const int vector = threadIdx.x % kVectors, first_pixel = threadIdx.x / kVectors % kAcross,
            first_row = threadIdx.x / kVectors / kAcross;
  if (first_row >= kDown) return;
  const Index channel = tile.channel + 8 * vector, top = tile.top * kRowStride - a.pad(0) + first_row;
  const int channels = columns_present<8>(channel, a.columns);
#pragma unroll 1
  for (int pixel = first_pixel; pixel < kPatchWidth; pixel += kAcross) {
    const Index w = tile.left * kStride - a.pad(1) + pixel;
#pragma unroll
    for (int image = 0; image < kImages; ++image) {
      const bool exists = channels > 0 && tile.image + image < a.images && is_inside(w, a.x_size(1));
      const Stored* from = a.x.data + (lesser<Index>(tile.image + image, a.images - 1) * a.x_image_stride +
                                       top * a.x_stride(0) + w * a.x_stride(1) + channel);
      const u32 to = planes + vector * kPlaneBytes +
                     16 * ((image * kPatchHeight + first_row) * kPatchPitch + swizzled(pixel));
#pragma unroll
      for (int row = 0; row < kPatchHeight; row += kDown) {
        if (row + kDown > kPatchHeight && row + first_row >= kPatchHeight) break;
        copy_bytes<8 * sizeof(Stored)>(to + 16 * row * kPatchPitch, from + row * a.x_stride(0),
                                       exists && is_inside(top + row, a.x_size(0)));
      }
    }
  }
}

// Does what `mma` does, for a K of 8.
inline void mma_k8(float (&acc)[4], u32 upper, u32 lower, u32 right) {
#define KILN_MMA_K8(types)                                     \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." types            \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6},"                 \
      " {%0, %1, %2, %3};"                                     \
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3]) \
      : "r"(upper), "r"(lower), "r"(right))
  if constexpr (kIsSame<Element, half>) {
    KILN_MMA_K8("f16.f16");
  } else {
    KILN_MMA_K8("bf16.bf16");
  }
}

// An MMA needs a fragment in consecutive registers, and a load delivers one word each of four fragments, so
// the words must be moved. Left to itself, ptxas repeats those moves for every MMA that uses the fragment.
// Adding a zero that it does not know makes it move each word once.
inline Pairs load_fragment_words(const Args& a, const Pairs* from) {
  Pairs words = *from;
#pragma unroll
  for (int i = 0; i < 4; ++i) words.of[i] += u32(a.zero);
  return words;
}

// With the byte b + 128 as its mantissa, the half of exponent 10 is 1152 + b.
inline Pairs load_pixel_words(const Args& a, const Pairs* from) {
  if (sizeof(Stored) == 2) return load_fragment_words(a, from);
  const uint2 bytes = *(const uint2*)from;
  Pairs words;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const u32 biased =
        __byte_perm((i < 2 ? bytes.x : bytes.y) ^ 0x80808080, 0x64, i % 2 == 0 ? 0x4140 : 0x4342);
    asm("sub.f16x2 %0, %1, %2;" : "=r"(words.of[i]) : "r"(biased), "r"(0x64806480));
  }
  return words;
}

// Accumulates one K step: kCount quads of every input row, from `first_quad` on.
template <int kCount>
inline void accumulate_quads(const Args& a, int first_quad, const Pairs* plane, const Pairs* filters,
                             float (&acc)[kRows][4][4]) {
  const int lane = threadIdx.x % 32;
  const Pairs *pixels[kCount][2], *taps[kCount];
#pragma unroll
  for (int quad = 0; quad < kCount; ++quad) {
    // In B, lane l holds input pixel l % 4 for channel l / 4 % 2 of output pixel l / 8.
    const int pixel = 4 * (first_quad + quad) + lane % 4;
    const u32 distance = pixel - lane / 8 * kStride;
    const u32 tap =
        distance % kDilation == 0 ? lesser<u32>(distance / kDilation, kWindowWidth) : kWindowWidth;
    taps[quad] = filters + 2 * tap + lane / 4 % 2;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      // A pixel beyond the span has zero weights, but must be finite, so it reads the last one again.
      const Strip strip(lane / 4 + 8 * i);
      pixels[quad][i] = plane + (strip.image * kPatchHeight + strip.top * kRowStride) * kPatchPitch +
                        swizzled(strip.left * kStride + lesser(pixel, kSpan - 1));
    }
  }

  Pairs right[kWindowHeight][kGroupPairs][kCount];
#pragma unroll
  for (int down = 0; down < kRowSpan; ++down) {
    Pairs left[kCount][2];
#pragma unroll
    for (int i = 0; i < 2 * kCount; ++i)
      left[i / 2][i % 2] = load_pixel_words(a, pixels[i / 2][i % 2] + down * kPatchPitch);
#pragma unroll
    for (int row = kRows - 1; row >= 0; --row) {
      const int reach = down - row * kRowStride, r = reach / kRowDilation;
      if (reach < 0 || reach % kRowDilation != 0 || r >= kWindowHeight) continue;
#pragma unroll
      for (int j = 0; j < kGroupPairs; ++j) {
        // The first output row is the first to need each filter row, which then stays in registers.
        Pairs(&b)[kCount] = right[r][j];
#pragma unroll
        for (int quad = 0; quad < kCount; ++quad) {
          const Pairs* from = taps[quad] + (r * kGroupPairs + j) * kFilterPitch;
          if (row == 0) b[quad] = kCount == 1 ? *from : load_fragment_words(a, from);
        }
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
          const int in = pair / kGroupPairs * kGroupPairs + j;
          if constexpr (kCount == 2) {
            const u32 words[4] = {left[0][0].of[in], left[0][1].of[in], left[1][0].of[in], left[1][1].of[in]};
            mma(Element{}, acc[row][pair], words, b[0].of[pair], b[1].of[pair]);
          } else {
            mma_k8(acc[row][pair], left[0][0].of[in], left[0][1].of[in], b[0].of[pair]);
          }
        }
      }
    }
  }
}

// Calls visit(row, i, gemm_row, count) for each result that `lane` accumulates: those in each row of its
// strips i = 0 and 1. `count` is the number of channels from `channel` on, or 0 for a pixel outside y.
template <class Visit>
inline void for_each_result(const Args& a, const Tile& tile, int lane, Index channel, Visit visit) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const Strip strip(lane / 4 + 8 * i);
    const Index image = tile.image + strip.image, top = tile.top + strip.top,
                w = tile.left + strip.left + lane % 4;
    const int count = image < a.images && w < a.y_size(1) ? columns_present<8>(channel, a.columns) : 0;
    const Index first = (lesser<Index>(image, a.images - 1) * a.y_size(0) + top) * a.y_size(1) + w;
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      visit(row, i, first + row * a.y_size(1), top + row < a.y_size(0) ? count : 0);
  }
}

KILN_KERNEL(depthwise_mma) {
  extern __shared__ __align__(128) char shared[];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  char* plane = shared + warp * kPlaneBytes;
  Pairs* filters = (Pairs*)(shared + kVectors * kPlaneBytes) + warp * kFilterSize;
  const Tile tile = tile_at(a, a.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  const Index channel = tile.channel + 8 * warp;

  release_next_kernel();
  for (int i = lane; i < kFilterSize; i += 32)
    copy_piece(shared_address(filters + i), (const Pairs*)a.weights.data + channel / 8 * kFilterSize + i,
               true, 16);
  const ColumnValues<8> constants = load_column_values<8>(a, channel);
  await_previous_kernel();
  copy_patch(a, tile, shared_address(shared));
  close_copy_group();
  await_copy_groups<0>();
  __syncthreads();

  float acc[kRows][4][4] = {};
  // A warp beyond the last channel has nothing to multiply. The zero keeps this branch even where there is no
  // such warp, because without it ptxas moves a long epilogue into the main loop, and then spills.
  if (channel + a.zero < a.columns) {
#pragma unroll 1
    for (int quad = 0; quad + 2 <= kQuads; quad += 2)
      accumulate_quads<2>(a, quad, (Pairs*)plane, filters, acc);
    if constexpr (kQuads % 2 != 0) accumulate_quads<1>(a, kQuads - 1, (Pairs*)plane, filters, acc);
  }

  __syncwarp();  // No other warp reads this plane, so the results may now replace the patch.
  for_each_result(a, tile, lane, channel, [&](int row, int i, Index gemm_row, int count) {
    float values[8];
#pragma unroll
    for (int c = 0; c < 8; ++c) values[c] = acc[row][c / 2][2 * i + c % 2];
    finish(a, gemm_row, channel, count, constants.of, nullptr, values);
    ((Results*)plane)[(2 * row + i) * 32 + lane] = narrow_vector<decltype(Args::y)::Element>(values);
  });
  __syncthreads();

  const int vector = threadIdx.x % kVectors, owner = threadIdx.x / kVectors;
  const Index column = tile.channel + 8 * vector;
  for_each_result(a, tile, owner, column, [&](int row, int i, Index gemm_row, int count) {
    const Results results = ((const Results*)(shared + vector * kPlaneBytes))[(2 * row + i) * 32 + owner];
    put(a.y, y_row(a, gemm_row).at[0] + column, 1, count, results);
  });
}
