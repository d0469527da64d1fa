// This file is the multistage GEMM main loop, for mma.sync and for CUDA cores. Its structure is that of
// CUTLASS's MmaMultistage: shared memory holds a ring of kStages K steps, and the warps multiply one step
// while the loads of the later ones are in flight. A block computes kTileRows x kTileColumns, and a warp
// computes kWarpRows x kWarpColumns of that.
//
// multistage_warps.cuh has the layout of a stage, in "lines" and "pieces", and the warps that multiply it. K
// counts through the window's taps, and within a tap through the channels, which are padded with zeros to a
// whole piece. Generated index maps describe the operands A (x) and B (the weights). Their tracks are:
//   batch_of  the offsets in x and in the weights of a batch entry or a group
//   row_of    the offset in x, then the window's position on each of the kPaddedAxes axes
//   tap_of    the offset in x, then the tap's position on those axes
#pragma once

#include "cuda/gemm/multistage_warps.cuh"

struct Tile {
  Index batch, split, first_row, first_column;
  Index first_step, end_step;
};

// A TapMask has a bit for each position of the window on each padded axis. A line marks the positions that
// fall into the padding and a piece marks those of its tap, so one AND tells whether the piece is padding.
// A line beyond the matrix marks all bits, and every piece has one. If such lines repeated the last real one
// instead, all blocks would queue for that line in L2.
struct Line {
  Index at;
  TapMask outside;
};
struct Piece {
  Index at;
  TapMask tap;
  bool exists;
  int count;
};

// Rows tells a Loader where A lies in global memory, and Columns does so for B.
struct Rows {
  static constexpr int kLines = kTileRows;
  static constexpr bool kIsKMajor = kLeftIsKMajor;
  static auto tensor(const Args& a) { return a.x; }

  // x may have a blocked format, as store_results in epilogue.cuh describes it.
  static Index place_of_channel(const Args& a, Index channel) {
    constexpr u32 kWidth = kLeftBlock > 0 ? kLeftBlock : 1;  // Without blocks, nothing is skipped.
    return channel * a.x_step + Index(UnsignedIndex(channel) / kWidth) * a.x_skip;
  }

  static auto fetch_piece(const Args& a, Index at, int count) {
    constexpr int kPart = kLeftBlock == 0 ? kPerPiece : lesser(kLeftBlock, kPerPiece);
    Vector<decltype(a.x)::Element, kPerPiece> vector;
#pragma unroll
    for (int i = 0; i < kPerPiece; i += kPart) {
      const auto part = fetch<kPart>(a.x, at + place_of_channel(a, i), a.x_step, count - i);
      *(Vector<decltype(a.x)::Element, kPart>*)(vector.of + i) = part;
    }
    return vector;
  }

  static Line line(const Args& a, const Tile& tile, int own, int further) {
    const Index index = tile.first_row + own + further;
    const auto row = row_of(a, lesser<Index>(index, a.rows - 1));
    const bool is_beyond = a.rows % kTileRows != 0 && index >= a.rows;
    Line line = {batch_of(a, tile.batch).at[0] + a.x_origin + row.at[0], is_beyond ? ~TapMask(0) : 0};
    int bit = 0;
#pragma unroll
    for (int axis = 0; axis < kPaddedAxes; ++axis) {
#pragma unroll
      for (int i = 0; i < a.window(axis); ++i, ++bit) {
        const Index position = row.at[1 + axis] + i * a.dilation(axis) - a.pad(axis);
        line.outside |= TapMask(!is_inside(position, a.x_size(axis))) << bit;
      }
    }
    return line;
  }

  static Piece piece(const Args& a, UnsignedIndex step, u32 within) {
    UnsignedIndex tap = 0, index = step * kPieces + within;
    if constexpr (kTaps > 1 && kPiecesPerTap % kPieces == 0) {
      constexpr u32 kStepsPerTap = (kPiecesPerTap + kPieces - 1) / kPieces;
      tap = step / kStepsPerTap;
      index = step % kStepsPerTap * kPieces + within;
    } else if constexpr (kTaps > 1) {
      tap = index / kPiecesPerTap;
      index %= kPiecesPerTap;
    }
    const Index channel = index * kPerPiece;
    const auto place = tap_of(a, tap);
    Piece piece = {place.at[0] + place_of_channel(a, channel), kPaddedAxes == 0,
                   kTaps > 1 ? tap < kTaps : channel < a.channels,
                   kLeftPiecesAreWhole ? kPerPiece : int(lesser<Index>(a.channels - channel, kPerPiece))};
    int bit = 0;
#pragma unroll
    for (int axis = 0; axis < kPaddedAxes; bit += a.window(axis++)) {
      piece.tap |= TapMask(1) << (bit + u32(place.at[1 + axis]) / a.dilation(axis)) % (8 * sizeof(TapMask));
    }
    return piece;
  }
};

// Line l holds column Warp::column_in(l), so that each thread accumulates adjacent columns.
template <class Warp>
struct Columns {
  static constexpr int kLines = kTileColumns;
  static constexpr bool kIsKMajor = kRightIsKMajor;
  static auto tensor(const Args& a) { return a.weights; }
  static auto fetch_piece(const Args& a, Index at, int count) {
    return fetch<kPerPiece>(a.weights, at, a.weights_step, count);
  }

  static Line line(const Args& a, const Tile& tile, int own, int further) {
    const Index column = tile.first_column + Warp::column_in(own) + Warp::column_in(further);
    const bool is_beyond = a.columns % kTileColumns != 0 && column >= a.columns;
    return {batch_of(a, tile.batch).at[1] + (is_beyond ? 0 : column) * a.weights_column_stride, is_beyond};
  }

  static Piece piece(const Args& a, Index step, int within) {
    const Index k = (step * kPieces + within) * kPerPiece;
    return {k * a.weights_step, 1, k < a.weights_k_size,
            kRightPiecesAreWhole ? kPerPiece : int(lesser<Index>(a.weights_k_size - k, kPerPiece))};
  }
};

// Applies the tactic's prologue to a piece of A. The GEMM then has one tap, so a row is a pixel.
template <class Arguments, int V>
inline void apply_prologue(const Arguments& a, Index row, Index channel, float (&values)[V]) {
  float constants[kPrologueColumnOperands + 1][V];
#pragma unroll
  for (int i = 0; i < kPrologueColumnOperands; ++i)
    load(prologue_column_operand(a, i), channel, 1, V, constants[i]);
  prologue_finish(a, row, channel, V, constants, nullptr, values);
}

// A Loader copies A or B to shared memory. It uses cp.async for aligned pieces of the right type, where the
// GPU has it. Other pieces wait in registers between `begin` and `land`, which converts them and applies
// any prologue. Consecutive threads follow whichever axis is contiguous in global memory.
template <class Side>
struct Loader {
  using Source = decltype(Side::tensor(Args{}));
  using Stored = typename Source::Element;
  static constexpr bool kAppliesPrologue = kHasPrologue && kIsSame<Side, Rows>;
  static constexpr bool kIsAsynchronous =
      kUsesAsyncCopies && !kAppliesPrologue && kIsSame<Source, Tensor<Element, kPerPiece>>;
  static constexpr int kAll = Side::kLines * kPieces, kCount = (kAll + kThreads - 1) / kThreads;

  static constexpr int line_of(u32 i) { return Side::kIsKMajor ? i / kPieces : i % Side::kLines; }
  static constexpr int piece_of(u32 i) { return Side::kIsKMajor ? i % kPieces : i / Side::kLines; }
  static bool takes_part() { return kAll >= kThreads || threadIdx.x < kAll; }

  Line lines[kCount];
  Vector<Stored, kPerPiece> waiting[kCount];
  u32 place = place_of(line_of(threadIdx.x), piece_of(threadIdx.x));

  Loader(const Args& a, const Tile& tile) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      lines[i] = Side::line(a, tile, line_of(threadIdx.x), line_of(i * kThreads));
  }

  char* target(char* stage, int i) const {
    return moved(stage, place, line_of(i * kThreads), piece_of(i * kThreads));
  }

  void begin(const Args& a, const Tile& tile, Index step, char* stage) {
    if (!takes_part()) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Piece piece = Side::piece(a, step, piece_of(threadIdx.x) + piece_of(i * kThreads));
      const bool exists =
          piece.exists & (kSplit == 1 || step < tile.end_step) & !(lines[i].outside & piece.tap);
      const Index at = lines[i].at + piece.at;
      if constexpr (kIsAsynchronous) {
        copy_piece(shared_address(target(stage, i)), Side::tensor(a).data + at, exists,
                   piece.count * sizeof(Element));
      } else {
        waiting[i] = Side::fetch_piece(a, at, exists ? piece.count : 0);
      }
    }
  }

  template <class Arguments>
  void land(const Arguments& a, const Tile& tile, Index step, char* stage) const {
    if (kIsAsynchronous || !takes_part()) return;
    if constexpr (kAppliesPrologue) {
      // A is K-major, so all of a thread's pieces have the same channels. Those beyond K must stay zero.
      const Index channel = (step * kPieces + piece_of(threadIdx.x)) * kPerPiece;
      const bool exists = channel < a.channels && (kSplit == 1 || step < tile.end_step);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const Index row =
            lesser<Index>(tile.first_row + line_of(threadIdx.x) + line_of(i * kThreads), a.rows - 1);
        float values[kPerPiece];
        widen(waiting[i], values);
        apply_prologue(a, row, exists ? channel : 0, values);
        const Vector<Element, kPerPiece> piece = narrow_vector<Element>(values);
        *(uint4*)target(stage, i) = exists ? *(const uint4*)&piece : uint4{};
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kIsSame<Stored, Element>) {
        *(uint4*)target(stage, i) = *(const uint4*)&waiting[i];
      } else {
        float values[kPerPiece];
        widen(waiting[i], values);
        store(Tensor<Element, kPerPiece>{(Element*)target(stage, i)}, 0, 1, kPerPiece, values);
      }
    }
  }
};

// Sparse weights are packed as they will lie in shared memory, so a tile's step is one contiguous range.
template <class Arguments>
struct SparseLoader {
  static constexpr int kAll = kTileColumns * kColumnBytes / 16;

  SparseLoader(const Arguments&, const Tile&) {}

  // Split-K may run past the last step. It then gets the step of zeros that follows, whose metadata is valid.
  void begin(const Arguments& a, const Tile& tile, Index step, char* stage) const {
    const Index column = lesser<Index>(step, a.sparse_steps) * a.sparse_pitch + tile.first_column;
    const char* from = (const char*)a.weights.data + u64(column) * kColumnBytes;
#pragma unroll
    for (int first = 0; first < kAll; first += kThreads) {
      const int i = first + threadIdx.x;
      if (i < kAll) copy_piece(shared_address(stage) + 16 * i, from + 16 * i, step < tile.end_step, 16);
    }
  }

  void land(const Arguments&, const Tile&, Index, char*) const {}
};

inline int warp_row() { return threadIdx.x / 32 / (kTileColumns / kWarpColumns) * kWarpRows; }
inline int warp_column() { return threadIdx.x / 32 % (kTileColumns / kWarpColumns) * kWarpColumns; }

// Blocks are rasterized in bands of eight row tiles, so that those which run together share both A and B in
// L2.
inline Tile tile_of_block(const Args& a) {
  constexpr UnsignedIndex kBand = 8;
  const UnsignedIndex across = a.column_tiles, down = a.row_tiles;
  const UnsignedIndex index = blockIdx.x % (across * down), matrix = blockIdx.x / (across * down);
  UnsignedIndex row = index / across, column = index % across;
  if (across > kBand && row < down / kBand * kBand) {
    column = index / kBand % across;
    row = row / kBand * kBand + index % kBand;
  }
  const Index split = matrix % kSplit;
  return {Index(matrix / kSplit),       split,           Index(row * kTileRows),
          Index(column * kTileColumns), split * a.steps, (split + 1) * a.steps};
}

// Accumulates the block's range of K into `warp`. It calls `on_start` once the first loads are in flight.
template <class OnStart>
inline void main_loop(const Args& a, const Tile& tile, Warp& warp, OnStart on_start) {
  constexpr int kRightAt = kTileRows * kRowBytes, kStageBytes = kRightAt + kTileColumns * kColumnBytes;
  constexpr int kAhead = kReloads ? kStages - 1 : kStages;
  extern __shared__ __align__(128) char shared[];
  __builtin_assume(threadIdx.x < kThreads);
  Loader<Rows> left(a, tile);
  Choice<kAtom == kSparseAtom, Loader<Columns<Warp>>, SparseLoader<Args>> right(a, tile);
  const auto begin = [&](Index step, u32 stage) {
    left.begin(a, tile, step, shared + stage);
    right.begin(a, tile, step, shared + stage + kRightAt);
  };
  const auto land = [&](Index step, u32 stage) {
    left.land(a, tile, step, shared + stage);
    right.land(a, tile, step, shared + stage + kRightAt);
  };

  release_next_kernel();
  await_previous_kernel();
#pragma unroll
  for (int i = 0; i < kAhead; ++i) {
    begin(tile.first_step + i, i * kStageBytes);
    close_copy_group();
    land(tile.first_step + i, i * kStageBytes);
  }
  on_start();
  await_copy_groups<kAhead - 1>();
  __syncthreads();

  u32 reading = 0, writing = kAhead * kStageBytes;
  const auto advance = [&](Index step) {
    if (kReloads) land(step + kAhead, writing);
    await_copy_groups<kAhead - 1>();
    if (kStages > 1) __syncthreads();
    writing = reading;
    reading = reading == (kStages - 1) * kStageBytes ? 0 : reading + kStageBytes;
  };
  Warp::Fragments fragments[2];
  const auto read = [&](int part) {
    fragments[part % 2].read(shared + reading + warp_row() * kRowBytes,
                             shared + reading + kRightAt + warp_column() * kColumnBytes, part % Warp::kParts);
  };

  if (Warp::kReadsAhead) read(0);
#pragma unroll 1
  for (Index step = tile.first_step; step < tile.end_step; ++step) {
#pragma unroll
    for (int part = 0; part < Warp::kParts; ++part) {
      if (part + Warp::kReadsAhead == Warp::kParts) advance(step);
      read(part + Warp::kReadsAhead);
      if (part == 0) {
        if (kReloads) begin(step + kAhead, writing);
        close_copy_group();
      }
      warp.multiply(fragments[part % 2]);
    }
    if (!Warp::kReadsAhead) advance(step);
  }
  await_copy_groups<0>();
}
