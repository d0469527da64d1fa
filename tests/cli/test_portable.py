"""Engines that are built again on a device that they do not suit."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from cli_support import (
    BUILD,
    NO_GPU,
    ROOT,
    STAND_IN_GPUS,
    Kiln,
    assert_matches_onnx_runtime,
    images,
    node_model,
    output_of,
    require_gpu_build,
    small_cnn,
)

SHAPES = ("--shape", "image=1x3x9x11:2x3x9x11:2x3x9x11")
REBUILDS = "so it is built again"


def build_for_gpu(kiln, model, *arguments):
    done = kiln("build", model, "-o", "e.engine", "--portable", "--target", "sm_80", *arguments, code=None)
    require_gpu_build(done)
    return kiln.folder / "e.engine"


@pytest.fixture(scope="module")
def gpu_engine(tmp_path_factory):
    """In fp16, of a model with a side file that is gone."""
    kiln = Kiln(tmp_path_factory.mktemp("portable"))
    (kiln.folder / "model").mkdir()
    model = small_cnn().save(kiln.folder / "model/m.onnx", save_as_external_data=True, size_threshold=100)
    engine = build_for_gpu(kiln, model, "--precision", "fp16", *SHAPES)
    shutil.rmtree(model.parent)
    return engine


def test_a_gpu_engine_is_built_once_for_the_cpu(kiln, cnn, gpu_engine):
    before = gpu_engine.read_bytes()
    assert REBUILDS in kiln("bench", gpu_engine, "--runs", 1, env=NO_GPU).stderr
    again = kiln("bench", gpu_engine, "--runs", 1, env=NO_GPU)
    assert again.stderr == "" and "(cpu)" in again.stdout
    for batch in (1, 2):
        assert_matches_onnx_runtime(
            kiln.run(gpu_engine, images(batch), "--device", "cpu"), cnn, images(batch)
        )
    assert gpu_engine.read_bytes() == before
    description = kiln.json("inspect", gpu_engine)
    assert (description["portable"], description["target"]["architecture"]) == (True, "sm_80")


def test_a_damaged_cache_entry_is_replaced(kiln, gpu_engine):
    kiln("bench", gpu_engine, "--runs", 1, "--device", "cpu")
    [entry] = (kiln.folder / "cache/engines").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert REBUILDS in kiln("bench", gpu_engine, "--runs", 1, "--device", "cpu").stderr


def test_the_scales_carry_over(kiln, cnn):
    np.savez(kiln.folder / "samples.npz", **images(16))
    int8 = ("--precision", "int8", "--calib", "samples.npz", "--calib-method", "minmax")
    portable = kiln.run(build_for_gpu(kiln, cnn, *int8), images(1), "--device", "cpu")
    direct, exact = (kiln.run(cnn, images(1), "--device", "cpu", *flags) for flags in (int8, ()))
    np.testing.assert_allclose(portable["scores"], direct["scores"], atol=1e-6)
    assert np.abs(portable["scores"] - exact["scores"]).max() > 1e-5


def test_where_its_plan_suits_nothing_is_built(kiln, cnn, cnn_engine):
    kiln("build", cnn, "-o", "e.engine", "--portable", "--device", "cpu")
    assert kiln("bench", "e.engine", "--runs", 1, env=NO_GPU).stderr == ""
    assert not kiln.json("inspect", cnn_engine)["portable"]


def test_a_cpu_engine_moves_to_the_gpu(kiln, cnn):
    if kiln.json("inspect", cnn)["target"]["device"] != "cuda":
        pytest.skip("There is no GPU")
    kiln("build", cnn, "-o", "e.engine", "--portable", "--device", "cpu", "--precision", "fp16")
    timing = kiln.json("bench", "e.engine")
    assert (timing["target"]["device"], timing["precision"]) == ("cuda", "fp16")
    on_gpu, on_cpu = (kiln.run("e.engine", images(1), "--device", device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu["scores"], on_cpu["scores"], atol=5e-3)


def test_a_cpu_engine_is_rebuilt_for_the_gpu_that_is_asked_for(kiln):
    model = node_model("Relu", {"x": np.zeros(8, np.float32)}, 1).save(kiln.folder / "m.onnx")
    require_gpu_build(kiln("build", model, "-o", "e.engine", "--target", "sm_80", code=None))
    kiln("build", model, "-o", "e.engine", "--portable", "--device", "cpu")
    done = kiln("bench", "e.engine", "--device", "cuda:3", "--runs", 2, "--json", env=STAND_IN_GPUS)
    assert json.loads(done.stdout)["target"]["architecture"] == "sm_80"
    assert "Driver fault" not in done.stderr


def test_a_context_rebuilds_in_libkiln_and_says_why_not_in_the_runtime(kiln, gpu_engine):
    source = """#include <kiln/kiln.h>
        #include <stdio.h>
        int main(int count, char** words) {
          kiln_engine* engine; kiln_context* context; kiln_error* error; double time;
          if (kiln_engine_load(words[1], &engine, &error) ||
              kiln_context_create(engine, NULL, &context, &error))
            return puts(kiln_error_message(error)), 1;
          kiln_engine_free(engine);
          kiln_shape shape = {4, {2, 3, 9, 11}};
          return kiln_context_set_input_shape(context, 0, &shape, NULL) ||
                 kiln_context_time(context, 1, &time, NULL);
        }"""

    def run_with(library):
        program = kiln.folder / library
        flags = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", f"-l{library}"]
        output_of("cc", "-x", "c", "-", "-o", program, *flags, input=source)
        env = NO_GPU | {"KILN_CACHE_DIR": str(kiln.folder)}
        return subprocess.run([program, gpu_engine], env=env, capture_output=True, text=True)

    assert run_with("kiln").returncode == 0
    refusal = run_with("kiln_runtime")
    assert refusal.returncode == 1 and "libkiln_runtime cannot build" in refusal.stdout
