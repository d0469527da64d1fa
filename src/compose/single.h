#pragma once

#include "compose/composer.h"

namespace kiln::compose {

// x as an operand of the ops that compute in f32 alone. Narrowing f64 leaves a warning.
Expr as_single(Expr x);

}  // namespace kiln::compose
