// Engines, and loading and refitting them.
#pragma once

#include "NvInferRuntimeCommon.h"
#include "kiln_tensorrt/context.h"

namespace nvinfer1 {

class IPluginFactory;

enum class TempfileControlFlag : int32_t { kALLOW_IN_MEMORY_FILES, kALLOW_TEMPORARY_FILES };
using TempfileControlFlags = uint32_t;
enum class LayerInformationFormat : int32_t { kONELINE, kJSON };
enum class EngineStat : int32_t { kTOTAL_WEIGHTS_SIZE, kSTRIPPED_WEIGHTS_SIZE };
enum class SerializationFlag : int32_t { kEXCLUDE_WEIGHTS, kEXCLUDE_LEAN_RUNTIME, kINCLUDE_REFIT };
using SerializationFlags = uint32_t;

// An engine always keeps its weights and holds no runtime, so the flags have no effect.
class ISerializationConfig : public kiln::tensorrt::Object {
 public:
  KILN_CHECKED_PROPERTY(SerializationFlags, Flags, 0)
  KILN_BITS(SerializationFlag, Flag)
};

// Its layers are Kiln's steps, and its JSON is that of `kiln inspect`.
class IEngineInspector : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  virtual const char* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
  virtual const char* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept = 0;
  bool setExecutionContext(const IExecutionContext* context) noexcept {
    context_ = context;
    return true;
  }
  const IExecutionContext* getExecutionContext() const noexcept { return context_; }

 private:
  const IExecutionContext* context_ = nullptr;
};

// Inputs come before outputs. Each profile has a binding for each tensor.
class ICudaEngine : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  virtual IHostMemory* serialize() const noexcept = 0;
  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy = ExecutionContextAllocationStrategy::kSTATIC) noexcept = 0;
  IExecutionContext* createExecutionContext(IRuntimeConfig* config) noexcept {
    return config ? createExecutionContext(config->getExecutionContextAllocationStrategy())
                  : createExecutionContext();
  }
  IRuntimeConfig* createRuntimeConfig() noexcept { return new (std::nothrow) IRuntimeConfig; }
  ISerializationConfig* createSerializationConfig() noexcept {
    return new (std::nothrow) ISerializationConfig;
  }
  IHostMemory* serializeWithConfig(ISerializationConfig&) const noexcept { return serialize(); }
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept {
    return createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED);
  }
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;

  virtual const char* getName() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  virtual bool isRefittable() const noexcept = 0;
  EngineCapability getEngineCapability() const noexcept { return EngineCapability::kSTANDARD; }
  ProfilingVerbosity getProfilingVerbosity() const noexcept { return ProfilingVerbosity::kDETAILED; }
  int32_t getNbAuxStreams() const noexcept { return 0; }
  // These give the size of a block for setDeviceMemory. It is 0 for a profile that the engine lacks.
  virtual int64_t getDeviceMemorySizeV2() const noexcept = 0;
  virtual int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept = 0;
  size_t getDeviceMemorySize() const noexcept { return static_cast<size_t>(getDeviceMemorySizeV2()); }
  size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept {
    return static_cast<size_t>(getDeviceMemorySizeForProfileV2(profile));
  }
  size_t getWorkspaceSize() const noexcept { return 0; }
  TacticSources getTacticSources() const noexcept { return 0; }
  virtual HardwareCompatibilityLevel getHardwareCompatibilityLevel() const noexcept = 0;
  int64_t getEngineStat(EngineStat) const noexcept { return refuse("statistics of an engine's weights"), -1; }
  bool isDebugTensor(const char*) const noexcept { return false; }

  // All weights stay on the device, so none can be streamed and any budget is enough for them.
  int64_t getStreamableWeightsSize() const noexcept { return 0; }
  int64_t getMinimumWeightStreamingBudget() const noexcept { return 0; }
  int64_t getWeightStreamingAutomaticBudget() const noexcept { return 0; }
  int64_t getWeightStreamingScratchMemorySize() const noexcept { return 0; }
  KILN_CHECKED_PROPERTY(int64_t, WeightStreamingBudget, 0)
  KILN_CHECKED_PROPERTY(int64_t, WeightStreamingBudgetV2, 0)

  // These two let a language binding serve the generations before 10 from the library of generation 10.
  // The first must be called before any run.
  virtual void hold_integers_in_32_bits() noexcept = 0;
  virtual bool takes_batch_size() const noexcept = 0;

  // Tensors by name.
  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual const char* getIOTensorName(int32_t index) const noexcept = 0;
  virtual TensorIOMode getTensorIOMode(const char* tensor) const noexcept = 0;
  virtual Dims getTensorShape(const char* tensor) const noexcept = 0;
  virtual DataType getTensorDataType(const char* tensor) const noexcept = 0;
  virtual Dims getProfileShape(const char* tensor, int32_t profile,
                               OptProfileSelector which) const noexcept = 0;
  virtual TensorFormat getTensorFormat(const char* tensor, int32_t = 0) const noexcept = 0;
  virtual const char* getTensorFormatDesc(const char* tensor, int32_t = 0) const noexcept = 0;
  virtual int32_t getTensorVectorizedDim(const char* tensor, int32_t = 0) const noexcept = 0;
  virtual int32_t getTensorComponentsPerElement(const char* tensor, int32_t = 0) const noexcept = 0;
  virtual int32_t getTensorBytesPerComponent(const char* tensor, int32_t = 0) const noexcept = 0;
  TensorLocation getTensorLocation(const char* tensor) const noexcept {
    return isShapeInferenceIO(tensor) ? TensorLocation::kHOST : TensorLocation::kDEVICE;
  }
  virtual bool isShapeInferenceIO(const char* tensor) const noexcept = 0;
  // The values last as long as the engine. The result is null unless the tensor is a shape input.
  virtual const int32_t* getProfileTensorValues(const char* tensor, int32_t profile,
                                                OptProfileSelector which) const noexcept = 0;
  virtual const int64_t* getProfileTensorValuesV2(const char* tensor, int32_t profile,
                                                  OptProfileSelector which) const noexcept = 0;
  // Any output may be given the address of an input, and none has to be.
  const char* getAliasedInputTensor(const char*) const noexcept { return nullptr; }

  // Tensors by binding.
  int32_t getNbBindings() const noexcept { return getNbIOTensors() * getNbOptimizationProfiles(); }
  virtual int32_t getBindingIndex(const char* name) const noexcept = 0;
  virtual const char* getBindingName(int32_t binding) const noexcept = 0;
  bool bindingIsInput(int32_t binding) const noexcept {
    return getTensorIOMode(getBindingName(binding)) == TensorIOMode::kINPUT;
  }
  Dims getBindingDimensions(int32_t binding) const noexcept {
    return getTensorShape(getBindingName(binding));
  }
  DataType getBindingDataType(int32_t binding) const noexcept {
    return getTensorDataType(getBindingName(binding));
  }
  Dims getProfileDimensions(int32_t binding, int32_t profile, OptProfileSelector which) const noexcept {
    return getProfileShape(getBindingName(binding), profile, which);
  }
  TensorFormat getBindingFormat(int32_t binding) const noexcept {
    return getTensorFormat(getBindingName(binding));
  }
  const char* getBindingFormatDesc(int32_t binding) const noexcept {
    return getTensorFormatDesc(getBindingName(binding));
  }
  int32_t getBindingVectorizedDim(int32_t binding) const noexcept {
    return getTensorVectorizedDim(getBindingName(binding));
  }
  int32_t getBindingComponentsPerElement(int32_t binding) const noexcept {
    return getTensorComponentsPerElement(getBindingName(binding));
  }
  int32_t getBindingBytesPerComponent(int32_t binding) const noexcept {
    return getTensorBytesPerComponent(getBindingName(binding));
  }
  TensorLocation getLocation(int32_t binding) const noexcept {
    return getTensorLocation(getBindingName(binding));
  }
  bool isShapeBinding(int32_t binding) const noexcept { return isShapeInferenceIO(getBindingName(binding)); }
  bool isExecutionBinding(int32_t binding) const noexcept { return !isShapeBinding(binding); }
  const int32_t* getProfileShapeValues(int32_t profile, int32_t binding,
                                       OptProfileSelector which) const noexcept {
    return getProfileTensorValues(getBindingName(binding), profile, which);
  }
};

class IRuntime : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  // Takes any Kiln engine file.
  virtual ICudaEngine* deserializeCudaEngine(const void* data, size_t bytes,
                                             IPluginFactory* = nullptr) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReaderV2& reader) noexcept = 0;
  // This runtime loads the engines of every earlier release, so the result is another like it.
  virtual IRuntime* loadRuntime(const char* path) noexcept = 0;
  KILN_CHECKED_PROPERTY(int32_t, MaxThreads, 1)
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }
  // The engines that are loaded from now on use it.
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;

  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getDLACore() const noexcept { return -1; }
  void setDLACore(int32_t core) noexcept {
    if (core >= 0) reporter().fail("Kiln does not run on a DLA.");
  }
  // An engine holds no host code, so loading one writes no files.
  KILN_PROPERTY(TempfileControlFlags, TempfileControlFlags, 0)
  KILN_PROPERTY(bool, EngineHostCodeAllowed, false)
  void setTemporaryDirectory(const char* path) noexcept { folder_ = kiln::tensorrt::text_of(path); }
  const char* getTemporaryDirectory() const noexcept { return folder_.empty() ? nullptr : folder_.c_str(); }

  // This is the program's generation. One library serves several.
  int32_t generation = 0;

 private:
  std::string folder_;
};

// A refit takes effect in the engine's contexts from their next run on.
class IRefitter : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  virtual bool setWeights(const char* layer, WeightsRole role, Weights weights) noexcept = 0;
  virtual bool setNamedWeights(const char* name, Weights weights,
                               TensorLocation location = TensorLocation::kHOST) noexcept = 0;
  virtual bool unsetNamedWeights(const char* name) noexcept = 0;
  // These two tell what was set since the last refit.
  virtual Weights getNamedWeights(const char* name) const noexcept = 0;
  virtual TensorLocation getWeightsLocation(const char* name) const noexcept = 0;
  virtual Weights getWeightsPrototype(const char* name) const noexcept = 0;  // Its values are null.
  KILN_PROPERTY(bool, WeightsValidation, true)
  KILN_CHECKED_PROPERTY(int32_t, MaxThreads, 1)
  // Each returns the whole count, and stores the first `capacity`.
  virtual int32_t getAll(int32_t capacity, const char** layers, WeightsRole* roles) noexcept = 0;
  virtual int32_t getAllWeights(int32_t capacity, const char** names) noexcept = 0;
  // The engine keeps all its weights, so any of them can be replaced alone.
  int32_t getMissing(int32_t, const char**, WeightsRole*) noexcept { return 0; }
  int32_t getMissingWeights(int32_t, const char**) noexcept { return 0; }
  virtual bool refitCudaEngine() noexcept = 0;
  bool refitCudaEngineAsync(cudaStream_t) noexcept { return refitCudaEngine(); }
};

}  // namespace nvinfer1

KILN_TENSORRT_API nvinfer1::IRuntime* KILN_TENSORRT_ENTRY(create_runtime)(nvinfer1::ILogger* logger) noexcept;
KILN_TENSORRT_API nvinfer1::IRefitter* KILN_TENSORRT_ENTRY(create_refitter)(
    nvinfer1::ICudaEngine* engine, nvinfer1::ILogger* logger) noexcept;

namespace nvinfer1 {

inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  IRuntime* runtime = KILN_TENSORRT_ENTRY(create_runtime)(&logger);
  if (runtime) runtime->generation = KILN_TENSORRT_VERSION;
  return runtime;
}
inline IRefitter* createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept {
  return KILN_TENSORRT_ENTRY(create_refitter)(&engine, &logger);
}

}  // namespace nvinfer1

inline void* createInferRuntime_INTERNAL(void* logger, int32_t) noexcept {
  return nvinfer1::createInferRuntime(*static_cast<nvinfer1::ILogger*>(logger));
}
inline void* createInferRefitter_INTERNAL(void* engine, void* logger, int32_t) noexcept {
  return nvinfer1::createInferRefitter(*static_cast<nvinfer1::ICudaEngine*>(engine),
                                       *static_cast<nvinfer1::ILogger*>(logger));
}
