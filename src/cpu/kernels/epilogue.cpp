#include "cpu/kernels/epilogue.h"

namespace kiln::cpu {
namespace {

Mapper make_mapper(Call& call, int column_axis) {
  const Array& output = call.output();
  const std::span<const Array> operands = call.inputs().subspan(2);
  const std::vector<Ints> strides = Mapper::strides_of(output, operands);
  Ints row_axes = axis_range(0, output.rank());
  std::erase(row_axes, column_axis);
  return {call, operands, true, Axes(output.shape, row_axes, strides),
          Axes(output.shape, {column_axis}, strides)};
}

}  // namespace

Epilogue::Epilogue(Call& call, int column_axis, int64_t patch_elements)
    : output_(call.output()),
      operands_(call.inputs().subspan(2)),
      mapper_(make_mapper(call, column_axis)),
      shortcut_(find_shortcut(call.program())),
      sums_(call.reserve<float>(shortcut_ ? 0 : patch_elements)) {}

bool Epilogue::has_even_lines(int array) const {
  const DType dtype = array == 0 ? output_.dtype : operands_[array - 1].dtype;
  const Axes& columns = mapper_.columns();
  return dtype == DType::f32 && (columns.count() == 1 || columns.step(array) == 1) &&
         mapper_.rows().is_even(array);
}

// `instruction` combines the value so far with instruction `other`. It is absorbed only in an order that
// rounds and clamps as the program does.
bool Epilogue::absorb(const Program& program, const Instruction& instruction, int other,
                      Shortcut& shortcut) const {
  float &lower = shortcut.bounds.lower, &upper = shortcut.bounds.upper;
  const auto narrow = [&](float& bound, double value) {
    if (!(lower <= value && value <= upper)) return false;
    bound = static_cast<float>(value);
    return true;
  };
  if (instruction.op == ScalarOp::relu) return narrow(lower, 0);
  if (other < 0) return false;
  const Instruction& leaf = program.code()[other];
  if (leaf.op == ScalarOp::constant) {
    return (instruction.op == ScalarOp::max && narrow(lower, leaf.real)) ||
           (instruction.op == ScalarOp::min && narrow(upper, leaf.real));
  }
  const int operand = leaf.args[0];
  const bool is_clamped = lower != Destination().lower || upper != Destination().upper;
  if (instruction.op != ScalarOp::add || leaf.op != ScalarOp::input || operand == 0 || is_clamped ||
      shortcut.residual || !has_even_lines(operand)) {
    return false;
  }
  (mapper_.rows().step(operand) == 0 && !shortcut.bias ? shortcut.bias : shortcut.residual) = operand;
  return true;
}

std::optional<Epilogue::Shortcut> Epilogue::find_shortcut(const Program& program) const {
  if (!has_even_lines(0)) return std::nullopt;
  Shortcut shortcut;
  int value = -1;  // The instruction that the shortcut computes so far.
  for (int i = 0; i <= program.result(); ++i) {
    const Instruction& instruction = program.code()[i];
    const auto [a, b, c] = instruction.args;
    if (instruction.op == ScalarOp::input && a == 0 && value < 0) value = i;
    if (instruction.op == ScalarOp::input || instruction.op == ScalarOp::constant) continue;
    if (value < 0 || (a != value && b != value) ||
        !absorb(program, instruction, a == value ? b : a, shortcut)) {
      return std::nullopt;
    }
    value = i;
  }
  return value == program.result() ? std::optional(shortcut) : std::nullopt;
}

Destination Epilogue::destination(const Patch& patch, const Worker& worker) const {
  if (!shortcut_) return {sums_.of(worker), patch.columns};
  Destination to = shortcut_->bounds;
  to.data = output_.as<float>();
  to.stride = mapper_.rows().step(0);
  if (shortcut_->bias) to.bias = operands_[shortcut_->bias - 1].as<float>();
  if (shortcut_->residual) {
    to.residual = operands_[shortcut_->residual - 1].as<float>();
    to.residual_stride = mapper_.rows().step(shortcut_->residual);
  }
  return to.at(patch.row, patch.column);
}

void Epilogue::finish(const Patch& patch, const Worker& worker) const {
  if (!shortcut_) mapper_.apply(patch, sums_.of(worker), worker);
}

}  // namespace kiln::cpu
