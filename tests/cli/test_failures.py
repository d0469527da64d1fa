"""Wrong usage, bad models and damaged engines."""

import resource
import shutil
import signal

import numpy as np
import pytest
from cli_support import NO_GPU, Model, images


@pytest.mark.parametrize(
    "flags",
    [
        "--frobnicate",
        "second.onnx",
        "--precision fp4",
        "--device gpu",
        "--device cuda:x",
        "--shape image=1x3x",
        "--shape image=1,3",
        "--shape image=-1x3",
        "--shape image=1x3:2x3",
        "--shape image=99999999999999999999",
        "--workspace lots",
        "--workspace 1Q",
        "--workspace nan",
        "--threads 0",
        "--target hopper",
        "--target sm_80 --device cpu",
    ],
)
def test_wrong_flags_exit_with_2(kiln, cnn, flags):
    assert "--help" in kiln.error("build", cnn, "-o", "e.engine", *flags.split(), code=2)


@pytest.mark.parametrize("line", ["", "bake", "build", "build m.onnx", "run", "bench e.engine --runs 0"])
def test_incomplete_commands_exit_with_2(kiln, line):
    done = kiln(*line.split(), code=2)
    assert done.stdout == "" and "--help" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--precision int8", "needs calibration data"),
        ("--precision int8 --calib absent.npz", "absent.npz"),
        ("--precision best --max-error 0.1", "needs calibration samples"),
        ("--layer-precision head=fp32", "matches no layer"),
        ("--weights m.caffemodel", "Only a Caffe prototxt"),
        ("--shape image=1x3x9x11 --shape picture=1x3x9x11", "'image'"),
        ("--shape image=1x4x9x11", "axis 1"),
        ("--device cuda", "NVIDIA driver"),
        ("--target sm_1", "sm_1"),
    ],
)
def test_a_build_that_cannot_be_done_says_why(kiln, cnn, flags, words):
    assert words in kiln.error("build", cnn, "-o", "e.engine", *flags.split(), env=NO_GPU)
    assert not (kiln.folder / "e.engine").exists()


@pytest.mark.parametrize("command", ["build -o e.engine", "run", "bench", "inspect"])
@pytest.mark.parametrize("source", ["absent.onnx", "folder", "empty", "notes.txt", "half.onnx"])
def test_a_bad_source_is_named(kiln, cnn, command, source):
    (kiln.folder / "folder").mkdir()
    (kiln.folder / "empty").touch()
    (kiln.folder / "notes.txt").write_text("Dear diary,\n")
    (kiln.folder / "half.onnx").write_bytes(cnn.read_bytes()[:500])
    assert source in kiln.error(*command.split(), source)


def test_a_vast_computed_constant_is_refused(kiln):
    model = Model()
    sizes = model.constant(np.array([1 << 20, 1 << 20]))
    model.output("y", model.node("Softmax", model.node("ConstantOfShape", sizes)))
    message = kiln.error("build", model.save(kiln.folder / "m.onnx"), "-o", "e.engine", "--device", "cpu")
    assert "a constant of 1099511627776 elements" in message


def test_every_unsupported_node_is_listed(kiln):
    model = Model()
    model.output("y", model.node("Unheard", model.node("Relu", model.node("Unknown", model.input("x", [1])))))
    message = kiln.error("build", model.save(kiln.folder / "m.onnx"), "-o", "e.engine")
    assert "Unheard" in message and "Unknown" in message


def test_models_and_engines_are_not_mistaken_for_each_other(kiln, cnn, cnn_engine):
    assert "kiln build" in kiln.error("bench", cnn)
    assert "an engine already" in kiln.error("build", cnn_engine, "-o", "e.engine")


def test_a_shape_out_of_range_is_named(kiln, cnn_engine):
    np.savez(kiln.folder / "in.npz", **images(5))
    message = kiln.error("run", cnn_engine, "--input", "in.npz")
    assert "'image'" in message and "5" in message and "1 to 4" in message
    assert "4x3x9x11" in kiln.error("bench", cnn_engine, "--shape", "9999999x3x9x11")


DAMAGE = {
    "empty": lambda whole: b"",
    "cut short": lambda whole: whole[:-1],
    "too long": lambda whole: whole + b"\n",
    "header does not match": lambda whole: whole[:20] + bytes([whole[20] ^ 1]) + whole[21:],
    "content does not match": lambda whole: whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:],
    "text mode": lambda whole: whole.replace(b"\n", b"\r\n"),
    "TensorRT": lambda whole: b"ftrt" + bytes(100),
    "not a Kiln engine": lambda whole: bytes(len(whole)),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_engine_is_refused(kiln, cnn_engine, words):
    (kiln.folder / "bad.engine").write_bytes(DAMAGE[words](cnn_engine.read_bytes()))
    for command in ("run", "bench", "inspect"):
        message = kiln.error(command, "bad.engine")
        assert "bad.engine" in message and words in message


def test_an_output_never_replaces_a_source(kiln, cnn):
    shutil.copy(cnn, kiln.folder / "m.onnx")
    np.savez(kiln.folder / "in.npz", **images(1))
    assert "overwrite" in kiln.error("build", "m.onnx", "-o", "./m.onnx", code=2)
    assert "overwrite" in kiln.error("run", "m.onnx", "--input", "in.npz", "--output", "in.npz", code=2)
    assert (kiln.folder / "m.onnx").read_bytes() == cnn.read_bytes()
    assert "no folder" in kiln.error("build", cnn, "-o", "absent/e.engine")


@pytest.mark.parametrize("command", ["build", "run"])
def test_a_full_disk_leaves_the_old_file_whole(kiln, cnn, cnn_engine, command):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    np.savez(kiln.folder / "in.npz", **images(1))
    old = kiln.folder / "out" / "old"
    old.parent.mkdir()
    old.write_text("precious")
    source = [cnn] if command == "build" else [cnn_engine, "--input", "in.npz"]
    assert "old" in kiln.error(command, *source, "-o", old, "--device", "cpu", preexec_fn=limit_file_size)
    assert old.read_text() == "precious" and list(old.parent.iterdir()) == [old]
