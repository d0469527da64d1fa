#include "frontend/checks.h"
#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace frontend;

Expr general_product(NodeContext& call) {
  return gemm(call[0], call[1], call.optional(2),
              {call.flag("transA"), call.flag("transB"), call.real("alpha", 1), call.real("beta", 1)});
}

Expr grouped_product(NodeContext& call) {
  const Expr groups = check_range(call[2], 0, call[1].dim(0) - 1, "A group");
  if (groups.rank() != 2)
    fail(ErrorKind::invalid_model, "Its groups must have 2 axes, not {}.", groups.rank());
  const Expr product =
      squeeze(matmul(unsqueeze(call[0], {1, 2}), gather(call[1], groups, 0), call.flag("transB")), {2});
  return call.optional(3) ? product + gather(call[3], groups, 0) : product;
}

int64_t square_size(Expr x) {
  constexpr int64_t kLargestSize = 256;
  const int64_t size =
      x.builder().constraints().require_equal(x.dim(-1), x.dim(-2), "a square matrix's sizes").constant();
  if (size > kLargestSize)
    fail(ErrorKind::unsupported, "Matrices above {0} by {0} are not supported.", kLargestSize);
  return size;
}

// This is Gauss-Jordan elimination with partial pivoting, on the matrix beside an identity. Each step drops
// the column that it has cleared.
Expr inverse(NodeContext& call) {
  const int64_t size = square_size(call[0]);
  const Expr rows = positions(call[0], -2);
  const Expr identity = cast(equal(rows, positions(call[0], -1)), call[0].dtype());
  Expr x = concat({call[0], expand(identity, call[0].shape())}, -1);
  for (int64_t step = 0; step < size; ++step) {
    const auto number = static_cast<double>(step);
    const Expr best =
        reduce(where(less(rows, number), -1, abs(slice(x, -1, 0, 1))), Reduction::arg_max, {-2});
    const Expr top = sum(where(equal(rows, best), x, 0), {-2}), scaled = top / slice(top, -1, 0, 1);
    x = where(equal(rows, best), slice(x, -2, step, 1), x);
    x = slice(where(equal(rows, number), scaled, x - slice(x, -1, 0, 1) * scaled), -1, 1, x.dim(-1) - 1);
  }
  return x;
}

// The determinant is computed by Gaussian elimination. Each step takes the row with the largest first
// element, and leaves a smaller matrix.
Expr determinant(NodeContext& call) {
  GraphBuilder& builder = call.builder();
  Expr x = call[0];
  const int64_t size = square_size(x);
  Shape shape = x.shape();
  shape.resize(shape.size() - 2);
  Expr product = builder.scalar(1, x.dtype());
  for (int64_t left = size - 1; left >= 0; --left) {
    const Expr best = reduce(abs(slice(x, -1, 0, 1)), Reduction::arg_max, {-2}), rows = positions(x, -2);
    const Expr top = sum(where(equal(rows, best), x, 0), {-2}), pivot = slice(top, -1, 0, 1);
    product = product * where(equal(best, 0), pivot, -pivot);
    const Expr rest = slice(where(equal(rows, best), slice(x, -2, 0, 1), x), -2, 1, left);
    x = slice(rest - slice(rest, -1, 0, 1) / where(equal(pivot, 0), 1, pivot) * top, -1, 1, left);
  }
  return size == 0 ? expand(product, shape) : reshape(product, shape);
}

}  // namespace

Family product_operators() {
  constexpr std::string_view kSquare = "A fixed size, 256 by 256 at most.";
  return {"Products",
          {
              {"MatMul", [](NodeContext& call) { return matmul(call[0], call[1]); }},
              {"Gemm", general_product},
              {"Einsum", [](NodeContext& call) { return einsum(call.text("equation"), call.tensors()); }},
              {"GroupedMatMul", grouped_product},
              {"Det", determinant, kSquare},
              {"com.microsoft.Inverse", inverse, kSquare},
          }};
}

}  // namespace kiln::onnx
