"""Operators that move data: Pad, Slice, Expand, Transpose, DepthToSpace and SpaceToDepth."""

from __future__ import annotations

import itertools

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline, describe_shape
from onnxfit.graph.infer import sizes_in
from onnxfit.graph.schemas import attribute
from onnxfit.graph.spelling import Call, read_call
from onnxfit.rules.common import aliases, made_by, operand, optional, with_input
from onnxfit.rules.registry import Possible, Replacement, construct, cures, decomposes


@construct("pad-mode", "Pad")
def pad_mode(node: ir.Node, *, allowed: list[str]) -> str | None:
    """A Pad that fills in a way that the target does not have."""
    return None if attribute(node, "mode") in allowed else f"mode={attribute(node, 'mode')}"


@construct("pad-wraps-and-cuts", "Pad")
def pad_wraps_and_cuts(node: ir.Node) -> str | None:
    """A wrapping Pad with a negative pad, which must repeat only what is left after the cut."""
    if attribute(node, "mode") != "wrap":
        return None
    pads = facts.ints(operand(node, 1))
    return f"mode=wrap with pads={pads}" if min(pads, default=0) < 0 else None


@construct("pad-axes", "Pad")
def pad_axes(node: ir.Node) -> str | None:
    """A Pad that lists the axes which it pads."""
    return "it has an axes input" if optional(node, 3) is not None else None


def pads_of_all_axes(op: Builder, call: Call) -> ir.Value:
    pads, listed, rank = operand(call, 1), call.input(3), facts.rank(call.data)
    if listed is None:
        return pads
    axes = [axis % rank for axis in facts.ints(listed)]
    choice = [
        1 + side * len(axes) + axes.index(axis) if axis in axes else 0
        for side in (0, 1)
        for axis in range(rank)
    ]
    return op.Gather(op.vector(0, pads), choice)


@cures("pad-axes", "opset-mismatch", "cpu-fallback", on=["Pad"])
def pad_all_axes(node: ir.Node, op: Builder) -> Replacement:
    """List the padding of every axis."""
    call = read_call(node)
    if call.input(3) is None:
        raise Decline
    return op.Pad(call.data, pads_of_all_axes(op, call), call.input(2), mode=call.get("mode"))


@construct("pad-before-unpadded-axis", "Pad")
def pad_before_unpadded_axis(node: ir.Node) -> str | None:
    """A Pad that repeats or mirrors one axis and leaves the next alone, as for a channels-last image."""
    call = read_call(node)
    if call.get("mode") == "constant" or call.input(3) is not None:
        return None
    shape, pads = facts.shape(call.data), sizes_in(operand(call, 1))
    if pads is None:
        raise Decline("its pads are computed at run time")
    grown = None
    for axis, size in enumerate(shape):
        ends = pads[axis], pads[len(shape) + axis]
        if grown is not None and size != 1 and all(end == 0 or isinstance(end, str) for end in ends):
            return f"mode={call.get('mode')} on axis {grown}, but not on axis {axis}"
        if any(ends):
            grown = axis if any(isinstance(end, str) or end > 0 for end in ends) else None
    return None


@decomposes("Pad")
def gather_padding(node: ir.Node, op: Builder) -> Replacement:
    """Gather each padded axis by a list of source positions."""
    call = read_call(node)
    x, pads, mode = call.data, pads_of_all_axes(op, call), call.get("mode")
    rank, known = facts.rank(x), sizes_in(pads)
    for axis in range(rank):
        if known is not None and known[axis] == known[rank + axis] == 0:
            continue
        begin, end = op.Gather(pads, [axis]), op.Gather(pads, [rank + axis])
        size = op.size(x, axis)
        count = op.Add(op.Add(size, begin), end)
        places = op.Sub(op.positions(count), begin)
        if mode == "constant":
            slab = op.vector(*(1 if index == axis else other for index, other in enumerate(op.sizes(x))))
            fill = op.reshape(call.input(2) or op.constant(0, x))
            x = op.Concat(x, op.Expand(fill, slab), axis=axis)
            places = op.Where(op.Less(places, 0), size, op.Min(places, size))
        else:
            # Negative pads cut first, and what is left is then repeated.
            first = op.Max(op.Neg(begin), 0)
            kept = op.Add(op.Sub(size, first), op.Min(end, 0))
            places = op.Add(_fold_back(op, op.Sub(places, first), kept, mode), first)
        x = op.Gather(x, places, axis=axis)
    return x


def _fold_back(op: Builder, places: ir.Value, size: ir.Value, mode: str) -> ir.Value:
    last = op.Sub(size, 1)
    if mode == "edge":
        return op.Min(op.Max(places, 0), last)
    if mode == "wrap":
        return op.Mod(places, size)
    return op.Sub(last, op.Abs(op.Sub(op.Mod(places, op.Max(op.Mul(last, 2), 1)), last)))


@construct("slice-without-axes", "Slice")
def slice_without_axes(node: ir.Node, *, working_rank: int | None = None) -> str | None:
    """A Slice that omits `axes`, and gives bounds for only the first few or has not the `working_rank`."""
    call = read_call(node)
    if call.input(3) is not None:
        return None
    count, rank = facts.shape(operand(call, 1))[0], facts.rank(call.data)
    return (
        None if count == rank == (working_rank or rank) else f"bounds for {count} of {rank} axes, and no axes"
    )


@cures("slice-without-axes", "omitted-input", on=["Slice"])
def list_sliced_axes(node: ir.Node, op: Builder) -> Replacement:
    """List the axes."""
    call = read_call(node)
    starts = operand(call, 1)
    call.set_input(3, call.input(3) or op.constant(np.arange(facts.dim(starts, 0)), starts))
    return op.emit(call)


def slice_axes(call: Call) -> list[int]:
    listed = call.input(3)
    return list(range(facts.dim(operand(call, 1), 0))) if listed is None else facts.ints(listed)


def _is_outside(start: int, step: int, size: facts.Dim) -> bool:
    if isinstance(size, int):
        return start < -size or (step < 0 and start >= size)
    return start < -1 or (step < 0 and start > 0)


@construct("slice-start-outside", "Slice")
def slice_start_outside(node: ir.Node) -> str | None:
    """A Slice whose start lies outside its axis, or will for a short input, and so has to be clamped."""
    call = read_call(node)
    starts, shape = operand(call, 1), facts.shape(call.data)
    if _is_clamped(starts):
        return None
    axes = [slice_axes(call)] if call.input(3) is None else facts.seen(call.input(3))
    steps = [[1] * facts.dim(starts, 0)] if call.input(4) is None else facts.seen(call.input(4))
    for bounds in itertools.product(axes, facts.seen(starts), steps):
        for axis, start, step in zip(*bounds, strict=True):
            if _is_outside(start, step, shape[axis]):
                return f"starts at {start} on axis {axis} of {describe_shape(shape)}"
    return None if facts.is_static(starts) else Possible("its start is computed at run time")


def _is_clamped(starts: ir.Value) -> bool:
    return made_by(starts, "Where") is not None


@cures("slice-start-outside")
def clamp_start(node: ir.Node, op: Builder) -> Replacement:
    """Clamp the start."""
    call = read_call(node)
    starts, dtype = operand(call, 1), facts.dtype(operand(call, 1))
    sizes = op.cast(op.Gather(op.Shape(call.data), call.input(3) or slice_axes(call)), dtype)
    if (steps := call.input(4)) is not None:
        starts = op.Where(op.And(op.Less(steps, 0), op.Not(op.Less(starts, sizes))), -1, starts)
    call.set_input(1, op.Where(op.Less(starts, op.Neg(sizes)), 0, starts))
    return op.emit(call)


@construct("expand-short-shape", "Expand")
def expand_short_shape(node: ir.Node) -> str | None:
    """An Expand to a shape with fewer axes than its input, that looks idle if lined up from the left."""
    before, wanted = facts.shape(operand(node)), sizes_in(operand(node, 1))
    if wanted is None or len(wanted) >= len(before) or 1 not in wanted:
        return None
    changed = [axis for axis, size in enumerate(facts.shape(node.outputs[0])) if size != before[axis]]
    if changed and all(axis < len(wanted) and wanted[axis] == 1 for axis in changed):
        return f"{describe_shape(before)} expanded by {describe_shape(wanted)}"
    return None


@cures("expand-short-shape")
def pad_shape_with_ones(node: ir.Node, op: Builder) -> Replacement:
    """Put ones in front of the shape."""
    wanted = operand(node, 1)
    ones = [1] * (facts.rank(operand(node)) - facts.dim(wanted, 0))
    return op.copy(node, with_input(node, 1, op.vector(*ones, wanted)))


@construct("transpose-without-perm", "Transpose")
def transpose_without_perm(node: ir.Node) -> str | None:
    """A Transpose with no `perm`, next to another Transpose with which it will be merged."""
    if "perm" in node.attributes or facts.is_static(node.outputs[0]):
        return None
    after = any(
        reader.op_type == "Transpose" for alias in aliases(node.outputs[0]) for reader, _ in alias.uses()
    )
    return "no perm, beside another Transpose" if after or made_by(operand(node), "Transpose") else None


@cures("transpose-without-perm", "twins-without-attribute", on=["Transpose"])
@cures("transpose-default-order")
def write_perm(node: ir.Node, op: Builder) -> Replacement:
    """Write its `perm` out."""
    return op.copy(node, perm=list(range(facts.rank(operand(node))))[::-1])


@decomposes("DepthToSpace", "SpaceToDepth")
def reshape_and_transpose(node: ir.Node, op: Builder) -> Replacement:
    """Move the blocks with Reshape and Transpose."""
    x, block = operand(node), attribute(node, "blocksize")
    batch, channels, height, width = op.sizes(x)
    channel_last = attribute(node, "mode", "DCR") == "DCR"
    if node.op_type == "DepthToSpace":
        depth = op.Div(channels, block * block)
        blocks = op.reshape(
            x, batch, *((block, block, depth) if channel_last else (depth, block, block)), height, width
        )
        moved = op.transpose(blocks, [0, 3, 4, 1, 5, 2] if channel_last else [0, 1, 4, 2, 5, 3])
        return op.reshape(moved, batch, depth, op.Mul(height, block), op.Mul(width, block))
    height, width = op.Div(height, block), op.Div(width, block)
    blocks = op.reshape(x, batch, channels, height, block, width, block)
    moved = op.transpose(blocks, [0, 3, 5, 1, 2, 4] if channel_last else [0, 1, 3, 5, 2, 4])
    return op.reshape(moved, batch, op.Mul(channels, block * block), height, width)


@decomposes("EyeLike")
def compare_positions(node: ir.Node, op: Builder) -> Replacement:
    """Compare row and column numbers."""
    rows, columns = map(op.positions, op.sizes(operand(node)))
    diagonal = op.Equal(op.Add(op.Unsqueeze(rows, [1]), attribute(node, "k")), columns)
    return op.cast(diagonal, facts.dtype(node.outputs[0]))


@decomposes("ReverseSequence")
def gather_reversed(node: ir.Node, op: Builder) -> Replacement:
    """Gather each sequence by its mirrored positions."""
    x, order = operand(node), list(range(facts.rank(operand(node))))
    order[:2] = attribute(node, "time_axis"), attribute(node, "batch_axis")
    return op.transpose(reverse_sequences(op, op.transpose(x, order), operand(node, 1)), order)


def reverse_sequences(op: Builder, x: ir.Value, lengths: ir.Value) -> ir.Value:
    """Reverses the first `lengths[b]` steps of each column of a [time, batch, ...] tensor."""
    steps, batch, *rest = op.sizes(x)
    times, lengths = op.Unsqueeze(op.positions(steps), [1]), op.cast(lengths, ir.DataType.INT64)
    sources = op.Where(op.Less(times, lengths), op.Sub(op.Sub(lengths, 1), times), times)
    return op.Gather(op.reshape(x, -1, *rest), op.Add(op.Mul(sources, batch), op.positions(batch)))
