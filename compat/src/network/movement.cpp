#include "network/call.h"

namespace kiln::tensorrt {
namespace {

Tensor constant(const Call& call, const IConstantLayer& layer) {
  return call.with_batch_axis(
      call.weights(layer.getWeights(), to_shape(layer.getDimensions()), WeightsRole::kCONSTANT));
}

// Before there was a cast layer, an identity took its place. Between floats, a type is only a precision.
Tensor identity(const Call& call, const IIdentityLayer& layer) {
  const TensorRecord& output = layer.getOutput(0)->record;
  if (!output.has_type && !layer.outputTypeIsSet(0)) return call[0];
  const DType to = to_kiln(layer.getOutputType(0));
  return is_float(call.op.dtype(call[0])) && (is_float(to) || to == KILN_I8) ? call[0]
                                                                             : call.op.cast(call[0], to);
}

// With a dynamic range, an INT8 tensor stands for floats. It stays a float tensor unless the program is to
// read the quantized values, which the build produces for an output whose type was set.
Tensor convert(const Call& call, const ICastLayer& layer) {
  Operators& op = call.op;
  const TensorRecord& output = layer.getOutput(0)->record;
  const DType to = to_kiln(layer.getToType());
  if (to != KILN_I8 || !output.has_range || !is_float(op.dtype(call[0]))) return op.cast(call[0], to);
  if (!output.is_output || output.has_type) return call[0];
  return op("QuantizeLinear", {call[0], op.like(call[0], output.scale()), op.scalar(0, KILN_I8)});
}

Tensor shape_of(const Call& call) {
  const Tensor sizes = call.op.sizes(call[0], call.batch_axes(), call.op.rank(call[0]));
  return call.with_batch_axis(call.op.cast(sizes, call.size_type()));
}

Tensor permute(const Call& call, Tensor x, const Permutation& permutation) {
  Shape order = axis_range(0, call.batch_axes());
  const int64_t rank = std::min<int64_t>(call.op.rank(x) - call.batch_axes(), Dims::MAX_DIMS);
  for (const int32_t axis : std::span(permutation.order, rank)) order.push_back(axis + call.batch_axes());
  return call.op.transpose(x, order);
}

Tensor shuffle(const Call& call, const IShuffleLayer& layer) {
  Operators& op = call.op;
  Tensor x = permute(call, call[0], layer.getFirstTranspose());
  if (call.has(1) || layer.getReshapeDimensions().nbDims >= 0) {
    const Tensor sizes =
        op.join({op.sizes(x, 0, call.batch_axes()), call.sizes(1, layer.getReshapeDimensions())});
    x = op("Reshape", {x, sizes}, {{"allowzero", !layer.getZeroIsPlaceholder()}});
  }
  return permute(call, x, layer.getSecondTranspose());
}

Tensor concatenate(const Call& call, const IConcatenationLayer& layer) {
  Tensors parts;
  for (size_t i = 0; i < call.inputs.size(); ++i) parts.push_back(call[i]);
  const auto has_batch = [&](Tensor x) { return call.batch_axes() != 0 && call.op.shape(x)[0] != 1; };
  if (std::ranges::any_of(parts, has_batch)) {
    for (Tensor& part : parts) part = call.with_whole_batch(part);
  }
  return call.op("Concat", parts, {{"axis", call.axis_or_channels(layer.given_axis)}});
}

// Takes x's elements at these positions along an axis, with those outside it treated as the mode says.
Tensor sample_axis(const Call& call, SampleMode mode, Tensor x, int64_t axis, Tensor positions) {
  Operators& op = call.op;
  const Tensor size = op.element(op("Shape", {x}), axis), last = op("Sub", {size, op.like(size, 1)});
  Tensor inside = op("Clip", {positions, op.like(size, 0), last});
  // Gather refuses a position beyond the end, but would count a negative one from there.
  if (mode == SampleMode::kSTRICT_BOUNDS)
    inside =
        op("Where", {op("Less", {positions, op.like(size, 0)}), op("Sub", {positions, size}), positions});
  if (mode == SampleMode::kWRAP) inside = op("Mod", {positions, size});
  if (mode == SampleMode::kREFLECT) {
    const Tensor period = op("Max", {op("Add", {last, last}), op.like(size, 1)});
    const Tensor phase = op("Mod", {positions, period});
    inside = op("Min", {phase, op("Sub", {period, phase})});
  }
  const Tensor taken = op("Gather", {x, inside}, {{"axis", axis}});
  if (mode != SampleMode::kFILL) return taken;
  const Tensor fill = call.has(4) ? op.cast(call.parameter(4), op.dtype(x)) : op.like(x, 0);
  return op("Where", {op.along(op("Equal", {positions, inside}), axis, op.rank(x)), taken, fill});
}

void check_bounds(const Call& call, const ISliceLayer& layer, const Shape& axes) {
  const Shape shape = call.op.shape(call[0]), start = to_shape(layer.getStart()),
              size = to_shape(layer.getSize()), stride = to_shape(layer.getStride());
  for (size_t i = 0; i < start.size(); ++i) {
    const int64_t room = shape[axes[i]], last = start[i] + (size[i] - 1) * stride[i];
    if (size[i] == 0 ||
        (size[i] > 0 && std::min(start[i], last) >= 0 && (room < 0 || std::max(start[i], last) < room)))
      continue;
    fail("On axis {}, {} elements from {} in steps of {} do not lie within the size {}.", i, size[i],
         start[i], stride[i], room);
  }
}

// ONNX's Slice stops at the input's end, where TensorRT's is an error, so its result may be too small. That
// cannot be told of sizes that depend on the inputs' values, which only Slice takes.
bool may_fall_short(Operators& op, Tensor x, Tensor sizes) try {
  const ShapeRange got = op.network.info(x).shapes,
                   wanted = op.network.info(op("Expand", {op.like(x, 0), sizes})).shapes;
  return got.min != wanted.min || got.typical != wanted.typical || got.max != wanted.max;
} catch (const Error&) {
  return false;
}

Shape sliced_axes(const Call& call, const ISliceLayer& layer) {
  const int64_t rank = call.op.rank(call[0]);
  if (layer.getAxes().nbDims < 0) return axis_range(call.batch_axes(), rank);
  Shape axes = to_shape(layer.getAxes());
  for (int64_t& axis : axes) axis = call.axis(axis < 0 ? axis + rank - call.batch_axes() : axis);
  return axes;
}

// Returns the shape of x, with those sizes on the axes.
Tensor with_sizes(Operators& op, Tensor x, const Shape& axes, Tensor sizes) {
  Shape order = axis_range(0, op.rank(x));
  for (int64_t i = 0; i < std::ssize(axes); ++i) order[axes[i]] = op.rank(x) + i;
  return op("Gather", {op.join({op("Shape", {x}), sizes}), op.ints(order)});
}

Tensor slice(const Call& call, const ISliceLayer& layer) {
  Operators& op = call.op;
  Tensor x = call[0];
  const Shape axes = sliced_axes(call, layer);
  const Tensor start = call.sizes(1, layer.getStart()), size = call.sizes(2, layer.getSize()),
               stride = call.sizes(3, layer.getStride());
  for (const Tensor list : {start, size, stride}) {
    if (op.shape(list) != Shape{std::ssize(axes)})
      fail("Its start, size and stride each need {} numbers.", axes.size());
  }
  const bool is_strict = layer.getMode() == SampleMode::kSTRICT_BOUNDS;
  if (is_strict && !call.has(1) && !call.has(2) && !call.has(3)) check_bounds(call, layer, axes);
  if (is_strict && !call.has(3) &&
      std::ranges::all_of(to_shape(layer.getStride()), [](int64_t step) { return step > 0; })) {
    const Tensor taken =
        op("Slice", {x, start, op("Add", {start, op("Mul", {size, stride})}), op.ints(axes), stride});
    if (!may_fall_short(op, taken, with_sizes(op, x, axes, size))) return taken;
  }
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Tensor steps = op("Mul", {op.count_to(op.element(size, i)), op.element(stride, i)});
    x = sample_axis(call, layer.getMode(), x, axes[i], op("Add", {steps, op.element(start, i)}));
  }
  return x;
}

// Each item of the batch has its own indices.
Tensor gather_by_item(Operators& op, Tensor x, Tensor indices, int64_t axis) {
  const int64_t index_axes = op.rank(indices) - 1;
  Shape to_front = axis_range(0, op.rank(x)), back = axis_range(0, op.rank(x) - 1 + index_axes);
  std::rotate(to_front.begin() + 1, to_front.begin() + axis, to_front.begin() + axis + 1);
  std::rotate(back.begin() + 1, back.begin() + 1 + index_axes, back.begin() + axis + index_axes);
  return op.transpose(
      op("GatherND", {op.transpose(x, to_front), op.unsqueeze(indices, -1)}, {{"batch_dims", 1}}), back);
}

Tensor gather_along_axis(const Call& call, Tensor x, Tensor indices, int64_t axis, int64_t shared) {
  Operators& op = call.op;
  if (shared == 0) return op("Gather", {x, indices}, {{"axis", axis}});
  if (shared > 1 || axis == 0) fail("Its axis must follow its elementwise axes, of which there may be one.");
  if (op.shape(indices).at(0) == 1) return op("Gather", {x, op.squeeze(indices, 0)}, {{"axis", axis}});
  if (op.shape(x)[0] == 1 && axis == 1) return op("Gather", {op.squeeze(x, 0), indices});
  return gather_by_item(op, call.with_whole_batch(x), indices, axis);
}

Tensor with_new_axes(Operators& op, Tensor x, int64_t first, int64_t count) {
  return count == 0 ? x : op("Unsqueeze", {x, op.ints(axis_range(first, first + count))});
}

// Returns whether the indices are a constant that lies within an axis of that size, which is -1 if it varies.
bool is_constant_within(const ITensor& indices, int64_t size) {
  const ILayer* source = indices.record.producer;
  if (!source || source->getType() != LayerType::kCONSTANT || source->record.parsed) return false;
  const Weights given = static_cast<const IConstantLayer*>(source)->getWeights();
  const std::vector<float> values = array_of(to_kiln(given.type), {given.count}, given.values).to_floats();
  return std::ranges::all_of(values,
                             [&](double index) { return index >= 0 && index < static_cast<double>(size); });
}

// TensorRT defines the result for an index out of range as zero, whereas ONNX's operators refuse it.
Tensor gather(const Call& call, const IGatherLayer& layer) {
  Operators& op = call.op;
  const GatherMode mode = layer.getMode();
  const int64_t shared = std::max<int64_t>(layer.getNbElementWiseDims(), call.batch_axes());
  const auto operand = [&](size_t i) {
    return mode == GatherMode::kDEFAULT ? call[i] : call.with_whole_batch(call[i]);
  };
  const Tensor x = operand(0), given = operand(1);
  if (is_float(op.dtype(given))) fail("Its indices must be integers.");
  const int64_t first = mode == GatherMode::kND ? shared : call.axis(layer.getGatherAxis());
  if (mode == GatherMode::kDEFAULT && is_constant_within(*layer.getInput(1), op.shape(x)[first]))
    return gather_along_axis(call, x, given, first, shared);
  if (mode == GatherMode::kND && (op.rank(given) == 0 || op.shape(given).back() < 1))
    fail("The last axis of its indices must have a fixed size.");
  const int64_t end = first + (mode == GatherMode::kND ? op.shape(given).back() : 1);

  Tensor sizes = op.cast(op.sizes(x, first, end), op.dtype(given));
  if (mode != GatherMode::kND) sizes = op.element(sizes, 0);
  Tensor is_inside =
      op("And", {op("Less", {given, sizes}), op("GreaterOrEqual", {given, op("Neg", {sizes})})});
  const Tensor indices = op("Where", {is_inside, given, op.like(given, 0)});
  Tensor taken = KILN_NO_TENSOR;
  if (mode == GatherMode::kELEMENT) {
    taken = op("GatherElements", {x, indices}, {{"axis", first}});
  } else if (mode == GatherMode::kND) {
    taken = op("GatherND", {x, indices}, {{"batch_dims", shared}});
    is_inside =
        op.cast(op("ReduceMin", {op.cast(is_inside, KILN_I32), op.ints({-1})}, {{"keepdims", 0}}), KILN_BOOL);
  } else {
    taken = gather_along_axis(call, x, indices, first, shared);
    is_inside = with_new_axes(op, is_inside, shared, first - shared);
  }
  is_inside = with_new_axes(op, is_inside, op.rank(is_inside), op.rank(taken) - op.rank(is_inside));
  return op("Where", {is_inside, taken, op.like(taken, 0)});
}

Tensor scatter(const Call& call, const IScatterLayer& layer) {
  call.require_explicit_batch();
  if (layer.getMode() == ScatterMode::kND) return call.op("ScatterND", call.inputs);
  return call.op("ScatterElements", call.inputs, {{"axis", layer.getAxis()}});
}

Tensor one_hot(const Call& call, const IOneHotLayer& layer) {
  call.require_explicit_batch();
  return call.op("OneHot", {call[0], call[2], call[1]}, {{"axis", layer.getAxis()}});
}

Tensor reverse_sequences(const Call& call, const IReverseSequenceLayer& layer) {
  call.require_explicit_batch();
  return call.op("ReverseSequence", {call[0], call.op.cast(call[1], KILN_I64)},
                 {{"batch_axis", layer.getBatchAxis()}, {"time_axis", layer.getSequenceAxis()}});
}

Tensor fill(const Call& call, const IFillLayer& layer) {
  Operators& op = call.op;
  if (layer.getOperation() != FillOperation::kLINSPACE)
    fail(KILN_UNSUPPORTED, "Random numbers are not supported.");
  const Tensor sizes = call.sizes(0, layer.getDimensions());
  const int64_t rank = op.shape(sizes).at(0);
  const DataType type = layer.outputTypeIsSet(0) ? layer.getOutputType(0) : layer.getToType();
  Tensor x = call.has(1) ? call.parameter(1) : op.scalar(layer.getAlpha(), to_kiln(type));
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Tensor step = call.has(2) ? op.element(call.parameter(2), axis) : op.like(x, layer.getBeta());
    const Tensor positions = op.cast(op.count_to(op.element(sizes, axis)), op.dtype(x));
    x = op("Add", {x, op.along(op("Mul", {positions, step}), axis, rank)});
  }
  return call.with_batch_axis(x);
}

Tensor on_axes(const Call& call, const char* type) {
  call.require_explicit_batch();
  return call.op(type, {call[0], call.op.cast(call[1], KILN_I64)});
}

Tensor find_nonzero(const Call& call, const INonZeroLayer& layer) {
  call.require_explicit_batch();
  return call.op.cast(call.op("NonZero", {call[0]}), to_kiln(layer.getIndicesType()));
}

}  // namespace

Tensors lower_movement(const Call& call) {
  switch (call.layer.getType()) {
    case LayerType::kCONSTANT: return lower_as(call, constant);
    case LayerType::kIDENTITY: return lower_as(call, identity);
    case LayerType::kCAST: return lower_as(call, convert);
    case LayerType::kSHAPE: return {shape_of(call)};
    case LayerType::kSHUFFLE: return lower_as(call, shuffle);
    case LayerType::kCONCATENATION: return lower_as(call, concatenate);
    case LayerType::kSLICE: return lower_as(call, slice);
    case LayerType::kGATHER: return lower_as(call, gather);
    case LayerType::kSCATTER: return lower_as(call, scatter);
    case LayerType::kONE_HOT: return lower_as(call, one_hot);
    case LayerType::kREVERSE_SEQUENCE: return lower_as(call, reverse_sequences);
    case LayerType::kFILL: return lower_as(call, fill);
    case LayerType::kSQUEEZE: return {on_axes(call, "Squeeze")};
    case LayerType::kUNSQUEEZE: return {on_axes(call, "Unsqueeze")};
    case LayerType::kNON_ZERO: return lower_as(call, find_nonzero);
    default: return {};
  }
}

}  // namespace kiln::tensorrt
