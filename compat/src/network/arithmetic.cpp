#include "network/call.h"

namespace kiln::tensorrt {
namespace {

Tensor activate(const Call& call, const IActivationLayer& layer) {
  using enum ActivationType;
  Operators& op = call.op;
  const Tensor x = call[0];
  const float alpha = layer.getAlpha(), beta = layer.getBeta();
  const auto times = [&](Tensor y, float factor) {
    return factor == 1 ? y : op("Mul", {y, op.like(y, factor)});
  };
  const ActivationType type = layer.getActivationType();
  const bool needs_parameters = type == kSELU || type == kHARD_SIGMOID || type == kSCALED_TANH;
  if (needs_parameters && alpha == 0 && beta == 0 && !call.is_for_shapes) {
    layer.record.graph->reporter().warn(fmt::format(
        "The layer '{}' always gives 0, since its alpha and beta keep their default of 0.", layer.getName()));
  }
  switch (type) {
    case kRELU: return op("Relu", {x});
    case kSIGMOID: return op("Sigmoid", {x});
    case kTANH: return op("Tanh", {x});
    case kLEAKY_RELU: return op("LeakyRelu", {x}, {{"alpha", alpha}});
    case kELU: return op("Elu", {x}, {{"alpha", alpha}});
    case kSELU: return op("Selu", {x}, {{"alpha", alpha}, {"gamma", beta}});
    case kSOFTSIGN: return op("Softsign", {x});
    case kSOFTPLUS: return times(op("Softplus", {times(x, beta)}), alpha);
    case kCLIP: return op("Clip", {x, op.like(x, alpha), op.like(x, std::max(alpha, beta))});
    case kHARD_SIGMOID: return op("HardSigmoid", {x}, {{"alpha", alpha}, {"beta", beta}});
    case kSCALED_TANH: return times(op("Tanh", {times(x, beta)}), alpha);
    case kTHRESHOLDED_RELU: return op("ThresholdedRelu", {x}, {{"alpha", alpha}});
    case kGELU_ERF: return op("Gelu", {x});
    case kGELU_TANH: return op("Gelu", {x}, {{"approximate", "tanh"}});
  }
  fail("There is no ActivationType {}.", static_cast<int>(type));
}

Tensor apply_unary(const Call& call, const IUnaryLayer& layer) {
  constexpr const char* kOperators[] = {"Exp",   "Log",   "Sqrt",  "Reciprocal", "Abs",   "Neg",  "Sin",
                                        "Cos",   "Tan",   "Sinh",  "Cosh",       "Asin",  "Acos", "Atan",
                                        "Asinh", "Acosh", "Atanh", "Ceil",       "Floor", "Erf",  "Not",
                                        "Sign",  "Round", "IsInf", "IsNaN"};
  return call.op(meaning(kOperators, layer.getOperation()), {call[0]});
}

// Unequal ranks would line the hidden batch axis up with another.
const Tensors& broadcastable(const Call& call) {
  for (size_t i = 1; i < call.inputs.size() && call.batch_axes() != 0; ++i) {
    if (call.op.rank(call[i]) == call.op.rank(call[0])) continue;
    fail("Its inputs need the same number of axes, but have {} and {}.", call.op.rank(call[0]) - 1,
         call.op.rank(call[i]) - 1);
  }
  return call.inputs;
}

Tensor apply_binary(const Call& call, const IElementWiseLayer& layer) {
  constexpr const char* kOperators[] = {"Add", "Mul", "Max", "Min", "Sub",   "Div",     "Pow",
                                        "Div", "And", "Or",  "Xor", "Equal", "Greater", "Less"};
  Operators& op = call.op;
  const Tensors& inputs = broadcastable(call);
  if (layer.getOperation() != ElementWiseOperation::kFLOOR_DIV)
    return op(meaning(kOperators, layer.getOperation()), inputs);
  if (is_float(op.dtype(call[0]))) return op("Floor", {op("Div", inputs)});
  return op("Div", {op("Sub", {call[0], op("Mod", inputs)}), call[1]});
}

bool is_all_ones(const Weights& weights) {
  const std::vector<float> values =
      array_of(to_kiln(weights.type), {weights.count}, weights.values).to_floats();
  return std::ranges::all_of(values, [](float value) { return value == 1; });
}

Tensor scale(const Call& call, const IScaleLayer& layer) {
  Tensor x = call[0];
  Shape shape;
  if (layer.getMode() != ScaleMode::kUNIFORM) {
    shape = call.op.shape(x);
    shape.erase(shape.begin(), shape.begin() + call.axis_or_channels(layer.given_axis));
    if (layer.getMode() == ScaleMode::kCHANNEL) std::fill(shape.begin() + 1, shape.end(), 1);
  }
  const auto apply = [&](const char* type, const Weights& weights, WeightsRole role) {
    if (weights.count != 0) x = call.op(type, {x, call.weights(weights, shape, role)});
  };
  apply("Mul", layer.getScale(), WeightsRole::kSCALE);
  apply("Add", layer.getShift(), WeightsRole::kSHIFT);
  // Programs write batch normalization with powers of 1, which would keep it out of the convolution's
  // weights.
  if (layer.getPower().count != 0 && !call.is_for_shapes && !is_all_ones(layer.getPower()))
    apply("Pow", layer.getPower(), WeightsRole::kANY);
  // Before there was a quantize layer, a scale layer with this output type took its place.
  const bool quantizes = static_cast<const INetworkDefinition*>(layer.record.graph)->hasExplicitPrecision() &&
                         layer.outputTypeIsSet(0) && layer.getOutputType(0) == DataType::kINT8;
  if (quantizes) x = call.op("Clip", {call.op("Round", {x}), call.op.like(x, -128), call.op.like(x, 127)});
  return x;
}

Tensor connect_fully(const Call& call, const IFullyConnectedLayer& layer) {
  Operators& op = call.op;
  const int64_t outputs = layer.getNbOutputChannels(), leading = op.rank(call[0]) - 3;
  if (leading < call.batch_axes()) fail("Its input needs at least 3 axes.");
  Shape rows(leading, 0);
  rows.push_back(-1);
  const Tensor x = op.reshape(call[0], rows);
  const Tensor kernel = call.has(1) ? op.reshape(call.parameter(1), {outputs, -1})
                                    : call.weights(layer.getKernelWeights(), {outputs, op.shape(x).back()},
                                                   WeightsRole::kKERNEL);
  if (kernel == KILN_NO_TENSOR) fail("It has no kernel.");
  const Tensor bias = call.weights(layer.getBiasWeights(), {outputs}, WeightsRole::kBIAS);
  const Tensor y = op("MatMul", {x, op.transpose(kernel, {1, 0})});
  return op("Unsqueeze", {bias == KILN_NO_TENSOR ? y : op("Add", {y, bias}), op.ints({-2, -1})});
}

Tensor multiply(const Call& call, const IMatrixMultiplyLayer& layer) {
  Operators& op = call.op;
  Tensors factors;
  Shape vector_axes;
  for (const int side : {0, 1}) {
    Tensor x = call[side];
    if (layer.getOperation(side) == MatrixOperation::kVECTOR)
      x = op.unsqueeze(x, vector_axes.emplace_back(side - 2));
    const int64_t rank = op.rank(x);
    if (rank - call.batch_axes() < 2)
      fail("Its input {} is no matrix. A vector needs MatrixOperation::kVECTOR.", side);
    Shape order = axis_range(0, rank);
    if (layer.getTranspose(side)) std::swap(order[rank - 2], order[rank - 1]);
    factors.push_back(op.transpose(x, order));
  }
  const Tensor product = op("MatMul", broadcastable({op, layer, factors, call.batch}));
  return vector_axes.empty() ? product : op("Squeeze", {product, op.ints(vector_axes)});
}

Tensor sum_products(const Call& call, const IEinsumLayer& layer) {
  call.require_explicit_batch();
  return call.op("Einsum", call.inputs, {{"equation", layer.getEquation()}});
}

Tensor softmax(const Call& call, const ISoftMaxLayer& layer) {
  const int64_t axis = layer.given_axes == 0 ? call.axis_or_channels(-1) : call.only_axis(layer.given_axes);
  return call.op("Softmax", {call[0]}, {{"axis", axis}});
}

Tensor reduce(const Call& call, const IReduceLayer& layer) {
  constexpr const char* kOperators[] = {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"};
  return call.op(meaning(kOperators, layer.getOperation()),
                 {call[0], call.op.ints(call.axes(layer.getReduceAxes()))},
                 {{"keepdims", layer.getKeepDimensions()}});
}

Tensors select_top(const Call& call, const ITopKLayer& layer) {
  Operators& op = call.op;
  const Tensor k = op.reshape(call.sizes(1, filled_dims(1, layer.getK())), {1});
  const Tensors top = op.several("TopK", {call[0], k},
                                 {{"axis", call.only_axis(layer.getReduceAxes())},
                                  {"largest", layer.getOperation() == TopKOperation::kMAX}},
                                 2);
  return {top[0], op.cast(top[1], to_kiln(layer.getIndicesType()))};
}

Tensor standardize(Operators& op, Tensor x, const Shape& axes, float epsilon) {
  const Tensor centered = op("Sub", {x, op("ReduceMean", {x, op.ints(axes)})});
  const Tensor variance = op("ReduceMean", {op("Pow", {centered, op.like(x, 2)}), op.ints(axes)});
  return op("Div", {centered, op("Sqrt", {op("Add", {variance, op.like(x, epsilon)})})});
}

Tensor normalize(const Call& call, const INormalizationLayer& layer) {
  call.require_explicit_batch();
  Operators& op = call.op;
  const auto affine = [&](Tensor x, Tensor scale, Tensor bias) {
    return op("Add", {op("Mul", {x, scale}), bias});
  };
  const int64_t groups = layer.getNbGroups();
  if (groups == 1)
    return affine(standardize(op, call[0], call.axes(layer.getAxes()), layer.getEpsilon()), call[1], call[2]);
  const Tensor grouped = standardize(op, op.reshape(call[0], {0, groups, -1}), {2}, layer.getEpsilon());
  const Tensor shape = op("Shape", {call[0]});
  if (op.shape(op.reshape(call[1], {-1}))[0] != groups)
    return affine(op("Reshape", {grouped, shape}), call[1], call[2]);
  return op("Reshape", {affine(grouped, op.along(call[1], 1, 3), op.along(call[2], 1, 3)), shape});
}

Tensor accumulate(const Call& call, const ICumulativeLayer& layer) {
  call.require_explicit_batch();
  return call.op("CumSum", {call[0], call[1]},
                 {{"exclusive", layer.getExclusive()}, {"reverse", layer.getReverse()}});
}

// The results beyond a sequence's length are zero.
Tensor ragged_softmax(const Call& call) {
  Operators& op = call.op;
  const Tensor x = call[0], positions = op.count_to(op.element(op("Shape", {x}), op.rank(x) - 1));
  const Tensor is_inside = op("Less", {positions, op.cast(broadcastable(call)[1], KILN_I64)});
  const Tensor masked = op("Where", {is_inside, x, op.like(x, -std::numeric_limits<double>::infinity())});
  return op("Where", {is_inside, op("Softmax", {masked}, {{"axis", -1}}), op.like(x, 0)});
}

}  // namespace

Tensors lower_arithmetic(const Call& call) {
  switch (call.layer.getType()) {
    case LayerType::kACTIVATION: return lower_as(call, activate);
    case LayerType::kUNARY: return lower_as(call, apply_unary);
    case LayerType::kELEMENTWISE: return lower_as(call, apply_binary);
    case LayerType::kPARAMETRIC_RELU: return {call.op("PRelu", broadcastable(call))};
    case LayerType::kSELECT: return {call.op("Where", broadcastable(call))};
    case LayerType::kSCALE: return lower_as(call, scale);
    case LayerType::kFULLY_CONNECTED: return lower_as(call, connect_fully);
    case LayerType::kMATRIX_MULTIPLY: return lower_as(call, multiply);
    case LayerType::kEINSUM: return lower_as(call, sum_products);
    case LayerType::kSOFTMAX: return lower_as(call, softmax);
    case LayerType::kREDUCE: return lower_as(call, reduce);
    case LayerType::kTOPK: return lower_as(call, select_top);
    case LayerType::kNORMALIZATION: return lower_as(call, normalize);
    case LayerType::kCUMULATIVE: return lower_as(call, accumulate);
    case LayerType::kRAGGED_SOFTMAX: return {ragged_softmax(call)};
    default: return {};
  }
}

}  // namespace kiln::tensorrt
