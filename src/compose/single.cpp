#include "compose/single.h"

#include "compose/elementwise.h"

namespace kiln::compose {

Expr as_single(Expr x) {
  if (x.dtype() == DType::f64) {
    x.composer().warn("The model's f64 convolutions, products, pooling and resizing are computed in f32.");
  }
  return is_float(x.dtype()) && x.dtype() != DType::f64 ? x : cast(x, DType::f32);
}

}  // namespace kiln::compose
