#include "cuda/codegen/program_code.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/codegen/kernel_writer.h"

namespace kiln::cuda {
namespace {

// An approximation must remain a small relative error of the result. Cancellation or a discontinuity would
// amplify it, so it may flow only through these operations.
bool tolerates_approximation(ScalarOp op) {
  using enum ScalarOp;
  constexpr ScalarOp kTolerant[] = {add, mul, div, neg, relu, prelu, min, max, exp, erf, tanh, sigmoid};
  return std::ranges::count(kTolerant, op) > 0;
}

// Returns, for each instruction, whether it must be computed in full precision.
std::vector<bool> exact_instructions(const ReductionProgram& program, const std::vector<DType>& stored) {
  const std::vector<Instruction>& code = program.code.code();
  std::vector<bool> is_exact(code.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    // The store rounds a float to 16 bits or fewer. That includes an epilogue's result that it quantizes to
    // i8.
    const bool is_rounded = program.code.type_of(program.results[i]) == DType::f32 && size_of(stored[i]) < 4;
    if (!is_rounded) is_exact[program.results[i]] = true;
  }
  for (int i = program.code.result(); i >= 0; --i) {
    const int read = program.statistic_read(code[i]);
    if (read >= 0 && (is_exact[i] || program.statistics[read].kind == Statistic::Kind::variance))
      is_exact[program.statistics[read].term] = true;
    if (!is_exact[i] && tolerates_approximation(code[i].op)) continue;
    for (int j = 0; j < info(code[i].op).arity; ++j) is_exact[code[i].args[j]] = true;
  }
  return is_exact;
}

// Scaled views an instruction as the result of instruction `value` times a literal.
struct Scaled {
  int value;
  float factor = 1;
};

Scaled as_scaled(const Program& program, int index) {
  const Instruction& instruction = program.code()[index];
  if (instruction.op != ScalarOp::mul && instruction.op != ScalarOp::div) return {index};
  int value = instruction.args[0], other = instruction.args[1];
  if (instruction.op == ScalarOp::mul && program.code()[value].op == ScalarOp::constant)
    std::swap(value, other);
  if (program.code()[other].op != ScalarOp::constant) return {index};
  const auto number = static_cast<float>(program.code()[other].real);
  const float factor = instruction.op == ScalarOp::mul ? number : 1 / number;
  return std::isnormal(factor) ? Scaled{value, factor} : Scaled{index};
}

// Returns the index of f if the instruction computes 1 + f, where f is an erf or a tanh. Otherwise returns
// -1.
int gate_of(const Program& program, int index) {
  const Instruction& sum = program.code()[index];
  for (int i = 0; sum.op == ScalarOp::add && i < 2; ++i) {
    const Instruction &one = program.code()[sum.args[i]], &f = program.code()[sum.args[1 - i]];
    if (one.op == ScalarOp::constant && one.real == 1 && (f.op == ScalarOp::erf || f.op == ScalarOp::tanh))
      return sum.args[1 - i];
  }
  return -1;
}

// Matches GELU's c * x * (1 + f), with its factors in any order, and returns code of one multiplication and
// one FMA. Returns an empty string if there is no match.
std::string gelu_code(const Program& program, int index) {
  const Scaled whole = as_scaled(program, index);
  const Instruction& product = program.code()[whole.value];
  for (int i = 0; product.op == ScalarOp::mul && i < 2; ++i) {
    const Scaled x = as_scaled(program, product.args[i]), gate = as_scaled(program, product.args[1 - i]);
    const float factor = whole.factor * x.factor * gate.factor;
    if (gate_of(program, gate.value) < 0 || !std::isnormal(factor)) continue;
    return fmt::format("coarse_gate(v{} * {}, v{})", x.value, literal(double{factor}, DType::f32),
                       gate_of(program, gate.value));
  }
  return {};
}

// Matches SiLU's x * sigmoid(x). Returns an empty string if there is no match.
std::string silu_code(const Program& program, int index) {
  const Instruction& product = program.code()[index];
  for (int i = 0; product.op == ScalarOp::mul && i < 2; ++i) {
    const Instruction& gate = program.code()[product.args[1 - i]];
    if (gate.op == ScalarOp::sigmoid && gate.args[0] == product.args[i])
      return fmt::format("coarse_silu(v{})", product.args[i]);
  }
  return {};
}

// Returns faster, approximate code for an f32 instruction, or an empty string if there is none.
std::string coarse_code(const Program& program, int index) {
  const Instruction& instruction = program.code()[index];
  switch (instruction.op) {
    case ScalarOp::exp:
    case ScalarOp::sigmoid:
    case ScalarOp::tanh: return fmt::format("coarse_{}(v{})", info(instruction.op).name, instruction.args[0]);
    case ScalarOp::erf: {
      const Scaled x = as_scaled(program, instruction.args[0]);
      return fmt::format("coarse_erf(v{}, {})", x.value, literal(double{x.factor}, DType::f32));
    }
    default: break;
  }
  if (std::string silu = silu_code(program, index); !silu.empty()) return silu;
  const Scaled scaled = as_scaled(program, index);
  std::string gelu = gelu_code(program, index);
  if (!gelu.empty() || scaled.value == index) return gelu;
  return fmt::format("v{} * {}", scaled.value, literal(double{scaled.factor}, DType::f32));
}

std::string instruction_code(const Program& program, int index, const std::vector<std::string>& operands,
                             bool coarse, bool contracts) {
  if (coarse && program.type_of(index) == DType::f32) {
    if (std::string code = coarse_code(program, index); !code.empty()) return code;
  }
  const Instruction& instruction = program.code()[index];
  const auto [x, y, z] = instruction.args;
  const DType type = compute_type(instruction.type);
  switch (instruction.op) {
    case ScalarOp::input: return operands[x];
    case ScalarOp::constant:
      return is_float(type) ? literal(instruction.real, type) : literal(instruction.integer, type);
    case ScalarOp::select: return fmt::format("v{} ? v{} : v{}", x, y, z);
    case ScalarOp::mul:
      if (contracts || !is_float(type)) break;
      return fmt::format("__{}mul_rn(v{}, v{})", type == DType::f32 ? 'f' : 'd', x, y);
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

std::string program_statements(const ReductionProgram& program, const std::vector<std::string>& inputs,
                               const std::vector<DType>& stored) {
  const std::vector<bool> is_exact = exact_instructions(program, stored);
  // A fused multiply-add skips a rounding, so the same formula would differ from kernel to kernel. Only a
  // result that is rounded much more coarsely anyway may use one.
  const bool contracts = std::ranges::all_of(stored, [](DType dtype) { return size_of(dtype) < 4; }) &&
                         !has_discontinuity(program.code);
  std::string code;
  for (int i = 0; i <= program.code.result(); ++i) {
    code += fmt::format("    const {} v{} = {};\n", type_name(program.code.type_of(i)), i,
                        instruction_code(program.code, i, inputs, !is_exact[i], contracts));
  }
  return code;
}

std::string program_code(const Program& program, const std::vector<std::string>& operands,
                         const std::string& result, DType stored) {
  const ReductionProgram plain{static_cast<int>(operands.size()), program, {}, {program.result()}};
  return program_statements(plain, operands, {stored}) +
         fmt::format("    {} = v{};\n", result, program.result());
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
