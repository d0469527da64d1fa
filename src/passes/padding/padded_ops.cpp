// Most ops compute right leading elements whatever the padding holds. One that combines the elements along a
// ragged axis gets a neutral value in the padding first. One that moves elements by a ragged amount becomes a
// gather, whose indices the device computes.

#include "passes/padding/padded_ops.h"

#include <algorithm>
#include <cmath>

#include "ops/dim_values.h"
#include "ops/movement/concat.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/view.h"
#include "ops/pointwise.h"
#include "ops/reduction/nms.h"
#include "ops/reduction/ordering.h"
#include "ops/reduction/reduce.h"

namespace kiln::passes {
namespace {

class OpPadder {
 public:
  OpPadder(PaddedGraph& graph, const std::vector<Padded>& operands, const Shape& result)
      : graph_(graph), operands_(operands), result_(result), padded_result_(graph.padded(result)) {}

  template <class... Ops>
  ValueId pad_one_of(const Op& op) {
    ValueId value = -1;
    require(((op.as<Ops>() && (value = pad(*op.as<Ops>())) >= 0) || ...));
    return value;
  }

 private:
  using enum ScalarOp;
  using Formula = PaddedGraph::Formula;

  static void require(bool can_pad) {
    if (!can_pad) fail(ErrorKind::unsupported, "The op has no form for padded tensors.");
  }
  static int rank_of(const Padded& x) { return static_cast<int>(x.sizes.size()); }

  // Fits the operand to a padded shape, except where it broadcasts.
  ValueId broadcastable(const Padded& x, Shape shape) {
    for (int axis = 0; axis < rank_of(x); ++axis) shape[axis] = x.sizes[axis] == 1 ? 1 : shape[axis];
    return graph_.fitted(x.value, shape);
  }

  ValueId masked_along(const Padded& x, const Ints& axes, double filler) {
    Shape sizes = graph_.shape(x.value);
    for (const int64_t axis : axes) sizes[axis] = x.sizes[axis];
    return graph_.masked(x.value, sizes, filler);
  }

  ValueId pad(const ops::Pointwise& op) {
    std::vector<ValueId> values;
    for (const Padded& operand : operands_) values.push_back(broadcastable(operand, padded_result_));
    return graph_.add(op, values);
  }

  ValueId pad(const ops::DimValues& op) {
    std::vector<ValueId> values;
    for (const Dim& size : op.values) {
      Formula f(graph_, 1);
      values.push_back(graph_.is_ragged(size) ? f.finish(f.size(size))
                                              : graph_.add(ops::DimValues{{1}, {size}}, {}));
    }
    return graph_.reshaped(graph_.add(ops::Concat{}, values), result_);
  }

  ValueId pad(const ops::View& op) {
    Padded x = operands_[0];
    for (const ops::ViewStep& step : op.steps) {
      const Shape sizes = ops::shape_after(step, x.sizes);
      const ValueId value = std::visit([&](const auto& held) { return pad_step(held, x); }, step);
      x = {graph_.fitted(value, graph_.padded(sizes)), sizes};
    }
    return x.value;
  }

  ValueId pad_step(const ops::Transpose& step, const Padded& x) {
    return graph_.add(ops::View{{step}}, {x.value});
  }

  ValueId pad_step(const ops::Broadcast& step, const Padded& x) {
    const Shape shape = graph_.padded(step.shape);
    return graph_.add(ops::View{{ops::Broadcast{shape}}}, {broadcastable(x, shape)});
  }

  ValueId pad_step(const ops::Slice& slice, const Padded& x) {
    ValueId value = x.value;
    for (int axis = 0; axis < rank_of(x); ++axis) {
      const Dim &start = slice.starts[axis], length = graph_.padded(slice.sizes[axis]);
      const int64_t step = slice.steps[axis];
      const bool stays_inside = !graph_.is_ragged(start) && step > 0 && start.lower() >= 0 &&
                                (graph_.padded(x.sizes[axis]) - start - (length - 1) * step).lower() > 0;
      if (stays_inside || !graph_.is_ragged(Shape{start, slice.sizes[axis], x.sizes[axis]})) {
        value = graph_.sliced(value, axis, start, length, step);
        continue;
      }
      Formula f(graph_, 1);
      const int index = f(add, {f.size(start), f(mul, {f.position(0, length), f.size(step)})});
      value = graph_.add(ops::Gather{axis}, {value, f.finish(index)});
    }
    return value;
  }

  // Returns the number of elements that the axes before the only ragged one make, if there is just one.
  std::optional<Dim> count_before_ragged_axis(const Shape& sizes) const {
    const auto is_ragged = [&](const Dim& size) { return graph_.is_ragged(size); };
    if (std::ranges::count_if(sizes, is_ragged) != 1) return std::nullopt;
    return element_count(Shape(sizes.begin(), std::ranges::find_if(sizes, is_ragged)));
  }

  ValueId pad_step(const ops::Reshape& step, const Padded& x) {
    const Shape from = graph_.padded(x.sizes), to = graph_.padded(step.shape);
    const std::optional<Dim> outer = count_before_ragged_axis(x.sizes);
    if ((outer && outer == count_before_ragged_axis(step.shape) &&
         element_count(from) == element_count(to)) ||
        (!graph_.is_ragged(x.sizes) && !graph_.is_ragged(step.shape)))
      return graph_.reshaped(x.value, to);
    // An element's row-major index among those that mean something gives its coordinates in the operand.
    Formula f(graph_, std::max(static_cast<int>(to.size()), 1));
    int index = to.empty() ? f.position(0, 1) : f.size(0), source = f.size(0);
    for (int axis = 0; axis < to.size(); ++axis)
      index = f(add, {f(mul, {index, f.size(step.shape[axis])}), f.position(axis, to[axis])});
    const Shape strides = row_major_strides(from);
    for (int axis = rank_of(x) - 1; axis >= 0; --axis) {
      const int size = f(max, {f.size(x.sizes[axis]), f.size(1)});
      source = f(add, {source, f(mul, {f(mod, {index, size}), f.size(strides[axis])})});
      index = f(div, {index, size});
    }
    const ValueId flat = graph_.reshaped(x.value, {element_count(from)});
    return graph_.reshaped(graph_.add(ops::Gather{}, {flat, f.finish(source)}), to);
  }

  ValueId pad(const ops::Concat& op) {
    std::vector<ValueId> parts;
    for (const Padded& part : operands_) {
      Shape shape = padded_result_;
      shape[op.axis] = graph_.padded(part.sizes[op.axis]);
      parts.push_back(graph_.fitted(part.value, shape));
    }
    const ValueId joined = graph_.add(op, parts);
    const auto leaves_gap = [&](const Padded& part) { return graph_.is_ragged(part.sizes[op.axis]); };
    if (std::none_of(operands_.begin(), operands_.end() - 1, leaves_gap)) return joined;
    Formula f(graph_, 1);
    const int position = f.position(0, padded_result_[op.axis]);
    int index = position;
    Dim start = 0, padded_start = 0;
    for (const Padded& part : std::span(operands_).first(operands_.size() - 1)) {
      start = start + part.sizes[op.axis];
      padded_start = padded_start + graph_.padded(part.sizes[op.axis]);
      index = f(select, {f(less, {position, f.size(start)}), index,
                         f(add, {position, f.size(padded_start - start)})});
    }
    return graph_.add(ops::Gather{op.axis}, {joined, f.finish(index)});
  }

  ValueId pad(const ops::Pad& op) {
    require(op.mode == ops::Pad::Mode::constant);
    const Padded& x = operands_[0];
    ValueId value = x.value;
    for (int axis = 0; axis < rank_of(x); ++axis) {
      const Dim &before = op.before[axis], &length = padded_result_[axis];
      if (before == 0 && op.after[axis] == 0) {
        value = graph_.fitted(value, axis, length);
        continue;
      }
      Formula shift(graph_, 1), f(graph_, rank_of(x));
      value = before == 0
                  ? graph_.fitted(value, axis, length)
                  : graph_.add(
                        ops::Gather{axis},
                        {value, shift.finish(shift(sub, {shift.position(0, length), shift.size(before)}))});
      const int position = f.position(axis, length);
      const int is_inside = f(bit_and, {f(less_equal, {f.size(before), position}),
                                        f(less, {position, f.size(before + x.sizes[axis])})});
      const int filler = f.filler(op.value, graph_.dtype(value));
      value = f.finish(f(select, {is_inside, f.tensor(value), filler}));
    }
    return value;
  }

  // A check's bounds must be known to the host, so ragged ones are checked through the distance from them.
  ValueId checked(const ops::Check& check, const Padded& x) {
    const bool has_ragged_bounds = graph_.is_ragged(Shape{check.least, check.most});
    Formula f(graph_, rank_of(x));
    const DType dtype = graph_.dtype(x.value);
    if (check.kind == ops::Check::Kind::divisor)
      return graph_.add(check, {graph_.masked(x.value, x.sizes, 1)});
    if (!has_ragged_bounds && (check.most - check.least).lower() >= 0) {
      const int allowed = f.cast(f.size(check.least), dtype);
      return graph_.add(check, {f.finish(f(select, {f.is_within(x.sizes), f.tensor(x.value), allowed}))});
    }
    const int value = f.cast(f.tensor(x.value), DType::i64);
    const int distance = f(max, {f(sub, {f.size(check.least), value}), f(sub, {value, f.size(check.most)})});
    const ValueId excess =
        f.finish(f(select, {f.is_within(x.sizes), f(max, {distance, f.size(0)}), f.size(0)}));
    const ValueId zero = graph_.add(
        ops::Check{.subject = check.subject + " is out of range. Its distance from the range"}, {excess});
    Formula same(graph_, rank_of(x));
    return same.finish(same(add, {same.tensor(x.value), same.cast(same.tensor(zero), dtype)}));
  }

  ValueId pad(const ops::Check& op) { return checked(op, operands_[0]); }

  ValueId pad(const ops::Gather& op) {
    const Padded &data = operands_[0], &indices = operands_[1];
    ValueId picks = op.check ? checked(*op.check, indices) : indices.value;
    if (const Dim& size = data.sizes[op.axis]; graph_.is_ragged(size)) {
      Formula f(graph_, rank_of(indices));
      const int index = f.cast(f.tensor(picks), DType::i64), zero = f.size(0);
      const int from_front = f(select, {f(less, {index, zero}), f(add, {index, f.size(size)}), index});
      picks = f.finish(f(max, {f(min, {from_front, f.size(size - 1)}), zero}));
    }
    return graph_.add(ops::Gather{op.axis}, {data.value, picks});
  }

  ValueId pad(const ops::Reduce& op) {
    using Kind = ops::Reduce::Kind;
    const Padded& x = operands_[0];
    const bool is_ragged =
        std::ranges::any_of(op.axes, [&](int64_t axis) { return graph_.is_ragged(x.sizes[axis]); });
    require(!is_ragged || (op.kind != Kind::mean && !op.last_index));
    const double neutral = op.kind == Kind::sum                               ? 0
                           : op.kind == Kind::product                         ? 1
                           : op.kind == Kind::max || op.kind == Kind::arg_max ? -INFINITY
                                                                              : INFINITY;
    return graph_.add(op, {masked_along(x, op.axes, neutral)});
  }

  ValueId pad(const ops::Scan& op) { return graph_.add(op, {operands_[0].value}); }

  // The padding gets the key that sorts last, and loses every tie since it comes later.
  ValueId pad(const ops::Sort& op) {
    const Padded& keys = operands_[0];
    const double last = op.descending ? -INFINITY : is_float(graph_.dtype(keys.value)) ? NAN : INFINITY;
    const Dim count = kiln::min(padded_result_[1], graph_.padded(keys.sizes[1]));
    return graph_.add(ops::Sort{count, op.descending}, {masked_along(keys, {1}, last)});
  }

  ValueId pad(const ops::Scatter& op) {
    const ValueId targets = masked_along(operands_[1], {0}, INFINITY);
    const Shape updates = {graph_.shape(targets)[0], padded_result_[1]};
    return graph_.add(op, {operands_[0].value, targets, graph_.fitted(operands_[2].value, updates)});
  }

  ValueId pad(ops::NMS op) {
    std::vector<ValueId> values = {masked_along(operands_[0], {2}, -INFINITY)};
    Shape boxes = graph_.shape(values[0]);
    boxes.emplace_back(4);
    if (operands_.size() > 1) {
      if (operands_[1].sizes[1] == 1) boxes[1] = 1;
      values.push_back(graph_.fitted(operands_[1].value, boxes));
    }
    if (operands_.size() > 2) values.push_back(operands_[2].value);
    op.limit = padded_result_[2];
    return graph_.add(op, values);
  }

  PaddedGraph& graph_;
  const std::vector<Padded>& operands_;
  Shape result_, padded_result_;
};

}  // namespace

ValueId add_padded_op(PaddedGraph& graph, const Op& op, const std::vector<Padded>& operands,
                      const Shape& result) {
  using namespace ops;
  const ValueId value = OpPadder(graph, operands, result)
                            .pad_one_of<Pointwise, DimValues, View, Concat, Pad, Check, Gather, Reduce, Scan,
                                        Sort, Scatter, NMS>(op);
  return graph.fitted(value, graph.padded(result));
}

}  // namespace kiln::passes
