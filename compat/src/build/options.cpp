#include "build/options.h"

#include "support/os/system.h"

namespace kiln::tensorrt {
namespace {

void note_ignored(const Reporter& reporter, const IBuilderConfig& config) {
  const std::pair<bool, const char*> settings[] = {
      {config.getMinTimingIterations() != 1 || config.getAvgTimingIterations() != 1, "the timing iterations"},
      {config.getBuilderOptimizationLevel() != 3, "the optimization level"},
      {config.getMaxAuxStreams() > 0, "the auxiliary streams"},
      {config.getProfileStream() != nullptr, "the profile stream"},
      {config.getTacticSources() != 0, "the tactic sources"},
      {config.getFlag(BuilderFlag::kDEBUG), "kDEBUG"},
      {config.getFlag(BuilderFlag::kDIRECT_IO), "kDIRECT_IO"},
      {config.getMaxNbTactics() >= 0, "the number of tactics"},
      {config.getTilingOptimizationLevel() != TilingOptimizationLevel::kNONE, "the tiling level"},
      {config.getFlag(BuilderFlag::kFP8), "kFP8"},
      {config.getFlag(BuilderFlag::kINT4), "kINT4"},
      {config.getFlag(BuilderFlag::kFP4), "kFP4"},
      {config.getFlag(BuilderFlag::kWEIGHT_STREAMING), "kWEIGHT_STREAMING"},
      {config.getFlag(BuilderFlag::kERROR_ON_TIMING_CACHE_MISS), "kERROR_ON_TIMING_CACHE_MISS"},
      {config.getFlag(BuilderFlag::kEDITABLE_TIMING_CACHE), "kEDITABLE_TIMING_CACHE"},
      {config.getFlag(BuilderFlag::kMONITOR_MEMORY), "kMONITOR_MEMORY"},
      {config.getFlag(BuilderFlag::kSTRICT_NANS), "kSTRICT_NANS"},
      {config.getFlag(BuilderFlag::kDISTRIBUTIVE_INDEPENDENCE), "kDISTRIBUTIVE_INDEPENDENCE"},
      {config.getFlag(BuilderFlag::kENABLE_TACTIC_HEURISTIC), "kENABLE_TACTIC_HEURISTIC"}};
  std::string names;
  for (const auto& [is_set, name] : settings) {
    if (is_set) names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  if (!names.empty())
    reporter.log(ILogger::Severity::kINFO, fmt::format("These have no effect in Kiln: {}.", names));
}

ShapeRange range_in(const IOptimizationProfile& profile, size_t index, const ITensor& input) {
  const Shape declared = to_shape(input.getDimensions());
  const bool is_dynamic = std::ranges::count(declared, -1) != 0;
  const auto shape = [&](OptProfileSelector which) {
    const Dims dims = profile.getDimensions(input.getName(), which);
    if (dims.nbDims < 0 && !is_dynamic) return Shape(declared);
    if (dims.nbDims < 0)
      fail("Profile {} lacks the smallest, optimal or largest shape of the input '{}'.", index,
           input.getName());
    if (!std::ranges::equal(declared, to_shape(dims),
                            [](int64_t fixed, int64_t size) { return fixed == -1 || fixed == size; })) {
      fail("Profile {} gives the input '{}' the shape {}, but the network has {}.", index, input.getName(),
           to_string(to_shape(dims)), to_string(declared));
    }
    return to_shape(dims);
  };
  return {shape(OptProfileSelector::kMIN), shape(OptProfileSelector::kOPT), shape(OptProfileSelector::kMAX)};
}

// Returns nothing unless a profile gives the input values, which every profile must then do.
std::vector<ShapeRange> value_ranges(const ITensor& input, const IBuilderConfig& config) {
  const auto count_in = [&](const IOptimizationProfile* profile) {
    return profile->getNbShapeValues(input.getName());
  };
  std::vector<ShapeRange> ranges;
  if (std::ranges::all_of(config.profiles, [&](const auto* profile) { return count_in(profile) < 0; }))
    return ranges;
  for (const IOptimizationProfile* profile : config.profiles) {
    const auto values = [&](OptProfileSelector which) {
      const int64_t* given = profile->getShapeValuesV2(input.getName(), which);
      if (count_in(profile) != count_in(config.profiles[0]) || (!given && count_in(profile) != 0))
        fail("Profile {} lacks the smallest, optimal or largest values of the shape input '{}'.",
             ranges.size(), input.getName());
      return Shape(given, given + count_in(profile));
    };
    const ShapeRange range(values(OptProfileSelector::kMIN), values(OptProfileSelector::kOPT),
                           values(OptProfileSelector::kMAX));
    for (size_t i = 0; i < range.min.size(); ++i) {
      if (range.min[i] > range.typical[i] || range.typical[i] > range.max[i])
        fail("Profile {} gives the shape input '{}' the values {}, {} and {}, which are not in order.",
             ranges.size(), input.getName(), to_string(range.min), to_string(range.typical),
             to_string(range.max));
    }
    ranges.push_back(range);
  }
  return ranges;
}

// Kiln takes shell patterns, and TensorRT's default names are full of their special characters.
std::string pattern_for(std::string name) {
  std::ranges::replace_if(
      name, [](char letter) { return std::string_view("*[]\\").find(letter) != std::string_view::npos; },
      '?');
  return name;
}

// In Kiln a layer's result has the layer's precision, so an output type asks for that too.
std::optional<DataType> demanded_precision(const Lowering& lowering, const ILayer& layer, bool is_typed) {
  if (layer.precisionIsSet()) return layer.getPrecision();
  if (layer.outputTypeIsSet(0) && layer.getOutputType(0) != DataType::kINT8) return layer.getOutputType(0);
  // The scales of blocks may lie outside the range of FP16.
  if (layer.getType() == LayerType::kDYNAMIC_QUANTIZE) return DataType::kFLOAT;
  return is_typed && lowering.computes_singles(layer) ? std::optional(DataType::kFLOAT) : std::nullopt;
}

}  // namespace

void check_config(const Reporter& reporter, const IBuilderConfig& config) {
  if (config.getDefaultDeviceType() == DeviceType::kDLA) {
    if (!config.getFlag(BuilderFlag::kGPU_FALLBACK))
      fail(KILN_UNSUPPORTED, "Kiln does not run on a DLA. Set kGPU_FALLBACK, or do not ask for one.");
    reporter.warn("Kiln does not run on a DLA, so every layer falls back.");
  }
  if (config.getEngineCapability() != EngineCapability::kSTANDARD ||
      config.getFlag(BuilderFlag::kSAFETY_SCOPE))
    fail(KILN_UNSUPPORTED, "Kiln builds neither safety-certified engines nor ones for a DLA.");
  if (config.getNbPluginsToSerialize() > 0)
    reporter.warn("An engine holds no plugin libraries, so the program that runs it must load them.");
  note_ignored(reporter, config);
}

InputRanges input_ranges(const ITensor& input, const Definition& network, const IBuilderConfig& config,
                         int32_t max_batch) {
  Shape shape = to_shape(input.getDimensions());
  const bool is_dynamic = std::ranges::count(shape, -1) != 0;
  if (network.hasImplicitBatchDimension()) {
    if (is_dynamic)
      fail("The input '{}' has the shape {}, which needs a network with an explicit batch. {}",
           input.getName(), to_string(shape), kGenerationHint);
    if (max_batch < 1) fail("The largest batch size is {}, but must be at least 1.", max_batch);
    shape.insert(shape.begin(), max_batch);
    ShapeRange range(shape);
    range.min[0] = 1;
    return {{range}};
  }
  if (config.profiles.empty() && is_dynamic)
    fail("The input '{}' has the dynamic shape {}, but no optimization profile was added.", input.getName(),
         to_string(shape));
  if (config.profiles.empty()) return {{ShapeRange(shape)}};
  std::vector<ShapeRange> ranges;
  for (const IOptimizationProfile* profile : config.profiles)
    ranges.push_back(range_in(*profile, ranges.size(), input));
  return {ranges, value_ranges(input, config)};
}

kiln_precision float_precision(const Definition& network, const Lowering& lowering,
                               const IBuilderConfig& config, bool is_for_cpu) {
  const bool is_typed = network.getFlag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
  if (config.getFlag(BuilderFlag::kFP16) || (is_typed && lowering.uses(KILN_F16))) return KILN_PRECISION_FP16;
  if (config.getFlag(BuilderFlag::kBF16) || (is_typed && lowering.uses(KILN_BF16)))
    return KILN_PRECISION_BF16;
  // TF32 is on by default, so the CPU ignores it without a warning.
  if (is_for_cpu || system::environment("NVIDIA_TF32_OVERRIDE") == "0") return KILN_PRECISION_FP32;
  return config.getFlag(BuilderFlag::kTF32) ? KILN_PRECISION_TF32 : KILN_PRECISION_FP32;
}

std::vector<LayerPrecision> layer_precisions(const Definition& network, const Lowering& lowering,
                                             const IBuilderConfig& config, kiln_precision floats,
                                             bool has_int8) {
  // Generation 11 has only strongly typed networks. A precision flag gives one the freedom that the others
  // had.
  const bool is_typed = network.getFlag(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED) && !has_int8 &&
                        !config.getFlag(BuilderFlag::kFP16) && !config.getFlag(BuilderFlag::kBF16);
  const bool has_narrow_floats = floats == KILN_PRECISION_FP16 || floats == KILN_PRECISION_BF16;
  std::vector<LayerPrecision> result;
  for (int32_t i = 0; i < network.getNbLayers() && (has_narrow_floats || has_int8); ++i) {
    const ILayer& layer = *network.getLayer(i);
    if (!lowering.has_seen(layer)) continue;
    const std::optional<DataType> type = demanded_precision(lowering, layer, is_typed);
    const std::string pattern = pattern_for(Lowering::name_in_kiln(layer));
    if (type == DataType::kFLOAT) result.push_back({pattern, KILN_PRECISION_FP32});
    if (type == DataType::kHALF) result.push_back({pattern, KILN_PRECISION_FP16});
    if (type == DataType::kBF16) result.push_back({pattern, KILN_PRECISION_BF16});
    if (type == DataType::kINT8 && has_int8) result.push_back({pattern, KILN_PRECISION_INT8});
  }
  return result;
}

kiln::TensorFormat format_of(const ITensor& tensor, Lowering& lowering, bool is_for_cpu) {
  if (!is_for_cpu && tensor.getLocation() != TensorLocation::kDEVICE && !tensor.isShapeTensor())
    fail(KILN_UNSUPPORTED, "The tensor '{}' cannot be on the host, since it is no shape tensor.",
         tensor.getName());
  if (tensor.getBroadcastAcrossBatch())
    fail(KILN_UNSUPPORTED, "The tensor '{}' cannot be broadcast across the batch.", tensor.getName());
  const auto format = std::ranges::find_if(
      formats(), [&](const Format& one) { return (tensor.getAllowedFormats() & bit_of(one.tensorrt)) != 0; });
  if (format == formats().end())
    fail(KILN_UNSUPPORTED, "Kiln has none of the formats that the tensor '{}' allows.", tensor.getName());
  if (!lowering.is_scaled(tensor))
    return {tensor.getName(),
            tensor.record.has_type ? std::optional(to_kiln(tensor.getType())) : std::nullopt, format->kiln};
  return {tensor.getName(), KILN_I8, format->kiln, tensor.dynamicRangeIsSet() ? tensor.record.scale() : 0};
}

}  // namespace kiln::tensorrt
