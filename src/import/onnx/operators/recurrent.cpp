#include <algorithm>
#include <cctype>
#include <functional>

#include "frontend/checks.h"
#include "frontend/layers/contractions.h"
#include "frontend/layers/elementwise.h"
#include "frontend/layers/rearrange.h"
#include "frontend/layers/recurrent.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/integer_products.h"

namespace kiln::onnx {
namespace {

using namespace frontend;

using Activation = std::function<Expr(Expr)>;

// Hands out the functions that the attributes list, each taking the next alpha and beta if it has them.
class Activations {
 public:
  explicit Activations(NodeContext& call)
      : names_(call.texts("activations")),
        alphas_(call.reals("activation_alpha")),
        betas_(call.reals("activation_beta")) {}

  Activation next(std::string_view fallback) {
    std::string name(take(names_, fallback));
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    const auto alpha = [&](float usual) { return take(alphas_, usual); };
    const auto beta = [&](float usual) { return take(betas_, usual); };
    if (name == "sigmoid") return sigmoid;
    if (name == "tanh") return tanh;
    if (name == "relu") return relu;
    if (name == "softsign") return softsign;
    if (name == "softplus") return softplus;
    if (name == "elu") return [a = alpha(1)](Expr x) { return elu(x, a); };
    if (name == "leakyrelu") return [a = alpha(0.01f)](Expr x) { return leaky_relu(x, a); };
    if (name == "thresholdedrelu") return [a = alpha(1)](Expr x) { return where(less(a, x), x, 0); };
    if (name == "affine") return [a = alpha(1), b = beta(0)](Expr x) { return x * a + b; };
    if (name == "scaledtanh") return [a = alpha(1), b = beta(1)](Expr x) { return tanh(x * b) * a; };
    if (name == "hardsigmoid")
      return [a = alpha(0.2f), b = beta(0.5f)](Expr x) { return hard_sigmoid(x, a, b); };
    fail(ErrorKind::unsupported, "The activation '{}' is not supported.", name);
  }

 private:
  template <class T>
  static T take(std::vector<T>& values, T fallback) {
    if (values.empty()) return fallback;
    const T first = values.front();
    values.erase(values.begin());
    return first;
  }

  Names names_;
  std::vector<float> alphas_, betas_;
};

Activation next_gate(NodeContext& call, Activations& activations, std::string_view fallback) {
  Activation function = activations.next(fallback);
  if (!call.has("clip")) return function;
  return [function, limit = call.real("clip", 0)](Expr x) { return function(clip(x, -limit, limit)); };
}

Expr gate_sum(const CellOperands& cell, int gate) { return cell.inputs[gate] + cell.products[gate]; }

Cell rnn_cell(NodeContext& call, Activations& activations) {
  const Activation f = next_gate(call, activations, "tanh");
  return {{1, {{0, [=](const CellOperands& cell) { return f(gate_sum(cell, 0)); }}}}};
}

// The gates are in the order update, reset, candidate.
Cell gru_cell(NodeContext& call, Activations& activations) {
  const Activation f = next_gate(call, activations, "sigmoid"), g = next_gate(call, activations, "tanh");
  const auto blend = [](Expr update, Expr candidate, Expr old) {
    return (1 - update) * candidate + update * old;
  };
  if (call.flag("linear_before_reset")) {
    const auto hidden = [=](const CellOperands& cell) {
      const Expr linear = cell.parameters.empty() ? cell.products[2] : cell.products[2] + cell.parameters[0];
      return blend(f(gate_sum(cell, 0)), g(cell.inputs[2] + f(gate_sum(cell, 1)) * linear), cell.states[0]);
    };
    return {{3, {{0, hidden}}}};
  }
  // The last product needs the reset state. Two more states carry the old one and the update gate past it.
  const auto old = [](const CellOperands& cell) { return cell.states[0]; };
  const auto update = [=](const CellOperands& cell) { return f(gate_sum(cell, 0)); };
  const auto reset = [=](const CellOperands& cell) { return f(gate_sum(cell, 1)) * cell.states[0]; };
  const auto hidden = [=](const CellOperands& cell) {
    return blend(cell.states[2], g(gate_sum(cell, 2)), cell.states[1]);
  };
  return {{2, {{1, old}, {2, update}, {0, reset}}}, {1, {{0, hidden}}}};
}

// The gates are in the order input, output, forget, cell, and the parameters are the peepholes.
Cell lstm_cell(NodeContext& call, Activations& activations) {
  const Activation f = next_gate(call, activations, "sigmoid"), g = next_gate(call, activations, "tanh"),
                   h = activations.next("tanh");
  const auto gate = [=](const CellOperands& cell, int i) {
    const Expr sum = gate_sum(cell, i);
    return f(cell.parameters.empty() ? sum : sum + cell.parameters[i] * cell.states[1]);
  };
  const auto memory = [=, is_coupled = call.flag("input_forget")](const CellOperands& cell) {
    const Expr input = gate(cell, 0), forget = is_coupled ? 1 - input : gate(cell, 2);
    return forget * cell.states[1] + input * g(gate_sum(cell, 3));
  };
  const auto hidden = [=](const CellOperands& cell) { return gate(cell, 1) * h(cell.states[1]); };
  return {{4, {{1, memory}, {0, hidden}}}};
}

// Only DynamicQuantizeLSTM has inputs from 8 on. Its weights are transposed, and it quantizes what they
// multiply.
void set_quantized_products(NodeContext& call, Expr x, RecurrentLayer& layer) {
  const auto [bytes, scale] = quantize_dynamically(x);
  Exprs inputs, weights;
  for (int64_t direction = 0; direction < std::ssize(layer.cells); ++direction) {
    const auto operand = [&](size_t input) { return pick(call[input], 0, direction); };
    inputs.push_back(scaled_integer_product(bytes, scale, {operand(1), operand(9)}, operand(8)));
    weights.push_back((cast(operand(2), DType::f32) - cast(operand(11), DType::f32)) * operand(10));
  }
  layer.inputs = concat(inputs, 2);
  layer.weights = move_axis(stack(weights, 0), 1, 2);
  layer.before_product = [](Expr hidden) {
    const auto [codes, step] = quantize_dynamically(hidden);
    return (codes.values.as_floats - codes.zero_point.as_floats) * step;
  };
}

// Both biases join the inputs, except the one that a GRU's reset gate multiplies, which is a parameter.
void add_biases(Expr biases, int gates, bool last_is_parameter, RecurrentLayer& layer) {
  const Exprs halves = split_evenly(biases, 1, 2), recurrent = split_evenly(halves[1], 1, gates);
  Exprs sums = split_evenly(halves[0], 1, gates);
  for (int gate = 0; gate < gates - last_is_parameter; ++gate) sums[gate] = sums[gate] + recurrent[gate];
  if (last_is_parameter) layer.parameters = {flatten(recurrent.back(), 0, 2)};
  layer.inputs = layer.inputs + flatten(concat(sums, 1), 0, 2);
}

void check_recurrent_shapes(NodeContext& call, int64_t directions) {
  const auto require = [&](size_t input, int rank, std::string_view what) {
    const Expr operand = call.optional(input);
    if (operand && (operand.rank() != rank || (input != 0 && operand.dim(0) != directions))) {
      fail(ErrorKind::invalid_model, "Its {} must have {} axes{}, but the shape is {}.", what, rank,
           input == 0 ? "" : fmt::format(", the first of size {}", directions), to_string(operand.shape()));
    }
  };
  require(0, 3, "input");
  require(1, 3, "input weights");
  require(2, 3, "recurrent weights");
  require(3, 2, "biases");
  require(7, 2, "peepholes");
}

template <Cell (*kMakeCell)(NodeContext&, Activations&), int kGates, size_t kStates>
OnnxValues recurrent(NodeContext& call) {
  call.ignore({"hidden_size"});  // The weights' shape gives it.
  const int heading = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = heading == 2 ? 2 : 1;
  check_recurrent_shapes(call, directions);
  const bool is_batch_first = call.flag("layout");
  const auto swap_if = [](bool swaps, Expr x) { return swaps ? move_axis(x, 0, 1) : x; };
  const Expr x = swap_if(is_batch_first, call[0]);

  RecurrentLayer layer{.backwards = heading == 1};
  Activations activations(call);
  while (std::ssize(layer.cells) < directions) layer.cells.push_back(kMakeCell(call, activations));
  if (call.optional(8)) {
    set_quantized_products(call, x, layer);
  } else {
    layer.inputs = fully_connected(x, flatten(call[1], 0, 2), {});
    layer.weights = call[2];
  }
  const bool has_stages = layer.cells[0].size() > 1;
  if (call.optional(3)) add_biases(call[3], kGates, kMakeCell == gru_cell && !has_stages, layer);
  if (call.optional(4)) layer.lengths = check_range(call[4], 0, x.dim(0), "A sequence length");
  for (const Expr peephole : call.optional(7) ? split_evenly(call[7], 1, 3) : Exprs())
    layer.parameters.push_back(flatten(peephole, 0, 2));

  const Dim hidden = layer.weights.dim(2);
  const Expr zeros = expand(call.builder().scalar(0, x.dtype()), {x.dim(1), hidden * directions});
  layer.initial.assign(has_stages ? 3 : kStates, zeros);
  for (size_t part = 0; part < kStates; ++part) {
    if (const Expr given = call.optional(5 + part))
      layer.initial[part] = expand(flatten(swap_if(!is_batch_first, given), 1, 3), zeros.shape());
  }

  const Exprs values = run_recurrent(layer);
  const auto by_direction = [&](Expr value) { return split_axis(value, -1, {directions, hidden}); };
  OnnxValues results = {move_axis(by_direction(values[0]), 1, is_batch_first ? 0 : 2)};
  for (size_t part = 0; part < kStates; ++part)
    results.emplace_back(swap_if(!is_batch_first, by_direction(values[1 + part])));
  return results;
}

}  // namespace

Family recurrent_operators() {
  return {"Recurrent layers",
          {{"RNN", recurrent<rnn_cell, 1, 1>},
           {"GRU", recurrent<gru_cell, 3, 1>},
           {"LSTM", recurrent<lstm_cell, 4, 2>},
           {"com.microsoft.DynamicQuantizeLSTM", recurrent<lstm_cell, 4, 2>}}};
}

}  // namespace kiln::onnx
