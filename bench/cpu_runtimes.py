"""Kiln, ONNX Runtime and OpenVINO behind one interface: arrays in, arrays out, in this process."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Run = Callable[[], list[NDArray[Any]]]


class ContextOptions(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("device", ctypes.c_char_p), ("threads", ctypes.c_int64))


def open_kiln(library: Path, engine: Path, inputs: Arrays, outputs: Arrays, threads: int) -> Run:
    """`inputs` and `outputs` are in the model's order. The outputs only give the shapes."""
    kiln = ctypes.CDLL(str(library))

    def call(name: str, *arguments: object) -> None:
        if status := getattr(kiln, f"kiln_{name}")(*arguments, None):
            raise RuntimeError(f"kiln_{name} failed with the status {status}")

    loaded, context = ctypes.c_void_p(), ctypes.c_void_p()
    options = ContextOptions(ctypes.sizeof(ContextOptions), b"cpu", threads)
    call("engine_load", bytes(engine), ctypes.byref(loaded))
    call("context_create", loaded, ctypes.byref(options), ctypes.byref(context))
    given = [np.ascontiguousarray(array) for array in inputs.values()]
    results = [np.full_like(array, np.nan, order="C") for array in outputs.values()]

    def run() -> list[NDArray[Any]]:
        for function, arrays in ("context_bind_input", given), ("context_bind_output", results):
            for index, array in enumerate(arrays):
                call(
                    function,
                    context,
                    index,
                    ctypes.c_void_p(array.ctypes.data),
                    ctypes.c_size_t(array.nbytes),
                )
        call("context_enqueue", context, None)
        call("context_synchronize", context)
        return results

    return run


def open_onnx_runtime(model: Path, inputs: Arrays, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Otherwise importing it calls its makers.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: list(session.run(None, inputs))


def open_openvino(model: Path, inputs: Arrays, threads: int) -> Run:
    # Importing its model converter would send telemetry.
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())
