"""RNN, GRU and LSTM in each of their variants, at a range of lengths and batch sizes."""

import json

import pytest
from node_graphs import check

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SIZES = [(1, 1), (7, 3), (4, 10)]
HIDDEN, FEATURES = 20, 6
VARIANTS = {
    "LSTM with everything": (
        "LSTM",
        "bias lengths states peepholes",
        {"direction": "bidirectional", "clip": 0.8},
    ),
    "LSTM with coupled gates": ("LSTM", "", {"direction": "reverse", "input_forget": 1}),
    "LSTM with other activations": (
        "LSTM",
        "bias",
        {
            "activations": ["HardSigmoid", "Softsign", "ScaledTanh"],
            "activation_alpha": [0.3, 0.9],
            "activation_beta": [0.4, 0.7],
        },
    ),
    "GRU that resets first": ("GRU", "bias lengths states", {"direction": "bidirectional"}),
    "GRU that resets last": ("GRU", "bias states", {"direction": "bidirectional", "linear_before_reset": 1}),
    "RNN whose directions differ": (
        "RNN",
        "bias lengths states",
        {"direction": "bidirectional", "activations": ["Relu", "Tanh"]},
    ),
}


def define_layer(variant, weights_are_inputs=False):
    op, operands, attributes = VARIANTS[variant]
    directions, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * HIDDEN

    def define(graph, steps, batch):
        def state():
            return graph.normal(directions, batch, HIDDEN) if "states" in operands else None

        shape = directions, rows, HIDDEN
        inputs = [
            graph.normal(steps, batch, FEATURES),
            graph.weights(directions, rows, FEATURES),
            graph.normal(*shape) / 8 if weights_are_inputs else graph.weights(*shape, scale=0.125),
            graph.weights(directions, 2 * rows) if "bias" in operands else None,
            graph.integers(1, steps + 1, batch) if "lengths" in operands else None,
            state(),
        ]
        if op == "LSTM":
            inputs += [state(), graph.weights(directions, 3 * HIDDEN) if "peepholes" in operands else None]
        graph.node(op, *inputs, outputs=2 + (op == "LSTM"), hidden_size=HIDDEN, **attributes)

    return define


def operations(kiln):
    return {
        step["operation"] for step in json.loads(kiln("inspect", "model.engine", "--json").stdout)["steps"]
    }


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_layer_runs_all_its_steps_in_one_kernel(kiln, device, variant):
    check(kiln, device, define_layer(variant), *SIZES, domain="")
    assert "recurrent" in operations(kiln)


@pytest.mark.parametrize("variant", ["LSTM with everything", "GRU that resets first", "GRU that resets last"])
def test_weights_that_are_inputs_make_a_loop(kiln, device, variant):
    check(kiln, device, define_layer(variant, weights_are_inputs=True), *SIZES, domain="")
    assert "recurrent" not in operations(kiln)
