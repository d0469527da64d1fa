"""Libraries of plugins: how each format finds them, and the PReLU example."""

import shutil

import numpy as np
import pytest
import uff_writer as uff
from cli_support import BUILD, ROOT, Model, assert_matches_onnx_runtime, node_model

ONCE, TWICE, PRELU = (BUILD / f"lib/lib{name}.so" for name in ("affine_1", "affine_2", "prelu"))
MTCNN = ROOT.parent / "shared/corpus/caffe/mtcnn"
X = np.arange(-3, 3, dtype=np.float32).reshape(1, 2, 3)


def affine_model(kiln, **attributes):
    return node_model("Affine", {"x": X}, 2, domain="example", **attributes).save(kiln.folder / "m.onnx")


def test_an_onnx_node_finds_its_plugin_by_version_and_namespace(kiln):
    model = affine_model(kiln, gain=1.5, mode="negate", plugin_version="2", plugin_namespace="acme")
    y, total = kiln.run(model, {"x": X}, "--plugin", ONCE).values()
    np.testing.assert_array_equal(y, -1.5 * X)
    assert total == [4.5]

    message = kiln.error("build", affine_model(kiln, plugin_version="3"), "-o", "e", "--plugin", ONCE)
    assert "'Affine' (version 3)" in message
    assert "have only 'Affine', 'Affine' (version 2, namespace 'acme')" in message
    assert "--plugin" in kiln.error("build", affine_model(kiln), "-o", "e")
    message = kiln.error("build", affine_model(kiln, colour=1), "-o", "e", "--plugin", ONCE)
    assert "(example.Affine): The plugin 'Affine' failed in create: colour." in message


def test_a_caffe_layer_gets_its_parameters_and_blobs(kiln):
    (kiln.folder / "net.prototxt").write_text("""
        input: "x" input_shape { dim: 1 dim: 2 dim: 3 }
        layer { name: "a" type: "Affine" bottom: "x" top: "a" affine_param { gain: 0.5 mode: "negate" }
                blobs { shape { dim: 1 } data: 10 } }
        layer { name: "b" type: "Affine" bottom: "a" top: "y" top: "total" affine_param { gain: 3 } }""")
    got = kiln.run("net.prototxt", {"x": X}, "--plugin", ONCE)
    np.testing.assert_array_equal(got["y"], 30 - 1.5 * X)
    assert got["total"] == [184.5]
    assert "no plugin of that name is loaded" in kiln.error("build", "net.prototxt", "-o", "e")


def test_a_uff_node_gets_its_fields_and_has_several_outputs(kiln):
    model = uff.save(
        kiln.folder / "m.uff",
        uff.node("x", "Input", shape=[1, 2, 3]),
        uff.node("a", "_Affine", "x", gain_u_flist=[2.0, 9.0]),
        uff.node("y", "_Affine", "a", "a:1", mode="negate"),
    )
    got = kiln.run(model, {"x": X}, "--plugin", ONCE)
    np.testing.assert_array_equal(got["y"], -2 * X - 6)
    assert got["y_1"] == [-30]


def test_every_command_loads_plugins_and_an_engine_names_the_one_that_it_lacks(kiln):
    shutil.copy(ONCE, kiln.folder / "here.so")
    kiln(
        "build", affine_model(kiln, gain=4), "-o", "m.engine", "--plugin", "here.so", "--plugin", "./here.so"
    )
    np.testing.assert_array_equal(kiln.run("m.engine", {"x": X}, "--plugin", ONCE)["y0"], 4 * X)
    assert kiln.json("bench", "m.engine", "--runs", 2, "--plugin", ONCE)["median_ms"] > 0
    steps = kiln.json("inspect", "m.engine", "--plugin", ONCE)["steps"]
    assert [step["tactic"] for step in steps] == ["plugin.Affine.f32->f32,f32"]
    for command in ("run", "bench", "inspect"):
        assert "the plugin 'Affine', with --plugin" in kiln.error(command, "m.engine")


def test_a_library_that_is_built_again_gets_no_cached_engine(kiln):
    model, cached = affine_model(kiln), []
    for library in (ONCE, TWICE, ONCE):
        shutil.copy(library, kiln.folder / "p.so")
        y = kiln.run(model, {"x": X}, "--plugin", "p.so")["y0"]
        np.testing.assert_array_equal(y, X if library == ONCE else 2 * X)
        cached.append(len(list((kiln.folder / "cache/engines").iterdir())))
    assert cached == [1, 2, 2]


def test_what_is_no_library_of_plugins_is_refused(kiln):
    def message(*libraries):
        return kiln.error("inspect", affine_model(kiln), *(f"--plugin={one}" for one in libraries))

    assert "absent.so: The library cannot be loaded" in message("absent.so")
    assert "m.onnx: The library cannot be loaded" in message("m.onnx")
    assert "has no plugins for Kiln" in message("libm.so.6")
    assert "Another plugin 'Affine' is registered already" in message(ONCE, TWICE)


def test_verifying_needs_a_layer_that_uses_a_plugin(kiln, cnn):
    assert "No layer of the model uses a plugin" in kiln.error("verify", cnn, "--plugin", ONCE)


SLOPES = np.linspace(-0.5, 0.5, 10, dtype=np.float32).reshape(10, 1, 1)


def prelu_network(path, op):
    """With 10 channels, there are gaps between the pixels in each type."""
    model = Model()
    features = model.conv(model.input("x", ["batch", 8, 9, 11]), 8, 10, 3)
    model.output("y", model.conv(model.node(op, features, model.constant(SLOPES)), 10, 6, 1))
    return model.save(path)


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def plugin_steps(kiln, engine):
    steps = kiln.json("inspect", engine, "--plugin", PRELU)["steps"]
    return [step for step in steps if step["operation"] == "plugin"]


def test_the_example_passes_verification(kiln):
    lines = kiln(
        "verify", prelu_network(kiln.folder / "m.onnx", "PReLU"), "--plugin", PRELU
    ).stdout.splitlines()
    checked = {line.split()[2] for line in lines if " PReLU '" in line}
    assert checked == {f"{t}{f},f32->{t}{f}" for t in ("f32", "f16", "i8") for f in ("", ":nhwc")}


def test_the_example_computes_what_the_onnx_operator_does(kiln):
    inputs = {"x": np.random.default_rng(0).normal(size=(3, 8, 9, 11)).astype(np.float32)}
    got = kiln.run(prelu_network(kiln.folder / "m.onnx", "PReLU"), inputs, "--plugin", PRELU)
    assert_matches_onnx_runtime(got, prelu_network(kiln.folder / "plain.onnx", "PRelu"), inputs)


@pytest.mark.skipif(not MTCNN.is_dir(), reason="needs ../shared/corpus")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 1e-2), ("int8", 0.1)])
def test_the_example_replaces_the_prelu_of_pnet(kiln, precision, tolerance):
    pnet = [MTCNN / "det1.prototxt", "--weights", MTCNN / "det1.caffemodel"]
    pnet += ["--shape", "data=1x3x12x12:1x3x48x64:1x3x96x128"]
    images = np.random.default_rng(0).uniform(-1, 1, (8, 3, 40, 52)).astype(np.float32)
    np.savez(kiln.folder / "samples.npz", data=images)
    calibration = ["--calib", "samples.npz"] if precision == "int8" else []
    kiln("build", *pnet, "--plugin", PRELU, "--precision", precision, *calibration, "-o", "pnet.engine")

    steps = plugin_steps(kiln, "pnet.engine")
    assert [step["layers"] for step in steps] == [["PReLU1"], ["PReLU2"], ["PReLU3"]]
    assert all((step["precision"] == "int8") == (precision == "int8") for step in steps)
    got = kiln.run("pnet.engine", {"data": images[:1]}, "--plugin", PRELU)
    for name, want in kiln.run(pnet[0], {"data": images[:1]}, *pnet[1:], "--device", "cpu").items():
        assert relative_error(got[name], want) < tolerance
