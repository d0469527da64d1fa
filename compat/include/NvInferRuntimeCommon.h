// The registry of plugin creators.
#pragma once

#include "NvInferRuntimePlugin.h"
#include "kiln_tensorrt/plugin_v3.h"

namespace nvinfer1 {

class IPluginRegistry {
 public:
  using PluginLibraryHandle = void*;

  // The creator must outlive its use. False if another has its name, version and namespace.
  virtual bool registerCreator(IPluginCreatorInterface& creator, const char* name_space) noexcept = 0;
  virtual bool deregisterCreator(const IPluginCreatorInterface& creator) noexcept = 0;
  virtual IPluginCreatorInterface* getCreator(const char* name, const char* version,
                                              const char* name_space = "") noexcept = 0;
  virtual IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept = 0;
  // These two leave out the creators of IPluginV3.
  virtual IPluginCreator* getPluginCreator(const char* name, const char* version,
                                           const char* name_space = "") noexcept = 0;
  virtual IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept = 0;
  // The library must register its creators as it loads.
  virtual PluginLibraryHandle loadLibrary(const char* path) noexcept = 0;

 protected:
  ~IPluginRegistry() = default;
};

}  // namespace nvinfer1

KILN_TENSORRT_API nvinfer1::IPluginRegistry* KILN_TENSORRT_ENTRY(plugin_registry)() noexcept;
// That of the newest builder or runtime, or else one that prints errors and warnings.
KILN_TENSORRT_API nvinfer1::ILogger* KILN_TENSORRT_ENTRY(logger)() noexcept;

inline nvinfer1::IPluginRegistry* getPluginRegistry() noexcept {
  return KILN_TENSORRT_ENTRY(plugin_registry)();
}
inline nvinfer1::ILogger* getLogger() noexcept { return KILN_TENSORRT_ENTRY(logger)(); }

namespace nvinfer1 {

using ::getPluginRegistry;

inline IPluginRegistry* getBuilderPluginRegistry(EngineCapability) noexcept { return getPluginRegistry(); }

template <class Creator>
class PluginRegistrar {
 public:
  PluginRegistrar() { getPluginRegistry()->registerCreator(creator_, ""); }

 private:
  Creator creator_{};
};

}  // namespace nvinfer1

#define REGISTER_TENSORRT_PLUGIN(Creator) \
  static nvinfer1::PluginRegistrar<Creator> pluginRegistrar##Creator {}
