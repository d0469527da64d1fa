// This file has the ways in which a warp of multistage.cuh multiplies a stage of shared memory, one for each
// kind of instruction (an "atom" in CuTe), and the layout of that stage.
//
// In a stage, each row of A (x) and each column of B (the weights) is a "line" of kRowBytes of K, made of
// 16-byte "pieces".
#pragma once

#include "cuda/codegen/mma.cuh"

constexpr int kPieces = kRowBytes / 16, kPerPiece = 16 / sizeof(Element);

// Returns a piece's byte offset in its stage. The piece's index is XORed with the number of the 128-byte row
// of banks in which its line starts. With that swizzle, the same piece of eight consecutive lines covers all
// 32 banks, so ldmatrix reads it without a bank conflict.
inline constexpr u32 place_of(u32 line, u32 piece) {
  return line * kRowBytes + (piece ^ line * kRowBytes / 128 % kPieces) * 16;
}

// Returns lines + place_of(l + line, p + piece), given place = place_of(l, p), provided that neither addition
// carries. In this form, most of the swizzle folds into a constant.
template <class Address>
inline Address moved(Address lines, u32 place, int line, u32 piece) {
  return lines + (place ^ place_of(line, piece) % kRowBytes) + line * kRowBytes;
}

// A dense mma.sync gives a thread the accumulators of one pair out of every eight lines of B. The columns are
// permuted among the lines, so that those make up vectors of kSpan adjacent columns.
struct PairedColumns {
  static constexpr int kSpan = kVectorSize < 2 ? 2 : kVectorSize;

  static u32 lane() { return threadIdx.x % 32; }
  static int column_of_pair(u32 pair, int j) { return j / kSpan * 4 * kSpan + pair * kSpan + j % kSpan; }
  static constexpr int column_in(u32 line) {
    return line / (4 * kSpan) * 4 * kSpan + line / 2 % 4 * kSpan + line % (4 * kSpan) / 8 * 2 + line % 2;
  }
};

// MmaWarp multiplies on tensor cores. One mma.sync consumes two pieces of K, whatever the element type.
template <class T>
struct MmaWarp : PairedColumns {
  static constexpr int kRows = kWarpRows / 8, kColumns = kWarpColumns / 4;
  // The warp's tile is covered by kDown x kAcross instructions of 16 x 8.
  static constexpr int kDown = (kWarpRows + 15) / 16, kAcross = kWarpColumns / 8;
  static constexpr int kParts = kPieces / 2, kReadsAhead = 1;

  static int row(int i) { return 8 * i + lane() / 4; }
  static int column(int j) { return column_of_pair(lane() % 4, j); }

  struct Fragments {
    u32 left[kDown][4], right[kAcross / 2][4];

    template <int kCount>
    static void read(const char* lines, u32 place, int part, u32 (&words)[kCount][4]) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        load_matrices(moved(shared_address(lines), place, 16 * i, 2 * part), words[i]);
    }

    void read(const char* rows, const char* columns, int part) {
      read(rows, place_of(lane() % 16, lane() / 16), part, left);
      read(columns, place_of(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2), part, right);
    }
  };

  Accumulator acc[kDown][kAcross][4] = {};

  Accumulator accumulator(int i, int j) const { return acc[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  void multiply(Fragments& fragments) {
    if constexpr (kIsSame<T, float>) {
      round_to_tf32(fragments.left);
      if (!kWeightsAreRounded) round_to_tf32(fragments.right);
    }
#pragma unroll
    for (int n = 0; n < kAcross; ++n) {
      const u32* right = fragments.right[n / 2] + n % 2 * 2;
#pragma unroll
      for (int m = 0; m < kDown; ++m) mma(T(), acc[m][n], fragments.left[m], right[0], right[1]);
    }
  }

  // mma.sync would truncate the low mantissa bits, so the operands are rounded first.
  template <int kCount>
  static void round_to_tf32(u32 (&words)[kCount][4]) {
#pragma unroll
    for (int i = 0; i < 4 * kCount; ++i) {
      u32& word = words[i / 4][i % 4];
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    }
  }
};

// VoltaWarp multiplies halves by mma.sync.m8n8k4. Its quad pairs form a grid of 2 x 2, so one instruction
// covers 16 x 16. There is no ldmatrix, and none is needed: a thread's operands lie in one line of A and one
// of B, so it reads a whole piece of each, which serves two instructions. The quad pairs' lines are
// interleaved in fours. The eight lanes whose loads are served together then read within eight consecutive
// lines, which the swizzle keeps free of bank conflicts.
template <class T>
struct VoltaWarp : PairedColumns {
  static constexpr int kRows = kWarpRows / 8, kColumns = kWarpColumns / 4;
  static constexpr int kDown = (kWarpRows + 15) / 16, kAcross = kWarpColumns / 16;
  static constexpr int kParts = kPieces, kReadsAhead = 1;

  static u32 left_line() { return lane() % 8 + lane() / 16 * 8; }
  static u32 right_line() { return lane() % 4 + lane() / 8 * 4; }
  static int row(int i) { return i / 2 * 16 + i % 2 * 2 + (left_line() & ~2u); }
  static int column(int j) { return column_of_pair(right_line() / 2 % 4, j); }

  struct Fragments {
    Vector<u32, 4> left[kDown], right[kAcross];

    template <int kCount>
    static void read(const char* lines, u32 line, int part, Vector<u32, 4> (&pieces)[kCount]) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        (uint4&)pieces[i] = *(const uint4*)moved(lines, place_of(line, 0), 16 * i, part);
    }

    void read(const char* rows, const char* columns, int part) {
      read(rows, left_line(), part, left);
      read(columns, right_line(), part, right);
    }
  };

  float acc[kDown][kAcross][8] = {};

  float accumulator(int i, int j) const { return acc[i / 2][j / 4][j / 2 % 2 * 4 + i % 2 * 2 + j % 2]; }

  void multiply(const Fragments& fragments) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int i = 0; i < kDown * kAcross; ++i) {
        const int m = i % kDown, n = i / kDown;
        mma_quad_pairs(acc[m][n], fragments.left[m].of + word, fragments.right[n].of + word);
      }
    }
  }
};

// SparseWarp multiplies by 2:4 sparse weights with mma.sp. Only the instruction's A may be sparse, so the
// operands change places and it computes the transpose: 16 columns by 8 rows, over four pieces of K. The
// weights lie in the stage as sparse_weights.h packs them, in blocks of 16 columns, and in an order that
// gives each thread adjacent ones.
template <class T>
struct SparseWarp {
  static constexpr int kRows = kWarpRows / 4, kColumns = kWarpColumns / 8;
  static constexpr int kDown = (kWarpRows + 7) / 8, kAcross = kWarpColumns / 16;
  static constexpr int kParts = 2, kReadsAhead = 1;
  static constexpr int kKeptBytes = kRowBytes / 2, kBlockBytes = 16 * kColumnBytes;

  static u32 lane() { return threadIdx.x % 32; }
  static int row(int i) { return i / 2 * 8 + lane() % 4 * 2 + i % 2; }
  static int column(int j) { return lane() / 4 * kColumns + j; }

  struct Fragments {
    u32 x[kDown][4], weights[kAcross][4], metadata[kAcross];

    void read(const char* rows, const char* columns, int part) {
      const u32 line = lane() % 16,
                place = line * kKeptBytes + ((2 * part + lane() / 16) ^ line / 2 % 4) * 16;
#pragma unroll
      for (int n = 0; n < kAcross; ++n) {
        load_matrices(shared_address(columns) + n * kBlockBytes + place, weights[n]);
        metadata[n] = sparse_metadata<T>(columns + n * kBlockBytes + 16 * kKeptBytes).of[part];
      }
#pragma unroll
      for (int m = 0; m < kDown; ++m)
        load_matrices(moved(shared_address(rows), place_of(lane() % 8, lane() / 8), 8 * m, 4 * part), x[m]);
    }
  };

  Accumulator acc[kDown][kAcross][4] = {};

  Accumulator accumulator(int i, int j) const { return acc[i / 2][j / 2][j % 2 * 2 + i % 2]; }

  void multiply(const Fragments& fragments) {
#pragma unroll
    for (int i = 0; i < kDown * kAcross; ++i) {
      const int m = i / kAcross, n = i % kAcross;
      sparse_mma(T(), acc[m][n], fragments.weights[n], fragments.x[m], fragments.metadata[n]);
    }
  }
};

// CoreWarp multiplies on CUDA cores. One instruction consumes a word of K: a float (FMA), two halves (half2
// FMA) or four bytes (dp4a).
template <class T>
struct CoreWarp {
  static constexpr int kRows = kWarpRows / 4, kColumns = kWarpColumns / 8;
  static constexpr int kParts = 1, kReadsAhead = 0;
  // This many words accumulate in FP16 before they are added to the FP32 accumulator.
  static constexpr int kWordsInHalves = 16;
  // If a large tile were unrolled, the compiler would hoist more loads than its registers can hold.
  static constexpr int kUnroll = kRows * kColumns > 32 ? 1 : kPieces;

  // The lanes form a grid of 4 x 8. Lanes one or two apart read the same piece, which halves the cost of
  // reading shared memory.
  static u32 lane_row() { return threadIdx.x / 2 % 2 + threadIdx.x / 16 % 2 * 2; }
  static u32 lane_column() { return threadIdx.x % 2 + threadIdx.x / 4 % 4 * 2; }
  static int row(int i) { return 4 * i + lane_row(); }
  static int column(int j) {
    return j / kVectorSize * 8 * kVectorSize + lane_column() * kVectorSize + j % kVectorSize;
  }
  static constexpr int column_in(u32 line) {
    return line / (8 * kVectorSize) * 8 * kVectorSize + line % 8 * kVectorSize + line / 8 % kVectorSize;
  }

  struct Fragments {
    const char *rows, *columns;
    void read(const char* first_row, const char* first_column, int) {
      rows = first_row, columns = first_column;
    }
  };

  Accumulator acc[kRows][kColumns] = {};
  u32 halves[kRows][kColumns];

  Accumulator accumulator(int i, int j) const { return acc[i][j]; }

  void multiply(const Fragments& fragments) {
#pragma unroll kUnroll
    for (int piece = 0; piece < kPieces; ++piece) multiply(fragments, piece);
  }

  void multiply(const Fragments& fragments, int piece) {
    using Words = Vector<u32, 4>;
    static_assert(kWarpRows % 8 == 0 || kWarpRows == kTileRows);
    const u32 row_place = place_of(lane_row(), 0);
    Words left[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) left[i] = *(const Words*)moved(fragments.rows, row_place, 4 * i, piece);
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const Words right = *(const Words*)moved(fragments.columns, place_of(lane_column(), 0), 8 * j, piece);
#pragma unroll
      for (int word = 0; word < 4; ++word) {
#pragma unroll
        for (int i = 0; i < kRows; ++i) add(i, j, left[i].of[word], right.of[word], 4 * piece + word);
      }
    }
  }

  void add(int i, int j, u32 x, u32 y, int word) {
    if constexpr (kIsSame<T, float>) {
      acc[i][j] += __uint_as_float(x) * __uint_as_float(y);
    } else if constexpr (kIsSame<T, half>) {
      if (word % kWordsInHalves == 0) halves[i][j] = 0;
      asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(halves[i][j]) : "r"(x), "r"(y));
      if ((word + 1) % kWordsInHalves != 0) return;
      float pair[2];
      unpack_halves(halves[i][j], pair);
      acc[i][j] += pair[0] + pair[1];
    } else {
      int sum;
      asm("dp4a.s32.s32 %0, %1, %2, %3;" : "=r"(sum) : "r"(x), "r"(y), "r"(int(acc[i][j])));
      acc[i][j] = sum;
    }
  }
};

// A Warp has kRows x kColumns accumulators in each thread, and accumulator(i, j) lies at row(i) and column(j)
// of the warp's tile. It reads and multiplies a K step as kParts Fragments.
enum { kCoreAtom, kMmaAtom, kVoltaAtom, kSparseAtom };
using Warp = Choice<kAtom, CoreWarp<Element>, MmaWarp<Element>, VoltaWarp<Element>, SparseWarp<Element>>;
