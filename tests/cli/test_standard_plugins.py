"""TensorRT's standard plugins, which need no library, against plain NumPy."""

import itertools

import numpy as np
import pytest
import uff_writer as uff
from cli_support import node_model

VARIANCES = [0.1, 0.15, 0.2, 0.25]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def assert_close(outputs, wanted):
    for got, want in zip(outputs.values(), wanted, strict=True):
        assert got.shape == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.fixture
def check(kiln):
    def compare(op, arrays, wanted, **attributes):
        inputs = {f"x{i}": array for i, array in enumerate(arrays)}
        model = node_model(op, inputs, len(wanted), domain="TRT", **attributes).save(kiln.folder / "m.onnx")
        assert_close(kiln.run(model, inputs), wanted)

    return compare


X = normal(2, 8, 4, 6)
SCALES, BIASES = normal(8), normal(1, 8)[0]


def test_activations(check):
    check(
        "LReLU_TRT", [X], [np.where(X > 0, X, 0.1 * X)], negSlope=0.1, plugin_version="1", plugin_namespace=""
    )
    check("Clip_TRT", [X], [X.clip(-0.5, 1)], clipMin=-0.5, clipMax=1.0)


@pytest.mark.parametrize(("across", "shared"), [(0, 0), (0, 1), (1, 0)])
def test_normalize(check, across, shared):
    weights = SCALES[:1] if shared else SCALES
    norms = np.sqrt((X * X).sum((1, 2, 3) if across else 1, keepdims=True) + 0.5)
    settings = {"acrossSpatial": across, "channelShared": shared, "nbWeights": 1, "eps": 0.5}
    check("Normalize_TRT", [X], [X / norms * weights[:, None, None]], weights=weights.tolist(), **settings)


def normalized_in_groups(groups, epsilon):
    rows = X.reshape(2, groups, -1)
    rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + epsilon)
    return rows.reshape(X.shape) * SCALES[:, None, None] + BIASES[:, None, None]


def test_instance_and_group_normalization(check):
    y, settings = (
        normalized_in_groups(8, 0.1),
        {"scales": SCALES.tolist(), "bias": BIASES.tolist(), "epsilon": 0.1},
    )
    check("InstanceNormalization_TRT", [X], [y], **settings)
    check("InstanceNormalization_TRT", [X], [np.where(y > 0, y, 0.2 * y)], relu=1, alpha=0.2, **settings)
    check(
        "GroupNormalizationPlugin", [X, SCALES, BIASES], [normalized_in_groups(2, 0.1)], num_groups=2, eps=0.1
    )


def test_region(check):
    x = normal(2, 3 * 9, 2, 5)
    y = x.reshape(2, 3, 9, 2, 5).copy()
    y[:, :, [0, 1, 4]] = sigmoid(y[:, :, [0, 1, 4]])
    y[:, :, 5:] = np.exp(y[:, :, 5:]) / np.exp(y[:, :, 5:]).sum(2, keepdims=True)
    check("Region_TRT", [x], [y.reshape(x.shape)], num=3, coords=4, classes=4)


def test_reorg(check):
    n, c, h, w = np.indices(X.shape)
    row, column = h * 2 + c // 2 // 2, w * 2 + c // 2 % 2
    y = X.ravel()[((n * 2 + c % 2) * 8 + row) * 12 + column]
    check("Reorg_TRT", [X], [y.reshape(2, 32, 2, 3)], stride=2)


def test_flatten_concat(check):
    parts = [normal(2, 5, 1, 4), normal(2, 3, 1, 4)]
    joined = np.hstack([part.reshape(2, -1) for part in parts])
    check("FlattenConcat_TRT", parts, [joined.reshape(2, 32, 1, 1)], axis=1, ignoreBatch=0)


def priors(centres_down, centres_across, sizes):
    """[1, 2, count * 4, 1]"""
    cells = itertools.product(centres_down, centres_across, sizes)
    boxes = np.float32([[x - w / 2, y - h / 2, x + w / 2, y + h / 2] for y, x, (w, h) in cells])
    return np.float32([boxes, np.broadcast_to(VARIANCES, boxes.shape)]).reshape(1, 2, -1, 1)


@pytest.mark.parametrize("given", [{}, {"imgH": 40, "imgW": 50, "stepH": 8.0, "stepW": 7.0, "clip": 1}])
def test_prior_box(check, given):
    height, width = given.get("imgH", 20), given.get("imgW", 36)
    down, across = (
        (np.arange(4) + 0.25) * given.get("stepH", 5),
        (np.arange(6) + 0.25) * given.get("stepW", 6),
    )
    sizes = []
    for least, greatest in ((4.5, 8), (10, 22.5)):
        between = (least * greatest) ** 0.5
        sizes += [(least, least), (between, between), (least * 2, least / 2), (least / 2, least * 2)]
    want = priors(down / height, across / width, np.array(sizes) / [width, height])
    settings = {
        "minSize": [4.5, 10.0],
        "maxSize": [8.0, 22.5],
        "aspectRatios": [1.0, 4.0],
        "flip": 1,
        "offset": 0.25,
    }
    wanted = [want.clip(0, 1) if given else want]
    check("PriorBox_TRT", [X, normal(2, 3, 20, 36)], wanted, variance=VARIANCES, **settings, **given)


GRID = {"numLayers": 3, "minSize": 0.2, "maxSize": 0.8, "aspectRatios": [1.0, 4.0, 0.25, 9.0]}
GRID |= {"featureMapShapes": [3, 2, 1], "variance": VARIANCES}


def grid_anchors():
    layers = [[(0.1, 0.1), (0.4, 0.1), (0.1, 0.4)]]
    for scale, following in ((0.5, 0.8), (0.8, 1)):
        layers.append(
            [(scale * root, scale / root) for root in (1, 2, 0.5, 3)] + [((scale * following) ** 0.5,) * 2]
        )
    centres = [(np.arange(cells) + 0.5) / cells for cells in (3, 2, 1)]
    return [priors(axis, axis, sizes) for axis, sizes in zip(centres, layers, strict=True)]


def test_grid_anchor(check):
    check("GridAnchor_TRT", [X], grid_anchors(), **GRID)


def overlap(a, b, extra):
    a, b = (np.sort(box.reshape(2, 2), axis=0) + [[0], [extra]] for box in (a, b))
    shared = (np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])).clip(0).prod()
    return shared / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - shared)


def detections(boxes, scores, least, iou, limit, background, top=None, agnostic=False, extra=0):
    """Rows of class, score and box. The classes are on axis 2 of the boxes and of the scores."""
    rows = np.zeros((len(scores), limit, 6))
    rows[..., 0] = -1
    for image, table in enumerate(scores):
        labels = [label for label in range(table.shape[1]) if label != background]
        ranked = [(table[i, label], label, i) for label in labels for i in np.argsort(-table[:, label])[:top]]
        kept = []
        for score, label, i in sorted(ranked, reverse=True):
            box = boxes[image, i, label % boxes.shape[2]]
            rivals = [np.array(row[2:]) for row in kept if agnostic or row[0] == label]
            if score > least and all(overlap(box, other, extra) <= iou for other in rivals):
                kept.append([label, score, *box])
        rows[image, : len(kept)] = kept[:limit]
    return rows


def counts(rows):
    return (rows[..., 0] >= 0).sum(1, keepdims=True)


def around(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


@pytest.mark.parametrize(
    ("box_classes", "coding", "has_anchors", "agnostic"),
    [(1, 0, False, 0), (1, 1, False, 1), (3, 0, True, 1), (3, 1, True, 0)],
)
def test_efficient_nms(check, box_classes, coding, has_anchors, agnostic):
    given, anchors, logits = (
        sigmoid(normal(2, 30, box_classes, 4)),
        sigmoid(normal(1, 30, 4)),
        normal(2, 30, 3),
    )
    boxes, anchor = given, anchors[:, :, None]
    if coding and has_anchors:
        boxes = around(
            given[..., :2] * anchor[..., 2:] + anchor[..., :2], np.exp(given[..., 2:]) * anchor[..., 2:]
        )
    elif coding:
        boxes = around(given[..., :2], given[..., 2:])
    elif has_anchors:
        boxes = sum(np.sort(x.reshape(*x.shape[:3], 2, 2), axis=3) for x in (given, anchor)).reshape(
            given.shape
        )
    rows = detections(boxes, sigmoid(logits), 0.55, 0.3, 20, 1, agnostic=agnostic)
    settings = {"score_threshold": 0.55, "iou_threshold": 0.3, "max_output_boxes": 20, "background_class": 1}
    settings |= {"score_activation": 1, "box_coding": coding, "class_agnostic": agnostic}
    inputs = [given[:, :, 0] if box_classes == 1 else given, logits] + [anchors] * has_anchors
    check(
        "EfficientNMS_TRT",
        inputs,
        [counts(rows), rows[..., 2:], rows[..., 1], rows[..., 0].clip(0)],
        **settings,
    )


def test_efficient_nms_counts_a_threshold_that_is_just_reached(check):
    boxes, scores = np.float32([[[0, 0, 2, 2], [0, 0, 2, 1]]]), np.float32([[[0.5], [0.5]]])
    wanted = [[[1]], [[[0, 0, 2, 2], [0, 0, 0, 0]]], [[0.5, 0]], [[0, 0]]]
    check("EfficientNMS_TRT", [boxes, scores], wanted, max_output_boxes=2)


@pytest.mark.parametrize(
    ("op", "box_classes", "pixels"), [("BatchedNMS_TRT", 1, 0), ("BatchedNMSDynamic_TRT", 3, 1)]
)
def test_batched_nms(check, op, box_classes, pixels):
    boxes, scores = normal(2, 30, box_classes, 4) * (8 if pixels else 1), sigmoid(normal(2, 30, 3))
    rows = detections(boxes, scores, 0.4, 0.15, 16, 0, top=12, extra=pixels)
    settings = {
        "scoreThreshold": 0.4,
        "iouThreshold": 0.15,
        "keepTopK": 16,
        "topK": 12,
        "backgroundLabelId": 0,
    }
    settings |= {
        "shareLocation": int(box_classes == 1),
        "numClasses": 3,
        "isNormalized": 1 - pixels,
        "clipBoxes": 1 - pixels,
    }
    kept = rows[..., 2:] if pixels else rows[..., 2:].clip(0, 1)
    count = counts(rows) if "Dynamic" in op else counts(rows)[:, 0]
    check(op, [boxes, scores], [count, kept, rows[..., 1], rows[..., 0]], **settings)


@pytest.mark.parametrize(("caffe", "iou"), [(1, 6 / 12), (0, 2 / 16)])
def test_batched_nms_adds_a_pixel_to_the_intersection_only_for_caffe(check, caffe, iou):
    """Either way, each of these boxes has an area of 9."""
    boxes, scores = np.float32([[[[0, 0, 2, 2]], [[1, 0, 3, 2]]]]), np.float32([[[0.9], [0.8]]])
    settings = {"topK": 2, "keepTopK": 2, "isNormalized": 0, "clipBoxes": 0, "caffeSemantics": caffe}
    both = [[[2]], boxes[:, :, 0], [[0.9, 0.8]], [[0, 0]]]
    first = [[[1]], [[[0, 0, 2, 2], [0, 0, 0, 0]]], [[0.9, 0]], [[0, -1]]]
    check("BatchedNMSDynamic_TRT", [boxes, scores], both, iouThreshold=iou + 0.01, **settings)
    check("BatchedNMSDynamic_TRT", [boxes, scores], first, iouThreshold=iou - 0.01, **settings)


ANCHORS = np.concatenate(grid_anchors(), 2)
COUNT = ANCHORS.shape[2] // 4
NMS = {"numClasses": 3, "topK": 20, "keepTopK": 15, "confidenceThreshold": 0.7, "nmsThreshold": 0.4}
NMS |= {"backgroundLabelId": 0, "confSigmoid": 1, "isNormalized": 1}


def ssd_outputs(offsets, logits, code, variances=VARIANCES):
    anchor = ANCHORS[0, 0].reshape(COUNT, 1, 4)
    centre, size = (anchor[..., :2] + anchor[..., 2:]) / 2, anchor[..., 2:] - anchor[..., :2]
    offsets = (offsets[..., [1, 0, 3, 2]] if code == 3 else offsets) * variances
    boxes = around(centre + offsets[..., :2] * size, np.exp(offsets[..., 2:]) * size)
    if code in (0, 2):
        boxes = anchor + offsets * (np.tile(size, 2) if code == 2 else 1)
    rows = detections(boxes, sigmoid(logits), 0.7, 0.4, 15, 0, top=20)
    rows[..., 2:] = rows[..., 2:].clip(0, 1)
    images = np.indices((2, 15, 1))[0]
    return [np.concatenate([images, rows], 2)[:, None], counts(rows)[..., None, None]]


@pytest.mark.parametrize(("code", "box_classes", "encoded"), [(0, 1, 0), (1, 3, 0), (2, 1, 1)])
def test_nms(check, code, box_classes, encoded):
    offsets, logits = normal(2, COUNT, box_classes, 4), normal(2, COUNT, 3)
    wanted = ssd_outputs(offsets, logits, code, 1 if encoded else VARIANCES)
    settings = {"codeType": code, "shareLocation": int(box_classes == 1), "varianceEncodedInTarget": encoded}
    inputs = [logits.reshape(2, -1, 1, 1), offsets.reshape(2, -1, 1, 1), ANCHORS]
    check("NMS_TRT", inputs, wanted, inputOrder=[1, 0, 2], **settings, **NMS)


def test_the_head_of_a_tensorflow_ssd_in_uff(kiln):
    inputs = {"near": normal(2, 27, 1, 4), "far": normal(2, COUNT - 27, 1, 4), "logits": normal(2, COUNT, 3)}
    model = uff.save(
        kiln.folder / "ssd.uff",
        *(uff.node(name, "Input", shape=list(array.shape)) for name, array in inputs.items()),
        uff.node("grid", "_GridAnchor_TRT", **GRID),
        uff.node("priors", "Concat", "grid", axis=2),
        uff.node("offsets", "_FlattenConcat_TRT", "near", "far", axis_u_int=1),
        uff.node("scores", "_FlattenConcat_TRT", "logits"),
        uff.node("NMS", "_NMS_TRT", "offsets", "priors", "scores", shareLocation=True, **NMS),
    )
    got = kiln.run(model, inputs)
    assert list(got) == ["NMS", "NMS_1"]
    assert_close(got, ssd_outputs(np.concatenate([inputs["near"], inputs["far"]], 1), inputs["logits"], 3))


def test_a_uff_image_reaches_a_plugin_with_its_channels_first(kiln):
    model = uff.save(
        kiln.folder / "m.uff",
        uff.node("x", "Input", shape=[2, 4, 6, 8]),
        uff.node(
            "y", "_InstanceNormalization_TRT", "x", scales=SCALES.tolist(), bias=BIASES.tolist(), epsilon=0.1
        ),
    )
    assert_close(
        kiln.run(model, {"x": X}, "--uff-nchw"), [normalized_in_groups(8, 0.1).transpose(0, 2, 3, 1)]
    )


@pytest.mark.parametrize(
    ("op", "attributes", "words"),
    [
        ("LReLU_TRT", {}, "The attribute 'negSlope' is missing"),
        ("Clip_TRT", {"clipMin": "low", "clipMax": 1.0}, "'clipMin' must hold numbers"),
        ("Reorg_TRT", {"stride": 0}, "'stride' must be positive"),
        ("Reorg_TRT", {"stride": 3}, "the channels, which must be a multiple of 9"),
        ("Region_TRT", {"num": 2, "classes": 3}, "its channels"),
        ("NMS_TRT", {}, "NMS_TRT takes at least 3 inputs, but has 1"),
        ("GridAnchor_TRT", GRID | {"numLayers": 4}, "for each of the 4 layers"),
    ],
)
def test_a_wrong_node_is_refused(kiln, op, attributes, words):
    assert words in kiln.error(
        "inspect", node_model(op, {"x": X}, 1, **attributes).save(kiln.folder / "m.onnx")
    )


def test_an_unknown_attribute_gets_a_warning(kiln):
    model = node_model("LReLU_TRT", {"x": X}, 1, negSlope=0.1, slope=0.2).save(kiln.folder / "m.onnx")
    assert "LReLU_TRT has no attribute 'slope'" in kiln("inspect", model).stderr
