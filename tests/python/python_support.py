"""Models and checks that the Python package's tests share."""

import kilnrt
import numpy as np
import onnxruntime
import pytest
from cli_support import Model, echo_model, images

BATCHES = {"image": [(batch, 3, 9, 11) for batch in (1, 2, 4)]}
HAS_GPU = kilnrt._driver.gpu_name(0) is not None
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="There is no GPU.")


def echo(folder, shape, dtype=np.float32, **options):
    """An engine for y = x."""
    return kilnrt.build(echo_model(folder / "echo.onnx", shape, dtype), **{"device": "cpu"} | options)


def nonzero_model(path):
    """Its output's shape depends on the input's values."""
    model = Model()
    model.output("places", model.node("NonZero", model.input("x", [6])))
    return model.save(path)


def expected_scores(model, image):
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    return session.run(["scores"], {"image": image})[0]


def assert_scores(scores, model, image, tolerance=1e-5):
    np.testing.assert_allclose(scores, expected_scores(model, image), atol=tolerance, strict=True)


def image(batch):
    return images(batch)["image"]


def precisions(engine):
    return {step["precision"] for step in engine.inspect()["steps"]}
