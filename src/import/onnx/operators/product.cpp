#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/products.h"
#include "compose/rearrange.h"
#include "import/onnx/operators.h"

namespace kiln::onnx {
namespace {

using namespace compose;

Expr general_product(Call& call) {
  return gemm(call[0], call[1], call.optional(2),
              {call.flag("transA"), call.flag("transB"), call.real("alpha", 1), call.real("beta", 1)});
}

Expr grouped_product(Call& call) {
  const Expr rows = unsqueeze(call[0], {1, 2}), groups = call[2];
  const Expr product = squeeze(matmul(rows, gather(call[1], groups, 0), call.flag("transB")), {2});
  return call.optional(3) ? product + gather(call[3], groups, 0) : product;
}

// Expands along the first row.
Expr determinant_of(Expr x) {
  const int64_t size = x.dim(-1).constant();
  const Expr first_row = pick(x, -2, 0), rest = slice(x, -2, 1, size - 1);
  if (size == 1) return pick(first_row, -1, 0);
  Expr total;
  for (int64_t column = 0; column < size; ++column) {
    const Expr minor =
        concat({slice(rest, -1, 0, column), slice(rest, -1, column + 1, size - column - 1)}, -1);
    const Expr term = pick(first_row, -1, column) * determinant_of(minor);
    total = column == 0 ? term : column % 2 == 0 ? total + term : total - term;
  }
  return total;
}

Expr determinant(Call& call) {
  const Dim size = call.composer().constraints().require_equal(call[0].dim(-1), call[0].dim(-2),
                                                               "a square matrix's sizes");
  if (size.upper() > 4) fail(ErrorKind::unsupported, "Matrices above 4 by 4 are not supported.");
  return determinant_of(call[0]);
}

}  // namespace

Family product_operators() {
  return {"Products",
          {
              {"MatMul", [](Call& call) { return matmul(call[0], call[1]); }},
              {"Gemm", general_product},
              {"Einsum", [](Call& call) { return einsum(call.text("equation"), call.tensors()); }},
              {"GroupedMatMul", grouped_product, "It copies a weight matrix for each selection."},
              {"Det", determinant, "4 by 4 at most."},
          }};
}

}  // namespace kiln::onnx
