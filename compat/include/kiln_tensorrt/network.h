// Network definitions. Adding a layer checks little: its faults are logged when a shape or a build needs it.
#pragma once

#include "control_flow.h"
#include "layers.h"
#include "sequence_layers.h"

#undef KILN_SETTING
#undef KILN_SETTING_OR_INPUT
#undef KILN_DERIVED_SETTING
#undef KILN_MOST_INPUTS

namespace nvinfer1 {

#if KILN_TENSORRT_VERSION >= 10
enum class NetworkDefinitionCreationFlag : int32_t {
  kEXPLICIT_BATCH,
  kSTRONGLY_TYPED,
  kPREFER_JIT_PYTHON_PLUGINS,
  kPREFER_AOT_PYTHON_PLUGINS,
  kEXPLICIT_PRECISION
};
#else
enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH, kEXPLICIT_PRECISION, kSTRONGLY_TYPED };
#endif
using NetworkDefinitionCreationFlags = uint32_t;

class IBuilder;

class INetworkDefinition : public kiln::tensorrt::Graph {
  using Extent = kiln::tensorrt::Extent;
  using Tensors = std::vector<ITensor*>;

 public:
  using Graph::Graph;

  void setName(const char* name) noexcept { name_ = kiln::tensorrt::text_of(name); }
  const char* getName() const noexcept { return name_.c_str(); }
  virtual IBuilder& getBuilder() const noexcept = 0;
  KILN_PROPERTY(NetworkDefinitionCreationFlags, Flags, 0)
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept {
    return (getFlags() & kiln::tensorrt::bit_of(flag)) != 0;
  }
  bool hasImplicitBatchDimension() const noexcept {
    return !getFlag(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);
  }
  bool hasExplicitPrecision() const noexcept {
    return getFlag(NetworkDefinitionCreationFlag::kEXPLICIT_PRECISION);
  }

  virtual ITensor* addInput(const char* name, DataType type, const Dims& dims) noexcept = 0;
  virtual void removeTensor(ITensor& input) noexcept = 0;
  virtual void markOutput(ITensor& tensor) noexcept = 0;
  virtual void unmarkOutput(ITensor& tensor) noexcept = 0;
  virtual bool setWeightsName(Weights weights, const char* name) noexcept = 0;
  // The program reads such an output on the host, once the inputs' shapes are set.
  bool markOutputForShapes(ITensor& tensor) noexcept {
    markOutput(tensor);
    return tensor.record.is_shape_output = tensor.record.is_output;
  }
  bool unmarkOutputForShapes(ITensor& tensor) noexcept {
    const bool was_marked = tensor.record.is_shape_output;
    if (was_marked) unmarkOutput(tensor);
    return was_marked;
  }

  // All the weights of a refittable engine can be refitted.
  bool markWeightsRefittable(const char*) noexcept { return true; }
  bool unmarkWeightsRefittable(const char*) noexcept { return true; }
  bool areWeightsMarkedRefittable(const char*) const noexcept { return true; }

  bool markDebug(ITensor&) noexcept { return markUnfusedTensorsAsDebugTensors(); }
  bool markUnfusedTensorsAsDebugTensors() noexcept {
    return refuse("debug tensors. Mark the tensor as an output instead");
  }
  bool unmarkDebug(ITensor&) noexcept { return false; }
  bool unmarkUnfusedTensorsAsDebugTensors() noexcept { return true; }
  bool isDebugTensor(const ITensor&) const noexcept { return false; }

  int32_t getNbInputs() const noexcept { return static_cast<int32_t>(inputs_.size()); }
  int32_t getNbOutputs() const noexcept { return static_cast<int32_t>(outputs_.size()); }
  int32_t getNbLayers() const noexcept { return static_cast<int32_t>(layers_.size()); }
  ITensor* getInput(int32_t index) const noexcept { return kiln::tensorrt::item_at(inputs_, index); }
  ITensor* getOutput(int32_t index) const noexcept { return kiln::tensorrt::item_at(outputs_, index); }
  ILayer* getLayer(int32_t index) const noexcept { return kiln::tensorrt::item_at(layers_, index); }

  IConvolutionLayer* addConvolutionNd(ITensor& x, Extent maps, const Dims& size, Weights kernel,
                                      Weights bias) {
    return weighted<IConvolutionLayer>(LayerType::kCONVOLUTION, x, maps, size, kernel, bias);
  }
  IConvolutionLayer* addConvolution(ITensor& x, Extent maps, DimsHW size, Weights kernel, Weights bias) {
    return addConvolutionNd(x, maps, size, kernel, bias);
  }
  IDeconvolutionLayer* addDeconvolutionNd(ITensor& x, Extent maps, const Dims& size, Weights kernel,
                                          Weights bias) {
    return weighted<IDeconvolutionLayer>(LayerType::kDECONVOLUTION, x, maps, size, kernel, bias);
  }
  IDeconvolutionLayer* addDeconvolution(ITensor& x, Extent maps, DimsHW size, Weights kernel, Weights bias) {
    return addDeconvolutionNd(x, maps, size, kernel, bias);
  }
  IPoolingLayer* addPoolingNd(ITensor& x, PoolingType type, const Dims& size) {
    IPoolingLayer* layer = windowed<IPoolingLayer>(LayerType::kPOOLING, x, size.nbDims);
    layer->setPoolingType(type);
    layer->setWindowSizeNd(size);
    if (generation <= 7) layer->setStrideNd(size);
    return layer;
  }
  IPoolingLayer* addPooling(ITensor& x, PoolingType type, DimsHW size) { return addPoolingNd(x, type, size); }
  ILRNLayer* addLRN(ITensor& x, Extent window, float alpha, float beta, float k) {
    ILRNLayer* layer = add<ILRNLayer>(LayerType::kLRN, {&x});
    layer->setWindowSize(window);
    layer->setAlpha(alpha);
    layer->setBeta(beta);
    layer->setK(k);
    return layer;
  }
  IPaddingLayer* addPaddingNd(ITensor& x, const Dims& before, const Dims& after) {
    IPaddingLayer* layer = add<IPaddingLayer>(LayerType::kPADDING, {&x});
    layer->setPrePaddingNd(before);
    layer->setPostPaddingNd(after);
    return layer;
  }
  IPaddingLayer* addPadding(ITensor& x, DimsHW before, DimsHW after) {
    return addPaddingNd(x, before, after);
  }
  IResizeLayer* addResize(ITensor& x) { return add<IResizeLayer>(LayerType::kRESIZE, {&x}); }
  IGridSampleLayer* addGridSample(ITensor& x, ITensor& grid) {
    return add<IGridSampleLayer>(LayerType::kGRID_SAMPLE, {&x, &grid});
  }

  IFullyConnectedLayer* addFullyConnected(ITensor& x, int32_t outputs, Weights kernel, Weights bias) {
    IFullyConnectedLayer* layer = add<IFullyConnectedLayer>(LayerType::kFULLY_CONNECTED, {&x});
    layer->setNbOutputChannels(outputs);
    layer->setKernelWeights(kernel);
    layer->setBiasWeights(bias);
    return layer;
  }
  IMatrixMultiplyLayer* addMatrixMultiply(ITensor& a, MatrixOperation on_a, ITensor& b,
                                          MatrixOperation on_b) {
    IMatrixMultiplyLayer* layer = add<IMatrixMultiplyLayer>(LayerType::kMATRIX_MULTIPLY, {&a, &b});
    layer->setOperation(0, on_a);
    layer->setOperation(1, on_b);
    return layer;
  }
  IMatrixMultiplyLayer* addMatrixMultiply(ITensor& a, bool transposes_a, ITensor& b, bool transposes_b) {
    return addMatrixMultiply(a, MatrixOperation(transposes_a), b, MatrixOperation(transposes_b));
  }
  IEinsumLayer* addEinsum(ITensor* const* inputs, int32_t count, const char* equation) {
    IEinsumLayer* layer = add<IEinsumLayer>(LayerType::kEINSUM, listed(inputs, count));
    layer->setEquation(equation);
    return layer;
  }

  IActivationLayer* addActivation(ITensor& x, ActivationType type) {
    IActivationLayer* layer = add(LayerType::kACTIVATION, {&x}, &IActivationLayer::setActivationType, type);
    // TensorRT's own ONNX parser sets neither parameter of a softplus, and gets log(exp(x) + 1).
    if (type == ActivationType::kSOFTPLUS) {
      layer->setAlpha(1);
      layer->setBeta(1);
    }
    return layer;
  }
  IUnaryLayer* addUnary(ITensor& x, UnaryOperation operation) {
    return add(LayerType::kUNARY, {&x}, &IUnaryLayer::setOperation, operation);
  }
  IElementWiseLayer* addElementWise(ITensor& a, ITensor& b, ElementWiseOperation operation) {
    return add(LayerType::kELEMENTWISE, {&a, &b}, &IElementWiseLayer::setOperation, operation);
  }
  IParametricReLULayer* addParametricReLU(ITensor& x, ITensor& slopes) {
    return add<IParametricReLULayer>(LayerType::kPARAMETRIC_RELU, {&x, &slopes});
  }
  ISelectLayer* addSelect(ITensor& condition, ITensor& a, ITensor& b) {
    return add<ISelectLayer>(LayerType::kSELECT, {&condition, &a, &b});
  }
  IScaleLayer* addScaleNd(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power,
                          int32_t axis) {
    IScaleLayer* layer = add(LayerType::kSCALE, {&x}, &IScaleLayer::setMode, mode);
    layer->setShift(shift);
    layer->setScale(scale);
    layer->setPower(power);
    layer->setChannelAxis(axis);
    return layer;
  }
  IScaleLayer* addScale(ITensor& x, ScaleMode mode, Weights shift, Weights scale, Weights power) {
    return addScaleNd(x, mode, shift, scale, power, -1);
  }
  IIdentityLayer* addIdentity(ITensor& x) { return add<IIdentityLayer>(LayerType::kIDENTITY, {&x}); }
  ICastLayer* addCast(ITensor& x, DataType type) {
    return add(LayerType::kCAST, {&x}, &ICastLayer::setToType, type);
  }
  IQuantizeLayer* addQuantize(ITensor& x, ITensor& scale, DataType type = DataType::kINT8) {
    return add(LayerType::kQUANTIZE, {&x, &scale}, &IQuantizeLayer::setToType, type);
  }
  IDequantizeLayer* addDequantize(ITensor& x, ITensor& scale, DataType type = DataType::kFLOAT) {
    IDequantizeLayer* layer = add<IDequantizeLayer>(LayerType::kDEQUANTIZE, {&x, &scale});
    layer->setToType(type);
    return layer;
  }
  IDynamicQuantizeLayer* addDynamicQuantize(ITensor& x, int32_t axis, int32_t block, DataType type,
                                            DataType scale_type) {
    IDynamicQuantizeLayer* layer = quantize_dynamically(x, type, scale_type);
    layer->setAxis(axis);
    layer->setBlockSize(block);
    return layer;
  }
  IDynamicQuantizeLayer* addDynamicQuantizeV2(ITensor& x, const Dims& block, DataType type,
                                              DataType scale_type) {
    IDynamicQuantizeLayer* layer = quantize_dynamically(x, type, scale_type);
    layer->setBlockShape(block);
    return layer;
  }

  ISoftMaxLayer* addSoftMax(ITensor& x) { return add<ISoftMaxLayer>(LayerType::kSOFTMAX, {&x}); }
  INormalizationLayer* addNormalization(ITensor& x, ITensor& scale, ITensor& bias, uint32_t axes) {
    return add(LayerType::kNORMALIZATION, {&x, &scale, &bias}, &INormalizationLayer::setAxes, axes);
  }
  IReduceLayer* addReduce(ITensor& x, ReduceOperation operation, uint32_t axes, bool keeps_axes) {
    IReduceLayer* layer = add(LayerType::kREDUCE, {&x}, &IReduceLayer::setOperation, operation);
    layer->setReduceAxes(axes);
    layer->setKeepDimensions(keeps_axes);
    return layer;
  }
  ITopKLayer* addTopK(ITensor& x, TopKOperation operation, int32_t k, uint32_t axes,
                      DataType indices = DataType::kINT32) {
    ITopKLayer* layer = add<ITopKLayer>(LayerType::kTOPK, {&x}, 2);
    layer->setOperation(operation);
    layer->setK(k);
    layer->setIndicesType(indices);
    layer->setReduceAxes(axes);
    return layer;
  }
  INonZeroLayer* addNonZero(ITensor& x, DataType indices = DataType::kINT32) {
    return add(LayerType::kNON_ZERO, {&x}, &INonZeroLayer::setIndicesType, indices);
  }
  INormalizationLayer* addNormalizationV2(ITensor& x, ITensor& scale, ITensor& bias, uint32_t axes) {
    INormalizationLayer* layer = addNormalization(x, scale, bias, axes);
    layer->is_v2 = true;
    return layer;
  }
  IRaggedSoftMaxLayer* addRaggedSoftMax(ITensor& x, ITensor& lengths) {
    return add<IRaggedSoftMaxLayer>(LayerType::kRAGGED_SOFTMAX, {&x, &lengths});
  }
  ICumulativeLayer* addCumulative(ITensor& x, ITensor& axis, CumulativeOperation operation, bool is_exclusive,
                                  bool reverses) {
    ICumulativeLayer* layer =
        add(LayerType::kCUMULATIVE, {&x, &axis}, &ICumulativeLayer::setOperation, operation);
    layer->setExclusive(is_exclusive);
    layer->setReverse(reverses);
    return layer;
  }
  INMSLayer* addNMS(ITensor& boxes, ITensor& scores, ITensor& limit, DataType indices = DataType::kINT32) {
    INMSLayer* layer = add<INMSLayer>(LayerType::kNMS, {&boxes, &scores, &limit}, 2);
    layer->setIndicesType(indices);
    return layer;
  }

  IRNNv2Layer* addRNNv2(ITensor& x, int32_t layers, int32_t hidden_size, int32_t length,
                        RNNOperation operation) {
    IRNNv2Layer* layer = add<IRNNv2Layer>(LayerType::kRNN_V2, {&x}, operation == RNNOperation::kLSTM ? 3 : 2);
    layer->setLayerCount(layers);
    layer->setHiddenSize(hidden_size);
    layer->setMaxSeqLength(length);
    layer->setOperation(operation);
    return layer;
  }
  IAttention* addAttentionV2(ITensor& query, ITensor& key, ITensor& value, AttentionNormalizationOp operation,
                             CausalMaskKind causal) {
    IAttention* layer =
        add(LayerType::kATTENTION_OUTPUT, {&query, &key, &value}, &IAttention::setCausalKind, causal);
    layer->setNormalizationOperation(operation);
    return layer;
  }
  IAttention* addAttention(ITensor& query, ITensor& key, ITensor& value, AttentionNormalizationOp operation,
                           bool is_causal) {
    return addAttentionV2(query, key, value, operation, CausalMaskKind(is_causal));
  }
  IRotaryEmbeddingLayer* addRotaryEmbedding(ITensor& x, ITensor& cosines, ITensor& sines, bool is_interleaved,
                                            int32_t size) {
    IRotaryEmbeddingLayer* layer = add(LayerType::kROTARY_EMBEDDING, {&x, &cosines, &sines},
                                       &IRotaryEmbeddingLayer::setInterleaved, is_interleaved);
    layer->setRotaryEmbeddingDim(size);
    return layer;
  }
  IKVCacheUpdateLayer* addKVCacheUpdate(ITensor& cache, ITensor& update, ITensor& positions,
                                        KVCacheMode mode) {
    return add(LayerType::kKVCACHE_UPDATE, {&cache, &update, &positions}, &IKVCacheUpdateLayer::setCacheMode,
               mode);
  }
  IDistCollectiveLayer* addDistCollective(ITensor&, CollectiveOperation, ReduceOperation, int64_t, int64_t*,
                                          int64_t) noexcept {
    return refuse("layers that span several GPUs"), nullptr;
  }

  ILoop* addLoop() { return add_region<ILoop>("Loop"); }
  IIfConditional* addIfConditional() { return add_region<IIfConditional>("Conditional"); }
  IAssertionLayer* addAssertion(ITensor& condition, const char* message) {
    IAssertionLayer* layer = add<IAssertionLayer>(LayerType::kASSERTION, {&condition}, 0);
    layer->setMessage(message);
    return layer;
  }

  IConstantLayer* addConstant(const Dims& dims, Weights weights) {
    IConstantLayer* layer = add(LayerType::kCONSTANT, {}, &IConstantLayer::setDimensions, dims);
    layer->setWeights(weights);
    return layer;
  }
  IFillLayer* addFill(const Dims& dims, FillOperation operation, DataType type = DataType::kFLOAT) {
    IFillLayer* layer = add(LayerType::kFILL, {}, &IFillLayer::setDimensions, dims);
    layer->setOperation(operation);
    layer->setToType(type);
    return layer;
  }
  IShapeLayer* addShape(ITensor& x) { return add<IShapeLayer>(LayerType::kSHAPE, {&x}); }
  IShuffleLayer* addShuffle(ITensor& x) { return add<IShuffleLayer>(LayerType::kSHUFFLE, {&x}); }
  ISqueezeLayer* addSqueeze(ITensor& x, ITensor& axes) {
    return add<ISqueezeLayer>(LayerType::kSQUEEZE, {&x, &axes});
  }
  IUnsqueezeLayer* addUnsqueeze(ITensor& x, ITensor& axes) {
    return add<IUnsqueezeLayer>(LayerType::kUNSQUEEZE, {&x, &axes});
  }
  IConcatenationLayer* addConcatenation(ITensor* const* inputs, int32_t count) {
    return add<IConcatenationLayer>(LayerType::kCONCATENATION, listed(inputs, count));
  }
  ISliceLayer* addSlice(ITensor& x, const Dims& start, const Dims& size, const Dims& stride) {
    ISliceLayer* layer = add(LayerType::kSLICE, {&x}, &ISliceLayer::setStart, start);
    layer->setSize(size);
    layer->setStride(stride);
    return layer;
  }
  IGatherLayer* addGather(ITensor& x, ITensor& indices, int32_t axis) {
    return add(LayerType::kGATHER, {&x, &indices}, &IGatherLayer::setGatherAxis, axis);
  }
  IGatherLayer* addGatherV2(ITensor& x, ITensor& indices, GatherMode mode) {
    return add(LayerType::kGATHER, {&x, &indices}, &IGatherLayer::setMode, mode);
  }
  IScatterLayer* addScatter(ITensor& x, ITensor& indices, ITensor& updates, ScatterMode mode) {
    return add(LayerType::kSCATTER, {&x, &indices, &updates}, &IScatterLayer::setMode, mode);
  }
  IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth, int32_t axis) {
    return add(LayerType::kONE_HOT, {&indices, &values, &depth}, &IOneHotLayer::setAxis, axis);
  }
  IReverseSequenceLayer* addReverseSequence(ITensor& x, ITensor& lengths) {
    return add<IReverseSequenceLayer>(LayerType::kREVERSE_SEQUENCE, {&x, &lengths});
  }

  virtual IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t count, IPluginV2& plugin) noexcept = 0;
  virtual IPluginV3Layer* addPluginV3(ITensor* const* inputs, int32_t count, ITensor* const* shape_inputs,
                                      int32_t shape_count, IPluginV3& plugin) noexcept = 0;

 protected:
  using Graph::add;
  static Tensors listed(ITensor* const* inputs, int32_t count) {
    return inputs && count > 0 ? Tensors(inputs, inputs + count) : Tensors();
  }

  Tensors inputs_, outputs_;
  std::vector<ILayer*> layers_;

 private:
  template <class Layer, class Setter, class Value>
  Layer* add(LayerType type, const Tensors& inputs, Setter Layer::*set, const Value& value) {
    Layer* layer = add<Layer>(type, inputs);
    (layer->*set)(value);
    return layer;
  }
  template <class Kind>
  Kind* add_region(const std::string& kind) {
    Kind* region = new Kind(*this, "(Unnamed " + kind + "* " + std::to_string(regions_.size()) + ")");
    regions_.emplace_back(region);
    return region;
  }
  IDynamicQuantizeLayer* quantize_dynamically(ITensor& x, DataType type, DataType scale_type) {
    IDynamicQuantizeLayer* layer = add<IDynamicQuantizeLayer>(LayerType::kDYNAMIC_QUANTIZE, {&x}, 2);
    layer->setToType(type);
    layer->setScaleType(scale_type);
    return layer;
  }
  template <class Layer>
  Layer* windowed(LayerType type, ITensor& x, int32_t axes) {
    Layer* layer = add<Layer>(type, {&x});
    layer->setStrideNd(kiln::tensorrt::filled_dims(axes, 1));
    layer->setPaddingNd(kiln::tensorrt::filled_dims(axes, 0));
    return layer;
  }
  template <class Layer>
  Layer* weighted(LayerType type, ITensor& x, Extent maps, const Dims& size, Weights kernel, Weights bias) {
    Layer* layer = windowed<Layer>(type, x, size.nbDims);
    layer->setDilationNd(kiln::tensorrt::filled_dims(size.nbDims, 1));
    layer->setNbOutputMaps(maps);
    layer->setKernelSizeNd(size);
    layer->setKernelWeights(kernel);
    layer->setBiasWeights(bias);
    return layer;
  }

  std::vector<std::unique_ptr<kiln::tensorrt::Region>> regions_;
  std::string name_ = "Unnamed Network 0";
};

}  // namespace nvinfer1
