#pragma once

#include <string>
#include <string_view>

#include "core/shape/layout.h"
#include "plan/plan.h"

namespace kiln::cuda {

// Returns the definition of NAME(acc, left, right, accumulate), which issues one wgmma with M = 64, N =
// `columns` and 32 bytes of K. The A operand, `left`, is a shared-memory descriptor or four words in
// registers. The B operand, `right`, is a descriptor.
std::string wgmma_function(std::string_view name, Precision precision, int columns,
                           bool left_in_registers = false);

// Returns the definition of NAME(acc, left, right, metadata, accumulate), which issues one wgmma.sp with M =
// 64, N = `columns` and 64 bytes of K. Both operands are descriptors, and `left` is the kept half of a 2:4
// sparse A.
std::string sparse_wgmma_function(std::string_view name, Precision precision, int columns);

inline const char* wgmma_accumulator_type(Precision precision) {
  return precision == Precision::int8 ? "int" : "float";
}

// Returns a 2-D TMA descriptor for evenly spaced pixels. A box holds `row_bytes` of the channels of `rows`
// pixels, and is swizzled for that row length.
TensorMapArgument rows_map(const Layout& pixels, int64_t row_bytes, int64_t rows);

// Returns a TMA descriptor whose boxes are rectangles of one image, or of one plane of a volume, swizzled
// likewise.
TensorMapArgument image_map(const Layout& pixels, int64_t row_bytes, int64_t width, int64_t height);

// Returns the most registers that a thread may have. Each of an SM's four partitions has 16384 registers for
// its share of the warps, and allocates them in multiples of 8 for each thread.
inline int64_t registers_per_thread(int threads, int blocks_per_sm) {
  return std::min<int64_t>(512 / ceil_div(threads / 32 * blocks_per_sm, 4) / 8 * 8, 255);
}

}  // namespace kiln::cuda
