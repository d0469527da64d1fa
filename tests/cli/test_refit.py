"""`kiln refit`: new weights must give the new model's results, through the old engine's kernels."""

import numpy as np
import onnx
import pytest
from cli_support import Model, assert_matches_onnx_runtime, encoder_layer, images, small_cnn
from onnx import numpy_helper

CPU = ("--device", "cpu", "--refittable")
X = {"x": np.random.default_rng(1).normal(size=(2, 8, 12, 12)).astype(np.float32)}


def untrained_block():
    """Multiplying by 1 and adding 0 vanish from its build, and equal weights merge."""
    model = Model()
    x = model.input("x", (2, 8, 12, 12))
    ones, zeros = np.ones(16, np.float32), np.zeros(16, np.float32)
    statistics = [model.constant(array) for array in (ones, zeros, zeros, ones)]
    y = model.node("Relu", model.node("BatchNormalization", model.conv(x, 8, 16, 3), *statistics))
    y = model.node("Add", model.conv(y, 16, 16, 1), model.conv(x, 8, 16, 1))
    y = model.node("PRelu", y, model.constant(np.float32([0.25])))
    y = model.node("Clip", y, model.constant(np.float32(-2)), model.constant(np.float32(6)))
    twins = [model.node("Conv", y, model.constant(np.full((4, 16, 1, 1), 0.1, np.float32))) for _ in range(2)]
    model.output("y", model.node("Mul", model.node("Add", *twins), model.constant(np.float32(1))))
    return model


def trained(model, seed=5, change=0.3):
    """Changes every float weight of the model, and returns the new ones by name."""
    random, arrays = np.random.default_rng(seed), {}
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.dtype == np.float32:
            noise = random.uniform(-change, change, array.shape) * max(np.abs(array).max(), 0.1)
            arrays[tensor.name] = np.asarray(array + noise, np.float32)
            tensor.CopyFrom(numpy_helper.from_array(arrays[tensor.name], tensor.name))
    return arrays


def steps(kiln, engine, *keys):
    return [[step[key] for key in keys] for step in kiln.json("inspect", engine)["steps"]]


@pytest.fixture
def block(kiln):
    """The model of "old.engine", whose file is gone."""
    model = untrained_block()
    path = model.save(kiln.folder / "old.onnx")
    kiln("build", path, "-o", "old.engine", *CPU)
    path.unlink()
    return model


@pytest.mark.parametrize("source", [("new.onnx",), ("--weights", "new.npz")])
def test_folded_merged_and_literal_weights_are_replaced(kiln, block, source):
    np.savez(kiln.folder / "new.npz", **trained(block))
    new = block.save(kiln.folder / "new.onnx")
    kiln("refit", "old.engine", *source, "-o", "new.engine")
    assert_matches_onnx_runtime(kiln.run("new.engine", X), new, X)


def test_merged_projections_of_a_dynamic_engine_keep_their_tactics_and_times(kiln):
    model = encoder_layer()
    shapes = ("--shape", "x=1x4x128:2x8x128:2x16x128", "--shape", "bias=1x1x1x4:2x1x1x8:2x1x1x16")
    kiln("build", model.save(kiln.folder / "old.onnx"), "-o", "old.engine", *CPU, *shapes)
    trained(model)
    new = model.save(kiln.folder / "new.onnx")
    done = kiln("refit", "old.engine", new, "-o", "new.engine", env={"KILN_CACHE_DIR": "unused"})
    assert done.stderr == ""
    assert not (kiln.folder / "unused/timings").exists()
    keys = ("layers", "tactic", "format", "measured")
    assert steps(kiln, "new.engine", *keys) == steps(kiln, "old.engine", *keys)
    random = np.random.default_rng(0)
    inputs = {"x": random.normal(size=(2, 5, 128)), "bias": random.normal(size=(2, 1, 1, 5))}
    inputs = {name: array.astype(np.float32) for name, array in inputs.items()}
    assert_matches_onnx_runtime(kiln.run("new.engine", inputs), new, inputs)


def test_refits_add_up_and_can_be_undone(kiln, block):
    block.save(kiln.folder / "original.onnx")
    arrays = list(trained(block).items())
    for index, half in enumerate((arrays[::2], arrays[1::2])):
        np.savez(kiln.folder / "half.npz", **{name: array.astype(np.float64) for name, array in half})
        kiln("refit", "new.engine" if index else "old.engine", "--weights", "half.npz", "-o", "new.engine")
    assert_matches_onnx_runtime(kiln.run("new.engine", X), block.save(kiln.folder / "new.onnx"), X)
    kiln("refit", "new.engine", "original.onnx", "-o", "back.engine")
    keys = ("layers", "tactic", "time_us")
    assert steps(kiln, "back.engine", *keys) == steps(kiln, "old.engine", *keys)
    np.testing.assert_array_equal(kiln.run("back.engine", X)["y"], kiln.run("old.engine", X)["y"])


def test_an_int8_engine_keeps_its_scales_and_quantizes_the_new_weights(kiln):
    model = untrained_block()
    np.savez(kiln.folder / "samples.npz", **X)
    flags = ("--precision", "int8", "--calib", "samples.npz")
    kiln("build", model.save(kiln.folder / "old.onnx"), "-o", "old.engine", *CPU, *flags)
    (kiln.folder / "samples.npz").unlink()
    trained(model, change=0.15)
    kiln("refit", "old.engine", model.save(kiln.folder / "new.onnx"), "-o", "new.engine")
    quantized = [steps(kiln, engine, "precision").count(["int8"]) for engine in ("old.engine", "new.engine")]
    assert quantized[1] >= quantized[0] >= 3
    want = kiln.run("new.onnx", X, "--device", "cpu")["y"]
    old, new = (np.linalg.norm(kiln.run(f"{age}.engine", X)["y"] - want) for age in ("old", "new"))
    assert new < 0.04 * np.linalg.norm(want) < old / 2


def test_side_files_are_kept_in_the_engine(kiln):
    model = small_cnn()
    path = model.save(kiln.folder / "old.onnx", save_as_external_data=True, location="data", size_threshold=0)
    kiln("build", path, "-o", "old.engine", *CPU)
    (kiln.folder / "data").unlink()
    assert str(kiln.folder).encode() not in (kiln.folder / "old.engine").read_bytes()
    model, bias = small_cnn(), np.arange(8, dtype=np.float32)
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(bias, "weight1"))
    np.savez(kiln.folder / "new.npz", weight1=bias)
    kiln("refit", "old.engine", "--weights", "new.npz", "-o", "new.engine")
    new = model.save(kiln.folder / "new.onnx")
    assert_matches_onnx_runtime(kiln.run("new.engine", images(1)), new, images(1))


def test_a_darknet_engine_takes_a_weights_file_or_arrays_named_by_layer(kiln):
    (kiln.folder / "net.cfg").write_text(
        "[net]\nwidth=2\nheight=1\nchannels=1\n[convolutional]\nfilters=1\nsize=1\nactivation=linear\n"
    )
    kiln("build", "net.cfg", "--random-weights", "-o", "old.engine", *CPU)
    listed = kiln("refit", "old.engine", "--list").stdout
    assert listed == "001_convolutional.0 f32 1\n001_convolutional.1 f32 1x1x1x1\n"
    (kiln.folder / "net.weights").write_bytes(
        np.int32([0, 2, 0, 0, 0]).tobytes() + np.float32([1, 3]).tobytes()
    )
    kiln("refit", "old.engine", "--weights", "net.weights", "-o", "new.engine")
    np.savez(kiln.folder / "bias.npz", **{"001_convolutional.0": [10.0]})
    kiln("refit", "new.engine", "--weights", "bias.npz", "-o", "new.engine")
    (output,) = kiln.run("new.engine", {"input": np.float32([[[[1, 2]]]])}).values()
    assert output.ravel().tolist() == [13, 16]


def test_mistakes_are_named(kiln, block, cnn, cnn_engine):
    def refusal(**arrays):
        np.savez(kiln.folder / "bad.npz", **arrays)
        return kiln.error("refit", "old.engine", "--weights", "bad.npz", "-o", "new.engine")

    assert "no weights named 'weight5x'. The nearest of its 16 names is 'weight5'" in refusal(weight5x=[1.0])
    assert "'weight0' have the shape [16], but the new array has [3]" in refusal(weight0=np.ones(3))
    assert "'weight0' have the type f32, but the new array has i64" in refusal(weight0=np.ones(16, np.int64))
    assert "holds no arrays" in refusal()
    assert "needs a build, not a refit" in kiln.error("refit", "old.engine", cnn, "-o", "new.engine")
    renamed = onnx.compose.add_prefix(onnx.load(block.save(kiln.folder / "new.onnx")), "new/")
    onnx.save(renamed, kiln.folder / "new.onnx")
    assert "keeps the engine's inputs" in kiln.error("refit", "old.engine", "new.onnx", "-o", "new.engine")
    assert "--refittable" in kiln.error("refit", cnn_engine, cnn, "-o", "new.engine")
    assert "--output" in kiln.error("refit", "old.engine", code=2)
    assert not (kiln.folder / "new.engine").exists()
