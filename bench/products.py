#!/usr/bin/env python3
"""Times the products of decoder layers on a GPU: stacks of layers without attention, for any number of rows.

A stack has far more weights than L2 holds. The share of bandwidth is the bytes of the weights that a layer
reads, over its time, over the rate of a large copy in the same run. It needs CuPy for that copy.
"""

from __future__ import annotations

import argparse
import dataclasses
import statistics
import tempfile
from pathlib import Path
from typing import Any

import kilnrt
import numpy as np
import onnx
from decoder_files import INT4_BLOCK, MICROSOFT, SIZES, Sizes, Writer
from decoding import copy_bytes_per_second
from onnx import TensorProto, helper

STACK_BYTES = 200e6
# These are the sizes of Qwen3-30B-A3B's experts.
EXPERTS, CHOSEN, EXPERT_SIZES = 128, 8, Sizes(1, 2048, 768, heads=0, key_heads=0, vocabulary=0)


def dense_layer(writer: Writer, x: str) -> str:
    """The queries stand for the result of attention. The keys and values stay alive as an output."""
    sizes = writer.sizes
    columns = (sizes.heads + 2 * sizes.key_heads) * sizes.head_size
    packed = writer.linear(writer.normalize(x), sizes.width, columns)
    writer.graph.output.append(helper.make_tensor_value_info(packed, TensorProto.FLOAT16, None))
    queries = writer.node("Slice", packed, *(writer.constant(np.array([i])) for i in (0, sizes.width, 1)))
    x = writer.node("Add", x, writer.linear(queries, sizes.width, sizes.width))
    return writer.node("Add", x, writer.feed_forward(writer.normalize(x)))


def expert_layer(writer: Writer, x: str) -> str:
    """A constant input would choose the same experts for every row, so each row gets a random offset."""
    width, hidden = writer.sizes.width, writer.sizes.hidden_width
    offsets = writer.node("Slice", writer.floats(9, 4096, width), writer.constant(np.array([0])), "rows")
    rows = writer.normalize(writer.node("Add", x, offsets))
    operands = [rows, writer.node("MatMul", rows, writer.floats(width**-0.5, width, EXPERTS))]
    for columns, k in (2 * hidden, width), (width, hidden):
        if writer.is_int4:
            operands.append(writer.weights(writer.nibbles, EXPERTS, columns, k // 2))
        shape = (EXPERTS, columns, k // INT4_BLOCK if writer.is_int4 else k)
        operands += [writer.floats(0.2 * k**-0.5, *shape), ""]
    options: dict[str, Any] = {
        "k": CHOSEN,
        "activation_type": "swiglu",
        "swiglu_fusion": 2,
        "domain": MICROSOFT,
    }
    blocks = {"block_size": INT4_BLOCK} if writer.is_int4 else {}
    return writer.node("Add", x, writer.node("QMoE" if blocks else "MoE", *operands, **options, **blocks))


def write_stack(sizes: Sizes, is_int4: bool, folder: Path) -> None:
    with (folder / "model.data").open("wb") as data:
        writer = Writer(sizes, is_int4, data)
        graph, x = writer.graph, "x"
        graph.input.append(helper.make_tensor_value_info(x, TensorProto.FLOAT16, ["rows", sizes.width]))
        graph.node.append(helper.make_node("Shape", [x], ["rows"], end=1))
        for _ in range(sizes.layers):
            x = (expert_layer if sizes.heads == 0 else dense_layer)(writer, x)
        graph.output.append(helper.make_tensor_value_info(x, TensorProto.FLOAT16, None))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), folder / "model.onnx")


def layer_weights(sizes: Sizes, rows: int) -> float:
    """Counts the weights that one layer reads. Rows are taken to choose their experts evenly."""
    if sizes.heads == 0:
        used = EXPERTS * (1 - (1 - CHOSEN / EXPERTS) ** rows)
        return used * 3 * sizes.width * sizes.hidden_width
    return dataclasses.replace(sizes, layers=1, vocabulary=0).matrix_elements()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", choices=[*SIZES, "experts"])
    parser.add_argument("--int4", action="store_true", help=f"store the weights in blocks of {INT4_BLOCK}")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 8, 32, 256])
    parser.add_argument("--layers", type=int, help="by default, enough that one row reads 200 MB")
    parser.add_argument("--tactics", default="", help="Kiln's kernel families")
    parser.add_argument("--keep", type=Path, help="keep the model there, and reuse it")
    args = parser.parse_args()
    sizes = EXPERT_SIZES if args.sizes == "experts" else SIZES[args.sizes]
    weight_bytes = 0.5 + 2 / INT4_BLOCK if args.int4 else 2
    layers = args.layers or int(np.ceil(STACK_BYTES / weight_bytes / layer_weights(sizes, 1)))
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        if not (folder / "model.onnx").exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_stack(dataclasses.replace(sizes, layers=layers), args.int4, folder)
        profiles = [{"x": (rows, sizes.width)} for rows in args.rows]
        options = {"device": "cuda", "precision": "fp16", "tactics": args.tactics}
        engine = kilnrt.build(folder / "model.onnx", profiles=profiles, **options)
    context, rate = kilnrt.Context(engine), copy_bytes_per_second()
    print(f"{engine.target['name']}, which copies {rate / 1e12:.2f} TB/s")
    for rows, shapes in zip(args.rows, profiles, strict=True):
        seconds = statistics.median(context.time(50, shapes)) / layers
        share = layer_weights(sizes, rows) * weight_bytes / seconds / rate
        print(f"{rows:5} rows: {1e6 * seconds:7.1f} us a layer, {share:.0%} of the bandwidth", flush=True)


if __name__ == "__main__":
    main()
