"""Which tensors of a graph follow from which."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.bodies import reads

_PICKING = ("NonMaxSuppression", "NonZero", "TopK")


def downstream(
    graph: ir.Graph, seeds: Iterable[ir.Value], through: Collection[str] | None = None
) -> set[ir.Value]:
    """The seeds, and what is made of them: by these operators alone, if any are named."""
    reached = set(seeds)
    for node in graph:
        if (through is None or node.op_type in through) and not reached.isdisjoint(reads(node)):
            reached.update(node.outputs)
    return reached


def after_picking(graph: ir.Graph) -> set[ir.Value]:
    """What follows a choice among the elements, where floats often hold indices and labels."""
    return downstream(graph, (value for node in graph if node.op_type in _PICKING for value in node.outputs))


def size_arithmetic(graph: ir.Graph) -> set[ir.Value]:
    """What is computed from shapes and constants alone."""
    sizes: set[ir.Value] = set()
    for node in graph:
        computed = [value for value in reads(node) if not facts.is_static(value)]
        if node.op_type in ("Shape", "Size") or (computed and sizes.issuperset(computed)):
            sizes.update(node.outputs)
    return sizes
