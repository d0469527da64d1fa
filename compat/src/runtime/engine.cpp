#include "runtime/engine.h"

#include <map>
#include <mutex>

#include "plugins/size_tensors.h"
#include "runtime/device_memory.h"
#include "system/device.h"

namespace kiln::tensorrt {
namespace {

class Inspector final : public IEngineInspector {
 public:
  explicit Inspector(const ICudaEngine& engine)
      : IEngineInspector(engine.reporter()), loaded_(loaded_of(engine)) {}

  const char* getEngineInformation(LayerInformationFormat format) const noexcept override {
    const Description& description = loaded_->description;
    return (format == LayerInformationFormat::kJSON ? description.json : description.lines).c_str();
  }

  const char* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept override {
    return guarded(reporter(), [&] {
      const std::vector<Description::Step>& steps = loaded_->description.steps;
      if (layer < 0 || layer >= std::ssize(steps))
        fail("There is no layer {}: the engine has {}.", layer, steps.size());
      return (format == LayerInformationFormat::kJSON ? steps[layer].json : steps[layer].line).c_str();
    });
  }

 private:
  std::shared_ptr<const Loaded> loaded_;
};

class CudaEngine final : public ICudaEngine {
 public:
  CudaEngine(const Reporter& reporter, std::shared_ptr<Loaded> shared, std::string name)
      : ICudaEngine(reporter), loaded(std::move(shared)), name_(std::move(name)) {}

  IHostMemory* serialize() const noexcept override {
    return guarded(reporter(), [&] { return host_memory(loaded->engine.save_memory()); });
  }
  IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy) noexcept override {
    return guarded(reporter(), [&] { return new_context(*this, strategy); });
  }
  IEngineInspector* createEngineInspector() const noexcept override {
    return created<Inspector>(reporter(), *this);
  }

  const char* getName() const noexcept override { return name_.c_str(); }
  int32_t getNbLayers() const noexcept override {
    return static_cast<int32_t>(loaded->description.steps.size());
  }
  int32_t getNbOptimizationProfiles() const noexcept override { return loaded->engine.profile_count(); }
  int64_t getDeviceMemorySizeV2() const noexcept override {
    return guarded(reporter(), [&] { return device_memory_size(*loaded, loaded->engine.arena_bytes()); });
  }
  int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept override {
    return guarded(reporter(), [&] {
      if (profile < 0) fail("There is no profile {}.", profile);
      return device_memory_size(*loaded, loaded->engine.arena_bytes(profile));
    });
  }
  bool hasImplicitBatchDimension() const noexcept override { return loaded->hides_batch; }
  bool isRefittable() const noexcept override {
    return guarded(reporter(), [&] { return !list_weights(loaded->engine).empty(); });
  }
  HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept override {
    return guarded(reporter(), [&] {
      return loaded->engine.info().portable ? HardwareCompatibilityLevel::kAMPERE_PLUS
                                            : HardwareCompatibilityLevel::kNONE;
    });
  }
  bool takes_batch_size() const noexcept override { return loaded->takes_batch_size; }
  void hold_integers_in_32_bits() noexcept override {
    for (IOTensor& io : loaded->io_tensors) io.held = io.held == KILN_I64 ? KILN_I32 : io.held;
  }
  int32_t getMaxBatchSize() const noexcept override {
    return takes_batch_size() ? static_cast<int32_t>(loaded->io_tensors[0].info.shapes.max[0]) : 1;
  }

  int32_t getNbIOTensors() const noexcept override { return static_cast<int32_t>(loaded->io_tensors.size()); }
  const char* getIOTensorName(int32_t index) const noexcept override {
    if (index < getNbIOTensors()) return getBindingName(index);
    reporter().fail(fmt::format("There is no tensor {}: the engine has {}.", index, getNbIOTensors()));
    return nullptr;
  }
  const char* getBindingName(int32_t binding) const noexcept override {
    return guarded(reporter(), [&] { return loaded->binding_name(binding); });
  }
  // Programs ask these two in order to learn whether there is such a tensor.
  int32_t getBindingIndex(const char* name) const noexcept override {
    const std::vector<std::string>& names = loaded->binding_names;
    const auto found = std::ranges::find(names, text_of(name));
    if (found != names.end()) return static_cast<int32_t>(found - names.begin());
    reporter().warn(fmt::format("The engine has no tensor named '{}'.", text_of(name)));
    return -1;
  }
  TensorIOMode getTensorIOMode(const char* tensor) const noexcept override {
    if (getBindingIndex(tensor) < 0) return TensorIOMode::kNONE;
    return loaded->io_tensor(tensor).is_input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
  }

  Dims getTensorShape(const char* tensor) const noexcept override {
    return about(tensor, no_dims(),
                 [&](const IOTensor& io) { return loaded->visible(open_shape(io.info.shapes)); });
  }
  Dims getProfileShape(const char* tensor, int32_t profile,
                       OptProfileSelector which) const noexcept override {
    return about(tensor, no_dims(), [&](const IOTensor& io) {
      if (!io.is_input) fail("A profile holds only inputs, and '{}' is an output.", io.info.name);
      const ShapeRange range = loaded->engine.profile_shapes(profile, io.index);
      const Shape shapes[] = {range.min, range.typical, range.max};
      return loaded->visible(meaning(shapes, which));
    });
  }
  bool isShapeInferenceIO(const char* tensor) const noexcept override {
    return about(tensor, false, [](const IOTensor& io) { return io.is_shape_tensor(); });
  }
  const int64_t* getProfileTensorValuesV2(const char* tensor, int32_t profile,
                                          OptProfileSelector which) const noexcept override {
    return about<const int64_t*>(
        tensor, nullptr, [&](const IOTensor& io) { return profile_values(io, profile, which).data(); });
  }
  const int32_t* getProfileTensorValues(const char* tensor, int32_t profile,
                                        OptProfileSelector which) const noexcept override {
    return about<const int32_t*>(tensor, nullptr, [&](const IOTensor& io) {
      const Shape& values = profile_values(io, profile, which);
      const std::lock_guard lock(mutex_);
      return std::as_const(narrow_values_.try_emplace(&values, values.begin(), values.end()).first->second)
          .data();
    });
  }
  DataType getTensorDataType(const char* tensor) const noexcept override {
    return about(tensor, DataType::kFLOAT, [](const IOTensor& io) { return to_tensorrt(io.held); });
  }
  int32_t getTensorBytesPerComponent(const char* tensor, int32_t) const noexcept override {
    return about(tensor, -1,
                 [](const IOTensor& io) { return static_cast<int32_t>(kiln_dtype_size(io.held)); });
  }
  TensorFormat getTensorFormat(const char* tensor, int32_t) const noexcept override {
    return about(tensor, TensorFormat::kLINEAR, [](const IOTensor& io) { return io.format->tensorrt; });
  }
  const char* getTensorFormatDesc(const char* tensor, int32_t) const noexcept override {
    return about(tensor, "", [](const IOTensor& io) { return kiln_format_name(io.format->kiln); });
  }
  int32_t getTensorComponentsPerElement(const char* tensor, int32_t) const noexcept override {
    return about(tensor, -1, [](const IOTensor& io) { return io.format->components; });
  }
  int32_t getTensorVectorizedDim(const char* tensor, int32_t) const noexcept override {
    return about(tensor, -1, [&](const IOTensor& io) {
      return io.format->components == 1 ? -1 : getTensorShape(tensor).nbDims - io.format->spatial_axes - 1;
    });
  }

  const std::shared_ptr<Loaded> loaded;

 private:
  template <class Result, class Question>
  Result about(const char* tensor, Result fallback, Question question) const {
    return guarded(
        reporter(), [&] { return question(loaded->io_tensor(tensor)); }, fallback);
  }

  static const Shape& profile_values(const IOTensor& io, int32_t profile, OptProfileSelector which) {
    if (profile < 0 || profile >= std::ssize(io.values))
      fail("The engine has no shape input '{}' in a profile {}.", io.info.name, profile);
    const Shape* values[] = {&io.values[profile].min, &io.values[profile].typical, &io.values[profile].max};
    return *meaning(values, which);
  }

  std::string name_;
  mutable std::mutex mutex_;
  mutable std::map<const Shape*, std::vector<int32_t>> narrow_values_;
};

// `read` fills a buffer and returns how much it stored, which is nothing at the end.
std::string read_all(const std::function<int64_t(void*, int64_t)>& read) {
  constexpr int64_t kChunkBytes = 1 << 20;
  std::string content;
  for (int64_t got = 1; got > 0;) {
    const size_t before = content.size();
    content.resize(before + kChunkBytes);
    got = std::clamp<int64_t>(read(&content[before], kChunkBytes), 0, kChunkBytes);
    content.resize(before + got);
  }
  return content;
}

class Runtime final : public IRuntime {
 public:
  explicit Runtime(ILogger* logger) : IRuntime({logger, nullptr}), scope_(logger) {}

  ICudaEngine* deserializeCudaEngine(const void* data, size_t bytes, IPluginFactory*) noexcept override {
    return guarded(reporter(), [&] {
      const std::string device = current_device();
      const SizeTensors already_cropped;  // A portable engine may be built again here.
      ICudaEngine* engine = new_engine(
          reporter(),
          kiln::adapt(kiln::Engine::load_memory(data, bytes), {.device = device, .log = log_to(reporter())}),
          device, "Unnamed Network 0", allocator_);
      if (device == kCpu) reporter().warn(cpu_notice());
      if (generation == 5 && !loaded_of(*engine)->use_implicit_batch()) {
        reporter().warn(
            "Generation 5 has no explicit batch, but this engine's first axis is no batch that starts at 1. "
            "Its "
            "bindings' dimensions therefore include every axis. Build it for a batch of 1, or of 1 to N.");
      }
      return engine;
    });
  }
  ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept override {
    return from_stream([&](void* to, int64_t bytes) { return reader.read(to, bytes); });
  }
  ICudaEngine* deserializeCudaEngine(IStreamReaderV2& reader) noexcept override {
    return from_stream([&](void* to, int64_t bytes) { return reader.read(to, bytes, nullptr); });
  }
  IRuntime* loadRuntime(const char*) noexcept override {
    IRuntime* runtime = created<Runtime>(reporter(), getLogger());
    if (runtime) runtime->generation = generation;
    return runtime;
  }
  void setGpuAllocator(IGpuAllocator* allocator) noexcept override { allocator_ = allocator; }

 private:
  ICudaEngine* from_stream(const std::function<int64_t(void*, int64_t)>& read) {
    return guarded(reporter(), [&] {
      const std::string content = read_all(read);
      return deserializeCudaEngine(content.data(), content.size(), nullptr);
    });
  }

  GlobalLoggerScope scope_;
  IGpuAllocator* allocator_ = nullptr;
};

// A program sizes each buffer as the batch times the other axes, so a batch can be hidden only if that is
// enough.
bool has_batch_on_first_axis(const std::vector<IOTensor>& io_tensors) {
  return std::ranges::all_of(io_tensors, [&](const IOTensor& io) {
    const ShapeRange& range = io.info.shapes;
    if (range.max.empty() || !std::equal(range.max.begin() + 1, range.max.end(), range.min.begin() + 1))
      return false;
    const bool is_batch = range.min[0] == 1 && range.max[0] == io_tensors[0].info.shapes.max[0];
    return is_batch || (!io.is_input && range.max[0] == 1);
  });
}

}  // namespace

Loaded::Loaded(kiln::Engine built, std::string device_name)
    : engine(std::move(built)), device(std::move(device_name)), description(engine) {
  for (const bool is_input : {true, false}) {
    int32_t index = 0;
    for (const TensorInfo& info : is_input ? engine.inputs() : engine.outputs()) {
      if (const std::optional<Carrier> carrier = Carrier::parse(info.name)) {
        add_carrier({*carrier, index++}, is_input);
        continue;
      }
      const Format& format = *std::ranges::find(formats(), info.format, &Format::kiln);
      io_tensors.push_back({info, is_input, index++, narrowed(info.dtype, KILN_TENSORRT_VERSION), &format});
    }
  }
  if (engine.info().implicit_batch) use_implicit_batch();
  for (int profile = 0; profile < engine.profile_count(); ++profile) {
    for (const IOTensor& io : io_tensors)
      binding_names.push_back(io.info.name + (profile == 0 ? "" : fmt::format(" [profile {}]", profile)));
  }
}

bool Loaded::use_implicit_batch() {
  takes_batch_size =
      (engine.info().implicit_batch || engine.profile_count() == 1) && has_batch_on_first_axis(io_tensors);
  hides_batch = takes_batch_size && KILN_TENSORRT_VERSION < 10;
  return takes_batch_size;
}

void Loaded::add_carrier(const BoundCarrier& carrier, bool is_input) {
  if (carrier.kind == Carrier::assertion) return assertions.push_back(carrier);
  const auto io = std::ranges::find_if(io_tensors, [&](const IOTensor& one) {
    return one.is_input == is_input && one.info.name == carrier.subject;
  });
  if (io == io_tensors.end() || io->carriers.size() >= byte_size(KILN_U8, io->info.shapes.max))
    fail(KILN_INVALID_ENGINE, "The engine carries a value that the tensor '{}' does not have.",
         carrier.subject);
  io->carriers.push_back(carrier);
  io->values.resize(is_input ? engine.profile_count() : 0, ShapeRange(Shape()));
  for (int profile = 0; profile < std::ssize(io->values); ++profile) {
    const ShapeRange sizes = engine.profile_shapes(profile, carrier.index);
    for (const auto bound : {&ShapeRange::min, &ShapeRange::typical, &ShapeRange::max})
      (io->values[profile].*bound).push_back((sizes.*bound).at(0) + carrier.offset);
  }
}

void Loaded::refit_with(const RefitOptions& options) {
  engine = refit(engine, options);
  ++refits;
}

size_t Loaded::position(const char* name) const {
  const auto found = std::ranges::find(binding_names, std::string_view(required(name, "The tensor's name")));
  if (found == binding_names.end()) {
    engine.find_input(name);  // It refuses an input that the engine fixed, and says so.
    fail("The engine has no tensor named '{}'.", name);
  }
  return (found - binding_names.begin()) % io_tensors.size();
}

const char* Loaded::binding_name(int32_t binding) const {
  if (binding < 0 || binding >= std::ssize(binding_names))
    fail("There is no binding {}: the engine has {}.", binding, binding_names.size());
  return binding_names[binding].c_str();
}

Dims Loaded::visible(const Shape& shape) const {
  if (!hides_batch) return to_dims(shape);
  // Programs size a buffer by C, H and W, which TensorRT keeps as 1 where a Kiln engine has fewer axes.
  Dims dims = to_dims(std::span(shape).subspan(1));
  std::fill(dims.d + dims.nbDims, std::end(dims.d), 1);
  return dims;
}

ICudaEngine* new_engine(const Reporter& reporter, kiln::Engine engine, const std::string& device,
                        const std::string& name, IGpuAllocator* allocator) {
  auto loaded = std::make_shared<Loaded>(std::move(engine), device);
  const bool is_for_cpu = loaded->engine.info().device == kCpu;
  if (is_for_cpu && device != kCpu) {
    fail(KILN_INVALID_ENGINE,
         "The engine was built for the CPU, and cannot use the GPU's memory. Build it again, or set "
         "KILN_TENSORRT_DEVICE=cpu and give it host memory.");
  }
  if (!is_for_cpu && device == kCpu)
    fail(KILN_INVALID_ENGINE, "The engine was built for a GPU. {} Build it again here.", cpu_notice());
  if (allocator)
    loaded->engine.set_allocator(loaded->allocator.emplace(*allocator, device, reporter.logger).get());
  return new CudaEngine(reporter, std::move(loaded), name);
}

const std::shared_ptr<Loaded>& loaded_of(const ICudaEngine& engine) {
  return static_cast<const CudaEngine&>(engine).loaded;
}

}  // namespace kiln::tensorrt

nvinfer1::IRuntime* KILN_TENSORRT_ENTRY(create_runtime)(nvinfer1::ILogger* logger) noexcept {
  using namespace kiln::tensorrt;
  return created<Runtime>({logger, nullptr}, logger);
}
