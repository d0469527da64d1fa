"""Hands a decoder its next inputs while it still runs, so that a GPU never waits for the host."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper

from .._build import build
from .._engine import Engine
from .._types import ShapeRange
from . import _names

CHOSEN = "chosen"  # This input takes the sampler's tokens.


class Staging:
    """Writing to an engine waits for its last run, so the inputs go through a small engine that copies them.

    Its outputs have the decoder's inputs' names after `prefix`, and take effect in the order of the stream.
    """

    prefix = "next_"

    def __init__(self, decoder: Engine, max_batch: int, max_length: int, options: Mapping[str, Any]) -> None:
        self._decoder, self._options = decoder, options
        self._ranges = {
            "batch": (1, max_batch, max_batch),
            "total": (1, max_length, max_length),
            1: (1, 1, 1),
        }

    @functools.cached_property
    def engine(self) -> Engine:
        axes_of: dict[str, tuple[str | int, ...]] = {
            **dict.fromkeys(_names.MASKS, ("batch", "total")),
            _names.POSITIONS: ("batch", 1),
            _names.CACHE_POSITIONS: (1,),
        }
        inputs = [helper.make_tensor_value_info(CHOSEN, onnx.TensorProto.INT64, ["batch"])]
        shapes = {CHOSEN: self._shape_range(("batch",))}
        # A row whose logits were not finite has a negative token, and the run that reads it is discarded.
        nodes = [
            helper.make_node("Constant", [], ["axes"], value_ints=[1]),
            helper.make_node("Unsqueeze", [CHOSEN, "axes"], ["column"]),
            helper.make_node("Abs", ["column"], ["tokens"]),
        ]
        outputs = []
        for info in self._decoder.inputs:
            kind, result = helper.np_dtype_to_tensor_dtype(info.dtype), self.prefix + info.name
            if info.name in axes_of:
                inputs.append(helper.make_tensor_value_info(info.name, kind, axes_of[info.name]))
                shapes[info.name] = self._shape_range(axes_of[info.name])
            elif info.name not in _names.TOKENS:
                continue
            source = info.name if info.name in axes_of else "tokens"
            nodes.append(helper.make_node("Cast", [source], [result], to=kind))
            outputs.append(helper.make_tensor_value_info(result, kind, None))
        graph = helper.make_graph(nodes, "staging", inputs, outputs)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
        return build(model.SerializeToString(), profiles=[shapes], **self._options)

    def _shape_range(self, axes: tuple[str | int, ...]) -> ShapeRange:
        return ShapeRange(*zip(*(self._ranges[axis] for axis in axes), strict=True))
