#include "network/call.h"

namespace kiln::tensorrt {
namespace {

// One for each axis of the window. A shorter list would otherwise be read as the default.
Shape per_axis(const Dims& given, const Dims& window, const char* what) {
  if (given.nbDims != window.nbDims)
    fail("Its window has {} axes, but its {} has {}.", window.nbDims, what, given.nbDims);
  return to_shape(given);
}

bool rounds_up(const WindowLayer& layer) {
  return layer.getPaddingMode() == PaddingMode::kEXPLICIT_ROUND_UP ||
         layer.getPaddingMode() == PaddingMode::kCAFFE_ROUND_UP;
}

// With `pads_to_round_up`, more padding at the end makes room for the last window.
Attributes sliding(const WindowLayer& layer, const Dims& window, bool pads_to_round_up = false) {
  const Shape strides = per_axis(layer.getStrideNd(), window, "stride");
  Attributes attributes = {{"kernel_shape", to_shape(window)}, {"strides", strides}};
  if (const PaddingMode mode = layer.getPaddingMode();
      mode == PaddingMode::kSAME_UPPER || mode == PaddingMode::kSAME_LOWER) {
    attributes.emplace_back("auto_pad", mode == PaddingMode::kSAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
    return attributes;
  }
  Shape pads = per_axis(layer.getPrePadding(), window, "padding");
  const Shape after = per_axis(layer.getPostPadding(), window, "padding");
  for (size_t i = 0; i < after.size(); ++i)
    pads.push_back(after[i] + (pads_to_round_up ? strides[i] - 1 : 0));
  attributes.emplace_back("pads", pads);
  return attributes;
}

// Applies an operator on [N, C, spatial...] to an input with any number of axes in place of N.
template <class Apply>
Tensor on_images(const Call& call, int64_t spatial_axes, Apply apply) {
  Operators& op = call.op;
  const int64_t rank = op.rank(call[0]), leading = rank - spatial_axes - 1;
  if (leading == 1) return apply(call[0]);
  if (leading < call.batch_axes()) {
    fail("Its input needs channels and {} more axes, but has {} in all.", spatial_axes,
         rank - call.batch_axes());
  }
  const Tensor images =
      apply(op("Reshape", {call[0], op.join({op.ints({-1}), op.sizes(call[0], leading, rank)})}));
  return op("Reshape",
            {images, op.join({op.sizes(call[0], 0, leading), op.sizes(images, 1, spatial_axes + 2)})});
}

Tensor convolve(const Call& call, const WeightedLayer& layer) {
  const bool is_transposed = layer.getType() == LayerType::kDECONVOLUTION;
  const Dims window = layer.getKernelSizeNd();
  const int64_t maps = layer.getNbOutputMaps(), groups = layer.getNbGroups();
  if (groups < 1 || maps < 1 || maps % groups != 0) fail("Its {} maps cannot form {} groups.", maps, groups);
  Attributes attributes = sliding(layer, window, rounds_up(layer) && !is_transposed);
  attributes.emplace_back("dilations", per_axis(layer.getDilationNd(), window, "dilation"));
  attributes.emplace_back("group", groups);
  return on_images(call, window.nbDims, [&](Tensor x) {
    const int64_t channels = call.op.shape(x)[1];
    Shape shape =
        is_transposed ? Shape{channels, maps / groups} : Shape{maps, channels < 0 ? -1 : channels / groups};
    for (const int64_t size : to_shape(window)) shape.push_back(size);
    const Tensor kernel =
        call.has(1) ? call.parameter(1) : call.weights(layer.getKernelWeights(), shape, WeightsRole::kKERNEL);
    const Tensor bias = call.has(2) ? call.op.reshape(call.parameter(2), {-1})
                                    : call.weights(layer.getBiasWeights(), {maps}, WeightsRole::kBIAS);
    if (kernel == KILN_NO_TENSOR) fail("It has no kernel.");
    return call.op(is_transposed ? "ConvTranspose" : "Conv", {x, kernel, bias}, attributes);
  });
}

Tensor pool(const Call& call, const IPoolingLayer& layer) {
  Operators& op = call.op;
  Attributes for_max = sliding(layer, layer.getWindowSizeNd());
  for_max.emplace_back("ceil_mode", rounds_up(layer));
  Attributes for_mean = for_max;
  for_mean.emplace_back("count_include_pad", !layer.getAverageCountExcludesPadding());
  return on_images(call, layer.getWindowSizeNd().nbDims, [&](Tensor x) {
    if (layer.getPoolingType() == PoolingType::kMAX) return op("MaxPool", {x}, for_max);
    const Tensor mean = op("AveragePool", {x}, for_mean);
    if (layer.getPoolingType() == PoolingType::kAVERAGE) return mean;
    const double share = layer.getBlendFactor();
    return op("Add", {op("Mul", {mean, op.like(x, share)}),
                      op("Mul", {op("MaxPool", {x}, for_max), op.like(x, 1 - share)})});
  });
}

Tensor normalize_locally(const Call& call, const ILRNLayer& layer) {
  return on_images(call, 2, [&](Tensor x) {
    return call.op("LRN", {x},
                   {{"size", layer.getWindowSize()},
                    {"alpha", layer.getAlpha()},
                    {"beta", layer.getBeta()},
                    {"bias", layer.getK()}});
  });
}

Tensor pad(const Call& call, const IPaddingLayer& layer) {
  Shape pads = to_shape(layer.getPrePaddingNd());
  const Shape axes = axis_range(-std::ssize(pads), 0);
  call.axis(std::ssize(pads) - 1);
  for (const int64_t size : per_axis(layer.getPostPaddingNd(), layer.getPrePaddingNd(), "padding"))
    pads.push_back(size);
  return call.op("Pad", {call[0], call.op.ints(pads), KILN_NO_TENSOR, call.op.ints(axes)});
}

constexpr const char* kInterpolations[] = {"nearest", "linear", "cubic"};

Tensor resize(const Call& call, const IResizeLayer& layer) {
  constexpr const char* kMappings[] = {"align_corners", "asymmetric", "half_pixel"};
  constexpr const char* kRoundings[] = {"round_prefer_ceil", "round_prefer_floor", "floor", "ceil"};
  // The other mappings send a single pixel to the first anyway.
  const bool is_pytorch =
      layer.getCoordinateTransformation() == ResizeCoordinateTransformation::kHALF_PIXEL &&
      layer.getSelectorForSinglePixel() == ResizeSelector::kUPPER;
  const Attributes attributes = {
      {"mode", meaning(kInterpolations, layer.getResizeMode())},
      {"coordinate_transformation_mode",
       is_pytorch ? "pytorch_half_pixel" : meaning(kMappings, layer.getCoordinateTransformation())},
      {"nearest_mode", meaning(kRoundings, layer.getNearestRounding())},
      {"cubic_coeff_a", layer.getCubicCoeff()},
      {"exclude_outside", layer.getExcludeOutside()},
      {"axes", axis_range(call.batch_axes(), call.op.rank(call[0]))}};
  if (call.has(1) || layer.getOutputDimensions().nbDims >= 0) {
    return call.op("Resize",
                   {call[0], KILN_NO_TENSOR, KILN_NO_TENSOR, call.sizes(1, layer.getOutputDimensions())},
                   attributes);
  }
  const int32_t count = layer.getScales(0, nullptr);
  if (count < 0) fail("It has neither scales nor output dimensions.");
  std::vector<float> scales(count);
  layer.getScales(count, scales.data());
  return call.op("Resize", {call[0], KILN_NO_TENSOR, call.op.constant(Array::of_floats({count}, scales))},
                 attributes);
}

Tensor sample_grid(const Call& call, const IGridSampleLayer& layer) {
  constexpr const char* kOutside[] = {"strict bounds", "wrap", "border", "zeros", "reflection"};
  return call.op("GridSample", {call.with_whole_batch(call[0]), call.with_whole_batch(call[1])},
                 {{"mode", meaning(kInterpolations, layer.getInterpolationMode())},
                  {"padding_mode", meaning(kOutside, layer.getSampleMode())},
                  {"align_corners", layer.getAlignCorners()}});
}

}  // namespace

Tensors lower_spatial(const Call& call) {
  switch (call.layer.getType()) {
    case LayerType::kCONVOLUTION:
    case LayerType::kDECONVOLUTION: return lower_as(call, convolve);
    case LayerType::kPOOLING: return lower_as(call, pool);
    case LayerType::kLRN: return lower_as(call, normalize_locally);
    case LayerType::kPADDING: return lower_as(call, pad);
    case LayerType::kRESIZE: return lower_as(call, resize);
    case LayerType::kGRID_SAMPLE: return lower_as(call, sample_grid);
    default: return {};
  }
}

}  // namespace kiln::tensorrt
