// This kernel computes ops::KeyMargins. A block takes one query, and goes over its keys three times: for the
// largest bias, for the first and last visible keys, and for the first one from there on with a bias.
#pragma once

template <class T>
inline T largest_in_block(T value) {
  __shared__ T of_warps[kThreads / 32];
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2)
    value = max(value, __shfl_xor_sync(~0u, value, distance));
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
#pragma unroll
  for (const T other : of_warps) value = max(value, other);
  __syncthreads();
  return value;
}

KILN_KERNEL(key_margins) {
  release_next_kernel();
  await_previous_kernel();
  const Index query = blockIdx.x % a.queries, head = blockIdx.x / a.queries % a.heads,
              batch = blockIdx.x / a.queries / a.heads;
  const auto for_each_bias = [&](int first, auto use) {
#pragma unroll 4
    for (int key = first + threadIdx.x; key < a.keys; key += kThreads) {
      float bias[1] = {0};
      adjust(a, batch, head, query, key, 1, bias);
      use(key, bias[0]);
    }
  };
  float largest = -infinity();
  for_each_bias(0, [&](int, float bias) { largest = fmaxf(largest, bias); });
  const float least_visible = largest_in_block(largest) - gap();

  const int keys = a.keys;
  int from_first = 0, to_last = 0, adjusted = 0;  // These count keys, so that each is a maximum.
  for_each_bias(0, [&](int key, float bias) {
    if (bias != -infinity() && !(bias < least_visible))
      from_first = max(from_first, keys - key), to_last = key + 1;
  });
  const int first = keys - largest_in_block(from_first), end = largest_in_block(to_last);
  for_each_bias(first, [&](int key, float bias) {
    if (!kOnlyAdds || bias != 0) adjusted = max(adjusted, keys - key);
  });
  adjusted = largest_in_block(adjusted);
  if (threadIdx.x > 0) return;
  int* margins = a.y.data + batch * a.y_stride(0) + head * a.y_stride(1) + query * a.y_stride(2);
  margins[0] = first, margins[a.y_stride(3)] = keys - end, margins[2 * a.y_stride(3)] = adjusted;
}
