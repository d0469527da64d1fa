#include "engines.h"

#include <chrono>
#include <numeric>

#include "common/arrays/random_array.h"
#include "common/calibration.h"
#include "common/failure.h"
#include "common/values.h"
#include "log.h"
#include "model.h"
#include "strong_types.h"
#include "support/os/system.h"
#include "support/paths.h"
#include "syntax.h"

namespace kiln::exec {
namespace {

using cli::fail;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double mebibytes(const Engine& engine) {
  size_t bytes = 0;
  kiln_engine_save_memory(engine.get(), nullptr, 0, &bytes, nullptr);
  return static_cast<double>(bytes) / 0x1p20;
}

kiln_precision precision_of(const BuildSettings& build) {
  if (build.int8 || build.best) return KILN_PRECISION_INT8;
  if (build.fp8) return KILN_PRECISION_FP8;
  if (build.fp16) return KILN_PRECISION_FP16;
  if (build.bf16) return KILN_PRECISION_BF16;
  const bool forbids_tf32 = build.no_tf32 || system::environment("NVIDIA_TF32_OVERRIDE") == "0";
  return forbids_tf32 || kiln_gpu_count() == 0 ? KILN_PRECISION_FP32 : KILN_PRECISION_TF32;
}

// Kiln applies a type without a name only to the float tensors, whereas trtexec applies a single item to all.
std::vector<TensorFormat> with_names(std::string_view flag, std::vector<TensorFormat> formats,
                                     const std::vector<DeclaredInput>& tensors) {
  if (formats.empty()) return formats;
  const bool is_for_all = formats.size() == 1;
  if (is_for_all) formats.assign(tensors.size(), TensorFormat(formats[0]));
  if (formats.size() != tensors.size())
    fail("{} has {} items, but needs one for all or one for each of {}.", flag, formats.size(),
         tensors.size());
  for (size_t i = 0; i < formats.size(); ++i) {
    formats[i].name = tensors[i].name;
    const DType dtype = formats[i].dtype.value_or(tensors[i].dtype);
    const bool would_round = (dtype == KILN_F16 || dtype == KILN_BF16) && !is_float(tensors[i].dtype) &&
                             kiln_dtype_size(tensors[i].dtype) > 1;
    if (is_for_all && would_round) {
      fail(
          "{} gives every tensor the type {}, which cannot hold the {} values of '{}'. Give one item for "
          "each tensor.",
          flag, type_name(dtype), type_name(tensors[i].dtype), tensors[i].name);
    }
  }
  return formats;
}

// An engine's types and formats are settled when it is built, so for a loaded one the flag must agree.
void require_formats(std::string_view flag, const std::vector<TensorFormat>& given,
                     const std::vector<TensorInfo>& tensors) {
  std::vector<DeclaredInput> declared;
  declared.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) declared.push_back({.name = tensor.name, .dtype = tensor.dtype});
  const std::vector<TensorFormat> formats = with_names(flag, given, declared);
  for (size_t i = 0; i < formats.size(); ++i) {
    const TensorInfo& tensor = tensors[i];
    if (formats[i].dtype.value_or(tensor.dtype) == tensor.dtype && formats[i].format == tensor.format)
      continue;
    fail(
        "{} cannot change a loaded engine, which holds '{}' as {} in the format {}. Build it again with that "
        "flag.",
        flag, tensor.name, type_name(tensor.dtype), kiln_format_name(tensor.format));
  }
}

BuildOptions build_options(const Settings& settings, const Network& network, const ImportOptions& model) {
  const BuildSettings& build = settings.build;
  BuildOptions options = build.options;
  // A program written for TensorRT then loads the engine as one of its own.
  options.implicit_batch = !settings.model.explicit_batch && settings.model.onnx.empty() &&
                           settings.model.profiles.empty() && settings.run.shapes.empty();
  options.device = device_name(settings.run);
  options.precision = precision_of(build);
  options.log = log_library;
  options.prune_weights = build.sparsity == BuildSettings::Sparsity::force;
  if (build.sparsity == BuildSettings::Sparsity::disable) options.tactics += ",-sparse_mma,-sparse_wgmma";
  std::vector<LayerPrecision>& layers = options.layer_precisions;
  layers.insert(layers.begin(), build.layer_output_types.begin(), build.layer_output_types.end());
  if (build.ignores_layer_precisions) layers.clear();
  options.input_formats = with_names("--inputIOFormats", build.input_formats,
                                     list_model_inputs(model_path(settings.model), model));
  options.output_formats = with_names("--outputIOFormats", build.output_formats, network.outputs());
  if (build.forbids_timing) {
    options.cache_folder = "";
    options.progress = [](std::string_view phase, int64_t, int64_t) {
      if (phase == "timing candidates")
        fail("The timing cache lacks a timing, and --errorOnTimingCacheMiss forbids that.");
      return true;
    };
  }
  if (exists(build.calibration)) {
    cli::add_calibration(
        options, {.source = model_path(settings.model), .model = model, .calibration = {build.calibration}});
  } else if (!build.calibration.empty()) {
    warn("There is no calibration file '{}'.", build.calibration);
  }
  return options;
}

BuildOptions with_random_scales(BuildOptions options, const BuildSettings& build) {
  options.made_up_scales = true;
  options.sample_count = 1;
  options.sample = [](int64_t, const TensorInfo& input) {
    return cli::random_array(input.dtype, input.shapes.typical, 0);
  };
  options.calibration_method = KILN_CALIBRATION_MINMAX;
  if (build.best) {
    options.precision = KILN_PRECISION_BEST;
    options.max_error = std::numeric_limits<float>::max();
  }
  return options;
}

// A quantized model brings its own scales, and only the library can tell whether it does. A build that lacks
// scales fails before any tuning, so a retry is cheap. A failure for another reason simply recurs.
Engine build_even_without_scales(const Network& network, const BuildOptions& options,
                                 const BuildSettings& build) {
  try {
    return network.build(options);
  } catch (const Error& error) {
    const bool has_calibration = options.sample_count > 0 || !options.calibration_cache.empty();
    if (error.status() != KILN_INVALID_ARGUMENT || has_calibration || !options.save_calibration_cache.empty())
      throw;
  }
  Engine engine = network.build(with_random_scales(options, build));
  warn(
      "No scales were given with --calib, so they come from random inputs. This engine is good for timing "
      "only: "
      "its results are not accurate.");
  return engine;
}

// Kiln refuses a list of precisions whose layers its passes have all removed, as they remove a cast.
Engine build_strongly_typed(const Settings& settings, const Network& network, const ImportOptions& model,
                            const BuildOptions& given) {
  BuildOptions options = given;
  follow_model_types(settings.model.onnx, model, options);
  try {
    return network.build(options);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("matches no layer") == std::string_view::npos) throw;
  }
  options.layer_precisions = given.layer_precisions;
  return network.build(options);
}

Engine build_engine(const Settings& settings) {
  const ImportOptions model = import_options(settings);
  const Network network = Network::import_file(model_path(settings.model), model);
  const Clock::time_point start = Clock::now();
  const BuildOptions options = build_options(settings, network, model);
  const bool follows_types =
      settings.build.strongly_typed && !settings.model.onnx.empty() &&
      (options.precision == KILN_PRECISION_FP32 || options.precision == KILN_PRECISION_TF32);
  Engine engine = follows_types ? build_strongly_typed(settings, network, model, options)
                                : build_even_without_scales(network, options, settings.build);
  info("Engine built in {:g} sec.", seconds_since(start));
  info("Created engine with size: {:g} MiB", mebibytes(engine));
  return engine;
}

Engine load_engine(const Settings& settings) {
  if (!model_path(settings.model).empty()) warn("The model is not read, since --loadEngine is given.");
  const Clock::time_point start = Clock::now();
  Engine engine = Engine::load(settings.engine_to_load);
  info("Engine loaded in {:g} sec.", seconds_since(start));
  info("Loaded engine size: {:g} MiB", mebibytes(engine));
  require_formats("--inputIOFormats", settings.build.input_formats, engine.inputs());
  require_formats("--outputIOFormats", settings.build.output_formats, engine.outputs());
  return engine;
}

Engine timed_refit(const Engine& engine, const std::string& model, const BuildOptions& options) {
  const Clock::time_point start = Clock::now();
  Engine refitted = refit(engine, {.model = model, .cache_folder = options.cache_folder, .log = log_library});
  info("Engine refitted in {:g} ms.", 1e3 * seconds_since(start));
  return refitted;
}

}  // namespace

std::string device_name(const RunSettings& run) {
  return run.device == 0 ? "auto" : fmt::format("cuda:{}", run.device);
}

Engine obtain_engine(const Settings& settings) {
  Engine engine = settings.engine_to_load.empty() ? build_engine(settings) : load_engine(settings);
  if (!settings.refit_model.empty())
    engine = timed_refit(engine, settings.refit_model, settings.build.options);
  if (!settings.engine_to_save.empty()) engine.save(settings.engine_to_save);
  info("The engine has {}.", cli::summarize(engine));
  return engine;
}

Engine adapt_for_run(const Engine& engine, const Settings& settings) {
  return adapt(engine, {.device = device_name(settings.run),
                        .cache_folder = settings.build.options.cache_folder,
                        .log = log_library});
}

void time_loading(const Engine& engine, const RunSettings& run) {
  constexpr int kLoads = 20;
  const std::vector<std::byte> file = engine.save_memory();
  std::vector<double> times;
  for (int i = 0; i <= kLoads; ++i) {
    const Clock::time_point start = Clock::now();
    const Context context(Engine::load_memory(file.data(), file.size()), {device_name(run)});
    times.push_back(1e3 * seconds_since(start));
  }
  const double total = std::accumulate(times.begin() + 1, times.end(), 0.0);
  info("First deserialization time = {:g} milliseconds", times.front());
  info("Total deserialization time = {:g} milliseconds in {} iterations, average time = {:g} milliseconds.",
       total, kLoads, total / kLoads);
}

void time_refit(const Engine& engine, const BuildOptions& options) { timed_refit(engine, "", options); }

}  // namespace kiln::exec
