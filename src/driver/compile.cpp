#include "driver/compile.h"

#include "builder/shapes/specialization.h"
#include "builder/tactic/plugin_tactic.h"
#include "driver/state.h"
#include "passes/quantize/packed_weights.h"
#include "precision/calibration/tensorrt_cache.h"
#include "precision/packing/quantize_weights.h"
#include "precision/planner.h"
#include "support/files.h"
#include "support/os/paging.h"

namespace kiln::driver {
namespace {

// The narrowest precision in the plan is the one that the engine reports.
Precision narrowest(const PrecisionPlan& plan) {
  for (const auto& [value, precision] : plan.nodes) {
    if (is_quantized(precision)) return precision;
  }
  return plan.floats;
}

// A Pipeline has one method for each stage of a compilation, in order. It keeps references to its arguments.
class Pipeline {
 public:
  Pipeline(const Graph& imported, const BuildConfig& config, const Environment& environment,
           const precision::CalibrationData& data)
      : imported_(imported),
        config_(config),
        environment_(environment),
        data_(data),
        graph_(imported),
        tuning_(tuning_options(config, environment)),
        build_{environment.target, environment.runner, tuning_, config.portable},
        io_tensors_(precision::choose_ios(imported, config.precisions)),
        states_(match_states(imported, config.states)) {
    precision::check_config(config.precisions);
    if (config.weight_code && is_quantized(config.precisions.precision)) {
      fail(ErrorKind::invalid_argument,
           "A weight precision needs the precision fp32, tf32, fp16 or bf16. The others quantize weights and "
           "activations together.");
    }
    check_plugins(imported, environment.target.target, environment.reporter);
  }

  // Returns the matrices whose packed weights are calibrated.
  std::vector<precision::CalibratedMatrix> simplify_graph(
      std::span<const precision::CalibratedMatrix> earlier = {}) {
    const Reporter& reporter = environment_.reporter;
    reporter.progress("optimizing the graph", 0, 1);
    dump("imported", graph_);
    if (is_quantized(config_.precisions.precision)) passes::expand_packed_weights(graph_);
    std::vector<precision::CalibratedMatrix> matrices;
    const std::function pack_weights = [&](Graph& graph) {
      matrices = precision::quantize_weights(graph, *config_.weight_code, config_.precisions, data_.samples,
                                             earlier, build_);
    };
    const RewriteBudget rewrites = simplify(graph_, config_.passes, dumper(),
                                            config_.weight_code ? pack_weights : nullptr, pass_target());
    data_.has_rounded_weights = !matrices.empty();
    if (!rewrites.last.empty()) {
      reporter.log(Severity::info, "Rewrite {}, the last that the pass limit allows, was of {}.",
                   rewrites.spent, rewrites.last);
    } else {
      reporter.log(rewrites.limit == PassConfig().pass_limit ? Severity::verbose : Severity::info,
                   "The optional passes made {} rewrites.", rewrites.spent);
    }
    return matrices;
  }

  precision::PlannedPrecisions plan_precisions(const precision::CalibrationResult* earlier) const {
    using precision::Method;
    precision::PlannedPrecisions planned =
        precision::plan_precisions(graph_, config_.precisions, io_tensors_, data_, earlier, build_);
    if (data_.save_cache && data_.samples) {
      const Method method = planned.method == Method::least_error ? Method::entropy : planned.method;
      data_.save_cache(precision::measure_cache(imported_, method, *data_.samples, build_));
    }
    return planned;
  }

  void lower_graph(PrecisionPlan& precisions) {
    precision::complete_scales(io_tensors_, graph_, data_.cache, data_.samples, build_);
    round_appended_states(graph_, states_, io_tensors_);
    precision::convert_ios(io_tensors_, graph_, precisions);
    lower(graph_, precisions, dumper());
  }

  // A record that is replayed is not overwritten, so that it keeps the decisions that were timed.
  Plan tune(std::optional<TuningRecord>& record) {
    TuningOptions options = tuning_;
    options.inputs = precision::encodings_of(io_tensors_.inputs);
    options.outputs = precision::encodings_of(io_tensors_.outputs);
    encode_states(graph_, states_, options);
    options.repeats = record;
    if (!record) options.record = &record.emplace();
    Plan plan = tune_across_ranges(graph_, environment_.target, options);
    declare_states(states_, plan);
    // A constant that still points into the model, such as a bias, would keep the whole model file in memory.
    for (Buffer& buffer : plan.buffers) buffer.data = unpinned(buffer.data);
    return plan;
  }

  const Graph& graph() const { return graph_; }
  const precision::IOChoices& io_tensors() const { return io_tensors_; }

 private:
  // A GPU computes the scores of a head above 256 more than once. That beats storing them only in 16 bits,
  // and with the shared memory of the GPUs that have BF16.
  int64_t largest_fused_head() const {
    const Backend& backend = environment_.target;
    const Precision precision = config_.precisions.precision;
    const bool is_fast = precision != Precision::fp32 && precision != Precision::tf32 &&
                         std::ranges::count(backend.precisions, Precision::bf16) > 0;
    return backend.target.kind == DeviceKind::cpu || is_fast ? 512 : 256;
  }

  PassTarget pass_target() const {
    const Precision precision = config_.precisions.precision;
    const bool is_gpu = environment_.target.target.kind == DeviceKind::cuda;
    return {.avoids_readbacks = is_gpu,
            .prefers_floats = is_gpu && (precision == Precision::fp16 || precision == Precision::bf16),
            .largest_head = largest_fused_head()};
  }

  void dump(std::string_view stage, const Graph& graph) {
    if (environment_.dump_folder.empty()) return;
    const std::string path = fmt::format("{}/{:02}-{}.txt", environment_.dump_folder, dumps_++, stage);
    make_parent_folders(path);
    write_file(path, to_annotated_string(graph));
  }

  PassObserver dumper() {
    return [this](std::string_view pass, const Graph& graph) { dump(pass, graph); };
  }

  const Graph& imported_;
  const BuildConfig& config_;
  const Environment& environment_;
  precision::CalibrationData data_;
  Graph graph_;
  TuningOptions tuning_;
  precision::BuildContext build_;
  precision::IOChoices io_tensors_;
  std::vector<StatePair> states_;
  int dumps_ = 0;
};

}  // namespace

Compilation compile(const Graph& graph, const BuildConfig& config, const Environment& environment,
                    const precision::CalibrationData& data, const Decisions* earlier) {
  Pipeline pipeline(graph, config, environment, data);
  auto matrices =
      earlier ? pipeline.simplify_graph(earlier->calibration.matrices) : pipeline.simplify_graph();
  precision::PlannedPrecisions planned = pipeline.plan_precisions(earlier ? &earlier->calibration : nullptr);
  planned.calibration.matrices = std::move(matrices);
  pipeline.lower_graph(planned.plan);

  Compilation result{.config = config,
                     .decisions = {std::move(planned.calibration), earlier ? earlier->tuning : std::nullopt}};
  result.plan = pipeline.tune(result.decisions.tuning);
  result.plan.precision = narrowest(planned.plan);
  result.config.precisions.inputs = pipeline.io_tensors().inputs;
  result.config.precisions.outputs = pipeline.io_tensors().outputs;
  return result;
}

PlannedGraph plan_graph(const Graph& graph, const BuildConfig& config, const Environment& environment,
                        const precision::CalibrationData& data) {
  Pipeline pipeline(graph, config, environment, data);
  pipeline.simplify_graph();
  return {pipeline.graph(), pipeline.plan_precisions(nullptr).plan};
}

TuningOptions tuning_options(const BuildConfig& config, const Environment& environment) {
  return {config.tuning, environment.reporter, environment.cache_folder, environment.timing_file,
          environment.timing_content};
}

}  // namespace kiln::driver
