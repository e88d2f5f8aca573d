"""Tensors with no elements, and tensors with no axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.evaluate import evaluate
from onnxfit.graph.facts import Decline, describe_shape, fact, is_static
from onnxfit.graph.schemas import REDUCTIONS, attribute
from onnxfit.rules.common import operand
from onnxfit.rules.registry import Replacement, construct, cures


def _is_empty(value: ir.Value | None) -> bool:
    return value is not None and 0 in (fact(value).shape or ())


def _describe(value: ir.Value) -> str:
    return f"'{value.name}' has the shape {describe_shape(facts.shape(value))}"


@construct("empty-input")
def empty_input(node: ir.Node, *, operators: Sequence[str]) -> str | None:
    """A tensor with no elements, from which an operator must still make some."""
    if node.op_type not in operators or not _is_empty(node.inputs[0]):
        return None
    return None if _is_empty(node.outputs[0]) and node.op_type != "Compress" else _describe(operand(node))


@construct("shape-range-reversed", "Shape")
def shape_range_reversed(node: ir.Node) -> str | None:
    """A Shape whose `start` lies after its `end`, and which is therefore empty."""
    if "start" not in node.attributes or "end" not in node.attributes:
        return None
    start, end, _ = slice(attribute(node, "start"), attribute(node, "end")).indices(facts.rank(operand(node)))
    return f"from axis {start} to axis {end}" if start > end else None


@construct("reduce-empty-axis", *REDUCTIONS)
def reduce_empty_axis(node: ir.Node) -> str | None:
    """A reduction over an axis of size 0, which must give the neutral element."""
    x, result = operand(node), node.outputs[0]
    if not _is_empty(x) or facts.shape(result).count(0) == facts.shape(x).count(0):
        return None
    return _describe(x)


@cures("empty-input", "reduce-empty-axis")
def store_result(node: ir.Node, op: Builder) -> Replacement:
    """Store the result, which no element of the input can change."""
    x = operand(node)
    others = [None if value is None else facts.array(value) for value in node.inputs[1:]]
    results = evaluate(node, [np.zeros(facts.fixed_shape(x), facts.dtype(x).numpy()), *others])
    if results is None:
        raise Decline
    return [op.constant(result) for result in results]


@construct("empty-integer-constant")
def empty_integer_constant(node: ir.Node) -> str | None:
    """An integer tensor that is known to have no elements, such as the shape of a scalar."""
    read = [] if is_static(node.outputs[0]) else filter(None, node.inputs)
    for value in (*read, *(value for value in node.outputs if value.is_graph_output())):
        if facts.size_of(fact(value).shape) == 0 and not facts.is_float(value) and not value.is_graph_input():
            return _describe(value)
    return None


@cures("empty-integer-constant", on=["Concat", "Expand", "Reshape", "Squeeze", "Tile", *REDUCTIONS])
def do_without_empty_input(node: ir.Node, op: Builder) -> Replacement:
    """Say the same without the empty tensor."""
    x = operand(node)
    if _is_empty(node.outputs[0]):
        raise Decline
    if node.op_type == "Concat":
        return op.copy(node, [value for value in node.inputs if not _is_empty(value)])
    if _is_empty(x):
        raise Decline
    if node.op_type == "Reshape" and facts.rank(x):
        return op.Squeeze(x, list(range(facts.rank(x))))
    return x if node.op_type in ("Expand", "Reshape", "Tile") else op.copy(node, [x])


@construct("split-empty-part", "Split")
def split_empty_part(node: ir.Node, *, first_only: bool = False) -> str | None:
    """A Split with a part that has no elements."""
    parts = node.outputs[:1] if first_only else node.outputs
    empty = list(filter(_is_empty, parts)) if len(node.outputs) > 1 else []
    return _describe(empty[0]) if empty else None


@cures("split-empty-part", "twins-with-several-outputs", on=["Split"])
def slice_each_part(node: ir.Node, op: Builder) -> Replacement:
    """Take each part with a Slice."""
    axis = attribute(node, "axis", 0)
    ends = np.cumsum([0, *(facts.dim(part, axis) for part in node.outputs)]).tolist()
    return [op.slice(operand(node), axis, *ends[index : index + 2]) for index in range(len(node.outputs))]


@construct("squeeze-scalar", "Squeeze")
def squeeze_scalar(node: ir.Node) -> str | None:
    """A Squeeze of a tensor that has no axes."""
    return _describe(operand(node)) if fact(operand(node)).shape == () else None


@cures("squeeze-scalar")
def keep_scalar(node: ir.Node, op: Builder) -> Replacement:
    """Use its input directly."""
    return operand(node)
