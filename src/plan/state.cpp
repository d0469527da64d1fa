#include "plan/state.h"

#include <algorithm>

namespace kiln {
namespace {

int length_axis_of(const Plan& plan, const IOTensor& input, const IOTensor& output) {
  if (output.form.capacity > 0) {
    const int axis = output.form.append_axis;
    return is_same_size(plan, input.shape[axis], output.shape[axis]) ? -1 : axis;
  }
  for (int axis = 0; axis < std::ssize(input.shape); ++axis) {
    if (!input.shape[axis].is_constant() && !is_same_size(plan, input.shape[axis], output.shape[axis]))
      return axis;
  }
  return -1;
}

// A recurrent layer's state is [layers, batch, hidden], so the batch need not come first. It is a dynamic
// size that an ordinary input shares, or else a size that equals the first of the first ordinary input.
int row_axis_of(const Plan& plan, const Shape& shape, int length_axis) {
  const auto first_axis = [&](const auto& suits) {
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (axis != length_axis && suits(shape[axis])) return axis;
    }
    return -1;
  };
  const std::span<const IOTensor> inputs = ordinary_inputs(plan);
  const int shared = first_axis([&](const Dim& size) {
    const auto is_it = [&](const Dim& other) { return is_same_size(plan, size, other); };
    return !size.is_constant() && std::ranges::any_of(inputs, [&](const IOTensor& io) {
      return std::ranges::any_of(io.shape, is_it);
    });
  });
  if (shared >= 0 || inputs.empty() || inputs[0].shape.empty()) return shared;
  return first_axis([&](const Dim& size) { return size == inputs[0].shape[0]; });
}

}  // namespace

std::span<const IOTensor> ordinary_inputs(const Plan& plan) {
  return std::span(plan.inputs).first(plan.inputs.size() - plan.state_count);
}

std::span<const IOTensor> ordinary_outputs(const Plan& plan) {
  return std::span(plan.outputs).first(plan.outputs.size() - plan.state_count);
}

std::vector<StateTensor> states_of(const Plan& plan) {
  std::vector<StateTensor> states;
  for (int i = 0; i < plan.state_count; ++i) {
    StateTensor state{.input = static_cast<int>(ordinary_inputs(plan).size()) + i,
                      .output = static_cast<int>(ordinary_outputs(plan).size()) + i};
    state.length_axis = length_axis_of(plan, plan.inputs[state.input], plan.outputs[state.output]);
    state.row_axis = row_axis_of(plan, plan.inputs[state.input].shape, state.length_axis);
    states.push_back(state);
  }
  return states;
}

bool is_same_size(const Plan& plan, const Dim& a, const Dim& b) {
  std::vector<Dim> equals{a};
  for (size_t next = 0; next < equals.size(); ++next) {
    if (equals[next] == b) return true;
    for (const Constraint& rule : plan.constraints.list) {
      if (rule.allows_greater || (rule.left != equals[next] && rule.right != equals[next])) continue;
      const Dim& other = rule.left == equals[next] ? rule.right : rule.left;
      if (std::ranges::count(equals, other) == 0) equals.push_back(other);
    }
  }
  return false;
}

Shape stored_shape(const IOEncoding& form, const Shape& shape) {
  Shape stored = packed_shape(form.packing, shape);
  if (form.capacity > 0) stored.at(form.append_axis) = form.capacity;
  return stored;
}

void check_state_pair(const IOTensor& input, const IOTensor& output, ErrorKind kind) {
  const auto can_be_equal = [](const Dim& a, const Dim& b) {
    return a.lower() <= b.upper() && b.lower() <= a.upper();
  };
  if (input.dtype != output.dtype || !std::ranges::equal(input.shape, output.shape, can_be_equal)) {
    fail(kind, "Output '{}' is {}{}, so it cannot be the state of input '{}', which is {}{}.", output.name,
         to_string(output.dtype), to_string(output.shape), input.name, to_string(input.dtype),
         to_string(input.shape));
  }
  for (const IOTensor* io : {&input, &output}) {
    if (io->form.packing != IOFormat::linear || io->form.scale != 0)
      fail(kind, "'{}' is state, so it can have neither a layout nor a scale.", io->name);
  }
}

void validate_states(const Plan& plan) {
  const auto require = [](bool condition) {
    if (!condition) fail(ErrorKind::invalid_engine, "The states do not fit the inputs and the outputs.");
  };
  require(plan.state_count >= 0 && plan.state_count <= std::ssize(plan.inputs) &&
          plan.state_count <= std::ssize(plan.outputs));
  for (const auto& ordinary : {ordinary_inputs(plan), ordinary_outputs(plan)}) {
    for (const IOTensor& io : ordinary) require(io.form.capacity == 0);
  }
  for (int i = 1; i <= plan.state_count; ++i) {
    const IOTensor &input = plan.inputs.end()[-i], &output = plan.outputs.end()[-i];
    check_state_pair(input, output, ErrorKind::invalid_engine);
    const int axis = output.form.append_axis;
    require(input.form.capacity == output.form.capacity && input.form.append_axis == axis);
    if (output.form.capacity == 0) continue;
    require(axis >= 0 && axis < std::ssize(output.shape) && !plan.buffers[output.buffer].grows);
    require(output.form.capacity >=
            std::max({int64_t{1}, input.shape[axis].upper(), output.shape[axis].upper()}));
  }
}

}  // namespace kiln
