"""Edits the ONNX graphs of a decoder before they are built. Weights in external files are never read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from .._errors import ModelError, UnsupportedError
from . import _names

# With constants for their other operands, these compute each token from that token alone.
_TOKENWISE = ("Add", "Cast", "Div", "Identity", "MatMul", "MatMulNBits", "Mul", "Tanh")
_BIAS = 10  # This input of GroupQueryAttention is its attention bias.


@dataclass
class Graph:
    model: onnx.ModelProto
    folder: Path  # This holds the external data.

    @staticmethod
    def read(path: Path) -> Graph:
        try:
            return Graph(onnx.load(path, format="protobuf", load_external_data=False), path.parent)
        except DecodeError as error:
            raise ModelError(f"{str(path)!r} is neither an ONNX model nor an engine: {error}") from error

    @property
    def inputs(self) -> dict[str, Any]:
        """Returns the declared axes of each input that has no default."""
        graph = self.model.graph
        constants = {tensor.name for tensor in graph.initializer}
        return {x.name: x.type.tensor_type.shape.dim for x in graph.input if x.name not in constants}

    def has_integers(self, name: str) -> bool:
        kind = next(x.type.tensor_type.elem_type for x in self.model.graph.input if x.name == name)
        return kind in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)

    def branch(self, uses_cache: bool) -> Graph:
        """Returns one of the two graphs that Optimum merges: that for the first run, or for later ones."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        graph = model.graph
        nodes = []
        for node in graph.node:
            if _names.BRANCH not in node.input:
                nodes.append(node)
                continue
            if node.op_type != "If":
                raise UnsupportedError(
                    f"The model uses {_names.BRANCH!r} other than as the condition of an If."
                )
            wanted = "then_branch" if uses_cache else "else_branch"
            body = next(attribute.g for attribute in node.attribute if attribute.name == wanted)
            graph.initializer.extend(body.initializer)
            nodes += body.node
            for inner, outer in zip(body.output, node.output, strict=True):
                if inner.name != outer:
                    nodes.append(onnx.helper.make_node("Identity", [inner.name], [outer]))
        _set_nodes(graph, nodes)
        return Graph(model, self.folder)

    def keep_outputs(self, is_wanted: Callable[[str], bool]) -> None:
        """Removes the other outputs, and the nodes, weights and inputs that only they need."""
        graph = self.model.graph
        _keep(graph.output, lambda output: is_wanted(output.name))
        needed = {output.name for output in graph.output}
        for node in reversed(graph.node):
            if needed.intersection(node.output):
                needed.update(filter(None, _operands(node)))
        _keep(graph.node, lambda node: bool(needed.intersection(node.output)))
        for tensors in (graph.initializer, graph.input):
            _keep(tensors, lambda tensor: tensor.name in needed)

    def pad_on_the_left(self, has_one_row: bool) -> None:
        """Lets GroupQueryAttention append to its cache in place, with every sequence ending in one column.

        An attention bias has a column for each position and a windowed cache evicts by position, so neither
        allows padding there.
        """
        nodes = [node for node in self.model.graph.node if node.op_type == "GroupQueryAttention"]
        needs_positions = any(
            any(node.input[_BIAS : _BIAS + 1])
            or any(attribute.name == "sliding_window_cache" and attribute.i for attribute in node.attribute)
            for node in nodes
        )
        for node in nodes if has_one_row or not needs_positions else ():
            node.attribute.append(onnx.helper.make_attribute("kiln_padded_left", 1))

    def keep_last_logits(self) -> None:
        """Selects the last token ahead of the product with the vocabulary, which is much of the work."""
        graph = self.model.graph
        producers = {name: node for node in graph.node for name in node.output}
        readers = Counter(name for node in graph.node for name in _operands(node))
        readers.update(output.name for output in graph.output)
        variable = set(self.inputs)
        for node in graph.node:
            if variable.intersection(_operands(node)):
                variable.update(filter(None, node.output))

        name, earliest = _names.LOGITS, None
        while readers[name] == 1 and name in producers and producers[name].op_type in _TOKENWISE:
            node = producers[name]
            operands = [operand for operand in node.input if operand in variable]
            is_product = node.op_type.startswith("MatMul")
            if len(operands) != 1 or (is_product and operands[0] != node.input[0]):
                return
            if is_product:
                earliest = node
                break
            name = operands[0]
        if earliest is None:
            return
        last, selected = f"{name}/last", f"{name}/selected"
        graph.initializer.append(onnx.helper.make_tensor(last, onnx.TensorProto.INT64, [1], [-1]))
        select = onnx.helper.make_node("Gather", [earliest.input[0], last], [selected], axis=-2)
        earliest.input[0] = selected
        graph.node.insert([*graph.node].index(earliest), select)
        # The declared shapes from here on no longer hold.
        del graph.value_info[:]
        next(output for output in graph.output if output.name == _names.LOGITS).type.tensor_type.ClearField(
            "shape"
        )


def _operands(node: onnx.NodeProto) -> Iterator[str]:
    """Yields the names that the node reads, with those that its subgraphs read."""
    yield from node.input
    for attribute in node.attribute:
        for body in (attribute.g, *attribute.graphs):
            yield from (output.name for output in body.output)
            for inner in body.node:
                yield from _operands(inner)


def _keep(items: Any, is_wanted: Callable[[Any], bool]) -> None:
    for position in reversed(range(len(items))):
        if not is_wanted(items[position]):
            del items[position]


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    count = len(graph.node)
    graph.node.extend(nodes)
    del graph.node[:count]
