"""General forms of common operators, of which a runtime's early releases have only the plainest."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline, describe_shape
from onnxfit.graph.schemas import REDUCTIONS
from onnxfit.rules.common import ELEMENTWISE, axis_of, operand, optional
from onnxfit.rules.registry import Places, Replacement, construct, cures, file_construct


@file_construct("axes-as-input")
def axes_as_input(model: ir.Model, *, write: int) -> Places:
    """A Squeeze, an Unsqueeze or a reduction that takes its axes as an input, as from opset 13 or 18."""
    if model.opset_imports[""] <= write:
        return []
    nodes = (
        node for node in model.graph.all_nodes() if node.op_type in ("Squeeze", "Unsqueeze", *REDUCTIONS)
    )
    return [
        (facts.label(node), f"{node.op_type} of opset {node.version}") for node in nodes if optional(node, 1)
    ]


@construct("flatten-of-image", "Flatten")
def flatten_of_image(node: ir.Node) -> str | None:
    """A Flatten of a tensor with more than one position, whose order depends on the layout."""
    shape = facts.shape(operand(node))
    return f"its input is {describe_shape(shape)}" if set(shape[2:]) - {1} else None


@construct("softmax-not-of-rows", "LogSoftmax", "Softmax")
def softmax_not_of_rows(node: ir.Node) -> str | None:
    """A Softmax or a LogSoftmax of anything but the rows of a matrix."""
    shape = facts.shape(operand(node))
    return (
        None if (len(shape), axis_of(node)) == (2, 1) else f"axis {axis_of(node)} of {describe_shape(shape)}"
    )


@cures("softmax-not-of-rows")
def divide_exponentials(node: ir.Node, op: Builder) -> Replacement:
    """Compute it from Exp and ReduceSum."""
    x, axis = operand(node), axis_of(node)
    if (node.version or 13) < 13 and set(facts.shape(x)[axis + 1 :]) - {1}:
        raise Decline  # it covers those axes too
    shifted = op.Sub(x, op.ReduceMax(x, [axis]))
    total = op.ReduceSum(powers := op.Exp(shifted), [axis])
    return op.Div(powers, total) if node.op_type == "Softmax" else op.Sub(shifted, op.Log(total))


@construct("matrix-is-broadcast", *sorted(ELEMENTWISE))
def matrix_is_broadcast(node: ir.Node) -> str | None:
    """An operand of two axes that is broadcast to more."""
    by_rank = {facts.rank(value): value for value in node.inputs if value}
    return f"'{by_rank[2].name}' has rank 2" if 2 in by_rank and max(by_rank) > 2 else None


@construct("constant-behind-identity", "Cast", "Dropout", "Identity")
def constant_behind_identity(node: ir.Node) -> str | None:
    """A constant of several axes that is read through an Identity or a Cast, or is an output of over two."""
    result = node.outputs[0]
    is_affected = facts.is_static(result) and facts.rank(result) > (1 if result.uses() else 2)
    return f"a constant of shape {describe_shape(facts.shape(result))}" if is_affected else None


@construct("matmul-of-stacks", "MatMul")
def matmul_of_stacks(node: ir.Node) -> str | None:
    """A MatMul of more than three axes, or by a stack whose length is not that of the other operand."""
    a, b = facts.shape(operand(node)), facts.shape(operand(node, 1))
    is_plain = len(a) <= 3 and (len(b) <= 2 or a[:-2] == b[:-2])
    return None if is_plain else f"{describe_shape(a)} by {describe_shape(b)}"


@cures("matmul-of-stacks")
def multiply_equal_stacks(node: ir.Node, op: Builder) -> Replacement:
    """Expand both operands to the same leading sizes, and merge those into one."""
    result = facts.fixed_shape(node.outputs[0])

    def stacked(x: ir.Value) -> ir.Value:
        *leading, rows, columns = facts.fixed_shape(x)
        whole = x if leading == [*result[:-2]] else op.Expand(x, [*result[:-2], rows, columns])
        return op.reshape(whole, math.prod(result[:-2]), rows, columns)

    a, b = operand(node), operand(node, 1)
    if min(facts.rank(a), facts.rank(b)) < 2:
        raise Decline
    return op.reshape(op.MatMul(stacked(a), b if facts.rank(b) == 2 else stacked(b)), *result)


@construct("conv-transpose-1d", "ConvTranspose")
def conv_transpose_1d(node: ir.Node) -> str | None:
    """A ConvTranspose along a single axis."""
    return "1-D ConvTranspose" if facts.rank(operand(node, 1)) == 3 else None


@construct("slice-backwards", "Slice")
def slice_backwards(node: ir.Node) -> str | None:
    """A Slice with a negative step."""
    steps = optional(node, 4)
    return f"steps={facts.ints(steps)}" if steps and min(facts.ints(steps)) < 0 else None
