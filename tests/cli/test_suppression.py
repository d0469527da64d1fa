"""The ONNX nodes that suppress boxes, against ONNX Runtime's NonMaxSuppression."""

import numpy as np
import onnxruntime
import pytest
from cli_support import Model
from onnx import helper

RANDOM = np.random.default_rng(0)
INPUTS = {"boxes": RANDOM.random((2, 60, 4), np.float32), "scores": RANDOM.random((2, 3, 60), np.float32)}


def standard_model(path, **attributes):
    model = Model()
    operands = [model.input(name, array.shape) for name, array in INPUTS.items()]
    settings = [
        model.constant(np.array([value])) for value in (np.int64(50), np.float32(0.2), np.float32(0.6))
    ]
    model.output("kept", model.node("NonMaxSuppression", *operands, *settings, **attributes))
    return model.save(path)


PLUGINS = {
    "EfficientNMS_TRT": {
        "score_threshold": 0.6,
        "iou_threshold": 0.2,
        "max_output_boxes": 40,
        "background_class": 1,
    },
    "BatchedNMSDynamic_TRT": {
        "scoreThreshold": 0.6,
        "iouThreshold": 0.2,
        "keepTopK": 40,
        "topK": 60,
        "backgroundLabelId": 1,
    },
}


@pytest.mark.parametrize("plugin", PLUGINS)
def test_tensorrt_nodes_keep_the_same_boxes(kiln, plugin):
    model, names = Model(), ["count", "kept_boxes", "kept_scores", "classes"]
    boxes = model.node("Unsqueeze", model.input("boxes", [2, 60, 4]), model.constant(np.array([2])))
    scores = model.node("Transpose", model.input("scores", [2, 3, 60]), perm=[0, 2, 1])
    model.graph.node.append(helper.make_node(plugin, [boxes, scores], names, **PLUGINS[plugin]))
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    got = kiln.run(model.save(kiln.folder / "m.onnx"), INPUTS)

    (kept,) = onnxruntime.InferenceSession(str(standard_model(kiln.folder / "s.onnx"))).run(None, INPUTS)
    for image in range(2):
        rows = kept[(kept[:, 0] == image) & (kept[:, 1] != 1)]
        rows = rows[np.argsort(-INPUTS["scores"][tuple(rows.T)])]
        count = len(rows)
        assert got["count"][image] == [count]
        np.testing.assert_array_equal(got["classes"][image, :count], rows[:, 1])
        want = np.pad(INPUTS["scores"][tuple(rows.T)], (0, 40 - count))
        np.testing.assert_array_equal(got["kept_scores"][image], want)
        np.testing.assert_array_equal(got["kept_boxes"][image, :count], INPUTS["boxes"][image, rows[:, 2]])
