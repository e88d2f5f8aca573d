"""Convolutions, pools and Pad, on a runtime whose kernels treat height and width alike."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import END, Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.graph.spelling import read_call
from onnxfit.graph.windows import Axis, Window, flat_pads
from onnxfit.rules.common import extremes, operand, optional, with_input
from onnxfit.rules.pool import POOLS
from onnxfit.rules.registry import Replacement, construct, cures, decomposes

_WINDOWED = (*POOLS, "Conv", "ConvTranspose")


def _pads(axes: tuple[Axis, ...]) -> list[int]:
    return flat_pads([axis.pads() for axis in axes])


@construct("same-padding-by-width", *_WINDOWED)
def same_padding_by_width(node: ir.Node) -> str | None:
    """`auto_pad=SAME_*`, unless every axis has the same window and needs the same padding."""
    axes = Window.of(node).axes
    if not axes[0].is_same:
        return None
    if node.op_type != "ConvTranspose" and len(axes) == 2:
        first, second = ((axis.kernel, axis.span, axis.stride, axis.same_padding()) for axis in axes)
        if first == second and first[-1] >= 0:
            return None
    return f"auto_pad={axes[0].auto_pad} on {facts.describe_shape(facts.shape(operand(node)))}"


@construct("unequal-strides", *_WINDOWED)
def unequal_strides(node: ir.Node) -> str | None:
    """Strides, or a ConvTranspose's output padding, that are not the same on every axis."""
    unequal = (name for name in ("strides", "output_padding") if len(set(attribute(node, name, []))) > 1)
    return next((f"{name}={attribute(node, name)}" for name in unequal), None)


@cures("unequal-strides", on=[*POOLS, "Conv"])
def stride_by_slicing(node: ir.Node, op: Builder) -> Replacement:
    """Move by the common divisor of the strides, and slice out the windows that are wanted."""
    axes = Window.of(node).axes
    if attribute(node, "ceil_mode") or len(node.outputs) > 1 or axes[0].is_same:
        raise Decline
    common = math.gcd(*(axis.stride for axis in axes))
    result = op.copy(node, strides=[common] * len(axes))[0]
    for axis in axes:
        result = op.slice(result, axis.index, 0, END, axis.stride // common)
    return result


@construct("pool-not-square", *POOLS)
def pool_not_square(node: ir.Node) -> str | None:
    """A pool whose window is not a square: a line, a cube, or of unequal height and width."""
    kernel = attribute(node, "kernel_shape")
    return None if len(kernel) == 2 and kernel[0] == kernel[1] else f"kernel_shape={kernel}"


@cures("pool-not-square")
def reduce_whole_axes(node: ir.Node, op: Builder) -> Replacement:
    """Reduce the axes that its window covers whole."""
    axes = Window.of(node).axes
    whole = [axis.index for axis in axes if axis.kernel == axis.size]
    if any(_pads(axes)) or any(a.index not in whole and (a.kernel, a.stride) != (1, 1) for a in axes):
        raise Decline
    reduction = "ReduceMax" if node.op_type == "MaxPool" else "ReduceMean"
    return op.several(1, reduction, operand(node), whole) if whole else operand(node)


@construct("top-pad-differs-from-left", *POOLS, "Conv")
def top_pad_differs_from_left(node: ir.Node) -> str | None:
    """A pool or a depthwise Conv that pads its first row and its first column differently."""
    if node.op_type == "Conv" and attribute(node, "group") == 1:
        return None
    axes = Window.of(node).axes
    top, left = [0, *(axis.pads()[0] for axis in axes)][-2:]
    return None if top == left else f"pads={_pads(axes)}"


@construct("kernel-column-in-padding", "Conv")
def kernel_column_in_padding(node: ir.Node) -> str | None:
    """A Conv on an input so narrow that a column of its kernel only ever meets padding."""
    width = Window.of(node).axes[-1]
    if (
        attribute(node, "group") > 1
        or not isinstance(width.size, int)
        or (count := width.output_size()) is None
    ):
        return None
    begin, slack = width.pads()[0], int(width.stride == 1)  # just outside, a stride of 1 still counts right
    is_left = (count - 1) * width.stride - begin < -slack
    is_right = width.span - 1 - begin >= width.size + slack
    return (
        f"kernel {width.kernel} with pads {list(width.pads())} on a width of {width.size}"
        if is_left or is_right
        else None
    )


@cures("kernel-column-in-padding", "top-pad-differs-from-left", on=["Conv", "MaxPool"])
def pad_beforehand(node: ir.Node, op: Builder) -> Replacement:
    """Do its padding in a Pad before it."""
    x, axes = operand(node), Window.of(node).axes
    if attribute(node, "ceil_mode") or len(node.outputs) > 1:
        raise Decline
    fill = extremes(x)[0] if node.op_type == "MaxPool" else None
    padded = op.Pad(x, flat_pads([(0, 0), (0, 0), *(axis.pads() for axis in axes)]), fill)
    return op.copy(node, with_input(node, 0, padded), pads=None, auto_pad=None)


@construct("depthwise-conv-3d", "Conv")
def depthwise_conv_3d(node: ir.Node) -> str | None:
    """A depthwise Conv over three spatial axes."""
    groups, weights = attribute(node, "group"), operand(node, 1)
    return f"3-D, group={groups}" if groups > 1 and facts.rank(weights) == 5 else None


@construct("conv-channel-multiplier", "Conv")
def conv_channel_multiplier(node: ir.Node) -> str | None:
    """A Conv with a group for each input channel, and several output channels in each group."""
    groups, weights = attribute(node, "group"), operand(node, 1)
    if groups == 1 or facts.dim(weights, 1) > 1 or facts.dim(weights, 0) == groups:
        return None
    return f"group={groups}, with {facts.dim(weights, 0)} output channels"


@cures("conv-channel-multiplier")
def repeat_channels(node: ir.Node, op: Builder) -> Replacement:
    """Repeat each input channel once for each of its outputs, which makes the Conv depthwise."""
    outputs = facts.dim(operand(node, 1), 0)
    sources = np.arange(outputs) // (outputs // attribute(node, "group"))
    return op.copy(node, with_input(node, 0, op.Gather(operand(node), sources, axis=1)), group=outputs)


@construct("conv-transpose-uneven-pads", "ConvTranspose")
def conv_transpose_uneven_pads(node: ir.Node) -> str | None:
    """A ConvTranspose that cuts more from one end of an axis than from the other, or more than it adds."""
    axes = Window.of(node).axes
    uneven = any(begin != end or begin >= axis.span for axis in axes for begin, end in [axis.written_pads])
    return f"pads={attribute(node, 'pads')}" if uneven else None


@cures("run-time-operand", on=["Conv", "ConvTranspose"])
def add_bias_afterwards(node: ir.Node, op: Builder) -> Replacement:
    """Add the bias in a node of its own."""
    if (bias := optional(node, 2)) is None or facts.is_static(bias):
        raise Decline
    return op.Add(op.copy(node, node.inputs[:2])[0], op.along(bias, 1, facts.rank(operand(node))))


@cures("run-time-operand", on=["Conv"])
def multiply_patches(node: ir.Node, op: Builder) -> Replacement:
    """Slice out the patches that the kernel covers, and multiply them by it as a matrix."""
    x, weights, axes = operand(node), operand(node, 1), Window.of(node).axes
    if attribute(node, "group") > 1:
        raise Decline
    if any(_pads(axes)):
        x = op.Pad(x, flat_pads([(0, 0), (0, 0), *(axis.pads() for axis in axes)]))

    def tap(value: ir.Value, place: tuple[Axis, int]) -> ir.Value:
        axis, start = place[0], place[1] * place[0].dilation
        return op.slice(value, axis.index, start, start + 1 - axis.span or END, axis.stride)

    places = itertools.product(*([(axis, position) for position in range(axis.kernel)] for axis in axes))
    patches = op.Concat(*(functools.reduce(tap, place, x) for place in places), axis=1)
    batch, outputs, *sizes = facts.fixed_shape(node.outputs[0])
    by_position = op.transpose(op.reshape(weights, outputs, facts.dim(weights, 1), -1), [0, 2, 1])
    product = op.MatMul(
        op.reshape(by_position, outputs, -1), op.reshape(patches, batch, -1, math.prod(sizes))
    )
    result, bias = op.reshape(product, batch, outputs, *sizes), optional(node, 2)
    return result if bias is None else op.Add(result, op.along(bias, 1, len(sizes) + 2))


@construct("pad-not-of-image", "Pad")
def pad_not_of_image(node: ir.Node, *, channels: bool = True) -> str | None:
    """A Pad of anything but the spatial axes of an image. A constant may pad a volume or channels too."""
    call = read_call(node)
    if call.input(3) is not None or None in node.inputs:
        return "it omits its value, or lists its axes"
    pads, mode = facts.array(operand(call, 1)).reshape(2, -1), call.get("mode")
    if mode == "constant" and channels:
        is_plain = pads.shape[1] in (4, 5) and not pads[:, 0].any()
    else:
        is_plain = pads.shape[1] == 4 and not pads[:, :2].any() and bool((pads >= 0).all())
    return None if is_plain else f"mode={mode} with pads={pads.ravel().tolist()}"


@cures("pad-not-of-image")
def pad_as_image(node: ir.Node, op: Builder) -> Replacement:
    """Give the tensor four axes while it is padded."""
    call = read_call(node)
    x, pads = call.data, facts.array(operand(call, 1)).reshape(2, -1)
    if call.input(3) is not None or facts.rank(x) > 3:
        raise Decline
    # A new first axis spares the batch; otherwise the new axes go where the padded ones stay spatial.
    place, added = int(not pads[:, 0].any()), 4 - facts.rank(x)
    for _ in range(added):
        x = op.Unsqueeze(x, [place])
    x = op.Pad(x, np.insert(pads, [place] * added, 0, axis=1).ravel(), call.input(2), mode=call.get("mode"))
    for _ in range(added):
        x = op.Squeeze(x, [place])
    return x


@decomposes("GlobalAveragePool", "GlobalMaxPool")
def reduce_spatial_axes(node: ir.Node, op: Builder) -> Replacement:
    """Reduce the spatial axes."""
    x, reduction = operand(node), "ReduceMax" if node.op_type == "GlobalMaxPool" else "ReduceMean"
    return op.several(1, reduction, x, list(range(2, facts.rank(x))))
