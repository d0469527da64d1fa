#include "compose/products.h"

#include <algorithm>

#include "compose/elementwise.h"
#include "compose/rearrange.h"
#include "compose/reductions.h"
#include "compose/single.h"
#include "ops/matmul.h"

namespace kiln::compose {
namespace {

// Of operands of one rank, two at least.
Expr multiply_matrices(Expr a, Expr b, bool transpose_b) {
  const Dim depth = a.composer().constraints().require_equal(a.dim(-1), b.dim(transpose_b ? -1 : -2),
                                                             "the inner sizes of a matrix product");
  if (is_float(a.dtype()) && is_float(b.dtype()) && depth != 0) {
    return cast(a.composer().node(ops::MatMul{transpose_b}, {as_single(a), as_single(b)}), a.dtype());
  }
  // The op computes in f32, which would round large integers.
  const Expr columns = transpose_b ? b : move_axis(b, -1, -2);
  return reduce(unsqueeze(a, {-2}) * unsqueeze(columns, {-3}), Reduction::sum, {-1}, false);
}

}  // namespace

Expr matmul(Expr a, Expr b, bool transpose_b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail(ErrorKind::invalid_model, "A matrix product cannot take a scalar.");
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {0}), true), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b, transpose_b), {-2});
  const int rank = std::max(a.rank(), b.rank());
  return multiply_matrices(with_rank(a, rank), with_rank(b, rank), transpose_b);
}

Expr fully_connected(Expr x, Expr weights, Expr bias) {
  const Expr product = matmul(x, weights, true);
  return bias ? product + along_axis(bias, -1, product.rank()) : product;
}

Expr gemm(Expr a, Expr b, Expr c, const GemmOptions& options) {
  if (b.rank() != 2) {
    fail(ErrorKind::invalid_model, "The second factor must be a matrix, but its shape is {}.",
         to_string(b.shape()));
  }
  if (options.transpose_a && a.rank() > 1) a = move_axis(a, -1, -2);
  const bool adds = c && options.beta != 0;
  const bool scales = options.alpha != 1 || (adds && options.beta != 1);
  // Integers are scaled as reals, and truncated once.
  const auto scaled = [&](Expr x, double factor) {
    if (scales && !is_float(x.dtype())) x = cast(x, DType::f64);
    return factor == 1 ? x : x * factor;
  };
  const Expr product = scaled(matmul(a, b, options.transpose_b), options.alpha);
  return cast(adds ? product + scaled(c, options.beta) : product, a.dtype());
}

}  // namespace kiln::compose
