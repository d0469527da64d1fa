"""`kilnexec`, on trtexec's command lines. It uses the GPU if there is one."""

import json
import os
import re
import struct
import subprocess

import numpy as np
import onnx
import pytest
from cli_support import BUILD, NO_GPU, ROOT, Model, assert_matches_onnx_runtime, images, small_cnn

BRIEF = "--duration=0 --warmUp=0"
NUMBER = r"([-+.\de]+)"
TIMES = ["Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency"]


class Exec:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, line, passes=True, env=None, timing=BRIEF):
        """Both streams, after checking the exit code and the lines that frame them."""
        words = [str(BUILD / "bin/kilnexec"), *timing.split(), *line.split()]
        done = subprocess.run(
            words,
            cwd=self.folder,
            env=os.environ | {"KILN_CACHE_DIR": str(self.folder / "cache")} | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert done.returncode == (0 if passes else 1), done.stdout
        lines = done.stdout.splitlines()
        for text, word in ((lines[0], "RUNNING"), (lines[-1], "PASSED" if passes else "FAILED")):
            command = re.escape(" ".join(words))
            assert re.fullmatch(rf"&&&& {word} Kiln\.kilnexec \[Kiln v[\d.]+\] # {command}", text)
        return done.stdout

    def error(self, line):
        return "\n".join(re.findall(r"\[E\] (.*)", self(line, passes=False)))

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def outputs(self, line, **inputs):
        for name, array in inputs.items():
            array.tofile(self.folder / f"{name}.bin")
        files = ",".join(f"'{name}':{name}.bin" for name in inputs)
        self(f"{line} --noTF32 --loadInputs={files} --exportOutput=out.json")
        return {
            item["name"]: np.float32(item["values"]).reshape([int(n) for n in item["dimensions"].split("x")])
            for item in self.json("out.json")
        }

    def precisions(self, line):
        text = self(f"{line} --profilingVerbosity=detailed --exportLayerInfo=layers.json")
        return [layer["Precision"] for layer in self.json("layers.json")["Layers"]], text


@pytest.fixture
def kilnexec(tmp_path):
    small_cnn().save(tmp_path / "cnn.onnx")
    return Exec(tmp_path)


def test_a_plugin_library_serves_building_and_loading(kilnexec):
    model = Model()
    slopes = model.constant(np.full((4, 1, 1), 0.5, np.float32))
    model.output("y", model.node("PReLU", model.input("x", [1, 4, 3, 3]), slopes))
    model.save(kilnexec.folder / "prelu.onnx")
    plugins = f"--plugins={BUILD / 'lib/libprelu.so'}"
    kilnexec(f"--onnx=prelu.onnx {plugins} --saveEngine=prelu.trt")
    kilnexec(f"--loadEngine=prelu.trt {plugins}")
    assert "PReLU" in kilnexec("--loadEngine=prelu.trt", passes=False)


def test_tactic_sources_name_kilns_library_families(kilnexec):
    text = kilnexec(
        "--onnx=cnn.onnx --tacticSources=-CUBLAS,+cublas_lt,+CUDNN,+JIT_CONVOLUTIONS --skipInference"
    )
    assert "--tacticSources has no effect" not in text


def statistics(text, label):
    line = re.search(rf"\[I\] {label}: (min = .*)", text)[1]
    return {key: float(value) for key, value in re.findall(rf"(\S+) = {NUMBER} ms", line)}


def figure(text, label):
    return float(re.search(rf"{label} {NUMBER}", text)[1])


def small_yolo(folder):
    """The start and a head of YOLOv3-tiny, with its tensors' names, and a cache for them."""
    model, names = Model(), ["000_net"]

    def named(name):
        model.graph.node[-1].output[0] = name
        names.append(name)
        return name

    x, channels = model.input("000_net", (16, 3, 16, 16)), 3
    for index, filters in ((1, 16), (3, 32)):
        model.conv(x, channels, filters, 3)
        model.node("LeakyRelu", named(f"{index:03}_convolutional"), alpha=0.1)
        model.node("MaxPool", named(f"{index:03}_convolutional_lrelu"), kernel_shape=[2, 2], strides=[2, 2])
        x, channels = named(f"{index + 1:03}_maxpool"), filters
    model.output("005_convolutional", model.conv(x, channels, 18, 1))
    model.save(folder / "yolov3-tiny-416-bs16.onnx")
    scale = struct.pack(">f", 7 / 127).hex()
    cache = "TRT-7103-EntropyCalibration2\n" + "".join(f"{name}: {scale}\n" for name in names)
    (folder / "calib_yolov3-tiny-int8-416.bin").write_text(cache)


def test_only_forced_sparsity_prunes(kilnexec):
    model = Model()
    weights = model.constant(np.tile(np.float32([1, -4, 3, 2]), 4)[:, None])
    model.output("y", model.node("MatMul", model.input("x", [1, 16]), weights))
    model.save(kilnexec.folder / "m.onnx")
    for mode, want in {"disable": 8, "enable": 8, "force": -4}.items():
        assert kilnexec.outputs(f"--onnx=m.onnx --sparsity={mode}", x=np.ones(16, np.float32))["y"] == want


def test_a_cache_gives_an_int8_engine_that_loads_again(kilnexec):
    small_yolo(kilnexec.folder)
    text = kilnexec(
        "--onnx=yolov3-tiny-416-bs16.onnx --best --workspace=2048 --saveEngine=yolov3-tiny-416-bs16.trt "
        "--calib=calib_yolov3-tiny-int8-416.bin --verbose"
    )
    assert "[V] [Kiln]" in text
    assert "timing only" not in text
    assert figure(text, "Created engine with size:") * 2**20 == pytest.approx(
        (kilnexec.folder / "yolov3-tiny-416-bs16.trt").stat().st_size, rel=1e-4
    )
    assert kilnexec.precisions("--loadEngine=yolov3-tiny-416-bs16.trt")[0].count("int8") >= 2
    x = {"000_net": np.random.default_rng(0).uniform(-1, 1, (16, 3, 16, 16)).astype(np.float32)}
    (got,) = kilnexec.outputs("--loadEngine=yolov3-tiny-416-bs16.trt", **x).values()
    (want,) = kilnexec.outputs("--onnx=yolov3-tiny-416-bs16.onnx", **x).values()
    assert 1e-3 < np.linalg.norm(got - want) / np.linalg.norm(want) < 0.05


@pytest.mark.parametrize(
    "flags", ["", "--streams=3", "--infStreams=3 --threads", "--noDataTransfers --noSpinWait"]
)
def test_the_summary_agrees_with_the_exported_times(kilnexec, flags):
    text = kilnexec(f"--onnx=cnn.onnx --iterations=20 --percentile=50,90 --exportTimes=times.json {flags}")
    assert all(
        re.match(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[[IW]\] |&&&& ", line) for line in text.splitlines()
    )
    runs = kilnexec.json("times.json")
    assert figure(text, "Timing trace has") == len(runs) >= (60 if "=3" in flags else 20)
    assert len(re.findall("Average on 10 runs - GPU latency", text)) == len(runs) // 10
    for run in runs:
        marks = [run[f"{edge}{phase}Ms"] for phase in ("H2d", "Compute", "D2h") for edge in ("start", "end")]
        assert marks == sorted(marks)
        assert run["latencyMs"] == pytest.approx(run["h2dMs"] + run["computeMs"] + run["d2hMs"], rel=1e-4)
    for label, key in zip(TIMES, ["latencyMs", None, "h2dMs", "computeMs", "d2hMs"], strict=True):
        times = sorted(run[key] if key else run["endEnqMs"] - run["startEnqMs"] for run in runs)
        want = {"min": times[0], "max": times[-1], "mean": np.mean(times), "median": np.median(times)}
        want |= {f"percentile({p}%)": times[-1 - (100 - p) * len(times) // 100] for p in (50, 90)}
        assert statistics(text, label) == pytest.approx(want, rel=1e-4, abs=2e-5)
    assert (statistics(text, "H2D Latency")["max"] == 0) == ("noDataTransfers" in flags)
    seconds = figure(text, "Total Host Walltime:")
    assert figure(text, "Throughput:") == pytest.approx(len(runs) / seconds, rel=1e-4)


def test_the_warm_up_and_the_duration_are_kept(kilnexec):
    text = kilnexec(
        "--onnx=cnn.onnx --exportTimes=times.json", timing="--warmUp=30 --duration=0.05 --idleTime=1"
    )
    assert figure(text, "Warmup completed") > 0
    assert kilnexec.json("times.json")[0]["startComputeMs"] >= 30
    assert figure(text, "Total Host Walltime:") >= 0.05


def test_it_says_when_it_uses_the_cpu(kilnexec):
    text = kilnexec("--onnx=cnn.onnx", env=NO_GPU)
    assert "runs on the CPU" in text
    assert "tf32" not in text
    assert "No shape is given for the dynamic input 'image', so it is 1x3x9x11." in text


@pytest.mark.parametrize(
    ("given", "batches"),
    [
        ("min=2", "222"),
        ("max=5", "555"),
        ("min=2 max=5", "255"),
        ("min=2 opt=3", "233"),
        ("opt=3 max=5", "335"),
    ],
)
def test_a_partial_range_is_filled_in(kilnexec, given, batches):
    flags = re.sub(r"(\w+)=(\d)", r"--\1Shapes=image:\2x3x9x11", given)
    text = kilnexec(f"--onnx=cnn.onnx {flags} --dumpOptimizationProfile --skipInference")
    assert "lacks some of" in text
    assert "min={}x3x9x11, opt={}x3x9x11, max={}x3x9x11".format(*batches) in text


def test_a_strongly_typed_model_keeps_its_floats_beside_its_halves(kilnexec):
    model = Model()
    halves = model.node(
        "MatMul", model.input("x", [1, 2], np.float16), model.constant(np.float16([[2], [4]]))
    )
    odd = model.constant(np.float32([[2049]]))  # FP16 rounds it to 2048.
    model.output("y", model.node("MatMul", model.node("Cast", halves, to=1), odd))
    model.save(kilnexec.folder / "mixed.onnx")
    line = "--onnx=mixed.onnx --stronglyTyped"
    assert kilnexec.outputs(line, x=np.float16([[0.25, 0.125]]))["y"].tolist() == [[2049]]
    precisions, text = kilnexec.precisions(line)
    # The CPU has no FP16, and says so only if the build asks for it.
    assert "fp16" in f"{precisions} {text.replace(line, '')}".lower()
    assert "fp16" not in str(kilnexec.precisions("--onnx=mixed.onnx")).lower()


def test_profiles_and_shapes_settle_what_runs(kilnexec):
    ranges = [
        f"--minShapes=image:{a}x3x9x11 --optShapes=im*:{b}x3x9x11 --maxShapes='image':{c}x3x9x11"
        for a, b, c in ((1, 2, 2), (5, 6, 8))
    ]
    text = kilnexec(
        f"--onnx=cnn.onnx --noTF32 --profile=0 {ranges[0]} --profile=1 {ranges[1]} "
        "--saveEngine=e --skipInference --dumpOptimizationProfile"
    )
    assert "image (profile 1): min=5x3x9x11, opt=6x3x9x11, max=8x3x9x11" in text
    assert "Throughput" not in text
    assert "scores with dimensions 6x5 " in kilnexec("--loadEngine=e --useProfile=1")
    outputs = kilnexec.outputs("--loadEngine=e --useProfile=1 --shapes=image:7x3x9x11", **images(7))
    assert_matches_onnx_runtime(outputs, kilnexec.folder / "cnn.onnx", images(7))
    assert "up to 2x3x9x11" in kilnexec.error("--loadEngine=e --shapes=image:7x3x9x11")
    assert "profile 2" in kilnexec.error("--loadEngine=e --useProfile=2")


def test_a_shape_input_takes_its_values_from_the_shape_flags(kilnexec):
    model = Model()
    model.output("y", model.node("Reshape", model.input("x:0", (12,)), model.input("sizes", (2,), np.int64)))
    model.save(kilnexec.folder / "reshape.onnx")
    assert "y with dimensions 3x4 " in kilnexec("--onnx=reshape.onnx --shapes=x:0:12,sizes:3x4")


def test_caffe_takes_a_batch_and_any_blob_as_its_output(kilnexec):
    prototxt = """
        input: "data" input_shape { dim: 10 dim: 3 dim: 4 dim: 4 }
        layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
                inner_product_param { num_output: 50 bias_term: false }
                blobs { shape { dim: 50 dim: 48 } WEIGHTS } }
        layer { name: "relu" type: "ReLU" bottom: "fc" top: "fc" }
        layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }"""
    weights = " ".join(f"data: {value:.3f}" for value in np.linspace(-0.05, 0.05, 50 * 48))
    (kilnexec.folder / "net.prototxt").write_text(prototxt.replace("WEIGHTS", weights))
    text = kilnexec(
        "--deploy=net.prototxt --output=prob,fc --maxBatch=4 --saveEngine=e --noTF32 --dumpOutput"
    )
    assert "prob: (1x50)" in text
    outputs = kilnexec.outputs("--loadEngine=e --batch=3", data=np.ones((3, 3, 4, 4), np.float32))
    assert list(outputs) == ["prob", "fc"]
    assert outputs["fc"].min() == 0
    np.testing.assert_allclose(
        outputs["prob"], np.exp(outputs["fc"]) / np.exp(outputs["fc"][0]).sum(), rtol=1e-4
    )
    text = kilnexec("--loadEngine=e --batch=3 --exportTimes=times.json")
    assert figure(text, "Timing trace has") == 3 * len(kilnexec.json("times.json"))
    assert "no tensor named 'fc8'" in kilnexec.error("--deploy=net.prototxt --output=fc8")


@pytest.mark.parametrize("flag", ["--int8", "--int8 --calib=absent.cache", "--best"])
def test_int8_without_scales_builds_for_timing(kilnexec, flag):
    precisions, text = kilnexec.precisions(f"--onnx=cnn.onnx {flag}")
    assert text.count("good for timing only") == 1
    assert "int8" in precisions or flag == "--best"


def test_a_quantized_model_needs_no_other_scales(kilnexec):
    model = Model()
    grid = model.constant(np.float32(0.01)), model.constant(np.int8(0))
    x = model.node(
        "DequantizeLinear", model.node("QuantizeLinear", model.input("x", (1, 16, 4, 4)), *grid), *grid
    )
    weights = model.node("DequantizeLinear", model.constant(np.ones((16, 16, 1, 1), np.int8)), *grid)
    model.output("y", model.conv(model.node("Relu", model.node("Conv", x, weights)), 16, 16, 1))
    model.save(kilnexec.folder / "qdq.onnx")
    precisions, text = kilnexec.precisions("--onnx=qdq.onnx --int8 --fp16")
    assert "timing only" not in text
    assert precisions.count("int8") == 1


def test_layer_precisions_apply_unless_there_are_no_constraints(kilnexec):
    small_yolo(kilnexec.folder)
    line = "--onnx=yolov3-tiny-416-bs16.onnx --int8 --calib=calib_yolov3-tiny-int8-416.bin"
    line += " --layerPrecisions=conv6*:fp32"
    free, obeyed = (
        kilnexec.precisions(f"{line} --precisionConstraints={mode}")[0] for mode in ("none", "obey")
    )
    assert 0 < obeyed.count("int8") < free.count("int8")


def test_raw_files_are_in_the_bindings_own_types_and_formats(kilnexec):
    image = images(1)["image"].astype(np.float16)
    image.transpose(0, 2, 3, 1).tofile(kilnexec.folder / "in.bin")
    formats = "--inputIOFormats=fp16:hwc --outputIOFormats=fp32:chw,fp32:hwc8+chw"
    kilnexec(f"--onnx=cnn.onnx --noTF32 {formats} --loadInputs=image:in.bin --dumpRawBindingsToFile")
    scores, features = (
        np.fromfile(kilnexec.folder / f"{name}.fp32.raw", np.float32)
        for name in ("scores.output.1.5", "features.output.1.8.9.11")
    )
    outputs = {"scores": scores[None], "features": features.reshape(1, 9, 11, 8).transpose(0, 3, 1, 2)}
    assert_matches_onnx_runtime(outputs, kilnexec.folder / "cnn.onnx", {"image": image.astype(np.float32)})
    assert "has 594 bytes, but 'image' is fp32 1x3x9x11 and takes 1188" in kilnexec.error(
        "--onnx=cnn.onnx --loadInputs=image:in.bin"
    )


def test_a_loaded_bool_is_0_or_1(kilnexec):
    model = Model()
    model.output("y", model.node("Not", model.input("x", (2,), np.bool_)))
    model.save(kilnexec.folder / "not.onnx")
    (kilnexec.folder / "x.bin").write_bytes(bytes([1, 255]))
    assert "has the byte 255" in kilnexec.error("--onnx=not.onnx --loadInputs=x:x.bin")


@pytest.mark.parametrize(("loss", "want"), [("l0", 0.5), ("l1", 1.5), ("l2", 4.5), ("lInf", 3), ("cos", 0.2)])
def test_outputs_are_compared_with_references(kilnexec, loss, want):
    model = Model()
    model.output("y", model.node("Relu", model.input("x", (2,))))
    model.save(kilnexec.folder / "relu.onnx")
    np.float32([4, 3]).tofile(kilnexec.folder / "x.bin")
    np.float32([4, 0]).tofile(kilnexec.folder / "y.bin")
    line = f"--onnx=relu.onnx --loadInputs=x:x.bin --loadRefOutputs=y:y.bin --accuracyAlgorithm={loss}"
    assert figure(kilnexec(f"{line} --accuracyThreshold=5"), "tensor y:") == pytest.approx(want)
    assert "differs from 'y.bin'" in kilnexec.error(line)


def test_the_profile_and_the_layers_name_the_same_steps(kilnexec):
    text = kilnexec(
        "--onnx=cnn.onnx --dumpProfile --exportProfile=profile.json "
        "--dumpLayerInfo --exportLayerInfo=layers.json"
    )
    (head, *steps), layers = kilnexec.json("profile.json"), kilnexec.json("layers.json")
    assert head == {"count": 10}
    assert layers["Bindings"] == ["image", "scores", "features"]
    assert [step["name"] for step in steps] == layers["Layers"]
    assert "conv0 + relu1" in layers["Layers"]
    assert sum(step["percentage"] for step in steps) == pytest.approx(100)
    assert re.search(r"=== Profile \(10 iterations \) ===(.|\n)* 100\.0   Total", text)


def test_the_timing_cache_file_spares_all_timing(kilnexec):
    strict = "--onnx=cnn.onnx --buildOnly --timingCacheFile=timings --errorOnTimingCacheMiss"
    kilnexec("--onnx=cnn.onnx --buildOnly")
    assert "lacks a timing" in kilnexec.error(strict)
    kilnexec("--onnx=cnn.onnx --buildOnly --timingCacheFile=timings")
    assert "Timed " not in kilnexec(f"{strict} --verbose")
    (kilnexec.folder / "foreign").write_bytes(b"\x01\x02 of TensorRT")
    assert "not a timing cache of Kiln's" in kilnexec("--onnx=cnn.onnx --timingCacheFile=foreign")
    assert (kilnexec.folder / "foreign").read_bytes() == b"\x01\x02 of TensorRT"


def test_an_engine_is_refitted_from_a_model(kilnexec):
    text = kilnexec(
        "--onnx=cnn.onnx --noTF32 --refit --dumpRefit --timeRefit --timeDeserialize --saveEngine=e"
    )
    assert "weight0 fp32 8x3x3x3" in text
    assert figure(text, "Engine refitted in") > 0
    assert figure(text, "average time =") > 0
    model = small_cnn()
    model.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(np.ones(8, np.float32), "weight1"))
    new = model.save(kilnexec.folder / "new.onnx")
    assert_matches_onnx_runtime(
        kilnexec.outputs("--loadEngine=e --refitFromOnnx=new.onnx", **images(1)), new, images(1)
    )


def test_a_hardware_compatible_engine_keeps_its_model(kilnexec):
    kilnexec("--onnx=cnn.onnx --hardwareCompatibilityLevel=ampere+ --saveEngine=e --skipInference")
    assert "weight0 fp32 8x3x3x3" in kilnexec("--loadEngine=e --dumpRefit", env=NO_GPU)


def test_an_engine_that_is_built_again_for_the_run_still_lists_its_weights(kilnexec):
    engine = ROOT / "tests/compatibility/format-1/portable-int8/model.engine"
    assert "weight0 fp32 16x3x3x3" in kilnexec(f"--loadEngine={engine} --dumpRefit", env=NO_GPU)


def integer_model(folder):
    model = Model()
    ids = model.input("ids", [1, 2], np.int64)
    model.output("y", model.node("Add", ids, ids))
    model.save(folder / "ids.onnx")


def test_one_format_reaches_integer_tensors_too(kilnexec):
    integer_model(kilnexec.folder)
    np.int32([3, -4]).tofile(kilnexec.folder / "in.bin")
    formats = "--inputIOFormats=int32:chw --outputIOFormats=int32:chw"
    for source in ("--onnx=ids.onnx --saveEngine=ids.trt", "--loadEngine=ids.trt"):
        kilnexec(f"{source} {formats} --loadInputs=ids:in.bin --dumpRawBindingsToFile")
        assert np.fromfile(kilnexec.folder / "y.output.1.2.int32.raw", np.int32).tolist() == [6, -8]
    assert "cannot hold the int64 values of 'ids'" in kilnexec.error(
        "--onnx=ids.onnx --inputIOFormats=fp16:chw"
    )
    assert "hwc" in kilnexec.error("--onnx=ids.onnx --outputIOFormats=int32:hwc")
    assert "holds 'y' as int32" in kilnexec.error("--loadEngine=ids.trt --outputIOFormats=int64:chw")


def test_a_flag_that_another_makes_idle_says_so(kilnexec):
    text = kilnexec("--onnx=cnn.onnx --saveEngine=cnn.trt --skipInference --exportOutput=out.json")
    assert "--exportOutput has no effect, since the engine is not run" in text
    assert "--fp16 has no effect, since the engine is loaded" in kilnexec("--loadEngine=cnn.trt --fp16")


def test_integers_are_exported_whole(kilnexec):
    integer_model(kilnexec.folder)
    np.int64([2**60 + 1, 0]).tofile(kilnexec.folder / "in.bin")
    kilnexec("--onnx=ids.onnx --loadInputs=ids:in.bin --exportOutput=out.json")
    assert kilnexec.json("out.json")[0]["values"] == [2**61 + 2, 0]


def test_a_flag_without_meaning_says_so_once(kilnexec):
    pools = "--memPoolSize=workspace:4096MiB,dlaSRAM:1"
    text = kilnexec(f"--onnx=cnn.onnx --directIO --directIO --useDLACore=-1 {pools}")
    assert text.count("--directIO has no effect") == text.count("dlaSRAM has no effect") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--onnx=cnn.onnx --useDLACore=0", "does not run on a DLA"),
        ("--onnx=cnn.onnx --safe", "certified for safety"),
        ("--onnx=cnn.onnx --fp17", "Unknown option: --fp17"),
        ("--onnx cnn.onnx", "needs a value, as in --onnx=FILE"),
        ("--fp16", "nothing to run"),
        ("--onnx=absent.onnx", "absent.onnx"),
        ("--onnx=cnn.onnx --streams=0", "--streams: '0' is not a whole number of at least 1"),
        ("--onnx=cnn.onnx --memPoolSize=workspace:1Q", "'1Q' is not a size"),
        ("--onnx=cnn.onnx --shapes=image", "'image' is not NAME:VALUE"),
        ("--onnx=cnn.onnx --shapes=input:1x3x9x11", "names 'input', but the network has only 'image'"),
        ("--onnx=cnn.onnx --profile=1 --optShapes=image:1x3x9x11", "no profile 0"),
        ("--onnx=cnn.onnx --inputIOFormats=fp16:dla_hwc4", "'dla_hwc4' is not a format"),
        ("--onnx=cnn.onnx --saveEngine=cnn.onnx", "would overwrite 'cnn.onnx'"),
        ("--onnx=cnn.onnx --plugins=absent.so", "absent.so"),
        ("--onnx=cnn.onnx --tacticSources=CUDNN", "must start with"),
        ("--onnx=cnn.onnx --loadRefOutputs=scores:a.bin --skipInference", "skips the run"),
        ("--loadEngine=plan.trt", "This is a TensorRT plan"),
    ],
)
def test_mistakes_are_named(kilnexec, line, message):
    (kilnexec.folder / "plan.trt").write_bytes(b"ftrt" + bytes(100))
    assert message in kilnexec.error(line)


def test_the_docs_list_the_flags_as_the_code_does(kilnexec):
    tables = []
    for title, body in re.findall(r"=== (.*) ===\n((?:  .*\n)+)", kilnexec("--help")):
        rows = [
            f"| {', '.join(f'`{form}`' for form in forms.split())} | {text.replace('*', '&ast;')} |\n"
            for forms, text in re.findall(r"  (.*)\n +(.*)\n", body)
        ]
        tables.append(
            f"### {title}\n\n| Flag | {'Meaning' if not tables else 'Why'} |\n|---|---|\n{''.join(rows)}"
        )
    path, mark = (
        ROOT / "docs/kilnexec.md",
        "<!-- Generated: KILN_UPDATE_DOCS=1 pytest tests/cli -k docs -->\n\n",
    )
    text = path.read_text().split(mark)[0] + mark + "\n".join(tables)
    if os.environ.get("KILN_UPDATE_DOCS"):
        path.write_text(text)
    assert path.read_text() == text
