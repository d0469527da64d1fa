"""Runs one of a generator's engines, and keeps its inputs and outputs on the device between runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _arrays
from .._context import Context
from .._engine import Engine
from .._types import Array, Shape

# This is CUDA's handle for the default stream. Waiting for a run on a named stream, unlike on the null one,
# does not wait for the work that was enqueued after it.
_LEGACY_STREAM = 1


class DeviceTensor(NamedTuple):
    """Points to a stage's output, until that stage runs again."""

    address: int
    shape: Shape
    nbytes: int


class Stage:
    """All stages use the default stream, so their runs are in order."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.context = engine, Context(engine)
        self._native = self.context._native
        self._inputs = {info.name: index for index, info in enumerate(engine.inputs)}
        self._outputs = {info.name: index for index, info in enumerate(engine.outputs)}

    def write(self, values: Mapping[str, Any]) -> None:
        """Sets those of the values that the engine takes as inputs. They hold until they are set again."""
        for name, value in values.items():
            if (index := self._inputs.get(name)) is None:
                continue
            if isinstance(value, DeviceTensor):
                self._native.set_input_shape(index, value.shape)
                self._native.bind_input(index, value.address, value.nbytes)
            else:
                array = _arrays.to_input(value, self.engine.inputs[index])
                self._native.set_input_shape(index, array.shape)
                self._native.write_input(index, array.ctypes.data, array.nbytes)

    def run(self, values: Mapping[str, Any]) -> None:
        self.write(values)
        self._native.enqueue(_LEGACY_STREAM)

    def on_device(self, name: str) -> DeviceTensor:
        index = self._outputs[name]
        shape = tuple(self._native.output_shape(index))
        nbytes = math.prod(shape) * self.engine.outputs[index].dtype.itemsize
        return DeviceTensor(self._native.output_address(index), shape, nbytes)

    def read(self, name: str) -> Array:
        index = self._outputs[name]
        array = np.empty(self._native.output_shape(index), self.engine.outputs[index].dtype)
        self._native.read_output(index, array.ctypes.data, array.nbytes)
        return array
