#include "runtime/session.h"
#include "system/device.h"

namespace kiln::tensorrt {
namespace {

class ExecutionContext final : public IExecutionContext {
 public:
  ExecutionContext(const ICudaEngine& engine, kiln_arena_mode arena_mode)
      : IExecutionContext(engine.reporter()),
        engine_(engine),
        session_(loaded_of(engine), arena_mode),
        loaded_(*session_.loaded) {}

  const ICudaEngine& getEngine() const noexcept override { return engine_; }
  bool setOptimizationProfile(int32_t profile) noexcept override {
    return succeeds(reporter(), [&] {
      if (profile < 0) fail("There is no profile {}.", profile);
      if (profile != session_.profile()) session_.set_profile(profile);
    });
  }
  int32_t getOptimizationProfile() const noexcept override { return session_.profile(); }

  bool setInputShape(const char* tensor, const Dims& dims) noexcept override {
    return succeeds(reporter(), [&] {
      require_explicit_batch("Setting a shape");
      session_.set_shape(loaded_.position(tensor), to_shape(dims));
    });
  }
  Dims getTensorShape(const char* tensor) const noexcept override {
    return guarded(
        reporter(),
        [&] {
          const size_t position = loaded_.position(tensor);
          if (!loaded_.io_tensors[position].is_input) session_.read_shape_inputs();
          return loaded_.visible(session_.shape(position));
        },
        no_dims());
  }
  Dims getTensorStrides(const char* tensor) const noexcept override {
    return guarded(
        reporter(),
        [&] {
          if (loaded_.io_tensor(tensor).format->kiln != KILN_FORMAT_LINEAR)
            fail(KILN_UNSUPPORTED, "Only a linear tensor tells its strides.");
          const Dims dims = getTensorShape(tensor);
          Dims strides = filled_dims(dims.nbDims, 1);
          for (int32_t axis = dims.nbDims - 1; axis > 0; --axis)
            strides.d[axis - 1] =
                dims.d[axis] < 0 || strides.d[axis] < 0 ? -1 : strides.d[axis] * dims.d[axis];
          return strides;
        },
        no_dims());
  }
  int64_t getMaxOutputSize(const char* tensor) const noexcept override {
    return guarded(
        reporter(),
        [&] {
          session_.read_shape_inputs();
          return static_cast<int64_t>(session_.most_bytes(loaded_.position(tensor)));
        },
        -1);
  }
  int32_t inferShapes(int32_t capacity, const char** names) noexcept override {
    return guarded(
        reporter(),
        [&] {
          session_.read_shape_inputs();
          const std::vector<const char*> missing = session_.inputs_without_shape();
          if (names)
            std::copy_n(missing.begin(), std::clamp<int64_t>(capacity, 0, std::ssize(missing)), names);
          for (size_t i = 0; i < session_.slots.size(); ++i) session_.shape(i);
          if (missing.empty()) session_.write_shape_outputs();
          return static_cast<int32_t>(missing.size());
        },
        -1);
  }
  bool allInputDimensionsSpecified() const noexcept override {
    return loaded_.hides_batch ||
           all_inputs([](const IOTensor&, const Session::Slot& slot) { return slot.shape.has_value(); });
  }
  bool allInputShapesSpecified() const noexcept override {
    return all_inputs([](const IOTensor& io, const Session::Slot& slot) {
      return !io.is_shape_tensor() || slot.values || slot.address;
    });
  }
  bool setInputShapeBinding(int32_t binding, const int32_t* values) noexcept override {
    return succeeds(reporter(), [&] {
      const size_t position = loaded_.position(loaded_.binding_name(binding));
      const IOTensor& io = loaded_.io_tensors[position];
      if (io.values.empty()) fail("'{}' is no shape input, since no profile gave it values.", io.info.name);
      session_.slots[position].address = nullptr;
      session_.set_values(position,
                          {required(values, "The address of the values"), values + io.carriers.size()});
    });
  }
  bool getShapeBinding(int32_t binding, int32_t* values) const noexcept override {
    return succeeds(reporter(), [&] {
      session_.read_shape_inputs();
      std::ranges::copy(session_.values(loaded_.position(loaded_.binding_name(binding))),
                        required(values, "The address of the values"));
    });
  }

  bool setTensorAddress(const char* tensor, void* address) noexcept override {
    return succeeds(reporter(), [&] { session_.slots[loaded_.position(tensor)].address = address; });
  }
  const void* getTensorAddress(const char* tensor) const noexcept override {
    return guarded(reporter(), [&] { return session_.slots[loaded_.position(tensor)].address; });
  }
  bool setOutputAllocator(const char* tensor, IOutputAllocator* allocator) noexcept override {
    return succeeds(reporter(), [&] {
      if (loaded_.io_tensor(tensor).is_input)
        fail("'{}' is an input, so it cannot have an allocator.", tensor);
      session_.slots[loaded_.position(tensor)].allocator = allocator;
    });
  }
  IOutputAllocator* getOutputAllocator(const char* tensor) const noexcept override {
    return guarded(reporter(), [&] { return session_.slots[loaded_.position(tensor)].allocator; });
  }

  bool setBindingDimensions(int32_t binding, const Dims& dims) noexcept override {
    return guarded(reporter(), [&] { return setInputShape(loaded_.binding_name(binding), dims); });
  }
  Dims getBindingDimensions(int32_t binding) const noexcept override {
    return guarded(
        reporter(), [&] { return getTensorShape(loaded_.binding_name(binding)); }, no_dims());
  }
  Dims getStrides(int32_t binding) const noexcept override {
    return guarded(
        reporter(), [&] { return getTensorStrides(loaded_.binding_name(binding)); }, no_dims());
  }

  void setDeviceMemory(void* memory) noexcept override {
    // If a refit enlarges the arena, this size makes the run fail, and not overrun the block.
    session_.block = {memory, guarded(reporter(), [&] {
                        return device_memory_size(loaded_, loaded_.engine.arena_bytes());
                      })};
  }
  void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept override {
    if (bytes < 0) reporter().fail(fmt::format("A block of device memory cannot have {} bytes.", bytes));
    session_.block = bytes < 0 ? ProgramBlock() : ProgramBlock{memory, bytes};
  }
  size_t updateDeviceMemorySizeForShapes() noexcept override {
    return guarded(reporter(), [&] {
      // An implicit batch is given only with the run, so the size is that for any batch.
      if (loaded_.hides_batch)
        return device_memory_size(loaded_, loaded_.engine.arena_bytes(session_.profile()));
      return session_.device_memory_for_shapes();
    });
  }
  bool setTemporaryStorageAllocator(IGpuAllocator* allocator) noexcept override {
    return succeeds(reporter(), [&] { session_.set_temporary_allocator(allocator, getLogger()); });
  }
  IGpuAllocator* getTemporaryStorageAllocator() const noexcept override {
    return session_.temporary_allocator();
  }

  bool enqueueV3(cudaStream_t stream) noexcept override {
    return succeeds(reporter(), [&] { run(std::nullopt, stream, getInputConsumedEvent()); });
  }
  bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* consumed) noexcept override {
    return succeeds(reporter(), [&] {
      session_.set_bindings(bindings, session_.profile());
      run(std::nullopt, stream, consumed ? *consumed : nullptr);
    });
  }
  bool enqueue(int32_t batch, void* const* bindings, cudaStream_t stream,
               cudaEvent_t* consumed) noexcept override {
    return succeeds(reporter(), [&] {
      session_.set_bindings(bindings, session_.profile());
      run(batch, stream, consumed ? *consumed : nullptr);
    });
  }
  // Of the calls that take an array, TensorRT 10 kept only this one, and gave it one address for each tensor.
  bool executeV2(void* const* bindings) noexcept override {
    return succeeds(reporter(), [&] {
      session_.set_bindings(bindings, KILN_TENSORRT_VERSION >= 10 ? 0 : session_.profile());
      run(std::nullopt, nullptr, nullptr);
      session_.synchronize();
    });
  }
  bool execute(int32_t batch, void* const* bindings) noexcept override {
    return enqueue(batch, bindings, nullptr, nullptr) &&
           succeeds(reporter(), [&] { session_.synchronize(); });
  }

  bool reportToProfiler() const noexcept override {
    return succeeds(reporter(), [&] { report(*required(getProfiler(), "The context's profiler"), nullptr); });
  }

 private:
  bool all_inputs(bool (*is_ready)(const IOTensor&, const Session::Slot&)) const {
    for (size_t i = 0; i < session_.slots.size() && loaded_.io_tensors[i].is_input; ++i) {
      if (!is_ready(loaded_.io_tensors[i], session_.slots[i])) return false;
    }
    return true;
  }

  void require_explicit_batch(const char* doing) const {
    if (loaded_.hides_batch) fail("{} needs an engine with an explicit batch. {}", doing, kGenerationHint);
  }

  void use_batch(int32_t batch) {
    if (loaded_.takes_batch_size) return session_.set_batch(batch);
    if (batch == 1) return;
    const auto has_room = [&](const IOTensor& io) {
      return io.is_input && !io.info.shapes.max.empty() && io.info.shapes.max[0] >= batch;
    };
    if (std::ranges::none_of(loaded_.io_tensors, has_room))
      fail(
          "The batch size is {}, but the engine has an explicit batch, and no input of it takes that many "
          "items.",
          batch);
    if (!std::exchange(has_warned_, true))
      reporter().warn(
          "The engine has an explicit batch, so its inputs' shapes count, and not the batch size given.");
  }

  // A run that is being captured has not happened yet, and measuring it would break the capture.
  void report(IProfiler& profiler, cudaStream_t stream) const {
    if (is_in_own_context(loaded_.device) || !is_capturing(loaded_.device, stream)) session_.report(profiler);
  }

  void run(std::optional<int32_t> batch, cudaStream_t stream, cudaEvent_t consumed) {
    if (batch || loaded_.hides_batch) use_batch(batch.value_or(1));
    session_.enqueue(stream);
    if (getDebugSync()) session_.synchronize();
    if (getProfiler() && getEnqueueEmitsProfile()) report(*getProfiler(), stream);
    if (consumed && loaded_.device != kCpu) record_event(consumed, stream);
  }

  const ICudaEngine& engine_;
  mutable Session session_;  // Asking for a shape makes it read the shape inputs.
  const Loaded& loaded_;
  bool has_warned_ = false;
};

}  // namespace

IExecutionContext* new_context(const ICudaEngine& engine, ExecutionContextAllocationStrategy strategy) {
  constexpr kiln_arena_mode kModes[] = {KILN_ARENA_WHOLE, KILN_ARENA_OF_PROFILE, KILN_ARENA_BOUND};
  return new ExecutionContext(engine, meaning(kModes, strategy));
}

}  // namespace kiln::tensorrt
