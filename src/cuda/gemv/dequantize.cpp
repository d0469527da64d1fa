// This tactic expands packed weights, so that any GEMM can multiply by them.

#include "ops/contraction/dequantize.h"

#include "cuda/backend/families.h"
#include "cuda/gemv/weights.h"

namespace kiln::cuda {
namespace {

void emit_dequantize(const Gpu& gpu, Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const WeightFormat& format = problem.only<ops::Dequantize>()->format;
  const Layout& y = problem.output_layout();
  const int per_word = 32 / format.bits(), last = y.rank() - 1;
  KernelWriter kernel(emitter, gpu, "dequantize");
  kernel.constants({{"kPanel", WeightFormat::kPanel}, {"kColumns", format.columns}, {"kK", format.k}});
  write_weight_format(kernel, format);
  kernel.input("weights", emitter.view(problem.input(0)));
  kernel.output("y", emitter.view(problem.output()), vector_alignment(y, last, per_word));
  kernel.sizes({{"y_step", y.strides[last]}, {"y_column_step", y.strides[last - 1]}});
  const int64_t words =
      format.panels() * WeightFormat::kPanel * format.blocks() * format.block_size / per_word;
  kernel.launch({.blocks = ceil_div(words, LaunchGrid().threads)});
}

std::vector<Candidate> dequantize_candidates(const Gpu& gpu, const Problem& problem) {
  const auto* op = problem.only<ops::Dequantize>();
  if (!op) return {};
  return {{fmt::format("cuda_core.dequantize.fp32.{}.any", to_string(op->format.code)), Unit::cuda_cores,
           "fp32", gpu.launch_us() + gpu.traffic_us(problem.traffic_bytes()), 0,
           std::bind_front(emit_dequantize, gpu)}};
}

}  // namespace

Tactic dequantize_tactic(const Gpu& gpu) {
  return {.family = "dequantize", .candidates = std::bind_front(dequantize_candidates, gpu), .general = true};
}

}  // namespace kiln::cuda
