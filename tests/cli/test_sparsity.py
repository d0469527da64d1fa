"""2:4 sparse weights: found where they are, made only on request, and never assumed."""

import numpy as np
import pytest
from cli_support import NO_GPU, Model, require_gpu_build

SHAPE = (8, 1024, 16, 16)
X = {"x": np.random.default_rng(1).normal(size=SHAPE).astype(np.float32)}


def save_layers(path, sparse):
    """Two convolutions of one shape, which share a tuning task unless only one has the pattern."""
    model = Model()
    y = model.input("x", SHAPE)
    for is_sparse in sparse:
        groups = model.random.normal(size=(1024, 256, 4)).astype(np.float32) / 32
        if is_sparse:
            groups *= np.abs(groups) > np.sort(np.abs(groups), axis=2)[:, :, 1:2]
        y = model.node("Conv", y, model.constant(groups.reshape(1024, 1024, 1, 1)))
    model.output("y", y)
    return model.save(path)


def uses_sparse_kernels(kiln, engine):
    steps = kiln.json("inspect", engine)["steps"]
    assert not any(step["spill_bytes"] for step in steps)
    tactics = {step["layers"][0]: step["tactic"] for step in steps if step["operation"] == "conv"}
    return [".sparse_" in tactic for tactic in tactics.values()]


def build_for(kiln, target, model, *flags):
    require_gpu_build(
        kiln("build", model, "-o", "e.engine", "--target", target, *flags, code=None, env=NO_GPU)
    )


@pytest.mark.parametrize(("target", "precision"), [("sm_80", "bf16"), ("sm_86", "int8"), ("sm_90a", "fp16")])
def test_only_the_layer_with_the_pattern_is_sparse(kiln, target, precision):
    np.savez(kiln.folder / "samples.npz", x=X["x"][:1])
    calibration = ("--calib", "samples.npz", "--calib-method", "minmax") if precision == "int8" else ()
    model = save_layers(kiln.folder / "m.onnx", [True, False])
    build_for(kiln, target, model, "--precision", precision, *calibration)
    assert uses_sparse_kernels(kiln, "e.engine") == [True, False]


def test_a_refit_that_loses_the_pattern_gets_dense_kernels(kiln):
    model = save_layers(kiln.folder / "m.onnx", [True, True])
    build_for(kiln, "sm_80", model, "--precision", "fp16", "--refittable")
    kiln("refit", "e.engine", save_layers(kiln.folder / "new.onnx", [False, True]), "-o", "new.engine")
    assert uses_sparse_kernels(kiln, "e.engine") == [True, True]
    assert uses_sparse_kernels(kiln, "new.engine") == [False, True]


@pytest.mark.parametrize("family", ["sparse_mma", "sparse_wgmma"])
def test_results_stay_right_on_a_gpu_and_through_a_refit(kiln, family):
    if kiln.json("doctor")["device"] == "cpu":
        pytest.skip("There is no GPU")
    old, new = (
        save_layers(kiln.folder / "m.onnx", [True, True]),
        save_layers(kiln.folder / "n.onnx", [False, True]),
    )
    kiln("build", old, "-o", "e.engine", "--precision", "fp16", "--tactics", family, "--refittable")
    if not any(uses_sparse_kernels(kiln, "e.engine")):
        pytest.skip(f"This GPU lacks the family {family}")
    kiln("refit", "e.engine", new, "-o", "new.engine")
    for engine, model in (("e.engine", old), ("new.engine", new)):
        got, want = kiln.run(engine, X)["y"], kiln.run(model, X, "--device", "cpu")["y"]
        assert np.linalg.norm(got - want) < 2e-3 * np.linalg.norm(want)


def test_weights_are_pruned_only_on_request(kiln):
    dense, pruned = save_layers(kiln.folder / "m.onnx", [False]), save_layers(kiln.folder / "p.onnx", [True])
    want = kiln.run(pruned, X, "--device", "cpu")["y"]
    np.testing.assert_allclose(kiln.run(dense, X, "--device", "cpu", "--prune-weights")["y"], want, atol=1e-4)
    assert np.abs(kiln.run(dense, X, "--device", "cpu")["y"] - want).max() > 0.1
