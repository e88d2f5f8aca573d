"""Forms of common operators that cautious teams keep out of their models, and identities that avoid them."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import END, Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import NEWEST_OPSET, attribute, attributes, opset_of
from onnxfit.graph.spelling import SOFTMAXES, read_call
from onnxfit.rules.common import axis_of, operand, optional, with_input
from onnxfit.rules.registry import Replacement, construct, cures, decomposes


@construct("conv-groups", "Conv", "ConvTranspose")
def conv_groups(node: ir.Node) -> str | None:
    """A convolution with several groups that is not depthwise."""
    groups, weights = attribute(node, "group"), operand(node, 1)
    if groups == 1:
        return None
    per_group = facts.dim(weights, 1) if node.op_type == "Conv" else facts.dim(weights, 0) // groups
    return f"group={groups}, with {per_group} channels in each" if per_group > 1 else None


@cures("conv-groups", "depthwise-conv-3d")
def convolve_each_group(node: ir.Node, op: Builder) -> Replacement:
    """Split the channels, convolve each group, and concatenate."""
    groups = attribute(node, "group")
    parts = [
        op.several(groups, "Split", value, [facts.dim(value, axis) // groups] * groups, axis=axis)
        for value, axis in zip(node.inputs, (1, 0, 0), strict=False)
        if value is not None
    ]
    return op.Concat(*(op.copy(node, inputs, group=None)[0] for inputs in zip(*parts, strict=True)), axis=1)


@construct("gemm-transposes", "Gemm")
def gemm_transposes(node: ir.Node) -> str | None:
    """A Gemm that transposes an operand."""
    return next((f"{flag}=1" for flag in ("transA", "transB") if attribute(node, flag)), None)


@cures("gemm-transposes")
def transpose_operands(node: ir.Node, op: Builder) -> Replacement:
    """Transpose the operands beforehand."""
    a, b = (
        op.transpose(operand(node, index), [1, 0] if attribute(node, flag) else [0, 1])
        for index, flag in enumerate(("transA", "transB"))
    )
    return op.copy(node, [a, b, optional(node, 2)], transA=None, transB=None)


@construct("resize-rounding-mode", "Resize", "Upsample")
def resize_rounding_mode(node: ir.Node, *, coordinates: list[str], rounding: list[str]) -> str | None:
    """A Resize whose coordinate mode or way of rounding is not among those allowed."""
    call = read_call(node)
    if (mode := call.get("coordinate_transformation_mode")) not in coordinates:
        return f"coordinate_transformation_mode={mode}"
    return None if call.get("nearest_mode") in rounding else f"nearest_mode={call.get('nearest_mode')}"


@cures("resize-rounding-mode")
def use_default_modes(node: ir.Node, op: Builder) -> Replacement:
    """Use the default modes, which provably sample the same pixels here."""
    call = read_call(node)
    mode, rounding = call.get("coordinate_transformation_mode"), call.get("nearest_mode")
    if call.get("mode") == "nearest":
        # By a whole number, these all repeat each pixel, as half_pixel with round_prefer_floor does.
        repeats = (
            rounding == "floor"
            if mode == "asymmetric"
            else mode.endswith("half_pixel") and "round" in rounding
        )
        before, after = facts.fixed_shape(call.data), facts.fixed_shape(node.outputs[0])
        scales = np.divide(after, before) if call.input(2) is None else facts.array(operand(call, 2))
        if not repeats or (scales % 1).any():
            raise Decline
        call.attributes.pop("coordinate_transformation_mode", None)
    elif "nearest_mode" not in call.attributes:
        raise Decline
    call.attributes.pop("nearest_mode", None)
    return op.emit(call)


@construct("pad-value", "Pad")
def pad_value(node: ir.Node) -> str | None:
    """A Pad that fills with a constant other than zero."""
    call = read_call(node)
    if call.get("mode") != "constant" or (value := call.input(2)) is None:
        return None
    return f"constant_value={facts.array(value).item():g}" if facts.array(value).any() else None


@cures("pad-value")
def pad_zeros_add_border(node: ir.Node, op: Builder) -> Replacement:
    """Pad with zeros, and add a constant that holds the value in the border."""
    call = read_call(node)
    x, pads = call.data, facts.array(operand(call, 1)).reshape(2, -1)
    if call.input(3) is not None or (pads < 0).any() or not facts.is_float(x):
        raise Decline
    inside = np.zeros([facts.dim(x, axis) if pads[:, axis].any() else 1 for axis in range(facts.rank(x))])
    border = np.pad(inside, pads.T, constant_values=facts.array(operand(call, 2)).item())
    return op.Add(op.Pad(x, operand(call, 1)), border)


@cures("pad-mode", "cpu-fallback", on=["Pad"])
def concatenate_borders(node: ir.Node, op: Builder) -> Replacement:
    """Slice the borders out of the tensor, and concatenate them to it."""
    call = read_call(node)
    x, mode, pads = call.data, call.get("mode"), facts.array(operand(call, 1)).reshape(2, -1)
    if call.input(3) is not None or (pads < 0).any() or mode == "constant":
        raise Decline
    for axis, (begin, end) in enumerate(pads.T.tolist()):
        if not begin and not end:
            continue
        if mode != "edge" and max(begin, end) >= facts.dim(x, axis):
            raise Decline
        if mode == "edge":
            before, after = [op.slice(x, axis, 0, 1)] * begin, [op.slice(x, axis, -1, END)] * end
        else:
            bounds = ((begin, 0, -1), (-2, -2 - end, -1)) if mode == "reflect" else ((-begin, END), (0, end))
            before, after = (
                [op.slice(x, axis, *bound)] * bool(size)
                for bound, size in zip(bounds, (begin, end), strict=True)
            )
        x = op.Concat(*before, x, *after, axis=axis)
    return x


@construct("softmax-negative-axis", *SOFTMAXES)
def softmax_negative_axis(node: ir.Node, *, last_opset: int = NEWEST_OPSET) -> str | None:
    """A Softmax whose axis counts from the end and is not the last."""
    if opset_of(node) > last_opset:
        return None
    return f"axis={attribute(node, 'axis')}" if attribute(node, "axis") < -1 else None


@cures("softmax-negative-axis")
def count_axis_from_the_front(node: ir.Node, op: Builder) -> Replacement:
    """Count the axis from the front."""
    return op.copy(node, axis=axis_of(node))


@construct("gather-axis", "Gather")
def gather_axis(node: ir.Node) -> str | None:
    """A Gather along another axis than the first."""
    return f"axis={attribute(node, 'axis')}" if attribute(node, "axis") else None


@cures("gather-axis")
def gather_along_first_axis(node: ir.Node, op: Builder) -> Replacement:
    """Move the axis to the front, gather, and move the result back."""
    x, indices, axis = operand(node), operand(node, 1), axis_of(node)
    picked = op.Gather(op.transpose(x, [axis, *range(axis), *range(axis + 1, facts.rank(x))]), indices)
    count = facts.rank(indices)
    return op.transpose(
        picked, [*range(count, count + axis), *range(count), *range(count + axis, facts.rank(picked))]
    )


@construct("slice-runtime-bounds", "Slice")
def slice_runtime_bounds(node: ir.Node) -> str | None:
    """A Slice whose bounds are computed at run time."""
    computed = [value for value in node.inputs[1:] if value is not None and not facts.is_static(value)]
    return f"'{computed[0].name}' is computed at run time" if computed else None


@construct("nms-box-cap", "NonMaxSuppression")
def nms_box_cap(node: ir.Node, *, limit: int) -> str | None:
    """A NonMaxSuppression that may return more boxes for a class than the target allows."""
    most = facts.ints(operand(node, 2))[0] if optional(node, 2) else 0
    return f"max_output_boxes_per_class={most}, and the limit is {limit}" if most > limit else None


@cures("nms-box-cap")
def cap_at_box_count(node: ir.Node, op: Builder, *, limit: int) -> Replacement:
    """Lower the limit to the number of boxes."""
    count = facts.shape(operand(node))[1]
    if not isinstance(count, int) or count > limit:
        raise Decline("it can be given more boxes than that, so a lower limit could lose some")
    return op.copy(node, with_input(node, 2, op.vector(count)))


@decomposes("ConstantOfShape")
def expand_scalar(node: ir.Node, op: Builder) -> Replacement:
    """Expand a scalar to the shape."""
    value = attributes(node).get("value")
    return op.Expand(
        op.constant(np.float32(0) if value is None else value.numpy().reshape(())), operand(node)
    )
