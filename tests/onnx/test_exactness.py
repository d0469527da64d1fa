"""Results that must be exact, on each backend."""

import numpy as np
import pytest
from cli_support import Model, encoder_layer


def residual_network():
    model = Model()
    x = model.node("Relu", model.conv(model.input("x", ["batch", 3, 20, 20]), 3, 64, 3))
    x = model.node("Add", x, model.conv(model.conv(x, 64, 64, 3, group=64), 64, 64, 3))
    pooled = model.node("Flatten", model.node("GlobalAveragePool", x))
    model.output("y", model.node("Softmax", model.node("Gemm", pooled, model.weights(64, 10))))
    return model


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("make", [residual_network, encoder_layer])
def test_identical_rows_give_identical_outputs(kiln, device, precision, make):
    model, random = make(), np.random.default_rng(0)
    inputs = {}
    for value in model.graph.input:
        batch, *rest = value.type.tensor_type.shape.dim
        row = random.normal(size=[dim.dim_value or 23 for dim in rest]).astype(np.float32)
        inputs[value.name] = np.stack([row] * (batch.dim_value or 13))
    path = model.save(kiln.folder / "model.onnx")
    for rows in kiln.run(path, inputs, "--device", device, "--precision", precision).values():
        assert len(rows) > 1 and np.ptp(rows[0]) > 0
        assert all(row.tobytes() == rows[0].tobytes() for row in rows)


def test_a_log_softmax_keeps_a_tiny_logarithm(kiln, device):
    model = Model()
    model.output("y", model.node("LogSoftmax", model.input("x", [2, 2])))
    got = kiln.run(
        model.save(kiln.folder / "model.onnx"), {"x": np.float32([[0, -18], [3, 3]])}, "--device", device
    )
    np.testing.assert_allclose(got["y"], [[-np.exp(-18), -18], [-np.log(2)] * 2], rtol=1e-5)


# Windows of 3 at stride 2 over 1 2 3 4, with a pad on each side. The last holds the 4, a pad, and nothing.
ROW = {"x": np.float32([1, 2, 3, 4]).reshape(1, 1, 1, 4)}


@pytest.mark.parametrize(("count_pads", "want"), [(0, [3 / 2, 9 / 3, 4 / 1]), (1, [3 / 3, 9 / 3, 4 / 2])])
def test_onnx_averages_under_ceil_mode(kiln, device, count_pads, want):
    model = Model()
    window = {"kernel_shape": [1, 3], "strides": [1, 2], "pads": [0, 1, 0, 1], "ceil_mode": 1}
    model.output(
        "y", model.node("AveragePool", model.input("x", [1, 1, 1, 4]), count_include_pad=count_pads, **window)
    )
    got = kiln.run(model.save(kiln.folder / "model.onnx"), ROW, "--device", device)["y"]
    assert got.ravel().tolist() == pytest.approx(want)


def test_caffe_averages_count_the_pads_but_nothing_beyond(kiln, device):
    (kiln.folder / "model.prototxt").write_text(
        """layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 1 dim: 1 dim: 4 } } }
        layer { name: "y" type: "Pooling" bottom: "x" top: "y"
                pooling_param { pool: AVE kernel_h: 1 kernel_w: 3 stride: 2 pad_h: 0 pad_w: 1 } }"""
    )
    got = kiln.run("model.prototxt", ROW, "--device", device)["y"]
    assert got.ravel().tolist() == pytest.approx([3 / 3, 9 / 3, 4 / 2])
