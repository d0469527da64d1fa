"""Weights that stay packed in the engine: those of quantized files, and those of --weight-precision."""

import ml_dtypes
import numpy as np
import pytest
from cli_support import require_gpu_build
from node_graphs import Graph, check, onnx_runtime
from onnx.reference import ReferenceEvaluator

ROWS = [(1,), (40,), (3,)]


def operations(kiln, engine="model.engine"):
    return [step["operation"] for step in kiln.json("inspect", engine)["steps"]]


def packed_products(kiln, engine="model.engine"):
    return sum(operation.startswith("dequantize") for operation in operations(kiln, engine))


def test_matmul_n_bits_stays_packed(kiln, device):
    def define(g, rows):
        x = g.normal(2, rows, 100)
        for bits, block in (2, 32), (4, 32), (4, 128), (8, 64):
            blocks = -(-100 // block)
            sizes = {"K": 100, "N": 21, "bits": bits, "block_size": block}
            operands = x, g.codes(0, 256, 21, blocks, block * bits // 8), g.scales(21, blocks)
            g.node("MatMulNBits", *operands, **sizes)
            zero_points = g.codes(0, 256, 21, -(-blocks * bits // 8))
            g.node("MatMulNBits", *operands, zero_points, None, g.weights(21), **sizes)

    check(kiln, device, define, *ROWS)
    assert packed_products(kiln) == 8


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (ml_dtypes.int4, -8, 8),
        (ml_dtypes.uint4, 0, 16),
        (np.int8, -128, 128),
        (ml_dtypes.float8_e4m3fn, -400, 400),
    ],
)
def test_blocks_of_dequantize_linear_stay_packed(kiln, device, dtype, low, high):
    def define(g, rows):
        x, has_zeros = g.normal(rows, 96), dtype != ml_dtypes.float8_e4m3fn
        zero_points = g.codes(low, high, 3, 20, dtype=dtype) if has_zeros else None
        operands = g.codes(low, high, 96, 20, dtype=dtype), g.scales(3, 20), zero_points
        weights = g.inner("DequantizeLinear", *operands, axis=0, block_size=32)
        g.node("MatMul", x, weights)
        g.node("MatMul", g.inner("Relu", x), weights)
        # Here the blocks run along N, which no kernel reads.
        g.node("Gemm", g.normal(rows, 20), weights, transB=1)
        return ReferenceEvaluator(str(g.save(kiln.folder / "reference.onnx"))).run(None, g.feeds)

    check(kiln, device, define, *ROWS, domain="")
    assert packed_products(kiln) == 2


@pytest.mark.parametrize("target", [[], ["--target", "sm_75"], ["--target", "sm_90a"]])
def test_an_engine_holds_its_packed_weights_once(kiln, target):
    g = Graph()
    g.node(
        "MatMulNBits",
        g.normal(1, 2048),
        g.codes(0, 256, 2048, 64, 16),
        g.scales(2048, 64),
        K=2048,
        N=2048,
        block_size=32,
    )
    path = g.save(kiln.folder / "model.onnx", {"x0": ["rows", 2048]})
    flags = [*target, "--precision", "fp16"] if target else ["--device", "cpu"]
    require_gpu_build(kiln("build", path, "-o", "model.engine", "--dim", "rows=1:1:64", *flags, code=None))
    assert (kiln.folder / "model.engine").stat().st_size < 1.1 * path.stat().st_size
    assert "dequantize+matmul" in operations(kiln)


def two_layers(kiln, scale=1.0):
    g = Graph(domain="")
    hidden = g.inner(
        "Gemm", g.normal(3, 200), g.weights(96, 200, scale=scale), g.weights(96, scale=scale), transB=1
    )
    g.node("MatMul", g.inner("Relu", hidden), g.weights(96, 50))
    return g.save(kiln.folder / "model.onnx"), g.feeds


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
@pytest.mark.parametrize(("precision", "error"), [("int8", 0.015), ("fp8", 0.06), ("int4", 0.16)])
def test_a_weight_precision_rounds_each_product(kiln, device, precision, error, scale):
    path, feeds = two_layers(kiln, scale)
    kiln("build", path, "-o", "model.engine", "--device", device, "--weight-precision", precision)
    (got,), (want,) = kiln.run("model.engine", feeds).values(), onnx_runtime(path).run(None, feeds)
    assert error / 5 < np.linalg.norm(got - want) / np.linalg.norm(want) < error
    assert packed_products(kiln) == 2


def test_the_last_product_keeps_eight_bits(kiln):
    """Its input has a huge channel, as GPT-2's has, which would magnify the errors of four bits."""
    g = Graph(domain="")
    hidden = g.inner("MatMul", g.normal(3, 64), g.weights(64, 64, scale=0.01))
    g.node("MatMul", g.inner("Add", hidden, g.constant(np.eye(64)[0] * 100, np.float32)), g.weights(64, 500))
    path = g.save(kiln.folder / "model.onnx")
    kiln("build", path, "-o", "model.engine", "--device", "cpu", "--weight-precision", "int4")
    assert packed_products(kiln) == 2
    assert relative_error(kiln, path, g.feeds["x0"]) < 0.015


def test_a_named_layer_keeps_its_weights(kiln):
    flags = ["--device", "cpu", "--weight-precision", "int4", "--layer-precision", "MatMul*=fp32"]
    kiln("build", two_layers(kiln)[0], "-o", "model.engine", *flags)
    assert packed_products(kiln) == 1


def test_a_refit_keeps_the_weight_precision(kiln):
    path, feeds = two_layers(kiln)
    flags = ["--device", "cpu", "--weight-precision", "int8"]
    kiln("build", path, "-o", "old.engine", "--refittable", *flags)
    two_layers(kiln, 3)
    kiln("refit", "old.engine", path, "-o", "model.engine")
    assert packed_products(kiln) == 2
    np.testing.assert_array_equal(
        *kiln.run("model.engine", feeds).values(), *kiln.run(path, feeds, *flags).values()
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["int3"], "'int3' is not a weight precision"),
        (["int4", "--precision", "int8"], "needs the precision"),
    ],
)
def test_a_bad_weight_precision_is_refused(kiln, flags, words):
    assert words in kiln.error(
        "build", two_layers(kiln)[0], "-o", "model.engine", "--weight-precision", *flags
    )


def correlated_rows(rows, width, seed):
    """Like a transformer's, they lie near a subspace, and a few channels are far larger than the rest."""
    basis = np.random.default_rng(0).normal(size=(width // 16, width))
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, len(basis))) @ basis / len(basis) ** 0.5 + 0.1 * rng.normal(size=(rows, width))
    return (x * np.where(np.arange(width) % 50 == 0, 20, 1)).astype(np.float32)


def relative_error(kiln, path, x, engine="model.engine"):
    (got,), (want,) = kiln.run(engine, {"x0": x}).values(), onnx_runtime(path).run(None, {"x0": x})
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def calibrated_layer(kiln, width, samples, scale=1.0):
    g = Graph(domain="")
    g.node("MatMul", g.normal(64, width), g.weights(width, 70, scale=scale))
    np.save(kiln.folder / "samples.npy", samples)
    return g.save(kiln.folder / "model.onnx")


@pytest.mark.parametrize(("precision", "width"), [("int4", 200), ("int8", 200), ("fp8", 200), ("int4", 2100)])
def test_samples_lower_the_error_on_other_inputs(kiln, device, precision, width):
    path = calibrated_layer(kiln, width, correlated_rows(4096, width, 1))
    errors = []
    for flags in ([], ["--calib", "samples.npy"]):
        built = kiln(
            "build", path, "-o", "model.engine", "--device", device, "--weight-precision", precision, *flags
        )
        assert "arning" not in built.stderr and packed_products(kiln) == 1
        errors.append(relative_error(kiln, path, correlated_rows(64, width, 2)))
    assert errors[1] < 0.6 * errors[0]


def test_a_few_samples_do_no_harm(kiln):
    path = calibrated_layer(kiln, 200, correlated_rows(2, 200, 1))
    x, errors = np.random.default_rng(3).normal(size=(64, 200)).astype(np.float32), []
    for flags in ([], ["--calib", "samples.npy"]):
        kiln("build", path, "-o", "model.engine", "--device", "cpu", "--weight-precision", "int4", *flags)
        errors.append(relative_error(kiln, path, x))
    assert errors[1] < 1.3 * errors[0]


@pytest.mark.parametrize("value", [0, 3e38])
def test_useless_samples_leave_the_nearest_values(kiln, value):
    path = calibrated_layer(kiln, 200, np.full((64, 200), value, np.float32))
    flags = ["--device", "cpu", "--weight-precision", "int4"]
    built = kiln("build", path, "-o", "model.engine", *flags, "--calib", "samples.npy")
    assert "1 of 1 matrices are rounded without calibration" in built.stderr
    feeds = {"x0": correlated_rows(64, 200, 2)}
    np.testing.assert_array_equal(
        *kiln.run("model.engine", feeds).values(), *kiln.run(path, feeds, *flags).values()
    )


def test_a_refit_keeps_the_calibration_of_unchanged_weights(kiln):
    path = calibrated_layer(kiln, 200, correlated_rows(1024, 200, 1))
    flags = ["--device", "cpu", "--weight-precision", "int4", "--calib", "samples.npy"]
    kiln("build", path, "-o", "old.engine", "--refittable", *flags)
    x = correlated_rows(64, 200, 2)
    assert "arning" not in kiln("refit", "old.engine", path, "-o", "model.engine").stderr
    assert relative_error(kiln, path, x) == relative_error(kiln, path, x, "old.engine")
    calibrated_layer(kiln, 200, x, scale=3)
    assert "rounded without calibration" in kiln("refit", "old.engine", path, "-o", "model.engine").stderr
    assert relative_error(kiln, path, x) < 0.16
