// The standard plugins, which Kiln has as layers of its own. The registry always holds their creators.
#pragma once

#include "NvInfer.h"
#include "NvInferPluginUtils.h"

KILN_TENSORRT_API bool KILN_TENSORRT_ENTRY(add_standard_plugins)(const char* name_space) noexcept;

inline bool initLibNvInferPlugins(void*, const char* name_space) {
  return KILN_TENSORRT_ENTRY(add_standard_plugins)(name_space);
}

namespace kiln {
namespace tensorrt {

inline nvinfer1::IPluginV2* standard_plugin(const char* name, const nvinfer1::PluginField& field) {
  const nvinfer1::PluginFieldCollection fields = {1, &field};
  nvinfer1::IPluginCreator* creator = getPluginRegistry()->getPluginCreator(name, "1");
  return creator ? creator->createPlugin(name, &fields) : nullptr;
}

}  // namespace tensorrt
}  // namespace kiln

inline nvinfer1::IPluginV2* createLReLUPlugin(float slope) {
  return kiln::tensorrt::standard_plugin("LReLU_TRT",
                                         {"negSlope", &slope, nvinfer1::PluginFieldType::kFLOAT32, 1});
}

inline nvinfer1::IPluginV2* createReorgPlugin(int32_t stride) {
  return kiln::tensorrt::standard_plugin("Reorg_TRT",
                                         {"stride", &stride, nvinfer1::PluginFieldType::kINT32, 1});
}
