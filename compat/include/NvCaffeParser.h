// Adds a Caffe model to a network. A layer that Kiln lacks is looked for among the plugin creators.
#pragma once

#include "NvInfer.h"

namespace nvcaffeparser1 {

class IBlobNameToTensor {
 public:
  virtual nvinfer1::ITensor* find(const char* blob) const noexcept = 0;

 protected:
  ~IBlobNameToTensor() = default;
};

class IBinaryProtoBlob : public kiln::tensorrt::Object {
 public:
#if KILN_TENSORRT_VERSION <= 7
  using Sizes = nvinfer1::DimsNCHW;
#else
  using Sizes = nvinfer1::Dims4;
#endif

  virtual const void* getData() noexcept = 0;
  nvinfer1::DataType getDataType() noexcept { return nvinfer1::DataType::kFLOAT; }
  Sizes getDimensions() noexcept { return {dims_.d[0], dims_.d[1], dims_.d[2], dims_.d[3]}; }

 protected:
  nvinfer1::Dims4 dims_{1, 1, 1, 1};
};

class ICaffeParser : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  // Without weights, it makes random ones. It marks no outputs. The result lasts until the next call.
  // The type is that of TensorRT's copy of the weights; here the build's precision settles it.
  virtual const IBlobNameToTensor* parse(const char* prototxt, const char* weights,
                                         nvinfer1::INetworkDefinition& network,
                                         nvinfer1::DataType) noexcept = 0;
  virtual const IBlobNameToTensor* parseBuffers(const void* prototxt, size_t prototxt_bytes,
                                                const void* weights, size_t weight_bytes,
                                                nvinfer1::INetworkDefinition& network,
                                                nvinfer1::DataType) noexcept = 0;
  virtual IBinaryProtoBlob* parseBinaryProto(const char* path) noexcept = 0;
  void setProtobufBufferSize(size_t) noexcept {}  // There is no limit.
};

}  // namespace nvcaffeparser1

KILN_TENSORRT_API nvcaffeparser1::ICaffeParser* KILN_TENSORRT_ENTRY(create_caffe_parser)() noexcept;

namespace nvcaffeparser1 {

inline ICaffeParser* createCaffeParser() noexcept { return KILN_TENSORRT_ENTRY(create_caffe_parser)(); }
inline void shutdownProtobufLibrary() noexcept {}

}  // namespace nvcaffeparser1
