"""Splits a graph into as few pieces for Kiln as the operators that stay in PyTorch allow.

Execution alternates between PyTorch (even phases) and Kiln (odd phases), and each node takes the earliest
phase of its side. Views, size arithmetic and what depends on no input have no phase: they are rematerialized
on whichever side reads them. So a piece never returns a view of something that the caller can also see, and
aliasing stays as it is in eager mode.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ._graphs import NUMBERS, hint_of, is_operator, is_view, value_of


class Subgraph:
    """Holds the graph of one piece. Its placeholders stand for `inputs`, and it returns `outputs`."""

    def __init__(
        self, whole: Graph, nodes: Collection[Node], inputs: Sequence[Node], outputs: Sequence[Node]
    ):
        self.nodes, self.inputs, self.outputs = nodes, inputs, outputs
        self.graph = Graph()
        copies = {node: self.graph.placeholder(node.name) for node in inputs}
        for node in whole.nodes:
            if node in nodes:
                copies[node] = self.graph.node_copy(node, copies.__getitem__)
        for node, copy in copies.items():
            copy.meta = {"val": value_of(node), "origin": node}
        self.graph.output([copies[node] for node in outputs])


class Partition:
    def __init__(self, graph: Graph, refused: Collection[Node], weights: Collection[Node]) -> None:
        self._graph, self._refused = graph, refused
        self._phases: dict[Node, int] = {}
        self._rematerialized: set[Node] = set()
        self._assign_phases(weights)
        self._keep_private_views()
        self.subgraphs = self._cut()

    def outer_graph(self, calls: dict[int, Callable[..., Any]]) -> tuple[Graph, list[Node]]:
        """Returns the graph that calls the pieces, given by phase, and the nodes that it computes itself."""
        graph = Graph()
        copies: dict[Node, Node] = {}
        computed: list[Node] = []

        def read(node: Node) -> Node:
            if node not in copies:
                needed = self._closure([node], lambda source: source not in copies)
                for source in filter(needed.__contains__, self._graph.nodes):
                    copies[source] = graph.node_copy(source, copies.__getitem__)
                    computed.extend([source] if source.op == "call_function" else [])
            return copies[node]

        for node in self._graph.find_nodes(op="placeholder"):
            copies[node] = graph.node_copy(node)
        for phase in range(max(self._phases.values(), default=0) + 1):
            if subgraph := self.subgraphs.get(phase):
                results = graph.call_function(calls[phase], tuple(map(read, subgraph.inputs)))
                for position, node in enumerate(subgraph.outputs):
                    copies[node] = graph.call_function(operator.getitem, (results, position))
            for node in self._graph.nodes:
                if node in self._refused and self._phases[node] == phase:
                    read(node)
        graph.node_copy(self._graph.output_node(), read)
        return graph, computed

    def _assign_phases(self, weights: Collection[Node]) -> None:
        fixed = {*weights}  # These nodes depend on no input's values.
        last_effect = 0
        for node in self._graph.nodes:
            phase = max(map(self._phases.__getitem__, node.all_input_nodes), default=0)
            if node in self._refused:
                phase += phase % 2
                if _has_effect(node):
                    phase = last_effect = max(phase, last_effect)
            elif is_literal(node):
                fixed.add(node)
                self._rematerialized.add(node)
            elif node.op == "call_function" and not self._is_part_of_result(node):
                if all(source in fixed or _is_number(source) for source in node.all_input_nodes):
                    fixed.add(node)
                if node in fixed or is_view(node) or _is_number(node):
                    self._rematerialized.add(node)
                else:
                    phase += 1 - phase % 2
            self._phases[node] = phase

    def _is_part_of_result(self, node: Node) -> bool:
        return node.target is operator.getitem and node.args[0] not in self._rematerialized

    def _is_in_kiln(self, node: Node) -> bool:
        return self._phases[node] % 2 == 1 and node not in self._rematerialized and node.op == "call_function"

    def _base(self, node: Node) -> Node:
        while node in self._rematerialized and is_view(node):
            node = node.args[0]
        return node

    def _keep_private_views(self) -> None:
        """Leaves a returned view to Kiln if nothing else can see its base, which may then be pruned."""
        visible = defaultdict(set)
        for node in (*self._refused, self._graph.output_node()):
            for source in node.all_input_nodes:
                visible[self._base(source)].add((source, node.op))
        for base, ((view, reader), *others) in visible.items():
            is_private = not others and reader == "output" and self._is_in_kiln(base)
            if is_private and self._phases[view] == self._phases[base] and not _is_broadcast(value_of(view)):
                self._rematerialized.discard(view)

    def _closure(self, roots: Iterable[Node], is_inside: Callable[[Node], bool]) -> set[Node]:
        """Returns the roots that are inside, and all that they reach through nodes inside."""
        found, waiting = set(), [*roots]
        while waiting:
            node = waiting.pop()
            if node not in found and is_inside(node):
                found.add(node)
                waiting += node.all_input_nodes
        return found

    def _cut(self) -> dict[int, Subgraph]:
        """Goes from the last phase to the first, since later phases decide what earlier ones must return."""
        roots = [*self._refused, self._graph.output_node()]
        outside = self._closure(roots, lambda node: not self._is_in_kiln(node))
        wanted = {source for node in outside for source in node.all_input_nodes}
        subgraphs = {}
        for phase in sorted(
            {self._phases[node] for node in self._phases if self._is_in_kiln(node)}, reverse=True
        ):
            own = {node for node in self._phases if self._is_in_kiln(node) and self._phases[node] == phase}
            outputs = [node for node in self._graph.nodes if node in own and node in wanted]
            if not outputs:
                continue
            nodes = self._closure(outputs, (own | self._rematerialized).__contains__)
            sources = {source for node in nodes for source in node.all_input_nodes} - nodes
            sources |= self._symbols_of(sources)
            wanted |= sources
            inputs = [node for node in self._graph.nodes if node in sources]
            subgraphs[phase] = Subgraph(self._graph, nodes, inputs, outputs)
        return dict(sorted(subgraphs.items()))

    def _symbols_of(self, sources: Iterable[Node]) -> set[Node]:
        """Returns the graph's integer inputs that the sources' sizes are computed from."""
        sizes = (
            size for source in sources for size in getattr(value_of(source), "shape", [value_of(source)])
        )
        symbols = {
            symbol
            for size in sizes
            if isinstance(size, torch.SymInt)
            for symbol in size.node.expr.free_symbols
        }
        integers = (
            node
            for node in self._graph.find_nodes(op="placeholder")
            if isinstance(value_of(node), torch.SymInt)
        )
        return {node for node in integers if value_of(node).node.expr in symbols}


def _is_number(node: Node) -> bool:
    return isinstance(value_of(node), NUMBERS)


def is_literal(node: Node) -> bool:
    """Tracing keeps what torch.tensor makes as an attribute. Any other attribute may be a live tensor."""
    return node.op == "get_attr" and {user.target for user in node.users} == {
        torch.ops.aten.lift_fresh_copy.default
    }


def _has_effect(node: Node) -> bool:
    """Such nodes keep their order. Only ATen's operators are known to say when they draw random numbers."""
    if not is_operator(node):
        return not _is_number(node) and node.target is not operator.getitem
    is_random = torch.Tag.nondeterministic_seeded in node.target.tags
    return is_random or node.target.namespace not in ("aten", "prims") or not node.users


def _is_broadcast(tensor: torch.Tensor) -> bool:
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return any(hint_of(size) > 1 and hint_of(stride) == 0 for size, stride in pairs)
