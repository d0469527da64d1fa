#pragma once

#include "compose/composer.h"
#include "ops/reduce.h"

namespace kiln::compose {

using Reduction = ops::Reduce::Kind;

// The axes may come in any order; with none, nothing is reduced.
Expr reduce(Expr x, Reduction kind, const Ints& axes, bool keep_axes = true, bool last_index = false);

// These keep the axes, with size 1.
inline Expr sum(Expr x, const Ints& axes) { return reduce(x, Reduction::sum, axes); }
inline Expr mean(Expr x, const Ints& axes) { return reduce(x, Reduction::mean, axes); }

Expr softmax(Expr x, int64_t axis);
Expr log_softmax(Expr x, int64_t axis);

}  // namespace kiln::compose
