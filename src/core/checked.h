#pragma once

#include <cstdint>

#include "core/error.h"

// Arithmetic on sizes that come from a file. It throws `invalid_model` rather than overflow.
namespace kiln {

[[noreturn]] inline void fail_on_overflow() {
  fail(ErrorKind::invalid_model, "A size is too large: it overflows 64 bits.");
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail_on_overflow();
  return sum;
}

inline int64_t checked_sub(int64_t a, int64_t b) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) fail_on_overflow();
  return difference;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail_on_overflow();
  return product;
}

inline int64_t checked_floor_div(int64_t a, int64_t b) {
  if (b == 0) fail(ErrorKind::invalid_model, "A size is divided by zero.");
  if (b == -1) return checked_sub(0, a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

}  // namespace kiln
