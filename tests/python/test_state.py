"""State: a context's results must be those of an ordinary engine whose outputs are fed back by hand."""

import kilnrt
import numpy as np
import pytest
from cli_support import Kiln, Model, require_gpu_build
from decoder_support import HEAD_SIZE, HEADS, Decoder, session_of
from python_support import needs_gpu

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
DIMS = {"batch": (1, 2, 3), "new": (1, 1, 4), "past": (0, 2, 8)}
RANDOM = np.random.default_rng(0)


def growing_model(path, in_place):
    """It appends to a cache, and returns the cache's running sums. A second reader of the past rules out
    appending in place."""
    model = Model()
    past = model.input("past.k", ["batch", 2, "past", 3])
    x = model.input("x", ["batch", 2, "new", 3])
    present = model.node(
        "Concat", past if in_place else model.node("Neg", model.node("Abs", past)), x, axis=2
    )
    model.output("present.k", present)
    model.output("sums", model.node("CumSum", present, model.constant(np.array(2))))
    return model.save(path)


def recurrent_model(path):
    """Its state is [layers, batch, hidden], and the index lets a run fail."""
    model = Model()
    x, h = model.input("x", ["batch", 4]), model.input("h", [2, "batch", 4])
    gain = model.node("Gather", model.constant(np.float32([1, 2])), model.input("index", [], np.int64))
    model.output("next_h", model.node("Add", h, model.node("Mul", x, gain)))
    model.output("y", model.node("ReduceMax", "next_h", axes=[0], keepdims=0))
    return model.save(path)


def tokens(batch, count):
    """They are negative, so that both kinds of growing model keep them as they are."""
    return -RANDOM.random((batch, 2, count, 3), np.float32)


@pytest.fixture(scope="module", params=[True, False], ids=["in place", "swapped"])
def in_place(request):
    return request.param


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def growing(tmp_path_factory, in_place, device):
    path = growing_model(tmp_path_factory.mktemp("growing") / "model.onnx", in_place)
    return kilnrt.load(kilnrt.build(path, dims=DIMS, state="past.*=present.*", device=device).to_bytes())


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory, device):
    path = recurrent_model(tmp_path_factory.mktemp("recurrent") / "model.onnx")
    return kilnrt.build(path, dims={"batch": (1, 2, 3)}, state={"h": "next_h"}, device=device)


def assert_continues(context, cache, count=1):
    """Runs once, and returns the cache that the context must now hold."""
    x = tokens(len(cache), count)
    cache = np.concatenate([cache, x], 2)
    np.testing.assert_allclose(context.run(x)["sums"], cache.cumsum(2), rtol=1e-5, strict=True)
    np.testing.assert_array_equal(context.read_state("past.k"), cache, strict=True)
    return cache


def test_states_are_neither_inputs_nor_outputs(growing, in_place):
    assert [info.name for info in (*growing.inputs, *growing.outputs)] == ["x", "sums"]
    [state] = growing.states
    assert (state.name, state.shape, state.row_axis, state.length_axis) == ("past.k", (-1, 2, -1, 3), 0, 2)
    [described] = growing.inspect()["states"]
    assert (described["output"], described["in_place"]) == ("present.k", in_place)
    with pytest.raises(kilnrt.ArgumentError, match="'past.k' is state"):
        kilnrt.Context(growing).run({"x": tokens(1, 1), "past.k": tokens(1, 1)})
    with pytest.raises(kilnrt.ArgumentError, match=r"kilnrt.Context\(engine\)"):
        growing.run(tokens(1, 1))


def test_each_context_keeps_its_own_until_it_is_reset(growing):
    first, second = kilnrt.Context(growing), kilnrt.Context(growing)
    caches = [tokens(2, 0), tokens(3, 0)]
    for count in (3, 1, 1, 2):
        caches = [assert_continues(first, caches[0], count), assert_continues(second, caches[1], count)]
    with pytest.raises(
        kilnrt.ArgumentError, match="size 2 on axis 0, but input 'x' makes that size 3. Reset"
    ):
        first.run(tokens(3, 1))
    assert_continues(first, caches[0])
    first.reset_state()
    assert_continues(first, tokens(3, 0))


def test_a_full_cache_is_refused_until_it_is_truncated(growing):
    context = kilnrt.Context(growing)
    cache = tokens(2, 0)
    for _ in range(3):
        cache = assert_continues(context, cache, 4)
    with pytest.raises(kilnrt.ArgumentError, match="grown to 12 on axis 2, .* at most 8"):
        context.run(tokens(2, 1))
    with pytest.raises(kilnrt.ArgumentError, match="truncated to 0 to 12, but not to 13"):
        context.truncate_state(13)
    context.truncate_state(5)
    assert_continues(context, cache[:, :, :5], 2)


def test_rows_change_one_at_a_time(growing):
    context, cache = kilnrt.Context(growing), tokens(3, 4)
    context.write_state("past.k", cache)
    np.testing.assert_array_equal(context.read_state("past.k", row=1), cache[1:2], strict=True)
    cache[0], cache[1, :, 3:], cache[2:] = 0, 0, tokens(1, 4)
    context.reset_state(row=0)
    context.truncate_state(3, row=1)
    context.write_state("past.k", cache[2:], row=2)
    assert_continues(context, cache)


def test_misuse_is_refused_and_changes_nothing(growing):
    context = kilnrt.Context(growing)
    cache = assert_continues(context, tokens(2, 0), 3)
    for call, words in [
        (lambda: context.read_state("x"), "no state 'x'. The states are: 'past.k'"),
        (lambda: context.read_state("past.k", row=2), "no row 2: state 'past.k' has 2"),
        (lambda: context.reset_state(row=-1), "no row -1"),
        (lambda: context.truncate_state(-1), "not to -1"),
        (lambda: context.write_state("past.k", tokens(2, 9)), r"built for \[1 to 3, 2, 0 to 8, 3\]"),
        (lambda: context.write_state("past.k", cache[0]), "cannot have the shape"),
        (lambda: context.write_state("past.k", tokens(1, 2), row=0), r"shape \[1, 2, 3, 3\], not"),
    ]:
        with pytest.raises(kilnrt.ArgumentError, match=words):
            call()
    assert_continues(context, cache)


def test_timing_leaves_the_state_as_it_is(growing):
    context = kilnrt.Context(growing)
    assert min(context.time(2)) > 0
    cache = assert_continues(context, tokens(2, 0), 3)
    assert context.time_steps(2)
    assert_continues(context, cache)


def test_a_cache_in_half_precision_is_appended_in_place(tmp_path, device):
    half = kilnrt.Format("float16")
    formats = {"input_formats": {"past.k": half}, "output_formats": {"present.k": half}}
    path = growing_model(tmp_path / "model.onnx", in_place=True)
    engine = kilnrt.build(path, dims=DIMS, state="past.*=present.*", device=device, **formats)
    assert engine.inspect()["states"][0]["in_place"]
    context, x = kilnrt.Context(engine), tokens(2, 5)
    context.run(x[:, :, :3])
    np.testing.assert_allclose(context.run(x[:, :, 3:])["sums"], x.cumsum(2), rtol=2e-3)
    np.testing.assert_array_equal(context.read_state("past.k"), x.astype(np.float16), strict=True)


def test_a_recurrent_state_starts_as_zeros_and_has_its_batch_second(recurrent):
    assert (recurrent.states[0].row_axis, recurrent.states[0].length_axis) == (1, None)
    context, inputs = kilnrt.Context(recurrent), {"x": np.ones((3, 4), np.float32), "index": np.int64(1)}
    assert [context.run(inputs)["y"][0, 0] for _ in range(5)] == [2, 4, 6, 8, 10]
    context.reset_state(row=1)
    assert context.run(inputs)["y"][:, 0].tolist() == [12, 2, 12]
    context.reset_state()
    assert context.run(inputs)["y"][:, 0].tolist() == [2, 2, 2]
    with pytest.raises(kilnrt.ArgumentError, match="no state that grows"):
        context.truncate_state(0)


def test_a_run_that_fails_leaves_no_wrong_state(recurrent, device):
    context, x = kilnrt.Context(recurrent), np.ones((1, 4), np.float32)
    context.run([x, np.int64(0)])
    with pytest.raises(kilnrt.ArgumentError, match="7"):
        context.run([x, np.int64(7)])
    if device == "cuda":
        with pytest.raises(kilnrt.ArgumentError, match="has overwritten state 'h'"):
            context.run([x, np.int64(0)])
        context.write_state("h", np.ones((2, 1, 4)))
    assert context.run([x, np.int64(0)])["y"][0, 0] == 2


def test_a_cache_of_fixed_size_and_one_whose_size_comes_from_data(tmp_path, device):
    model = Model()
    x, place = model.input("x", [1, 3]), model.input("place", [1, 1], np.int64)
    model.output("filled", model.node("ScatterND", model.input("slots", [4, 3]), place, x))
    joined = model.node(
        "Concat",
        model.input("kept", ["past"]),
        model.node("Reshape", x, model.constant(np.int64([3]))),
        axis=0,
    )
    model.output(
        "positive",
        model.node("Compress", joined, model.node("Greater", joined, model.constant(np.float32(0))), axis=0),
    )
    state = ["slots=filled", "kept=positive"]
    context = kilnrt.Context(
        kilnrt.build(model.save(tmp_path / "m.onnx"), dims={"past": (0, 2, 8)}, state=state, device=device)
    )
    assert context.run([[[1, -2, 3]], [[2]]]) == context.run([[[-4, 5, -6]], [[0]]]) == {}
    assert context.read_state("slots").tolist() == [[-4, 5, -6], [0, 0, 0], [1, -2, 3], [0, 0, 0]]
    assert context.read_state("kept").tolist() == [1, 3, 5]


def test_a_decoder_appends_in_place_without_copying_its_cache(tmp_path, device):
    path = Decoder().save(tmp_path / "decoder.onnx")
    dims = {
        "batch_size": 2,
        "sequence_length": (1, 1, 4),
        "past_sequence_length": (0, 500, 600),
        "* + 1": (1, 501, 604),
    }
    engine = kilnrt.build(path, dims=dims, state="auto", device=device)
    description = engine.inspect()
    assert [state["in_place"] for state in description["states"]] == [True] * 4
    cache_bytes = 2 * HEADS * 500 * HEAD_SIZE * 4
    kept = {
        i for i, buffer in enumerate(description["buffers"]) if buffer.get("name", "").startswith("present")
    }
    writers = [step for step in description["steps"] if kept.intersection(step["writes"])]
    assert len(writers) >= 2 and all(step["bytes"] < cache_bytes / 4 for step in writers)

    context, session = kilnrt.Context(engine), session_of(path)
    pasts = {info.name: np.zeros((2, HEADS, 0, HEAD_SIZE), np.float32) for info in engine.states}
    for start, end in ((0, 3), (3, 4), (4, 8)):
        feed = {
            "input_ids": RANDOM.integers(50, size=(2, end - start)),
            "attention_mask": np.ones((2, end), np.int64),
        }
        feed["position_ids"] = np.tile(np.arange(start, end), (2, 1))
        *presents, logits = session.run(None, feed | pasts)
        pasts = dict(zip(pasts, presents, strict=True))
        np.testing.assert_allclose(context.run(feed)["logits"], logits, atol=1e-3)


@pytest.mark.parametrize("batch", [1, 2])
def test_grouped_heads_read_the_cache_without_repeating_it(tmp_path, device, batch):
    model = Model()
    query, new = model.input("query", [batch, 6, 1, 8]), model.input("new", [batch, 2, 1, 8])

    def repeated(name):
        past = model.input(f"past.{name}", [batch, 2, "past", 8])
        model.output(f"present.{name}", model.node("Concat", past, new, axis=2))
        copies = model.node("Unsqueeze", f"present.{name}", model.constant(np.int64([2])))
        copies = model.node("Expand", copies, model.constant(np.int64([1, 1, 3, 1, 1])))
        return model.node("Reshape", copies, model.constant(np.int64([batch, 6, -1, 8])))

    scores = model.node("MatMul", query, model.node("Transpose", repeated("k"), perm=[0, 1, 3, 2]))
    model.output("y", model.node("MatMul", model.node("Softmax", scores), repeated("v")))
    path = model.save(tmp_path / "model.onnx")
    engine = kilnrt.build(path, dims={"past": (0, 500, 600)}, state="past.*=present.*", device=device)
    steps = engine.inspect()["steps"]
    assert max(step["bytes"] for step in steps if step["operation"] != "attention") < 500 * 8
    sizes = {"query": (6, 1), "new": (2, 1), "past.k": (2, 9), "past.v": (2, 9)}
    feed = {name: RANDOM.random((batch, *inner, 8), np.float32) for name, inner in sizes.items()}
    [expected] = session_of(path).run(["y"], feed)
    context = kilnrt.Context(engine)
    for state in engine.states:
        context.write_state(state.name, feed.pop(state.name))
    np.testing.assert_allclose(context.run(feed)["y"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"state": "auto"},
            r"'past_key_values.\*=present.\*' matches nothing. The inputs are: 'past.k', 'x'",
        ),
        ({"state": "past.*=next.*"}, "no output 'next.k' to be the state of 'past.k'"),
        ({"state": "past.*=present.k"}, "as many stars"),
        ({"state": "past.k"}, "must be 'auto', 'INPUT=OUTPUT' or"),
        ({"state": ["past.k=present.k", "past.k=sums"]}, "both 'present.k' and 'sums'"),
        ({"state": {"past.k": "sums", "x": "sums"}}, "state of two inputs"),
        (
            {"state": "past.k=sums", "output_formats": kilnrt.Format("float16")},
            "'sums' is f16.* which is f32",
        ),
        (
            {"state": "past.k=sums", "input_formats": kilnrt.Format(layout="hwc")},
            "neither a layout nor a scale",
        ),
    ],
)
def test_wrong_pairs_are_refused(tmp_path, options, words):
    with pytest.raises(kilnrt.ArgumentError, match=words):
        kilnrt.build(growing_model(tmp_path / "model.onnx", True), dims=DIMS, device="cpu", **options)


def test_state_is_in_the_cache_key_and_survives_a_refit(tmp_path):
    path = recurrent_model(tmp_path / "model.onnx")
    options = {"dims": {"batch": 1}, "device": "cpu", "cache_engine": True}
    engines = [kilnrt.build(path, state=state, **options) for state in (None, "h=next_h", None, "h=next_h")]
    assert [len(engine.states) for engine in engines] == [0, 1, 0, 1]
    engine = kilnrt.build(path, state="h=next_h", refittable=True, **options)
    context = kilnrt.Context(engine.refit({"weight0": np.float32([5, 0])}))
    assert [context.run([np.ones((1, 4)), 0])["y"][0, 0] for _ in range(2)] == [5, 10]


def test_the_command_builds_a_portable_engine_that_keeps_its_state(tmp_path):
    kiln, path = Kiln(tmp_path), growing_model(tmp_path / "model.onnx", True)
    build = "build", path, "-o", "e.engine", "--dim", "batch=2", "--dim", "new=1", "--dim", "past=0:2:8"
    assert "neither 'auto' nor INPUT=OUTPUT" in kiln.error(*build, "--state", "past.k", code=2)
    require_gpu_build(
        kiln(*build, "--state", "past.*=present.*", "--portable", "--target", "sm_80", code=None)
    )
    assert "States\n  past.k" in kiln("inspect", "e.engine").stdout
    assert kiln.json("bench", "e.engine", "--device", "cpu", "--runs", 2)["target"]["device"] == "cpu"
    context = kilnrt.Context(kilnrt.load(tmp_path / "e.engine", device="cpu"))
    assert_continues(context, assert_continues(context, tokens(2, 0)))


def test_a_model_of_halves_appends_in_place(tmp_path, device):
    model = Model()
    past, x = model.input("past", [2, "past", 8], np.float16), model.input("x", [2, 1, 8], np.float16)
    model.output("present", model.node("Concat", past, model.node("Mul", x, x), axis=1))
    model.output("largest", model.node("ReduceMax", "present", axes=[1], keepdims=0))
    path = model.save(tmp_path / "model.onnx")
    engine = kilnrt.build(path, dims={"past": (0, 2, 8)}, state={"past": "present"}, device=device)
    assert engine.inspect()["states"][0]["in_place"]
    context, entries = kilnrt.Context(engine), RANDOM.random((2, 7, 8)).astype(np.float16)
    for count in range(1, 8):
        largest = context.run(entries[:, count - 1 : count])["largest"]
        np.testing.assert_array_equal(largest, (entries * entries)[:, :count].max(1), strict=True)
    np.testing.assert_array_equal(context.read_state("past"), entries * entries, strict=True)


def scattering_engine(folder, device, mode="linear", dtype=np.float32, reads_past=False, **options):
    """It writes x + x into a cache of 6 entries, and returns the sums of the cache's entries."""
    model = Model()
    past = model.input("past", ["batch", 2, 6, 8], dtype)
    x, starts = model.input("x", ["batch", 2, "new", 8], dtype), model.input("starts", ["batch"], np.int64)
    model.output("present", model.node("TensorScatter", past, model.node("Add", x, x), starts, mode=mode))
    model.output("sums", model.node("ReduceSum", "present", model.constant(np.int64([2]))))
    if reads_past:
        model.output("earlier", model.node("Add", "sums", past))
    path, dims = model.save(folder / "model.onnx", opset=24), {"batch": (1, 2, 3), "new": (1, 1, 4)}
    engine = kilnrt.build(path, dims=dims, state={"past": "present"}, device=device, **options)
    return kilnrt.load(engine.to_bytes())


@pytest.fixture(scope="module")
def scattering(tmp_path_factory, device):
    return scattering_engine(tmp_path_factory.mktemp("scattering"), device)


def entries(batch, count, dtype=np.float32):
    """They are small integers, whose sums are exact in every type."""
    return RANDOM.integers(1, 50, (batch, 2, count, 8)).astype(dtype)


def assert_scatters(context, cache, starts, count=1):
    """Runs once, updates `cache` likewise, and returns the outputs."""
    x = entries(len(cache), count, cache.dtype)
    for row, start in enumerate(starts):
        cache[row][:, (start + np.arange(count)) % 6] = 2 * x[row]
    outputs = context.run({"x": x, "starts": np.int64(starts)})
    np.testing.assert_array_equal(outputs["sums"], cache.sum(2, keepdims=True))
    np.testing.assert_array_equal(context.read_state("past"), cache, strict=True)
    return outputs


def assert_writes_only_new_entries(engine):
    description = engine.inspect()
    [state] = description["states"]
    assert (state["in_place"], state["row_axis"], state["length_axis"]) == (True, 0, -1)
    [kept] = [i for i, buffer in enumerate(description["buffers"]) if buffer.get("name") == "present"]
    [writer] = [s for s in description["steps"] if kept in s["writes"] and s["operation"] != "poison"]
    assert writer["operation"] == "cache_update" and writer["bytes"] < entries(2, 3).nbytes


def test_each_row_of_a_cache_is_scattered_into_in_place(scattering):
    assert_writes_only_new_entries(scattering)
    context = kilnrt.Context(scattering)
    for batch in (3, 1):
        cache = np.zeros((batch, 2, 6, 8), np.float32)
        for starts, count in (([0, 2, 1], 4), ([4, 0, 5], 1), ([3, 4, 0], 2)):
            assert_scatters(context, cache, starts[:batch], count)
        context.reset_state()


@pytest.mark.parametrize("halves", ["none", "model", "formats"])
def test_a_circular_cache_wraps_around_in_place(tmp_path, device, halves):
    half = kilnrt.Format("float16")
    options = {
        "none": {},
        "model": {"dtype": np.float16},
        "formats": {"input_formats": {"past": half}, "output_formats": {"present": half}},
    }
    engine = scattering_engine(tmp_path, device, "circular", **options[halves])
    assert_writes_only_new_entries(engine)
    context, cache = kilnrt.Context(engine), np.zeros((2, 2, 6, 8), engine.states[0].dtype)
    for starts, count in (([4, 0], 4), ([8, 2**40 + 1], 1), ([-1, 17], 3)):
        assert_scatters(context, cache, starts, count)


def test_a_scattered_cache_changes_by_rows_and_not_by_timing(scattering):
    context, cache = kilnrt.Context(scattering), entries(2, 6)
    context.write_state("past", cache)
    assert_scatters(context, cache, [1, 3])
    cache[0], cache[1:] = 0, entries(1, 6)
    context.reset_state(row=0)
    context.write_state("past", cache[1:], row=1)
    assert min(context.time(2)) > 0 and context.time_steps(2)
    np.testing.assert_array_equal(context.read_state("past", row=1), cache[1:2], strict=True)
    assert_scatters(context, cache, [5, 4])
    with pytest.raises(kilnrt.ArgumentError, match="no state that grows"):
        context.truncate_state(0)


@pytest.mark.parametrize("start", [5, -1, 2**62])
def test_a_write_index_out_of_range_invalidates_a_scattered_cache(scattering, start):
    context, cache = kilnrt.Context(scattering), np.zeros((2, 2, 6, 8), np.float32)
    assert_scatters(context, cache, [0, 1])
    with pytest.raises(kilnrt.ArgumentError, match=f"write index .* is {start}"):
        context.run([entries(2, 2), np.int64([0, start])])
    for call in (lambda: context.read_state("past"), lambda: context.run([entries(2, 1), np.int64([0, 0])])):
        with pytest.raises(kilnrt.ArgumentError, match="has overwritten state 'past'"):
            call()
    context.write_state("past", cache)
    assert_scatters(context, cache, [4, 2], 2)


def test_a_cache_with_another_reader_is_not_overwritten(tmp_path, device):
    engine = scattering_engine(tmp_path, device, reads_past=True)
    assert not engine.inspect()["states"][0]["in_place"]
    context, cache = kilnrt.Context(engine), np.zeros((2, 2, 6, 8), np.float32)
    for starts in ([0, 3], [1, 4]):
        past = cache.copy()
        outputs = assert_scatters(context, cache, starts, 2)
        np.testing.assert_array_equal(outputs["earlier"], outputs["sums"] + past)
