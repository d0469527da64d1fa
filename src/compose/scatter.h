#pragma once

#include "compose/indexing.h"

namespace kiln::compose {

// table [R, ...] with updates [U, ...] written to the rows that the i64 targets [U] name, all of which exist.
Expr scatter_rows(Expr table, Expr targets, Expr updates, Combine combine);

// For each of `count` rows, the last place of the ascending `targets` that names it, or -1: a binary search.
Expr search_sorted(Expr targets, const Dim& count);

}  // namespace kiln::compose
