"""With --skip-padding, an encoder gives the model's results for real tokens, and zeros for padding."""

import numpy as np
import pytest
from node_graphs import Graph, onnx_runtime

WIDTH = 32
DYNAMIC = {"x0": ["batch", "length", WIDTH], "x1": ["batch", "length"]}
RANGES = "--dim=batch=1:2:5", "--dim=length=1:50:100"


def encoder(batch, length, flat=False, between=None):
    """Returns two layers of BERT with a position table, and their result. `flat` merges the token axes."""
    g = Graph(domain="")
    x, mask = g.name_of(g.normal(batch, length, WIDTH)), g.name_of(np.ones((batch, length), np.int64))

    def ints(*values):
        return g.constant(values, np.int64)

    def dense(x):
        if not flat:
            return g.inner("Add", g.inner("MatMul", x, g.weights(WIDTH, WIDTH, scale=0.2)), g.weights(WIDTH))
        rows = g.inner("Gemm", g.inner("Reshape", x, ints(-1, WIDTH)), g.weights(WIDTH, WIDTH, scale=0.2))
        return g.inner("Reshape", rows, g.inner("Shape", x))

    def heads(x, order):
        return g.inner("Transpose", g.inner("Reshape", dense(x), ints(0, 0, 2, -1)), perm=order)

    def normalized(x, y):
        return g.inner("LayerNormalization", g.inner("Add", x, y), g.weights(WIDTH), g.weights(WIDTH))

    is_padding = g.inner("Sub", g.constant(1, np.float32), g.inner("Cast", mask, to=1))
    bias = g.inner("Mul", g.inner("Unsqueeze", is_padding, ints(1, 2)), g.constant(-1e4, np.float32))
    x = normalized(x, g.inner("Slice", g.weights(100, WIDTH), ints(0), g.inner("Shape", x, start=1, end=2)))
    for _ in range(2):
        scores = g.inner("Add", g.inner("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])), bias)
        attended = g.inner("MatMul", g.inner("Softmax", scores), heads(x, [0, 2, 1, 3]))
        merged = g.inner("Reshape", g.inner("Transpose", attended, perm=[0, 2, 1, 3]), ints(0, 0, -1))
        x = normalized(x, dense(merged))
        x = normalized(x, dense(g.inner("Relu", dense(x))))
        x = between(g, x) if between else x
    return g, x


def masks(batch, length):
    """The sequences are padded on the right, on the left, with holes, throughout and not at all."""
    place = np.arange(length)
    rows = np.int64([place <= length // 3, place >= length // 2, place % 3 == 0, place < 0, place >= 0])
    return (
        rows[:batch],
        rows[::-1][:batch],
        np.ones((batch, length), np.int64),
        np.zeros((batch, length), np.int64),
    )


def build(kiln, device, g, *flags, shapes=None):
    path = g.save(kiln.folder / "model.onnx", shapes)
    kiln("build", path, "-o", "model.engine", "--device", device, "--skip-padding", *flags)
    return onnx_runtime(path)


@pytest.mark.parametrize(
    ("sizes", "flat"), [([(5, 70)], False), ([(1, 20)], True), ([(5, 100), (1, 1), (2, 33)], True)]
)
def test_padding_becomes_zeros(kiln, device, sizes, flat):
    g, x = encoder(*sizes[0], flat)
    g.node("Identity", x)
    is_dynamic = len(sizes) > 1
    session = build(kiln, device, g, *RANGES * is_dynamic, shapes=DYNAMIC if is_dynamic else None)
    for size in sizes:
        for mask in masks(*size):
            feeds = {"x0": g.normal(*size, WIDTH), "x1": mask}
            (got,), (want,) = kiln.run("model.engine", feeds).values(), session.run(None, feeds)
            np.testing.assert_allclose(got[mask == 1], want[mask == 1], atol=1e-4)
            assert not got[mask == 0].any()
    steps = kiln.json("inspect", "model.engine")["steps"]
    assert [step["operation"] for step in steps].count("gather") <= 4


def test_a_head_may_read_the_first_token(kiln, device):
    g, x = encoder(3, 80)
    g.node("Gather", x, g.constant(0, np.int64), axis=1)
    session = build(kiln, device, g)
    feeds = g.feeds | {"x1": np.int64(np.arange(80) < [[1], [80], [37]])}
    (got,) = kiln.run("model.engine", feeds).values()
    np.testing.assert_allclose(got, session.run(None, feeds)[0], atol=1e-4)


def test_a_mask_that_only_weighs_a_token_fails_the_run(kiln):
    g, x = encoder(1, 8)
    g.node("Identity", x)
    build(kiln, "cpu", g)
    np.savez(kiln.folder / "in.npz", x0=g.feeds["x0"], x1=np.full((1, 8), 2))
    assert "neither hides nor leaves" in kiln.error("run", "model.engine", "-i", "in.npz", "-o", "out.npz")


def test_other_models_are_refused(kiln):
    def refusal(g):
        path = g.save(kiln.folder / "model.onnx")
        return kiln.error("build", path, "-o", "model.engine", "--device", "cpu", "--skip-padding")

    g, x = encoder(2, 8, between=lambda g, x: g.inner("CumSum", x, g.constant(1, np.int64)))
    g.node("Identity", x)
    assert "mixes tokens without the padding mask" in refusal(g)
    g = Graph(domain="", opset=23)
    g.node("Attention", *g.normal(3, 2, 2, 8, 4), is_causal=1)
    assert "no self-attention whose only mask is one of padded keys" in refusal(g)
