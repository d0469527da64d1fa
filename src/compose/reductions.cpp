#include "compose/reductions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "compose/elementwise.h"
#include "compose/indexing.h"
#include "compose/rearrange.h"
#include "ops/softmax.h"

namespace kiln::compose {
namespace {

// What reducing no elements gives.
double neutral_value(Reduction kind, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();  // It saturates in integer types.
  switch (kind) {
    case Reduction::product: return 1;
    case Reduction::mean: return is_float(dtype) ? std::numeric_limits<double>::quiet_NaN() : 0;
    case Reduction::max: return is_signed(dtype) ? -kInfinity : 0;
    case Reduction::min: return kInfinity;
    default: return 0;
  }
}

bool finds_position(Reduction kind) { return kind == Reduction::arg_max || kind == Reduction::arg_min; }

Expr reduce_keeping_axes(Expr x, const ops::Reduce& op) {
  if (op.axes.empty()) return x;
  Composer& composer = x.composer();
  if (std::ranges::any_of(op.axes, [&](int64_t axis) { return x.dim(axis) == 0; })) {
    if (finds_position(op.kind))
      fail(ErrorKind::invalid_model, "An empty axis has no largest or smallest element.");
    Shape shape = x.shape();
    for (const int64_t axis : op.axes) shape[axis] = 1;
    return expand(composer.scalar(neutral_value(op.kind, x.dtype()), x.dtype()), shape);
  }
  if (x.dtype() != DType::boolean) return composer.node(op, {x});
  const Expr result = composer.node(op, {cast(x, DType::i32)});
  return finds_position(op.kind) ? result : cast(result, DType::boolean);
}

Expr normalized_exponential(Expr x, int64_t axis, bool log) {
  if (x.dtype() != DType::f64)
    return x.composer().node(ops::Softmax{normalize_axis(axis, x.rank()), log}, {x});
  // The op computes in f32. Leaving the largest term, which is 1, out of the sum keeps small logarithms
  // exact.
  const Expr shifted = x - reduce(x, Reduction::max, {axis});
  const Expr is_largest = equal(positions(x, axis), reduce(x, Reduction::arg_max, {axis}));
  const Expr others = sum(where(is_largest, 0, exp(shifted)), {axis});
  return log ? shifted - log_one_plus(others) : exp(shifted) / (others + 1);
}

// Rows of keys with the positions that they came from, sorted by a bitonic network of elementwise steps.
struct SortingRows {
  Expr keys, origins;

  // Cuts the rows into runs of [2, distance]. The halves are compared, the second one backwards if
  // `mirrored`, and the larger of each pair goes to the first.
  void exchange(int64_t distance, bool mirrored) {
    const auto in_runs = [&](Expr rows) { return reshape_inferring(rows, {0, -1, 2, distance}, true); };
    const auto partners = [&](Expr runs) {
      return mirrored ? reverse(reverse(runs, 2), 3) : reverse(runs, 2);
    };
    const Expr key = in_runs(keys), origin = in_runs(origins);
    const Expr other_key = partners(key), other_origin = partners(origin);
    const Expr wins = less(other_key, key) | (equal(other_key, key) & less(origin, other_origin));
    const Expr stays = equal(wins, equal(positions(key, 2), 0));
    keys = where(stays, key, other_key);
    origins = where(stays, origin, other_origin);
  }
};

}  // namespace

Expr reduce(Expr x, Reduction kind, const Ints& axes, bool keep_axes, bool last_index) {
  Ints sorted = normalize_axes(axes, x.rank());
  std::ranges::sort(sorted);
  if (finds_position(kind) && sorted.size() != 1) {
    fail(ErrorKind::invalid_model, "The position of an extreme is sought along one axis, not {}.",
         sorted.size());
  }
  const Expr result = reduce_keeping_axes(x, {kind, sorted, last_index});
  return keep_axes ? result : squeeze(result, sorted);
}

Expr softmax(Expr x, int64_t axis) { return normalized_exponential(x, axis, false); }
Expr log_softmax(Expr x, int64_t axis) { return normalized_exponential(x, axis, true); }

Expr cumulate(Expr x, Reduction kind, int64_t axis, bool exclusive, bool backwards) {
  KILN_ASSERT(kind == Reduction::sum || kind == Reduction::product);
  const auto shifted = [&](int64_t by) {
    return pad_axis(x, axis, backwards ? -by : by, backwards ? by : -by, neutral_value(kind, x.dtype()));
  };
  if (exclusive) x = shifted(1);
  // After the step with distance d, each element has taken in the 2d that end at it.
  for (int64_t distance = 1; distance < x.dim(axis).upper(); distance *= 2) {
    x = kind == Reduction::sum ? x + shifted(distance) : x * shifted(distance);
  }
  return x;
}

Expr top_positions(Expr x, int64_t axis, const Dim& k, bool largest) {
  Composer& composer = x.composer();
  const Dim size = x.dim(axis);
  composer.constraints().require_at_least(size, k, "the axis' size and the number of elements to select");
  if (k == 1) return reduce(x, largest ? Reduction::arg_max : Reduction::arg_min, {axis});

  Expr keys = move_axis(x, axis, -1);
  Shape shape = keys.shape();
  keys = flatten(keys, 0, x.rank() - 1);
  if (is_float(x.dtype()))
    keys = where(apply(ScalarOp::is_nan, {keys}), neutral_value(Reduction::min, x.dtype()), keys);
  if (!largest) keys = is_float(x.dtype()) ? -keys : ~keys;
  const auto width = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size.upper())));
  keys = concat({keys, expand(composer.scalar(neutral_value(Reduction::max, x.dtype()), x.dtype()),
                              {keys.dim(0), width - size})},
                1);
  keys = reshape(keys, {keys.dim(0), width});

  SortingRows rows{keys, expand(cast(iota(composer, width), DType::i32), keys.shape())};
  for (int64_t sorted = 1; sorted < width; sorted *= 2) {
    for (int64_t distance = sorted; distance > 0; distance /= 2) rows.exchange(distance, distance == sorted);
  }
  shape.back() = k;
  const Expr best = slice(reshape(rows.origins, keys.shape()), 1, 0, k);
  return move_axis(reshape(cast(best, DType::i64), shape), -1, axis);
}

}  // namespace kiln::compose
