"""Draws ONNX nodes with random attributes. Many are invalid, and the caller discards those."""

import math

import numpy as np

DRAWS = []


def draws(function):
    """`function(g, x)` adds nodes that read x to the RandomModel g, and returns their result."""
    DRAWS.append(function)
    return function


def window(g, x):
    rank = x.ndim - 2
    kernel = [g.pick(1, 2, 3, 3, 4, 5) for _ in range(rank)]
    attributes = {"kernel_shape": kernel, "strides": g.maybe([g.pick(1, 1, 2, 3) for _ in kernel])}
    # Where a stride passes the kernel, ONNX Runtime's SAME padding departs from the specification.
    if g.chance(0.25) and min(kernel) >= max(attributes["strides"] or [1]):
        return attributes | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    dilations = g.maybe([g.pick(1, 2) for _ in kernel], 0.3)
    return attributes | {"pads": g.maybe([g.below(size) for size in kernel * 2]), "dilations": dilations}


@draws
def unary(g, x):
    op = g.pick(
        *[
            "Abs",
            "Neg",
            "Relu",
            "Sigmoid",
            "Tanh",
            "Erf",
            "Sin",
            "Cos",
            "Atan",
            "Softplus",
            "Softsign",
            "Mish",
            "HardSwish",
            "Identity",
        ]
    )
    return g.node(op, x)


@draws
def activation(g, x):
    number = g.maybe(g.pick(0.25, 1.5))
    op, attributes = g.pick(
        ("LeakyRelu", {"alpha": g.maybe(g.pick(0.1, -0.5, 2.0))}),
        ("Elu", {"alpha": number}),
        ("Celu", {"alpha": number}),
        ("Selu", {"gamma": number}),
        ("HardSigmoid", {"beta": number}),
        ("Gelu", {"approximate": g.maybe("tanh")}),
    )
    return g.node(op, x, **attributes)


@draws
def clip(g, x):
    bounds = {"min": g.maybe(g.pick(-0.5, 0.0, 1.0)), "max": g.maybe(g.pick(0.5, 6.0))}
    if g.opset < 11:
        return g.node("Clip", x, **bounds)
    return g.node("Clip", x, *(None if value is None else np.float32(value) for value in bounds.values()))


@draws
def binary(g, x):
    op = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max", "Sum", "Mean", "PRelu")
    operands = [x, g.partner(x)]
    return g.node(op, *(operands if op == "PRelu" or g.chance(0.6) else operands[::-1]))


@draws
def divide(g, x):
    return g.node("Div", x, g.pick(-1, 1) * (0.5 + np.abs(g.floats(*g.broadcast_shape(x)))))


@draws
def power(g, x):
    return g.node("Pow", g.node("Sigmoid", x), np.float32(g.pick(0, 1, 2, 3, 0.5, -1, -0.5, 2.5)))


@draws
def select(g, x):
    shape = g.broadcast_shape(x)
    condition = g.node(g.pick("Less", "Greater"), g.floats(*shape), np.float32(0))
    return g.node("Where", g.node("Not", condition) if g.chance(0.3) else condition, x, g.partner(x))


@draws
def softmax(g, x):
    return g.node(g.pick("Softmax", "LogSoftmax"), x, axis=g.maybe(g.axis(x), 0.8))


@draws
def reduction(g, x):
    op = "Reduce" + g.pick("Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    axes, keepdims = g.maybe(g.axes(x), 0.9), g.maybe(g.pick(0, 1))
    if g.opset < (13 if op == "ReduceSum" else 18):
        return g.node(op, x, axes=axes, keepdims=keepdims)
    return g.node(op, x, axes, keepdims=keepdims, noop_with_empty_axes=g.maybe(1, 0.2))


@draws
def cumulate(g, x):
    return g.node("CumSum", x, np.int64(g.axis(x)), exclusive=g.maybe(1), reverse=g.maybe(1))


@draws
def top(g, x):
    axis = g.axis(x)
    k = 1 + g.below(x.shape[axis])
    if g.opset < 10:
        return g.node("TopK", x, k=k, axis=axis, outputs=2)
    return g.node("TopK", x, [k], axis=axis, largest=g.maybe(0), outputs=2)


@draws
def convolution(g, x):
    channels, attributes = x.shape[1], window(g, x)
    group = g.pick(1, 1, channels, math.gcd(channels, 2))
    filters = group * g.pick(1, 2, 3, 8, 17)
    weights = g.weights(filters, channels // group, *attributes["kernel_shape"])
    return g.node("Conv", x, weights, g.maybe(g.floats(filters)), group=group, **attributes)


@draws
def transposed_convolution(g, x):
    channels, attributes = x.shape[1], window(g, x)
    group, filters = g.pick(1, channels), g.pick(1, 2, 5)
    attributes["output_padding"] = g.maybe(
        [g.below(stride) for stride in attributes["strides"] or []] or None
    )
    weights = g.weights(channels, filters, *attributes["kernel_shape"])
    return g.node("ConvTranspose", x, weights, g.maybe(g.floats(group * filters)), group=group, **attributes)


@draws
def pooling(g, x):
    op, attributes = g.pick("MaxPool", "AveragePool", "LpPool"), window(g, x)
    if "auto_pad" not in attributes:
        attributes["ceil_mode"] = g.maybe(1)
    return g.node(op, x, count_include_pad=g.maybe(1, 0.5 * (op == "AveragePool")), **attributes)


@draws
def global_pooling(g, x):
    return g.node(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)


@draws
def channel_normalization(g, x):
    scale, shift, mean, variance = (g.floats(x.shape[1]) for _ in range(4))
    if g.chance(0.6):
        return g.node("BatchNormalization", x, scale, shift, mean, variance**2 + 0.5, epsilon=g.maybe(0.1))
    if g.chance(0.6):
        return g.node("InstanceNormalization", x, scale, shift, epsilon=0.1)
    return g.node("LRN", x, size=g.pick(1, 3, 5), alpha=g.maybe(0.5), beta=g.maybe(0.5), bias=g.maybe(2.0))


@draws
def layer_normalization(g, x):
    axis = g.axis(x)
    scale, shift = (g.floats(*x.shape[axis:]) for _ in range(2))
    if g.opset >= 17:
        return g.node("LayerNormalization", x, scale, g.maybe(shift), axis=axis, epsilon=0.1)
    axes = list(range(axis % x.ndim, x.ndim)) if g.chance(0.7) else g.axes(x)
    centered = g.node("Sub", x, g.node("ReduceMean", x, axes=axes))
    variance = g.node("ReduceMean", g.node("Pow", centered, np.float32(2)), axes=axes)
    normal = g.node("Div", centered, g.node("Sqrt", g.node("Add", variance, np.float32(0.1))))
    return g.node("Add", g.node("Mul", normal, scale), g.partner(x))


@draws
def product(g, x):
    size = g.pick(1, 3, 16, 33)
    batch = g.broadcast_shape(x)[:-2]
    if g.chance(0.2):
        return g.node("MatMul", g.weights(*g.pick((), (size,), (*batch, size)), x.shape[-2]), x)
    return g.node("MatMul", x, g.floats(*g.pick((x.shape[-1],), (*batch, x.shape[-1], size))) / x.shape[-1])


@draws
def attention(g, x):
    order = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
    scores = g.node("MatMul", x, g.node("Transpose", g.node("Tanh", x), perm=order))
    scores = g.node(g.pick("Mul", "Div"), scores, np.float32(g.pick(0.5, -2)))
    if g.chance(0.5):
        scores = g.node("Add", scores, g.floats(g.pick(1, x.shape[-2]), g.pick(1, x.shape[-2])))
    return g.node("MatMul", g.node("Softmax", scores, axis=x.ndim - g.pick(1, 1, 1, 2)), x)


@draws
def gemm(g, x):
    axis, size = g.below(x.ndim + 1), g.pick(1, 5, 24)
    transposes = {"transA": g.pick(0, 0, 1), "transB": g.pick(0, 1)}
    weights = g.weights(size, math.prod(x.shape[:axis] if transposes["transA"] else x.shape[axis:]))
    bias = g.maybe(g.floats(*g.pick((), (size,), (1, size))), 0.8)
    factors = g.node("Flatten", x, axis=axis), weights if transposes["transB"] else weights.T
    return g.node("Gemm", *factors, bias, alpha=g.maybe(-0.5), beta=g.maybe(2.0), **transposes)


@draws
def einsum(g, x):
    left = "".join(g.pick(*"abcde") if g.chance(0.1) else letter for letter in "abcdefgh"[: x.ndim])
    sizes = dict(zip(left, x.shape, strict=True)) | {"y": 3}
    right = "".join(g.some(sorted(sizes)))
    result = "".join(g.some(sorted({*left, *right})))
    return g.node("Einsum", x, g.weights(*map(sizes.get, right)), equation=f"{left},{right}->{result}")


@draws
def transpose(g, x):
    return g.node("Transpose", x, perm=g.maybe(g.random.sample(range(x.ndim), x.ndim), 0.9))


@draws
def reshape(g, x):
    axis = g.below(x.ndim)
    part = g.pick(*(size for size in range(1, x.shape[axis] + 1) if x.shape[axis] % size == 0))
    kept = [0] * axis
    return g.node("Reshape", x, [*kept, *g.pick([-1], [part, -1], [-1, part, *x.shape[axis + 1 :]])])


@draws
def reshape_by_sizes(g, x):
    order = g.random.sample(range(x.ndim), x.ndim)
    return g.node("Reshape", x, g.node("Gather", g.node("Shape", x), order))


@draws
def squeeze(g, x):
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    op, axes = ("Squeeze", g.some(ones)) if ones and g.chance(0.6) else ("Unsqueeze", g.axes(x))
    return g.node(op, x, axes=axes) if g.opset < 13 else g.node(op, x, axes)


@draws
def slicing(g, x):
    axes = g.axes(x)
    bounds = [-(2**63), -9, -3, -2, -1, 0, 0, 1, 2, 3, 9, 2**31]
    starts, ends = ([g.pick(*bounds) for _ in axes] for _ in range(2))
    if g.opset < 10:
        return g.node("Slice", x, starts=starts, ends=ends, axes=axes)
    return g.node("Slice", x, starts, ends, axes, g.maybe([g.pick(1, 2, 3, -1, -2) for _ in axes]))


@draws
def split(g, x):
    axis = g.axis(x)
    first = g.below(x.shape[axis] + 1)
    parts = g.maybe([first, x.shape[axis] - first])
    options = {"axis": axis, "outputs": 2, "chosen": g.below(2)}
    if g.opset < 13:
        return g.node("Split", x, split=parts, **options)
    return g.node("Split", x, parts, num_outputs=2 if g.opset >= 18 and not parts else None, **options)


@draws
def concatenate(g, x):
    others = [g.pick(x, g.twin(x), g.node("Relu", x), g.floats(*x.shape)) for _ in range(g.below(3))]
    return g.node("Concat", *g.random.sample([x, *others], len(others) + 1), axis=g.axis(x))


@draws
def pad(g, x):
    mode = g.pick("constant", "constant", "reflect", "edge", *["wrap"] * (g.opset >= 19))
    amounts = (0, 0, 1, 2, *[-1] * (mode == "constant"))
    pads = [g.pick(*amounts) * (axis % x.ndim >= 2 or g.chance(0.3)) for axis in range(2 * x.ndim)]
    value = g.maybe(g.pick(0.0, -1.5))
    if g.opset < 11:
        return g.node("Pad", x, pads=pads, mode=mode, value=value)
    return g.node("Pad", x, pads, None if value is None else np.float32(value), mode=mode)


@draws
def repeat(g, x):
    if g.chance(0.5):
        return g.node("Tile", x, [g.pick(1, 1, 2, 3) for _ in x.shape])
    return g.node("Expand", x, [*g.pick([], [2]), *(g.pick(1, 3 if size == 1 else size) for size in x.shape)])


@draws
def blocks(g, x):
    if g.chance(0.4):
        return g.node("SpaceToDepth", x, blocksize=2)
    return g.node("DepthToSpace", x, blocksize=2, mode=g.maybe("CRD"))


@draws
def gather(g, x):
    axis = g.axis(x)
    size = x.shape[axis]
    if g.chance(0.6):
        return g.node("Gather", x, g.numbers.integers(-size, size, g.pick((), (1,), (3,), (2, 2))), axis=axis)
    if g.chance(0.5):
        shape = [1 + g.below(side) for side in x.shape]
        return g.node("GatherElements", x, g.numbers.integers(-size, size, shape), axis=axis)
    batch = g.below(x.ndim)
    sizes = x.shape[batch : batch + 1 + g.below(x.ndim - batch)]
    indices = g.numbers.integers(0, sizes, (*x.shape[:batch], 2, len(sizes)))
    return g.node("GatherND", x, indices, batch_dims=batch or None)


@draws
def scatter(g, x):
    reduction = g.maybe(g.pick("add", "mul", "max", "min"))
    if g.chance(0.5):
        rows = np.int64(g.some(range(x.shape[0])))[:, None]
        return g.node("ScatterND", x, rows, g.floats(len(rows), *x.shape[1:]), reduction=reduction)
    axis = g.axis(x)
    shape = [1 if i == axis % x.ndim else 1 + g.below(size) for i, size in enumerate(x.shape)]
    indices = g.numbers.integers(-x.shape[axis], x.shape[axis], shape)
    return g.node("ScatterElements", x, indices, g.floats(*shape), axis=axis, reduction=reduction)


@draws
def triangle(g, x):
    return g.node("Trilu", x, g.maybe(np.int64(g.pick(-2, -1, 1, 9))), upper=g.maybe(0))


@draws
def resize(g, x):
    scales = np.float32([1, 1, *(g.pick(0.5, 0.75, 1, 1.5, 2, 2, 3) for _ in x.shape[2:])])
    mode = g.pick("nearest", "linear", *["cubic"] * (g.opset >= 11))
    if g.opset < 11:
        return g.node("Upsample" if g.opset < 10 else "Resize", x, scales, mode=mode)
    mappings = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {
        "coordinate_transformation_mode": g.pick(*mappings, *["half_pixel_symmetric"] * (g.opset >= 19)),
        "nearest_mode": g.maybe(g.pick("floor", "ceil", "round_prefer_ceil")),
        "cubic_coeff_a": g.maybe(-0.5),
        "exclude_outside": g.maybe(1, 0.3 * (mode == "cubic")),
        "antialias": g.maybe(1, 0.2 * (g.opset >= 18)),
    }
    nothing = np.float32([]) if g.opset < 13 else None
    sizes = [*x.shape[:2], *(1 + g.below(2 * size) for size in x.shape[2:])]
    return g.node("Resize", x, nothing, *g.pick([scales], [nothing, sizes]), mode=mode, **attributes)


@draws
def sample(g, x):
    names = ("bilinear", "bicubic") if g.opset < 20 else ("linear", "cubic")
    return g.node(
        "GridSample",
        x,
        g.floats(x.shape[0], *[3] * (x.ndim - 2), x.ndim - 2),
        mode=g.pick("nearest", *names),
        padding_mode=g.pick("zeros", "border", "reflection"),
        align_corners=g.maybe(1),
    )


@draws
def recurrent(g, x):
    (op, gates), hidden = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)), g.pick(1, 4)
    direction = g.pick("forward", "reverse", "bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), gates * hidden
    weights = g.floats(ways, rows, x.shape[-1]) / 2, g.floats(ways, rows, hidden) / 2
    lengths = g.maybe(g.numbers.integers(1, x.shape[0] + 1, x.shape[1], np.int32))
    optional = g.maybe(g.floats(ways, 2 * rows)), lengths, g.maybe(g.floats(ways, x.shape[1], hidden))
    attributes = {"clip": g.maybe(0.7, 0.2), "linear_before_reset": g.maybe(1, 0.5 * (op == "GRU"))}
    options = {"outputs": 2, "chosen": g.below(2), "hidden_size": hidden, "direction": direction}
    return g.node(op, x, *weights, *optional, **attributes, **options)
