#include "cuda/tactics/program_code.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/tactics/kernel_writer.h"

namespace kiln::cuda {
namespace {

// An approximation must stay a small relative error of the result, which cancellation or a step would undo.
bool tolerates_coarse_functions(const Program& program) {
  return std::all_of(program.code().begin(), program.code().end(), [](const Instruction& instruction) {
    switch (instruction.op) {
      case ScalarOp::input:
      case ScalarOp::constant:
      case ScalarOp::add:
      case ScalarOp::mul:
      case ScalarOp::div:
      case ScalarOp::neg:
      case ScalarOp::relu:
      case ScalarOp::min:
      case ScalarOp::max:
      case ScalarOp::exp:
      case ScalarOp::erf:
      case ScalarOp::sigmoid: return true;
      default: return false;
    }
  });
}

std::string instruction_code(const Program& program, const Instruction& instruction,
                             const std::vector<std::string>& operands, bool coarse) {
  const auto [x, y, z] = instruction.args;
  const DType type = compute_type(instruction.type);
  switch (instruction.op) {
    case ScalarOp::input: return operands[x];
    case ScalarOp::constant:
      return is_float(type) ? literal(instruction.real, type) : literal(instruction.integer, type);
    case ScalarOp::select: return fmt::format("v{} ? v{} : v{}", x, y, z);
    case ScalarOp::cast:
      if (const Instruction& source = program.code()[x];
          type == DType::i8 && source.op == ScalarOp::round && source.type == DType::f32) {
        return fmt::format("narrow<signed char>(v{})", source.args[0]);
      }
      return fmt::format("widen(narrow<{}>(scalar_cast<{}>(v{})))", type_name(instruction.type),
                         type_name(type), x);
    default: break;
  }
  const ScalarOpInfo& op = info(instruction.op);
  if (coarse && type == DType::f32) {
    if (instruction.op == ScalarOp::exp || instruction.op == ScalarOp::sigmoid)
      return fmt::format("coarse_{}(v{})", op.name, x);
    if (instruction.op == ScalarOp::div && program.code()[y].op == ScalarOp::constant) {
      const float reciprocal = 1 / static_cast<float>(program.code()[y].real);
      if (std::isnormal(reciprocal)) return fmt::format("v{} * {}", x, literal(double{reciprocal}, type));
    }
  }
  return op.arity == 1 ? fmt::format("scalar_{}(v{})", op.name, x)
                       : fmt::format("scalar_{}(v{}, v{})", op.name, x, y);
}

}  // namespace

std::string literal(double value, DType dtype) {
  if (dtype == DType::f32)
    return fmt::format("__uint_as_float({:#x})", std::bit_cast<uint32_t>(static_cast<float>(value)));
  return fmt::format("scalar_cast<{}>(__longlong_as_double({:#x}ull))", type_name(dtype),
                     std::bit_cast<uint64_t>(value));
}

std::string literal(int64_t value, DType dtype) {
  return fmt::format("static_cast<{}>({:#x}ull)", type_name(dtype), static_cast<uint64_t>(value));
}

std::string program_code(const Program& program, const std::vector<std::string>& operands,
                         const std::string& result, DType stored) {
  const bool coarse = compute_type(stored) != stored && tolerates_coarse_functions(program);
  std::string code;
  for (int i = 0; i <= program.result(); ++i) {
    code += fmt::format("    const {} v{} = {};\n", type_name(program.type_of(i)), i,
                        instruction_code(program, program.code()[i], operands, coarse));
  }
  return code + fmt::format("    {} = v{};\n", result, program.result());
}

double instruction_count(const Program& program) {
  double count = 0;
  for (const Instruction& instruction : program.code()) {
    if (instruction.op == ScalarOp::input || instruction.op == ScalarOp::constant) continue;
    count += info(instruction.op).kind == ScalarKind::real || instruction.op == ScalarOp::pow ? 10 : 1;
  }
  return count;
}

std::string arithmetic_name(DType dtype) {
  if (is_float(dtype)) return dtype == DType::f64 ? "fp64" : "fp32";
  return std::string(to_string(dtype));
}

}  // namespace kiln::cuda
