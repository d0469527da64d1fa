"""Runs the `kiln` command, and writes small ONNX models for it."""

import importlib.metadata
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build")).resolve()
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
STAND_IN_GPUS = {"LD_LIBRARY_PATH": f"{BUILD}/stand-in:{os.environ.get('LD_LIBRARY_PATH', '')}"}


class Kiln:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, code=0, env=None, **options):
        """Checks the exit code, unless `code` is None."""
        done = subprocess.run(
            [BUILD / "bin/kiln", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"KILN_CACHE_DIR": str(self.folder / "cache")} | (env or {}),
            text=True,
            errors="replace",
            timeout=600,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        assert code is None or done.returncode == code, done.stderr
        return done

    def error(self, *arguments, code=1, **options):
        """The message of a command that must fail, and print no result."""
        done = self(*arguments, code=code, **options)
        assert done.stdout == ""
        assert "error: " in done.stderr
        return done.stderr

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def outputs(self, source, *arguments):
        self("run", source, "--output", "out.npz", *arguments)
        with np.load(self.folder / "out.npz") as archive:
            return dict(archive)

    def run(self, source, inputs, *arguments):
        np.savez(self.folder / "in.npz", **inputs)
        return self.outputs(source, "--input", "in.npz", *arguments)


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def int8_layers(kiln, engine):
    """The convolutions and Gemms that run in INT8 on the CPU. A portable engine must have run there."""
    if kiln.json("inspect", engine)["target"]["device"] != "cpu":
        [engine] = (kiln.folder / "cache/engines").iterdir()
    steps = [step for step in kiln.json("inspect", engine)["steps"] if step["precision"] == "int8"]
    return {layer for step in steps for layer in step["layers"] if layer.startswith(("conv", "gemm"))}


def require_gpu_build(done):
    """Skips the test if the build failed for want of NVRTC."""
    if "needs NVRTC" in done.stderr and not os.environ.get("KILN_TEST_REQUIRE_NVRTC"):
        pytest.skip("NVRTC was not found; install the CUDA toolkit or set KILN_NVRTC")
    assert done.returncode == 0, done.stderr


def compile_library(path, source):
    """Makes a shared library of C source."""
    path.parent.mkdir(exist_ok=True)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path], input=source, text=True, check=True
    )
    return path


class Model:
    """Each method adds to the graph, and returns the name of a value."""

    def __init__(self):
        self.graph = helper.make_graph([], "test", [], [])
        self.random = np.random.default_rng(0)

    def input(self, name, shape, dtype=np.float32):
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def constant(self, array):
        self.graph.initializer.append(numpy_helper.from_array(array, f"weight{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def weights(self, *shape):
        return self.constant((self.random.normal(size=shape) / np.prod(shape[1:]) ** 0.5).astype(np.float32))

    def node(self, op, *inputs, **attributes):
        name = f"{op.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], name=name, **attributes))
        return name

    def conv(self, x, inputs, outputs, size, stride=1, group=1):
        weights, bias = self.weights(outputs, inputs // group, size, size), self.weights(outputs)
        return self.node("Conv", x, weights, bias, pads=[size // 2] * 4, strides=[stride] * 2, group=group)

    def output(self, name, value):
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(helper.make_empty_tensor_value_info(name))

    def save(self, path, opset=17, **options):
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
        onnx.save(model, str(path), **options)
        return path


def small_cnn():
    model = Model()
    features = model.node("Relu", model.conv(model.input("image", ["batch", 3, 9, 11]), 3, 8, 3))
    pooled = model.node("Flatten", model.node("GlobalAveragePool", features))
    model.output("scores", model.node("Softmax", model.node("Gemm", pooled, model.weights(5, 8), transB=1)))
    model.output("features", features)
    return model


def attention_with_heads_first():
    graph = Model()
    q, k, v = graph.input("q", (2, 3, 5, 8)), graph.input("k", (2, 3, 7, 8)), graph.input("v", (2, 3, 7, 16))
    weights = graph.node("Softmax", graph.node("MatMul", q, graph.node("Transpose", k, perm=[0, 1, 3, 2])))
    graph.output("y", graph.node("Transpose", graph.node("MatMul", weights, v), perm=[0, 2, 1, 3]))
    return graph


def encoder_layer():
    """A transformer layer of two heads, with a bias on the scores."""
    model = Model()

    def dense(x, inputs, outputs):
        return model.node(
            "Add", model.node("MatMul", x, model.weights(inputs, outputs)), model.weights(outputs)
        )

    def heads(x, order):
        split = model.node("Reshape", dense(x, 128, 128), model.constant(np.int64([0, 0, 2, 64])))
        return model.node("Transpose", split, perm=order)

    def add_and_normalize(x, y):
        return model.node(
            "LayerNormalization", model.node("Add", x, y), model.weights(128), model.weights(128)
        )

    x, bias = model.input("x", ["batch", "length", 128]), model.input("bias", ["batch", 1, 1, "length"])
    products = model.node("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
    scores = model.node("Add", model.node("Div", products, model.constant(np.float32(8))), bias)
    attended = model.node("MatMul", model.node("Softmax", scores), heads(x, [0, 2, 1, 3]))
    rows = model.node("Transpose", attended, perm=[0, 2, 1, 3])
    x = add_and_normalize(
        x, dense(model.node("Reshape", rows, model.constant(np.int64([0, 0, 128]))), 128, 128)
    )
    model.output("y", add_and_normalize(x, dense(model.node("Relu", dense(x, 128, 256)), 256, 128)))
    return model


def echo_model(path, shape, dtype=np.float32):
    """y = x"""
    model = Model()
    model.output("y", model.input("x", shape, dtype))
    return model.save(path)


def node_model(op, inputs, output_count, **attributes):
    """One node, with inputs like these arrays, and the outputs y0, y1 ..."""
    model, outputs = Model(), [f"y{i}" for i in range(output_count)]
    operands = [model.input(name, array.shape, array.dtype) for name, array in inputs.items()]
    model.graph.node.append(helper.make_node(op, operands, outputs, **attributes))
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    return model


def images(batch):
    return {"image": np.random.default_rng(batch).normal(size=(batch, 3, 9, 11)).astype(np.float32)}


def assert_matches_onnx_runtime(outputs, model, inputs):
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    assert list(outputs) == [output.name for output in session.get_outputs()]
    for got, want in zip(outputs.values(), session.run(None, inputs), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def older_nvrtc(major):
    """Returns the environment that selects the NVRTC of NVIDIA's wheel for CUDA 11 or 12."""
    wheel = f"nvidia-cuda-nvrtc-cu{major}"
    try:
        files = importlib.metadata.files(wheel)
    except importlib.metadata.PackageNotFoundError:
        assert not os.environ.get("KILN_TEST_REQUIRE_NVRTC"), f"{wheel} is not installed"
        pytest.skip(f"NVRTC {major} was not found; install {wheel}")
    return {"KILN_NVRTC": next(str(file.locate()) for file in files if file.name.startswith("libnvrtc.so."))}
