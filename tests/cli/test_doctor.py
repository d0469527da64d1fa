"""`kiln doctor`, among made-up libraries."""

import re

import pytest
from cli_support import ROOT, assert_matches_onnx_runtime, compile_library, images

CRASHES = "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { _Exit(3); }\n"
UNSET = {"KILN_NVRTC": "", "KILN_CUDNN": "", "KILN_CUBLASLT": ""}


def cudnn(number):
    return f"unsigned long cudnnGetVersion(void) {{ return {number}; }}\n"


def with_stubs(source, functions):
    """Adds the functions that `source` lacks, which succeed and do nothing."""
    return source + "".join(
        f"int {name}() {{ return 0; }}\n" for name in functions if f" {name}(" not in source
    )


def driver(cuda, capability, name):
    """Has one GPU, which can be described but runs nothing."""
    source = f"""#include <string.h>
        int cuDriverGetVersion(int* version) {{ *version = {cuda}; return 0; }}
        int cuDeviceGetCount(int* count) {{ *count = 1; return 0; }}
        int cuDeviceGetName(char* name) {{ strcpy(name, "{name}"); return 0; }}
        int cuDeviceGetAttribute(int* value, int which) {{
          *value = which == 75 ? {capability // 10} : which == 76 ? {capability % 10} : 132;
          return 0;
        }}
        int cuMemAlloc_v2() {{ return 2; }}
    """
    return with_stubs(source, re.findall(r"X\(\w+, (cu\w+)", (ROOT / "src/cuda/device/driver.h").read_text()))


def nvrtc(major, minor, oldest, newest):
    source = f"""
        int nvrtcVersion(int* major, int* minor) {{ *major = {major}; *minor = {minor}; return 0; }}
        int nvrtcGetNumSupportedArchs(int* count) {{ *count = 2; return 0; }}
        int nvrtcGetSupportedArchs(int* list) {{ list[0] = {oldest}; list[1] = {newest}; return 0; }}
    """
    return with_stubs(source, re.findall(r'"(nvrtc[A-Z]\w+)"', (ROOT / "src/cuda/jit/nvrtc.cpp").read_text()))


def on_path(*files):
    return UNSET | {"LD_LIBRARY_PATH": ":".join(str(file.parent) for file in files)}


def machine(folder, gpu, compiler, release="580.1.2"):
    real = compile_library(folder / f"libs/libcuda.so.{release}", driver(*gpu))
    real.with_name("libcuda.so.1").symlink_to(real)
    return on_path(real) | {"KILN_NVRTC": str(compile_library(folder / "libs/nvrtc.so", nvrtc(*compiler)))}


def entry(report, path):
    return next(library for library in report["libraries"] if library["path"] == str(path))


def problems_with(report, *words):
    return [p for p in report["problems"] if all(str(word) in p["message"] for word in words)]


def test_it_ends_with_a_trial(kiln):
    assert "The trial passed. Built and ran" in kiln("doctor").stdout.splitlines()[-1]


@pytest.mark.parametrize("name", ["libcudnn.so.9", "libcudnn.so.8", "libcudnn.so"])
def test_another_major_cudnn_first_on_the_path_is_a_conflict(kiln, name):
    stray = compile_library(kiln.folder / "stray" / name, cudnn(8907))
    right = compile_library(kiln.folder / "right/libcudnn.so.9", cudnn(91900))
    report = kiln.json("doctor", env=on_path(stray, right))
    assert (entry(report, stray)["version"], entry(report, right)["version"]) == ("8.9.7", "9.19.0")
    assert entry(report, stray)["combinations"][0]["support"] == "unsupported"
    assert entry(report, stray if name == right.name else right)["chosen"]
    [conflict] = problems_with(report, "Conflict", f"{stray} (8.9.7) comes before {right} (9.19.0)")
    assert conflict["severity"] == "warning" and conflict["fix"]
    assert report["trial"]["passed"]


def test_the_default_build_never_loads_cudnn_or_cublas(kiln, cnn, monkeypatch):
    for name in ("libcudnn.so.8", "libcudnn.so.9", "libcublas.so.13", "libcublasLt.so.13"):
        compile_library(kiln.folder / "stray" / name, CRASHES)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(kiln.folder / "stray"), prepend=":")
    assert_matches_onnx_runtime(kiln.run(cnn, images(1)), cnn, images(1))


def test_a_duplicate_is_a_note_and_a_link_is_none(kiln):
    first = compile_library(kiln.folder / "first/libcudnn.so.9", cudnn(90100))
    first.with_name("libcudnn.so").symlink_to(first)
    second = compile_library(kiln.folder / "second/libcudnn.so.9", cudnn(91900))
    report = kiln.json("doctor", env=on_path(first, first, second))
    assert sum(str(first.parent) in library["path"] for library in report["libraries"]) == 1
    assert [p["severity"] for p in problems_with(report, f"{first} (9.1.0) hides {second}")] == ["note"]


def test_broken_and_foreign_libraries_are_reported(kiln):
    folder = kiln.folder / "broken"
    compile_library(folder / "libcuda.so.1", CRASHES)
    compile_library(folder / "libnvrtc.so.13", CRASHES)
    compile_library(
        folder / "libcudnn.so.9",
        '#include <unistd.h>\n__attribute__((constructor)) void f() { write(1, "!", 1); }',
    )
    (folder / "libcublasLt.so.13").write_text("not a library")
    (folder / "libcublas.so.12").symlink_to("gone")
    report = kiln.json("doctor", code=1, env=on_path(folder / "any"))
    assert problems_with(report, "libcuda.so.1 crashes")[0]["severity"] == "error"
    assert problems_with(report, f"would load {folder}/libnvrtc.so.13", "crashes")
    assert problems_with(report, folder / "libcudnn.so.9", "It is not cuDNN")
    assert problems_with(report, folder / "libcublasLt.so.13", "cannot be loaded")
    assert problems_with(report, folder / "libcublas.so.12", "cannot be loaded")
    assert (report["device"], report["trial"]["passed"]) == ("cpu", True)


@pytest.mark.parametrize(
    ("name", "release", "minor", "support"),
    [
        ("H100", "580.1", 0, "tested"),
        ("H200", "580.1", 0, "expected"),
        ("H100", "590.1", 0, "expected"),
        ("H100", "580.1", 1, "expected"),
    ],
)
def test_only_what_was_run_is_marked_as_tested(kiln, name, release, minor, support):
    env = machine(kiln.folder, (13000, 90, name), (13, minor, 75, 90), release)
    report = kiln.json("doctor", code=1, env=env)
    assert report["gpus"] == [{"name": name, "architecture": "sm_90a", "processors": 132}]
    assert (report["driver"]["release"], report["driver"]["cuda"]) == (release, "13.0")
    assert entry(report, env["KILN_NVRTC"])["combinations"] == [
        {"gpu": 0, "support": support, "reason": None}
    ]
    assert (report["device"], report["trial"]["passed"]) == ("cuda", False)


@pytest.mark.parametrize(
    ("gpu", "compiler", "diagnosis", "refusal"),
    [
        ((12040, 90, "H100"), (13, 0, 75, 90), "the driver runs only CUDA 12.4", "is newer than the driver"),
        (
            (13000, 120, "RTX 5090"),
            (12, 4, 50, 90),
            "too old to compile for sm_120",
            "KILN_NVRTC to a newer one",
        ),
        ((13000, 70, "V100"), (13, 0, 75, 90), "too new to compile for sm_70", "KILN_NVRTC to an older one"),
    ],
)
def test_an_unsuitable_nvrtc_is_explained_before_a_build(kiln, cnn, gpu, compiler, diagnosis, refusal):
    env = machine(kiln.folder, gpu, compiler)
    [problem] = problems_with(kiln.json("doctor", code=1, env=env), env["KILN_NVRTC"], diagnosis)
    assert problem["severity"] == "error" and "KILN_NVRTC" in problem["fix"]
    assert refusal in kiln.error("build", cnn, "-o", "e.engine", "--device", "cuda", env=env)
    assert refusal in kiln("build", cnn, "-o", "e.engine", env=env).stderr
    assert kiln.json("inspect", "e.engine")["target"]["device"] == "cpu"
