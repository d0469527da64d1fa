"""Small generated models, for what the node cases leave out: attribute combinations, old opsets, sizes that
vary within one engine, subgraphs and functions."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from cli_support import Model, assert_matches_onnx_runtime
from onnx import helper, parser


def save(model, path, opset):
    onnx.save(
        helper.make_model(model.graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), path
    )


def check(kiln, path, *shape_sets):
    """Builds one engine for the range from the first set of input shapes to the last, and runs each set."""
    flags = []
    for name, smallest in shape_sets[0].items():
        low, high = ("x".join(map(str, shape)) for shape in (smallest, shape_sets[-1][name]))
        flags += ["--shape", f"{name}={low}:{high}:{high}"]
    kiln("build", path, "-o", "model.engine", "--device", "cpu", *flags)
    random = np.random.default_rng(0)
    for shapes in shape_sets:
        inputs = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
        assert_matches_onnx_runtime(kiln.run("model.engine", inputs), path, inputs)


def check_variants(kiln, variants, shapes, opset=21):
    """`variants(model, x)` yields values, each of which becomes an output."""
    model = Model()
    x = model.input("x", [None] * len(shapes[0]))
    for index, value in enumerate(variants(model, x)):
        model.output(f"y{index}", value)
    save(model, kiln.folder / "model.onnx", opset)
    check(kiln, kiln.folder / "model.onnx", *({"x": shape} for shape in shapes))


def ints(model, *values):
    return model.constant(np.array(values, np.int64))


IMAGES = [(1, 4, 7, 6), (2, 4, 8, 9), (3, 4, 11, 10)]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions(kiln, rank):
    def variants(model, x):
        for group, stride, dilation in itertools.product([1, 2, 4], [1, 2, 3], [1, 2]):
            common = {"group": group, "strides": [stride] * rank, "dilations": [dilation] * rank}
            kernel, pads = [3, 2, 1][:rank], [1] * rank + [0] * rank
            yield model.node(
                "Conv", x, model.weights(8, 4 // group, *kernel), model.weights(8), pads=pads, **common
            )
            weights, bias = model.weights(4, 2, *kernel), model.weights(2 * group)
            yield model.node(
                "ConvTranspose", x, weights, bias, pads=pads, output_padding=[stride - 1] * rank, **common
            )
        for padding in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
            for op in ["Conv", "ConvTranspose"]:
                yield model.node(
                    op, x, model.weights(4, 4, *[3] * rank), auto_pad=padding, strides=[2] * rank
                )

    check_variants(kiln, variants, [(1, 4, *[5, 6, 3][:rank]), (2, 4, *[8, 7, 4][:rank])])


def test_pooling(kiln):
    def variants(model, x):
        for ceil_mode, size, pad in itertools.product([0, 1], [2, 3], [0, 1]):
            common = {
                "kernel_shape": [size] * 2,
                "strides": [2, 3],
                "pads": [pad] * 4,
                "ceil_mode": ceil_mode,
            }
            yield model.node("MaxPool", x, **common)
            yield model.node("AveragePool", x, count_include_pad=0, **common)
            yield model.node("AveragePool", x, count_include_pad=1, **common)
            yield model.node("LpPool", x, p=3, **common)
        yield model.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_LOWER")
        yield model.node("GlobalLpPool", x)

    check_variants(kiln, variants, IMAGES)


def test_resizing(kiln):
    def variants(model, x):
        mappings = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
        for mode, mapping, factors in itertools.product(
            ["nearest", "linear", "cubic"], mappings, [(2, 1.5), (0.7, 0.5)]
        ):
            scales = model.constant(np.array([1, 1, *factors], np.float32))
            yield model.node("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=mapping)

    check_variants(kiln, variants, IMAGES)


@pytest.mark.parametrize(("op", "opset", "factor"), [("Upsample", 9, 2.5), ("Resize", 10, 0.6)])
def test_old_resizing(kiln, op, opset, factor):
    def variants(model, x):
        for mode in ["nearest", "linear"]:
            yield model.node(op, x, model.constant(np.array([1, 1, factor, factor], np.float32)), mode=mode)

    check_variants(kiln, variants, IMAGES, opset)


def test_attributes_of_opset_7(kiln):
    def variants(model, x):
        yield model.node("Softmax", x)
        yield model.node("LogSoftmax", x, axis=2)
        yield model.node("Clip", x, min=-0.5)
        yield model.node("Slice", x, starts=[1, -4], ends=[2**63 - 1, -1], axes=[1, 3])
        yield model.node("Pad", x, pads=[0, 0, 1, -1, 0, 0, 2, 3], value=1.5)
        yield model.node("Squeeze", model.node("Unsqueeze", x, axes=[0, 3]), axes=[3])
        yield model.node("ReduceL2", x, axes=[3, 1], keepdims=0)
        yield model.node("Upsample", x, scales=[1.0, 1.0, 2.0, 3.0])
        yield model.node("LRN", x, size=3, alpha=0.5)

    check_variants(kiln, variants, IMAGES, opset=7)


def test_indexing_and_normalizing_at_varying_sizes(kiln):
    def variants(model, x):
        best = model.node("TopK", x, ints(model, 3), axis=2)
        model.graph.node[-1].output.append("places")
        yield from [best, "places"]
        repeated = model.node("Div", "places", ints(model, 2))
        for reduction in ["add", "mul", "max", "min"]:
            yield model.node("ScatterElements", x, repeated, best, axis=2, reduction=reduction)
        yield model.node("ScatterElements", x, "places", model.node("Neg", best), axis=2)
        yield model.node("CumSum", x, model.constant(np.array(3)), reverse=1)
        yield model.node("Trilu", x, model.constant(np.array(-1)))
        yield model.node("GatherElements", x, model.node("ArgMax", x, axis=2), axis=2)
        yield model.node("GatherND", x, model.constant(np.array([[0, -1, 2], [-1, 1, -3]])))
        yield model.node("Pad", x, ints(model, 0, 0, 2, 1, 0, 0, 1, 3), mode="reflect")
        yield model.node("Tile", x, ints(model, 2, 1, 1, 2))
        yield model.node("Einsum", x, x, equation="bcik,bdjk->bdij")
        yield model.node("GroupNormalization", x, model.weights(4), model.weights(4), num_groups=2)
        yield model.node("InstanceNormalization", x, model.weights(4), model.weights(4))
        grid = model.node("Transpose", model.node("Gather", x, ints(model, 0, 1), axis=1), perm=[0, 2, 3, 1])
        for padding in ["zeros", "border", "reflection"]:
            yield model.node("GridSample", x, grid, padding_mode=padding)

    check_variants(kiln, variants, IMAGES)


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers_at_varying_lengths(kiln, op, gates):
    def variants(model, x):
        weights = [
            model.weights(2, gates * 5, 3),
            model.weights(2, gates * 5, 5),
            model.weights(2, gates * 10),
        ]
        lengths = model.constant(np.array([1, 2], np.int32))
        extra = {"linear_before_reset": 1} if op == "GRU" else {"clip": 0.75}
        for inputs, attributes in [([], {}), ([lengths], extra)]:
            yield model.node(op, x, *weights, *inputs, hidden_size=5, direction="bidirectional", **attributes)
            model.graph.node[-2].output.append(f"last{len(inputs)}")
            yield f"last{len(inputs)}"

    check_variants(kiln, variants, [(2, 2, 3), (3, 2, 3), (6, 2, 3)])


HEADER = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'

PROGRAMS = {
    "size arithmetic": """
        main (float[n, m] x) => (float[?, ?] y, float[?] steps)
        <int64[1] one = {1}, int64[1] zero = {0}, int64 first = {0}, int64 two = {2}, float half = {0.5}> {
            shape = Shape(x)
            real = Cast<to = 1>(shape)
            scaled = Mul(real, half)
            rounded = Ceil(scaled)
            sizes = Cast<to = 7>(rounded)
            starts = Concat<axis = 0>(zero, one)
            y = Slice(x, starts, sizes)
            count = Size(x)
            range = Range(first, count, two)
            steps = Cast<to = 1>(range)
        }""",
    "branch on a value": """
        main (float[n, m] x) => (float[?, ?] y) <float zero = {0}> {
            total = ReduceSum<keepdims = 0>(x)
            positive = Greater(total, zero)
            y = If(positive) <then_branch = a () => (float[?, ?] r) { r = Exp(x) },
                              else_branch = b () => (float[?, ?] s) { s = Mul(x, total) }>
        }""",
    "loop that stops early": """
        main (float[n, m] x) => (float[?, ?] y) <int64 most = {6}, bool go = {1}, float limit = {9}> {
            y = Loop(most, go, x) <body = b (int64 i, bool c, float[?, ?] v) => (bool more, float[?, ?] w) {
                w = Add(v, v)
                top = ReduceMax<keepdims = 0>(w)
                more = Less(top, limit)
            }>
        }""",
    "loop that fills a sequence": """
        main (float[n, m] x) => (float[?, ?] y, float[?, ?] rows) <int64 turns = {2}, bool go = {1}> {
            none = SequenceEmpty()
            all, rows = Loop(turns, go, none) <body = b (int64 i, bool c, seq(float[?]) s)
                                               => (bool d, seq(float[?]) t, float[?] row) {
                d = Identity(c)
                row = Gather(x, i)
                t = SequenceInsert(s, row)
            }>
            y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
        }""",
    "functions": """
        main (float[n, m] x) => (float[?, ?] y) {
            t = local.Outer<slope = 0.25>(x)
            y = local.Inner(t)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Outer <slope> (x) => (y) { t = local.Inner<rate: float = @slope>(x)  y = Sub(t, x) }
        <domain: "local", opset_import: ["": 18]>
        Inner <rate: float = 3.0> (x) => (y) { t = Neg(x)  y = LeakyRelu<alpha: float = @rate>(t) }""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(kiln, name):
    onnx.save(parser.parse_model(HEADER + PROGRAMS[name]), kiln.folder / "model.onnx")
    check(kiln, kiln.folder / "model.onnx", {"x": (2, 3)}, {"x": (3, 4)}, {"x": (4, 4)}, {"x": (5, 7)})


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-2), (np.float64, 1e-5)])
def test_models_of_other_float_types_with_side_files(kiln, dtype, tolerance):
    def write(name, element_type, **options):
        model = Model()
        weights = model.constant(
            np.linspace(-1, 1, 72).astype(dtype).astype(element_type).reshape(2, 4, 3, 3)
        )
        features = model.node("Relu", model.node("Conv", model.input("x", IMAGES[0], element_type), weights))
        model.output("y", model.node("Softmax", model.node("GlobalAveragePool", features), axis=1))
        return model.save(kiln.folder / name, **options)

    x = np.random.default_rng(0).normal(size=IMAGES[0]).astype(dtype)
    [want] = onnxruntime.InferenceSession(write("single.onnx", np.float32)).run(
        None, {"x": x.astype(np.float32)}
    )
    got = kiln.run(write("model.onnx", dtype, save_as_external_data=True, size_threshold=0), {"x": x})["y"]
    assert got.dtype == dtype
    np.testing.assert_allclose(got, want, rtol=tolerance)
