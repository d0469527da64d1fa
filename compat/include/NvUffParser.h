// Adds a UFF model to a network. A node `_Name` is looked for among the plugin creators.
#pragma once

#include "NvInfer.h"

#define UFF_REQUIRED_VERSION_MAJOR 0
#define UFF_REQUIRED_VERSION_MINOR 6
#define UFF_REQUIRED_VERSION_PATCH 9

namespace nvuffparser {

enum class UffInputOrder : int32_t { kNCHW, kNHWC, kNC };

class IUffParser : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  // The dimensions are in that order, and have no batch axis.
  virtual bool registerInput(const char* name, nvinfer1::Dims dims, UffInputOrder order) noexcept = 0;
  virtual bool registerOutput(const char* name) noexcept = 0;

  // The type is that of TensorRT's copy of the weights; here the build's precision settles it.
  virtual bool parse(const char* path, nvinfer1::INetworkDefinition& network,
                     nvinfer1::DataType = nvinfer1::DataType::kFLOAT) noexcept = 0;
  virtual bool parseBuffer(const char* data, size_t bytes, nvinfer1::INetworkDefinition& network,
                           nvinfer1::DataType = nvinfer1::DataType::kFLOAT) noexcept = 0;

  int32_t getUffRequiredVersionMajor() noexcept { return UFF_REQUIRED_VERSION_MAJOR; }
  int32_t getUffRequiredVersionMinor() noexcept { return UFF_REQUIRED_VERSION_MINOR; }
  int32_t getUffRequiredVersionPatch() noexcept { return UFF_REQUIRED_VERSION_PATCH; }
};

}  // namespace nvuffparser

KILN_TENSORRT_API nvuffparser::IUffParser* KILN_TENSORRT_ENTRY(create_uff_parser)() noexcept;

namespace nvuffparser {

inline IUffParser* createUffParser() noexcept { return KILN_TENSORRT_ENTRY(create_uff_parser)(); }
inline void shutdownProtobufLibrary() noexcept {}

}  // namespace nvuffparser
