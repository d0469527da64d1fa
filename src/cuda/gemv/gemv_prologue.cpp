#include "cuda/gemv/gemv_prologue.h"

#include <algorithm>

#include "cuda/codegen/program_code.h"

namespace kiln::cuda {
namespace {

constexpr int kRowVector = 8;

bool is_shared_constant(const Graph& graph, ValueId value) {
  const Tensor* constant = graph.constant(value);
  return constant && constant->size() == constant->shape().back();
}

// Declares the tensor a.NAME, and returns the arguments of `fetch` or `store` for `count` elements from
// `position` on in row `row`.
std::string write_row_tensor(KernelWriter& kernel, const GemvProblem& gemv, const std::string& name,
                             ValueId value, bool is_written) {
  const Layout layout = gemv.over_rows(value);
  const int last = layout.rank() - 1, alignment = vector_alignment(layout, last, kRowVector);
  const BufferView view = kernel.emitter().view(value);
  is_written ? kernel.output(name, view, alignment) : kernel.input(name, view, alignment);
  kernel.sizes({{name + "_step", layout.strides[last]}});
  kernel.index_map(name + "_row", IndexMap{layout.shape, {layout.strides}}.without_axis(last).simplified());
  return fmt::format("a.{0}, {0}_row(a, row).at[0] + position * a.{0}_step, a.{0}_step, count", name);
}

void write_operands(KernelWriter& kernel, const GemvProblem& gemv, bool loads_early) {
  std::string members, early, late;
  for (int i = 0; const ValueId value : gemv.row_program.operands) {
    const std::string name = fmt::format("x{}", i++);
    members += fmt::format("  Vector<{}, 8> {};\n", type_name(gemv.matmuls.layouts[value].dtype), name);
    (loads_early && is_shared_constant(gemv.matmuls.graph, value) ? early : late) +=
        fmt::format("  x.{} = fetch<8>({});\n", name, write_row_tensor(kernel, gemv, name, value, false));
  }
  kernel.define(fmt::format(
      "struct RowOperands {{\n{}}};\n"
      "inline void fetch_early(const Args& a, Index position, int count, RowOperands& x) {{\n"
      "  [[maybe_unused]] constexpr Index row = 0;\n{}}}\n"
      "inline void fetch_late(const Args& a, Index row, Index position, int count, RowOperands& x) {{\n{}}}",
      members, early, late));
}

// Each use evaluates the whole program, and the compiler drops what that use does not need.
void write_evaluation(KernelWriter& kernel, const GemvProblem& gemv) {
  const auto& [shape, program, operands, other_results] = gemv.row_program;
  const std::vector<Layout>& layouts = gemv.matmuls.layouts;
  std::string members, arrays, assignments, stores;
  std::vector<std::string> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    arrays += fmt::format("  {0} x{1}[8];\n  widen(x.x{1}, x{1});\n",
                          type_name(compute_type(layouts[operands[i]].dtype)), i);
    inputs.push_back(fmt::format("x{}[i]", i));
  }
  for (size_t k = 0; k < program.statistics.size(); ++k) {
    inputs.push_back(fmt::format("known[{}]", k));
    assignments += fmt::format("    values.terms[{}][i] = v{};\n", k, program.statistics[k].term);
  }
  std::vector<DType> stored = {gemv.a_layout().dtype};
  for (size_t i = 0; i < program.results.size(); ++i) {
    const std::string name = fmt::format("result{}", i);
    members += fmt::format("  float {}[8];\n", name);
    assignments += fmt::format("    values.{}[i] = v{};\n", name, program.results[i]);
    if (i == 0) continue;
    stored.push_back(layouts[other_results[i - 1]].dtype);
    stores += fmt::format("  store({}, values.{});\n",
                          write_row_tensor(kernel, gemv, name, other_results[i - 1], true), name);
  }
  kernel.define(fmt::format(
      "struct RowValues {{\n  float terms[kStatistics + 1][8];\n{}}};\n"
      "inline RowValues evaluate(const RowOperands& x, const float* known) {{\n  RowValues values;\n"
      "{}#pragma unroll\n  for (int i = 0; i < 8; ++i) {{\n{}{}  }}\n  return values;\n}}\n"
      "inline void store_others(const Args& a, Index row, Index position, int count, const RowValues& "
      "values) "
      "{{\n{}}}",
      members, arrays, program_statements(program, inputs, stored), assignments, stores));
}

// Returns a mask with a bit for each statistic of that kind.
int statistics_of_kind(const ReductionProgram& program, Statistic::Kind kind) {
  int mask = 0;
  for (size_t k = 0; k < program.statistics.size(); ++k) mask |= int{program.statistics[k].kind == kind} << k;
  return mask;
}

}  // namespace

int shared_constants(const GemvProblem& gemv) {
  return static_cast<int>(std::ranges::count_if(
      gemv.row_program.operands, std::bind_front(is_shared_constant, std::cref(gemv.matmuls.graph))));
}

void write_row_program(KernelWriter& kernel, const GemvProblem& gemv, bool loads_early) {
  const ReductionProgram& program = gemv.row_program.program;
  kernel.constants({{"kStatistics", std::ssize(program.statistics)},
                    {"kMeans", statistics_of_kind(program, Statistic::Kind::mean)},
                    {"kUniforms", statistics_of_kind(program, Statistic::Kind::uniform)}});
  write_operands(kernel, gemv, loads_early);
  write_evaluation(kernel, gemv);
  kernel.define("#include \"cuda/gemv/gemv_prologue.cuh\"");
}

}  // namespace kiln::cuda
