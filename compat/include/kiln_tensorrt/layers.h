// The layers that compute, rearrange or select.
#pragma once

#include "../NvInferRuntimeCommon.h"
#include "spatial_layers.h"

namespace nvinfer1 {

enum class ActivationType : int32_t {
  kRELU,
  kSIGMOID,
  kTANH,
  kLEAKY_RELU,
  kELU,
  kSELU,
  kSOFTSIGN,
  kSOFTPLUS,
  kCLIP,
  kHARD_SIGMOID,
  kSCALED_TANH,
  kTHRESHOLDED_RELU,
  kGELU_ERF,
  kGELU_TANH
};
enum class UnaryOperation : int32_t {
  kEXP,
  kLOG,
  kSQRT,
  kRECIP,
  kABS,
  kNEG,
  kSIN,
  kCOS,
  kTAN,
  kSINH,
  kCOSH,
  kASIN,
  kACOS,
  kATAN,
  kASINH,
  kACOSH,
  kATANH,
  kCEIL,
  kFLOOR,
  kERF,
  kNOT,
  kSIGN,
  kROUND,
  kISINF,
  kISNAN
};
enum class ElementWiseOperation : int32_t {
  kSUM,
  kPROD,
  kMAX,
  kMIN,
  kSUB,
  kDIV,
  kPOW,
  kFLOOR_DIV,
  kAND,
  kOR,
  kXOR,
  kEQUAL,
  kGREATER,
  kLESS
};
enum class ScaleMode : int32_t { kUNIFORM, kCHANNEL, kELEMENTWISE };
enum class ReduceOperation : int32_t { kSUM, kPROD, kMAX, kMIN, kAVG, kNONE };
enum class TopKOperation : int32_t { kMAX, kMIN };
enum class MatrixOperation : int32_t { kNONE, kTRANSPOSE, kVECTOR };
enum class GatherMode : int32_t { kDEFAULT, kELEMENT, kND };
enum class ScatterMode : int32_t { kELEMENT, kND };
enum class FillOperation : int32_t { kLINSPACE, kRANDOM_UNIFORM, kRANDOM_NORMAL };
enum class CumulativeOperation : int32_t { kSUM };
enum class CollectiveOperation : int32_t {
  kALL_REDUCE,
  kALL_GATHER,
  kBROADCAST,
  kREDUCE,
  kREDUCE_SCATTER,
  kALL_TO_ALL,
  kGATHER,
  kSCATTER
};
enum class BoundingBoxFormat : int32_t { kCORNER_PAIRS, kCENTER_SIZES };

class IIdentityLayer : public ILayer {};
class IParametricReLULayer : public ILayer {};
class ISelectLayer : public ILayer {};
class IShapeLayer : public ILayer {};
class IRaggedSoftMaxLayer : public ILayer {};
class ISqueezeLayer : public ILayer {};
class IUnsqueezeLayer : public ILayer {};
class IDistCollectiveLayer : public ILayer {};

class INonZeroLayer : public ILayer {
 public:
  KILN_SETTING(DataType, IndicesType, DataType::kINT32)
};

class IAssertionLayer : public ILayer {
 public:
  void setMessage(const char* message) noexcept { message_ = kiln::tensorrt::text_of(message); }
  const char* getMessage() const noexcept { return message_.c_str(); }

 private:
  std::string message_;
};

class ICumulativeLayer : public ILayer {
 public:
  KILN_SETTING(CumulativeOperation, Operation, CumulativeOperation::kSUM)
  KILN_SETTING(bool, Exclusive, false)
  KILN_SETTING(bool, Reverse, false)
};

// Inputs 3 and 4 are the thresholds of overlap and of score. They and the limit in input 2 must be constants.
class INMSLayer : public ILayer {
 public:
  KILN_SETTING(BoundingBoxFormat, BoundingBoxFormat, BoundingBoxFormat::kCORNER_PAIRS)
  KILN_SETTING(int32_t, TopKBoxLimit, 5000)
  KILN_SETTING(DataType, IndicesType, DataType::kINT32)
  KILN_MOST_INPUTS(5)
};

class IConstantLayer : public ILayer {
 public:
  KILN_SETTING(Dims, Dimensions, {})
  KILN_SETTING(Weights, Weights, {})
};

class ICastLayer : public ILayer {
 public:
  KILN_SETTING(DataType, ToType, DataType::kFLOAT)
};

class IActivationLayer : public ILayer {
 public:
  KILN_SETTING(ActivationType, ActivationType, ActivationType::kRELU)
  KILN_SETTING(float, Alpha, 0)
  KILN_SETTING(float, Beta, 0)
};

class IUnaryLayer : public ILayer {
 public:
  KILN_SETTING(UnaryOperation, Operation, UnaryOperation::kEXP)
};

class IElementWiseLayer : public ILayer {
 public:
  KILN_SETTING(ElementWiseOperation, Operation, ElementWiseOperation::kSUM)
};

class IScaleLayer : public ILayer {
 public:
  KILN_SETTING(ScaleMode, Mode, ScaleMode::kUNIFORM)
  KILN_SETTING(Weights, Shift, {})
  KILN_SETTING(Weights, Scale, {})
  KILN_SETTING(Weights, Power, {})
  KILN_DERIVED_SETTING(int32_t, ChannelAxis, given_axis, -1, default_axis())
};

class ISoftMaxLayer : public ILayer {
 public:
  KILN_DERIVED_SETTING(uint32_t, Axes, given_axes, 0, 1U << default_axis())
};

class IConcatenationLayer : public ILayer {
 public:
  KILN_DERIVED_SETTING(int32_t, Axis, given_axis, -1, default_axis())
};

class IFullyConnectedLayer : public ILayer {
 public:
  KILN_SETTING(int32_t, NbOutputChannels, 0)
  KILN_SETTING(Weights, KernelWeights, {})
  KILN_SETTING(Weights, BiasWeights, {})
  KILN_MOST_INPUTS(2)
};

class IMatrixMultiplyLayer : public ILayer {
 public:
  void setOperation(int32_t input, MatrixOperation operation) noexcept {
    if (!has_settings("setOperation")) return;
    operations_[input != 0] = operation;
    record.graph->changed(this);
  }
  MatrixOperation getOperation(int32_t input) const noexcept {
    has_settings("getOperation");
    return operations_[input != 0];
  }
  void setTranspose(int32_t input, bool transposes) noexcept {
    setOperation(input, transposes ? MatrixOperation::kTRANSPOSE : MatrixOperation::kNONE);
  }
  bool getTranspose(int32_t input) const noexcept {
    return getOperation(input) == MatrixOperation::kTRANSPOSE;
  }

 private:
  MatrixOperation operations_[2] = {};
};

class IEinsumLayer : public ILayer {
 public:
  bool setEquation(const char* equation) noexcept {
    equation_ = kiln::tensorrt::text_of(equation);
    record.graph->changed(this);
    return has_settings("setEquation");
  }
  const char* getEquation() const noexcept { return has_settings("getEquation") ? equation_.c_str() : ""; }

 private:
  std::string equation_;
};

class IReduceLayer : public ILayer {
 public:
  KILN_SETTING(ReduceOperation, Operation, ReduceOperation::kSUM)
  KILN_SETTING(uint32_t, ReduceAxes, 0)
  KILN_SETTING(bool, KeepDimensions, false)
};

class ITopKLayer : public ILayer {
 public:
  KILN_SETTING(TopKOperation, Operation, TopKOperation::kMAX)
  KILN_SETTING_OR_INPUT(1, int32_t, K, 1)
  KILN_SETTING(uint32_t, ReduceAxes, 0)
  KILN_SETTING(DataType, IndicesType, DataType::kINT32)
  KILN_MOST_INPUTS(2)
};

class INormalizationLayer : public ILayer {
 public:
  KILN_SETTING(float, Epsilon, 1e-5F)
  KILN_SETTING(uint32_t, Axes, 0)
  KILN_SETTING(kiln::tensorrt::Extent, NbGroups, 1)
  KILN_PROPERTY(DataType, ComputePrecision, DataType::kFLOAT)  // Kiln always sums in FP32.
  bool isV2() const noexcept { return is_v2; }

  bool is_v2 = false;  // Both forms take a scale and a bias for each group or for each channel.
};

class IShuffleLayer : public ILayer {
 public:
  KILN_SETTING(Permutation, FirstTranspose, {{0, 1, 2, 3, 4, 5, 6, 7}})
  KILN_SETTING_OR_INPUT(1, Dims, ReshapeDimensions, kiln::tensorrt::no_dims())
  KILN_SETTING(Permutation, SecondTranspose, {{0, 1, 2, 3, 4, 5, 6, 7}})
  KILN_SETTING(bool, ZeroIsPlaceholder, true)
  KILN_MOST_INPUTS(2)
};

class ISliceLayer : public ILayer {
 public:
  KILN_SETTING_OR_INPUT(1, Dims, Start, {})
  KILN_SETTING_OR_INPUT(2, Dims, Size, {})
  KILN_SETTING_OR_INPUT(3, Dims, Stride, {})
  KILN_SETTING(SampleMode, Mode, SampleMode::kSTRICT_BOUNDS)
  // With axes, the start, size and stride each have a number for those axes alone.
  KILN_SETTING(Dims, Axes, kiln::tensorrt::no_dims())
  KILN_MOST_INPUTS(5)
};

class IGatherLayer : public ILayer {
 public:
  KILN_SETTING(int32_t, GatherAxis, 0)
  KILN_SETTING(int32_t, NbElementWiseDims, 0)
  KILN_SETTING(GatherMode, Mode, GatherMode::kDEFAULT)
};

class IScatterLayer : public ILayer {
 public:
  KILN_SETTING(int32_t, Axis, 0)
  KILN_SETTING(ScatterMode, Mode, ScatterMode::kELEMENT)
};

class IOneHotLayer : public ILayer {
 public:
  KILN_SETTING(int32_t, Axis, -1)
};

class IReverseSequenceLayer : public ILayer {
 public:
  KILN_SETTING(int32_t, BatchAxis, 1)
  KILN_SETTING(int32_t, SequenceAxis, 0)
};

class IFillLayer : public ILayer {
 public:
  KILN_SETTING_OR_INPUT(0, Dims, Dimensions, {})
  KILN_SETTING(FillOperation, Operation, FillOperation::kLINSPACE)
  KILN_SETTING_OR_INPUT(1, double, Alpha, 0)
  KILN_SETTING_OR_INPUT(2, double, Beta, 1)
  KILN_SETTING(DataType, ToType, DataType::kFLOAT)
  KILN_MOST_INPUTS(3)

  // These refuse an integer that a double cannot hold.
  void setAlphaInt64(int64_t alpha) noexcept {
    is_int64_ = is_exact(alpha) && setAlpha(static_cast<double>(alpha));
  }
  void setBetaInt64(int64_t beta) noexcept {
    is_int64_ = is_exact(beta) && setBeta(static_cast<double>(beta));
  }
  int64_t getAlphaInt64() const noexcept { return static_cast<int64_t>(getAlpha()); }
  int64_t getBetaInt64() const noexcept { return static_cast<int64_t>(getBeta()); }
  bool isAlphaBetaInt64() const noexcept { return is_int64_; }

 private:
  bool is_exact(int64_t value) const {
    const int64_t limit = int64_t{1} << 53;
    return (value >= -limit && value <= limit) ||
           record.graph->reporter().fail("The layer '" + record.name +
                                         "' takes an integer beyond 2^53 only as an input.");
  }

  bool is_int64_ = false;
};

// A scale with the rank of the input has a value for each block. The blocks' shape follows from the two
// shapes.
class IQuantizeLayer : public ILayer {
 public:
  KILN_SETTING(int32_t, Axis, -1)
  KILN_SETTING(DataType, ToType, DataType::kINT8)
  KILN_SETTING(Dims, BlockShape, {})
  KILN_MOST_INPUTS(3)
};

class IDequantizeLayer : public IQuantizeLayer {};

// The outputs are the quantized values and each block's scale. Input 1 is a scale for those scales.
class IDynamicQuantizeLayer : public ILayer {
 public:
  KILN_SETTING(int32_t, Axis, -1)
  KILN_SETTING(int32_t, BlockSize, 0)
  KILN_SETTING(Dims, BlockShape, {})  // If it has axes, it takes the place of the two above.
  KILN_SETTING(DataType, ToType, DataType::kFP4)
  KILN_SETTING(DataType, ScaleType, DataType::kFP8)
  KILN_MOST_INPUTS(2)
};

// Each holds a clone of the plugin that it was given.
class IPluginV2Layer : public ILayer {
 public:
  IPluginV2& getPlugin() noexcept { return *plugin; }
  std::shared_ptr<IPluginV2> plugin;
};

class IPluginV3Layer : public ILayer {
 public:
  IPluginV3& getPlugin() noexcept { return *plugin; }
  std::shared_ptr<IPluginV3> plugin;
};

}  // namespace nvinfer1
