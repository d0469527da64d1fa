// Tensors and layers only record what the program sets. The library reads that when it needs a shape or
// builds.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>

#include "../NvInferRuntimeBase.h"

namespace nvinfer1 {

class ILayer;
class ITensor;

enum class LayerType : int32_t {
  kCONVOLUTION,
  kFULLY_CONNECTED,
  kACTIVATION,
  kPOOLING,
  kLRN,
  kSCALE,
  kSOFTMAX,
  kDECONVOLUTION,
  kCONCATENATION,
  kELEMENTWISE,
  kPLUGIN,
  kUNARY,
  kPADDING,
  kSHUFFLE,
  kREDUCE,
  kTOPK,
  kGATHER,
  kMATRIX_MULTIPLY,
  kRAGGED_SOFTMAX,
  kCONSTANT,
  kRNN_V2,
  kIDENTITY,
  kPLUGIN_V2,
  kSLICE,
  kSHAPE,
  kPARAMETRIC_RELU,
  kRESIZE,
  kTRIP_LIMIT,
  kRECURRENCE,
  kITERATOR,
  kLOOP_OUTPUT,
  kSELECT,
  kFILL,
  kQUANTIZE,
  kDEQUANTIZE,
  kCONDITION,
  kCONDITIONAL_INPUT,
  kCONDITIONAL_OUTPUT,
  kSCATTER,
  kEINSUM,
  kASSERTION,
  kONE_HOT,
  kNON_ZERO,
  kGRID_SAMPLE,
  kNMS,
  kREVERSE_SEQUENCE,
  kNORMALIZATION,
  kCAST,
  kPLUGIN_V3,
  kSQUEEZE,
  kUNSQUEEZE,
  kCUMULATIVE,
  kDYNAMIC_QUANTIZE,
  kATTENTION_INPUT,
  kATTENTION_OUTPUT,
  kROTARY_EMBEDDING,
  kKVCACHE_UPDATE,
  kMOE,
  kDIST_COLLECTIVE
};
KILN_ENUM_MAX(LayerType, kDIST_COLLECTIVE)

}  // namespace nvinfer1

namespace kiln {
namespace tensorrt {

// What tensors and layers need of their network.
class Graph : public Object {
 public:
  using Object::Object;

  virtual nvinfer1::Dims dims_of(const nvinfer1::ITensor& tensor) noexcept = 0;
  virtual nvinfer1::DataType type_of(const nvinfer1::ITensor& tensor) noexcept = 0;
  virtual bool is_shape_tensor(const nvinfer1::ITensor& tensor) const noexcept = 0;
  // Forgets the shapes that followed from the layer, or with null, all of them.
  virtual void changed(const nvinfer1::ILayer* layer) noexcept = 0;
  // Takes ownership of the layer, and gives it its name and outputs.
  virtual void adopt(nvinfer1::ILayer* layer, nvinfer1::LayerType type,
                     const std::vector<nvinfer1::ITensor*>& inputs, int32_t output_count) = 0;

  template <class Layer>
  Layer* add(nvinfer1::LayerType type, const std::vector<nvinfer1::ITensor*>& inputs,
             int32_t output_count = 1) {
    Layer* layer = new Layer;
    adopt(layer, type, inputs, output_count);
    return layer;
  }

  // This is the program's generation, which decides the defaults. One library serves several.
  int32_t generation = 0;
};

struct TensorRecord {
  Graph* graph = nullptr;
  std::string name;
  nvinfer1::ILayer* producer = nullptr;  // Null for an input.
  bool is_output = false, is_shape_output = false;
  nvinfer1::Dims dims = no_dims();  // An input's, or those that a model file declares for an output.
  std::map<int32_t, std::string> axis_names;
  bool has_type = false;
  nvinfer1::DataType type = nvinfer1::DataType::kFLOAT;
  bool has_range = false;
  float range_min = 0, range_max = 0;

  float magnitude() const { return std::max(std::fabs(range_min), std::fabs(range_max)); }
  float scale() const { return magnitude() / 127; }
};

struct ParsedLayer;
class Region;

struct LayerRecord {
  Graph* graph = nullptr;
  nvinfer1::LayerType type = nvinfer1::LayerType::kIDENTITY;
  std::string name, metadata;
  std::vector<nvinfer1::ITensor*> inputs, outputs;  // An optional input may be null.
  Region* region = nullptr;  // This is the loop or conditional at whose boundary the layer lies.
  bool has_precision = false;
  nvinfer1::DataType precision = nvinfer1::DataType::kFLOAT;
  std::map<int32_t, nvinfer1::DataType> output_types;
  std::shared_ptr<const ParsedLayer> parsed;  // If it is set, the model file holds the layer's settings.
};

}  // namespace tensorrt
}  // namespace kiln

namespace nvinfer1 {

class ITensor {
 public:
  void setName(const char* name) noexcept { record.name = kiln::tensorrt::text_of(name); }
  const char* getName() const noexcept { return record.name.c_str(); }
  bool isNetworkInput() const noexcept { return record.producer == nullptr; }
  bool isNetworkOutput() const noexcept { return record.is_output; }
  bool isExecutionTensor() const noexcept { return true; }
  bool isShapeTensor() const noexcept { return record.graph->is_shape_tensor(*this); }

  Dims getDimensions() const noexcept { return record.producer ? record.graph->dims_of(*this) : record.dims; }
  void setDimensions(const Dims& dims) noexcept {
    if (record.producer) {
      record.graph->reporter().fail("The tensor '" + record.name +
                                    "' is no input, so its shape cannot be set.");
      return;
    }
    record.dims = dims;
    record.graph->changed(nullptr);
  }
  void setDimensionName(int32_t axis, const char* name) noexcept {
    record.axis_names.erase(axis);
    if (name) record.axis_names[axis] = name;
  }
  const char* getDimensionName(int32_t axis) const noexcept {
    return record.axis_names.count(axis) ? record.axis_names.at(axis).c_str() : nullptr;
  }

  DataType getType() const noexcept { return record.has_type ? record.type : record.graph->type_of(*this); }
  void setType(DataType type) noexcept {
    record.has_type = true;
    record.type = type;
    record.graph->changed(record.producer);
  }

  bool setDynamicRange(float min, float max) noexcept {
    if (!(min <= max) || !std::isfinite(max - min))
      return record.graph->reporter().fail("The range of '" + record.name + "' must be finite and in order.");
    record.range_min = min;
    record.range_max = max;
    return record.has_range = true;
  }
  bool dynamicRangeIsSet() const noexcept { return record.has_range; }
  void resetDynamicRange() noexcept { record.has_range = false; }
  float getDynamicRange() const noexcept { return record.magnitude(); }
  float getDynamicRangeMin() const noexcept { return record.range_min; }
  float getDynamicRangeMax() const noexcept { return record.range_max; }

  KILN_PROPERTY(TensorFormats, AllowedFormats, kiln::tensorrt::bit_of(TensorFormat::kLINEAR))
  // A build refuses an input or output that changes either of these, except a shape tensor on the host.
  KILN_PROPERTY(TensorLocation, Location, TensorLocation::kDEVICE)
  KILN_PROPERTY(bool, BroadcastAcrossBatch, false)

  kiln::tensorrt::TensorRecord record;
};

class ILayer {
 public:
  virtual ~ILayer() = default;

  LayerType getType() const noexcept { return record.type; }
  void setName(const char* name) noexcept { record.name = kiln::tensorrt::text_of(name); }
  const char* getName() const noexcept { return record.name.c_str(); }
  void setMetadata(const char* text) noexcept { record.metadata = kiln::tensorrt::text_of(text); }
  const char* getMetadata() const noexcept { return record.metadata.c_str(); }

  int32_t getNbInputs() const noexcept { return static_cast<int32_t>(record.inputs.size()); }
  int32_t getNbOutputs() const noexcept { return static_cast<int32_t>(record.outputs.size()); }
  ITensor* getInput(int32_t index) const noexcept { return kiln::tensorrt::item_at(record.inputs, index); }
  ITensor* getOutput(int32_t index) const noexcept { return kiln::tensorrt::item_at(record.outputs, index); }
  void setInput(int32_t index, ITensor& tensor) noexcept {
    if (index < 0 || index >= (record.parsed ? getNbInputs() : std::max(getNbInputs(), most_inputs()))) {
      record.graph->reporter().fail("The layer '" + record.name + "' has no input " + std::to_string(index) +
                                    ".");
      return;
    }
    record.inputs.resize(std::max(getNbInputs(), index + 1));
    record.inputs[index] = &tensor;
    record.graph->changed(this);
  }

  void setPrecision(DataType type) noexcept {
    record.has_precision = true;
    record.precision = type;
  }
  DataType getPrecision() const noexcept { return record.precision; }
  bool precisionIsSet() const noexcept { return record.has_precision; }
  void resetPrecision() noexcept { record.has_precision = false; }

  void setOutputType(int32_t index, DataType type) noexcept {
    record.output_types[index] = type;
    record.graph->changed(this);
  }
  DataType getOutputType(int32_t index) const noexcept {
    if (outputTypeIsSet(index)) return record.output_types.at(index);
    return getOutput(index) ? getOutput(index)->getType() : DataType::kFLOAT;
  }
  bool outputTypeIsSet(int32_t index) const noexcept { return record.output_types.count(index) != 0; }
  void resetOutputType(int32_t index) noexcept {
    record.output_types.erase(index);
    record.graph->changed(this);
  }

  bool setNbRanks(int32_t count) noexcept {
    return count == 1 || record.graph->reporter().fail("Kiln has no layers that span several GPUs.");
  }
  int32_t getNbRanks() const noexcept { return 1; }

  kiln::tensorrt::LayerRecord record;

 protected:
  virtual int32_t most_inputs() const { return 0; }  // Where setInput can add to those that it began with.

  // A setting takes the place of the input that stood for it. A negative index stands for no input.
  void forget_input(int32_t index) {
    std::vector<ITensor*>& inputs = record.inputs;
    if (index >= 0 && index < getNbInputs()) inputs[index] = nullptr;
    while (index >= 0 && !inputs.empty() && !inputs.back()) inputs.pop_back();
  }

  // Sets an optional input that setInput does not reach. Null removes it.
  bool attach_input(int32_t index, ITensor* tensor) {
    record.inputs.resize(std::max(getNbInputs(), index + 1));
    record.inputs[index] = tensor;
    if (!tensor) forget_input(index);
    record.graph->changed(this);
    return true;
  }

  // Unless it is given an axis, a layer takes the third from the end, or else the first.
  int32_t default_axis() const {
    return getInput(0) ? std::max(getInput(0)->getDimensions().nbDims - 3, 0) : 0;
  }

  bool has_settings(const char* call) const {
    return !record.parsed ||
           record.graph->reporter().fail(std::string(call) + " is not available for the layer '" +
                                         record.name + "', whose settings stay in its model file.");
  }
};

}  // namespace nvinfer1

// This is KILN_PROPERTY for a setting that a layer's results depend on, and that the layer's input `index`
// can replace. Of the setting and the input, the one that was given last counts.
#define KILN_SETTING_OR_INPUT(index, Type, Name, ...) \
  bool set##Name(Type const& value) noexcept {        \
    if (!has_settings("set" #Name)) return false;     \
    Name##_ = value;                                  \
    forget_input(index);                              \
    record.graph->changed(this);                      \
    return true;                                      \
  }                                                   \
  Type get##Name() const noexcept {                   \
    has_settings("get" #Name);                        \
    return Name##_;                                   \
  }                                                   \
                                                      \
 private:                                             \
  Type Name##_ = __VA_ARGS__;                         \
                                                      \
 public:

#define KILN_SETTING(Type, Name, ...) KILN_SETTING_OR_INPUT(-1, Type, Name, __VA_ARGS__)

// This is a setting whose getter gives `derived` while the public `member` is `unset`. The library reads the
// member, since the derived value needs the input's shape.
#define KILN_DERIVED_SETTING(Type, Name, member, unset, derived)                \
  bool set##Name(Type value) noexcept {                                         \
    if (!has_settings("set" #Name)) return false;                               \
    member = value;                                                             \
    record.graph->changed(this);                                                \
    return true;                                                                \
  }                                                                             \
  Type get##Name() const noexcept {                                             \
    return has_settings("get" #Name) && member == (unset) ? (derived) : member; \
  }                                                                             \
  Type member = unset;

#define KILN_MOST_INPUTS(count) \
  int32_t most_inputs() const override { return count; }
