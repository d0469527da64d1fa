#include "cpu/kernels/epilogue.h"

#include <algorithm>

namespace kiln::cpu {
namespace {

// The one instruction that reads `value`, if it does so once; else -1.
int only_reader(const Program& program, int value) {
  int reader = -1, reads = 0;
  for (int i = value + 1; i <= program.result(); ++i) {
    const Instruction& instruction = program.code()[i];
    const auto count =
        std::count(instruction.args.begin(), instruction.args.begin() + info(instruction.op).arity, value);
    if (count > 0) reader = i;
    reads += count;
  }
  return reads == 1 ? reader : -1;
}

}  // namespace

Epilogue::Epilogue(Call& call, int column_axis, int64_t patch_elements)
    : output_(call.output()),
      operands_(call.inputs().subspan(2)),
      rows_(output_.shape, axes_except(column_axis, output_.rank()), Mapper::strides_of(output_, operands_)),
      columns_(output_.shape, {column_axis}, Mapper::strides_of(output_, operands_)),
      rest_(has_byte_factors(call) ? call.program()
                                   : absorb_start(call.program().pruned(call.program().result()))),
      mapper_(call, rest_, operands_, true, rows_, columns_),
      writes_output_(rest_ == Program::identity(DType::f32) && has_even_lines(0)),
      sums_(call.reserve<float>(writes_output_ ? 0 : patch_elements)) {}

// Array 0 is the output, and array i the program's operand i.
bool Epilogue::has_even_lines(int array) const {
  return array <= operands_.size() && (array == 0 ? output_ : operands_[array - 1]).dtype == DType::f32 &&
         (columns_.count() == 1 || columns_.step(array) == 1) && rows_.is_even(array);
}

// `op` combines the value so far with `other`. It is absorbed only where Destination's fixed order rounds and
// clamps as the program does.
bool Epilogue::absorb(ScalarOp op, const Instruction& other) {
  const auto narrow = [&](float& bound, double value) {
    const bool is_inside = clamp_.lower <= value && value <= clamp_.upper;
    if (is_inside) bound = static_cast<float>(value);
    return is_inside;
  };
  if (op == ScalarOp::relu) return narrow(clamp_.lower, 0);
  if (other.op == ScalarOp::constant) {
    return (op == ScalarOp::max && narrow(clamp_.lower, other.real)) ||
           (op == ScalarOp::min && narrow(clamp_.upper, other.real));
  }
  const int operand = other.args[0];
  const bool is_clamped = clamp_.lower != Destination().lower || clamp_.upper != Destination().upper;
  if (op != ScalarOp::add || other.op != ScalarOp::input || is_clamped || residual_ ||
      !has_even_lines(operand)) {
    return false;
  }
  (rows_.step(operand) == 0 && !bias_ ? bias_ : residual_) = operand;
  return true;
}

Program Epilogue::absorb_start(const Program& program) {
  const std::vector<Instruction>& code = program.code();
  const Instruction sum = Program::identity(DType::f32).code()[0];
  int value = static_cast<int>(std::find(code.begin(), code.end(), sum) - code.begin());
  for (int reader = only_reader(program, value); reader >= 0; reader = only_reader(program, value)) {
    const auto [a, b, c] = code[reader].args;
    if (!absorb(code[reader].op, code[a == value && b >= 0 ? b : a])) break;
    value = reader;
  }
  Program rest;
  for (int i = 0; i <= program.result(); ++i) rest.append(i == value ? sum : code[i]);
  return rest.pruned(rest.result());
}

Destination Epilogue::destination(const Patch& patch, const Worker& worker) const {
  Destination to = clamp_;
  if (bias_) to.bias = operands_[bias_ - 1].as<float>() + patch.column;
  if (residual_) {
    to.residual_stride = rows_.step(residual_);
    to.residual = operands_[residual_ - 1].as<float>() + patch.row * to.residual_stride + patch.column;
  }
  to.stride = writes_output_ ? rows_.step(0) : patch.columns;
  to.data = writes_output_ ? output_.as<float>() + patch.row * to.stride + patch.column : sums_.of(worker);
  return to;
}

void Epilogue::finish(const Patch& patch, const Worker& worker) const {
  if (!writes_output_) mapper_.apply(patch, sums_.of(worker), worker);
}

}  // namespace kiln::cpu
