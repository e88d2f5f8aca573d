"""The most that onnxfit takes on. Each is far above real use, and past it comes a quick refusal.

docs/reference.md lists them.
"""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Iterator

import onnx

from onnxfit.results import Error

MOST_NODES = 500_000
"""In a model, with its functions expanded."""
DEEPEST = 24
"""Subgraphs within subgraphs, or functions that call functions. Protobuf itself gives up at about 32."""
MOST_NODES_OF_A_REPAIR = 100_000
"""That one repair may write, as when it unrolls loops within loops."""
LARGEST_CONSTANT = 2**26
"""Elements of one constant that is computed from others."""
MOST_CONSTANT_BYTES = 2**31
"""Of all such constants in one graph."""
LARGEST_TENSOR = 2**31
"""Elements of a tensor in a model that is run."""
LARGEST_GENERATED = 2**27
"""Elements of the random inputs for one run."""
MOST_SAMPLE_BYTES = 2**32
LONGEST_RUN = 600.0
"""Seconds for which ONNX Runtime may load a model, or run it once."""


def check_size(model: onnx.ModelProto) -> None:
    """Counts without expanding, as forty functions that each call the next twice are a trillion nodes."""
    bodies = {(each.domain, each.name, each.overload): list(_nodes(each.node)) for each in model.functions}
    calls = {key: {_callee(node) for node in nodes} & bodies.keys() for key, nodes in bodies.items()}
    sizes: dict[tuple[str, str, str], int] = {}
    depths: dict[tuple[str, str, str], int] = {}
    try:
        for key in graphlib.TopologicalSorter(calls).static_order():
            sizes[key] = min(sum(sizes.get(_callee(node), 1) for node in bodies[key]), MOST_NODES + 1)
            depths[key] = 1 + max((depths[callee] for callee in calls[key]), default=0)
    except graphlib.CycleError:
        raise Error("one of its functions calls itself, which ONNX forbids; export it again") from None
    if max(depths.values(), default=0) > DEEPEST:
        raise Error(f"its functions nest more than {DEEPEST} deep, which is onnxfit's limit")
    if sum(max(sizes.get(_callee(node), 1), 1) for node in _nodes(model.graph.node)) > MOST_NODES:
        expanded = " once its functions are expanded" * bool(bodies)
        raise Error(f"it has more than {MOST_NODES:,} nodes{expanded}, which is onnxfit's limit")


def _callee(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _nodes(nodes: Iterable[onnx.NodeProto], depth: int = 0) -> Iterator[onnx.NodeProto]:
    if depth > DEEPEST:
        raise Error(f"its subgraphs nest more than {DEEPEST} deep, which is onnxfit's limit")
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g.node, depth + 1)
