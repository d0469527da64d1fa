"""Attention as whole engines compute it."""

import numpy as np
import pytest
from cli_support import assert_matches_onnx_runtime, attention_with_heads_first, encoder_layer


def random_floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("hidden", [np.finfo(np.float32).min, -np.inf])
def test_a_fully_masked_row_behaves_as_in_the_model(kiln, hidden):
    model = encoder_layer().save(kiln.folder / "m.onnx")
    inputs = {"x": random_floats(3, 9, 128), "bias": np.zeros((3, 1, 1, 9), np.float32)}
    inputs["bias"][1, ..., 4:] = hidden
    inputs["bias"][2] = hidden
    outputs = kiln.run(model, inputs, "--device", "cpu")
    assert np.isnan(outputs["y"][2]).all() == (hidden == -np.inf)
    assert_matches_onnx_runtime(outputs, model, inputs)


def test_operands_with_their_heads_first_give_the_models_result(kiln):
    model = attention_with_heads_first().save(kiln.folder / "m.onnx")
    inputs = {"q": random_floats(2, 3, 5, 8), "k": random_floats(2, 3, 7, 8), "v": random_floats(2, 3, 7, 16)}
    assert_matches_onnx_runtime(kiln.run(model, inputs, "--device", "cpu"), model, inputs)
