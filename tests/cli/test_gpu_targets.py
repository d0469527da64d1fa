"""GPU engines, built without a GPU: every kernel must compile, and none may spill registers."""

import numpy as np
import pytest
from cli_support import (
    NO_GPU,
    Kiln,
    Model,
    attention_with_heads_first,
    encoder_layer,
    images,
    older_nvrtc,
    require_gpu_build,
)

# Each architecture once, and each precision wherever its instructions differ.
TARGETS = {
    "sm_60": ["fp16"],
    "sm_61": ["int8"],
    "sm_70": ["fp16"],
    "sm_72": ["fp32"],
    "sm_75": ["fp32", "fp16", "int8"],
    "sm_80": ["tf32", "bf16"],
    "sm_86": ["fp16"],
    "sm_87": ["int8"],
    "sm_89": ["fp8"],
    "sm_90a": ["fp32", "tf32", "fp16"],
    "sm_100": ["bf16"],
    "sm_120": ["fp16"],
}
BEFORE_TURING = ["sm_60", "sm_61", "sm_70", "sm_72"]  # NVRTC 13 dropped these.


@pytest.fixture(scope="module")
def gpu_engine(cnn, tmp_path_factory):
    """An sm_80 engine. Tests that need NVRTC depend on it, and are skipped where there is none."""
    kiln = Kiln(tmp_path_factory.mktemp("gpu"))
    done = kiln("build", cnn, "-o", "e.engine", "--target", "sm_80", code=None, env=NO_GPU)
    require_gpu_build(done)
    return kiln.folder / "e.engine"


def every_kernel_family():
    model = Model()
    stem = model.node("Relu", model.conv(model.input("image", ["batch", 3, 96, 96]), 3, 64, 7, stride=2))
    pooled = model.node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    residual = model.node("Relu", model.node("Add", model.conv(pooled, 64, 64, 3), pooled))
    depthwise = model.node("HardSwish", model.conv(residual, 64, 64, 3, stride=2, group=64))
    grouped = model.node("LeakyRelu", model.conv(depthwise, 64, 64, 3, group=4))
    upsampled = model.node("Resize", grouped, "", model.constant(np.float32([1, 1, 2, 2])))
    joined = model.node("Concat", upsampled, residual, axis=1)
    model.output("head", model.conv(joined, 128, 255, 1))
    means = model.node("Flatten", model.node("GlobalAveragePool", joined))
    model.output(
        "scores", model.node("Softmax", model.node("Gemm", means, model.weights(100, 128), transB=1))
    )
    return model


@pytest.mark.usefixtures("gpu_engine")
@pytest.mark.parametrize(("architecture", "precision"), [(a, p) for a in TARGETS for p in TARGETS[a]])
def test_kernels_compile_without_spills(kiln, architecture, precision):
    model = every_kernel_family().save(kiln.folder / "m.onnx")
    options = ("--target", architecture, "--precision", precision, "--shape", "8x3x96x96")
    if precision in ("int8", "fp8"):
        samples = np.random.default_rng(0).normal(size=(8, 3, 96, 96))
        np.savez(kiln.folder / "samples.npz", image=samples.astype(np.float32))
        options += ("--calib", "samples.npz")
    is_old = architecture in BEFORE_TURING
    kiln("build", model, "-o", "e.engine", *options, env=NO_GPU | (older_nvrtc(12) if is_old else {}))
    description = kiln.json("inspect", "e.engine", env=NO_GPU)
    steps = description["steps"]
    assert description["target"]["architecture"] == architecture
    assert [step["tactic"] for step in steps if step["spill_bytes"]] == []
    assert all(step["registers"] > 0 and not step["measured"] for step in steps)
    unit = "cuda_cores" if architecture.startswith("sm_6") or precision == "fp32" else "tensor_cores"
    assert any(step["unit"] == unit and step["precision"] == precision for step in steps)
    assert unit == "tensor_cores" or all(step["unit"] == unit for step in steps)


def mobile_block():
    """Its tensors get zero points, and their own scales through a channel shuffle."""
    model = Model()
    x = model.conv(model.node("HardSwish", model.input("x", [8, 64, 14, 14])), 64, 128, 1)
    x = model.node("Reshape", model.node("HardSwish", x), model.constant(np.int64([8, 2, 64, 196])))
    x = model.node("Transpose", x, perm=[0, 2, 1, 3])
    x = model.node("Reshape", x, model.constant(np.int64([8, 128, 14, 14])))
    model.output("y", model.conv(x, 128, 64, 1))
    return model, {"x": (16, 64, 14, 14)}, ()


def encoder():
    shapes = ("--shape", "x=8x64x128", "--shape", "bias=8x1x1x64")
    return encoder_layer(), {"x": (16, 64, 128), "bias": (16, 1, 1, 64)}, shapes


@pytest.mark.usefixtures("gpu_engine")
@pytest.mark.parametrize(("architecture", "make"), [("sm_86", mobile_block), ("sm_90a", encoder)])
def test_calibrated_layers_stay_on_tensor_cores(kiln, architecture, make):
    model, sizes, shapes = make()
    samples = {name: model.random.normal(size=size).astype(np.float32) for name, size in sizes.items()}
    np.savez(kiln.folder / "samples.npz", **samples)
    flags = ("--target", architecture, "--precision", "int8", "--calib", "samples.npz", *shapes)
    steps = kiln.json("inspect", model.save(kiln.folder / "m.onnx"), *flags, env=NO_GPU)["steps"]
    products = [step for step in steps if step["operation"] in ("conv", "matmul")]
    assert {(step["precision"], step["unit"]) for step in products} == {("int8", "tensor_cores")}


def convolution_tactics(kiln, *options):
    model = Model()
    model.output("y", model.conv(model.conv(model.input("x", [8, 64, 28, 28]), 64, 128, 3), 128, 64, 3))
    path = model.save(kiln.folder / "m.onnx")
    steps = kiln.json("inspect", path, "--target", "sm_90a", *options, env=NO_GPU)["steps"]
    return {step["tactic"].split(".")[3].split("-")[0] for step in steps if step["operation"] == "conv"}


@pytest.mark.usefixtures("gpu_engine")
def test_a_forbidden_family_gives_way_to_the_next_best(kiln):
    assert convolution_tactics(kiln, "--precision", "fp16") == {"wgmma"}
    assert convolution_tactics(kiln, "--precision", "fp16", "--tactics", "-wgmma,-chain") == {"mma"}


@pytest.mark.usefixtures("gpu_engine")
@pytest.mark.parametrize(
    ("family", "precision"), [("winograd", "fp16"), ("winograd", "fp32"), ("half2", "fp16")]
)
def test_a_family_can_be_allowed_alone(kiln, family, precision):
    assert convolution_tactics(kiln, "--precision", precision, "--tactics", family) == {family}


@pytest.mark.usefixtures("gpu_engine")
@pytest.mark.parametrize(
    ("family", "precision", "port"),
    [
        ("mma", "int8", "i8:chw32"),
        ("dp4a", "int8", "i8:chw4"),
        ("half2", "fp16", "f16:chw2"),
        ("mma", "fp16", "f16:hwc"),
    ],
)
def test_convolutions_use_ports_in_place(kiln, family, precision, port):
    model = Model()
    model.output("y", model.conv(model.input("x", [2, 35, 9, 11]), 35, 64, 1))
    (kiln.folder / "c").write_text("1\nx: 3d000000\ny: 3d000000\n")
    flags = ("--target", "sm_86", "--precision", precision, "--tactics", family, "--calib", "c")
    flags += ("--input-format", port, "--output-format", port)
    [step] = kiln.json("inspect", model.save(kiln.folder / "m.onnx"), *flags, env=NO_GPU)["steps"]
    assert (step["operation"], step["precision"]) == ("conv", precision)


def test_tactics_of_other_devices_are_known_and_unknown_ones_are_listed(kiln, cnn):
    kiln("build", cnn, "-o", "e.engine", "--device", "cpu", "--tactics", "-wgmma, -general,-packed")
    message = kiln.error("build", cnn, "-o", "e.engine", "--tactics", "mma,-cutlass")
    assert (
        "named 'cutlass'" in message and "packed" in message and "wgmma, wgmma_attention, winograd" in message
    )


@pytest.mark.usefixtures("gpu_engine")
def test_kernels_compile_for_a_range_of_shapes(kiln):
    model = every_kernel_family().save(kiln.folder / "m.onnx")
    options = ("--target", "sm_90a", "--precision", "fp16", "--shape", "1x3x96x96:4x3x96x96:9x3x96x96")
    description = kiln.json("inspect", model, *options, env=NO_GPU)
    assert description["tuned_at"] == [[[1, 3, 96, 96]], [[4, 3, 96, 96]]]
    assert not any(step["spill_bytes"] for step in description["steps"])


def test_inspect_needs_neither_a_gpu_nor_nvrtc(kiln, gpu_engine):
    text = kiln("inspect", gpu_engine, env=NO_GPU | {"KILN_NVRTC": str(kiln.folder / "absent.so")}).stdout
    assert "sm_80" in text and "cuda_cores" in text and "estimated" in text


def test_an_engine_for_another_device_is_refused(kiln, gpu_engine):
    np.savez(kiln.folder / "in.npz", **images(1))
    assert "needs an sm_80 GPU" in kiln.error("run", gpu_engine, "--input", "in.npz", env=NO_GPU)
    assert "built for sm_80" in kiln.error("bench", gpu_engine, "--device", "cpu")


def test_a_missing_nvrtc_is_explained(kiln, cnn):
    hidden = {"KILN_NVRTC": str(kiln.folder / "absent.so")}
    assert "KILN_NVRTC" in kiln.error("build", cnn, "-o", "e.engine", "--target", "sm_80", env=hidden)
    assert "Building for the CPU" in kiln("build", cnn, "-o", "e.engine", env=hidden).stderr


@pytest.mark.usefixtures("gpu_engine")
@pytest.mark.parametrize(
    "target", [("--device", "cpu"), ("--target", "sm_75"), ("--target", "sm_90a")], ids=" ".join
)
def test_a_residual_sum_and_its_rms_norm_are_one_step(kiln, target):
    model = Model()
    total = model.node("Add", model.input("x", [512, 1024]), model.input("residual", [512, 1024]))
    mean = model.node("ReduceMean", model.node("Mul", total, total), axes=[1])
    model.output("total", total)
    model.output(
        "y", model.node("Mul", model.node("Div", total, model.node("Sqrt", mean)), model.weights(1024))
    )
    steps = kiln.json("inspect", model.save(kiln.folder / "m.onnx"), *target, env=NO_GPU)["steps"]
    assert [step["operation"] for step in steps] == ["pointwise+fused_reduce"]


@pytest.mark.usefixtures("gpu_engine")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90a"])
def test_a_transformer_layer_is_seven_steps_and_its_mask_one(kiln, architecture):
    model = encoder_layer().save(kiln.folder / "m.onnx")
    shapes = ("--shape", "x=1x1x128:8x128x128:8x200x128", "--shape", "bias=1x1x1x1:8x1x1x128:8x1x1x200")
    options = ("--target", architecture, "--precision", "fp16", *shapes)
    steps = kiln.json("inspect", model, *options, env=NO_GPU)["steps"]
    # The first product's input may be narrowed to FP16 beforehand.
    operations = " ".join(step["operation"] for step in steps).removeprefix("reformat ")
    # A mask is measured once for all of a model's layers.
    assert operations == "matmul key_margins attention matmul fused_reduce matmul matmul fused_reduce"
    assert steps[-6]["unit"] == "tensor_cores"
    assert not any(step["spill_bytes"] for step in steps)


@pytest.mark.usefixtures("gpu_engine")
def test_attention_does_not_copy_operands_with_their_heads_first(kiln):
    model = attention_with_heads_first().save(kiln.folder / "m.onnx")
    steps = kiln.json("inspect", model, "--target", "sm_80", env=NO_GPU)["steps"]
    assert [step["operation"] for step in steps] == ["attention"]
