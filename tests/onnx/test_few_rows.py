"""Decoder layers without attention, whose products have few rows, and mixtures of experts."""

import numpy as np
import pytest
from cli_support import require_gpu_build
from node_graphs import Graph, assert_close, onnx_runtime

WIDTH, HIDDEN = 512, 1024
GEMV_FAMILIES = "gemv,dequantizing_gemv,gated_gemv"


class Layer(Graph):
    def __init__(self, rows, is_packed):
        super().__init__(domain="")
        self.is_packed, self.x = is_packed, self.normal(1, rows, WIDTH)

    def linear(self, x, k=WIDTH, columns=WIDTH):
        if not self.is_packed:
            return self.inner("MatMul", x, self.weights(k, columns, scale=k**-0.5))
        operands = x, self.codes(0, 256, columns, k // 32, 16), self.scales(columns, k // 32)
        return self.inner("MatMulNBits", *operands, K=k, N=columns, block_size=32, domain="com.microsoft")

    def rms_norm(self, x):
        mean = self.inner("ReduceMean", self.inner("Mul", x, x), self.constant([-1]))
        root = self.inner("Sqrt", self.inner("Add", mean, self.constant(1e-5, np.float32)))
        return self.inner("Mul", self.inner("Div", x, root), self.weights(WIDTH))

    def layer_norm(self, x):
        return self.inner("LayerNormalization", x, self.weights(WIDTH), self.weights(WIDTH))

    def projections(self, x):
        """A concatenation stands for the attention between them."""
        return self.linear(self.inner("Concat", *(self.linear(x) for _ in "qkv"), axis=2), k=3 * WIDTH)

    def pre_norm(self):
        x = self.inner("Add", self.x, self.projections(self.rms_norm(self.x)))
        y = self.rms_norm(x)
        gate, up = self.linear(y, columns=HIDDEN), self.linear(y, columns=HIDDEN)
        hidden = self.inner("Mul", self.inner("Mul", gate, self.inner("Sigmoid", gate)), up)
        self.node("Add", x, self.linear(hidden, k=HIDDEN))
        return self

    def post_norm(self):
        """The normalized rows are also the next residual, so a product's kernel has to store them."""
        x = self.layer_norm(self.inner("Add", self.x, self.projections(self.x)))
        self.node("Add", x, self.linear(self.inner("Relu", self.linear(x, columns=HIDDEN)), k=HIDDEN))
        return self


def build(kiln, layer, *flags):
    path = layer.save(kiln.folder / "model.onnx", {"x0": [1, "rows", WIDTH]})
    require_gpu_build(kiln("build", path, "-o", "model.engine", "--precision", "fp16", *flags, code=None))
    return path


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("kind", [Layer.pre_norm, Layer.post_norm])
def test_a_token_takes_four_products(kiln, kind, is_packed):
    flags = ["--dim", "rows=1", "--target", "sm_86", "--tactics", GEMV_FAMILIES]
    build(kiln, kind(Layer(1, is_packed)), *flags)
    operations = [step["operation"] for step in kiln.json("inspect", "model.engine")["steps"]]
    assert sum("matmul" in operation for operation in operations) == 4
    assert not {"fused_reduce", "dequantize"} & set(operations)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("kind", [Layer.pre_norm, Layer.post_norm])
def test_fused_products_match_onnx_runtime(kiln, device, kind, is_packed):
    flags = ["--dim", "rows=1:2:5", "--device", device, "--tactics", GEMV_FAMILIES]
    session = onnx_runtime(build(kiln, kind(Layer(1, is_packed)), *flags))
    for rows in 1, 5:
        feeds = {"x0": Layer(rows, is_packed).x}
        assert_close(kiln.run("model.engine", feeds), session.run(None, feeds), 1e-2)


@pytest.mark.parametrize("target", ["sm_86", "sm_90a"])
def test_tokens_and_prompts_share_float_weights(kiln, target):
    layer = Graph(domain="")
    layer.node("MatMul", layer.normal(1, 1, WIDTH), layer.weights(WIDTH, 4096))
    path = build(kiln, layer, "--dim", "rows=1:1:512", "--target", target)
    assert (kiln.folder / "model.engine").stat().st_size < 1.1 * path.stat().st_size / 2


def experts(rows):
    """The first product is spelled as transformers does it, with the matrices on the left."""
    g = Graph(domain="")
    x, chosen = g.normal(rows, 64, 1), g.integers(-6, 6, rows, dtype=np.int64)
    hidden = g.inner("Relu", g.inner("MatMul", g.inner("Gather", g.weights(6, 48, 64), chosen), x))
    matrices = g.inner("Gather", g.weights(6, 48, 32), chosen)
    g.node("MatMul", g.inner("Transpose", hidden, perm=[0, 2, 1]), matrices)
    return g


@pytest.mark.parametrize(("flags", "tolerance"), [([], 1e-5), (["--weight-precision", "int8"], 2e-2)])
def test_experts_copy_no_matrix(kiln, device, flags, tolerance):
    path = experts(1).save(kiln.folder / "model.onnx", {"x0": ["rows"], "x1": ["rows", 64, 1]})
    flags = [*flags, "--dim", "rows=1000:1000:2000", "--tactics", "grouped,grouped_gemv"]
    kiln("build", path, "-o", "model.engine", "--device", device, *flags)
    assert kiln.json("inspect", "model.engine")["arena_bytes"] < 2000 * 48 * 32
    feeds = experts(1500).feeds
    assert_close(kiln.run("model.engine", feeds), onnx_runtime(path).run(None, feeds), tolerance)


def test_quantized_experts_stay_packed(kiln):
    g = Graph()
    layers = [(g.codes(0, 256, 8, 256, 128), g.scales(8, 256, 2), None) for _ in range(2)]
    g.node("QMoE", g.normal(3, 256), g.normal(3, 8), *layers[0], *layers[1], k=2, block_size=128)
    path = g.save(kiln.folder / "model.onnx")
    kiln("build", path, "-o", "model.engine", "--device", "cpu")
    assert (kiln.folder / "model.engine").stat().st_size < 1.1 * path.stat().st_size
    assert_close(kiln.run("model.engine", g.feeds), onnx_runtime(path).run(None, g.feeds), 2e-5)
