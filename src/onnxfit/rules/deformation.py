"""AffineGrid and DeformConv, which compute where to sample."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.graph.windows import Window
from onnxfit.rules.common import operand, optional
from onnxfit.rules.registry import Replacement, decomposes
from onnxfit.rules.sampling import linear_taps, weighted_samples, zero_outside


@decomposes("AffineGrid")
def transform_base_grid(node: ir.Node, op: Builder) -> Replacement:
    """Multiply the plain grid by the matrices."""
    matrices, wanted = operand(node), operand(node, 1)
    count, dtype = facts.dim(wanted, 0) - 2, facts.dtype(matrices)
    sizes = [op.Gather(wanted, [2 + axis]) for axis in range(count)]
    columns = [op.constant(1, matrices)]
    for axis, size in enumerate(sizes):
        places, length = op.Mul(op.cast(op.positions(size), dtype), 2), op.cast(size, dtype)
        if attribute(node, "align_corners"):
            unit = op.Div(places, op.Max(op.Sub(length, 1), 1))
        else:
            unit = op.Div(op.Add(places, 1), length)
        columns.insert(0, op.along(op.Sub(unit, 1), axis, count + 1))  # x comes first
    grid = op.Concat(*(op.Expand(column, op.vector(*sizes, 1)) for column in columns), axis=count)
    points = op.MatMul(op.reshape(grid, -1, count + 1), op.transpose(matrices, [0, 2, 1]))
    return op.reshape(points, op.size(matrices, 0), *sizes, count)


@decomposes("DeformConv")
def sample_then_convolve(node: ir.Node, op: Builder) -> Replacement:
    """Gather the shifted samples, and weight them with a 1x1 Conv."""
    x, weights, offsets, mask = operand(node), operand(node, 1), operand(node, 2), optional(node, 4)
    if facts.rank(x) != 4:
        raise Decline("only 2-D DeformConv is rebuilt")
    axes, groups, dtype = Window.of(node).axes, attribute(node, "offset_group"), facts.dtype(x)
    batch, channels, height, width = op.sizes(x)
    out = op.sizes(offsets)[2:]
    area = axes[0].kernel * axes[1].kernel
    # Each group of channels has offsets of its own, so each becomes a batch entry.
    x = op.reshape(x, -1, op.Div(channels, groups), height, width)
    offsets = op.reshape(offsets, -1, area, 2, *out)
    in_kernel = np.indices([axis.kernel for axis in axes]).reshape(2, area, 1, 1)
    taps = []
    for index, axis in enumerate(axes):
        starts = op.Sub(op.Mul(op.positions(out[index]), axis.stride), axis.pads()[0])
        regular = op.cast(op.Add(op.along(starts, index, 2), in_kernel[index] * axis.dilation), dtype)
        around = linear_taps(op, op.Add(op.Gather(offsets, index, axis=2), regular))
        taps.append([zero_outside(op, tap, op.cast(op.size(x, axis.index), dtype)) for tap in around])
    samples = weighted_samples(op, x, op.along(op.positions(op.size(x, 0)), 0, 4), taps)
    if mask is not None:
        samples = op.Mul(samples, op.reshape(mask, -1, area, *out, 1))
    columns = op.reshape(op.transpose(samples, [0, 4, 1, 2, 3]), batch, op.Mul(channels, area), *out)
    kernels = op.reshape(weights, op.size(weights, 0), -1, 1, 1)
    return op.Conv(columns, kernels, optional(node, 3), group=attribute(node, "group"), kernel_shape=[1, 1])
