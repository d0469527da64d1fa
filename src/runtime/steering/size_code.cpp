#include "runtime/steering/size_code.h"

#include <algorithm>

#include "core/shape/dim_program.h"
#include "runtime/fault_monitor.h"

namespace kiln {
namespace {

using SizeOp = SizeInstruction::Op;

std::optional<SizeOp> size_op_of(const Instruction& instruction) {
  if (instruction.type != DType::i64) return std::nullopt;
  switch (instruction.op) {
    case ScalarOp::constant: return SizeOp::constant;
    case ScalarOp::input: return SizeOp::load;
    case ScalarOp::add: return SizeOp::add;
    case ScalarOp::sub: return SizeOp::sub;
    case ScalarOp::mul: return SizeOp::mul;
    case ScalarOp::min: return SizeOp::min;
    case ScalarOp::max: return SizeOp::max;
    default: return std::nullopt;
  }
}

int64_t as_operand(const int64_t* address) { return reinterpret_cast<intptr_t>(address); }

}  // namespace

bool SizeCode::can_compute(const Dim& size, const std::vector<bool>& on_device) {
  if (!mentions(size, on_device)) return true;
  const Program program = dim_program(size);
  return program.code().size() < kLongestSizeCode / 4 &&
         std::ranges::all_of(program.code(),
                             [](const Instruction& one) { return size_op_of(one).has_value(); });
}

void SizeCode::read(const SizeReadback& readback, const int64_t* values) {
  for (const SizeTarget& target : readback.targets) {
    code_.push_back({SizeOp::load, as_operand(values++)});
    pop_into(target, false);
  }
}

SizeAssignment SizeCode::assign(const SizeAssignment& assignment, SymbolValues symbols) {
  SizeAssignment on_host;
  std::vector<size_t> pushed;
  // The last value is pushed first, so that the checks come in the same order as on the host.
  for (size_t i = assignment.values.size(); i-- > 0;) {
    if (needs_device(assignment.targets[i].size)) {
      push(assignment.values[i], symbols);
      pushed.push_back(i);
    } else {
      on_host.targets.insert(on_host.targets.begin(), assignment.targets[i]);
      on_host.values.insert(on_host.values.begin(), assignment.values[i]);
    }
  }
  for (; !pushed.empty(); pushed.pop_back()) {
    const SizeTarget& target = assignment.targets[pushed.back()];
    const Dim& value = assignment.values[pushed.back()];
    pop_into(target, value.lower() >= target.size.lower() && value.upper() <= target.size.upper());
  }
  return on_host;
}

void SizeCode::decide(int64_t block, const Dim& condition, SymbolValues symbols) {
  push(condition, symbols);
  code_.push_back({SizeOp::decide, block});
}

std::vector<SizeInstruction> SizeCode::take() {
  if (code_.size() > kLongestSizeCode)
    fail(ErrorKind::unsupported, "The engine's control flow is too intricate for the GPU to steer.");
  return std::exchange(code_, {});
}

void SizeCode::push(const Dim& size, SymbolValues symbols) {
  const Program program = dim_program(needs_device(size) ? size : size.evaluate(symbols));
  push(program, program.result(), symbols);
}

void SizeCode::push(const Program& program, int index, SymbolValues symbols) {
  const Instruction& instruction = program.code()[index];
  const SizeOp op = size_op_of(instruction).value();
  const auto [first, second, unused] = instruction.args;
  if (op == SizeOp::constant) {
    code_.push_back({op, instruction.integer});
  } else if (op == SizeOp::load) {
    code_.push_back(on_device_[first] ? SizeInstruction{op, as_operand(table_ + first)}
                                      : SizeInstruction{SizeOp::constant, symbols[first]});
  } else {
    push(program, first, symbols);
    push(program, second, symbols);
    code_.push_back({op});
  }
}

void SizeCode::pop_into(const SizeTarget& target, bool is_in_range) {
  if (!is_in_range) {
    code_.insert(code_.end(), {{SizeOp::constant, target.size.lower()},
                               {SizeOp::constant, target.size.upper()},
                               {SizeOp::check, check_id_of(target)}});
  }
  code_.push_back({SizeOp::store, as_operand(table_ + target.size.symbol_index())});
}

}  // namespace kiln
