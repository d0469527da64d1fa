#include "cuda/recurrent/recurrent.h"

#include "cuda/backend/families.h"
#include "cuda/codegen/program_code.h"

namespace kiln::cuda {
namespace {

std::string update_cell_code(const ops::Recurrent& op, const RecurrentSizes& sizes, DType multiplied_as) {
  std::vector<std::string> operands;
  while (std::ssize(operands) < 2 * sizes.gates + sizes.states + sizes.parameters)
    operands.push_back(fmt::format("operands[{}]", operands.size()));
  std::string code = "inline void update_cell(int stage, float* operands) {\n";
  for (int stage = 0; stage < sizes.stages; ++stage) {
    for (const auto& [state, program] : op.stages[stage].updates) {
      code += fmt::format("  if (stage == {}) {{\n{}  }}\n", stage,
                          program_code(program, operands, operands[2 * sizes.gates + state], multiplied_as));
    }
  }
  return code + "}";
}

void emit_recurrent(const Gpu& gpu, Emitter& emitter) {
  const RecurrentSizes sizes(emitter.problem());
  KernelWriter kernel(emitter, gpu, "recurrent");
  kernel.input("weights", emitter.view(emitter.problem().input(ops::Recurrent::kWeights)));
  write_cell(kernel, DType::f32);
  kernel.launch({.blocks = sizes.batch * sizes.directions, .threads = 512});
}

// A warp takes about 400 cycles for a row of the weights, and 16 more for each 32 elements of it.
std::vector<Candidate> recurrent_candidates(const Gpu& gpu, const Problem& problem) {
  if (!problem.only<ops::Recurrent>() || !problem.graph.constant(problem.input(ops::Recurrent::kWeights)))
    return {};
  const RecurrentSizes sizes(problem);
  const int64_t turns = sizes.steps.typical() * sizes.stages *
                        ceil_div(sizes.batch.typical() * sizes.directions, 2 * int64_t{gpu.multiprocessors});
  const double cycles = 1000 + sizes.gates * sizes.hidden / 16.0 * (400 + sizes.hidden / 2.0);
  return {{"cuda_core.recurrent.fp32.block512.any", Unit::cuda_cores, "fp32",
           gpu.launch_us() + static_cast<double>(turns) * cycles / gpu.cycles_per_us, 0,
           std::bind_front(emit_recurrent, gpu)}};
}

}  // namespace

RecurrentSizes::RecurrentSizes(const Problem& problem) {
  using ops::Recurrent;
  const Recurrent& op = *problem.only<Recurrent>();
  const auto size = [&](int operand, int axis) { return problem.input_layout(operand).shape[axis]; };
  steps = size(Recurrent::kInputs, 0);
  batch = size(Recurrent::kInputs, 1);
  directions = static_cast<int>(size(Recurrent::kWeights, 0).constant());
  gates = op.gates();
  hidden = static_cast<int>(size(Recurrent::kWeights, 2).constant());
  states = static_cast<int>(size(Recurrent::kInitial, 0).constant());
  parameters = op.has_parameters ? static_cast<int>(size(Recurrent::kParameters, 0).constant()) : 0;
  stages = static_cast<int>(op.stages.size());
}

void write_cell(KernelWriter& kernel, DType multiplied_as) {
  using ops::Recurrent;
  const Problem& problem = kernel.problem();
  const Recurrent& op = *problem.only<Recurrent>();
  const RecurrentSizes sizes(problem);
  kernel.constants({{"kDirections", sizes.directions},
                    {"kGates", sizes.gates},
                    {"kHidden", sizes.hidden},
                    {"kStates", sizes.states},
                    {"kParameters", sizes.parameters},
                    {"kStages", sizes.stages},
                    {"kBackwards", op.backwards},
                    {"kHasLengths", op.has_lengths}});
  // The initial states are bound in place of an absent operand, and the kernel does not read that argument.
  const int parameters = op.has_parameters ? Recurrent::kParameters : Recurrent::kInitial;
  const int lengths = op.has_lengths ? Recurrent::kParameters + op.has_parameters : Recurrent::kInitial;
  const auto input = [&](std::string_view name, int operand) {
    kernel.input(name, kernel.emitter().view(problem.input(operand)));
  };
  input("initial", Recurrent::kInitial);
  input("x", Recurrent::kInputs);
  input("parameters", parameters);
  input("lengths", lengths);
  kernel.output("y", kernel.emitter().view(problem.output()));
  kernel.sizes({{"steps", sizes.steps},
                {"batch", sizes.batch},
                {"length_stride", problem.input_layout(lengths).strides[0]}});
  kernel.size_list("initial_strides", problem.input_layout(Recurrent::kInitial).strides);
  kernel.size_list("x_strides", problem.input_layout(Recurrent::kInputs).strides);
  kernel.size_list("parameter_strides", problem.input_layout(parameters).strides);
  kernel.size_list("y_strides", problem.output_layout().strides);
  kernel.define(update_cell_code(op, sizes, multiplied_as));
}

Tactic recurrent_tactic(const Gpu& gpu) {
  return {.family = "recurrent", .candidates = std::bind_front(recurrent_candidates, gpu), .general = true};
}

}  // namespace kiln::cuda
