#include "cuda/gemv/gemv_problem.h"

#include <algorithm>
#include <cmath>

#include "cuda/gemm/gemm_index_maps.h"
#include "cuda/gemv/weights.h"
#include "ops/contraction/dequantize.h"
#include "ops/contraction/matmul.h"
#include "ops/movement/view.h"
#include "ops/pointwise.h"
#include "ops/reduction/fused_reduce.h"
#include "passes/fuse/reduction_group.h"

namespace kiln::cuda {
namespace {

// This is enough for two normalizations with a residual sum between them.
constexpr int kLongestPrologue = 3;
// The kernel's positions and columns are 32-bit integers, which reach a little beyond the matrix.
constexpr int64_t kLongestSide = 1 << 30;

int64_t reads_of(const Node& reader, const Node& producer) {
  return std::ranges::count(reader.inputs, producer.outputs[0]);
}

bool is_plain_float(DType dtype) { return compute_type(dtype) == DType::f32 && dtype != DType::f8; }

bool is_graph_output(const Graph& graph, ValueId value) {
  return std::ranges::count(graph.outputs, value, &GraphIO::value) > 0;
}

bool sums_whole_rows(const passes::ReductionGroup& group) {
  Ints extents(group.shape.size(), 1);
  extents.back() = ops::FusedReduce::kWholeAxis;
  return group.extents == extents && std::ranges::all_of(group.program.statistics, [](Statistic statistic) {
           return statistic.kind == Statistic::Kind::sum || statistic.kind == Statistic::Kind::mean;
         });
}

std::optional<RowProgram> row_program_of(const Graph& graph, std::span<const Node> prologue, ValueId a,
                                         const Shape& rows) {
  if (prologue.empty()) return RowProgram{rows, {1, Program::identity(DType::f32), {}, {0}}, {a}, {}};
  if (graph.type(a).shape != rows) return std::nullopt;
  // A reshape that keeps the length of the rows also keeps their order, so it changes nothing.
  const bool reshapes = ops::is_reshape(prologue.back().op);
  const ValueId last = reshapes ? prologue.back().inputs[0] : a;
  const Shape& shape = graph.type(last).shape;
  if (shape.empty() || shape.back() != rows.back()) return std::nullopt;
  std::vector<ValueId> results = {last}, others;
  std::vector<const Node*> nodes;
  for (const Node& node : prologue) {
    const ValueId result = node.outputs[0];
    if (!is_plain_float(graph.type(result).dtype)) return std::nullopt;
    if (!ops::is_reshape(node.op)) nodes.push_back(&node);
    if (!is_graph_output(graph, result)) continue;
    results.push_back(result == a ? last : result);
    others.push_back(result);
  }
  if (const auto* pointwise = nodes[0]->op.as<ops::Pointwise>(); pointwise && nodes.size() == 1) {
    const Program& code = pointwise->program;
    const auto operands = static_cast<int>(nodes[0]->inputs.size());
    return RowProgram{
        shape, {operands, code, {}, std::vector(results.size(), code.result())}, nodes[0]->inputs, others};
  }
  const std::optional<passes::ReductionGroup> group = passes::make_reduction_group(graph, nodes, results);
  if (!group || !sums_whole_rows(*group)) return std::nullopt;
  return RowProgram{shape, with_uniform_statistics(group->program), group->operands, others};
}

// The kernel loads every operand but A from memory, so none may be among the prologue's results.
bool reads_only_a_of(std::span<const Node> prologue, std::span<const Node> products) {
  return std::ranges::all_of(products, [&](const Node& reader) {
    const auto others = std::span(reader.inputs).subspan(reader.op.as<ops::MatMul>() ? 1 : 0);
    return std::ranges::none_of(
        prologue, [&](const Node& node) { return std::ranges::count(others, node.outputs[0]) > 0; });
  });
}

// Finds the weights of the plain products. Returns false unless each has one constant matrix of the same
// size.
bool find_matrices(const Graph& graph, std::span<const Node> products, GemvProblem& gemv) {
  for (const Node& node : products) {
    const TensorType& result = graph.type(node.outputs[0]);
    if (&node != &products.back() &&
        (is_graph_output(graph, node.outputs[0]) || !is_plain_float(result.dtype)))
      return false;
    if (const auto* dequantize = node.op.as<ops::Dequantize>()) {
      gemv.format = dequantize->format;
      gemv.weights.push_back(node.inputs[0]);
    } else if (!gemv.format) {
      if (!has_float_matrix(graph, node) || result.shape.back() != gemv.columns) return false;
      gemv.weights.push_back(node.inputs[1]);
    }
  }
  return true;
}

// The kernel reads float weights in the type of its precision, and only those of the groups that are used.
double traffic_of(const Problem& problem, const GemvProblem& gemv) {
  double bytes = problem.traffic_bytes();
  for (const ValueId weights : gemv.weights) {
    const Tensor& stored = *problem.graph.constant(weights);
    const int64_t read = stored.size() / (gemv.grouped ? gemv.grouped->groups : 1) * gemv.used_groups();
    bytes += static_cast<double>(read * (gemv.format ? 1 : size_of(element_of(gemv.precision))) -
                                 std::ssize(stored.bytes()));
  }
  return bytes;
}

// Returns how many nodes from the start of the span make one product, or 0.
int product_length(std::span<const Node> nodes) {
  return !nodes.empty() && nodes[0].op.as<ops::MatMul>() ? 1 : ops::dequantize_then_matmul(nodes);
}

int gated_length(std::span<const Node> nodes) {
  const int each = product_length(nodes);
  if (each == 0 || product_length(nodes.subspan(each)) != each) return 0;
  const Node &first = nodes[each - 1], &second = nodes[2 * each - 1];
  const bool is_gated = second.inputs[0] == first.inputs[0] && second.inputs[1] != first.outputs[0] &&
                        reads_of(second, first) == 1;
  const bool are_alike = second.op.traits().precision == first.op.traits().precision &&
                         (each == 1 || nodes[each].op.attributes() == nodes[0].op.attributes());
  return is_gated && are_alike ? 2 * each : 0;
}

int products_length(std::span<const Node> nodes, GemvRun::Kind kind) {
  switch (kind) {
    case GemvRun::Kind::floats: return product_length(nodes) == 1 ? 1 : 0;
    case GemvRun::Kind::packed: return ops::dequantize_then_matmul(nodes);
    case GemvRun::Kind::gated: return gated_length(nodes);
    default: return ops::GroupedMatMul::length(nodes);
  }
}

}  // namespace

std::optional<GemvRun> GemvRun::match(std::span<const Node> nodes, Kind kind) {
  int prologue = 0;
  for (; prologue < std::min<int64_t>(std::ssize(nodes), kLongestPrologue); ++prologue) {
    const Node& node = nodes[prologue];
    if (!node.op.as<ops::Pointwise>() && !node.op.as<ops::FusedReduce>()) break;
  }
  if (prologue > 0 && prologue < std::ssize(nodes) && ops::is_reshape(nodes[prologue].op)) ++prologue;
  for (int i = 1; i < prologue; ++i) {
    if (reads_of(nodes[i], nodes[i - 1]) == 0) return std::nullopt;
  }
  const int length = prologue + products_length(nodes.subspan(prologue), kind);
  if (length == prologue || (prologue > 0 && nodes[length - 1].inputs[0] != nodes[prologue - 1].outputs[0]))
    return std::nullopt;
  return GemvRun{prologue, length};
}

std::optional<GemvProblem> GemvProblem::of(const Problem& problem, GemvRun::Kind kind) {
  const Graph& graph = problem.graph;
  const std::optional<GemvRun> run = GemvRun::match(graph.nodes, kind);
  if (!run || run->length != std::ssize(graph.nodes)) return std::nullopt;
  const Node& last = graph.nodes.back();
  const TensorType &a = graph.type(last.inputs[0]), &y = graph.type(last.outputs[0]);
  const Precision precision = last.op.traits().precision;
  const auto is_side = [](const Dim& size) {
    return size.is_constant() && size.lower() > 0 && size.upper() < kLongestSide;
  };
  if (precision == Precision::int8 || precision == Precision::fp8 || !is_plain_float(a.dtype) ||
      !is_side(a.shape.back()) || !is_side(y.shape.back()))
    return std::nullopt;

  Shape rows = y.shape;
  rows.back() = a.shape.back();
  const auto prologue = std::span(graph.nodes).first(run->prologue),
             products = std::span(graph.nodes).subspan(run->prologue);
  const std::optional<RowProgram> row_program = row_program_of(graph, prologue, last.inputs[0], rows);
  if (!row_program || !reads_only_a_of(prologue, products)) return std::nullopt;
  GemvProblem gemv{.row_program = *row_program,
                   .has_prologue = run->prologue > 0,
                   .precision = precision,
                   .rows = element_count(Shape(y.shape.begin(), y.shape.end() - 1)),
                   .columns = y.shape.back().constant(),
                   .k = a.shape.back().constant()};
  if (kind == GemvRun::Kind::grouped) {
    gemv.grouped = ops::GroupedMatMul::of(graph, run->prologue);
    if (!gemv.grouped || gemv.grouped->groups * gemv.columns >= kLongestSide) return std::nullopt;
    gemv.format = gemv.grouped->format;
    gemv.weights = {gemv.grouped->weights};
  } else if (!find_matrices(graph, products, gemv)) {
    return std::nullopt;
  }
  gemv.matmuls = problem;
  std::erase_if(gemv.matmuls.graph.nodes, [](const Node& node) { return !node.op.as<ops::MatMul>(); });
  gemv.traffic_bytes = traffic_of(problem, gemv);
  return gemv;
}

Layout GemvProblem::over_rows(ValueId value) const {
  const Layout& layout = matmuls.layouts[value];
  return has_prologue && value == matmuls.input(0) ? layout : broadcast_layout(layout, row_program.shape);
}

// The rows are taken to choose their groups evenly and independently.
int64_t GemvProblem::used_groups() const {
  const double groups = grouped ? static_cast<double>(grouped->groups) : 1;
  return std::max<int64_t>(std::llround(groups * (1 - std::pow(1 - 1 / groups, rows.typical()))), 1);
}

// Groups vary, so this is a third above their mean.
int64_t GemvProblem::rows_per_group() const {
  return std::max<int64_t>(grouped ? rows.typical() * 4 / 3 / used_groups() : rows.typical(), 1);
}

}  // namespace kiln::cuda
