#!/usr/bin/env python3
"""Measures how a build's time and memory grow with the number of nodes, for graphs of several shapes."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

SHAPE = [1, 8, 4, 4]


class Graph:
    def __init__(self) -> None:
        image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)
        self.proto = helper.make_graph([], "scaling", [image], [])
        self.random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: int) -> str:
        name = f"n{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(op, inputs, [name], name, None, None, None, **attributes))
        return name

    def weights(self, *shape: int) -> str:
        values = self.random.normal(size=shape, scale=0.1).astype(np.float32)
        self.proto.initializer.append(numpy_helper.from_array(values, f"w{len(self.proto.initializer)}"))
        return str(self.proto.initializer[-1].name)

    def conv(self, x: str) -> str:
        return self.node("Conv", x, self.weights(8, 8, 1, 1))


def residual_blocks(graph: Graph, nodes: int) -> str:
    x = "x"
    while len(graph.proto.node) < nodes:
        x = graph.node("Tanh", graph.node("Add", x, graph.conv(graph.node("Relu", graph.conv(x)))))
    return x


def elementwise_chain(graph: Graph, nodes: int) -> str:
    x = "x"
    while len(graph.proto.node) < nodes:
        x = graph.node("Sin", graph.node("Add", x, graph.weights(8, 1, 1)))
    return x


def parallel_branches(graph: Graph, nodes: int) -> str:
    ends = [graph.node("Softmax", graph.node("Relu", graph.conv("x"))) for _ in range(nodes // 3)]
    return graph.node("Concat", *ends, axis=1)


KINDS = [residual_blocks, elementwise_chain, parallel_branches]


def cost(options: argparse.Namespace, kind: Callable[[Graph, int], str], nodes: int) -> tuple[float, float]:
    """The seconds of processor time and the peak megabytes of a cold build."""
    graph = Graph()
    graph.proto.output.append(helper.make_empty_tensor_value_info(kind(graph, nodes)))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(
            helper.make_model(graph.proto, opset_imports=[helper.make_opsetid("", 17)]), f"{folder}/m.onnx"
        )
        # A child's peak memory starts at its parent's, so a small program stands between.
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", "cost"]
        command = [*timed, options.kiln.resolve(), "build", "m.onnx", "-o", "e", "--device", options.device]
        environment = os.environ | {"KILN_CACHE_DIR": folder}
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        user, system, kilobytes = map(float, Path(folder, "cost").read_text().split())
    return user + system, kilobytes / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs=2, default=[5000, 50000])
    parser.add_argument("--kiln", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/kiln")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for kind in KINDS:
        (few_s, few_mb), (many_s, many_mb) = (cost(options, kind, nodes) for nodes in options.nodes)
        print(
            f"{kind.__name__}: {few_s:.2f} s to {many_s:.2f} s ({many_s / few_s:.1f}x), "
            f"{few_mb:.0f} MB to {many_mb:.0f} MB ({many_mb / few_mb:.1f}x)",
            flush=True,
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
