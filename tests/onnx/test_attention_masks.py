"""Masks as operators state them and as exporters spell them out, and what each becomes."""

import re

import numpy as np
import onnx
import pytest
from node_graphs import Graph, check

LOWEST = np.finfo(np.float32).min
SIZES = (1, 1, 1), (2, 1, 90), (3, 70, 70), (3, 150, 230)  # The batch, the queries and the keys.


class Layer:
    """One attention layer, whose queries are the last of its keys."""

    def __init__(self, g, batch, queries, keys):
        self.g, self.sizes = g, (batch, queries, keys)
        self.q = g.normal(batch, 2, queries, 8)
        self.k, self.v = g.normal(batch, 2, keys, 8), g.normal(batch, 2, keys, 8)

    def number(self, value, dtype=np.float32):
        return self.g.constant(value, dtype)

    def length(self, x):
        return self.g.inner("Squeeze", self.g.inner("Shape", x, start=2, end=3))

    def past(self):
        return self.g.inner("Sub", self.length(self.k), self.length(self.q))

    def positions(self):
        """Returns those of the queries as a column, and of the keys as a row."""
        g, one = self.g, self.number(1, np.int64)
        queries = g.inner("Range", self.past(), self.length(self.k), one)
        keys = g.inner("Range", self.number(0, np.int64), self.length(self.k), one)
        return g.inner("Unsqueeze", queries, self.number([1], np.int64)), keys

    def causal(self):
        queries, keys = self.positions()
        return self.g.inner("LessOrEqual", keys, queries)

    def window(self):
        queries, keys = self.positions()
        is_near = self.g.inner("Greater", keys, self.g.inner("Sub", queries, self.number(40, np.int64)))
        return self.g.inner("And", is_near, self.causal())

    def table(self):
        """Small GPTs cut their mask out of a stored triangle."""
        g = self.g
        ends = g.inner("Concat", *(g.inner("Shape", x, start=2, end=3) for x in (self.q, self.k)), axis=0)
        return g.inner("Slice", g.constant(np.tri(256, dtype=bool)), self.number([0, 0], np.int64), ends)

    def is_token(self):
        """The rows are padded on the left, on the right and throughout, so that some queries see no key."""
        batch, _, keys = self.sizes
        place = np.arange(keys)
        rows = np.stack([place >= keys * 2 // 3, place <= keys // 3, place < 0])
        return rows[:batch, None, None]

    def padded_causal(self):
        return self.g.inner("And", self.causal(), self.is_token())

    def stored(self):
        batch, queries, keys = self.sizes
        return np.tri(queries, keys, dtype=bool) & (self.g.normal(batch, 1, queries, keys) > -2)

    def spell_out(self, visible, hidden, adds=True, cap=False):
        g = self.g
        scores = g.inner("MatMul", self.q, g.inner("Transpose", self.k, perm=[0, 1, 3, 2]))
        scores = g.inner("Tanh", scores) if cap else scores
        masked = g.inner("Where", visible, self.number(0) if adds else scores, self.number(hidden))
        g.node("MatMul", g.inner("Softmax", g.inner("Add", scores, masked) if adds else masked), self.v)

    def operator(self, mask=None, **attributes):
        self.g.node("Attention", self.q, self.k, self.v, mask, **attributes)


def lowered(kiln):
    """Returns the attributes of the Attention after `scale`, and whether a matrix of a mask is stored."""
    model = onnx.load(kiln.folder / "model.onnx")
    names = {axis.dim_param for x in model.graph.input for axis in x.type.tensor_type.shape.dim} - {""}
    ranges = {name: [int(size) for size in name[1:].split("_")] for name in names}
    flags = [f"--dim={name}={min(sizes)}:{max(sizes)}:{max(sizes)}" for name, sizes in ranges.items()]
    kiln("build", "model.onnx", "-o", "dump.engine", "--device", "cpu", "--dump-ir", "ir", *flags)
    text = max((kiln.folder / "ir").iterdir()).read_text()
    queries, keys = ("n" + "_".join(str(size[axis]) for size in SIZES) for axis in (1, 2))
    text = text.replace(queries, "queries").replace(keys, "keys")
    (attributes,) = re.findall(r" = attention\(.*\) {scale=\S+ (.*)}", text)
    return attributes, "queries, keys]" in text


@pytest.mark.parametrize(
    ("define", "wanted"),
    [
        (lambda x: x.operator(is_causal=1), r"scores=\$0 blank=none .* diagonals=\.\.0$"),
        (lambda x: x.operator(x.window()), r"scores=\$0 blank=empty .* diagonals=.*39\.\.[^.]*keys[^.]*$"),
        (lambda x: x.operator(x.padded_causal()), r"blank=empty .* diagonals=\.\..* margins$"),
        (lambda x: x.spell_out(x.table(), -np.inf, adds=False), r"scores=\$0 .* diagonals=\.\.0$"),
        (lambda x: x.spell_out(x.window(), -np.inf, cap=True), r"scores=tanh\(\$0\) .* diagonals="),
        (lambda x: x.spell_out(x.is_token(), -1e4), r"fp32 margins$"),
        (lambda x: x.spell_out(x.padded_causal(), LOWEST), r"fp32 margins$"),
        (lambda x: x.spell_out(x.padded_causal(), LOWEST, adds=False, cap=True), r"fp32 margins$"),
    ],
)
def test_structural_masks_are_not_stored(kiln, device, define, wanted):
    # Scores that are added to -10000 keep only ten bits.
    check(
        kiln, device, lambda g, *sizes: define(Layer(g, *sizes)), *SIZES, domain="", opset=23, tolerance=1e-3
    )
    attributes, is_stored = lowered(kiln)
    assert re.search(wanted, attributes)
    assert not is_stored


def test_a_stored_mask_is_measured(kiln, device):
    def define(g, *sizes):
        layer = Layer(g, *sizes)
        layer.spell_out(layer.stored(), LOWEST)

    check(kiln, device, define, *SIZES, domain="")
    assert lowered(kiln)[0].endswith("margins")


@pytest.mark.parametrize(
    ("diagonal", "hidden", "is_band"),
    [(0, LOWEST, True), (9, LOWEST, True), (9, -65504, False), (-1, LOWEST, False), (0, -5, False)],
)
def test_a_finite_mask_hides_keys_only_where_they_get_no_weight(kiln, device, diagonal, hidden, is_band):
    def define(g):
        layer = Layer(g, 2, 100, 120)
        layer.spell_out(g.constant(np.tri(100, 120, diagonal, dtype=bool)), hidden)

    check(kiln, device, define, domain="")
    assert (f"diagonals=..{diagonal}" in lowered(kiln)[0]) == is_band


@pytest.mark.parametrize("mask", [Layer.is_token, Layer.causal])
@pytest.mark.parametrize(("hidden", "element"), [(-1e4, 100), (-65504, 100), (-1e9, 20000)])
def test_scores_that_outweigh_a_mild_mask_do_as_in_the_model(kiln, device, mask, hidden, element):
    def define(g):
        layer = Layer(g, 2, 100, 120)
        # The last key's score is eight times the element's square, and every other's is 0.
        layer.q, layer.k = np.full_like(layer.q, element), np.zeros_like(layer.k)
        layer.k[:, :, -1] = element
        layer.spell_out(mask(layer), hidden)

    check(kiln, device, define, domain="")


def test_only_the_scores_in_a_window_count_as_work(kiln):
    g = Graph(domain="", opset=23)
    visible = np.tri(50, 70, 30, dtype=bool) & ~np.tri(50, 70, -9, dtype=bool)
    Layer(g, 3, 50, 70).operator(g.constant(visible))
    kiln("build", g.save(kiln.folder / "model.onnx"), "-o", "model.engine", "--device", "cpu")
    steps = kiln.json("inspect", "model.engine")["steps"]
    assert sum(step["flop"] for step in steps) == 2 * 3 * 2 * visible.sum() * (8 + 8)


def test_layers_share_the_margins_of_one_mask(kiln):
    g = Graph(domain="", opset=23)
    layers = [Layer(g, 2, 100, 100) for _ in range(2)]
    mask = layers[0].is_token()
    for layer in layers:
        layer.operator(mask, is_causal=1)
    kiln("build", g.save(kiln.folder / "model.onnx"), "-o", "model.engine", "--device", "cpu")
    steps = kiln.json("inspect", "model.engine")["steps"]
    assert [step["operation"] for step in steps].count("key_margins") == 1
