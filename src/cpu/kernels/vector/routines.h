#pragma once

#include <cstdint>
#include <limits>

#include "core/scalar_op.h"

namespace kiln::cpu {

// The inner loops, compiled for several instruction sets. Nothing here needs aligned memory, or touches more
// than it is told to.

// Where rows of sums go, and what happens to them in registers on the way: add, add, then clamp.
struct Destination {
  float* data = nullptr;
  int64_t stride = 0;
  const float* bias = nullptr;  // One row for all, or null.
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  float lower = -std::numeric_limits<float>::infinity(), upper = std::numeric_limits<float>::infinity();

  Destination at(int64_t row, int64_t column) const {
    Destination moved = *this;
    moved.data += row * stride + column;
    if (bias) moved.bias += column;
    if (residual) moved.residual += row * residual_stride + column;
    return moved;
  }
};

inline constexpr int kTileRows = 6;
inline constexpr int kPanelStep = 16;  // A panel's width is a multiple of this, which is the widest vector.

// Some rows of a matrix times one panel of another.
struct PanelProduct {
  // A row comes in pieces of `depth` elements: piece i of row r starts at pieces[r * piece_count + i].
  const float* const* pieces;
  int64_t piece_count, depth;
  const float* panel;  // [piece_count * depth][panel_width]
  int64_t panel_width;
  int64_t rows, columns;
  const float* next_panel;  // To be fetched into the cache meanwhile, or null.
};

// A row of pixels, each combined channel by channel from the same taps of its window.
struct WindowRow {
  const float* first;  // The taps of pixel p start at first + p * pixel_step + offsets[t].
  int64_t pixel_step;
  const int64_t* offsets;
  int64_t taps, pixels, channels;
  const float* const* weights = nullptr;  // For a weighted sum: a line of channels for each tap.
  float divisor = 1;                      // For an average.
};

struct TileRoutines {
  const char* instruction_set;
  int lanes;
  int panel_width;  // The narrowest that fills the registers.
  void (*multiply)(const PanelProduct& product, const Destination& to);
  void (*weighted_sum)(const WindowRow& row, const Destination& to);
  void (*average)(const WindowRow& row, const Destination& to);
  void (*maximum)(const WindowRow& row, const Destination& to);
};

// result[i] = f(a[i], b[i], c[i]). Operands beyond the function's arity repeat `a`. Booleans are 0 and 1.
using MapRoutine = void (*)(const float* a, const float* b, const float* c, float* result, int64_t count);

struct ElementRoutines {
  MapRoutine (*map)(ScalarOp op);  // Null for a function with no vector form.
  // to[r * to_stride + c] = from[c * from_stride + r], for at least 4 rows and 4 columns.
  void (*transpose)(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
                    int64_t columns);
  // Between i8 and f32, as ScalarOp::cast does.
  void (*widen_bytes)(const int8_t* from, float* to, int64_t count);
  void (*narrow_to_bytes)(const float* from, int8_t* to, int64_t count);
};

// For the best instruction set that this CPU has.
const TileRoutines& tile_routines();
const ElementRoutines& element_routines();

}  // namespace kiln::cpu
