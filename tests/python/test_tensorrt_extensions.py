"""Plugins, the other parsers, monitors, generations and the opt-in for `import tensorrt`."""

import copy
import ctypes
import subprocess
import sys

import kilnrt.compat.tensorrt as trt
import numpy as np
import onnx
import pytest
from cli_support import Model
from python_support import image
from tensorrt_support import Buffer, Net, Recorder, Script, assert_close, infer, random


@pytest.fixture
def on_cpu(monkeypatch):
    """The plugins here read their tensors with NumPy."""
    monkeypatch.setenv("KILN_TENSORRT_DEVICE", "cpu")
    monkeypatch.setattr("tensorrt_support.HAS_GPU", False)


@pytest.fixture
def generation():
    yield trt.use_generation
    trt.use_generation(None)


def view(address, tensor):
    dtype = np.dtype(trt.nptype(tensor.type))
    return np.frombuffer(
        (ctypes.c_char * (trt.volume(tensor.dims) * dtype.itemsize)).from_address(address), dtype
    )


class Above(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):
    """Returns the positions and the values of the elements above a limit as two rows, and their count."""

    plugin_name, num_outputs = "Above", 2

    def __init__(self, fields):
        self.limit = fields[0].data[0]

    def get_output_data_types(self, input_types):
        return [trt.float32, trt.int32]

    def get_output_shapes(self, inputs, shape_inputs, builder):
        count = builder.declare_size_tensor(1, builder.constant(1), inputs[0][0])
        return [trt.DimsExprs([builder.constant(2), count]), trt.DimsExprs(0)]

    def supports_format_combination(self, position, tensors, input_count):
        return tensors[position].desc.type == (trt.int32 if position == 2 else trt.float32)

    def get_fields_to_serialize(self):
        return trt.PluginFieldCollection([trt.PluginField("limit", np.float32([self.limit]))])

    def enqueue(self, input_tensors, output_tensors, inputs, outputs, workspace, stream):
        x = view(inputs[0], input_tensors[0])
        (positions,) = np.nonzero(x > self.limit)
        view(outputs[0], output_tensors[0])[: 2 * len(positions)] = [*positions, *x[positions]]
        view(outputs[1], output_tensors[1])[0] = len(positions)

    def clone(self):
        return copy.copy(self)

    def attach_to_context(self, context):
        return self.clone()


class AboveCreator(trt.IPluginCreatorV3One):
    name = "Above"
    field_names = trt.PluginFieldCollection([trt.PluginField("limit", None, trt.PluginFieldType.FLOAT32)])

    def create_plugin(self, name, fields, phase):
        return Above(fields)


@pytest.mark.parametrize("is_parsed", [False, True])
def test_a_python_plugin_decides_its_outputs_size(on_cpu, tmp_path, is_parsed):
    registry, creator, net = trt.get_plugin_registry(), AboveCreator(), Net()
    assert registry.register_creator(creator) and registry.get_creator("Above", "1") is creator
    try:
        if is_parsed:
            graph = onnx.parser.parse_graph(
                "g (float[4] x) => (float[2, n] y) { y, n = Above<limit=1.5>(x) }"
            )
            assert trt.OnnxParser(net.network, net.logger).parse(
                onnx.helper.make_model(graph).SerializeToString()
            )
            net.build().inputs["x"] = None
        else:
            plugin = creator.create_plugin(
                "", [trt.PluginField("limit", np.float32([1.5]))], trt.TensorRTPhase.BUILD
            )
            net.build(net.add_plugin_v3([net.input("x", random(4))], [], plugin))
        assert_close(net.run(x=[2, 0, 1, 5]), [[[0, 3], [2, 5]]])
        assert net.run(x=[0] * 4)[0].shape == (2, 0)
    finally:
        assert registry.deregister_creator(creator)


class Inverse(trt.IPluginV2DynamicExt):
    plugin_type = "Inverse"

    def get_output_datatype(self, index, input_types):
        return input_types[0]

    def get_output_dimensions(self, index, inputs, builder):
        return trt.DimsExprs(inputs[0])

    def supports_format_combination(self, position, tensors, input_count):
        return tensors[position].type == trt.float32

    def enqueue(self, input_tensors, output_tensors, inputs, outputs, workspace, stream):
        view(outputs[0], output_tensors[0])[:] = [1 / x for x in view(inputs[0], input_tensors[0]).tolist()]

    def clone(self):
        return Inverse(self)


def test_a_python_plugins_exception_fails_the_run(on_cpu):
    net = Net()
    layer = net.add_plugin_v2([net.input("x", np.float32([2, 4]))], Inverse())
    assert isinstance(layer.plugin, Inverse)
    assert_close(net.build(layer).run(), [[0.5, 0.25]])
    assert net.run(x=[0, 1]) is None and "ZeroDivisionError" in net.logger.errors[-1]


def test_efficient_nms_is_appended_to_a_parsed_model(tmp_path):
    model, net = Model(), Net()
    model.output("boxes", model.node("Abs", model.input("corners", [1, 3, 4])))
    model.output("scores", model.node("Sqrt", model.input("squares", [1, 3, 1])))
    assert trt.OnnxParser(net.network, net.logger).parse_from_file(model.save(tmp_path / "m.onnx"))
    outputs = [net.get_output(0), net.get_output(1)]
    for output in outputs:
        net.unmark_output(output)
    fields = [
        trt.PluginField("iou_threshold", np.float32([0.5]), trt.PluginFieldType.FLOAT32),
        trt.PluginField("score_threshold", np.float32([0.1]), trt.PluginFieldType.FLOAT32),
        trt.PluginField("max_output_boxes", np.array([3]), trt.PluginFieldType.INT32),
    ]
    creator = trt.get_plugin_registry().get_plugin_creator("EfficientNMS_TRT", "1")
    assert "iou_threshold" in [field.name for field in creator.field_names]
    layer = net.add_plugin_v2(outputs, creator.create_plugin("nms", trt.PluginFieldCollection(fields)))
    net.inputs = {
        "corners": [[[0, 0, 2, 2], [0, 0, 2, -1.9], [5, 5, 6, 6]]],
        "squares": [[[0.25], [0.81], [0.16]]],
    }
    results = net.build(*map(layer.get_output, range(3))).run()
    assert_close(results, [[[2]], [[[0, 0, 2, 1.9], [5, 5, 6, 6], [0] * 4]], [[0.9, 0.4, 0]]])


def test_generation_5_sees_an_explicit_batch_as_implicit(generation, model):
    plan = Script(model, {"image": [(batch, 3, 9, 11) for batch in (1, 3, 5)]}).engine().serialize()
    generation(5)
    engine = trt.Runtime(Recorder()).deserialize_cuda_engine(plan)
    assert (engine.max_batch_size, engine.get_binding_shape("image")) == (5, (3, 9, 11))


def test_a_caffe_script_for_release_7_has_an_implicit_batch(generation, tmp_path):
    generation(7)
    (tmp_path / "net.prototxt").write_text(
        'input: "data" input_dim: [1, 1, 1, 4] layer { name: "r" type: "ReLU" bottom: "data" top: "r" }'
    )
    (tmp_path / "net.caffemodel").write_bytes(b"\n\x03net")
    with trt.Builder(trt.Logger(trt.Logger.ERROR)) as builder, builder.create_network() as network:
        blobs = trt.CaffeParser().parse(
            tmp_path / "net.prototxt", tmp_path / "net.caffemodel", network, trt.float32
        )
        pooling = network.add_pooling(blobs.find("r"), trt.PoolingType.MAX, (1, 2))
        assert pooling.get_output(0).shape == (1, 1, 2)
        network.mark_output(pooling.get_output(0))
        builder.max_batch_size = 3
        context = builder.build_cuda_engine(network).create_execution_context()
    buffers = [Buffer(np.arange(-3, 5, dtype=np.float32)), Buffer(np.full(6, 9, np.float32))]
    assert context.execute(2, buffers) and buffers[1].read().tolist() == [0, 0, 2, 4, 9, 9]


@pytest.mark.parametrize("number", range(5, 12))
def test_a_generation_shows_its_own_attributes_and_types(generation, number):
    generation(number)
    assert trt.__version__.startswith(f"{number}.")
    assert hasattr(trt.ICudaEngine, "num_bindings") == (number < 10)
    assert hasattr(trt.IExecutionContext, "execute_async_v3") == (number >= 8)
    assert hasattr(trt.BuilderFlag, "FP16") == hasattr(trt, "IInt8Calibrator") == (number < 11)
    if number < 6:
        return
    builder = trt.Builder(trt.Logger(trt.Logger.ERROR))
    network, config = builder.create_network(1), builder.create_builder_config()
    network.mark_output(network.add_shape(network.add_input("x", trt.float32, (3,))).get_output(0))
    engine = (builder.build_engine if number < 10 else builder.build_engine_with_config)(network, config)
    buffers = [Buffer(random(3)), Buffer(np.full(2, 9, np.int32 if number < 10 else np.int64))]
    assert engine.create_execution_context().execute_v2(buffers) and buffers[1].read().tolist() == [3, 9]


def test_the_opt_in_reaches_a_commands_imports():
    code = "from tensorrt import Logger, __version__; print(__version__, Logger.__module__.split('.')[0])"
    command = [
        sys.executable,
        "-m",
        "kilnrt.compat.tensorrt",
        "--generation",
        "8",
        sys.executable,
        "-c",
        code,
    ]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "8.6.1 kilnrt\n"


def test_a_monitor_cancels_a_build_and_an_interruption_is_raised(model):
    class Monitor(trt.IProgressMonitor):
        def step_complete(self, phase_name, step):
            if self.interrupts:
                raise KeyboardInterrupt
            return False

    script = Script(model)
    monitor = script.config.progress_monitor = Monitor()
    monitor.interrupts = False
    assert script.builder.build_serialized_network(script.network, script.config) is None
    assert "cancel" in script.logger.errors[-1] and script.config.progress_monitor is monitor
    monitor.interrupts = True
    with pytest.raises(KeyboardInterrupt):
        script.builder.build_serialized_network(script.network, script.config)


def test_a_model_is_parsed_with_other_weights_then_renamed_and_refitted(model):
    net, zeros = Net(), np.zeros(40, np.float32)
    parser = trt.OnnxParser(net.network, net.logger)
    assert parser.load_model_proto(model.read_bytes())
    assert parser.load_initializer("weight2", zeros.ctypes.data, zeros.nbytes) and parser.parse_model_proto()
    net.get_input(0).shape, net.get_input(0).name, net.get_output(0).name = (1, 3, 9, 11), "pixels", "odds"
    net.unmark_output(net.get_output(1))
    net.config.set_flag(trt.BuilderFlag.REFIT)
    assert list(net.build().engine) == ["pixels", "odds"]
    assert_close([infer(net.context, image(1))["odds"]], [[[0.2] * 5]])
    refitter = trt.Refitter(net.engine, net.logger)
    assert refitter.get_weights_prototype("weight2").size == 40
    assert refitter.set_named_weights("weight2", random(40)) and refitter.refit_cuda_engine()
    assert np.ptp(infer(net.context, image(1))["odds"]) > 0.01
