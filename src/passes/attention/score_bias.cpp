#include "passes/attention/score_bias.h"

#include <algorithm>
#include <cmath>

#include "passes/analysis/partial_evaluation.h"
#include "passes/analysis/queries.h"

namespace kiln::passes {

bool is_score(const Instruction& instruction) {
  return instruction.op == ScalarOp::input && instruction.args[0] == 0;
}

bool reads_operands(const Program& program) {
  return std::ranges::any_of(program.code(), [](const Instruction& instruction) {
    return instruction.op == ScalarOp::input && !is_score(instruction);
  });
}

std::optional<Bias> bias_of(const Program& program) {
  using enum ScalarOp;
  std::vector<bool> has_score;
  std::map<int, double> caps;
  for (int i = 0; i <= program.result(); ++i) {
    const Instruction& instruction = program.code()[i];
    const std::span<const int> args = arguments(instruction);
    const auto scores = std::ranges::count_if(args, [&](int arg) -> bool { return has_score[arg]; });
    has_score.push_back(is_score(instruction) || scores > 0);
    if (scores == 0) continue;
    const auto keeps_or_hides = [&](int arg) {
      return has_score[arg] || literal_of(program.code()[arg]) < -kMildestMask;
    };
    const bool adds = (instruction.op == add && scores == 1) ||
                      (instruction.op == sub && !has_score[args[1]]) ||
                      (instruction.op == cast && is_float(instruction.type)) ||
                      (instruction.op == max && std::ranges::all_of(args, keeps_or_hides)) ||
                      (instruction.op == select && !has_score[args[0]] &&
                       std::ranges::all_of(args.subspan(1), keeps_or_hides));
    if (adds) continue;
    if (reads_operands(program.pruned(i)) || !is_float(instruction.type)) return std::nullopt;
    caps[i] = 0;
  }
  return Bias{partially_evaluated(program, caps), caps.empty()};
}

double constant_bias(const Program& program) {
  const std::optional<Bias> bias = bias_of(program);
  if (!bias || reads_operands(bias->code)) return std::nan("");
  const std::vector<Instruction>& code = bias->code.code();
  const auto score = static_cast<int>(std::ranges::find_if(code, is_score) - code.begin());
  return literal_of(partially_evaluated(bias->code, {{score, 0}}).code().back());
}

}  // namespace kiln::passes
