#include "frontend/data_sizes.h"

#include <algorithm>
#include <cmath>

#include "frontend/control/variables.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/indexing.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/reductions.h"
#include "frontend/layers/scatter.h"
#include "frontend/size_tracing.h"
#include "ir/read_sizes.h"

namespace kiln::frontend {
namespace {

// Slices are ordered by one sort for each of their elements.
constexpr int64_t kMostComparedElements = 64;

// A count of selected elements is guessed to be at most this.
constexpr int64_t kTypicalCount = 1024;

// The builder remembers how many elements of a tensor are nonzero as if that were its element of this index.
constexpr int64_t kNonzeroCount = -1;

SizeBounds bounds_of_element(GraphBuilder& builder, Element element, int64_t typical, std::string meaning) {
  const Bounds bounds = builder.bounds(element.value);
  const auto clamped = [](double bound) {
    constexpr auto kLargest = static_cast<double>(kLargestOpenSize);
    return static_cast<int64_t>(std::clamp(bound, -kLargest, kLargest));
  };
  const int64_t least = clamped(bounds.least), most = clamped(bounds.most);
  return {least, typical, most, std::move(meaning),
          std::max(-least, most) == kLargestOpenSize ? Growth::open : Growth::bounded};
}

std::string meaning_in_layer(const GraphBuilder& builder, std::string_view what) {
  return fmt::format("The {} of node '{}'", what, builder.layer());
}

// Returns the order that sorts a vector. Ties keep their order, and sorting an order inverts it.
Expr sorting_order(Expr keys) { return top_positions(keys, 0, keys.dim(0), false); }

Expr lexicographic_order(Expr rows) {
  const int64_t columns = rows.dim(1).constant();
  if (columns > kMostComparedElements) {
    fail(ErrorKind::unsupported, "Slices of {} elements cannot be compared; the limit is {}.", columns,
         kMostComparedElements);
  }
  Expr order = iota(rows.builder(), rows.dim(0));
  for (int64_t column = columns - 1; column >= 0; --column)
    order = gather(order, sorting_order(gather(pick(rows, 1, column), order, 0)), 0);
  return order;
}

}  // namespace

Shape read_sizes(Expr values, const std::vector<SizeBounds>& bounds) {
  if (const auto known = values.known_values()) return *known;
  if (bounds.empty()) return {};
  GraphBuilder& builder = values.builder();
  ReadSizes op;
  for (const auto& [least, typical, most, meaning, growth] : bounds) {
    const DimRange* given = growth != Growth::reserved && most > 1 ? builder.range_for_layer() : nullptr;
    op.sizes.push_back(given ? later_size(builder, given->min, given->typical, given->max)
                             : later_size(builder, least, typical, most, growth));
    op.meanings.push_back(meaning);
  }
  builder.node(op, {reshape(cast(values, DType::i64), {std::ssize(bounds)})});
  return op.sizes;
}

Shape sizes_of(Expr values, std::string_view what, std::optional<int64_t> typical) {
  if (const auto known = values.known_values()) return *known;
  GraphBuilder& builder = values.builder();
  if (!is_small(builder.graph().type(values.id()))) {
    fail(ErrorKind::unsupported, "Its '{}' has the shape {}, but must be a fixed number of values, up to {}.",
         what, to_string(values.shape()), kMaxSymbolicElements);
  }
  values = cast(values, DType::i64);
  const std::vector<Element> unread = elements_to_read(builder, values.id());
  const int64_t guess = typical.value_or(unread.size() == 1 ? 256 : unread.size() == 2 ? 64 : 8);
  std::vector<SizeBounds> bounds;
  std::vector<Expr> parts;
  for (const Element element : unread) {
    bounds.push_back(bounds_of_element(
        builder, element, guess, meaning_in_layer(builder, fmt::format("value that gives the '{}'", what))));
    const Expr whole(builder, element.value, builder.graph().type(element.value).dtype);
    parts.push_back(cast(slice(flatten(whole, 0, whole.rank()), 0, element.index, 1), DType::i64));
  }
  const Shape read = parts.empty() ? Shape() : read_sizes(concat(parts, 0), bounds);
  for (size_t i = 0; i < read.size(); ++i) builder.note_read(unread[i], read[i]);
  if (const auto known = values.known_values()) return *known;
  // The arithmetic on the elements that were read overflows, so its results are read too.
  bounds.assign(
      element_count(values.shape()).constant(),
      bounds_of_element(builder, {values.id()}, guess, meaning_in_layer(builder, fmt::format("'{}'", what))));
  return read_sizes(values, bounds);
}

Shape as_extents(GraphBuilder& builder, Shape sizes, std::string_view what) {
  for (Dim& size : sizes) {
    if (size.growth() == Growth::reserved || size.lower() >= 0) continue;
    builder.constraints().require_at_least(
        size, 0, meaning_in_layer(builder, fmt::format("'{}'", what)) + " has a negative value.");
    size = max(size, 0);
  }
  return sizes;
}

Expr reshape_by_values(Expr x, Shape shape, bool zero_copies) {
  GraphBuilder& builder = x.builder();
  const auto has_any_sign = [](const Dim& size) {
    return size.growth() != Growth::reserved && size.lower() < 0;
  };
  if (std::ranges::count(shape, Dim(-1)) > 0 || std::ranges::none_of(shape, has_any_sign))
    return reshape_inferring(x, as_extents(builder, std::move(shape), "shape"), zero_copies);
  const Dim count = element_count(x.shape());
  Shape given = shape;
  Dim others = 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = shape[axis];
    builder.constraints().require_at_least(size, -1,
                                           meaning_in_layer(builder, "'shape'") + " has a value below -1.");
    given[axis] = max(size, 0);
    if (zero_copies && axis < x.rank() && (size == 0 || has_any_sign(size)))
      given[axis] = given[axis] + is_equal(size, 0) * x.dim(axis);
    others = others * (given[axis] + is_positive(-size));
  }
  // Each result gets a symbol of its own, whose bound is the number of elements.
  const bool is_bounded = count.lower() > 0;
  Assignments sizes(builder);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const Dim size = given[axis] + is_positive(-shape[axis]) * floor_div(count, max(others, 1));
    if (!has_any_sign(shape[axis])) {
      shape[axis] = size;
      continue;
    }
    shape[axis] = later_size(builder, 0, size.typical(), is_bounded ? count.upper() : kLargestOpenSize,
                             is_bounded ? std::max(count.growth(), Growth::bounded) : Growth::open);
    sizes.add(shape[axis], size, fmt::format("size of axis {} in the 'shape'", axis));
  }
  sizes.apply();
  return reshape(x, shape);
}

Dim read_count(Expr value, const Dim& most, std::string_view what) {
  return read_sizes(value,
                    {{0, std::min(most.typical(), kTypicalCount), most.upper(),
                      meaning_in_layer(value.builder(), what), std::max(most.growth(), Growth::bounded)}})
      .at(0);
}

Expr nonzero_positions(Expr x) {
  GraphBuilder& builder = x.builder();
  const Expr marks = cast(cast(flatten(x, 0, x.rank()), DType::boolean), DType::i64);
  // Exporters repeat a NonZero for each tensor that one mask selects from, and those share one size.
  const Element nonzeros{x.id(), kNonzeroCount};
  if (!builder.size_read_from(nonzeros))
    builder.note_read(nonzeros, read_count(sum(marks, {0}), marks.dim(0), "number of selected elements"));
  const Dim count = builder.size_read_from(nonzeros).value();
  if (count == 0) return iota(builder, 0);
  // The nth of them is the last element that has n before it.
  const Expr totals = cumulate(marks, Reduction::sum, 0, false, false);
  return scatter_ascending(expand(builder.scalar(0, DType::i64), {count}), totals - marks,
                           iota(builder, marks.dim(0)), Combine::replace);
}

Expr slice_between_values(Expr x, int64_t axis, Expr start, Expr end, int64_t step) {
  if (step == 0) fail(ErrorKind::invalid_model, "A slice cannot have a step of 0.");
  GraphBuilder& builder = x.builder();
  const Dim size = x.dim(axis);
  const int64_t longest = std::max<int64_t>(size.upper(), 1);
  step = std::clamp(step, -longest, longest);
  const bool forwards = step > 0;
  const Dim high = forwards ? size : size - 1, most = ceil_div(size, std::abs(step));
  const auto clamped = [&](Expr bound, double low) {
    bound = cast(reshape(bound, {1}), DType::i64);
    const Expr from_front = where(less(bound, 0), bound + size_value(builder, size), bound);
    return minimum(maximum(from_front, low), size_value(builder, high));
  };
  const Expr first = clamped(start, 0), last = clamped(end, forwards ? 0 : -1);
  const auto stride = static_cast<double>(std::abs(step));
  const Expr length = (maximum(forwards ? last - first : first - last, 0) + (stride - 1)) / stride;
  const Dim highest = max(high, 0);
  const Growth growth = std::max(size.growth(), Growth::bounded);
  const Shape sizes =
      read_sizes(concat({maximum(first, 0), length}, 0),
                 {{0, forwards ? 0 : highest.typical(), highest.upper(), meaning_in_layer(builder, "start"),
                   size.growth() == Growth::open ? Growth::open : Growth::reserved},
                  {0, most.typical(), most.upper(), meaning_in_layer(builder, "length"), growth}});
  return slice(x, axis, sizes[0], sizes[1], step);
}

Distinct distinct_slices(Expr x, int64_t axis, bool ascending) {
  GraphBuilder& builder = x.builder();
  const Dim total = x.dim(axis);
  if (total == 0) return {iota(builder, 0), iota(builder, 0), iota(builder, 0)};
  if (x.dtype() == DType::boolean) x = cast(x, DType::i32);
  const Expr rows = flatten(move_axis(x, axis, 0), 1, x.rank());
  const Expr order = lexicographic_order(rows), places = iota(builder, total);
  const Expr sorted = gather(rows, order, 0), previous = gather(sorted, maximum(places - 1, 0), 0);
  const Expr is_new = equal(places, 0) | reduce(~equal(sorted, previous), Reduction::max, {1}, false);

  const Expr starts = nonzero_positions(is_new);
  const Expr ends = slice(concat({starts, builder.sizes({1}, {total})}, 0), 0, 1, starts.dim(0));
  const Expr numbers = cumulate(cast(is_new, DType::i64), Reduction::sum, 0, false, false) - 1;
  const Distinct found{gather(order, starts, 0), ends - starts, gather(numbers, sorting_order(order), 0)};
  if (ascending) return found;
  const Expr by_first = sorting_order(found.firsts);
  return {gather(found.firsts, by_first, 0), gather(found.counts, by_first, 0),
          gather(sorting_order(by_first), found.groups, 0)};
}

}  // namespace kiln::frontend
