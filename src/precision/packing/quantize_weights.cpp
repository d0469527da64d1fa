#include "precision/packing/quantize_weights.h"

#include <utility>

#include "ops/contraction/grouped_matmul.h"
#include "ops/contraction/matmul.h"
#include "passes/passes.h"
#include "precision/packing/block_rounding.h"
#include "support/hash.h"

namespace kiln::precision {
namespace {

// A smaller matrix, such as a router or a classifier of a few classes, saves little and matters much.
constexpr int64_t kLeastSide = 32;

struct WeightMatrix {
  Tensor weights;
  bool is_transposed = false;
  ops::Dequantize op;
  std::vector<size_t> readers;  // These index the graph's nodes.
  std::optional<PackedMatrix> packed;

  std::string key() const {
    return fmt::format("{} {} {}", digest(weights.bytes().text()), is_transposed, to_string(op.format));
  }
};

bool is_large_matrix(const Tensor& tensor) {
  const int64_t rows = tensor.shape().end()[-2], columns = tensor.shape().back();
  return is_float(tensor.dtype()) && std::min(rows, columns) >= kLeastSide && tensor.size() == rows * columns;
}

// Returns the large constant matrix that a MatMul takes as its B. If B is gathered from a table, it returns
// all of those matrices as one.
std::optional<Tensor> large_matrix_of(const Graph& graph, const Uses& uses, const Node& node) {
  const auto* matmul = node.op.as<ops::MatMul>();
  if (!matmul) return {};
  if (const Tensor* b = graph.constant(node.inputs[1]))
    return is_large_matrix(*b) ? std::optional(*b) : std::nullopt;
  const int producer = uses.producer[node.inputs[1]];
  if (producer < 0 || ops::GroupedMatMul::length(std::vector{graph.nodes[producer], node}) == 0) return {};
  const Tensor* table = graph.constant(graph.nodes[producer].inputs[0]);
  if (!table || table->rank() != 3 || table->shape()[1] % WeightFormat::kPanel != 0) return {};
  const Tensor joined = table->reshaped({table->shape()[0] * table->shape()[1], table->shape()[2]});
  return is_large_matrix(joined) ? std::optional(joined) : std::nullopt;
}

// Returns, for each node, whether it is a "head": a large product that follows others, and that no other
// follows. No later layer averages a head's errors out, and its input often has a few huge channels.
std::vector<bool> heads(const Graph& graph, const std::vector<std::optional<Tensor>>& large) {
  std::vector<bool> follows(graph.values.size()), precedes(graph.values.size()), result(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    result[i] = std::ranges::any_of(node.inputs, [&](ValueId value) -> bool { return follows[value]; });
    for (const ValueId value : node.outputs) follows[value] = result[i] || large[i];
  }
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    const bool is_followed =
        std::ranges::any_of(node.outputs, [&](ValueId value) -> bool { return precedes[value]; });
    for (const ValueId value : node.inputs) precedes[value] = precedes[value] || is_followed || large[i];
    result[i] = result[i] && large[i] && !is_followed;
  }
  return result;
}

std::vector<WeightMatrix> packable_matrices(const Graph& graph, WeightCode code,
                                            const PrecisionConfig& config) {
  std::vector<WeightMatrix> matrices;
  // The same weights may be reshaped for each of their readers, so they are known by their memory.
  std::map<std::tuple<const std::byte*, int64_t, int64_t, bool>, size_t> places;
  const Uses uses(graph);
  std::vector<std::optional<Tensor>> large;
  for (const Node& node : graph.nodes) large.push_back(large_matrix_of(graph, uses, node));
  const std::vector<bool> is_head = heads(graph, large);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto names_node = [&](const LayerPrecision& layer) { return layer.matches(node); };
    const std::optional<Tensor>& b = large[i];
    if (!b || std::ranges::any_of(config.layers, names_node)) continue;
    const auto* matmul = node.op.as<ops::MatMul>();
    const std::tuple memory(b->bytes().data(), b->size(), b->shape().back(), matmul->transpose_b);
    if (!places.contains(memory)) {
      const WeightCode own = code == WeightCode::uint4 && is_head[i] ? WeightCode::uint8 : code;
      const std::optional<ops::Dequantize> op = packing_of(*b, matmul->transpose_b, own);
      if (!op) continue;
      places[memory] = matrices.size();
      matrices.push_back({*b, matmul->transpose_b, *op});
    }
    matrices[places[memory]].readers.push_back(i);
  }
  return matrices;
}

void round_by_samples(const Graph& graph, std::vector<WeightMatrix>& matrices, const Dataset& samples,
                      const BuildContext& build) {
  std::vector<ReaderSet> sets(matrices.size());
  for (size_t i = 0; i < matrices.size(); ++i) {
    for (const size_t reader : matrices[i].readers) sets[i].push_back(graph.nodes[reader].inputs[0]);
  }
  measure_term_spans(graph, sets, samples, build, [&](size_t index, std::span<const TermSpan> spans) {
    WeightMatrix& matrix = matrices[index];
    matrix.packed = round_to_blocks(matrix.weights, matrix.is_transposed, matrix.op, spans);
  });
}

void round_as_earlier(std::vector<WeightMatrix>& matrices, std::span<const CalibratedMatrix> earlier) {
  for (WeightMatrix& matrix : matrices) {
    const auto found = std::ranges::find(earlier, matrix.key(), &CalibratedMatrix::key);
    if (found == earlier.end()) continue;
    ops::Dequantize op = matrix.op;
    op.format.has_half_scales = found->has_half_scales;
    if (found->packed.size() != op.format.bytes())
      fail(ErrorKind::invalid_engine, "The engine file is malformed: a packed matrix has the wrong size.");
    matrix.packed = {op, Tensor(DType::u8, {op.format.bytes()}, found->packed)};
  }
}

void replace_matrices(Graph& graph, const std::vector<WeightMatrix>& matrices) {
  std::map<size_t, std::pair<ops::Dequantize, ValueId>> of_node;
  for (const WeightMatrix& matrix : matrices) {
    const PackedMatrix packed =
        matrix.packed ? *matrix.packed : round_to_blocks(matrix.weights, matrix.is_transposed, matrix.op);
    const ValueId data = graph.add_constant(packed.data);
    for (const size_t reader : matrix.readers) of_node[reader] = {packed.op, data};
  }
  const Uses uses(graph);
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t index = 0; Node node : nodes) {
    if (const auto found = of_node.find(index++); found != of_node.end()) {
      auto [weights, data] = found->second;
      if (const int producer = uses.producer[node.inputs[1]]; producer >= 0) {
        const Node& gather = nodes[producer];
        const Shape shape = graph.type(gather.inputs[0]).shape;
        const ValueId table = ops::add_packed_table(graph, weights, data, shape, node.layers);
        node.inputs[1] = graph.add_node(gather.op, {table, gather.inputs[1]}, gather.layers);
      } else {
        weights.rank = graph.type(node.inputs[1]).rank();
        node.inputs[1] = graph.add_node(weights, {data}, node.layers);
      }
      ops::MatMul transposed = *node.op.as<ops::MatMul>();
      transposed.transpose_b = true;
      node.op = transposed;
    }
    graph.nodes.push_back(std::move(node));
  }
  passes::remove_dead_code(graph);
}

}  // namespace

std::vector<CalibratedMatrix> quantize_weights(Graph& graph, WeightCode code, const PrecisionConfig& config,
                                               const std::optional<Dataset>& samples,
                                               std::span<const CalibratedMatrix> earlier,
                                               const BuildContext& build) {
  passes::fold_constants(graph);
  std::vector<WeightMatrix> matrices = packable_matrices(graph, code, config);
  if (!earlier.empty()) round_as_earlier(matrices, earlier);
  if (samples) round_by_samples(graph, matrices, *samples, build);
  std::vector<CalibratedMatrix> calibrated;
  for (const WeightMatrix& matrix : matrices) {
    if (matrix.packed)
      calibrated.push_back(
          {matrix.key(), matrix.packed->op.format.has_half_scales, matrix.packed->data.bytes()});
  }
  if (calibrated.size() < (samples ? matrices.size() : earlier.size())) {
    build.reporter.log(
        Severity::warning, "{} of {} matrices are rounded without calibration, since {}.",
        matrices.size() - calibrated.size(), matrices.size(),
        samples ? "they lie in a loop or branch, or the samples give them no finite input but zero"
                : "they are not the ones that were calibrated. Build the model again to calibrate them");
  }
  replace_matrices(graph, matrices);
  if (std::ranges::none_of(graph.nodes,
                           [](const Node& node) { return node.op.as<ops::Dequantize>() != nullptr; })) {
    build.reporter.log(Severity::warning,
                       "The weight precision has no effect, since no product has a large constant matrix.");
  }
  return calibrated;
}

}  // namespace kiln::precision
