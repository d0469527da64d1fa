#include <algorithm>

#include "cuda/attention/attention.h"
#include "cuda/backend/families.h"
#include "cuda/codegen/program_code.h"

namespace kiln::cuda {
namespace {

// Returns [batch, heads, queries, keys].
Shape mask_shape(const Problem& problem) {
  Shape shape = problem.output_layout().shape;
  shape[3] = 1;
  for (const ValueId operand : problem.node().inputs) {
    if (problem.layouts[operand].shape[3] != 1) shape[3] = problem.layouts[operand].shape[3];
  }
  return shape;
}

void emit_key_margins(Emitter& emitter, const Gpu& gpu) {
  const Problem& problem = emitter.problem();
  const auto& op = *problem.only<ops::KeyMargins>();
  const Shape shape = mask_shape(problem);
  KernelWriter kernel(emitter, gpu, "key_margins");
  kernel.constants({{"kOnlyAdds", op.only_adds}});
  kernel.sizes({{"heads", shape[1]}, {"queries", shape[2]}, {"keys", shape[3]}});
  kernel.output("y", emitter.view(problem.output()));
  kernel.size_list("y_stride", problem.output_layout().strides);
  kernel.define(fmt::format("inline float gap() {{ return {}; }}", literal(double{op.gap}, DType::f32)));
  write_score_program(kernel, op.scores, 1, problem.node().inputs, shape);
  // A thread takes about eight keys.
  const auto threads = static_cast<int>(std::clamp<int64_t>(round_up(shape[3].typical() / 8, 32), 32, 512));
  kernel.launch({shape[0] * shape[1] * shape[2], threads});
}

std::vector<Candidate> key_margins_candidates(const Gpu& gpu, const Problem& problem) {
  const auto* op = problem.only<ops::KeyMargins>();
  if (!op) return {};
  const double instructions = 3 * (instruction_count(op->scores) + 8) *
                              static_cast<double>(element_count(typical(mask_shape(problem))));
  return {{"cuda_core.key_margins.fp32.any", Unit::cuda_cores, "fp32",
           gpu.launch_us() + gpu.traffic_us(problem.traffic_bytes()) + gpu.instructions_us(instructions), 0,
           [=](Emitter& emitter) { emit_key_margins(emitter, gpu); }}};
}

}  // namespace

Tactic key_margins_tactic(const Gpu& gpu) {
  return {
      .family = "key_margins", .candidates = std::bind_front(key_margins_candidates, gpu), .general = true};
}

}  // namespace kiln::cuda
