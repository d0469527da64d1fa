#include "ops/movement/view.h"

#include <algorithm>

#include "ops/arrays.h"
#include "ops/movement/order.h"
#include "ops/operand_checks.h"

namespace kiln::ops {
namespace {

void check_sizes(const Shape& shape, Constraints& needs) {
  for (const Dim& size : shape) {
    if (size.lower() < 0) needs.require_at_least(size, 0, fmt::format("each size in {}", to_string(shape)));
  }
}

void check_step(const Reshape& step, const Shape& shape, Constraints& needs) {
  check_sizes(step.shape, needs);
  needs.require_equal(
      element_count(shape), element_count(step.shape),
      fmt::format("the element counts of {} and its new shape {}", to_string(shape), to_string(step.shape)));
}

void check_step(const Transpose& step, const Shape& shape, Constraints& /*needs*/) {
  if (!std::ranges::is_permutation(step.order, identity_order(static_cast<int>(shape.size())))) {
    fail(ErrorKind::invalid_model, "The transpose's order {} must name each axis of {} once.",
         to_string(step.order), to_string(shape));
  }
}

void check_step(const Slice& step, const Shape& shape, Constraints& needs) {
  check_entry_per_axis("slice", "starts", step.starts.size(), shape);
  check_entry_per_axis("slice", "sizes", step.sizes.size(), shape);
  check_entry_per_axis("slice", "steps", step.steps.size(), shape);
  check_sizes(step.sizes, needs);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (step.steps[axis] == 0) fail(ErrorKind::invalid_model, "The slice's step on axis {} is zero.", axis);
    Dim lowest = step.starts[axis], highest = lowest + (step.sizes[axis] - 1) * step.steps[axis];
    if (step.steps[axis] < 0) std::swap(lowest, highest);
    const Dim taken = min(step.sizes[axis], 1);  // An empty slice may start anywhere.
    needs.require_at_least(lowest * taken, 0, fmt::format("the slice's lowest index on axis {}", axis));
    needs.require_at_least(shape[axis], (highest + 1) * taken,
                           fmt::format("the size of axis {}, which the slice must stay inside", axis));
  }
}

void check_step(const Broadcast& step, const Shape& shape, Constraints& needs) {
  check_sizes(step.shape, needs);
  check_broadcasts_to(shape, step.shape, needs);
}

Tensor apply_step(const ViewStep& step, const Tensor& x, SymbolValues symbols) {
  if (const auto* reshape = std::get_if<Reshape>(&step)) return x.reshaped(evaluate(reshape->shape, symbols));
  if (const auto* transpose = std::get_if<Transpose>(&step)) return transposed(x, transpose->order);
  if (const auto* broadcast = std::get_if<Broadcast>(&step)) {
    return broadcasted(x, evaluate(broadcast->shape, symbols));
  }
  const auto& slice = std::get<Slice>(step);
  Tensor result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = slice.starts[axis].evaluate(symbols);
    Ints indices(slice.sizes[axis].evaluate(symbols));
    for (int64_t i = 0; i < indices.size(); ++i) indices[i] = start + i * slice.steps[axis];
    if (start != 0 || indices.size() != x.shape()[axis]) result = take(result, axis, indices);
  }
  return result;
}

std::string step_text(const ViewStep& step) {
  if (const auto* reshape = std::get_if<Reshape>(&step)) return "reshape" + to_string(reshape->shape);
  if (const auto* transpose = std::get_if<Transpose>(&step)) return "transpose" + to_string(transpose->order);
  if (const auto* broadcast = std::get_if<Broadcast>(&step)) return "broadcast" + to_string(broadcast->shape);
  const auto& slice = std::get<Slice>(step);
  return fmt::format("slice(starts={} sizes={} steps={})", to_string(slice.starts), to_string(slice.sizes),
                     to_string(slice.steps));
}

}  // namespace

OutputTypes View::infer(InputTypes inputs, Constraints& needs) const {
  check_operand_count(name, inputs, 1);
  TensorType result = inputs[0];
  for (const ViewStep& step : steps) {
    std::visit([&](const auto& held) { check_step(held, result.shape, needs); }, step);
    result.shape = shape_after(step, result.shape);
  }
  return {result};
}

void View::evaluate(const Evaluation& evaluation) const {
  Tensor result = evaluation.inputs[0];
  for (const ViewStep& step : steps) result = apply_step(step, result, evaluation.symbols);
  evaluation.outputs[0] = result;
}

std::string View::attributes() const {
  std::string text;
  for (const ViewStep& step : steps) text += (text.empty() ? "" : " ") + step_text(step);
  return text;
}

Shape shape_after(const ViewStep& step, const Shape& shape) {
  if (const auto* reshape = std::get_if<Reshape>(&step)) return reshape->shape;
  if (const auto* transpose = std::get_if<Transpose>(&step)) return permuted(shape, transpose->order);
  if (const auto* broadcast = std::get_if<Broadcast>(&step)) return broadcast->shape;
  return std::get<Slice>(step).sizes;
}

Traits View::traits() const {
  const auto has_symbols = [](const ViewStep& step) {
    if (const auto* slice = std::get_if<Slice>(&step))
      return !is_static(slice->starts) || !is_static(slice->sizes);
    return !std::holds_alternative<Transpose>(step) && !is_static(shape_after(step, {}));
  };
  return {.pattern = Pattern::injective,
          .aliases = true,
          .has_symbols = std::ranges::any_of(steps, has_symbols),
          .selects = true};
}

bool is_reshape(const Op& op) {
  const auto* view = op.as<View>();
  return view && std::ranges::all_of(
                     view->steps, [](const ViewStep& step) { return std::holds_alternative<Reshape>(step); });
}

}  // namespace kiln::ops
