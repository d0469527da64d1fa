"""Builds an engine from a model."""

from __future__ import annotations

import contextlib
import operator
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from . import _arrays, _callbacks, _native
from ._engine import Engine
from ._errors import ArgumentError, Error, with_keywords
from ._plugins import load_plugins
from ._progress import progress_bar
from ._samples import Samples, each_sample
from ._types import Content, Format, Path, choose, native_dtype, to_range
from .pytorch._recognize import is_pytorch_model
from .pytorch._requirements import require_pytorch

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8", "best"]
WeightPrecision = Literal["int8", "fp8", "int4"]
CalibrationMethod = Literal["auto", "entropy", "minmax", "percentile", "mse"]
ShapeOrRange = Sequence[int] | Sequence[Sequence[int]]
Shapes = Mapping[str, ShapeOrRange] | ShapeOrRange


def build(
    model: Any,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    shapes: Shapes | None = None,
    dims: Mapping[str, int | Sequence[int]] | None = None,
    profiles: Iterable[Shapes] = (),
    values: Mapping[str, Any] | None = None,
    state: str | Mapping[str, str] | Iterable[str] | None = None,
    weights: Path | None = None,
    random_weights: bool = False,
    mean: Path | None = None,
    uff_nchw: bool = False,
    model_folder: Path | None = None,
    plugins: Iterable[Path] = (),
    device: str = "auto",
    target: str | None = None,
    threads: int = 0,
    precision: Precision | None = None,
    weight_precision: WeightPrecision | None = None,
    prune_weights: bool = False,
    layer_precisions: Mapping[str, Precision] | None = None,
    max_error: float | None = None,
    input_formats: Format | Mapping[str, Format] | None = None,
    output_formats: Format | Mapping[str, Format] | None = None,
    calibration: Iterable[Any] | None = None,
    calibration_method: CalibrationMethod = "auto",
    calibration_cache: Path | Content | None = None,
    save_calibration_cache: Path | bytearray | None = None,
    workspace: int | None = None,
    tactics: str | Iterable[str] = (),
    skip_padding: bool = False,
    refittable: bool = False,
    portable: bool = False,
    cache_engine: bool = False,
    cache_folder: Path | None = None,
    timing_cache: Path | bytearray | None = None,
    log: _callbacks.Log | None = None,
    progress: _callbacks.Progress | None = None,
) -> Engine:
    """Tunes a model into an engine.

    The model is an ONNX, Caffe, Darknet, UFF or .pt2 file, given as a path or as its content. It may also be
    a PyTorch `ExportedProgram`, or a module with its `example_inputs`, as docs/pytorch.md describes.

    The options mean what the flags of `kiln build` do; docs/python.md lists them. Other threads run
    meanwhile. Ctrl-C stops the build, as does an exception from `calibration`, `log` or `progress`.
    """
    if is_pytorch_model(model):
        arguments = dict(locals())
        require_pytorch()
        from .pytorch._export import build_exported

        return build_exported(**arguments)
    if example_inputs is not None or dynamic_shapes is not None:
        raise ArgumentError("`example_inputs` and `dynamic_shapes` are for PyTorch modules. Use `shapes`.")

    reading = _native.ImportOptions()
    reading.inputs = to_input_shapes(shapes)
    reading.dims = [_to_dim_range(name, sizes) for name, sizes in (dims or {}).items()]
    reading.profiles = [*map(to_input_shapes, profiles)]
    reading.values = [_to_input_values(name, given) for name, given in (values or {}).items()]
    reading.weights, reading.mean = os.fspath(weights or ""), os.fspath(mean or "")
    reading.random_weights, reading.uff_nchw = bool(random_weights), bool(uff_nchw)
    reading.set_log(_callbacks.by_severity(log))

    options = _callbacks.build_options(log, progress)
    options.device, options.target, options.threads = str(device), target, threads
    options.precision = _to_precision("fp32" if precision is None else precision)
    options.weight_precision = "" if weight_precision is None else str(weight_precision)
    if prune_weights:
        options.prune_weights = True
    options.layer_precisions = [
        _native.LayerPrecision(pattern, _to_precision(name))
        for pattern, name in (layer_precisions or {}).items()
    ]
    options.states = _to_state_pairs(state or ())
    options.max_error = max_error or 0.0
    options.input_formats, options.output_formats = _to_formats(input_formats), _to_formats(output_formats)
    methods = _native.CalibrationMethod.__members__
    options.calibration_method = choose(methods, calibration_method, "The calibration method")
    _set_caches(options, calibration_cache, save_calibration_cache, timing_cache)
    options.workspace_limit = workspace
    options.tactics = tactics if isinstance(tactics, str) else ",".join(tactics)
    if skip_padding:
        options.skip_padding = True
    options.refittable, options.portable = bool(refittable), bool(portable)
    options.cache_engine = bool(cache_engine)
    options.cache_folder = None if cache_folder is None else os.fspath(cache_folder)

    load_plugins(plugins)
    try:
        network = import_network(model, model_folder, reading)
    except Error as error:
        raise type(error)(with_keywords(str(error))) from None
    with contextlib.ExitStack() as stack:
        if calibration is not None:
            samples = Samples(
                _refusing({*network.fixed_inputs()}, each_sample(calibration)),
                [tensor.name for tensor in network.inputs()],
                stack.enter_context(tempfile.TemporaryFile()),
            )
            options.set_samples(samples.read, len(samples))
        if progress is None and (bar := stack.enter_context(progress_bar())):
            options.set_progress(bar)
        return Engine(network.build(options), str(device), threads)


def import_network(
    model: Path | Content, folder: Path | None, options: _native.ImportOptions
) -> _native.Network:
    if isinstance(model, Content):
        return _native.Network.from_bytes(_arrays.to_buffer(model), os.fspath(folder or ""), options)
    if not isinstance(model, str | os.PathLike):
        raise ArgumentError(
            f"A model must be a path or bytes, a PyTorch module or an ExportedProgram, not "
            f"{type(model).__name__}. Turn an onnx.ModelProto into bytes with its SerializeToString."
        )
    return _native.Network.from_file(os.fspath(model), options)


def _set_caches(
    options: _native.BuildOptions,
    calibration: Path | Content | None,
    saved: Path | bytearray | None,
    timings: Path | bytearray | None,
) -> None:
    if isinstance(calibration, Content):
        options.set_calibration_cache(_arrays.to_buffer(calibration))
    else:
        options.calibration_cache = os.fspath(calibration or "")
    if isinstance(saved, bytearray):
        options.set_on_calibration_cache(partial(saved.__setitem__, slice(None)))
    else:
        options.save_calibration_cache = _to_output_path(saved, "save_calibration_cache")
    if isinstance(timings, bytearray):
        options.set_timing_cache(_arrays.to_buffer(timings), partial(timings.__setitem__, slice(None)))
    else:
        options.timing_cache = _to_output_path(timings, "timing_cache")


def _to_output_path(given: object, name: str) -> str:
    if given is None or isinstance(given, str | os.PathLike):
        return os.fspath(given or "")
    raise ArgumentError(
        f"The build writes to `{name}`, so it must be a path or a bytearray, not {type(given).__name__}."
    )


def _refusing(fixed: set[str], samples: Iterator[Any]) -> Iterator[Any]:
    for sample in samples:
        if isinstance(sample, Mapping) and (given := sorted(fixed.intersection(sample))):
            raise ArgumentError(
                f"A calibration sample gives {given[0]!r}, which the build fixes at the model's default. "
                "Name it in `shapes` to make it an input, or leave it out of the samples."
            )
        yield sample


def _to_precision(name: str) -> _native.Precision:
    return choose(_native.Precision.__members__, name, "The precision")


def to_input_shapes(shapes: Shapes | None) -> list[_native.InputShapes]:
    named = {} if shapes is None else shapes if isinstance(shapes, Mapping) else {"": shapes}
    return [_native.InputShapes(name, to_range(given, name or "the input")) for name, given in named.items()]


def _to_dim_range(name: str, sizes: Any) -> _native.DimRange:
    try:
        low, typical, high = map(operator.index, sizes if hasattr(sizes, "__len__") else [sizes] * 3)
        return _native.DimRange(name, low, typical, high)
    except (TypeError, ValueError):
        raise ArgumentError(
            f"The size of {name!r} is {sizes!r}, but must be a whole number, or three: the smallest, the "
            "typical and the largest."
        ) from None


def _to_state_pairs(state: Any) -> list[_native.StatePair]:
    if isinstance(state, Mapping):
        state = [f"{input_name}={output_name}" for input_name, output_name in state.items()]
    elif isinstance(state, str) or not isinstance(state, Iterable):
        state = [state]
    pairs = []
    for text in state:
        input_name, _, output_name = str(text).partition("=")
        if text != "auto" and not (input_name and output_name):
            raise ArgumentError(f"The state {text!r} must be 'auto', 'INPUT=OUTPUT' or {{INPUT: OUTPUT}}.")
        pairs.append(_native.StatePair("" if text == "auto" else input_name, output_name))
    return pairs


def _to_formats(formats: Format | Mapping[str, Format] | None) -> list[_native.TensorFormat]:
    return [
        _native.TensorFormat(
            name,
            None if given.dtype is None else native_dtype(given.dtype, "a format"),
            choose(_native.Layout.__members__, given.layout, "A layout"),
            given.scale or 0.0,
        )
        for name, given in ({"": formats} if isinstance(formats, Format) else formats or {}).items()
    ]


def _to_input_values(name: str, given: Any) -> _native.InputValues:
    is_range = isinstance(given, tuple) and len(given) == 3 and hasattr(given[0], "__len__")
    low, typical, high = (_arrays.to_native(part, name) for part in (given if is_range else [given] * 3))
    return _native.InputValues(name, low, typical, high)
