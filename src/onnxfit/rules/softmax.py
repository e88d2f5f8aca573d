"""Softmax, LogSoftmax and Hardmax, whose meaning changed at opset 13."""

from __future__ import annotations

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute, opset_of
from onnxfit.graph.spelling import SOFTMAXES
from onnxfit.rules.common import axis_of, operand
from onnxfit.rules.registry import Replacement, construct, cures


def _covered_axes(node: ir.Node) -> list[int]:
    """The axes, other than those of size 1, over which a node below opset 13 normalizes."""
    return [
        axis for axis, size in enumerate(facts.shape(operand(node))) if axis >= axis_of(node) and size != 1
    ]


@construct("softmax-flattens", *SOFTMAXES)
def softmax_flattens(node: ir.Node, *, last_axis_default_from: int = 1) -> str | None:
    """A Softmax below opset 13, which covers every axis from `axis` on, and by default starts at 1."""
    if opset_of(node) >= 13 or attribute(node, "axis") == -1:
        return None
    shape = facts.shape(operand(node))
    taken = (
        axis_of(node)
        if "axis" in node.attributes or opset_of(node) < last_axis_default_from
        else len(shape) - 1
    )
    if _covered_axes(node) == ([] if shape[taken] == 1 else [taken]):
        return None
    covered = f"axes {_covered_axes(node)} of {facts.describe_shape(shape)}"
    return f"opset {opset_of(node)} covers {covered}, not axis {taken}"


@cures("softmax-flattens", "opset-mismatch", on=SOFTMAXES)
def flatten_around(node: ir.Node, op: Builder) -> Replacement:
    """Bring the axes that it covers into one, which every opset reads alike."""
    x = operand(node)
    if opset_of(node) >= 13:
        raise Decline
    if len(covered := _covered_axes(node)) == 1:
        return op.several(1, node.op_type, x, axis=covered[0])
    return op.Reshape(op.several(1, node.op_type, op.Flatten(x, axis=axis_of(node)), axis=1)[0], op.Shape(x))


@cures("opset-mismatch", on=SOFTMAXES)
def move_axis_last(node: ir.Node, op: Builder) -> Replacement:
    """Move its axis to the end and back, as every opset agrees on the last one."""
    if opset_of(node) < 13:
        raise Decline
    order = list(range(facts.rank(operand(node))))
    order[axis_of(node)], order[-1] = order[-1], order[axis_of(node)]
    return op.transpose(op.several(1, node.op_type, op.transpose(operand(node), order), axis=-1)[0], order)
