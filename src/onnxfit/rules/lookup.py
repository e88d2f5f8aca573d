"""Gather, Slice and their relatives, on a runtime that neither wraps nor clamps an index."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import END, Builder
from onnxfit.graph.facts import Decline, describe_shape
from onnxfit.graph.schemas import attribute
from onnxfit.graph.spelling import read_call
from onnxfit.rules.common import (
    MOVERS,
    any_seen,
    axis_of,
    constant_shape,
    from_the_front,
    operand,
    with_input,
)
from onnxfit.rules.indexing import as_rows
from onnxfit.rules.operands import is_direct
from onnxfit.rules.registry import Possible, Replacement, construct, cures, decomposes

FLOAT, INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_MOST_PAIRS = 2**24  # elements of a table that compares all with all


def _is_never_negative(indices: ir.Value) -> bool:
    while (node := indices.producer()) is not None and node.op_type in MOVERS | {"Cast"}:
        indices = operand(node)
    if node is None:
        return False
    if node.op_type == "Where":  # as `from_the_front` writes it
        test = operand(node).producer()
        return test is not None and test.op_type == "Less" and test.inputs[0] is node.inputs[2]
    return node.op_type in ("Abs", "ArgMax", "ArgMin", "Multinomial", "NonZero", "TopK")


@construct("negative-index", "Gather", "OneHot")
def negative_index(node: ir.Node) -> str | None:
    """A Gather or a OneHot with indices that count from the end."""
    indices = operand(node, 1 if node.op_type == "Gather" else 0)
    if any_seen(indices, np.less, 0):
        return "it has negative indices"
    if facts.is_static(indices) or _is_never_negative(indices):
        return None
    return Possible("its indices are computed at run time")


@cures("negative-index", on=["Gather"])
def count_indices_from_the_front(node: ir.Node, op: Builder) -> Replacement:
    """Add the length of the axis to the negative indices."""
    indices = from_the_front(op, operand(node, 1), op.reshape(op.size(operand(node), axis_of(node))))
    return op.copy(node, with_input(node, 1, indices))


def _may_look_scalar(value: ir.Value) -> bool:
    """Whether an importer that copies each node's rank from its first input could arrive at 0."""
    while (node := value.producer()) is not None and node.inputs:
        if node.op_type == "Reshape" and is_direct(node.inputs[-1]):
            break
        if node.op_type in ("Gather", "OneHot"):
            return True
        value = operand(node)
    return facts.rank(value) == 0


@construct("gather-index-rank", "Gather")
def gather_index_rank(node: ir.Node, *, tables: bool = True) -> str | None:
    """A Gather whose indices are not a plain list, a constant number, or a matrix of rows of a table."""
    x, indices = operand(node), operand(node, 1)
    rank, source = facts.rank(indices), indices.producer()
    if source is None and rank == 0 and not facts.is_static(indices):
        is_plain = attribute(node, "axis") >= 0
    elif facts.is_static(indices) and (source is None or source.op_type == "Constant"):
        is_plain = rank == 1 or (rank == 0 and attribute(node, "axis") >= -1)
    else:
        is_lookup = rank == facts.rank(x) == 2 and axis_of(node) == 0 and not facts.is_static(indices)
        is_plain = (rank == 1 or (tables and is_lookup)) and not _may_look_scalar(indices)
    return (
        None
        if is_plain
        else f"indices {describe_shape(facts.shape(indices))} on axis {attribute(node, 'axis')}"
    )


@cures("gather-index-rank")
def gather_by_list(node: ir.Node, op: Builder) -> Replacement:
    """Gather by the flattened indices, and reshape the result."""
    picked = op.Gather(operand(node), op.Reshape(operand(node, 1), [-1]), axis=axis_of(node))
    if (rank := facts.rank(operand(node, 1))) < 2:
        return picked if rank else op.Squeeze(picked, [axis_of(node)])
    return op.Reshape(picked, constant_shape(facts.shape(picked), facts.shape(node.outputs[0])))


def _slices(node: ir.Node) -> list[tuple[int, int, int, int]]:
    """Each sliced axis with its start, end and step."""
    call = read_call(node)
    starts, ends = facts.ints(operand(call, 1)), facts.ints(operand(call, 2))
    axes = facts.ints(operand(call, 3)) if call.input(3) else range(len(starts))
    steps = facts.ints(operand(call, 4)) if call.input(4) else [1] * len(starts)
    return list(zip((axis % facts.rank(call.data) for axis in axes), starts, ends, steps, strict=True))


def _positions(size: int, start: int, end: int, step: int) -> range:
    # Going backwards, ONNX clamps a start to the first element where Python selects nothing.
    return range(size)[max(start, -size) : end : step]


def _is_sliced_plainly(size: facts.Dim, start: int, end: int, step: int) -> bool:
    if not isinstance(size, int):
        return step in (1, 2) and start >= -1 and end >= -1
    wanted = _positions(size, start, end, step)
    if min(start, end) < -size or not wanted or (step < 0 and start >= size):
        return False
    return math.floor((wanted.stop - wanted.start) / step + 0.5) == len(wanted)


@construct("slice-length-rounded", "Slice")
def slice_length_rounded(node: ir.Node) -> str | None:
    """A Slice with a bound before the start of its axis, or whose last step is less than half a step."""
    shape = facts.shape(operand(node))
    for axis, start, end, step in _slices(node):
        if not _is_sliced_plainly(shape[axis], start, end, step):
            return f"{start}:{end}:{step} on axis {axis} of {describe_shape(shape)}"
    return None


@cures("slice-backwards", "slice-length-rounded")
def list_positions(node: ir.Node, op: Builder) -> Replacement:
    """Clamp its bounds, or gather the positions where it has a step."""
    x = operand(node)
    for axis, *bounds in _slices(node):
        wanted = _positions(facts.dim(x, axis), *bounds)
        if wanted.step == 1:
            x = op.slice(x, axis, wanted.start, END if wanted.stop == facts.dim(x, axis) else wanted.stop)
        else:
            x = op.Gather(x, np.array(wanted, np.int64), axis=axis)
    return x


@construct("one-hot-form", "OneHot")
def one_hot_form(node: ir.Node) -> str | None:
    """A OneHot that is not of a vector or a matrix, along the last axis, with whole numbers as values."""
    if attribute(node, "axis") not in (-1, facts.rank(operand(node))):
        return f"axis={attribute(node, 'axis')}"
    if facts.rank(operand(node)) not in (1, 2):
        return f"indices of rank {facts.rank(operand(node))}"
    values = facts.array(operand(node, 2))
    return f"values={values.tolist()}" if (values % 1).any() else None


@decomposes("OneHot")
def compare_with_classes(node: ir.Node, op: Builder) -> Replacement:
    """Compare the indices with the number of each class."""
    indices, values = operand(node), operand(node, 2)
    depth, rank = facts.ints(operand(node, 1))[0], facts.rank(indices) + 1
    axis = attribute(node, "axis") % rank
    wrapped = op.Unsqueeze(from_the_front(op, indices, op.constant(depth)), [axis])
    is_class = op.Equal(wrapped, op.along(op.constant(np.arange(depth)), axis, rank))
    return op.Where(is_class, op.Gather(values, 1), op.Gather(values, 0))


@decomposes("Hardmax")
def mark_first_maximum(node: ir.Node, op: Builder) -> Replacement:
    """Compare each position with the one that ArgMax finds."""
    x = operand(node)
    if node.version is not None and node.version < 13:
        rows = op.Flatten(x, axis=axis_of(node))
        marks = op.Equal(op.ArgMax(rows, axis=1), op.positions(op.size(rows, 1)))
        return op.Reshape(op.cast(marks, facts.dtype(x)), op.Shape(x))
    positions = op.along(op.positions(op.size(x, axis_of(node))), axis_of(node), facts.rank(x))
    return op.cast(op.Equal(op.ArgMax(x, axis=axis_of(node)), positions), facts.dtype(x))


def _overwrite_rows(op: Builder, rows: ir.Value, numbers: ir.Value, updates: ir.Value) -> ir.Value:
    """Each row picks the last update that names it, or else itself."""
    count, changes = facts.dim(rows, 0), facts.dim(numbers, 0)
    if (known := facts.constant(numbers)) is not None:
        choice = np.arange(count)
        choice[known] = count + np.arange(changes)
        return op.Gather(op.Concat(rows, updates, axis=0), choice)
    if count * changes > _MOST_PAIRS:
        raise Decline(f"its {changes:,} updates are too many to compare with {count:,} places")
    names_row = op.cast(op.Equal(np.arange(count).reshape(-1, 1), op.reshape(numbers, 1, changes)), FLOAT)
    last = op.ReduceMax(op.Mul(names_row, count + np.arange(changes)), [1], keepdims=0)
    sources = op.Floor(op.Max(last, np.arange(count)))
    return op.Gather(op.Concat(rows, updates, axis=0), op.cast(sources, INT64))


@cures("listed-operator", on=["ScatterND"])
def gather_updates_or_data(node: ir.Node, op: Builder) -> Replacement:
    """Gather each place from the updates if one names it, and else from the data."""
    if attribute(node, "reduction", "none") != "none":
        raise Decline
    rows, numbers = as_rows(op, operand(node), operand(node, 1))
    updates = op.reshape(operand(node, 2), -1, facts.dim(rows, 1))
    result = _overwrite_rows(op, rows, op.reshape(numbers, -1), updates)
    return op.reshape(result, *facts.fixed_shape(operand(node)))


@cures("unsupported-operator", on=["Scatter", "ScatterElements"])
def scatter_by_coordinates(node: ir.Node, op: Builder) -> Replacement:
    """Write a scatter into a vector as a ScatterND."""
    x = operand(node)
    if facts.rank(x) != 1 or attribute(node, "reduction", "none") != "none":
        raise Decline
    return op.ScatterND(x, op.Unsqueeze(op.cast(operand(node, 1), INT64), [1]), operand(node, 2))


@construct("top-k-ties", "TopK")
def top_k_ties(node: ir.Node) -> str | None:
    """A TopK that meets equal elements, on a runtime that sorts them into a set."""
    for array in facts.seen(operand(node)):
        if (np.diff(np.sort(array, attribute(node, "axis")), axis=attribute(node, "axis")) == 0).any():
            return "its input holds equal elements"
    return None if facts.is_static(operand(node)) else Possible("its input may hold equal elements")


@construct("top-k-attribute", "TopK")
def top_k_attribute(node: ir.Node) -> str | None:
    """A TopK below opset 10, which has `k` as an attribute."""
    return f"k={attribute(node, 'k')} is an attribute" if "k" in node.attributes else None


@cures("top-k-attribute", "top-k-ties")
def rank_by_counting(node: ir.Node, op: Builder) -> Replacement:
    """Find each element's rank by counting those that come before it."""
    call, axis = read_call(node), axis_of(node)
    order = [*(other for other in range(facts.rank(call.data)) if other != axis), axis]
    moved = op.transpose(call.data, order)
    *leading, length = facts.fixed_shape(moved)
    count = facts.ints(operand(call, 1))[0]
    if math.prod(leading) * length**2 > _MOST_PAIRS:
        raise Decline(f"its {length:,} elements are too many to compare in pairs")
    own, other = op.reshape(moved, -1, 1, length), op.reshape(moved, -1, length, 1)
    beats, loses = (op.Greater, op.Less) if call.get("largest") else (op.Less, op.Greater)
    comes_first = np.triu(np.ones((length, length), bool), 1)
    precedes = op.Or(beats(other, own), op.And(op.Not(loses(other, own)), comes_first))
    ranks = op.ReduceSum(op.cast(precedes, FLOAT), [1])
    indices = op.ArgMin(op.Abs(op.Sub(ranks, np.arange(count).reshape(-1, 1))), axis=2, keepdims=0)
    offsets = np.arange(math.prod(leading)).reshape(-1, 1) * length
    values = op.Gather(op.reshape(moved, -1), op.Add(indices, offsets))
    back = np.argsort(order).tolist()
    return [op.transpose(op.reshape(result, *leading, count), back) for result in (values, indices)]


@construct("nothing-found", "NonMaxSuppression", "NonZero")
def nothing_found(node: ir.Node) -> str | None:
    """A NonMaxSuppression or a NonZero that finds nothing, on a runtime that has no empty tensors."""
    if any(array.size == 0 for array in facts.seen(node.outputs[0])):
        return "it finds nothing"
    return None if facts.is_static(node.outputs[0]) else Possible("it may find nothing")


@construct("non-zero-axes", "NonZero")
def non_zero_axes(node: ir.Node) -> str | None:
    """A NonZero of more than two axes, or of one that may have the size 1."""
    shape = facts.shape(operand(node))
    is_plain = len(shape) in (1, 2) and all(isinstance(size, int) and size > 1 for size in shape)
    return None if is_plain else f"its input is {describe_shape(shape)}"


@cures("non-zero-axes")
def search_flattened(node: ir.Node, op: Builder) -> Replacement:
    """Search the flattened tensor, and work the coordinates out from the positions."""
    shape = facts.fixed_shape(operand(node))
    strides = [[math.prod(shape[axis + 1 :])] for axis in range(len(shape))]
    positions = op.NonZero(op.reshape(operand(node), math.prod(shape)))
    steps, sizes = op.Div(positions, strides), [[size] for size in shape]
    return op.Mod(steps, sizes)
