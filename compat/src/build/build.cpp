#include "build/build.h"

#include "build/calibration.h"
#include "build/options.h"
#include "build/refittable.h"
#include "network/carriers.h"
#include "plugins/size_tensors.h"
#include "runtime/engine.h"
#include "system/device.h"

namespace kiln::tensorrt {
namespace {

// Kiln reports only a phase's progress, but a progress monitor also expects each phase's start and end.
class Phases {
 public:
  explicit Phases(IProgressMonitor* monitor) : monitor_(monitor) {}
  Phases(const Phases&) = delete;
  ~Phases() { finish(); }

  bool advance(std::string_view phase, int64_t done, int64_t total) {
    if (!monitor_) return true;
    if (phase != phase_ || total != total_ || done < done_) {
      finish();
      monitor_->phaseStart((phase_ = phase).c_str(), nullptr,
                           static_cast<int32_t>(std::max<int64_t>(total_ = total, 1)));
      done_ = 0;
    }
    return done == std::exchange(done_, done) ||
           monitor_->stepComplete(phase_.c_str(), static_cast<int32_t>(done - 1));
  }

 private:
  void finish() {
    if (!phase_.empty()) monitor_->phaseFinish(phase_.c_str());
  }

  IProgressMonitor* monitor_;
  std::string phase_;
  int64_t done_ = 0, total_ = 0;
};

bool has_quantize_layers(const Definition& network) {
  for (int32_t i = 0; i < network.getNbLayers(); ++i) {
    if (network.getLayer(i)->getType() == LayerType::kDEQUANTIZE) return true;
  }
  return false;
}

class Build {
 public:
  Build(const Reporter& reporter, const Definition& network, const IBuilderConfig& config, int32_t max_batch)
      : reporter_(reporter),
        network_(network),
        config_(config),
        ranges_of_(
            [&, max_batch](const ITensor& input) { return input_ranges(input, network, config, max_batch); }),
        lowering_(network, ranges_of_) {
    check_config(reporter, config);
    options_.device = current_device();
    if (network.getNbOutputs() == 0) fail("The network has no outputs. Mark one with markOutput.");
    for (int32_t i = 0; i < network.getNbInputs(); ++i)
      options_.input_formats.push_back(format_of(*network.getInput(i), lowering_, options_.device == kCpu));
    lowering_.add_outputs();
    for (int32_t i = 0; i < network.getNbOutputs(); ++i)
      options_.output_formats.push_back(format_of(*network.getOutput(i), lowering_, options_.device == kCpu));
  }

  ICudaEngine* run(IGpuAllocator* allocator) {
    Phases phases(config_.getProgressMonitor());
    if (options_.device == kCpu) reporter_.warn(cpu_notice());
    options_.log = log_to(reporter_);
    options_.progress = std::bind_front(&Phases::advance, &phases);
    options_.workspace_limit =
        std::min<size_t>(config_.getMaxWorkspaceSize(), std::numeric_limits<int64_t>::max());
    constexpr BuilderFlag kRefitting[] = {BuilderFlag::kREFIT, BuilderFlag::kREFIT_IDENTICAL,
                                          BuilderFlag::kREFIT_INDIVIDUAL, BuilderFlag::kSTRIP_PLAN};
    options_.refittable =
        std::ranges::any_of(kRefitting, [&](BuilderFlag flag) { return config_.getFlag(flag); });
    options_.portable = config_.getHardwareCompatibilityLevel() == HardwareCompatibilityLevel::kAMPERE_PLUS;
    if (!config_.getFlag(BuilderFlag::kSPARSE_WEIGHTS)) options_.tactics = "-sparse_mma,-sparse_wgmma";
    options_.implicit_batch = network_.hasImplicitBatchDimension();
    if (config_.getFlag(BuilderFlag::kDISABLE_TIMING_CACHE)) options_.cache_folder = "";

    // A network with quantize layers has its scales, and runs in INT8 wherever they allow.
    const bool calibrates = config_.getFlag(BuilderFlag::kINT8) && !has_quantize_layers(network_);
    const kiln_precision floats = float_precision(network_, lowering_, config_, options_.device == kCpu);
    options_.precision = calibrates ? KILN_PRECISION_INT8 : floats;
    options_.layer_precisions = layer_precisions(network_, lowering_, config_, floats, calibrates);

    if (const auto* timings = static_cast<const TimingCache*>(config_.getTimingCache())) {
      options_.timing_cache_data = timings->text;
      options_.on_timing_cache = [this, timings](std::string_view text) {
        options_.timing_cache_data = timings->text = text;  // A second build starts from these.
      };
    }
    kiln::Engine engine = calibrates ? build_calibrated() : build(options_);
    return new_engine(reporter_, std::move(engine), options_.device, network_.getName(), allocator);
  }

 private:
  // Kiln refuses a list of precisions whose layers its passes have all removed, which a program cannot
  // foresee.
  kiln::Engine build(BuildOptions options) {
    try {
      if (options.refittable) return import_for_refit(network_, ranges_of_).build(options);
      const SizeTensors already_cropped;  // The passes ask plugins for their outputs again.
      return lowering_.op.network.build(options);
    } catch (const Error& error) {
      if (options.layer_precisions.empty() ||
          std::string_view(error.what()).find("matches no layer") == std::string_view::npos)
        throw;
    }
    options.layer_precisions.clear();
    return build(std::move(options));
  }

  // The ranges that the program has set come last, so they override the calibrator's.
  kiln::Engine build_calibrated() {
    const std::string ranges = ranges_as_cache(network_);
    IInt8Calibrator* calibrator = config_.getInt8Calibrator();
    if (!calibrator && ranges.empty()) fail("INT8 needs a calibrator, dynamic ranges or quantize layers.");
    std::string cache = calibrator ? saved_cache(*calibrator) : "";
    if (calibrator && cache.empty()) {
      kiln::Engine engine = build_from_batches(*calibrator, cache);
      calibrator->writeCalibrationCache(cache.data(), cache.size());
      if (ranges.empty()) return engine;
    }
    options_.calibration_cache_data = ranges.empty() ? cache : cache + '\n' + ranges;
    return build(options_);
  }

  static std::string saved_cache(IInt8Calibrator& calibrator) {
    size_t bytes = 0;
    const void* cache = calibrator.readCalibrationCache(bytes);
    return cache ? std::string(static_cast<const char*>(cache), bytes) : "";
  }

  // `cache` receives the scales.
  kiln::Engine build_from_batches(IInt8Calibrator& calibrator, std::string& cache) {
    std::vector<TensorInfo> inputs;
    for (int32_t i = 0; i < network_.getNbInputs(); ++i)
      inputs.push_back(batch_of(*network_.getInput(i), calibrator));
    Batches batches(calibrator, inputs, options_.device);
    BuildOptions options = options_;
    options.sample_count = batches.count();
    options.sample = [&](int64_t batch, const TensorInfo& input) {
      if (Carrier::parse(input.name)) return Array(input.dtype, input.shapes.typical);
      return batches.read(batch, input.name).converted(input.dtype);
    };
    options.calibration_method = method_of(calibrator);
    options.on_calibration_cache = [&](std::string_view text) { cache = text; };
    return build(options);
  }

  // A calibrator gives floats as FP32, whatever the engine will take.
  TensorInfo batch_of(const ITensor& input, const IInt8Calibrator& calibrator) {
    TensorInfo info = lowering_.op.network.info(lowering_.value(input));
    info.name = input.getName();
    if (is_float(info.dtype)) info.dtype = KILN_F32;
    const IOptimizationProfile* profile = config_.getCalibrationProfile();
    const Dims optimal =
        profile ? profile->getDimensions(input.getName(), OptProfileSelector::kOPT) : no_dims();
    if (optimal.nbDims >= 0) info.shapes.typical = to_shape(optimal);
    if (network_.hasImplicitBatchDimension()) info.shapes.typical[0] = calibrator.getBatchSize();
    return info;
  }

  const Reporter& reporter_;
  const Definition& network_;
  const IBuilderConfig& config_;
  RangesOf ranges_of_;
  Lowering lowering_;
  BuildOptions options_;
};

}  // namespace

void check_network(const Reporter& reporter, const Definition& network, const IBuilderConfig& config,
                   int32_t max_batch) {
  const Build lowered(reporter, network, config, max_batch);
}

ICudaEngine* build_engine(const Reporter& reporter, const Definition& network, const IBuilderConfig& config,
                          int32_t max_batch, IGpuAllocator* allocator) {
  return Build(reporter, network, config, max_batch).run(allocator);
}

}  // namespace kiln::tensorrt
