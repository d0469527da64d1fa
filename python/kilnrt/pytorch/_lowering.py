"""Turns a traced graph into pieces that Kiln's importer accepts, and says why the rest stays in PyTorch."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .. import _native
from .._build import import_network, to_input_shapes
from .._errors import Error, UnsupportedError
from . import _onnx, _operators
from ._graphs import NUMBERS, expression_of, hint_of, inverse, is_view, memory_order, tensors_of, value_of
from ._partition import Partition, Subgraph, is_literal
from ._precision import own_precision
from ._ranges import Ranges
from ._signature import Operand, Result, Signature, Symbol

aten = torch.ops.aten

_LARGEST_SIZE = 2**31  # A larger bound only says that a size fits an integer.


@dataclass
class Lowered:
    model: bytes
    signature: Signature


def lower(
    module: GraphModule, weights: set[Node], names: Mapping[Node, str]
) -> tuple[Partition, dict[int, Lowered], dict[Node, str]]:
    """Returns the partition, its pieces by phase, and the reason for each node that was refused."""
    device = _main_device(module.graph)
    reasons: dict[Node, str] = {}
    accepted: dict[tuple[Any, ...], Lowered] = {}
    while True:
        _screen(module.graph, device, reasons)
        _refuse_parts(reasons)
        partition = Partition(module.graph, reasons, weights)
        pieces, known = {}, len(reasons)
        for phase, subgraph in partition.subgraphs.items():
            key = (frozenset(subgraph.nodes), *subgraph.outputs)
            try:
                pieces[phase] = accepted[key] = accepted.get(key) or _lower(
                    module, subgraph, weights, names, device
                )
            except _onnx.Refused as refused:
                reasons |= _with_lookalikes(refused, subgraph)
        if len(reasons) == known:
            return partition, pieces, reasons


def _main_device(graph: Graph) -> torch.device:
    devices = (tensor.device for node in graph.nodes for tensor in tensors_of(node))
    return next((device for device in devices if device.type == "cuda"), torch.device("cpu"))


def _screen(graph: Graph, device: torch.device, reasons: dict[Node, str]) -> None:
    """Adds to `reasons` the nodes that need no trial to be refused."""
    # These depend on no input, so they are computed anew on whichever side reads them, and have no device.
    constants = {node for node in graph.nodes if is_literal(node)}
    for node in graph.nodes:
        if node.op != "call_function" or node.target is operator.getitem:
            continue
        if constants.issuperset(node.all_input_nodes):
            constants.add(node)
        if (
            reason := reasons.get(node)
            or _operators.refusal(node)
            or _misplaced(node, device, reasons, constants)
        ):
            reasons[node] = reason
            constants.discard(node)
        if "as_strided" in str(node.target):
            base = node.args[0]
            while is_view(base):
                base = base.args[0]
            if base.op == "call_function" and not _is_dense(value_of(base)):
                reasons.setdefault(base, "as_strided reads the gaps between its elements.")


def _misplaced(
    node: Node, device: torch.device, refused: Mapping[Node, str], constants: set[Node]
) -> str | None:
    values = [value_of(source) for source in (node, *node.all_input_nodes)]
    if node.target is aten._local_scalar_dense.default or any(map(_depends_on_data, values)):
        return "It has a size or a number that depends on the data."
    for source in node.all_input_nodes:
        is_given = source.op == "placeholder" or source in refused
        if (
            is_given
            and isinstance(value_of(source), NUMBERS)
            and not isinstance(value_of(source), torch.SymInt)
        ):
            return "It reads a number that is not an integer."
    if node in constants:
        return None
    # A GPU's operators may read a scalar on the CPU.
    read = [tensor for source in {*node.all_input_nodes} - constants for tensor in tensors_of(source)]
    for tensor in (*tensors_of(node), *(tensor for tensor in read if tensor.dim() > 0)):
        if tensor.device != device:
            return f"It has a tensor on {tensor.device}, and the engines are for {device}."
    return None


def _depends_on_data(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_depends_on_data, value))
    return isinstance(value, (torch.Tensor, *NUMBERS)) and bool(free_unbacked_symbols(value))


def _is_dense(tensor: torch.Tensor) -> bool:
    if _depends_on_data(tensor):
        return False
    sizes, strides = [*map(hint_of, tensor.shape)], [*map(hint_of, tensor.stride())]
    span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    return span == math.prod(sizes) and hint_of(tensor.storage_offset()) == 0


def _refuse_parts(reasons: dict[Node, str]) -> None:
    """An operator with several results stays on the same side as the nodes that pick them."""
    for node in [*reasons]:
        whole = node.args[0] if node.target is operator.getitem else node
        for part in (whole, *(user for user in whole.users if user.target is operator.getitem)):
            reasons.setdefault(part, reasons[node])


def _with_lookalikes(refused: _onnx.Refused, subgraph: Subgraph) -> dict[Node, str]:
    """An import may stop at the first such call, and a model repeats its calls in every block."""
    by_kind = {_kind(node): reason for node, reason in refused.reasons.items() if node in subgraph.nodes}
    calls = [node for node in subgraph.nodes if node.op == "call_function"]
    found = {node: by_kind[_kind(node)] for node in calls if _kind(node) in by_kind}
    return found or dict.fromkeys(calls, f"Kiln cannot import its piece. {refused}")


def _kind(node: Node) -> str:
    def describe(source: Node) -> Any:
        tensors = tensors_of(source)
        return [(t.dtype, [isinstance(size, int) for size in t.shape]) for t in tensors] or str(
            value_of(source)
        )

    return f"{node.target} {torch.fx.map_arg((node.args, node.kwargs), describe)}"


def _lower(
    module: GraphModule,
    subgraph: Subgraph,
    weights: set[Node],
    names: Mapping[Node, str],
    device: torch.device,
) -> Lowered:
    graph, operands, results = _with_dense_boundary(subgraph, weights, names)
    outputs = [f"output:{position}" for position in range(len(results))]
    translation = _onnx.translate(graph, [operand.name for operand in operands], outputs, module)
    signature = Signature(str(device), own_precision(graph), operands, results, [*translation.layers])
    signature.symbols = _symbols(subgraph, operands)
    _check_import(translation, signature)
    return Lowered(translation.model, signature)


def _with_dense_boundary(
    subgraph: Subgraph, weights: set[Node], names: Mapping[Node, str]
) -> tuple[Graph, list[Operand], list[Result]]:
    """Returns a graph that takes and gives tensors alone, with their axes in the order of their memory."""
    graph = Graph()
    copies: dict[Node, Node] = {}
    operands: list[Operand] = []
    axes: dict[Any, tuple[Node, int]] = {}

    def add(target: Any, arguments: tuple[Any, ...], value: Any, origin: Node) -> Node:
        node = (
            graph.call_function(target, arguments) if target else graph.placeholder(f"input_{len(operands)}")
        )
        node.meta = {"val": value, "origin": origin.meta["origin"]}
        return node

    def add_input(node: Node, position: int, value: Any, kind: Any, order: list[int] | None) -> Node:
        placeholder = add(None, (), value, node)
        shape = [*map(expression_of, value.shape)]
        axes.update({size: (placeholder, axis) for axis, size in enumerate(shape) if size not in axes})
        name = names.get(node.meta["origin"], f"{node.name}:input")
        operands.append(Operand(name, position, kind, shape, order))
        return placeholder

    placeholders = [*enumerate(subgraph.graph.find_nodes(op="placeholder"))]
    for position, node in placeholders:
        if isinstance(value := value_of(node), torch.Tensor):
            is_weight = node.meta["origin"] in weights
            order = None if is_weight else memory_order(value)
            copy = add_input(
                node, position, _permuted(value, order), "weight" if is_weight else "input", order
            )
            copies[node] = add(aten.permute.default, (copy, inverse(order)), value, node) if order else copy
    for position, node in placeholders:
        if node not in copies and node.users:
            size = value_of(node)
            if expression_of(size) not in axes and all(_computes_with(user, node) for user in node.users):
                copies[node] = add_input(node, position, _new_like(subgraph, (), torch.int64), "number", None)
                continue
            if expression_of(size) not in axes:
                if hint_of(size) < 0:
                    reasons = {
                        user.meta["origin"]: "It takes a negative integer that varies." for user in node.users
                    }
                    raise _onnx.Refused("A size is negative.", reasons)
                add_input(node, position, _new_like(subgraph, (size, 0), torch.float32), "size", None)
            copies[node] = add(aten.sym_size.int, axes[expression_of(size)], size, node)

    results, outputs = [], []
    for node in graph.graph_copy(
        subgraph.graph, copies | {node: node for _, node in placeholders if node not in copies}
    ):
        value, order = value_of(node), memory_order(value_of(node))
        stored = _permuted(value, order)
        outputs.append(add(aten.permute.default, (node, order), stored, node) if order else node)
        dtype = str(value.dtype).removeprefix("torch.")
        results.append(Result(dtype, [*map(expression_of, stored.shape)], order and inverse(order)))
    graph.output(outputs)
    return graph, operands, results


def _computes_with(user: Node, number: Node) -> bool:
    return (
        user.target in (*_operators.ARITHMETIC, *_operators.COMPARISONS)
        and number not in user.kwargs.values()
    )


def _new_like(subgraph: Subgraph, shape: tuple[Any, ...], dtype: torch.dtype) -> Any:
    like = value_of(subgraph.outputs[0])
    with like.fake_mode:
        return like.new_empty(shape, dtype=dtype)


def _permuted(tensor: torch.Tensor, order: list[int] | None) -> Any:
    with tensor.fake_mode:
        return tensor.permute(order) if order else tensor


def _symbols(subgraph: Subgraph, operands: list[Operand]) -> list[Symbol]:
    sizes = (size for operand in operands for size in operand.shape if not isinstance(size, int))
    needed = {symbol for size in sizes for symbol in size.free_symbols}
    found = {}
    for position, value in enumerate(map(value_of, subgraph.inputs)):
        for axis, size in enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]:
            if (symbol := expression_of(size)) in needed and symbol not in found:
                bounds = size.node.shape_env.var_to_range[symbol]
                upper = int(bounds.upper) if bounds.upper < _LARGEST_SIZE else None
                found[symbol] = Symbol(
                    symbol, position, axis, hint_of(size), int(max(bounds.lower, 0)), upper
                )
    if len(found) < len(needed):
        raise _onnx.Refused("Its sizes cannot be read from its inputs.", {})
    return [*found.values()]


def _check_import(translation: _onnx.Translation, signature: Signature) -> None:
    """A range may reach sizes that the graph never gets, so only failing at the example's sizes is fatal."""
    ranges = Ranges(signature)
    failure = None
    for extent in ranges.candidates(tuple(symbol.example for symbol in signature.symbols), None):
        options = _native.ImportOptions()
        options.inputs = to_input_shapes(ranges.shapes(extent, signature.operands))
        try:
            import_network(translation.model, None, options)
        except UnsupportedError as error:
            raise translation.refused(str(error)) from error
        except Error as error:
            failure = error
        else:
            return
    if failure:
        raise translation.refused(str(failure)) from failure
