#include "runtime/input_shapes.h"

#include <algorithm>

#include "plan/control.h"

namespace kiln {
namespace {

void check_range(const Port& port, const Ints& shape) {
  if (shape.size() != port.shape.size()) {
    fail(ErrorKind::invalid_argument, "Input '{}' has shape {}, but the engine takes {} axes: {}.", port.name,
         to_string(shape), port.shape.size(), to_string(port.shape));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t lower = std::max<int64_t>(port.shape[axis].lower(), 0), upper = port.shape[axis].upper();
    if (shape[axis] >= lower && shape[axis] <= upper) continue;
    fail(ErrorKind::invalid_argument,
         "Input '{}' has shape {}, whose size on axis {} is {}, but the engine was built for {}.", port.name,
         to_string(shape), axis, shape[axis], range_text(lower, upper));
  }
}

}  // namespace

InputShapes::InputShapes(const Plan& plan) : plan_(plan), symbols_(typical_values(plan.symbols)) {
  for (const Port& port : plan.inputs) {
    shapes_.push_back(is_static(port.shape) ? std::optional(constants(port.shape)) : std::nullopt);
  }
}

bool InputShapes::set(int input, const Ints& shape) {
  if (shapes_[input] == shape) return false;
  check_range(plan_.inputs[input], shape);
  shapes_[input] = shape;
  resolved_ = false;
  return true;
}

const Ints& InputShapes::get(int input) const {
  const std::optional<Ints>& shape = shapes_[input];
  if (!shape) {
    fail(ErrorKind::invalid_argument, "Input '{}' has the dynamic shape {}, which has not been set.",
         plan_.inputs[input].name, to_string(plan_.inputs[input].shape));
  }
  return *shape;
}

void InputShapes::read_symbols() {
  for (int input = static_cast<int>(shapes_.size()) - 1; input >= 0; --input) {
    const Ints& shape = get(input);
    for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
      const int symbol = plan_.inputs[input].shape[axis].symbol_index();
      if (symbol >= 0) symbols_[symbol] = shape[axis];  // Its first appearance is written last, and decides.
    }
  }
}

void InputShapes::check_derived_sizes() const {
  for (size_t input = 0; input < shapes_.size(); ++input) {
    const Port& port = plan_.inputs[input];
    const Ints& shape = get(input);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t expected = port.shape[axis].evaluate(symbols_);
      if (shape[axis] == expected) continue;
      fail(ErrorKind::invalid_argument,
           "Input '{}' has size {} on axis {}, but that size is '{}', which the other sizes make {}.",
           port.name, shape[axis], axis, to_string(port.shape[axis]), expected);
    }
  }
}

const Ints& InputShapes::symbols() {
  if (resolved_) return symbols_;
  read_symbols();
  check_derived_sizes();
  resolved_ = true;
  return symbols_;
}

std::string range_text(int64_t lower, int64_t upper) {
  return lower == upper ? std::to_string(lower) : fmt::format("{} to {}", lower, upper);
}

}  // namespace kiln
