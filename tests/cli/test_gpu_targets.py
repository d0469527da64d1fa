"""GPU engines, built without a GPU: every kernel must compile, and none may spill registers."""

import os

import numpy as np
import pytest
from cli_support import NO_GPU, Kiln, Model, images

ARCHITECTURES = ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_120"]


@pytest.fixture(scope="module")
def gpu_engine(cnn, tmp_path_factory):
    """An sm_80 engine. Tests that need NVRTC depend on it, and are skipped where there is none."""
    kiln = Kiln(tmp_path_factory.mktemp("gpu"))
    done = kiln("build", cnn, "-o", "e.engine", "--target", "sm_80", code=None, env=NO_GPU)
    if "needs NVRTC" in done.stderr and not os.environ.get("KILN_TEST_REQUIRE_NVRTC"):
        pytest.skip("NVRTC was not found; install the CUDA toolkit or set KILN_NVRTC")
    assert done.returncode == 0, done.stderr
    return kiln.folder / "e.engine"


def every_kernel_family():
    model = Model()
    stem = model.node("Relu", model.conv(model.input("image", ["batch", 3, 96, 96]), 3, 64, 7, stride=2))
    pooled = model.node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    residual = model.node("Relu", model.node("Add", model.conv(pooled, 64, 64, 3), pooled))
    depthwise = model.node("HardSwish", model.conv(residual, 64, 64, 3, stride=2, group=64))
    grouped = model.node("LeakyRelu", model.conv(depthwise, 64, 64, 3, group=4))
    upsampled = model.node("Resize", grouped, "", model.constant(np.float32([1, 1, 2, 2])))
    joined = model.node("Concat", upsampled, residual, axis=1)
    model.output("head", model.conv(joined, 128, 255, 1))
    means = model.node("Flatten", model.node("GlobalAveragePool", joined))
    model.output(
        "scores", model.node("Softmax", model.node("Gemm", means, model.weights(100, 128), transB=1))
    )
    return model


@pytest.mark.usefixtures("gpu_engine")
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_kernels_compile_without_spills(kiln, architecture, precision):
    model = every_kernel_family().save(kiln.folder / "m.onnx")
    options = ("--target", architecture, "--precision", precision, "--shape", "8x3x96x96")
    kiln("build", model, "-o", "e.engine", *options, env=NO_GPU)
    description = kiln.json("inspect", "e.engine", env=NO_GPU)
    steps = description["steps"]
    assert description["target"]["architecture"] == architecture
    assert [step["tactic"] for step in steps if step["spill_bytes"]] == []
    assert all(step["registers"] > 0 and not step["measured"] for step in steps)
    if precision == "fp32" or architecture == "sm_90a":
        assert any(step["unit"] == "tensor_cores" for step in steps) == (precision != "fp32")


@pytest.mark.usefixtures("gpu_engine")
def test_kernels_compile_for_a_range_of_shapes(kiln):
    model = every_kernel_family().save(kiln.folder / "m.onnx")
    options = ("--target", "sm_90a", "--precision", "fp16", "--shape", "1x3x96x96:4x3x96x96:9x3x96x96")
    assert not any(step["spill_bytes"] for step in kiln.json("inspect", model, *options, env=NO_GPU)["steps"])


def test_inspect_needs_neither_a_gpu_nor_nvrtc(kiln, gpu_engine):
    text = kiln("inspect", gpu_engine, env=NO_GPU | {"KILN_NVRTC": str(kiln.folder / "absent.so")}).stdout
    assert "sm_80" in text and "cuda_cores" in text and "estimated" in text


def test_an_engine_for_another_device_is_refused(kiln, gpu_engine):
    np.savez(kiln.folder / "in.npz", **images(1))
    assert "needs an sm_80 GPU" in kiln.error("run", gpu_engine, "--input", "in.npz", env=NO_GPU)
    assert "built for sm_80" in kiln.error("bench", gpu_engine, "--device", "cpu")


def test_a_missing_nvrtc_is_explained(kiln, cnn):
    hidden = {"KILN_NVRTC": str(kiln.folder / "absent.so")}
    assert "KILN_NVRTC" in kiln.error("build", cnn, "-o", "e.engine", "--target", "sm_80", env=hidden)
    assert "Building for the CPU" in kiln("build", cnn, "-o", "e.engine", env=hidden).stderr
