"""cuBLASLt and cuDNN as sources of tactics. tests/tactics forces each of their candidates."""

import subprocess

import numpy as np
import onnx
import pytest
from cli_support import Kiln, Model, assert_matches_onnx_runtime
from onnx import numpy_helper

FLAGS = ("--shape", "1x8x1x1:2x8x1x1:3x8x1x1", "--tactics", "cudnn,cublaslt")


def pixels(batch):
    return {"x": np.random.default_rng(batch).normal(size=(batch, 8, 1, 1)).astype(np.float32)}


def one_layer_for_each():
    """Its images are single pixels, which lie alike in every format, so no timing can avoid a library."""
    model = Model()
    features = model.node("Sigmoid", model.conv(model.input("x", ["batch", 8, 1, 1]), 8, 16, 3))
    model.output(
        "y", model.node("Gemm", model.node("Flatten", features), model.weights(16, 12), model.weights(12))
    )
    return model


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with a model, and its engine of nothing but the libraries and the general families."""
    kiln = Kiln(tmp_path_factory.mktemp("libraries"))
    done = kiln("build", one_layer_for_each().save(kiln.folder / "m.onnx"), "-o", "e.engine", *FLAGS)
    if "for the CPU" in done.stderr or "not found" in done.stderr:
        pytest.skip("It needs a GPU, cuBLASLt and cuDNN")
    return kiln.folder


def stand_in(folder, source):
    """The path of a shared library made from C source."""
    (folder / "stand_in.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "stand_in.c", "-o", "stand_in.so"], cwd=folder, check=True)
    return str(folder / "stand_in.so")


def test_an_engine_names_its_libraries_and_runs_at_each_shape(kiln, built):
    assert {name.split()[0] for name in kiln.json("inspect", built / "e.engine")["libraries"]} == {
        "cuBLASLt",
        "cuDNN",
    }
    assert "cuDNN 9" in kiln("inspect", built / "e.engine", env={"KILN_CUDNN": "absent.so"}).stdout
    for batch in (1, 3):
        assert_matches_onnx_runtime(
            kiln.run(built / "e.engine", pixels(batch)), built / "m.onnx", pixels(batch)
        )
    assert kiln.json("bench", built / "e.engine", "--runs", 3)["median_ms"] > 0


def test_a_refit_puts_kilns_own_kernels_in_their_place(kiln, built):
    kiln("build", built / "m.onnx", "-o", "old.engine", "--refittable", *FLAGS)
    model = onnx.load(built / "m.onnx")
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * -2, tensor.name))
    onnx.save(model, kiln.folder / "new.onnx")
    kiln("refit", "old.engine", "new.onnx", "-o", "new.engine")
    assert kiln.json("inspect", "new.engine")["libraries"] == []
    assert_matches_onnx_runtime(kiln.run("new.engine", pixels(3)), kiln.folder / "new.onnx", pixels(3))


def test_an_engine_says_which_library_it_lacks(kiln, built):
    np.savez(kiln.folder / "in.npz", **pixels(1))
    run = ("run", built / "e.engine", "--input", "in.npz")
    assert "cuDNN 9 was not found" in kiln.error(*run, env={"KILN_CUDNN": "absent.so"})
    old = stand_in(kiln.folder, "unsigned long cudnnGetVersion(void) { return 8907; }")
    assert "is cuDNN 8.9, but version 9 is needed" in kiln.error(*run, env={"KILN_CUDNN": old})
    assert "is not cuBLASLt" in kiln.error(*run, env={"KILN_CUBLASLT": old})


def test_a_build_loads_only_what_it_is_asked_to(kiln, built):
    fatal = stand_in(
        kiln.folder, "#include <stdlib.h>\n__attribute__((constructor)) void end(void) { abort(); }"
    )
    env = {"KILN_CUBLASLT": fatal, "KILN_CUDNN": "absent.so"}
    done = kiln("build", built / "m.onnx", "-o", "e.engine", "--tactics", "+cudnn,-winograd", env=env)
    assert "The family cudnn is left out" in done.stderr
    assert kiln.json("inspect", "e.engine")["libraries"] == []


def test_the_cpu_ignores_them(kiln, cnn):
    done = kiln("build", cnn, "-o", "e.engine", "--device", "cpu", "--tactics", "+cudnn,+cublaslt")
    assert "left out" not in done.stderr
