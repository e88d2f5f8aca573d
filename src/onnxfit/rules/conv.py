"""Conv and ConvTranspose."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import END, Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.graph.windows import Axis, Window, flat_pads
from onnxfit.rules.common import operand, optional, with_input
from onnxfit.rules.registry import Replacement, construct, cures, decomposes


@construct("same-padding-skips", "Conv", "ConvTranspose", "AveragePool", "MaxPool")
def same_padding_skips(node: ir.Node) -> str | None:
    """`auto_pad=SAME_*` with a stride larger than the kernel, for which the padding would be negative."""
    if not attribute(node, "auto_pad", "").startswith("SAME"):
        return None
    for axis in Window.of(node).axes:
        if axis.stride > axis.span and (node.op_type == "ConvTranspose" or axis.same_padding() < 0):
            return f"{axis.auto_pad} with stride {axis.stride} and kernel {axis.kernel}"
    return None


@construct("auto-pad-dilation", "Conv")
def auto_pad_dilation(node: ir.Node) -> str | None:
    """A Conv that has both `auto_pad` and gaps in its kernel."""
    auto_pad, dilations = attribute(node, "auto_pad"), attribute(node, "dilations", [])
    return (
        f"auto_pad={auto_pad}, dilations={dilations}"
        if auto_pad != "NOTSET" and set(dilations) - {1}
        else None
    )


@construct("conv-transpose-group", "ConvTranspose")
def conv_transpose_group(node: ir.Node) -> str | None:
    """A ConvTranspose with several groups."""
    return f"group={attribute(node, 'group')}" if attribute(node, "group") > 1 else None


@construct("conv-transpose-dilation", "ConvTranspose")
def conv_transpose_dilation(node: ir.Node) -> str | None:
    """A ConvTranspose whose kernel has gaps."""
    dilations = attribute(node, "dilations", [])
    return f"dilations={dilations}" if set(dilations) - {1} else None


@construct("conv-transpose-output-shape", "ConvTranspose")
def conv_transpose_output_shape(node: ir.Node) -> str | None:
    """A ConvTranspose whose padding follows from `output_shape`."""
    wanted = attribute(node, "output_shape")
    if not wanted or all(
        _crop(node, axis) == axis.written_pads and not axis.is_same for axis in Window.of(node).axes
    ):
        return None
    return f"output_shape={wanted}"


@construct("conv-transpose-auto-pad-size", "ConvTranspose")
def conv_transpose_auto_pad_size(node: ir.Node) -> str | None:
    """A ConvTranspose with `auto_pad` whose result, which is read, is not its input times the stride."""
    auto_pad = attribute(node, "auto_pad")
    if auto_pad == "NOTSET" or not node.outputs[0].uses():
        return None
    for axis in Window.of(node).axes:
        if axis.span + _output_padding(node, axis) - sum(_crop(node, axis)) != axis.stride:
            return f"auto_pad={auto_pad} with stride {axis.stride} and kernel {axis.kernel}"
    return None


@construct("conv-transpose-3d-no-bias", "ConvTranspose")
def conv_transpose_3d_no_bias(node: ir.Node) -> str | None:
    """A 3-D ConvTranspose without a bias."""
    return "3-D, with no bias" if facts.rank(operand(node, 1)) == 5 and optional(node, 2) is None else None


@construct("conv-transpose-depth-padding", "ConvTranspose")
def conv_transpose_depth_padding(node: ir.Node) -> str | None:
    """A 3-D ConvTranspose that cuts padding from its depth axis, when depth and width differ."""
    if facts.rank(operand(node, 1)) != 5:
        return None
    depth, _, width = Window.of(node).axes
    if depth.size == width.size:
        return None
    begin, end = _crop(node, depth)
    if begin == 0 and end <= _output_padding(node, depth):
        return None
    return f"padded in depth, on {facts.describe_shape(facts.shape(operand(node)))}"


def _output_padding(node: ir.Node, axis: Axis) -> int:
    return attribute(node, "output_padding", [0] * axis.index)[axis.index - 2]


def _crop(node: ir.Node, axis: Axis) -> tuple[int, int]:
    """What a ConvTranspose cuts from each end of its full result. Negative where it adds zeros."""
    overhang = axis.span + _output_padding(node, axis) - axis.stride
    if wanted := attribute(node, "output_shape"):
        size = wanted[axis.index - facts.rank(operand(node, 1))]
        total = facts.dim(operand(node), axis.index) * axis.stride + overhang - size
    elif axis.is_same:
        total = max(overhang, 0)
    else:
        return axis.pads()
    if total < 0:
        return 0, total
    return (
        (total // 2, total - total // 2)
        if axis.auto_pad == "SAME_UPPER"
        else (total - total // 2, total // 2)
    )


@cures("auto-pad-dilation", "batch-norm-before-conv", "same-padding-skips")
@cures("conv-transpose-auto-pad-size", "conv-transpose-output-shape")
@cures("same-padding-by-width", "conv-transpose-same")
def explicit_pads(node: ir.Node, op: Builder) -> Replacement:
    """Write the padding out as numbers."""
    axes = Window.of(node).axes
    pads = [_crop(node, axis) if node.op_type == "ConvTranspose" else axis.pads() for axis in axes]
    if min(flat_pads(pads)) < 0:
        raise Decline
    if node.op_type == "Conv" and any(a.is_same and a.split(a.same_padding() + 1)[0] < 0 for a in axes):
        # ONNX Runtime then skips the first elements, where TensorFlow starts at the first.
        raise Decline("runtimes disagree on where its windows start; export it with explicit pads")
    return op.copy(node, pads=flat_pads(pads), auto_pad=None, output_shape=None)


@cures("conv-transpose-3d-no-bias")
def add_zero_bias(node: ir.Node, op: Builder) -> Replacement:
    """Give it a bias of zeros."""
    channels = facts.dim(operand(node, 1), 1) * attribute(node, "group")
    return op.copy(node, with_input(node, 2, op.constant(np.zeros(channels), operand(node))))


@decomposes("ConvTranspose")
def convolve_spread_input(node: ir.Node, op: Builder) -> Replacement:
    """Put zeros between the input's elements, and apply a Conv with the mirrored kernel."""
    x, weights, groups = operand(node), operand(node, 1), attribute(node, "group")
    axes, pads = Window.of(node).axes, []
    for axis in axes:
        x = _spread(op, x, axis)
        begin, end = _crop(node, axis)
        # Spreading has already left stride - 1 zeros after the last element.
        begin, end = axis.span - 1 - begin, axis.span - axis.stride - end + _output_padding(node, axis)
        x = op.slice(x, axis.index, max(-begin, 0), min(end, 0) or END)
        pads.append((max(begin, 0), max(end, 0)))
    inputs, outputs, *kernel = facts.fixed_shape(weights)
    by_group = op.reshape(weights, groups, inputs // groups, outputs, -1)
    mirrored = op.Gather(by_group, np.arange(np.prod(kernel))[::-1], axis=3)
    weights = op.reshape(op.transpose(mirrored, [0, 2, 1, 3]), groups * outputs, inputs // groups, *kernel)
    return op.Conv(
        x,
        weights,
        optional(node, 2),
        group=groups,
        kernel_shape=kernel,
        dilations=[axis.dilation for axis in axes],
        pads=flat_pads(pads),
    )


def _spread(op: Builder, x: ir.Value, axis: Axis) -> ir.Value:
    if axis.stride == 1:
        return x
    sizes = op.sizes(x)
    sizes[axis.index] = op.Mul(sizes[axis.index], axis.stride)
    pads = [(0, axis.stride - 1 if index == axis.index + 1 else 0) for index in range(len(sizes) + 1)]
    return op.reshape(op.Pad(op.Unsqueeze(x, [axis.index + 1]), flat_pads(pads)), *sizes)
