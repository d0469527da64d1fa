#pragma once

// Include before Highway. Each instruction set compiles the routines again, so only these are kept: AVX-512,
// AVX2, NEON and the portable fallback.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

// For loops over arrays of vectors, which stay in registers only if the loop is unrolled.
#define KILN_UNROLL _Pragma("GCC unroll 16")

// Over the rows r and the vectors v of a tile of kRows by kVectors.
#define KILN_FOR_TILE(r, v) \
  KILN_UNROLL for (int r = 0; r < kRows; ++r) KILN_UNROLL for (int v = 0; v < kVectors; ++v)
