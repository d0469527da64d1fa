// A recurrent layer's weights are constant, so this tactic packs them once, at build time.

#include "ops/contraction/recurrent.h"

#include "cpu/kernels/gemm/panels.h"
#include "cpu/kernels/vector/routines.h"
#include "cpu/tactics/families.h"

namespace kiln::cpu {
namespace {

// A step holds one program, so the updates lie in it one after another, and attributes say where each ends.
CpuKernel recurrent_kernel(const ops::Recurrent& op) {
  Program joined;
  Shape gates, stages, states, results;
  for (const ops::Recurrent::Stage& stage : op.stages) {
    for (const auto& [state, program] : stage.updates) {
      std::vector<int> operands;
      for (const Instruction& instruction : program.code()) {
        while (instruction.op == ScalarOp::input && std::ssize(operands) <= instruction.args[0])
          operands.push_back(joined.input(static_cast<int>(operands.size()), DType::f32));
      }
      stages.emplace_back(std::ssize(gates));
      states.emplace_back(state);
      results.emplace_back(joined.inline_program(program, operands));
    }
    gates.emplace_back(stage.gates);
  }
  return {"recurrent",
          {{"gates", gates},
           {"stages", stages},
           {"states", states},
           {"results", results},
           {"backwards", {op.backwards}},
           {"has_parameters", {op.has_parameters}},
           {"has_lengths", {op.has_lengths}}},
          joined};
}

void emit_recurrent(int64_t width, Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const BufferView panels = emitter.derived(problem.input(1), fmt::format("cpu gates {}", width), [&] {
    const Tensor& weights = *constant_weights(problem);
    const int64_t hidden = weights.shape()[2], gates = weights.size() / (hidden * hidden);
    const Array matrices = array_of(weights.reshaped({gates, hidden, hidden}));
    return GemmOperand::of_matrices(matrices, true, {gates}).packed(width);
  });
  emitter.add(step_of(emitter, recurrent_kernel(*problem.only<ops::Recurrent>()), &panels));
}

}  // namespace

std::vector<Candidate> recurrent_candidates(const Problem& problem, int threads) {
  if (!problem.only<ops::Recurrent>() || !constant_weights(problem)) return {};
  const int64_t hidden = constant_weights(problem)->shape()[2], lanes = tile_routines().lanes;
  const double weights_read =
      elements_of(problem.input_layout(ops::Recurrent::kInputs)) * static_cast<double>(hidden);
  std::vector<Candidate> candidates;
  for (int64_t width = kPanelStep; width <= tile_routines().panel_width; width *= 2) {
    // The two terms are those of gemm_cycles.
    const double cycles =
        weights_read * (0.5 / static_cast<double>(lanes) + 0.1 / static_cast<double>(width));
    candidates.push_back(describe_candidate(problem, Unit::cpu_vector,
                                            fmt::format("m{}n{}", kTileRows, width), "any",
                                            cycles + streaming_cycles(problem), threads));
    candidates.back().emit = std::bind_front(emit_recurrent, width);
    if (width >= hidden) break;
  }
  return candidates;
}

}  // namespace kiln::cpu
