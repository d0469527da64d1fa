"""Time per step, traces and NVTX ranges."""

import json

import numpy as np
import pytest
from cli_support import Model, attention_with_heads_first, compile_library, images, require_gpu_build

PROFILER = r"""
#include <stdio.h>
typedef void (*Function)(void);
struct Callbacks { size_t size; int (*get_table)(int, Function***, unsigned*); };
static int push(const char* name) { return fprintf(stderr, "push %s\n", name); }
static int pop(void) { return fprintf(stderr, "pop\n"); }
int InitializeInjectionNvtx2(const void* (*get_export_table)(unsigned)) {
  Function** table;
  unsigned size;
  if (!((const struct Callbacks*)get_export_table(1))->get_table(1, &table, &size) || size < 12) return 0;
  *table[9] = (Function)push;
  *table[11] = (Function)pop;
  return 1;
}
"""


def profile(kiln, engine, *arguments):
    return kiln.json("bench", engine, "--runs", 3, "--profile", *arguments)["steps"]


def description_of(kiln, model, *arguments):
    return kiln.json("inspect", model.save(kiln.folder / "m.onnx"), "--device", "cpu", *arguments)


@pytest.mark.parametrize("batch", [1, 4])
def test_the_work_is_that_of_the_shapes_given(kiln, cnn_engine, batch):
    steps = profile(kiln, cnn_engine, "--shape", f"image={batch}x3x9x11")
    assert [step["tactic"] for step in steps] == [
        s["tactic"] for s in kiln.json("inspect", cnn_engine)["steps"]
    ]
    conv = next(step for step in steps if step["operation"] == "conv")
    assert conv["flop"] == 2 * batch * 8 * 9 * 11 * 3 * 3 * 3
    assert conv["bytes"] == 4 * (batch * (3 + 8) * 9 * 11 + 8 * 3 * 3 * 3 + 8)
    assert sum(step["flop"] for step in steps) == conv["flop"] + 2 * batch * 5 * 8
    for step in steps:
        assert step["time_us"] > 0
        assert step["distance_us"] == pytest.approx(step["time_us"] - step["floor_us"])


def test_the_floor_is_the_longer_of_computing_and_moving(kiln, cnn_engine):
    for step in kiln.json("inspect", cnn_engine)["steps"]:
        times = step["flop"] / step["peak_flop_per_us"], step["bytes"] / step["peak_bytes_per_us"]
        assert step["floor_us"] == pytest.approx(max(times))


def test_weights_count_as_they_are_stored(kiln):
    model = Model()
    model.output("y", model.node("MatMul", model.input("x", [1, 512]), model.weights(512, 256)))
    flags = ["--target", "sm_80", "--precision", "fp16", "--json"]
    done = kiln("inspect", model.save(kiln.folder / "m.onnx"), *flags, code=None)
    require_gpu_build(done)
    moved = sum(step["bytes"] for step in json.loads(done.stdout)["steps"])
    assert moved == pytest.approx(2 * 512 * 256, rel=0.05)


def test_attention_counts_both_products(kiln):
    steps = description_of(kiln, attention_with_heads_first())["steps"]
    assert sum(step["flop"] for step in steps) == 2 * (2 * 3 * 5 * 7) * (8 + 16)


def test_a_lookup_counts_only_the_rows_that_it_picks(kiln):
    model = Model()
    model.output("y", model.node("Gather", model.weights(1000, 16), model.input("ids", [3], np.int64)))
    assert sum(step["bytes"] for step in description_of(kiln, model)["steps"]) == 3 * 8 + 2 * 3 * 16 * 4


@pytest.mark.parametrize("order", ["time", "distance"])
def test_the_largest_comes_first(kiln, cnn_engine, order):
    steps = profile(kiln, cnn_engine, "--sort", order)
    values = [step[f"{order}_us"] for step in steps]
    assert values == sorted(values, reverse=True)
    assert sorted(step["step"] for step in steps) == list(range(1, len(steps) + 1))


def test_the_table_names_the_layers(kiln, cnn_engine):
    text = kiln("bench", cnn_engine, "--profile").stdout
    assert "distance (us)" in text and "conv0 + relu1" in text


def test_sizes_that_depend_on_values_are_profiled(kiln):
    model = Model()
    model.output("y", model.node("Neg", model.node("NonZero", model.input("x", [4, 5]))))
    kiln("build", model.save(kiln.folder / "m.onnx"), "-o", "e.engine", "--device", "cpu")
    described = kiln.json("inspect", "e.engine")["steps"]
    assert [step["operation"] for step in profile(kiln, "e.engine")] == [s["operation"] for s in described]


def test_the_chosen_tactic_is_among_its_rivals(kiln, cnn_engine):
    for step in kiln.json("inspect", cnn_engine)["steps"]:
        times = [rival["time_us"] for rival in step["rivals"]]
        assert step["tactic"] in [rival["tactic"] for rival in step["rivals"]] and times == sorted(times)


def test_the_arena_has_its_lower_bound_beside_it(kiln):
    model = Model()
    x = model.input("x", [1, 64])
    for inputs, outputs in [(64, 128), (128, 512), (512, 256), (256, 64)]:
        x = model.node("Relu", model.node("MatMul", x, model.weights(inputs, outputs)))
    model.output("y", x)
    description = description_of(kiln, model)
    assert description["live_bytes"] == 4 * (512 + 256) <= description["arena_bytes"]
    written = [description["buffers"][step["writes"][0]] for step in description["steps"]]
    assert [buffer["bytes"] for buffer in written] == [512, 2048, 1024, 256]
    assert written[-1]["name"] == "y"


def test_a_trace_has_a_slice_for_each_step_in_order(kiln, cnn_engine):
    assert "steps" not in kiln.json("bench", cnn_engine, "--trace", "trace.json")
    events = json.loads((kiln.folder / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert len(slices) == len(kiln.json("inspect", cnn_engine)["steps"])
    assert "conv: conv0 + relu1" in [event["name"] for event in slices]
    for before, after in zip(slices, slices[1:], strict=False):
        assert before["ts"] < before["ts"] + before["dur"] <= after["ts"]


def test_a_trace_never_replaces_its_engine(kiln, cnn_engine):
    before = cnn_engine.read_bytes()
    kiln.error("bench", cnn_engine, "--trace", cnn_engine, code=2)
    assert cnn_engine.read_bytes() == before


def test_a_profiler_gets_a_range_for_each_step(kiln, cnn_engine):
    np.savez(kiln.folder / "in.npz", **images(2))
    profiler = {"NVTX_INJECTION64_PATH": str(compile_library(kiln.folder / "profiler.so", PROFILER))}
    lines = kiln("run", cnn_engine, "--input", "in.npz", env=profiler).stderr.splitlines()
    assert "push conv: conv0 + relu1" in lines
    assert [line.split()[0] for line in lines] == ["push", "pop"] * len(
        kiln.json("inspect", cnn_engine)["steps"]
    )
    assert (
        kiln("run", cnn_engine, "--input", "in.npz", env={"NVTX_INJECTION64_PATH": "absent.so"}).stderr == ""
    )
