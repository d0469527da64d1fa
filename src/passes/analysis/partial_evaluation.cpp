#include "passes/analysis/partial_evaluation.h"

#include <algorithm>
#include <cmath>

#include "ops/arrays.h"
#include "passes/analysis/queries.h"

namespace kiln::passes {
namespace {

// Returns the argument that the instruction's result equals, or -1.
int equal_argument(const Program& program, const Instruction& instruction) {
  using enum ScalarOp;
  const std::array<int, 3>& args = instruction.args;
  const auto literal = [&](int arg) { return literal_of(program.code()[args[arg]]); };
  // The neutral element leaves the other argument, and the absorbing one is the result itself.
  const auto either = [&](double neutral, double absorbing) {
    for (const int arg : {0, 1}) {
      if (literal(arg) == neutral) return args[1 - arg];
      if (literal(arg) == absorbing) return args[arg];
    }
    return -1;
  };
  const bool is_logical = instruction.type == DType::boolean;
  switch (instruction.op) {
    case select:
      if (program.code()[args[1]] == program.code()[args[2]]) return args[1];
      return std::isnan(literal(0)) ? -1 : args[literal(0) != 0 ? 1 : 2];
    case add: return either(0, -INFINITY);
    case sub: return literal(1) == 0 ? args[0] : -1;
    case mul: return either(1, 0);
    case bit_and: return is_logical ? either(1, 0) : -1;
    case bit_or: return is_logical ? either(0, 1) : -1;
    default: return -1;
  }
}

// Appends the instruction, or something simpler, and returns the index of its value.
int append_folded(Program& program, const Instruction& instruction) {
  const auto is_constant = [&](int arg) { return program.code()[arg].op == ScalarOp::constant; };
  if (arguments(instruction).empty()) return program.append(instruction);
  if (!std::ranges::all_of(arguments(instruction), is_constant)) {
    const int equal = equal_argument(program, instruction);
    return equal >= 0 ? equal : program.append(instruction);
  }
  const int call = program.append(instruction);
  const Tensor value = ops::apply_program(program.pruned(call), {}, {1});
  return is_float(value.dtype()) ? program.constant(value.to_doubles()[0], value.dtype())
                                 : program.integer(value.to_ints()[0], value.dtype());
}

}  // namespace

double literal_of(const Instruction& instruction) {
  if (instruction.op != ScalarOp::constant) return std::nan("");
  return is_float(instruction.type) ? instruction.real : static_cast<double>(instruction.integer);
}

Program partially_evaluated(const Program& program, const std::map<int, double>& known) {
  Program result;
  std::vector<int> new_index;
  for (int i = 0; i <= program.result(); ++i) {
    Instruction instruction = program.code()[i];
    for (size_t arg = 0; arg < arguments(instruction).size(); ++arg)
      instruction.args[arg] = new_index[instruction.args[arg]];
    new_index.push_back(known.contains(i) ? result.constant(known.at(i), program.type_of(i))
                                          : append_folded(result, instruction));
  }
  return result.pruned(new_index.back());
}

}  // namespace kiln::passes
