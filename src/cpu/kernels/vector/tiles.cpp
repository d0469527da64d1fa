#include "cpu/kernels/vector/targets.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/kernels/vector/routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/vector/tiles.cpp"
#include <hwy/foreach_target.h>
// Highway needs this order.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kPanelStep>;
using OneFloat = hn::CappedTag<float, 1>;
constexpr int kLanes = hn::MaxLanes(Floats());
// kTileRows times this many sums, and a row of the panel, fit in 32 or in 16 registers.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kCacheLineFloats = 16;

// Comparing rather than taking the minimum and maximum keeps a NaN on every instruction set.
template <class D>
HWY_INLINE void finish(D d, hn::Vec<D> sum, const Destination& to, int64_t row, int64_t column) {
  if (to.bias) sum = hn::Add(sum, hn::LoadU(d, to.bias + column));
  if (to.residual) sum = hn::Add(sum, hn::LoadU(d, to.residual + row * to.residual_stride + column));
  const auto lower = hn::Set(d, to.lower), upper = hn::Set(d, to.upper);
  sum = hn::IfThenElse(hn::Lt(sum, lower), lower, sum);
  hn::StoreU(hn::IfThenElse(hn::Gt(sum, upper), upper, sum), d, to.data + row * to.stride + column);
}

struct Tile {
  int64_t row, column, columns;
  const float* prefetch;  // Advances by prefetch_step with each row of the panel.
  int64_t prefetch_step;
};

HWY_NOINLINE void finish_ragged(const float* sums, int rows, const Tile& tile, const Destination& to) {
  for (int row = 0; row < rows; ++row, sums += kTileVectors * kLanes) {
    int64_t i = 0;
    for (; i + kLanes <= tile.columns; i += kLanes) {
      finish(Floats(), hn::LoadU(Floats(), sums + i), to, tile.row + row, tile.column + i);
    }
    for (; i < tile.columns; ++i) {
      finish(OneFloat(), hn::LoadU(OneFloat(), sums + i), to, tile.row + row, tile.column + i);
    }
  }
}

template <int kRows, int kVectors>
void multiply_tile(const PanelProduct& product, const Tile& tile, const Destination& destination) {
  const Floats d;
  hn::Vec<Floats> sums[kRows][kVectors];
  KILN_UNROLL for (int r = 0; r < kRows; ++r) {
    KILN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
  }
  const float* panel = product.panel + tile.column;
  const float* prefetch = tile.prefetch;
  for (int64_t piece = 0; piece < product.piece_count; ++piece) {
    const float* rows[kRows];
    KILN_UNROLL for (int r = 0; r < kRows; ++r) {
      rows[r] = product.pieces[(tile.row + r) * product.piece_count + piece];
    }
    for (int64_t k = 0; k < product.depth;
         ++k, panel += product.panel_width, prefetch += tile.prefetch_step) {
      hwy::Prefetch(prefetch);
      hn::Vec<Floats> right[kVectors];
      KILN_UNROLL for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(d, panel + v * kLanes);
      KILN_UNROLL for (int r = 0; r < kRows; ++r) {
        const auto left = hn::Set(d, rows[r][k]);
        KILN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]);
      }
    }
  }
  if (tile.columns == kVectors * kLanes) {
    const Destination to = destination.at(tile.row, tile.column);  // A copy, which no store can alias.
    KILN_UNROLL for (int r = 0; r < kRows; ++r) {
      KILN_UNROLL for (int v = 0; v < kVectors; ++v) finish(d, sums[r][v], to, r, v * kLanes);
    }
    return;
  }
  float spilled[kRows][kTileVectors * kLanes];
  KILN_UNROLL for (int r = 0; r < kRows; ++r) {
    KILN_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[r][v], d, &spilled[r][v * kLanes]);
  }
  finish_ragged(&spilled[0][0], kRows, tile, destination);
}

template <int... kIndex>
constexpr auto tile_table(std::integer_sequence<int, kIndex...>) {
  return std::array{&multiply_tile<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

void multiply(const PanelProduct& product, const Destination& to) {
  static constexpr auto kTiles = tile_table(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  // Tiles of nearly equal height: a last one of a row or two would wait on its own additions.
  const int64_t tiles = (product.rows + kTileRows - 1) / kTileRows;
  Tile tile{.prefetch = product.next_panel ? product.next_panel : product.panel};
  if (product.next_panel)
    tile.prefetch_step = std::min<int64_t>(product.panel_width / tiles, kCacheLineFloats);
  for (int64_t index = 0; index < tiles; ++index) {
    const int64_t rows = product.rows / tiles + (index < product.rows % tiles ? 1 : 0);
    for (tile.column = 0; tile.column < product.columns; tile.column += kTileVectors * kLanes) {
      tile.columns = std::min<int64_t>(product.columns - tile.column, kTileVectors * kLanes);
      kTiles[(rows - 1) * kTileVectors + (tile.columns - 1) / kLanes](product, tile, to);
    }
    tile.row += rows;
    tile.prefetch += tile.prefetch_step * product.piece_count * product.depth;
  }
}

enum class Combine { weighted_sum, average, maximum };

template <Combine kCombine, int kPixels, int kVectors, class D>
HWY_INLINE void combine_tile(D d, const WindowRow& row, const Destination& to, int64_t pixel,
                             int64_t channel) {
  constexpr int kStep = hn::MaxLanes(D());
  hn::Vec<D> totals[kPixels * kVectors];
  const float start = kCombine == Combine::maximum ? -std::numeric_limits<float>::infinity() : 0;
  KILN_UNROLL for (int i = 0; i < kPixels * kVectors; ++i) totals[i] = hn::Set(d, start);
  for (int64_t tap = 0; tap < row.taps; ++tap) {
    const float* values = row.first + (pixel * row.pixel_step + row.offsets[tap] + channel);
    KILN_UNROLL for (int i = 0; i < kPixels * kVectors; ++i) {
      const int lane = i % kVectors * kStep;
      const auto x = hn::LoadU(d, values + i / kVectors * row.pixel_step + lane);
      if constexpr (kCombine == Combine::weighted_sum) {
        totals[i] = hn::MulAdd(x, hn::LoadU(d, row.weights[tap] + channel + lane), totals[i]);
      } else if constexpr (kCombine == Combine::average) {
        totals[i] = hn::Add(totals[i], x);
      } else {
        totals[i] = hn::IfThenElse(hn::Or(hn::Gt(x, totals[i]), hn::IsNaN(x)), x, totals[i]);
      }
    }
  }
  KILN_UNROLL for (int i = 0; i < kPixels * kVectors; ++i) {
    if constexpr (kCombine == Combine::average) totals[i] = hn::Div(totals[i], hn::Set(d, row.divisor));
    finish(d, totals[i], to, pixel + i / kVectors, channel + i % kVectors * kStep);
  }
}

template <Combine kCombine, int kPixels, int kVectors>
HWY_INLINE void combine_pixels(const WindowRow& row, const Destination& to, int64_t pixel) {
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= row.channels; channel += kVectors * kLanes) {
    combine_tile<kCombine, kPixels, kVectors>(Floats(), row, to, pixel, channel);
  }
  for (; channel + kLanes <= row.channels; channel += kLanes) {
    combine_tile<kCombine, kPixels, 1>(Floats(), row, to, pixel, channel);
  }
  if (channel < row.channels && row.channels > kLanes) {
    // The last vector overlaps the one before, and stores the same values again.
    return combine_tile<kCombine, kPixels, 1>(Floats(), row, to, pixel, row.channels - kLanes);
  }
  for (; channel < row.channels; ++channel)
    combine_tile<kCombine, kPixels, 1>(OneFloat(), row, to, pixel, channel);
}

template <Combine kCombine>
void combine(const WindowRow& given, const Destination& destination) {
  const WindowRow row = given;  // Copies, which no store can alias.
  const Destination to = destination;
  int64_t pixel = 0;
  for (; pixel + 4 <= row.pixels; pixel += 4) combine_pixels<kCombine, 4, 2>(row, to, pixel);
  for (; pixel < row.pixels; ++pixel) combine_pixels<kCombine, 1, 4>(row, to, pixel);
}

TileRoutines make_tile_routines() {
  return {hwy::TargetName(HWY_TARGET),
          kLanes,
          std::max(kTileVectors * kLanes, kPanelStep),
          &multiply,
          &combine<Combine::weighted_sum>,
          &combine<Combine::average>,
          &combine<Combine::maximum>};
}

}  // namespace

const TileRoutines* tile_routines_here() {
  static const TileRoutines routines = make_tile_routines();
  return &routines;
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(tile_routines_here);

const TileRoutines& tile_routines() { return *HWY_DYNAMIC_DISPATCH(tile_routines_here)(); }

}  // namespace kiln::cpu
#endif
