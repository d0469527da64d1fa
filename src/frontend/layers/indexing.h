#pragma once

#include "frontend/graph_builder.h"

namespace kiln::frontend {

// Returns 0, 1, ..., count - 1 as i64.
Expr iota(GraphBuilder& builder, const Dim& count);
// Returns each element's index along `axis` of x, shaped to broadcast against x.
Expr positions(Expr x, int64_t axis);
// Returns one size as a scalar of that type.
Expr size_value(GraphBuilder& builder, const Dim& size, DType dtype = DType::i64);

// These functions clamp an index that is out of range, which keeps them inside their memory. Indices that
// come from a model must go through checks.h first.

// Implements NumPy's take. Negative indices count from the end, here and below. Evenly spaced constant
// indices become a slice.
Expr gather(Expr x, Expr indices, int64_t axis);
// Implements NumPy's take_along_axis, where `indices` may be smaller than x on the other axes.
Expr gather_elements(Expr x, Expr indices, int64_t axis);
// The last axis of `indices` holds coordinates into the axes of x that follow the shared batch axes.
Expr gather_nd(Expr x, Expr indices, int batch_axes);

// Checks the coordinates that gather_nd or scatter_nd would use.
Expr check_coordinates(Expr x, Expr indices, int batch_axes);

// Selects how a scatter combines an update with the existing value. If several updates replace one value, the
// last wins.
enum class Combine { replace, add, multiply, max, min, mean };
// These return x with `updates` written where the gather of the same name would read them.
Expr scatter_elements(Expr x, Expr indices, Expr updates, int64_t axis, Combine combine);
Expr scatter_nd(Expr x, Expr indices, Expr updates, Combine combine);

// Returns the cache with `entries` written along `axis`, in each row of the batch from that row's start on.
// An entry that falls outside the cache wraps around, or else is skipped.
Expr update_cache(Expr cache, Expr entries, Expr starts, int64_t axis, bool is_circular);

}  // namespace kiln::frontend
