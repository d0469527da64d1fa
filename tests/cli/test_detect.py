"""`kiln detect`, on models whose boxes are known."""

import json
import struct

import numpy as np
import pytest
from cli_support import Kiln, Model
from PIL import Image, ImageOps

SIDE, CELL = 64, 8
CELLS = SIDE // CELL
ANCHORS = np.array([[9, 7], [20.5, 30], [33, 21]])


def colour_finder(path, objectness=False):
    """An ONNX YOLO whose box is its cell, and whose three classes score that cell's red, green and blue."""
    model = Model()
    x = model.input("images", ["batch", 3, SIDE, SIDE])
    means = model.node("AveragePool", x, kernel_shape=[CELL] * 2, strides=[CELL] * 2)
    scores = model.node("Reshape", means, model.constant(np.array([0, 3, -1])))
    down, across = (np.mgrid[:CELLS, :CELLS].reshape(2, -1) + 0.5) * CELL
    rows = [across, down, *np.full((2, CELLS**2), CELL), *np.full((int(objectness), CELLS**2), 0.9)]
    room = model.node("Pad", scores, model.constant(np.array([0, len(rows), 0, 0, 0, 0])))
    head = model.node("Add", room, model.constant(np.pad(np.float32(rows), [(0, 3), (0, 0)])))
    model.output("head", model.node("Transpose", head, perm=[0, 2, 1]) if objectness else head)
    return model.save(path)


def picture(colour, box=(32, 16, 48, 32), size=(128, 64)):
    """At half size, the box fills one cell of the letterboxed image."""
    image = Image.new("RGB", size)
    image.paste(colour, box)
    return image


def found_in(result):
    return [(found["class"], *np.round(found["box"])) for found in result["detections"]]


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    flags = ["--detect", "--batch", 3, "--min-score", 0.7, "--device", "cpu"]
    Kiln(folder)("build", colour_finder(folder / "m.onnx"), "-o", "m.engine", *flags)
    return folder / "m.engine"


def test_a_folder_of_mixed_images_runs_in_batches(kiln, engine):
    (kiln.folder / "in/deeper").mkdir(parents=True)
    picture("red").save(kiln.folder / "in/a.png")
    picture("lime", (8, 40, 16, 48), (32, 64)).save(kiln.folder / "in/b é.png")
    picture("white").convert("L").save(kiln.folder / "in/c.png")
    picture("blue", (1280, 640, 1920, 1280), (5120, 2560)).save(kiln.folder / "in/d.jpg")
    clear = picture("red").convert("RGBA")
    clear.paste((0, 255, 0, 0), (96, 32, 112, 48))
    clear.paste("black", (32, 16, 48, 32))
    clear.save(kiln.folder / "in/deeper/e.png")
    (kiln.folder / "in/notes.txt").write_text("Not an image.")
    results = kiln.json("detect", engine, "in")
    assert [found_in(result) for result in results] == [
        [(0, 32, 16, 48, 32)],
        [(1, 8, 40, 16, 48)],
        [(0, 32, 16, 48, 32)],
        [(2, 1280, 640, 1920, 1280)],
        [(0, 96, 32, 112, 48)],  # White, and not the hidden green.
    ]
    assert [results[1][key] for key in ("image", "width", "height")] == ["in/b é.png", 32, 64]


def test_every_exif_orientation_is_honoured(kiln, engine):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        picture("blue", (16, 0, 32, 16)).save(kiln.folder / f"{orientation}.jpg", exif=exif, subsampling=0)
        upright = ImageOps.exif_transpose(Image.open(kiln.folder / f"{orientation}.jpg"))
        upright.save(kiln.folder / f"{orientation}.png")
    results = [found_in(result) for result in kiln.json("detect", engine, ".")]
    assert results[0::2] == results[1::2]
    assert len({tuple(found) for found in results}) == 8


def test_results_are_named_drawn_and_numbered_as_in_coco(kiln, engine):
    picture("lime").save(kiln.folder / "000139.png")
    (kiln.folder / "names").write_bytes("\ufeffred\r\n grün \r\nblue\r\n\r\n".encode())
    assert "grün " in kiln("detect", engine, "000139.png", "--names", "names", "--draw", "out").stdout
    drawn = np.asarray(Image.open(kiln.folder / "out/000139.boxes.jpg"))
    assert drawn[4:16, 32:70].mean() > 80 > 10 > drawn[40:].mean()
    (result,) = json.loads(kiln("detect", engine, "000139.png", "--coco").stdout)
    assert result == {"image_id": 139, "category_id": 2, "bbox": [32, 16, 16, 16], "score": 1}


@pytest.mark.parametrize(
    ("fit", "want"),
    [("stretch", [(0, 32, 16, 48, 24), (0, 32, 24, 48, 32)]), ("crop", [(0, 32, 16, 40, 24)])],
)
def test_a_yolov5_head_with_other_preprocessing(kiln, fit, want):
    picture("blue").save(kiln.folder / "a.png")
    model = colour_finder(kiln.folder / "m.onnx", objectness=True)
    flags = ["--image-resize", fit, "--image-bgr", "--image-scale", "1/510", "--max-boxes", len(want)]
    (result,) = kiln.json("detect", model, "a.png", *flags)
    assert found_in(result) == want
    assert result["detections"][0]["score"] == pytest.approx(0.45, abs=0.01)


def test_int8_calibrates_from_a_folder_of_images(kiln):
    (kiln.folder / "in").mkdir()
    for colour in ("red", "lime", "blue"):
        picture(colour, (0, 0, 8, 8), (8, 8 + len(colour))).save(kiln.folder / f"in/{colour}.png")
    flags = [
        "--weights",
        darknet_model(kiln.folder, "[yolo]\nmask=1,2")[0],
        "--max-boxes",
        1,
        "--max-overlap",
        1,
    ]
    exact = kiln.json("detect", "m.cfg", "in", *flags)
    rounded = kiln.json("detect", "m.cfg", "in", *flags, "--precision", "int8", "--calib", "in")
    for a, b in zip(exact, rounded, strict=True):
        assert a["detections"][0]["score"] == pytest.approx(b["detections"][0]["score"], abs=0.05)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def darknet_model(folder, head, anchors=2, activation="linear"):
    """One convolution from 48x32 pixels to 6x4 cells of 3 classes. Returns its weights' path and values."""
    random = np.random.default_rng(1)
    bias, kernel = random.normal(size=anchors * 8), random.normal(size=(anchors * 8, 3, CELL, CELL)) / 12
    (folder / "m.weights").write_bytes(
        struct.pack("<3iq", 0, 2, 0, 0) + np.float32([*bias, *kernel.flat]).tobytes()
    )
    (folder / "m.cfg").write_text(
        f"[net]\nwidth=48\nheight=32\nchannels=3\n[convolutional]\nfilters={anchors * 8}\nsize=8\nstride=8\n"
        f"activation={activation}\n{head}\nclasses=3\nnum=3\nanchors={', '.join(map(str, ANCHORS.flat))}\n"
    )
    return folder / "m.weights", bias, kernel


def suppressed(boxes, scores, min_score, max_overlap):
    """Rows of score, class and box, best first."""
    kept = []
    for label, index in sorted(np.argwhere(scores > min_score).tolist(), key=lambda at: -scores[tuple(at)]):
        box = boxes[index]
        others = np.array([row[2:] for row in kept if row[1] == label]).reshape(-1, 4)
        shared = (np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2])).clip(0).prod(1)
        union = (others[:, 2:] - others[:, :2]).prod(1) + (box[2:] - box[:2]).prod() - shared
        if np.all(shared / union <= max_overlap):
            kept.append([scores[label, index], label, *box])
    return np.array(kept)


@pytest.mark.parametrize("kind", ["yolo", "new_coords", "region"])
def test_darknet_heads_are_decoded(kiln, kind):
    head = "[region]\nsoftmax=1" if kind == "region" else "[yolo]\nmask=2,0\nscale_x_y=1.2"
    anchors, spread = (ANCHORS * CELL, 1) if kind == "region" else (ANCHORS[[2, 0]], 1.2)
    is_new = kind == "new_coords"
    weights, bias, kernel = darknet_model(
        kiln.folder, head + "\nnew_coords=1" * is_new, len(anchors), "logistic" if is_new else "linear"
    )
    pixels = np.random.default_rng(2).integers(256, size=(32, 48, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(kiln.folder / "a.png")

    raw = np.einsum("yixjc,kcij->yxk", pixels.reshape(4, 8, 6, 8, 3) / 255, kernel) + bias
    raw = raw.reshape(4, 6, len(anchors), 8)
    cells = np.stack(np.meshgrid(range(6), range(4)), -1)[:, :, None]
    centres = (sigmoid(raw[..., :2]) * spread - (spread - 1) / 2 + cells) * CELL
    sizes = (4 * sigmoid(raw[..., 2:4]) ** 2 if is_new else np.exp(raw[..., 2:4])) * anchors
    classes = np.exp(raw[..., 5:]) / np.exp(raw[..., 5:]).sum(-1, keepdims=True)
    scores = sigmoid(raw[..., 4:5]) * (classes if kind == "region" else sigmoid(raw[..., 5:]))
    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1).reshape(-1, 4)
    want = suppressed(boxes, scores.reshape(-1, 3).T, 0.1, 0.45)
    want[:, 2:] = want[:, 2:].clip(0, [48, 32, 48, 32])

    (result,) = kiln.json(
        "detect", "m.cfg", "a.png", "--weights", weights, "--min-score", 0.1, "--max-boxes", 300
    )
    got = np.array([[found["score"], found["class"], *found["box"]] for found in result["detections"]])
    assert 5 < len(want) < np.sum(scores > 0.1)
    np.testing.assert_allclose(got[:, :2], want[:, :2], atol=1e-4)
    np.testing.assert_allclose(got[:, 2:], want[:, 2:], atol=0.02)


@pytest.mark.parametrize(
    ("keys", "power"),
    [
        ("", None),
        ("nms_kind=default\nbeta_nms=0.9", None),
        ("nms_kind=greedynms\nbeta_nms=0.9", 0.6),
        ("nms_kind=diounms", 0.6),
        ("nms_kind=diounms\nbeta_nms=0.9", 0.9),
    ],
)
def test_the_last_darknet_head_chooses_the_kind_of_nms(kiln, keys, power):
    """Two cells side by side predict boxes of 24x16 pixels, in an image that fills half of the frame."""
    head = "[yolo]\nclasses=1\nnum=1\nanchors=24,16\n"
    (kiln.folder / "m.cfg").write_text(
        "[net]\nwidth=16\nheight=8\nchannels=3\n[convolutional]\nfilters=6\nsize=8\nstride=8\nactivation=linear\n"
        f"{head}nms_kind=diounms\nbeta_nms=0.1\n[route]\nlayers=0\n{head}{keys}\n"
    )
    weights = np.float32([0, 0, 0, 0, 9, 9, *np.zeros(6 * 3 * 8 * 8)])
    (kiln.folder / "m.weights").write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + weights.tobytes())
    Image.new("RGB", (8, 8)).save(kiln.folder / "a.png")
    # In sides of the image, the centres are 1 apart, and both boxes lie within 4x2.
    overlap = 0.5 - ((1 / (4**2 + 2**2)) ** power if power else 0)
    for margin, count in ((0.005, 2), (-0.005, 1)):
        flags = ("--weights", "m.weights", "--max-overlap", overlap + margin)
        assert len(kiln.json("detect", "m.cfg", "a.png", *flags)[0]["detections"]) == count


@pytest.mark.parametrize(
    ("keys", "words"), [("nms_kind=diou", "must be default"), ("nms_kind=diounms\nbeta_nms=0", "positive")]
)
def test_a_bad_kind_of_nms_is_refused(kiln, keys, words):
    weights = darknet_model(kiln.folder, f"[yolo]\nmask=0,1\n{keys}")[0]
    assert words in kiln.error("build", "m.cfg", "--weights", weights, "--detect", "-o", "m.engine")


SSD = """input: "data" input_shape { dim: [1, 3, 16, 16] }
layer { name: "cells" type: "Pooling" bottom: "data" top: "cells"
        pooling_param { pool: AVE kernel_size: 8 stride: 8 } }
layer { name: "scores" type: "Permute" bottom: "cells" top: "scores" permute_param { order: [0, 2, 3, 1] } }
layer { name: "four" type: "Pooling" bottom: "data" top: "four" pooling_param { kernel_size: 4 stride: 4 } }
layer { name: "one" type: "Slice" bottom: "four" top: "one" top: "rest" slice_param { slice_point: 1 } }
layer { name: "zeros" type: "Power" bottom: "one" top: "zeros" power_param { scale: 0 } }
layer { name: "priors" type: "PriorBox" bottom: "cells" bottom: "data" top: "priors"
        prior_box_param { min_size: 8 } }
layer { name: "out" type: "DetectionOutput" bottom: "zeros" bottom: "scores" bottom: "priors" top: "out"
        detection_output_param { num_classes: 3 code_type: CENTER_SIZE keep_top_k: 5 } }
"""


def test_a_caffe_ssd_takes_stretched_images_with_blue_first(kiln):
    (kiln.folder / "m.prototxt").write_text(SSD)
    picture("red", (64, 0, 128, 32)).save(kiln.folder / "red.png")
    picture("blue", (64, 0, 128, 32)).save(kiln.folder / "background.png")
    results = kiln.json("detect", "m.prototxt", "red.png", "background.png", "--random-weights")
    assert [found_in(result) for result in results] == [[(2, 64, 0, 128, 32)], []]


def test_a_damaged_image_costs_only_its_own_result(kiln, engine):
    picture("red").save(kiln.folder / "b.png")
    (kiln.folder / "a.png").write_bytes((kiln.folder / "b.png").read_bytes()[:60])
    done = kiln("detect", engine, ".", "--json", code=1)
    assert "a.png" in done.stderr
    assert [result["image"] for result in json.loads(done.stdout)] == ["./b.png"]


def test_mistakes_are_explained(kiln, engine, cnn, cnn_engine):
    picture("red").save(kiln.folder / "a.png")
    assert "kiln build --detect" in kiln.error("detect", cnn_engine, "a.png")
    assert "[1, 5]" in kiln.error("detect", cnn, "a.png")
    assert "absent.jpg" in kiln.error("detect", engine, "absent.jpg")
    assert "--detect" in kiln.error("build", cnn, "-o", "e", "--max-boxes", 3, code=2)
    assert "0 to 1" in kiln.error("detect", cnn, "a.png", "--min-score", 25, code=2)
    weights = darknet_model(kiln.folder, "[yolo]\nmask=1")[0]
    assert "need 8 channels" in kiln.error("detect", "m.cfg", "a.png", "--weights", weights)
