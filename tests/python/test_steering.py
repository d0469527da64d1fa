"""Branches, loops and selections that a GPU runs without the host.

A context records a run when it sees the same addresses and shapes again, so each test runs several times.
"""

import kilnrt
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from python_support import needs_gpu

HEADER = """<ir_version: 10, opset_import: ["": 18]> main (float[n, 4] x) => (float[?, ?] y)
    <int64 most = {9}, int64 one = {1}, bool yes = {1}, float zero = {0}, float limit = {40},
     int64[1] first = {0}, int64[1] second = {1}, int64[1] three = {3}, int64[1] kept = {100},
     float[1] overlap = {0.1}, int64 two = {2}>"""
IS_POSITIVE = "total = ReduceSum<keepdims = 0>(x)  positive = Greater(total, zero)"
DOUBLING = """<body = b (int64 i, bool c, v) => (bool more, w) {
    w = Add(v, v)  top = ReduceMax<keepdims = 0>(w)  more = Less(top, limit) }>"""
FOLDING = """rows = Shape<end = 1>(x)  count = Squeeze(rows)
    folded, sums = Loop(count, "", x) <body = f (int64 j, bool e, u) => (bool d, t, row) {
        d = Identity(e)  picked = Gather(x, j)  added = Add(u, picked)  t = Tanh(added)
        row = ReduceSum(t, first) }>"""
PROGRAMS = {
    "a branch": f"""{IS_POSITIVE}
        y = If(positive) <then_branch = a () => (r) {{ r = Exp(x) }},
                          else_branch = b () => (s) {{ s = Mul(x, total) }}>""",
    "a loop that stops early or at its trip count": f"y = Loop(most, yes, x) {DOUBLING}",
    "a loop that may not start": f"{IS_POSITIVE}  y = Loop(most, positive, x) {DOUBLING}",
    "a loop over the rows": f"{FOLDING}  y = Squeeze(sums, second)",
    "loops in branches": f"""{IS_POSITIVE}
        y = If(positive) <then_branch = p () => (r) {{ r = Loop(most, yes, x) {DOUBLING} }},
                          else_branch = q () => (s) {{ {FOLDING}  s = Neg(folded) }}>""",
    "a branch in a loop over the rows": """rows = Shape<end = 1>(x)  count = Squeeze(rows)
        y = Loop(count, "", x) <body = f (int64 j, bool e, u) => (bool d, t) {
            d = Identity(e)  picked = Gather(u, j)  total = ReduceSum<keepdims = 0>(picked)
            positive = Greater(total, zero)
            t = If(positive) <then_branch = a () => (r) { r = Sub(u, picked) },
                              else_branch = b () => (s) { s = Cos(u) }>
        }>""",
    "suppression that is padded to three boxes": """
        scores = Gather<axis = 1>(x, one)  mask = Greater(scores, zero)
        boxes = Compress<axis = 0>(x, mask)  best = Compress<axis = 0>(scores, mask)
        all = Unsqueeze(boxes, first)  row = Unsqueeze(best, first)  ranked = Unsqueeze(row, first)
        triples = NonMaxSuppression(all, ranked, kept, overlap)
        places = Gather<axis = 1>(triples, two)  few = Slice(places, first, three)
        found = Gather(boxes, few)  have = Shape<end = 1>(found)  lack = Sub(three, have)
        pads = Concat<axis = 0>(first, first, lack, first)  y = Pad(found, pads)""",
}


def build(program, device, **options):
    model = onnx.parser.parse_model(f"{HEADER} {{ {program} }}").SerializeToString()
    engine = kilnrt.build(model, shapes={"x": ((1, 4), (6, 4), (30, 4))}, device=device, **options)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return engine, lambda x: session.run(None, {"x": x})[0]


def samples(rows):
    x = np.random.default_rng(rows).standard_normal((rows, 4), np.float32)
    return [x, -x, x / 100, np.abs(x) * 30, -np.abs(x), x]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_repeated_runs_follow_their_own_data(name, device):
    engine, expected = build(PROGRAMS[name], device)
    for x in samples(6) + samples(30) + samples(1) + samples(6):
        np.testing.assert_allclose(engine.run(x)["y"], expected(x), 1e-3, 1e-4)


@needs_gpu
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_run_can_be_captured(name):
    torch = pytest.importorskip("torch")
    engine, expected = build(PROGRAMS[name], "cuda")
    fed, graph, context = torch.zeros(9, 4).cuda(), torch.cuda.CUDAGraph(), kilnrt.Context(engine)
    with torch.cuda.graph(graph):
        y = context.run(fed)["y"]
    for x in samples(9):
        fed.copy_(torch.tensor(x))
        graph.replay()
        np.testing.assert_allclose(y.cpu().numpy(), expected(x), 1e-3, 1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_loop_that_passes_its_limit_fails_in_every_run(device):
    engine, expected = build(
        f'[doubling] y = Loop("", yes, x) {DOUBLING}', device, dims={"doubling": (1, 2, 5)}
    )
    large = np.full((6, 4), 9, np.float32)
    for _ in range(4):
        np.testing.assert_allclose(engine.run(large)["y"], expected(large))
        with pytest.raises(kilnrt.Error, match="number of turns of node 'doubling' is 6"):
            engine.run(-large)
