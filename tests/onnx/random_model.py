"""Grows a random ONNX model, node by node, of those that ONNX Runtime accepts."""

import random
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from random_nodes import DRAWS

MOST_ELEMENTS = 20_000


@dataclass
class Value:
    name: str
    shape: tuple

    @property
    def ndim(self):
        return len(self.shape)


def onnx_runtime_outputs(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, inputs)


class RandomModel:
    """A seed gives the same model everywhere. Its functions are continuous, so results can be compared."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(9, 10, 11, 11, 12, 13, 13, 14, 16, 17, 17, 18, 19, 20, 21)
        self.nodes, self.constants = [], []
        shape = tuple(self.pick(1, 2, 3, 4, 4, 5, 6, 8, 9, 16) for _ in range(self.pick(2, 3, 3, 4, 4, 4, 5)))
        self.values = [Value("x", shape if np.prod(shape) <= MOST_ELEMENTS else shape[:3])]
        self.x = self.floats(*self.values[0].shape)
        self.dynamic_axes = self.some(range(self.x.ndim)) if self.chance(0.4) else []
        wanted = 2 + self.below(7)
        for _ in range(10 * wanted):
            if len(self.values) < wanted:
                self.try_to_grow()
        results = [value for value in self.values[1:-1] if self.chance(0.2)]
        self.model = self.model_of([value.name for value in [*results, self.values[-1]]])

    def try_to_grow(self):
        sizes = len(self.nodes), len(self.constants)
        try:
            name = self.pick(*DRAWS)(self, self.values[-1] if self.chance(0.8) else self.pick(*self.values))
            model = self.model_of([name])
            onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            [result] = onnx_runtime_outputs(model, {"x": self.x})
            if 0 < result.size <= MOST_ELEMENTS and result.ndim <= 6 and np.abs(result).max() < 100:
                return self.values.append(Value(name, result.shape))
        except Exception:  # Each kind of invalid node raises its own.
            pass
        del self.nodes[sizes[0] :], self.constants[sizes[1] :]

    def model_of(self, outputs):
        shape = [f"d{axis}" if axis in self.dynamic_axes else size for axis, size in enumerate(self.x.shape)]
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)]
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", inputs, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def node(self, op, *operands, outputs=1, chosen=0, **attributes):
        """An operand is a value, its name, None, an array or a list of int64."""
        inputs = [self.name_of(operand) for operand in operands]
        while not inputs[-1]:
            inputs.pop()
        names = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[chosen]

    def name_of(self, operand):
        if operand is None or isinstance(operand, str | Value):
            return getattr(operand, "name", operand or "")
        array = np.int64(operand) if isinstance(operand, list) else np.asarray(operand)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def maybe(self, value, probability=0.5):
        return value if self.chance(probability) else None

    def below(self, bound):
        return self.random.randrange(bound)

    def some(self, items):
        return self.random.sample(list(items), 1 + self.below(min(len(items), 3)))

    def axis(self, x):
        return self.below(x.ndim) - x.ndim * (self.opset >= 11 and self.chance(0.5))

    def axes(self, x):
        return [axis - x.ndim * (self.opset >= 11 and self.chance(0.3)) for axis in self.some(range(x.ndim))]

    def floats(self, *shape):
        return np.asarray(self.numbers.normal(size=shape), np.float32)

    def weights(self, *shape):
        return self.floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)

    def broadcast_shape(self, x):
        return [size if self.chance(0.5) else 1 for size in x.shape][self.below(x.ndim + 1) :]

    def twin(self, x):
        return self.pick(*(value for value in self.values if value.shape == x.shape))

    def partner(self, x):
        return self.twin(x) if self.chance(0.4) else self.floats(*self.broadcast_shape(x))
