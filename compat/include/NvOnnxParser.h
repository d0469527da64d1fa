// Adds an ONNX model to a network, with a layer for each node.
#pragma once

#include "NvInfer.h"

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

namespace nvonnxparser {

enum class ErrorCode : int32_t {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE
};

// Kiln's instance normalization is always its own.
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };
using OnnxParserFlags = uint32_t;

class IParserError {
 public:
  IParserError(ErrorCode code, std::string description) : code_(code), description_(std::move(description)) {}

  ErrorCode code() const { return code_; }
  const char* desc() const { return description_.c_str(); }  // It names the node.
  const char* file() const { return ""; }
  const char* func() const { return ""; }
  int32_t line() const { return 0; }
  int32_t node() const { return -1; }

 private:
  ErrorCode code_;
  std::string description_;
};

class IParser : public kiln::tensorrt::Object {
 public:
  using Object::Object;

  // Weights in side files are looked for beside `path`.
  virtual bool parse(const void* data, size_t bytes, const char* path = nullptr) noexcept = 0;
  virtual bool parseFromFile(const char* path, int32_t verbosity) noexcept = 0;

  virtual int32_t getNbErrors() const noexcept = 0;
  virtual const IParserError* getError(int32_t index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;

  KILN_PROPERTY(OnnxParserFlags, Flags, 0)
  void setFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() | kiln::tensorrt::bit_of(flag)); }
  void clearFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() & ~kiln::tensorrt::bit_of(flag)); }
  bool getFlag(OnnxParserFlag flag) const noexcept {
    return (getFlags() & kiln::tensorrt::bit_of(flag)) != 0;
  }
};

}  // namespace nvonnxparser

KILN_TENSORRT_API nvonnxparser::IParser* KILN_TENSORRT_ENTRY(create_onnx_parser)(
    nvinfer1::INetworkDefinition* network, nvinfer1::ILogger* logger) noexcept;

namespace nvonnxparser {

inline IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) noexcept {
  return KILN_TENSORRT_ENTRY(create_onnx_parser)(&network, &logger);
}

}  // namespace nvonnxparser
