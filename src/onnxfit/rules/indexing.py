"""Gather and Scatter by elements or by coordinates."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline, describe_shape
from onnxfit.graph.schemas import attribute
from onnxfit.rules.common import any_seen, axis_of, extremes, from_the_front, operand, with_input
from onnxfit.rules.registry import Possible, Replacement, construct, cures, decomposes

_MOST_PAIRS = 2**26  # elements of the table that matches updates to one another
_COMBINE = {
    "add": ("Add", "ReduceSum"),
    "mul": ("Mul", "ReduceProd"),
    "max": ("Max", "ReduceMax"),
    "min": ("Min", "ReduceMin"),
}


@construct("indices-shape", "GatherElements", "Scatter", "ScatterElements")
def indices_shape(node: ir.Node, *, along_axis: bool = False) -> str | None:
    """A GatherElements or ScatterElements whose indices have another shape than its data."""
    data, indices, axis = facts.shape(operand(node)), facts.shape(operand(node, 1)), axis_of(node)
    gathers = node.op_type == "GatherElements"
    differing = {index for index, size in enumerate(indices) if size != data[index]} - (
        {0} if gathers else set()
    )
    if not (along_axis and gathers) or (set(data[:axis]) <= {1} and _is_less(indices[axis], data[axis])):
        differing.discard(axis)
    elif indices[axis] != data[axis] and not _is_less(indices[axis], data[axis]):
        differing.add(axis)
    return f"indices {describe_shape(indices)}, data {describe_shape(data)}" if differing else None


def _is_less(a: facts.Dim, b: facts.Dim) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a < b


@construct("scatter-reduction", "ScatterElements", "ScatterND")
def scatter_reduction(
    node: ir.Node, *, reductions: list[str], operators: list[str] | None = None
) -> str | None:
    """A Scatter that combines its updates with the data in a way that the target does not have."""
    found = attribute(node, "reduction")
    return (
        f"reduction={found}"
        if found in reductions and node.op_type in (operators or [node.op_type])
        else None
    )


@construct("scatter-negative-index", "ScatterND")
def scatter_negative_index(node: ir.Node) -> str | None:
    """A ScatterND with indices that count from the end."""
    indices = operand(node, 1)
    if any_seen(indices, np.less, 0):
        return "it has negative indices"
    source = indices.producer()
    if facts.is_static(indices) or (source is not None and source.op_type in ("Abs", "Mod")):
        return None
    return Possible("its indices are computed at run time")


@cures("scatter-negative-index")
def wrap_indices(node: ir.Node, op: Builder) -> Replacement:
    """Count the indices from the front."""
    indices = operand(node, 1)
    sizes = op.slice(op.Shape(operand(node)), 0, 0, facts.dim(indices, -1))
    return op.copy(node, with_input(node, 1, op.Mod(indices, sizes)))


def _flat_positions(node: ir.Node, op: Builder) -> ir.Value:
    """The position in the flattened data of each element that the node's indices name."""
    indices, sizes, axis = operand(node, 1), op.sizes(operand(node)), axis_of(node)
    offsets = [
        op.along(op.Mul(op.positions(count), op.product(sizes[other + 1 :])), other, len(sizes))
        for other, count in enumerate(op.sizes(indices))
        if other != axis
    ]
    chosen = op.Mul(from_the_front(op, indices, sizes[axis]), op.product(sizes[axis + 1 :]))
    return op.Add(chosen, op.total(offsets)) if offsets else chosen


@decomposes("GatherElements")
def gather_flat(node: ir.Node, op: Builder) -> Replacement:
    """Gather from the flattened data."""
    return op.Gather(op.reshape(operand(node), -1), _flat_positions(node, op))


@decomposes("Scatter", "ScatterElements")
def scatter_flat(node: ir.Node, op: Builder) -> Replacement:
    """Scatter into the flattened data."""
    x, positions = operand(node), op.reshape(_flat_positions(node, op), -1)
    flat, updates = op.reshape(x, -1), op.reshape(operand(node, 2), -1)
    if (reduction := attribute(node, "reduction", "none")) != "none":
        updates = _combined_updates(op, flat, positions, updates, reduction)
    return op.Reshape(op.ScatterElements(flat, positions, updates), op.Shape(x))


@cures("scatter-reduction", "opset-mismatch", on=["ScatterND"])
def combine_then_overwrite(node: ir.Node, op: Builder) -> Replacement:
    """Combine the updates to each place first, then overwrite."""
    if attribute(node, "reduction", "none") == "none":
        raise Decline
    x, indices, updates = (operand(node, index) for index in range(3))
    rows, positions = as_rows(op, x, indices)
    positions = op.reshape(positions, -1)
    updates = op.reshape(updates, -1, op.size(rows, 1))
    updates = _combined_updates(op, rows, positions, updates, attribute(node, "reduction"))
    return op.Reshape(op.ScatterND(rows, op.Unsqueeze(positions, [1]), updates), op.Shape(x))


def as_rows(op: Builder, x: ir.Value, coordinates: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The data as a matrix with a row for each place that coordinates can name, and their row numbers."""
    depth, sizes = facts.dim(coordinates, -1), op.sizes(x)
    strides = op.vector(*(op.product(sizes[axis + 1 : depth]) for axis in range(depth)))
    steps = op.Mul(from_the_front(op, coordinates, op.vector(*sizes[:depth])), strides)
    rows = op.reshape(x, op.product(sizes[:depth]), op.product(sizes[depth:]))
    return rows, op.ReduceSum(steps, [-1], keepdims=0)


def _combined_updates(
    op: Builder, rows: ir.Value, positions: ir.Value, updates: ir.Value, reduction: str
) -> ir.Value:
    """The final value for each update's row. Updates to one row get the same, so order cannot matter."""
    count = facts.shape(positions)[0]
    if isinstance(count, int) and count * (facts.size_of(facts.shape(updates)) or count) > _MOST_PAIRS:
        raise Decline(f"its {count:,} updates are too many to compare in pairs")
    low, high = (-math.inf, math.inf) if facts.is_float(rows) else extremes(rows)
    neutral = {"add": 0, "mul": 1, "max": low, "min": high}[reduction]
    same = op.Equal(op.Unsqueeze(positions, [1]), positions)
    if facts.rank(updates) == 2:
        same = op.Unsqueeze(same, [2])
    pairwise, reducing = _COMBINE[reduction]
    combined = op.several(1, reducing, op.Where(same, op.Unsqueeze(updates, [0]), neutral), [1], keepdims=0)[
        0
    ]
    return op.several(1, pairwise, op.Gather(rows, positions), combined)[0]


@construct("one-hot-inner-axis", "OneHot")
def one_hot_inner_axis(node: ir.Node) -> str | None:
    """A OneHot whose new axis is followed by more elements than it has classes."""
    if (axis := attribute(node, "axis")) == -1:
        return None
    depth, *rest = facts.shape(node.outputs[0])[axis:]
    inner = facts.size_of(tuple(rest))
    if inner == 1 or (inner is not None and isinstance(depth, int) and inner <= depth):
        return None
    return f"axis={axis} of {describe_shape(facts.shape(node.outputs[0]))}"


@cures("one-hot-inner-axis")
def encode_last_then_move(node: ir.Node, op: Builder) -> Replacement:
    """Put the new axis last, and move it with a Transpose."""
    last = facts.rank(operand(node))
    order = list(range(last))
    order.insert(attribute(node, "axis") % (last + 1), last)
    return op.transpose(op.copy(node, axis=-1)[0], order)
