"""Damage, kills, rival builds and hostile names."""

import os
import random
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cli_support import BUILD, Model, assert_matches_onnx_runtime, images, require_gpu_build, small_cnn

ON_CPU = ("--device", "cpu", "--shape", "2x3x9x11")


def damaged(whole, seed):
    draw = random.Random(seed)
    start = draw.randrange(64 if seed % 2 else len(whole))  # Half begin in the header.
    end = start + draw.randint(1, 300)
    middle = draw.choice(
        [
            lambda: bytes([whole[start] ^ 1 << draw.randrange(8)]) + whole[start + 1 : end],
            lambda: draw.randbytes(end - start),
            lambda: b"\xff" * (end - start),
            lambda: whole[start:end] * 2,
            lambda: b"",
        ]
    )()
    return whole[:start] if seed % 7 == 0 else whole[:start] + middle + whole[end:]


def is_sanitized():
    return b"__asan_init" in (BUILD / "bin/kiln").read_bytes()


def test_a_thousand_damaged_engines_are_refused_in_little_memory(kiln, cnn_engine):
    whole = cnn_engine.read_bytes()
    limit = "" if is_sanitized() else f"ulimit -v {4 << 20}; "  # ASan reserves terabytes.
    for seed in range(1000):
        (kiln.folder / f"{seed}.engine").write_bytes(damaged(whole, seed))
    script = limit + 'for file in *.engine; do "$0" bench $file --device cpu 2>&1; echo "exit $?"; done'
    done = subprocess.run(["sh", "-c", script, BUILD / "bin/kiln"], cwd=kiln.folder, capture_output=True)
    lines = done.stdout.decode(errors="replace").splitlines()
    assert [line for line in lines if line.startswith("exit")] == ["exit 1"] * 1000
    assert [line for line in lines if "nternal" in line or "memory" in line] == []


def test_a_kill_during_a_save_leaves_the_engine_and_the_timings_whole(kiln, cnn):
    def die_at_a_long_write():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))

    def stored():
        return {path: path.read_bytes() for path in kiln.folder.rglob("[!.]*") if path.is_file()}

    kiln("build", cnn, "-o", "e.engine", *ON_CPU)
    before = stored()
    for batch in (2, 3):  # The first dies in the engine. The second has timings to add before that.
        flags = ("--device", "cpu", "--shape", f"{batch}x3x9x11")
        kiln("build", cnn, "-o", "e.engine", *flags, code=-signal.SIGXFSZ, preexec_fn=die_at_a_long_write)
    assert stored() == before


def test_builds_that_share_a_cache_then_repeat_themselves_byte_for_byte(kiln, cnn):
    def build(batch, name):
        kiln("build", cnn, "-o", name, "--device", "cpu", "--shape", f"{batch}x3x9x11")
        return (kiln.folder / name).read_bytes()

    batches = range(1, 9)
    with ThreadPoolExecutor(len(batches)) as pool:
        first = list(pool.map(lambda batch: build(batch, f"{batch}.engine"), batches))
    assert [build(batch, "again.engine") for batch in batches] == first
    assert_matches_onnx_runtime(kiln.run("8.engine", images(8)), cnn, images(8))


def test_damaged_kernels_in_the_cache_are_compiled_again(kiln, cnn):
    build = ("build", cnn, "-o", "e.engine", "--target", "sm_90a", "--shape", "2x3x9x11")
    require_gpu_build(kiln(*build, code=None))
    first, kernels = (kiln.folder / "e.engine").read_bytes(), sorted(kiln.folder.glob("cache/kernels/*"))
    assert len(kernels) >= 3
    for index, path in enumerate(kernels):
        whole = path.read_bytes()
        path.write_bytes([whole[:-2] + b"\x7f\x7f", b"\0" + whole[1:], whole[:5]][index % 3])
    kiln(*build)
    assert (kiln.folder / "e.engine").read_bytes() == first


def test_names_become_neither_source_nor_paths_nor_markup(kiln):
    name = '../../x"; */ \n#error {} %n </script><b>\x1b[2J'
    model = Model()
    model.output(name + "y", model.node("Relu", model.conv(model.input(name, [1, 3, 4, 4]), 3, 4, 3)))
    for node in model.graph.node:
        node.name += name
    model.save(kiln.folder / "m.onnx")
    require_gpu_build(kiln("build", "m.onnx", "-o", "e.engine", "--target", "sm_90a", code=None))
    assert "\x1b" not in kiln("inspect", "e.engine").stdout
    assert kiln.json("inspect", "e.engine")["inputs"][0]["name"] == name
    kiln("inspect", "e.engine", "--html", "page.html")
    assert "</script><b>" not in (kiln.folder / "page.html").read_text()
    assert {path.name for path in kiln.folder.iterdir()} == {"m.onnx", "e.engine", "page.html", "cache"}


@pytest.mark.parametrize("is_model_linked_too", [False, True])
def test_a_side_file_may_be_a_link_only_to_where_its_model_lies(kiln, cnn, is_model_linked_too):
    store, view = kiln.folder / "blobs", kiln.folder / "snapshot"
    store.mkdir()
    view.mkdir()
    small_cnn().save(store / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    (view / "w.bin").symlink_to("../blobs/w.bin")
    if is_model_linked_too:
        (view / "m.onnx").symlink_to("../blobs/m.onnx")
        assert_matches_onnx_runtime(kiln.run(view / "m.onnx", images(2), "--device", "cpu"), cnn, images(2))
    else:
        os.rename(store / "m.onnx", view / "m.onnx")
        np.savez(kiln.folder / "in.npz", **images(2))
        assert "leads out of the model's folder" in kiln.error("run", view / "m.onnx", "--input", "in.npz")
