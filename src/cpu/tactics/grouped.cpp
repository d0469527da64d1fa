// This tactic multiplies rows by the matrices that their indices pick from a table, without copying those.

#include "cpu/kernels/vector/routines.h"
#include "cpu/tactics/families.h"
#include "ops/contraction/grouped_matmul.h"
#include "ops/contraction/matmul.h"

namespace kiln::cpu {
namespace {

void emit_grouped_matmul(const ops::GroupedMatMul& grouped, Emitter& emitter) {
  const Problem& problem = emitter.problem();
  const Node& matmul = problem.graph.nodes.back();
  std::vector<Attribute> attributes;
  if (grouped.format) attributes = format_attributes(*grouped.format);
  attributes.push_back({"groups", {grouped.groups}});
  Step step{CpuKernel{"grouped_matmul", attributes, matmul.op.as<ops::MatMul>()->epilogue}};
  const auto floats = [&] { return problem.graph.constant(grouped.weights)->converted(DType::f32); };
  step.reads = {emitter.view(matmul.inputs[0]), grouped.format
                                                    ? emitter.view(grouped.weights)
                                                    : emitter.derived(grouped.weights, "f32", floats)};
  for (const ValueId operand : std::span(matmul.inputs).subspan(2))
    step.reads.push_back(emitter.view(operand));
  const BufferView indices = emitter.view(grouped.indices);
  step.reads.push_back({indices.buffer, ops::GroupedMatMul::indices_per_row(indices.layout)});
  step.writes.push_back(emitter.view(problem.output()));
  emitter.add(std::move(step));
}

}  // namespace

std::vector<Candidate> grouped_candidates(const Problem& problem, int threads) {
  const std::optional<ops::GroupedMatMul> grouped = ops::GroupedMatMul::of(problem.graph);
  if (!grouped) return {};
  // A vector of weights takes a cycle to fetch for each group that is used, and half a cycle for each row.
  const Shape& matrices = problem.graph.type(problem.graph.nodes.back().inputs[1]).shape;
  const auto weights = static_cast<double>((matrices.end()[-2] * matrices.back()).typical());
  const double rows =
      elements_of(problem.output_layout()) / static_cast<double>(matrices.end()[-2].typical());
  const double cycles =
      weights / tile_routines().lanes * (std::min(rows, static_cast<double>(grouped->groups)) + 0.5 * rows);
  Candidate candidate =
      describe_candidate(problem, Unit::cpu_vector, "grouped", "any", cycles, threads, "fp32");
  candidate.emit = std::bind_front(emit_grouped_matmul, *grouped);
  return {candidate};
}

}  // namespace kiln::cpu
