"""Inputs and outputs in other types and formats, through the command. tests/api checks the bytes."""

import numpy as np
import onnxruntime
import pytest
from cli_support import Model, echo_model, images

CPU = ("--device", "cpu")


def error(got, want):
    return np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want)


def reference(model, inputs):
    return onnxruntime.InferenceSession(str(model)).run(None, inputs)


def two_convolutions(path, channels=3):
    model = Model()
    x = model.node("Relu", model.conv(model.input("image", [2, channels, 9, 11]), channels, 32, 3))
    model.output("y", model.conv(x, 32, 38, 3))
    return model.save(path)


def ports(description):
    return [(port["dtype"], port["format"]) for port in description["inputs"] + description["outputs"]]


def test_an_unnamed_format_goes_to_the_tensors_that_it_suits(kiln, cnn):
    flags = ("--input-format", "f16:hwc8", "--output-format", "f16:chw2", "--output-format", "scores=f64")
    kiln("build", cnn, "-o", "e.engine", *CPU, "--shape", "1x3x9x11:2x3x9x11:4x3x9x11", *flags)
    assert ports(kiln.json("inspect", "e.engine")) == [("f16", "hwc8"), ("f64", "linear"), ("f16", "chw2")]
    assert "f16:hwc8" in kiln("inspect", "e.engine").stdout
    got = kiln.run("e.engine", images(3))
    assert [array.dtype for array in got.values()] == [np.float64, np.float16]
    for array, want in zip(got.values(), reference(cnn, images(3)), strict=True):
        assert error(array, want) < 2e-3
    assert kiln.json("bench", "e.engine", "--runs", 1)["batch"] == 2


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_bytes_get_their_scales_from_calibration(kiln, precision):
    model = two_convolutions(kiln.folder / "m.onnx")
    np.savez(kiln.folder / "data.npz", **images(2))
    flags = (*CPU, "--precision", precision, "--calib", "data.npz", "--calib-method", "minmax")
    flags += ("--input-format", "i8", "--output-format", "i8")
    assert "warning" not in kiln("build", model, "-o", "e.engine", *flags).stderr
    description, [want] = kiln.json("inspect", "e.engine"), reference(model, images(2))
    assert description["inputs"][0]["scale"] == pytest.approx(np.abs(images(2)["image"]).max() / 127)
    assert description["outputs"][0]["scale"] == pytest.approx(np.abs(want).max() / 127)
    assert ("pointwise" in [step["operation"] for step in description["steps"]]) == (precision == "fp32")
    assert 1e-3 < error(kiln.run("e.engine", images(2))["y"], want) < 0.03
    assert error(kiln.run(model, images(2), *flags)["y"], want) < 0.03


def test_a_scale_may_be_given_or_cached(kiln):
    model = echo_model(kiln.folder / "m.onnx", [1, 5, 1, 1])
    (kiln.folder / "scales").write_text("TRT-8601-EntropyCalibration2\ny: 3e800000\n")
    flags = (*CPU, "--input-format", "x=i8@1/2:chw4", "--output-format", "i8:chw32", "--calib", "scales")
    got = kiln.run(model, {"x": np.float32([0.2, 0.75, -1.25, 40, -100]).reshape(1, 5, 1, 1)}, *flags)
    assert got["y"].ravel().tolist() == [0, 1, -1, 31.75, -32]


def test_integers_may_change_type(kiln):
    model = echo_model(kiln.folder / "m.onnx", [2], np.int64)
    flags = (*CPU, "--input-format", "x=i32", "--output-format", "f16")
    got = kiln.run(model, {"x": np.int64([7, -9])}, *flags)["y"]
    assert (got.dtype, got.tolist()) == (np.int64, [7, -9])
    assert "cannot hold" in kiln.error("run", model, "--input", wide_input(kiln), *flags)


def wide_input(kiln):
    np.save(kiln.folder / "wide.npy", np.int64([1, 2**40]))
    return "wide.npy"


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (("--input-format", "f16:nhwc"), 2, "not a format"),
        (("--input-format", "i8@0"), 2, "positive scale"),
        (("--input-format", "f16:hwc:hwc"), 2, "TYPE:FORMAT"),
        (("--input-format", "picture=f16"), 1, "the inputs are 'image'"),
        (("--output-format", "scores=chw4"), 1, "chw4 needs 3 to"),
        (("--input-format", "image=f16@2"), 1, "takes a scale"),
        (("--input-format", "i8"), 1, "'image' needs a scale"),
        (("--input-format", "dhwc", "--shape", "1x3x9x11:2x3x9x11:4x3x9x11"), 1, "fixed number of channels"),
    ],
)
def test_a_format_that_cannot_apply_is_an_error(kiln, cnn, flags, code, message):
    assert message in kiln.error("build", cnn, "-o", "e.engine", *CPU, *flags, code=code)
