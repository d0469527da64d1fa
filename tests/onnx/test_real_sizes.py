"""Operators at sizes that the node cases do not reach. Each must stay a few steps, however large."""

import numpy as np
import pytest
from cli_support import Model, assert_matches_onnx_runtime

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def ints(model, *values):
    return model.constant(np.array(values, np.int64))


def build(kiln, device, model, *flags, most_steps=20):
    path = model.save(kiln.folder / "model.onnx")
    kiln("build", path, "-o", "model.engine", "--device", device, *flags)
    assert len(kiln.json("inspect", "model.engine")["steps"]) <= most_steps
    return path


def check(kiln, path, **inputs):
    assert_matches_onnx_runtime(kiln.run("model.engine", inputs), path, inputs)


def test_the_best_of_many_scores(kiln, device):
    model = Model()
    model.output("best", model.node("TopK", model.input("x", [1, "count"]), ints(model, 300)))
    model.graph.node[0].output.append("places")
    model.output("where", "places")
    path = build(kiln, device, model, "--shape", "x=1x300:1x700000:1x700000")
    check(kiln, path, x=floats(1, 700_000))
    check(kiln, path, x=floats(1, 1000).round())


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_scattering_into_a_large_table(kiln, device, reduction):
    model = Model()
    inputs = {"table": floats(300, 300, 8), "updates": floats(20_000, 8)}
    places = RANDOM.choice(90_000, 20_000, replace=reduction == "add")
    inputs["indices"] = np.stack([places // 300, places % 300 - 300], 1)
    names = [
        model.input(name, inputs[name].shape, inputs[name].dtype) for name in ("table", "indices", "updates")
    ]
    model.output("y", model.node("ScatterND", *names, reduction=reduction))
    check(kiln, build(kiln, device, model, most_steps=25), **inputs)


def test_selecting_and_counting_among_a_million(kiln, device):
    model = Model()
    x = model.input("x", [1000, 1000], np.int64)
    model.output("places", model.node("NonZero", x))
    model.output("totals", model.node("CumSum", x, model.constant(np.int64(0)), reverse=1, exclusive=1))
    check(kiln, build(kiln, device, model), x=RANDOM.integers(-1, 2, (1000, 1000)))


@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("LSTM", 4)])
def test_a_thousand_recurrent_steps(kiln, device, op, gates):
    model = Model()
    weights = [model.constant(0.2 * floats(2, gates * 32, *rest)) for rest in ([16], [32])]
    x = model.input("x", ["steps", "batch", 16])
    model.output("y", model.node(op, x, *weights, hidden_size=32, direction="bidirectional"))
    path = build(kiln, device, model, "--shape", "x=1x1x16:500x2x16:10000x4x16", most_steps=60)
    check(kiln, path, x=floats(1000, 2, 16))
    check(kiln, path, x=floats(1, 4, 16))


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
def test_regions_of_many_sizes(kiln, device, mode, ratio):
    model = Model()
    names = (
        model.input("x", [2, 4, 20, 30]),
        model.input("boxes", ["n", 4]),
        model.input("images", ["n"], np.int64),
    )
    model.output(
        "y", model.node("RoiAlign", *names, mode=mode, sampling_ratio=ratio, output_height=3, output_width=2)
    )
    path = build(kiln, device, model, "--shape", "boxes=0x4:2x4:8x4", most_steps=100)
    boxes = np.float32([[0, 0, 29, 19], [3.3, 4.1, 4.2, 17], [-4, -3, 35, 9], [5, 5, 5, 5]])
    for count in (4, 0):
        check(kiln, path, x=floats(2, 4, 20, 30), boxes=boxes[:count], images=np.int64([0, 1, 1, 0])[:count])


@pytest.mark.parametrize(("lengths", "shapes"), [([6000], "1x6000x1"), ([5, 64], "1x2x1:1x16x1:1x64x1")])
def test_long_and_varying_transforms(kiln, device, lengths, shapes):
    model = Model()
    spectrum = model.node("DFT", model.input("x", [1, "length", 1]))
    model.output("spectrum", spectrum)
    model.output("again", model.node("DFT", spectrum, inverse=1))
    build(kiln, device, model, "--shape", f"x={shapes}", most_steps=50)
    for length in lengths:
        x = floats(1, length, 1)
        got = {name: y[0] @ [1, 1j] for name, y in kiln.run("model.engine", {"x": x}).items()}
        np.testing.assert_allclose(got["spectrum"], np.fft.fft(x.ravel()), atol=1e-5 * length**0.5)
        np.testing.assert_allclose(got["again"], x.ravel(), atol=1e-5)


def test_determinants(kiln, device):
    model = Model()
    model.output("y", model.node("Det", model.input("x", [3, 6, 6])))
    x = floats(3, 6, 6)
    x[1, :, 2] = x[2, 0, 0] = 0
    check(kiln, build(kiln, device, model, most_steps=80), x=x)
