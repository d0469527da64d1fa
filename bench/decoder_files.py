"""Writes Llama decoders with random weights, as onnxruntime-genai lays them out, without needing PyTorch."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

POSITIONS = 4096
INT4_BLOCK = 128
POOL_SIZE = 10_000_019  # Each matrix repeats a stretch of one random pool, since drawing billions is slow.
MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    hidden_width: int
    heads: int
    key_heads: int
    vocabulary: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    def matrix_elements(self) -> int:
        """Counts the weights that a token multiplies by, which leaves out the embedding table."""
        attention = 2 * self.width * self.head_size * (self.heads + self.key_heads)
        return self.layers * (attention + 3 * self.width * self.hidden_width) + self.width * self.vocabulary

    def cache_elements(self, tokens: int) -> int:
        return 2 * self.layers * self.key_heads * self.head_size * tokens


SIZES = {
    "smollm2-135m": Sizes(30, 576, 1536, 9, 3, 49152),
    "llama-1b": Sizes(16, 2048, 8192, 32, 8, 128256),
    "llama-8b": Sizes(32, 4096, 14336, 32, 8, 128256),
}


class Writer:
    def __init__(self, sizes: Sizes, is_int4: bool, data: BinaryIO) -> None:
        self.sizes, self.is_int4, self.data = sizes, is_int4, data
        self.graph = helper.make_graph([], "decoder", [], [])
        self.random = np.random.default_rng(0)
        self.normal = self.random.standard_normal(POOL_SIZE, np.float32)
        self.nibbles = self.random.integers(1, 16, (2, POOL_SIZE), np.uint8).T @ np.array([1, 16], np.uint8)

    def node(self, op: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        names = [f"{op}{len(self.graph.node)}.{i}" for i in range(outputs)]
        self.graph.node.append(helper.make_node(op, inputs, names, names[0], **attributes))
        return names[0]

    def constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, pool: NDArray[Any], *shape: int) -> str:
        array = np.resize(np.roll(pool, self.random.integers(pool.size)), shape)
        tensor = self.graph.initializer.add(
            name=f"weights{len(self.graph.initializer)}",
            dims=shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(array.data)
        return str(tensor.name)

    def floats(self, scale: float, *shape: int) -> str:
        return self.weights((scale * self.normal[: np.prod(shape)]).astype(np.float16), *shape)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        if not self.is_int4:
            return self.node("MatMul", x, self.floats(inputs**-0.5, inputs, outputs))
        blocks = inputs // INT4_BLOCK
        packed = self.weights(self.nibbles, outputs, blocks, INT4_BLOCK // 2)
        scales = self.weights(
            np.array([0.2, 0.25, 0.3], np.float16).repeat(999) * inputs**-0.5, outputs * blocks
        )
        attributes = {"K": inputs, "N": outputs, "bits": 4, "block_size": INT4_BLOCK}
        return self.node("MatMulNBits", x, packed, scales, domain=MICROSOFT, **attributes)

    def normalize(self, x: str) -> str:
        scale = self.constant((1 + 0.1 * self.random.standard_normal(self.sizes.width)).astype(np.float16))
        return self.node("SimplifiedLayerNormalization", x, scale, epsilon=1e-5, axis=-1, stash_type=1)

    def attention(self, x: str, layer: int, shared: list[str]) -> str:
        sizes = self.sizes
        packed = self.linear(x, sizes.width, (sizes.heads + 2 * sizes.key_heads) * sizes.head_size)
        pasts, presents = ([f"{stem}.{layer}.{part}" for part in ("key", "value")] for stem in _CACHES)
        for tensors, names, length in (self.graph.input, pasts, "past"), (self.graph.output, presents, "all"):
            shape: list[str | int] = ["batch", sizes.key_heads, length, sizes.head_size]
            tensors.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape) for name in names)
        heads = {"num_heads": sizes.heads, "kv_num_heads": sizes.key_heads, "do_rotary": 1}
        result = self.node("GroupQueryAttention", packed, "", "", *pasts, *shared, domain=MICROSOFT, **heads)
        self.graph.node[-1].output.extend(presents)
        return self.linear(result, sizes.width, sizes.width)

    def feed_forward(self, x: str) -> str:
        width, hidden = self.sizes.width, self.sizes.hidden_width
        gate = self.linear(x, width, hidden)
        gate = self.node("Mul", gate, self.node("Sigmoid", gate))
        return self.linear(self.node("Mul", gate, self.linear(x, width, hidden)), hidden, width)

    def decoder(self) -> None:
        sizes = self.sizes
        for name, length in ("input_ids", "tokens"), ("attention_mask", "all"):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length]))
        one = self.constant(np.array([1]))
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self.node("Gather", self.node("Shape", "attention_mask"), self.constant(np.array(1)))
        angles = np.arange(POSITIONS)[:, None] * 1e5 ** -np.arange(0, 1, 2 / sizes.head_size)
        shared = [self.node("Cast", length, to=TensorProto.INT32) for length in (last, total)]
        shared += [self.constant(table(angles).astype(np.float16)) for table in (np.cos, np.sin)]
        x = self.node("Gather", self.floats(1, sizes.vocabulary, sizes.width), "input_ids")
        for layer in range(sizes.layers):
            x = self.node("Add", x, self.attention(self.normalize(x), layer, shared))
            x = self.node("Add", x, self.feed_forward(self.normalize(x)))
        self.linear(self.normalize(x), sizes.width, sizes.vocabulary)
        self.graph.node[-1].output[0] = "logits"
        self.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT16, None))


_CACHES = ("past_key_values", "present")


def write_decoder(sizes: Sizes, is_int4: bool, folder: Path) -> Path:
    """The floats are FP16. With `is_int4`, the products are MatMulNBits."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "model.data").open("wb") as data:
        writer = Writer(sizes, is_int4, data)
        writer.decoder()
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
    onnx.save(helper.make_model(writer.graph, opset_imports=opsets, ir_version=8), folder / "model.onnx")
    return folder / "model.onnx"
