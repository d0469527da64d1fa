"""The module that python/native makes. The C headers in include/kiln give the contracts."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

class DType(enum.Enum):
    float32 = 0
    float16 = 1
    bfloat16 = 2
    float64 = 3
    int8 = 4
    uint8 = 5
    int16 = 6
    uint16 = 7
    int32 = 8
    uint32 = 9
    int64 = 10
    uint64 = 11
    bool = 12

class Layout(enum.Enum):
    linear = 0
    chw2 = 1
    chw4 = 2
    chw16 = 3
    chw32 = 4
    hwc = 5
    hwc8 = 6
    hwc16 = 7
    cdhw32 = 8
    dhwc = 9
    dhwc8 = 10

class Precision(enum.Enum):
    fp32 = 0
    tf32 = 1
    fp16 = 2
    bf16 = 3
    int8 = 4
    fp8 = 5
    best = 6

class CalibrationMethod(enum.Enum):
    auto = 0
    entropy = 1
    minmax = 2
    percentile = 3
    mse = 4

class ShapeRange:
    min: list[int]
    typical: list[int]
    max: list[int]
    def __init__(self, min: Sequence[int], typical: Sequence[int], max: Sequence[int], /) -> None: ...

class TensorInfo:
    name: str
    dtype: DType
    shapes: ShapeRange
    layout: Layout
    scale: float

class DeclaredTensor:
    name: str
    dtype: DType
    shape: list[int] | None

class StepProfile:
    operation: str
    layers: list[str]
    tactic: str
    precision: str
    microseconds: float

class Array:
    def __init__(self, dtype: DType, shape: Sequence[int], address: int, /) -> None: ...

class Tensor:
    address: int
    nbytes: int
    shape: list[int]
    dtype_name: str
    is_dense: bool
    def __init__(self, capsule: object, /) -> None: ...

class EngineInfo:
    device: str
    architecture: str
    device_name: str
    processors: int
    arena_bytes: int
    portable: bool
    implicit_batch: bool

class StateAxes:
    row: int
    length: int

class Engine:
    @staticmethod
    def load(path: str, /) -> Engine: ...
    @staticmethod
    def from_bytes(content: NDArray[Any], /) -> Engine: ...
    def save(self, path: str, /) -> None: ...
    def to_bytes(self) -> bytes: ...
    def allow_random_weights(self) -> None: ...
    def find_input(self, name: str, /) -> int: ...
    def info(self) -> EngineInfo: ...
    def step_count(self) -> int: ...
    def describe(self) -> str: ...
    def inputs(self) -> list[TensorInfo]: ...
    def outputs(self) -> list[TensorInfo]: ...
    def states(self) -> list[TensorInfo]: ...
    def state_axes(self, state: int, /) -> StateAxes: ...
    def profile_count(self) -> int: ...
    def profile_shapes(self, profile: int, input: int, /) -> ShapeRange: ...
    def adapt(self, options: BuildOptions, /) -> Engine: ...
    def list_weights(self) -> list[DeclaredTensor]: ...
    def refit(self, options: RefitOptions, /) -> Engine: ...

class Extents:
    def __init__(self, shapes: Sequence[Sequence[int]], sizes: Sequence[int], alignment: int, /) -> None: ...

class Context:
    def __init__(self, engine: Engine, device: str, threads: int, growth_limit: int, /) -> None: ...
    def abandon(self) -> None:
        """Leaks the context, whose state may be too inconsistent to free."""
    def set_profile(self, profile: int, /) -> None: ...
    def set_seed(self, seed: int, /) -> None: ...
    def set_input_shape(self, input: int, shape: Sequence[int], /) -> None: ...
    def output_shape(self, output: int, /) -> list[int]: ...
    def output_address(self, output: int, /) -> int: ...
    def bind_input(self, input: int, address: int, capacity: int, /) -> None: ...
    def bind_output(self, output: int, address: int, capacity: int, /) -> None: ...
    def write_input(self, input: int, address: int, size: int, /) -> None: ...
    def read_output(self, output: int, address: int, size: int, /) -> None: ...
    def enqueue(self, stream: int, /) -> None: ...
    def launch(self, extents: Extents, addresses: Sequence[int], stream: int, /) -> bool: ...
    def synchronize(self) -> None: ...
    def reset_state(self, row: int, /) -> None: ...
    def truncate_state(self, length: int, row: int, /) -> None: ...
    def state_shape(self, state: int, /) -> list[int]: ...
    def read_state(self, state: int, address: int, size: int, row: int, /) -> None: ...
    def write_state(self, state: int, shape: Sequence[int], address: int, size: int, row: int, /) -> None: ...
    def time(self, samples: int, /) -> list[float]: ...
    def profile(self, samples: int, /) -> list[StepProfile]: ...

class InputShapes:
    def __init__(self, name: str, shapes: ShapeRange, /) -> None: ...

class InputValues:
    def __init__(self, name: str, min: Array, typical: Array, max: Array, /) -> None: ...

class DimRange:
    def __init__(self, name: str, min: int, typical: int, max: int, /) -> None: ...

class ImportOptions:
    dims: list[DimRange]
    inputs: list[InputShapes]
    profiles: list[list[InputShapes]]
    values: list[InputValues]
    weights: str
    mean: str
    random_weights: bool
    uff_nchw: bool
    def set_log(self, log: Callable[[int, str], object], /) -> None: ...

class LayerPrecision:
    def __init__(self, pattern: str, precision: Precision, /) -> None: ...

class StatePair:
    def __init__(self, input: str, output: str, /) -> None: ...

class TensorFormat:
    def __init__(self, name: str, dtype: DType | None, layout: Layout, scale: float, /) -> None: ...

class BuildOptions:
    device: str
    target: str | None
    threads: int
    precision: Precision
    weight_precision: str
    prune_weights: bool
    layer_precisions: list[LayerPrecision]
    states: list[StatePair]
    max_error: float
    input_formats: list[TensorFormat]
    output_formats: list[TensorFormat]
    calibration_method: CalibrationMethod
    calibration_cache: str
    save_calibration_cache: str
    workspace_limit: int | None
    tactics: str
    skip_padding: bool
    refittable: bool
    portable: bool
    cache_engine: bool
    cache_folder: str | None
    timing_cache: str
    def set_log(self, log: Callable[[int, str], object], /) -> None: ...
    def set_calibration_cache(self, content: NDArray[Any], /) -> None: ...
    def set_on_calibration_cache(self, receive: Callable[[bytes], object], /) -> None: ...
    def set_timing_cache(self, content: NDArray[Any], receive: Callable[[bytes], object], /) -> None: ...
    def set_progress(self, progress: Callable[[str, int, int], object], /) -> None: ...
    def set_samples(self, sample: Callable[[int, TensorInfo], Array], count: int, /) -> None: ...

class NamedArray:
    def __init__(self, name: str, array: Array, /) -> None: ...

class RefitOptions:
    arrays: list[NamedArray]
    model: str
    weights: str
    cache_folder: str | None
    def set_model(self, content: NDArray[Any], /) -> None: ...
    def set_log(self, log: Callable[[int, str], object], /) -> None: ...

class Network:
    @staticmethod
    def from_file(path: str, options: ImportOptions, /) -> Network: ...
    @staticmethod
    def from_bytes(content: NDArray[Any], folder: str, options: ImportOptions, /) -> Network: ...
    def inputs(self) -> list[DeclaredTensor]: ...
    def fixed_inputs(self) -> list[str]: ...
    def build(self, options: BuildOptions, /) -> Engine: ...

def version() -> str: ...
def load_plugin(path: str, /) -> None: ...
def looks_like_engine(head: NDArray[Any], /) -> bool: ...
def buffer_addresses(arrays: list[Any], first_output: int, /) -> list[int] | None: ...
def stored_shape(layout: Layout, shape: Sequence[int], /) -> list[int]: ...
def list_side_files(content: NDArray[Any], folder: str, /) -> list[str]: ...
