"""Slice, GatherND, ScatterND and Col2Im, as gathers and scatters by plain positions."""

from __future__ import annotations

import itertools
import math

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.graph.spelling import read_call
from onnxfit.graph.windows import flat_pads
from onnxfit.rules.common import operand
from onnxfit.rules.indexing import as_rows
from onnxfit.rules.registry import Replacement, cures, decomposes

INT64 = ir.DataType.INT64


@cures("opset-mismatch", "slice-runtime-bounds", on=["Slice"])
@cures("run-time-operand", on=["Slice"])
def gather_range(node: ir.Node, op: Builder) -> Replacement:
    """Gather the range of positions that it selects on each axis."""
    call = read_call(node)
    x, starts, ends = call.data, op.cast(operand(call, 1), INT64), op.cast(operand(call, 2), INT64)
    count = facts.dim(starts, 0)
    axes = facts.ints(operand(call, 3)) if call.input(3) else list(range(count))
    steps = facts.ints(operand(call, 4)) if call.input(4) else [1] * count
    for index, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        size = op.reshape(op.size(x, axis))
        highest = size if step > 0 else op.Sub(size, 1)
        bounds = []
        for given, lowest in ((starts, 0), (ends, 0 if step > 0 else -1)):
            bound = op.Gather(given, index)
            bound = op.Add(bound, op.Mul(op.cast(op.Less(bound, 0), INT64), size))
            bounds.append(op.Min(op.Max(bound, lowest), highest))
        x = op.Gather(x, op.Range(*bounds, step), axis=axis % facts.rank(x))
    return x


@decomposes("GatherND")
def gather_rows(node: ir.Node, op: Builder) -> Replacement:
    """Turn the coordinates into row numbers, and gather rows."""
    x, coordinates, shared = operand(node), operand(node, 1), attribute(node, "batch_dims", 0)
    leading, rank = op.sizes(coordinates)[:-1], facts.rank(coordinates)
    own = [
        op.Expand(op.along(op.positions(leading[axis]), axis, rank), op.vector(*leading, 1))
        for axis in range(shared)
    ]
    rows, numbers = as_rows(op, x, op.Concat(*own, coordinates, axis=-1) if own else coordinates)
    trailing = op.sizes(x)[shared + facts.dim(coordinates, -1) :]
    if not trailing:
        return op.Gather(op.Squeeze(rows, [1]), numbers)
    return op.Gather(op.reshape(rows, op.size(rows, 0), *trailing), numbers)


@decomposes("ScatterND")
def scatter_rows(node: ir.Node, op: Builder) -> Replacement:
    """Turn the coordinates into row numbers, and scatter by elements."""
    x = operand(node)
    rows, numbers = as_rows(op, x, operand(node, 1))
    updates = op.reshape(operand(node, 2), -1, op.size(rows, 1))
    indices = op.Expand(op.reshape(numbers, -1, 1), op.Shape(updates))
    scattered = op.ScatterElements(rows, indices, updates, reduction=attribute(node, "reduction"))
    return op.Reshape(scattered, op.Shape(x))


@decomposes("Col2Im")
def overlap_and_add(node: ir.Node, op: Builder) -> Replacement:
    """Add the blocks up with a ConvTranspose whose kernels each hold a single 1."""
    x, image, block = operand(node), facts.ints(operand(node, 1)), facts.ints(operand(node, 2))
    count, area = len(image), math.prod(block)
    if count > 3:
        raise Decline(f"it has {count} spatial axes, and the limit is 3")
    strides, dilations = (attribute(node, name) or [1] * count for name in ("strides", "dilations"))
    pads = attribute(node, "pads") or [0] * 2 * count
    spans = [(size - 1) * gap + 1 for size, gap in zip(block, dilations, strict=True)]
    room = [image[i] + pads[i] + pads[count + i] - spans[i] for i in range(count)]
    kernels = np.zeros((area, 1, *spans))
    for channel, place in enumerate(itertools.product(*map(range, block))):
        kernels[(channel, 0, *np.multiply(place, dilations))] = 1
    blocks = op.reshape(
        x, -1, area, *(free // stride + 1 for free, stride in zip(room, strides, strict=True))
    )
    summed = op.ConvTranspose(blocks, kernels, kernel_shape=spans, strides=strides)
    edges = [(-pads[i], room[i] % strides[i] - pads[count + i]) for i in range(count)]
    if any(flat_pads(edges)):
        summed = op.Pad(summed, flat_pads([(0, 0), (0, 0), *edges]))
    return op.reshape(summed, op.size(x, 0), -1, *image)
