#pragma once

#include "compose/indexing.h"

namespace kiln::compose {

// table [R, ...] with updates [U, ...] written to the rows that the i64 targets [U] name, all of which exist.
Expr scatter_rows(Expr table, Expr targets, Expr updates, Combine combine);

}  // namespace kiln::compose
