// This file tells the attention kernels which keys a query sees. The tactic generates `scale`, `is_flagged`,
// `margin` and `adjust`. The last applies the op's score program, such as a mask or a bias, to a vector of
// scores.
#pragma once

// These mirror ops::Attention::Blank and ops::Attention::Margin.
enum { kBlankNone, kBlankUndefined, kBlankFlagged, kBlankEmpty };
enum { kHiddenBefore, kHiddenAfter, kAdjusted };

template <class T>
inline constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

// A query sees the keys [first, end), which may be none. The program applies to those from `adjusted` on.
struct KeySpan {
  Index first, end, adjusted;

  bool has(Index key) const { return key >= first && key < end; }
};

// With margins this reads global memory.
inline KeySpan visible_keys(const Args& a, Index batch, Index head, Index query) {
  KeySpan span{0, a.keys, 0};
  if (kHasMargins) {
    const auto count = [&](int which) {
      return lesser<Index>(greater(margin(a, batch, head, query, which), 0), a.keys);
    };
    span = {count(kHiddenBefore), a.keys - count(kHiddenAfter), a.keys - count(kAdjusted)};
  }
  if (kHasFirstDiagonal) span.first = greater<Index>(span.first, query + a.first_diagonal);
  if (kHasLastDiagonal) span.end = lesser<Index>(span.end, query + a.last_diagonal + 1);
  return span;
}

// Returns true if the query's result is zero. The sum of its weights is 0 if all its scores are -inf.
inline bool is_blank(const Args& a, Index batch, Index head, Index query, float weight_sum) {
  if (kBlank == kBlankFlagged) return is_flagged(a, batch, head, query);
  return kBlank == kBlankUndefined ? !(weight_sum > 0) : kBlank == kBlankEmpty && weight_sum == 0;
}
