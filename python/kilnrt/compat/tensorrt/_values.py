"""TensorRT's small value types, and what its objects have in common."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..._errors import UnsupportedError
from ..._types import Content
from ._enums import DataType

Self = TypeVar("Self")


class MissingFeature(UnsupportedError, AttributeError):
    """An AttributeError too, since scripts probe for a release's features with hasattr."""

    @staticmethod
    def of(name: str) -> MissingFeature:
        return MissingFeature(
            f"Kiln's TensorRT interface has no {name}. Kiln's docs/python.md lists what it has."
        )


class Scoped:
    """Scripts for TensorRT 7 open everything in a `with`, and some go on using it afterwards."""

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class Object(Scoped):
    """It has only the public attributes that its class declares, so no setting is ignored unseen."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise MissingFeature.of(f"{type(self).__name__}.{name}")

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            raise MissingFeature.of(f"{type(self).__name__}.{name}")
        super().__setattr__(name, value)


class Dims(list[int]):
    """A shape, which equals a tuple of its sizes too."""

    MAX_DIMS = 8

    def __init__(self, *sizes: Any) -> None:
        is_sequence = len(sizes) == 1 and isinstance(sizes[0], Iterable)
        super().__init__(map(operator.index, sizes[0] if is_sequence else sizes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        return repr(tuple(self))


class IHostMemory(bytes, Scoped):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)


class Weights:
    def __init__(self, a: Any = DataType.FLOAT) -> None:
        self._array = np.empty(0, a._numpy()) if isinstance(a, DataType) else np.asarray(a)
        self.dtype, self.size, self.nbytes = (
            DataType._of(self._array.dtype),
            self._array.size,
            self._array.nbytes,
        )

    def __len__(self) -> int:
        return self.size

    def numpy(self) -> Any:
        return self._array.reshape(-1)


def nptype(trt_type: DataType) -> type[Any]:
    return DataType(trt_type)._numpy().type


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


def as_content(buffer: Any) -> Content:
    """Takes anything with the buffer protocol."""
    return buffer if isinstance(buffer, Content) else memoryview(buffer)
