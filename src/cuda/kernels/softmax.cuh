// Tracks of the sweep: y, x. The walk `reduced` has x's and then y's. The later passes read from the cache.
#pragma once

#include "cuda/kernels/team.cuh"

template <class Visit>
inline void for_each_element(const Args& a, Index x_at, int count, Visit visit) {
#pragma unroll 4
  for (Index index = team_member(); index < a.length; index += kTeam) {
    const auto along = reduced(a, index);
    Value values[kWidth];
    load(a.x, x_at + along.at[0], a.x_step, count, values);
    visit(values, along.at[1]);
  }
}

KILN_KERNEL(softmax) {
  release_next_kernel();
  await_previous_kernel();
  const auto place = team_place(a);
  Value largest[kWidth], sums[kWidth] = {};
#pragma unroll
  for (Value& value : largest) value = -infinity();

  for_each_element(a, place.at[1], place.count, [&](Value(&values)[kWidth], Index) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) largest[i] = scalar_max(largest[i], values[i]);
  });
  combine_across_team(largest, [](Value x, Value y) { return scalar_max(x, y); });

  for_each_element(a, place.at[1], place.count, [&](Value(&values)[kWidth], Index) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] += scalar_exp(values[i] - largest[i]);
  });
  combine_across_team(sums, [](Value x, Value y) { return x + y; });
  if (team_run() >= a.runs) return;

#pragma unroll
  for (Value& sum : sums) sum = kLog ? scalar_log(sum) : 1 / sum;
  for_each_element(a, place.at[1], place.count, [&](Value(&values)[kWidth], Index y_at) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      values[i] = kLog ? values[i] - largest[i] - sums[i] : scalar_exp(values[i] - largest[i]) * sums[i];
    }
    store(a.y, place.at[0] + y_at, a.y_step, place.count, values);
  });
}
