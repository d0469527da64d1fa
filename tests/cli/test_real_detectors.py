"""The detector and the examples on the corpus of real models, where that is there."""

import gzip
import os
import re
import subprocess

import numpy as np
import pytest
from cli_support import BUILD, ROOT
from PIL import Image

CORPUS = ROOT.parent / "shared/corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="There is no ../shared.")


def example(kiln, name, *arguments):
    environment = os.environ | {"KILN_CACHE_DIR": str(kiln.folder / "cache")}
    command = [BUILD / "bin" / name, *arguments]
    return subprocess.run(
        command, cwd=kiln.folder, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def test_one_program_converts_lenet_and_another_runs_it(kiln):
    lenet = CORPUS / "caffe/lenet"
    example(kiln, "convert_caffe", lenet / "lenet.prototxt", lenet / "lenet_iter_10000.caffemodel", "e")
    digits = gzip.decompress((CORPUS / "images/mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    for digit, label in zip(
        np.frombuffer(digits, np.uint8, offset=16).reshape(-1, 28, 28), "721", strict=False
    ):
        Image.fromarray(digit).save(kiln.folder / "digit.png")
        assert example(kiln, "run_caffe", "e", "digit.png").startswith(f"Class {label},")


def test_mtcnn_finds_the_astronaut(kiln):
    (face,) = example(
        kiln, "find_faces", CORPUS / "caffe/mtcnn", CORPUS / "images/astronaut.png"
    ).splitlines()
    *box, score = map(float, re.findall(r"\d+(?:\.\d+)?", face))
    np.testing.assert_allclose(box, [180, 65, 268, 175], atol=12)
    assert score > 0.99


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_yolo_fastest_finds_the_dog_the_bicycle_and_the_car(kiln, precision):
    model = CORPUS / "darknet/yolo-fastest/yolo-fastest-1.1"
    flags = [
        "--weights",
        f"{model}.weights",
        "--names",
        CORPUS / "darknet/coco.names",
        "--precision",
        precision,
    ]
    flags += ["--calib", CORPUS / "images"] if precision == "int8" else []
    (result,) = kiln.json("detect", f"{model}.cfg", CORPUS / "images/dog.jpg", *flags)
    for name, (x, y) in {"dog": (220, 380), "bicycle": (400, 290), "car": (580, 125)}.items():
        boxes = [found["box"] for found in result["detections"] if found["name"] == name]
        assert any(left < x < right and top < y < bottom for left, top, right, bottom in boxes), name
