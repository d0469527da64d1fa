#pragma once

#include "core/tensor.h"

// Weights have 2:4 structured sparsity if at most two are nonzero in each group of four consecutive ones
// along K, which is a convolution's input channels. A ragged last group counts as padded with zeros. See
// Mishra et al., "Accelerating Sparse Deep Neural Networks", 2021.
namespace kiln::ops {

inline constexpr int64_t kSparsityGroup = 4, kKeptInGroup = 2;

// The weights must not be empty, and their type must be i8 or a float of at most 32 bits.
bool has_sparse_pattern(const Tensor& weights, int k_axis);

// Keeps the two weights of the largest magnitude in each group, and the earlier of equal ones. The result is
// f32.
Tensor pruned_to_sparse_pattern(const Tensor& weights, int k_axis);

}  // namespace kiln::ops
