#include "frontend/layers/indexing.h"

#include <numeric>

#include "frontend/checks.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/scatter.h"
#include "ops/movement/cache_update.h"
#include "ops/movement/gather.h"

namespace kiln::frontend {
namespace {

constexpr int64_t kMaxIota = int64_t{1} << 27;
// A range of varying length is a slice of a table up to this size, and is otherwise computed in rows.
constexpr int64_t kLongestIotaTable = int64_t{1} << 20, kIotaRow = 2048;

void require_indices(Expr indices) {
  if (is_float(indices.dtype()) || indices.dtype() == DType::boolean) {
    fail(ErrorKind::invalid_model, "Indices must be integers, but they are {}.", to_string(indices.dtype()));
  }
}

// Returns the indices as i64 that count from the front, clamped as ops::Gather clamps them.
Expr from_front(Expr indices, const Dim& size) {
  require_indices(indices);
  const Expr wide = cast(indices, DType::i64), count = size_value(indices.builder(), size);
  return clip(where(less(wide, 0), wide + count, wide), 0, count - 1);
}

// Returns the slice that constant indices amount to, if they are evenly spaced.
Expr as_slice(Expr x, Ints indices, int axis) {
  const Dim size = x.dim(axis);
  for (int64_t& index : indices) {
    if (index < -size.upper() || index >= size.upper()) {
      fail(ErrorKind::invalid_model, "Index {} is outside axis {} of a tensor of shape {}.", index, axis,
           to_string(x.shape()));
    }
    if (index < 0 && size.is_constant()) index += size.constant();
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  if (indices.empty() || step == 0) return {};
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i] < 0 || indices[i] >= size.lower() ||
        indices[i] != indices[0] + static_cast<int64_t>(i) * step)
      return {};
  }
  return slice(x, axis, indices[0], static_cast<int64_t>(indices.size()), step);
}

// Returns the offset of each indexed element in the flattened x.
Expr element_offsets(Expr x, Expr indices, int64_t axis) {
  if (indices.rank() != x.rank()) {
    fail(ErrorKind::invalid_model, "Indices of shape {} must have the rank of the data, whose shape is {}.",
         to_string(indices.shape()), to_string(x.shape()));
  }
  GraphBuilder& builder = x.builder();
  const int along = normalize_axis(axis, x.rank());
  const Shape strides = row_major_strides(x.shape());
  Expr offsets = from_front(indices, x.dim(along)) * size_value(builder, strides[along]);
  for (int i = 0; i < x.rank(); ++i) {
    if (i == along || indices.dim(i) == 1) continue;
    builder.constraints().require_at_least(x.dim(i), indices.dim(i),
                                           fmt::format("the data's and the indices' sizes on axis {}", i));
    offsets = offsets + positions(indices, i) * size_value(builder, strides[i]);
  }
  return offsets;
}

struct Rows {
  Expr table;    // This is x with the indexed axes merged into the first.
  Expr numbers;  // This gives the row of `table` that each tuple of coordinates names.
};

// Returns the number of coordinates in each tuple.
int64_t coordinate_count(Expr x, Expr indices, int batch_axes) {
  const int64_t depth = indices.dim(-1).constant();
  if (batch_axes < 0 || batch_axes >= indices.rank() || batch_axes + depth > x.rank()) {
    fail(ErrorKind::invalid_model, "Indices of shape {} with {} batch axes do not fit data of shape {}.",
         to_string(indices.shape()), batch_axes, to_string(x.shape()));
  }
  return depth;
}

Rows indexed_rows(Expr x, Expr indices, int batch_axes) {
  const int64_t depth = coordinate_count(x, indices, batch_axes);
  GraphBuilder& builder = x.builder();
  Shape shape = indices.shape();
  shape.pop_back();
  Expr numbers = expand(builder.scalar(0, DType::i64), shape);
  for (int axis = 0; axis < batch_axes + depth; ++axis) {
    if (axis < batch_axes) {
      builder.constraints().require_equal(x.dim(axis), indices.dim(axis),
                                          "the data's and the indices' batch sizes");
    }
    const Expr coordinate = axis < batch_axes ? positions(numbers, axis)
                                              : from_front(pick(indices, -1, axis - batch_axes), x.dim(axis));
    numbers =
        axis == 0 && batch_axes == 0 ? coordinate : numbers * size_value(builder, x.dim(axis)) + coordinate;
  }
  return {flatten(x, 0, static_cast<int>(batch_axes + depth)), numbers};
}

Expr scatter(Expr x, const Rows& rows, Expr updates, Combine combine) {
  Shape shape = rows.table.shape();
  shape[0] = element_count(rows.numbers.shape());
  return reshape(
      scatter_rows(rows.table, reshape(rows.numbers, {shape[0]}), reshape(updates, shape), combine),
      x.shape());
}

}  // namespace

Expr iota(GraphBuilder& builder, const Dim& count) {
  if (!count.is_constant() &&
      count.upper() > (count.growth() == Growth::open ? kIotaRow : kLongestIotaTable)) {
    // The limit only ends the recursion, since no memory holds that many rows.
    const Dim rows = min(ceil_div(count, kIotaRow), kLargestOpenSize);
    const Expr numbers = unsqueeze(iota(builder, rows), {1}) * kIotaRow + iota(builder, kIotaRow);
    return slice(flatten(numbers, 0, 2), 0, 0, count);
  }
  if (count.typical() < 0 || count.upper() > kMaxIota) {
    fail(ErrorKind::unsupported, "A range of {} numbers is beyond the limit of {}.", count.upper(), kMaxIota);
  }
  Tensor numbers(DType::i64, {count.upper()});
  const auto values = numbers.mutable_values<int64_t>();
  std::iota(values.begin(), values.end(), 0);
  return slice(builder.constant(numbers), 0, 0, count);
}

Expr positions(Expr x, int64_t axis) { return along_axis(iota(x.builder(), x.dim(axis)), axis, x.rank()); }

Expr size_value(GraphBuilder& builder, const Dim& size, DType dtype) {
  return cast(builder.sizes({}, {size}), dtype);
}

Expr gather(Expr x, Expr indices, int64_t axis) {
  const int along = normalize_axis(axis, x.rank());
  require_indices(indices);
  if (const auto known = indices.known_values()) {
    if (known->size() == 1)
      return unsqueeze(pick(x, along, known->front()), axis_range(along, along + indices.rank()));
    const Expr part = is_static(*known) ? as_slice(x, constants(*known), along) : Expr();
    if (part) return split_axis(part, along, indices.shape());
  }
  if (indices.dtype() != DType::i32) indices = cast(indices, DType::i64);
  return x.builder().node(ops::Gather{along}, {x, indices});
}

Expr gather_elements(Expr x, Expr indices, int64_t axis) {
  return gather(flatten(x, 0, x.rank()), element_offsets(x, indices, axis), 0);
}

Expr check_coordinates(Expr x, Expr indices, int batch_axes) {
  std::vector<Expr> columns;
  for (int64_t i = 0; i < coordinate_count(x, indices, batch_axes); ++i)
    columns.push_back(check_indices(slice(indices, -1, i, 1), x.dim(batch_axes + i)));
  return columns.empty() ? indices : concat(columns, -1);
}

Expr gather_nd(Expr x, Expr indices, int batch_axes) {
  const Rows rows = indexed_rows(x, indices, batch_axes);
  return gather(rows.table, rows.numbers, 0);
}

Expr scatter_elements(Expr x, Expr indices, Expr updates, int64_t axis, Combine combine) {
  return scatter(x, {flatten(x, 0, x.rank()), element_offsets(x, indices, axis)}, updates, combine);
}

Expr scatter_nd(Expr x, Expr indices, Expr updates, Combine combine) {
  return scatter(x, indexed_rows(x, indices, 0), updates, combine);
}

Expr update_cache(Expr cache, Expr entries, Expr starts, int64_t axis, bool is_circular) {
  require_indices(starts);
  const ops::CacheUpdate update{normalize_axis(axis, cache.rank()), is_circular};
  return cache.builder().node(update, {cache, entries, expand(cast(starts, DType::i64), {cache.dim(0)})});
}

}  // namespace kiln::frontend
