// This kernel reduces any axes of any type. Each member of a reduction group accumulates its share of the
// elements, and a tree in shared memory then combines the members in a fixed order.
//
// The tracks of the thread map are y and x, and the index map `reduced` has x's alone.
#pragma once

#include "cuda/reduce/reduction_group.cuh"

enum { kSum, kMean, kProduct, kMax, kMin, kArgMax, kArgMin };

struct Extreme {
  Value value;
  Index index;  // It is negative until there is a value.
};

// A NaN is more extreme than any number.
inline bool beats(Value x, Value y) { return x != x ? y == y : kKind == kArgMax ? x > y : x < y; }

inline Extreme combine(Extreme x, Extreme y) {
  if (x.index < 0 || y.index < 0) return x.index < 0 ? y : x;
  if (beats(x.value, y.value)) return x;
  if (beats(y.value, x.value)) return y;
  return (x.index > y.index) == kLastIndex ? x : y;
}

inline Total combine(Total x, Total y) {
  if (kKind == kMax) return scalar_max(x, y);
  if (kKind == kMin) return scalar_min(x, y);
  return kKind == kProduct ? scalar_mul(x, y) : scalar_add(x, y);
}

template <class Partial, class FromElement, class ToResult>
inline void reduce_vector(const Args& a, Partial first, FromElement from_element, ToResult to_result) {
  const auto place = group_place(a);
  Partial partials[kWidth];
#pragma unroll
  for (Partial& partial : partials) partial = first;
  // A block of 1,024 threads has few others beside it, so each thread keeps more loads in flight.
  constexpr int kUnroll = kReductionGroup == 1024 && kWidth == 1 ? 16 : 4;
#pragma unroll kUnroll
  for (Index index = group_member(); index < a.length; index += kReductionGroup) {
    Value values[kWidth];
    load(a.x, place.at[1] + reduced(a, index).at[0], a.x_step, place.count, values);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) partials[i] = combine(partials[i], from_element(values[i], index));
  }
  combine_across_group(partials, [](Partial x, Partial y) { return combine(x, y); });
  if (group_member() != 0 || group_vector() >= a.vectors) return;
  decltype(to_result(first)) results[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i) results[i] = to_result(partials[i]);
  store(a.y, place.at[0], a.y_step, place.count, results);
}

template <bool kGivesIndex = kKind >= kArgMax>
inline void reduce_by_kind(const Args& a) {
  if constexpr (kGivesIndex) {
    reduce_vector(
        a, Extreme{Value(), -1},
        [](Value value, Index index) {
          return Extreme{value, index};
        },
        [](Extreme extreme) { return (long long)extreme.index; });
  } else {
    reduce_vector(
        a, initial(), [](Value value, Index) { return Total(value); },
        [&](Total total) { return Value(kKind == kMean ? scalar_div(total, Total(a.length)) : total); });
  }
}

KILN_KERNEL(reduce) {
  release_next_kernel();
  await_previous_kernel();
  reduce_by_kind(a);
}
