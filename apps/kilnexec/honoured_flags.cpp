#include "common/failure.h"
#include "common/values.h"
#include "flags.h"
#include "syntax.h"

namespace kiln::exec {
namespace {

template <class T>
void append(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

ProfileShapes& open_profile(Settings& settings) {
  return settings.model.profiles[settings.model.open_profile];
}

void add_outputs(Settings& settings, std::string_view names) {
  for (const std::string_view name : cli::split(names, ",")) settings.model.outputs.emplace_back(name);
}

void set_memory_pools(Settings& settings, std::string_view pools) {
  if (const std::optional<int64_t> bytes = parse_workspace_pool(pools))
    settings.build.options.workspace_limit = bytes;
}

void set_streams(Settings& settings, std::string_view count) {
  constexpr int kMostStreams = 1024;
  settings.run.streams = parse_count(count, 1);
  if (settings.run.streams > kMostStreams) cli::fail<cli::UsageError>("The limit is {}.", kMostStreams);
}

// The statement may use the settings `s` and the flag's `value`.
#define DOES(...) [](Settings& s, [[maybe_unused]] std::string_view value) { __VA_ARGS__; }

const Flag kFlags[] = {
    {"--onnx=FILE", "An ONNX model.", DOES(s.model.onnx = value)},
    {"--deploy=FILE", "A Caffe prototxt, or a Darknet cfg.", DOES(s.model.deploy = value)},
    {"--model=FILE", "Its weights. Without them, they are random.", DOES(s.model.weights = value)},
    {"--uff=FILE", "A UFF model.", DOES(s.model.uff = value)},
    {"--uffInput=NAME,C,H,W", "A UFF input's sizes; repeatable.",
     DOES(s.model.uff_inputs.push_back(parse_uff_input(value)))},
    {"--uffNHWC", "Those sizes are H,W,C, and the input has that order.", DOES(s.model.uff_nhwc = true)},
    {"--output=NAMES", "The tensors to compute, in place of the model's outputs; repeatable.", add_outputs},
    {"--plugins=FILE --staticPlugins=FILE --dynamicPlugins=FILE",
     "Loads a plugin library that was compiled for Kiln; repeatable.", DOES(s.plugins.emplace_back(value))},

    {"--maxBatch=N", "Builds for batches of 1 to N, unless an ONNX model fixes its batch.",
     DOES(s.model.max_batch = parse_count(value))},
    {"--batch=N", "Runs that batch, and counts the throughput in its items.",
     DOES(s.run.batch = parse_count(value))},
    {"--explicitBatch",
     "Shows the batch of a Caffe or UFF engine to programs as an axis, as ONNX's always is.",
     DOES(s.model.explicit_batch = true)},
    {"--minShapes=SHAPES", "The smallest shapes, as in a:1x3x224x224,'b:0':1x128.",
     DOES(append(open_profile(s).min, parse_named_shapes(value)))},
    {"--optShapes=SHAPES",
     "The shapes to tune at, which are by default the largest or else the smallest. They stand in for "
     "either.",
     DOES(append(open_profile(s).typical, parse_named_shapes(value)))},
    {"--maxShapes=SHAPES", "The largest shapes.",
     DOES(append(open_profile(s).max, parse_named_shapes(value)))},
    {"--shapes=SHAPES", "The shapes to run, and to build for unless others are given.",
     DOES(append(s.run.shapes, parse_named_shapes(value)))},
    {"--profile=I", "The shapes that follow are those of this optimization profile.",
     DOES(s.model.open_profile = parse_count(value))},
    {"--useProfile=I", "The profile to run.", DOES(s.run.profile = parse_count(value))},

    {"--noTF32", "Keeps IEEE FP32. Otherwise a GPU may use TF32, as in trtexec.",
     DOES(s.build.no_tf32 = true)},
    {"--fp16", "Allows FP16.", DOES(s.build.fp16 = true)},
    {"--bf16", "Allows BF16, unless FP16 is allowed.", DOES(s.build.bf16 = true)},
    {"--stronglyTyped",
     "Computes each layer of an ONNX model in its own float type, unless a flag allows another.",
     DOES(s.build.strongly_typed = true)},
    {"--int8", "Quantizes to INT8. The other layers use FP16 on a GPU.", DOES(s.build.int8 = true)},
    {"--fp8", "Quantizes to FP8, unless INT8 is allowed.", DOES(s.build.fp8 = true)},
    {"--best", "Allows FP16 and INT8.", DOES(s.build.best = true)},
    {"--calib=FILE",
     "A calibration cache, or samples as for kiln build. Without scales, an INT8 engine is good for timing "
     "only.",
     DOES(s.build.calibration = value)},
    {"--calibOut=FILE", "Writes a calibration cache.", DOES(s.build.options.save_calibration_cache = value)},
    {"--layerPrecisions=LIST", "Layers that differ, as in head*:fp32,conv1:fp16. A later item wins.",
     DOES(append(s.build.options.layer_precisions, parse_layer_precisions(value)))},
    {"--layerOutputTypes=LIST", "The same, since a layer's result has its precision. --layerPrecisions wins.",
     DOES(append(s.build.layer_output_types, parse_layer_precisions(value)))},
    {"--precisionConstraints=MODE", "With none, those two lists are ignored. Otherwise they are obeyed.",
     DOES(s.build.ignores_layer_precisions =
              cli::parse_name(value, "a mode", {"none", "prefer", "obey"}) == 0)},
    {"--inputIOFormats=LIST",
     "Types and formats, as in fp16:chw,int8:chw32: one for all inputs, or one for each. Of a+b, it takes a.",
     DOES(s.build.input_formats = parse_io_formats(value))},
    {"--outputIOFormats=LIST", "The same for the outputs.",
     DOES(s.build.output_formats = parse_io_formats(value))},

    {"--workspace=MIB", "The most scratch memory for one step.",
     DOES(s.build.options.workspace_limit = cli::parse_byte_count(value))},
    {"--memPoolSize=LIST",
     "The same, as in workspace:4096, workspace:4096MiB or workspace:4G. Other pools have no effect.",
     set_memory_pools},
    {"--timingCacheFile=FILE", "Takes the timings in this file, and adds the new ones.",
     DOES(s.build.options.timing_cache = value)},
    {"--errorOnTimingCacheMiss", "Fails if the build would have to time anything that the file lacks.",
     DOES(s.build.forbids_timing = true)},
    {"--noBuilderCache --noCompilationCache", "Does without Kiln's cache folder of timings and kernels.",
     DOES(s.build.options.cache_folder = "")},
    {"--tacticSources=LIST",
     "+CUBLAS_LT, +CUBLAS and +CUDNN let those libraries compete. Other sources have no effect.",
     DOES(s.build.options.tactics = parse_tactic_sources(value))},
    {"--sparsity=MODE",
     "With enable, weights that have the 2:4 pattern may use sparse kernels. force first prunes all weights "
     "to it.",
     DOES(s.build.sparsity = static_cast<BuildSettings::Sparsity>(
              cli::parse_name(value, "a mode", {"disable", "enable", "force"})))},

    {"--saveEngine=FILE", "Writes the engine.", DOES(s.engine_to_save = value)},
    {"--loadEngine=FILE", "Runs a Kiln engine, instead of building one.", DOES(s.engine_to_load = value)},
    {"--skipInference --buildOnly", "Does not run the engine.", DOES(s.skips_inference = true)},
    {"--getPlanVersionOnly", "Tells what the engine was built for, and does not run it.",
     DOES(s.skips_inference = true)},
    {"--timeDeserialize", "Times loading the engine, instead of running it.",
     DOES(s.times_loading = s.skips_inference = true)},
    {"--hardwareCompatibilityLevel=LEVEL",
     "With ampere+, the engine is portable: it is built again for a GPU that it does not suit.",
     DOES(s.build.options.portable =
              cli::parse_name(value, "a level", {"ampere+", "none", "samecomputecapability"}) == 0)},
    {"--refit", "Makes the engine refittable.", DOES(s.build.options.refittable = true)},
    {"--stripWeights --stripAllWeights --weightless", "The same. The weights stay in the engine.",
     DOES(s.build.options.refittable = true)},
    {"--refitFromOnnx=FILE", "Gives the engine this model's weights, before it is saved and run.",
     DOES(s.refit_model = value)},
    {"--dumpRefit", "Lists the weights that a refit can name.", DOES(s.report.dumps_weights = true)},
    {"--timeRefit", "Times a refit of all the weights.",
     DOES(s.times_refit = s.build.options.refittable = true)},

    {"--device=N", "The GPU to use (default 0).", DOES(s.run.device = parse_count(value))},
    {"--loadInputs=LIST", "Raw tensors, as in a:a.bin,b:b.bin. The other inputs are random.",
     DOES(append(s.run.input_files, parse_named(value)))},
    {"--iterations=N", "Times at least N runs on each stream (default 10).",
     DOES(s.run.iterations = parse_count(value))},
    {"--duration=S", "Times at least S seconds (default 3), or with -1 runs for ever.",
     DOES(s.run.duration_s = value == "-1" ? std::numeric_limits<double>::infinity() : parse_amount(value))},
    {"--warmUp=MS", "Runs that long before timing (default 200).",
     DOES(s.run.warm_up_ms = parse_amount(value))},
    {"--idleTime=MS", "Pauses between runs.", DOES(s.run.idle_ms = parse_amount(value))},
    {"--streams=N --infStreams=N", "Runs N contexts at once, each on streams of its own.", set_streams},
    {"--threads", "Drives each of them from its own thread.", DOES(s.run.threads = true)},
    {"--noDataTransfers", "Leaves out the copies to and from the device.",
     DOES(s.run.stream_options.no_transfers = true)},
    {"--includeDataTransfers", "Makes them, which is the default.",
     DOES(s.run.stream_options.no_transfers = false)},
    {"--exposeDMA", "Keeps the copies from overlapping another run of the same context.",
     DOES(s.run.stream_options.no_overlap = true)},
    {"--noSpinWait", "Sleeps while it waits for the GPU.", DOES(s.run.stream_options.sleeps = true)},
    {"--useSpinWait", "Spins instead, which is the default.", DOES(s.run.stream_options.sleeps = false)},

    {"--loadRefOutputs=LIST", "Raw tensors that the outputs must agree with, or the command fails.",
     DOES(append(s.accuracy.reference_files, parse_named(value)))},
    {"--accuracyAlgorithm=LOSS",
     "l0 (the default: the share of elements beyond the tolerances), l1, l2, lInf or cos.",
     DOES(s.accuracy.loss = static_cast<AccuracySettings::Loss>(
              cli::parse_name(value, "a loss", {"l0", "l1", "l2", "linf", "cos"})))},
    {"--accuracyThreshold=X", "The largest loss that passes (default 0).",
     DOES(s.accuracy.threshold = parse_amount(value))},
    {"--atol=X", "The absolute tolerance of l0 (default 1e-5).",
     DOES(s.accuracy.absolute_tolerance = parse_amount(value))},
    {"--rtol=X", "Its relative tolerance (default 1e-5).",
     DOES(s.accuracy.relative_tolerance = parse_amount(value))},

    {"--avgRuns=N", "The runs in each line of averages (default 10).",
     DOES(s.report.runs_per_average = parse_count(value, 1))},
    {"--percentile=LIST", "The percentiles to report (default 90,95,99).",
     DOES(s.report.percentiles = parse_percentiles(value))},
    {"--exportTimes=FILE", "Writes each run's times as JSON.", DOES(s.report.times_file = value)},
    {"--dumpOutput", "Prints the outputs.", DOES(s.report.dumps_output = true)},
    {"--exportOutput=FILE", "Writes them as JSON.", DOES(s.report.output_file = value)},
    {"--dumpRawBindingsToFile", "Writes each input and output as a raw file in the current folder.",
     DOES(s.report.dumps_raw = true)},
    {"--dumpProfile --dumpLayerTime", "Prints each step's time.", DOES(s.report.dumps_profile = true)},
    {"--exportProfile=FILE", "Writes those as JSON.", DOES(s.report.profile_file = value)},
    {"--dumpLayerInfo", "Prints the steps.", DOES(s.report.dumps_layers = true)},
    {"--exportLayerInfo=FILE", "Writes them as JSON.", DOES(s.report.layers_file = value)},
    {"--profilingVerbosity=LEVEL --nvtxMode=LEVEL",
     "With detailed or verbose, those two also tell each step's tactic, precision and format.",
     DOES(s.report.details_layers =
              cli::parse_name(value, "a level",
                              {"detailed", "verbose", "layer_names_only", "default", "none"}) < 2)},
    {"--dumpOptimizationProfile", "Prints each profile's shapes.", DOES(s.report.dumps_shapes = true)},
    {"--verbose -v", "Shows each candidate, its time and the choice.", DOES(s.verbose = true)},
    {"--help -h", "Lists the flags.", DOES(s.wants_help = true)},
};

}  // namespace

std::span<const Flag> honoured_flags() { return kFlags; }

}  // namespace kiln::exec
