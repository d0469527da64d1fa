#include "ops/contraction/sparsity.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/arrays.h"

namespace kiln::ops {
namespace {

// Calls `visit(first, stride, count)` with the positions of each group, until that returns false.
template <class Visit>
bool all_sparsity_groups(const Tensor& weights, int k_axis, const Visit& visit) {
  const int64_t k_size = weights.shape()[k_axis];
  const int64_t inner = count_between(weights.shape(), k_axis + 1, weights.rank());
  for (int64_t start = 0; start < weights.size(); start += k_size * inner) {
    for (int64_t k = 0; k < k_size; k += kSparsityGroup) {
      for (int64_t i = 0; i < inner; ++i) {
        if (!visit(start + k * inner + i, inner, std::min(kSparsityGroup, k_size - k))) return false;
      }
    }
  }
  return true;
}

// This reads the bits in place, so that dense weights of any size are told at their first group.
template <class Bits>
bool has_sparse_bits(const Tensor& weights, int k_axis) {
  // Multiplying by a mask leaves negative zeros.
  const Bits magnitude = std::numeric_limits<Bits>::max() >> (is_float(weights.dtype()) ? 1 : 0);
  const std::span<const Bits> bits = weights.values<Bits>();
  return all_sparsity_groups(weights, k_axis, [&](int64_t first, int64_t stride, int64_t count) {
    int64_t nonzeros = 0;
    for (int64_t i = 0; i < count; ++i) nonzeros += (bits[first + i * stride] & magnitude) != 0 ? 1 : 0;
    return nonzeros <= kKeptInGroup;
  });
}

}  // namespace

bool has_sparse_pattern(const Tensor& weights, int k_axis) {
  switch (size_of(weights.dtype())) {
    case 1: return has_sparse_bits<uint8_t>(weights, k_axis);
    case 2: return has_sparse_bits<uint16_t>(weights, k_axis);
    default: return has_sparse_bits<uint32_t>(weights, k_axis);
  }
}

Tensor pruned_to_sparse_pattern(const Tensor& weights, int k_axis) {
  const Tensor wide = weights.converted(DType::f32);
  Tensor pruned(DType::f32, weights.shape());
  const std::span<const float> from = wide.values<float>();
  const std::span<float> to = pruned.mutable_values<float>();
  all_sparsity_groups(weights, k_axis, [&](int64_t first, int64_t stride, int64_t count) {
    const auto size = [&](int64_t i) {
      const float weight = from[first + i * stride];
      return std::isnan(weight) ? std::numeric_limits<float>::infinity() : std::abs(weight);
    };
    for (int64_t i = 0; i < count; ++i) {
      int64_t rank = 0;
      for (int64_t j = 0; j < count; ++j) rank += size(j) > size(i) || (size(j) == size(i) && j < i) ? 1 : 0;
      if (rank < kKeptInGroup) to[first + i * stride] = from[first + i * stride];
    }
    return true;
  });
  return pruned;
}

}  // namespace kiln::ops
