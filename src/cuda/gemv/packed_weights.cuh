// This file decodes packed weights, whose layout core/packed_weights.h describes. The tactic gives the format
// with write_weight_format. The conversion to 16 bits follows "Who Says Elephants Can't Run" (Kim et al.,
// 2022).
#pragma once

constexpr int kPerWord = 32 / kBits;
constexpr u32 kCodeMask = (1u << kBits) - 1;
constexpr int kScaleBytes = kPanel * sizeof(Scale);
constexpr int kHeaderBytes = kScaleBytes + (kZeroPoint < 0 ? kPanel : 0);
constexpr long long kBlockBytes = kHeaderBytes + (long long)kPanel * kBlockSize * kBits / 8;

inline const unsigned char* block_at(const unsigned char* matrix, Index panel, int block) {
  return matrix + ((long long)panel * kBlocks + block) * kBlockBytes;
}

// Returns the word's code `index`, less its zero point. A small integer becomes a float by filling the low
// bits of 2^23, which is faster than a conversion.
inline float decode(u32 word, int index, u32 zero_point) {
  const u32 code = word >> (index / 2 * kBits + index % 2 * 16) & kCodeMask;
  if (kIsFp8) return widen(half{(unsigned short)((code & 0x80) << 8 | (code & 0x7F) << 7)}) * 256;
  return __uint_as_float(0x4B000000 | code) - __uint_as_float(0x4B000000 | zero_point);
}

// Returns (x & mask) | bits. The compiler would take two instructions, since each holds only one literal.
inline u32 masked_into(u32 x, u32 mask, u32 bits) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(x), "r"(mask), "r"(bits));
  return result;
}

inline u32 subtract_pairs(half, u32 x, u32 y) {
  asm("sub.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

inline u32 subtract_pairs(bfloat, u32 x, u32 y) {
  constexpr u32 kMinusOnes = 0xBF80BF80;
  asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(x) : "r"(y), "r"(kMinusOnes));
  return x;
}

// decode_pair gives values that are too small by this factor.
template <class T>
constexpr float kPairCorrection = kIsFp8&& kIsSame<T, half> ? 256 : 1;

// Returns the word's codes 2 * pair and the next, less their zero point, as two exact values of the 16-bit
// type T.
template <class T>
inline u32 decode_pair(u32 word, int pair, u32 zero_point) {
  // The low bits of 1024 in FP16 count in ones, as do those of 128 in BF16. Those of 64 in FP16 count in
  // sixteenths, which saves a shift.
  constexpr u32 kHalf1024 = 0x64006400, kHalf64 = 0x54005400, kBfloat128 = 0x43004300;
  constexpr u32 kBoth = 0x10001, kMask = kCodeMask * kBoth;
  const u32 shifted = word >> pair * kBits;
  if constexpr (kIsSame<T, bfloat> && kBits == 4) {
    return subtract_pairs(T(), masked_into(shifted, kMask, kBfloat128), zero_point * kBoth + kBfloat128);
  } else if constexpr (kIsSame<T, bfloat>) {
    return __byte_perm(__float_as_uint(decode(word, 2 * pair, zero_point)),
                       __float_as_uint(decode(word, 2 * pair + 1, zero_point)), 0x7632);
  } else if constexpr (kIsFp8) {
    return (shifted & 0x800080) << 8 | (shifted & 0x7F007F) << 7;
  } else if (kBits == 4 && pair % 2 == 1) {
    return subtract_pairs(T(), masked_into(word >> (pair - 1) * kBits, kMask << 4, kHalf64),
                          zero_point * (kBoth << 4) + kHalf64);
  } else {
    return subtract_pairs(T(), masked_into(shifted, kMask, kHalf1024), zero_point * kBoth + kHalf1024);
  }
}
