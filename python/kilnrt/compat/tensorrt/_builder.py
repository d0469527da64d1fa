"""The builder, which turns a network and a config into the options of `kilnrt.build`."""

from __future__ import annotations

import glob
import struct
import tempfile
from pathlib import Path
from typing import Any

import onnx

from ... import _driver
from ..._build import build
from ..._engine import Engine
from ..._errors import ArgumentError, UnsupportedError
from ..._types import Format, TensorInfo
from . import _calibrator, _edits
from ._config import IBuilderConfig, IOptimizationProfile
from ._engine import ICudaEngine
from ._enums import BuilderFlag, DataType, DeviceType, LayerType, NetworkDefinitionCreationFlag, TensorFormat
from ._logger import ILogger, by_level, on_error
from ._network import INetworkDefinition, ITensor
from ._values import IHostMemory, Object

_REFUSED = (
    BuilderFlag.SAFETY_SCOPE,
    BuilderFlag.STRIP_PLAN,
    BuilderFlag.WEIGHT_STREAMING,
    BuilderFlag.INT4,
    BuilderFlag.FP4,
)
_REFITTING = (BuilderFlag.REFIT, BuilderFlag.REFIT_IDENTICAL, BuilderFlag.REFIT_INDIVIDUAL)
_PRECISIONS = {DataType.FLOAT: "fp32", DataType.HALF: "fp16", DataType.BF16: "bf16", DataType.INT8: "int8"}
_LARGEST_CODE = 127


class Builder(Object):
    num_DLA_cores = 0
    max_threads = max_batch_size = 1  # An ONNX model's batch is explicit.
    # The settings of build_cuda_engine, from before there was a config.
    fp16_mode = int8_mode = refittable = strict_type_constraints = debug_sync = False
    int8_calibrator: _calibrator.IInt8Calibrator | None = None
    max_workspace_size = IBuilderConfig.max_workspace_size

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    @property
    def platform_has_fast_fp16(self) -> bool:
        return _has_gpu()

    platform_has_tf32 = platform_has_fast_fp16

    @property
    def platform_has_fast_int8(self) -> bool:
        return True

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    @on_error(None)
    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig) -> IHostMemory:
        return IHostMemory(_build(network, config, self._logger).to_bytes())

    @on_error(None)
    def build_engine(self, network: INetworkDefinition, config: IBuilderConfig) -> ICudaEngine:
        return ICudaEngine(_build(network, config, self._logger), self._logger)

    build_engine_with_config = build_engine

    def build_cuda_engine(self, network: INetworkDefinition) -> ICudaEngine | None:
        config = IBuilderConfig()
        config.max_workspace_size, config.int8_calibrator = self.max_workspace_size, self.int8_calibrator
        modes = {
            BuilderFlag.FP16: self.fp16_mode,
            BuilderFlag.INT8: self.int8_mode,
            BuilderFlag.REFIT: self.refittable,
        }
        config.flags |= sum(1 << flag for flag, is_set in modes.items() if is_set)
        return self.build_engine(network, config)


def _has_gpu() -> bool:
    return _driver.gpu_name(0) is not None


def _build(network: INetworkDefinition, config: IBuilderConfig, logger: ILogger) -> Engine:
    if refused := [str(flag) for flag in _REFUSED if config.get_flag(flag)]:
        raise UnsupportedError(f"Kiln cannot build with {' or '.join(refused)}.")
    if config.default_device_type == DeviceType.DLA:
        raise UnsupportedError("Kiln cannot build for a DLA.")
    model = _edits.to_model(network)
    if not _has_gpu():
        logger.log(
            ILogger.WARNING, "There is no GPU, so the engine runs on the CPU, and takes host addresses."
        )
    with tempfile.TemporaryDirectory() as folder:
        timings, scales = Path(folder, "timings"), Path(folder, "scales")
        options = _shape_options(network, config) | _precision_options(network, config, scales)
        if config._timing_cache:
            timings.write_bytes(config._timing_cache._content)
            options["timing_cache"] = timings
        engine = build(
            model,
            model_folder=network._folder,
            # Never "auto": the script's addresses are on the GPU if there is one.
            device=f"cuda:{_driver.current_gpu()}" if _has_gpu() else "cpu",
            input_formats=_formats(network._inputs),
            output_formats=_formats(network._outputs),
            workspace=int(config.max_workspace_size),
            refittable=any(map(config.get_flag, _REFITTING)),
            portable=config.hardware_compatibility_level > 0,
            log=by_level(logger),
            **options,
        )
        if config._timing_cache:
            config._timing_cache._content = timings.read_bytes()
        if config.int8_calibrator is not None and "save_calibration_cache" in options:
            config.int8_calibrator.write_calibration_cache(memoryview(scales.read_bytes()))
    return engine


def _shape_options(network: INetworkDefinition, config: IBuilderConfig) -> dict[str, Any]:
    profiles = config._profiles
    if any(profile._values != profiles[0]._values for profile in profiles):
        raise UnsupportedError("Every profile must give a shape input the same range of values.")
    return {
        "profiles": [p._shapes for p in profiles if p._shapes],
        "values": profiles[0]._values if profiles else {},
    }


def _formats(tensors: list[ITensor]) -> dict[str, Any]:
    chosen = {}
    for tensor in tensors:
        first = next(
            (form for form in TensorFormat if tensor.allowed_formats >> form & 1), TensorFormat.LINEAR
        )
        if tensor.dtype != tensor._model_dtype() or first != TensorFormat.LINEAR:
            chosen[tensor.name] = Format(tensor.dtype._numpy(), first.name.lower())
    return chosen


def _precision_options(network: INetworkDefinition, config: IBuilderConfig, scales: Path) -> dict[str, Any]:
    """`scales` is where a calibration cache may be kept meanwhile."""
    is_quantized = any(layer.type == LayerType.DEQUANTIZE for layer in network._layers)
    options: dict[str, Any] = {"precision": _float_precision(network, config)}
    if config.get_flag(BuilderFlag.INT8) and not is_quantized:  # A quantized model has its own scales.
        options = {"precision": "int8"} | _calibration_options(network, config, scales)
    elif config.get_flag(BuilderFlag.FP8) and not is_quantized:
        options = {"precision": "fp8"}
    chosen = {layer._model_name: layer._precision or layer._output_types.get(0) for layer in network._layers}
    options["layer_precisions"] = {
        glob.escape(name): _PRECISIONS[dtype] for name, dtype in chosen.items() if dtype in _PRECISIONS
    }
    return options


def _float_precision(network: INetworkDefinition, config: IBuilderConfig) -> str:
    if network.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED):
        types = {weight.data_type for weight in network._model.graph.initializer}
        allowed = {"fp16": onnx.TensorProto.FLOAT16 in types, "bf16": onnx.TensorProto.BFLOAT16 in types}
    else:
        allowed = {"fp16": config.get_flag(BuilderFlag.FP16), "bf16": config.get_flag(BuilderFlag.BF16)}
    allowed["tf32"] = config.get_flag(BuilderFlag.TF32) and _has_gpu()
    return next((precision for precision, is_allowed in allowed.items() if is_allowed), "fp32")


def _calibration_options(network: INetworkDefinition, config: IBuilderConfig, scales: Path) -> dict[str, Any]:
    calibrator = config.int8_calibrator
    cache = _dynamic_ranges(network) if calibrator is None else calibrator.read_calibration_cache()
    if cache is not None and len(cache) > 0:
        scales.write_bytes(cache.encode() if isinstance(cache, str) else cache)
        return {"calibration_cache": scales}
    if calibrator is None:
        raise ArgumentError(
            "BuilderFlag.INT8 needs config.int8_calibrator, dynamic ranges or a quantized model."
        )
    profile = config._calibration_profile or next(iter(config._profiles), IOptimizationProfile())
    inputs = [_calibration_input(tensor, profile) for tensor in network._inputs]
    return {
        "calibration": _calibrator.batches_of(calibrator, inputs),
        "calibration_method": _calibrator.method_of(calibrator),
        "save_calibration_cache": scales,
    }


def _calibration_input(tensor: ITensor, profile: IOptimizationProfile) -> TensorInfo:
    shape = profile._shapes[tensor.name][1] if tensor.name in profile._shapes else tensor.shape
    if -1 in shape:
        raise ArgumentError(
            f"Input {tensor.name!r} has the shape {shape}, so calibrating it needs a profile."
        )
    dtype = tensor._model_dtype() if tensor.dtype == DataType.INT8 else tensor.dtype
    return TensorInfo.fixed(tensor.name, dtype._numpy(), tuple(shape))


def _dynamic_ranges(network: INetworkDefinition) -> str:
    """As the lines of a calibration cache."""
    return "".join(
        f"{tensor.name}: {struct.pack('>f', max(map(abs, tensor.dynamic_range)) / _LARGEST_CODE).hex()}\n"
        for tensor in network._tensors.values()
        if tensor.dynamic_range
    )
