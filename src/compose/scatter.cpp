#include "compose/scatter.h"

#include <bit>

#include "compose/elementwise.h"
#include "compose/rearrange.h"
#include "compose/reductions.h"

namespace kiln::compose {
namespace {

// For each of `count` rows, the last of `targets` that names it, or -1.
Tensor last_writers(const Tensor& targets, int64_t count) {
  Ints writers(count, -1);
  const Ints rows = targets.to_ints();
  for (size_t i = 0; i < rows.size(); ++i) writers.at(rows[i]) = static_cast<int64_t>(i);
  return Tensor::of_ints({count}, writers);
}

Expr combined(Expr old, Expr update, Combine combine) {
  switch (combine) {
    case Combine::add: return old + update;
    case Combine::multiply: return old * update;
    case Combine::max: return maximum(old, update);
    case Combine::min: return minimum(old, update);
    default: return update;
  }
}

// Makes the last update of each run of equal targets the combination of that run.
Expr combine_runs(Expr targets, Expr updates, Combine combine) {
  for (int64_t distance = 1; distance < targets.dim(0).upper(); distance *= 2) {
    const Expr is_in_run = equal(targets, pad_axis(targets, 0, distance, -distance, -1));
    const Expr both = combined(pad_axis(updates, 0, distance, -distance), updates, combine);
    updates = where(along_axis(is_in_run, 0, updates.rank()), both, updates);
  }
  return updates;
}

}  // namespace

Expr search_sorted(Expr targets, const Dim& count) {
  Composer& composer = targets.composer();
  const Expr rows = iota(composer, count), last = size_value(composer, targets.dim(0) - 1);
  Expr found = expand(composer.scalar(0, DType::i64), {count});
  for (uint64_t stride = std::bit_floor(static_cast<uint64_t>(targets.dim(0).upper())); stride > 0;
       stride /= 2) {
    const Expr probe = minimum(found + static_cast<double>(stride), last);
    found = where(less_equal(gather(targets, probe, 0), rows), probe, found);
  }
  return where(equal(gather(targets, found, 0), rows), found, -1);
}

// No op writes by index. So the updates are sorted by their targets, and every row of the table looks up its
// own.
Expr scatter_rows(Expr table, Expr targets, Expr updates, Combine combine) {
  Composer& composer = table.composer();
  const Dim rows = table.dim(0), count = updates.dim(0);
  if (count == 0 || rows == 0) return table;
  if (combine == Combine::mean) {
    const auto ones = [&](Expr like) {
      return along_axis(expand(composer.scalar(1, DType::i64), {like.dim(0)}), 0, like.rank());
    };
    const Expr terms = cast(scatter_rows(ones(table), targets, ones(updates), Combine::add), table.dtype());
    const Expr total = scatter_rows(table, targets, updates, Combine::add);
    return (is_float(total.dtype()) ? total : total - apply(ScalarOp::mod, {total, terms})) / terms;
  }

  Expr writers;
  const auto known = combine == Combine::replace && rows.is_constant() ? targets.constant() : std::nullopt;
  if (known) {
    writers = composer.constant(last_writers(*known, rows.constant()));
  } else {
    const Expr order = top_positions(targets, 0, count, false);
    targets = gather(targets, order, 0);
    updates = gather(updates, order, 0);
    if (combine != Combine::replace) updates = combine_runs(targets, updates, combine);
    writers = search_sorted(targets, rows);
  }
  const Expr is_untouched = along_axis(less(writers, 0), 0, table.rank());
  return where(is_untouched, table, combined(table, gather(updates, writers, 0), combine));
}

}  // namespace kiln::compose
