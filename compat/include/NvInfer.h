// Kiln's source-compatible form of TensorRT's C++ interface. docs/tensorrt.md is the guide.
// A call that fails logs an error, and returns null, false or -1.
#pragma once

#include "NvInferRuntime.h"
#include "kiln_tensorrt/config.h"
#include "kiln_tensorrt/network.h"

// Defines the builder's form of one of the configuration's flags or properties.
#define KILN_OLD_FLAG(Name, flag)                                                        \
  void set##Name(bool on) noexcept { on ? own().setFlag(flag) : own().clearFlag(flag); } \
  bool get##Name() const noexcept { return own().getFlag(flag); }
#define KILN_OLD_PROPERTY(Type, Name, NewName)                       \
  void set##Name(Type value) noexcept { own().set##NewName(value); } \
  Type get##Name() const noexcept { return own().get##NewName(); }

namespace nvinfer1 {

class IBuilder : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  INetworkDefinition* createNetwork() noexcept { return createNetworkV2(0); }
  INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept {
    const bool is_always_explicit = KILN_TENSORRT_VERSION >= 10;
    return new_network(flags | (is_always_explicit ? 1U : 0U));
  }
  IBuilderConfig* createBuilderConfig() noexcept {
    IBuilderConfig* config = new_config();
    if (config && KILN_TENSORRT_VERSION >= 7) config->setFlag(BuilderFlag::kTF32);
    return config;
  }
  // The builder owns it.
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;

  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                             IBuilderConfig& config) noexcept = 0;
  IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept {
    const std::unique_ptr<ICudaEngine> engine(buildEngineWithConfig(network, config));
    return engine ? engine->serialize() : nullptr;
  }
  virtual bool isNetworkSupported(const INetworkDefinition& network,
                                  const IBuilderConfig& config) const noexcept = 0;

  KILN_PROPERTY(int32_t, MaxBatchSize, 1)
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }
  void setGpuAllocator(IGpuAllocator* allocator) noexcept { ignore_allocator(allocator); }

  // Every precision may be asked for. Where the device lacks it, the build warns and keeps a wider one.
  bool platformHasTf32() const noexcept { return true; }
  bool platformHasFastFp16() const noexcept { return true; }
  bool platformHasFastInt8() const noexcept { return true; }
  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getMaxDLABatchSize() const noexcept { return 0; }
  bool canRunOnDLA(const ILayer*) const noexcept { return false; }

  // Up to generation 7, the builder is its own configuration.
  ICudaEngine* buildCudaEngine(INetworkDefinition& network) noexcept {
    return buildEngineWithConfig(network, own());
  }
  KILN_OLD_FLAG(Fp16Mode, BuilderFlag::kFP16)
  KILN_OLD_FLAG(Half2Mode, BuilderFlag::kFP16)
  KILN_OLD_FLAG(Int8Mode, BuilderFlag::kINT8)
  KILN_OLD_FLAG(DebugSync, BuilderFlag::kDEBUG)
  KILN_OLD_FLAG(StrictTypeConstraints, BuilderFlag::kSTRICT_TYPES)
  KILN_OLD_FLAG(Refittable, BuilderFlag::kREFIT)
  KILN_OLD_PROPERTY(size_t, MaxWorkspaceSize, MaxWorkspaceSize)
  KILN_OLD_PROPERTY(IInt8Calibrator*, Int8Calibrator, Int8Calibrator)
  KILN_OLD_PROPERTY(int32_t, MinFindIterations, MinTimingIterations)
  KILN_OLD_PROPERTY(int32_t, AverageFindIterations, AvgTimingIterations)
  KILN_OLD_PROPERTY(DeviceType, DefaultDeviceType, DefaultDeviceType)
  KILN_OLD_PROPERTY(int32_t, DLACore, DLACore)
  KILN_OLD_PROPERTY(EngineCapability, EngineCapability, EngineCapability)
  void setDeviceType(const ILayer* layer, DeviceType type) noexcept { own().setDeviceType(layer, type); }
  void allowGPUFallback(bool on) noexcept {
    on ? own().setFlag(BuilderFlag::kGPU_FALLBACK) : own().clearFlag(BuilderFlag::kGPU_FALLBACK);
  }

 protected:
  virtual INetworkDefinition* new_network(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* new_config() noexcept = 0;
  virtual IBuilderConfig& own() const noexcept = 0;
};

}  // namespace nvinfer1

#undef KILN_OLD_FLAG
#undef KILN_OLD_PROPERTY

KILN_TENSORRT_API nvinfer1::IBuilder* KILN_TENSORRT_ENTRY(create_builder)(nvinfer1::ILogger* logger) noexcept;

namespace nvinfer1 {

inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
  return KILN_TENSORRT_ENTRY(create_builder)(&logger);
}

}  // namespace nvinfer1
