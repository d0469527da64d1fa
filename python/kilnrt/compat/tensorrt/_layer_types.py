"""The type of layer that TensorRT makes of each ONNX operator, by which scripts choose precisions."""

from ._enums import LayerType

_OPERATORS = {
    LayerType.ACTIVATION: "Celu Clip Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid "
    "Softplus Softsign Tanh ThresholdedRelu",
    LayerType.CAST: "Cast CastLike",
    LayerType.CONCATENATION: "Concat",
    LayerType.CONDITIONAL_OUTPUT: "If",
    LayerType.CONSTANT: "Constant",
    LayerType.CONVOLUTION: "Conv",
    LayerType.DECONVOLUTION: "ConvTranspose",
    LayerType.DEQUANTIZE: "DequantizeLinear",
    LayerType.EINSUM: "Einsum",
    LayerType.ELEMENTWISE: "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul "
    "Or Pow Sub Sum Xor",
    LayerType.FILL: "ConstantOfShape Range",
    LayerType.GATHER: "Gather GatherElements GatherND",
    LayerType.GRID_SAMPLE: "GridSample",
    LayerType.IDENTITY: "Dropout Identity",
    LayerType.LOOP_OUTPUT: "GRU LSTM Loop RNN Scan",
    LayerType.LRN: "LRN",
    LayerType.MATRIX_MULTIPLY: "Gemm MatMul",
    LayerType.NMS: "NonMaxSuppression",
    LayerType.NON_ZERO: "NonZero",
    LayerType.NORMALIZATION: "GroupNormalization InstanceNormalization LayerNormalization RMSNormalization",
    LayerType.ONE_HOT: "OneHot",
    LayerType.PARAMETRIC_RELU: "PRelu",
    LayerType.POOLING: "AveragePool LpPool MaxPool",
    LayerType.QUANTIZE: "QuantizeLinear",
    LayerType.REDUCE: "GlobalAveragePool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
    "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
    LayerType.RESIZE: "Resize Upsample",
    LayerType.SCALE: "BatchNormalization",
    LayerType.SCATTER: "Scatter ScatterElements ScatterND",
    LayerType.SELECT: "Where",
    LayerType.SHAPE: "Shape Size",
    LayerType.SHUFFLE: "DepthToSpace Flatten Reshape SpaceToDepth Squeeze Transpose Unsqueeze",
    LayerType.SLICE: "Expand Pad Slice Split Tile",
    LayerType.SOFTMAX: "LogSoftmax Softmax",
    LayerType.TOPK: "ArgMax ArgMin TopK",
    LayerType.UNARY: "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Log Neg "
    "Not Reciprocal Round Sign Sin Sinh Sqrt Tan",
}
_TYPES = {operator: kind for kind, operators in _OPERATORS.items() for operator in operators.split()}


def layer_type(operator: str) -> LayerType:
    return _TYPES.get(operator, LayerType.PLUGIN_V2)
