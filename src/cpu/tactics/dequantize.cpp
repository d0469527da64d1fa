// This tactic takes packed weights, alone or fused with the MatMul that reads them.

#include "ops/contraction/dequantize.h"

#include "cpu/kernels/vector/routines.h"
#include "cpu/tactics/families.h"
#include "ops/contraction/matmul.h"

namespace kiln::cpu {
namespace {

const WeightFormat& format_of(const Problem& problem) {
  return problem.node().op.as<ops::Dequantize>()->format;
}

void emit_dequantize(Emitter& emitter) {
  emitter.add(step_of(emitter, {"dequantize", format_attributes(format_of(emitter.problem()))}));
}

void emit_dequantizing_matmul(Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const Node& matmul = problem.graph.nodes[1];
  Step step{CpuKernel{"dequantizing_matmul", format_attributes(format_of(problem)),
                      matmul.op.as<ops::MatMul>()->epilogue}};
  for (size_t i = 0; i < matmul.inputs.size(); ++i)
    step.reads.push_back(emitter.view(i == 1 ? problem.input(0) : matmul.inputs[i]));
  step.writes.push_back(emitter.view(problem.output()));
  emitter.add(std::move(step));
}

}  // namespace

std::vector<Attribute> format_attributes(const WeightFormat& format) {
  return {{"code", {static_cast<int64_t>(format.code)}},
          {"sizes", {format.columns, format.k, format.block_size}},
          {"half_scales", {int64_t{format.has_half_scales}}},
          {"zero_point", {format.zero_point}}};
}

std::vector<Candidate> dequantize_candidates(const Problem& problem, int threads) {
  const Graph& graph = problem.graph;
  const auto* weights = problem.node().op.as<ops::Dequantize>();
  const bool is_fused =
      graph.nodes.size() == 2 && graph.outputs.size() == 1 && ops::dequantize_then_matmul(graph.nodes);
  if (!weights || (!is_fused && graph.nodes.size() != 1)) return {};
  const WeightFormat& format = weights->format;
  // Alone, a weight costs about ten scalar instructions. Fused, a vector of them takes a cycle to decode, and
  // half a cycle for each row.
  const double count = static_cast<double>(format.columns * format.k);
  const double rows = elements_of(problem.output_layout()) / static_cast<double>(format.columns);
  const double cycles = is_fused ? count / tile_routines().lanes * (1 + 0.5 * rows) : 4 * count;
  const Unit unit = is_fused ? Unit::cpu_vector : Unit::cpu_scalar;
  Candidate candidate =
      describe_candidate(problem, unit, "", "any", cycles + streaming_cycles(problem), threads);
  candidate.precision = "fp32";
  candidate.name = fmt::format("{}.{}.fp32.{}.any", is_fused ? "cpu_vector" : "cpu_scalar",
                               operation_name(problem), to_string(format.code));
  candidate.emit = is_fused ? emit_dequantizing_matmul : emit_dequantize;
  return {candidate};
}

}  // namespace kiln::cpu
