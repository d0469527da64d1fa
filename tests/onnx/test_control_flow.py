"""Branches, loops and sequences that the engine decides on as it runs. Each engine runs several inputs."""

import numpy as np
import onnx
import pytest
from cli_support import assert_matches_onnx_runtime
from onnx import parser

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64 many = {40}, bool yes = {1}, float nothing = {0}, float half = {0.5}, float limit = {50},
    float[3, 3] mix = {0.5, -0.25, 0.125, 0.25, 0.5, -0.5, -0.125, 0.25, 0.75}>"""
IS_POSITIVE = "total = ReduceSum<keepdims = 0>(x)  positive = Greater(total, nothing)"

# Each takes x [rows, 3] and a count n, and gives y and z.
PROGRAMS = {
    "branches of different shapes": IS_POSITIVE
    + """
        y, t = If(positive) <then_branch = a () => (r, s) { r = Concat<axis = 0>(x, x)  s = Exp(total) },
                             else_branch = b () => (r, s) { r = Transpose(x)  s = Identity(half) }>
        z = Mul(y, t)""",
    "work that a branch shares with what follows": IS_POSITIVE
    + """
        y = If(positive) <then_branch = a () => (r) { p = MatMul(x, mix)  r = Softmax(p) },
                          else_branch = b () => (r) { r = Slice(x, first, first) }>
        product = MatMul(x, mix)
        z = Softmax(product)""",
    "a branch on a size that the other could not take": """
        size = Shape<end = 1>(x)
        single = Equal(size, second)
        y = If(single) <then_branch = a () => (r) { r = Neg(x) },
                        else_branch = b () => (r) { r = Gather(x, second) }>
        z = Identity(single)""",
    "a trip count, swapped values and a stack": """
        start = Neg(x)
        y, last, rows = Loop(n, "", x, start) <body = b (int64 i, bool c, u, v) => (bool d, p, q, row) {
            d = Identity(c)  p = Identity(v)  m = MatMul(u, mix)  q = Add(m, x)  row = Mul(u, v)
        }>
        z = ReduceSum<keepdims = 0>(rows)""",
    "a condition, with a counter and a stack": """
        size = Abs(x)
        y, count, z = Loop("", yes, size, n) <body = b (int64 i, bool c, v, k) => (bool d, w, j, row) {
            w = Add(v, v)  j = Add(k, i)  row = Identity(j)
            top = ReduceMax<keepdims = 0>(w)  d = Less(top, limit)
        }>""",
    "a cache that grows": """
        y, z = Loop(many, yes, x, x) <body = b (int64 i, bool c, cache, v) => (bool d, longer, w) {
            longer = Concat<axis = 0>(cache, v)
            keys = Transpose(longer)  scores = MatMul(v, keys)  weights = Softmax(scores)
            w = MatMul(weights, longer)
            d = Less(i, n)
        }>""",
    "columns appended from the last one": """
        back = Neg(second)  end = Unsqueeze(many, first)
        y, z = Loop(n, yes, x, x) <body = b (int64 i, bool c, all, before) => (bool d, longer, now) {
            d = Identity(c)  now = Identity(all)
            last = Slice(all, back, end, second)  next = Tanh(last)
            longer = Concat<axis = 1>(all, next, last)
        }>""",
    "a value appended to itself, in a loop that runs again": """
        y, z = Loop(n, yes, x, x) <body = b (int64 i, bool c, v, earlier) => (bool d, w, twice) {
            d = Identity(c)
            twice = Loop(i, c, v) <body = e (int64 j, bool f, p) => (bool g, q) {
                g = Identity(f)  q = Concat<axis = 0>(p, p)
            }>
            level = ReduceMean(earlier)  w = Add(v, level)
        }>""",
    "a value that grows in some turns": """
        y, z = Loop(many, yes, x, x) <body = b (int64 i, bool c, all, v) => (bool d, more, w) {
            w = Sub(half, v)
            level = ReduceSum<keepdims = 0>(w)  keep = Greater(level, nothing)
            more = If(keep) <then_branch = a () => (r) { r = Concat<axis = 0>(all, w) },
                             else_branch = e () => (r) { r = Identity(all) }>
            d = Less(i, n)
        }>""",
    "a value that shrinks": """
        end = Shape<end = 1>(x)
        y, z = Loop(n, yes, x, half) <body = b (int64 i, bool c, v, s) => (bool d, w, t) {
            d = Identity(c)  w = Slice(v, second, end)
            part = ReduceSum<keepdims = 0>(v)  t = Add(s, part)
        }>""",
    "nested loops": """
        y, z = Loop(n, yes, x, half) <body = b (int64 i, bool c, v, s) => (bool d, w, t) {
            d = Identity(c)  t = Add(s, s)
            w = Loop(i, c, v) <body = e (int64 j, bool f, p) => (bool g, q) {
                g = Identity(f)  h = MatMul(p, mix)  q = Add(h, x)
            }>
        }>""",
    "a scan over the rows": """
        start = Gather(x, zero)
        y, z = Scan(start, x, x) <num_scan_inputs = 2, scan_input_directions = [0, 1], scan_output_axes = [1],
                                  scan_output_directions = [1], body = b (s, a, e) => (t, row) {
            p = Mul(s, a)  t = Add(p, e)  row = Tanh(t)
        }>""",
    "slices by the turn": """
        size = Shape<end = 1>(x)  turns = Squeeze(size)
        y, z = Loop(turns, yes, half) <body = b (int64 i, bool c, s) => (bool d, t, row) {
            d = Identity(c)  from = Unsqueeze(i, first)  to = Add(from, second)
            row = Slice(x, from, to)  head = Slice(x, first, to)
            part = ReduceSum<keepdims = 0>(head)  t = Add(s, part)
        }>""",
    "a sequence that a loop fills": """
        none = SequenceEmpty()  turns = Add(n, one)
        all, last = Loop(turns, yes, none, x) <body = b (int64 i, bool c, s, v) => (bool d, t, w) {
            d = Identity(c)  w = MatMul(v, mix)  t = SequenceInsert(s, w)
        }>
        y = ConcatFromSequence<axis = 1>(all)
        z = SequenceAt(all, n)""",
    "a sequence of rows": """
        rows = SplitToSequence<keepdims = 0>(x)
        length = SequenceLength(rows)  place = Mod(n, length)
        row = SequenceAt(rows, place)
        longer = SequenceInsert(rows, row, zero)  shorter = SequenceErase(longer, place)
        mapped = SequenceMap(shorter, row) <body = b (float[3] u, float[3] v) => (float[3] w) {
            w = Mul(u, v)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(mapped)
        z = ConcatFromSequence<axis = 0>(longer)""",
}


def save(kiln, signature, body):
    text = f'<ir_version: 10, opset_import: ["": 18]> main {signature} {CONSTANTS} {{ {body} }}'
    onnx.save(parser.parse_model(text), kiln.folder / "model.onnx")
    return kiln.folder / "model.onnx"


def build(kiln, signature, body, *flags):
    return kiln("build", save(kiln, signature, body), "-o", "model.engine", *flags)


def build_program(kiln, name, *flags):
    build(kiln, "(float[rows, 3] x, int64 n) => (y, z)", PROGRAMS[name], "--shape", "x=1x3:2x3:5x3", *flags)


def program_inputs(rows, sign, count):
    x = sign * (0.2 + np.random.default_rng(rows).random((rows, 3), np.float32))
    return {"x": x, "n": np.array(count, np.int64)}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(kiln, device, name):
    build_program(kiln, name, "--device", device)
    for inputs in [program_inputs(1, 1, 0), program_inputs(5, -1, 1), program_inputs(3, 1, 6)]:
        assert_matches_onnx_runtime(kiln.run("model.engine", inputs), kiln.folder / "model.onnx", inputs)


def test_a_loop_that_appends_moves_only_what_is_new(kiln):
    body = """y = Loop(many, yes, x) <body = b (int64 i, bool c, all) => (bool d, longer) {
        d = Identity(c)  longer = Concat<axis = 1>(all, x)
    }>"""
    build(kiln, "(float[64, 64] x) => (y)", body, "--device", "cpu")
    steps = kiln.json("bench", "model.engine", "--runs", "2", "--profile")["steps"]
    assert sum(step["bytes"] for step in steps) <= 8 * 41 * 64 * 64 * 4


def test_a_loop_that_appends_in_a_branch_moves_only_what_is_new(kiln):
    body = """y = Loop(many, yes, x) <body = b (int64 i, bool c, all) => (bool d, longer) {
        d = Identity(c)  is_later = Greater(i, one)
        longer = If(is_later) <then_branch = a () => (r) { r = Concat<axis = 1>(all, x) },
                               else_branch = e () => (r) { r = Identity(all) }>
    }>"""
    build(kiln, "(float[64, 64] x) => (y)", body, "--device", "cpu")
    steps = kiln.json("bench", "model.engine", "--runs", "2", "--profile")["steps"]
    assert sum(step["bytes"] for step in steps) <= 12 * 41 * 64 * 64 * 4


@pytest.mark.parametrize("name", ["branches of different shapes", "a cache that grows", "nested loops"])
def test_the_reference_and_the_profile_follow_the_same_paths(kiln, device, name):
    build_program(kiln, name, "--device", device)
    np.savez(kiln.folder / "in.npz", **program_inputs(3, -1, 4))
    kiln("verify", "model.onnx", "--input", "in.npz", "--shape", "x=1x3:2x3:5x3", "--device", device)
    assert "host.begin_block" in kiln("bench", "model.engine", "--runs", "2", "--profile").stdout


def test_a_long_loop_is_not_written_out(kiln, device):
    body = """y = Loop(n, "", x) <body = b (int64 i, bool c, v) => (bool d, w) {
        d = Identity(c)  w = Add(v, half)
    }>"""
    build(kiln, "(float[2] x, int64 n) => (y)", body, "--device", device)
    assert len(kiln.json("inspect", "model.engine")["steps"]) < 20
    assert kiln.run("model.engine", {"x": np.float32([0, 1]), "n": 5000})["y"].tolist() == [2500, 2501]


def test_a_stack_grows_unless_the_turns_are_bounded(kiln):
    program = (
        "(int64 n) => (y)",
        'y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, r) { d = Identity(c)  r = Identity(i) }>',
    )
    build(kiln, *program, "--device", "cpu")
    assert kiln.run("model.engine", {"n": 5000})["y"].tolist() == list(range(5000))
    build(kiln, *program, "--device", "cpu", "--dim", "y=0:1:4096")
    assert kiln.json("inspect", "model.engine")["outputs"][0]["max"] == [4096]
    np.savez(kiln.folder / "in.npz", n=5000)
    assert "of node 'y' is 5000" in kiln.error("run", "model.engine", "--input", "in.npz")
    build(kiln, *program, "--device", "cpu", "--values", "n=0:100:5000")
    assert kiln.run("model.engine", {"n": 5000})["y"].tolist() == list(range(5000))


def test_a_branch_that_the_shapes_rule_out_is_refused_when_taken(kiln):
    body = """y = If(wide) <then_branch = a () => (r) { r = MatMul(x, mix) },
                            else_branch = b () => (r) { r = Neg(x) }>"""
    assert (
        "only the else branch"
        in build(kiln, "(float[2] x, bool wide) => (y)", body, "--device", "cpu").stderr
    )
    assert kiln.run("model.engine", {"x": np.float32([1, 2]), "wide": False})["y"].tolist() == [-1, -2]
    np.savez(kiln.folder / "in.npz", x=np.float32([1, 2]), wide=True)
    assert "The condition of node 'y' is 1" in kiln.error("run", "model.engine", "--input", "in.npz")


def test_branches_of_two_ranks_keep_the_one_for_the_typical_shape(kiln):
    body = """size = Shape(x)  single = Equal(size, second)
        y = If(single) <then_branch = a () => (r) { r = Squeeze(x, first) },
                        else_branch = b () => (r) { r = Neg(x) }>"""
    build(kiln, "(float[n] x) => (y)", body, "--device", "cpu", "--shape", "x=1:2:4")
    assert kiln.run("model.engine", {"x": np.float32([1, 2, 3])})["y"].tolist() == [-1, -2, -3]
    np.savez(kiln.folder / "in.npz", x=np.float32([1]))
    assert "take the then branch of node 'y'" in kiln.error("run", "model.engine", "--input", "in.npz")


def test_sequences_cross_the_edge_as_stacks(kiln, device):
    body = "y = SequenceErase(x, zero)  z = SequenceConstruct(mix, half)"
    build(kiln, "(seq(float[2]) x) => (y, z)", body, "--device", device, "--shape", "x=1x2:2x2:4x2")
    outputs = kiln.run("model.engine", {"x": np.float32([[1, 2], [3, 4], [5, 6]])})
    assert outputs["y"].tolist() == [[3, 4], [5, 6]]
    assert (outputs["z.0"].shape, outputs["z.1"]) == ((3, 3), 0.5)


def test_layers_around_a_loop_are_calibrated(kiln):
    body = """start = MatMul(x, mix)
        last = Loop(many, "", start) <body = b (int64 i, bool c, v) => (bool d, w) {
            d = Identity(c)  p = MatMul(v, mix)  w = Add(p, start)
        }>
        y = MatMul(last, mix)"""
    x = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)
    np.savez(kiln.folder / "samples.npz", x=x)
    build(
        kiln,
        "(float[16, 3] x) => (y)",
        body,
        "--device",
        "cpu",
        "--precision",
        "int8",
        "--calib",
        "samples.npz",
    )
    got, want = (kiln.run(source, {"x": x})["y"] for source in ("model.engine", "model.onnx"))
    assert 0 < np.linalg.norm(got - want) < 0.05 * np.linalg.norm(want)
