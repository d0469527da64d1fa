"""Each architecture, and a driver for CUDA 11.4, on the mock drivers."""

import os

import pytest
from cli_support import BUILD, STAND_IN_GPUS, Model, older_nvrtc, output_of

# These are the GPUs of tests/stand_in, by ordinal.
GPUS = [90, 90, 75, 80, 86, 100, 120, 60, 61, 70, 72, 87, 88, 89, 110]
CUDA_11_DRIVER = {"LD_LIBRARY_PATH": str(BUILD / "stand-in-11")}


# All of them take two minutes, so the default is those with the least shared memory. CTest covers Hopper.
@pytest.mark.parametrize(
    "capability", sorted(set(GPUS)) if os.environ.get("KILN_TEST_ALL_GPUS") else [60, 75]
)
def test_kernels_fit_the_architecture(capability):
    sample = {"KILN_TEST_GPU": GPUS.index(capability), "KILN_TEST_ONE_IN": 30, "KILN_TEST_CANDIDATES": 2}
    settings = STAND_IN_GPUS | {name: str(value) for name, value in sample.items()}
    if capability < 75:
        settings |= older_nvrtc(12)
    text = output_of(BUILD / "bin/tactics_tests", "--gtest_filter=*/cuda", env=os.environ | settings)
    if "candidates run" not in text:
        pytest.skip("NVRTC was not found")


@pytest.mark.parametrize(("capability", "precision"), [(61, "fp32"), (72, "fp16"), (87, "fp16")])
def test_an_engine_builds_and_launches_with_cuda_11(kiln, capability, precision):
    model = Model()
    model.output(
        "y", model.node("Softmax", model.node("MatMul", model.input("x", [8, 16]), model.weights(16, 8)))
    )
    device = ("--device", f"cuda:{GPUS.index(capability)}")
    settings = CUDA_11_DRIVER | older_nvrtc(11)
    path = model.save(kiln.folder / "m.onnx")
    kiln(
        "build",
        path,
        "-o",
        "e.engine",
        *device,
        "--precision",
        precision,
        "--tactics",
        "general",
        env=settings,
    )
    assert kiln.json("inspect", "e.engine")["target"]["architecture"] == f"sm_{capability}"
    assert "Driver fault" not in kiln("bench", "e.engine", *device, "--runs", 3, env=settings).stderr


def test_nvrtc_11_builds_for_hopper_without_wgmma(kiln):
    model = Model()
    model.output("y", model.node("MatMul", model.input("x", [512, 512]), model.weights(512, 512)))
    flags = ("-o", "e.engine", "--target", "sm_90a", "--precision", "fp16")
    done = kiln("build", model.save(kiln.folder / "m.onnx"), *flags, env=older_nvrtc(11))
    assert "lacks Hopper's wgmma" in done.stderr
    steps = kiln("inspect", "e.engine").stdout
    assert "mma" in steps and "wgmma" not in steps


def test_a_driver_before_cuda_11_4_is_explained(kiln):
    report = kiln.json("doctor", env={"LD_LIBRARY_PATH": str(BUILD / "old-driver")})
    assert any("11.4 or later" in p["message"] and "CUDA 10.2" in p["message"] for p in report["problems"])
    assert report["device"] == "cpu"
