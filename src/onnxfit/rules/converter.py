"""Valid graphs on which a converter's own passes trip, as they expect what exporters usually write."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts, schemas
from onnxfit.graph.builder import END, Builder
from onnxfit.graph.facts import Decline, describe_shape, fact, is_static
from onnxfit.graph.schemas import attribute
from onnxfit.graph.spelling import read_call
from onnxfit.graph.windows import Axis, Window, flat_pads
from onnxfit.rules.common import axis_of, made_by, operand, optional
from onnxfit.rules.layout import pads_of_all_axes
from onnxfit.rules.registry import Replacement, construct, cures

INT64 = ir.DataType.INT64


@construct("omitted-attribute")
def omitted_attribute(node: ir.Node, *, attributes: Mapping[str, Sequence[str]]) -> str | None:
    """An attribute that is left to its default, where the target has none."""
    omitted = [name for name in attributes.get(node.op_type, ()) if name not in node.attributes]
    return f"{node.op_type} without {' or '.join(omitted)}" if omitted else None


@cures("omitted-attribute")
def write_defaults(node: ir.Node, op: Builder, *, attributes: Mapping[str, Sequence[str]]) -> Replacement:
    """Write the default out."""
    return op.copy(node, **{name: attribute(node, name) for name in attributes[node.op_type]})


@construct("unknown-attribute")
def unknown_attribute(node: ir.Node, *, attributes: Mapping[str, Sequence[str]]) -> str | None:
    """An attribute that the target rejects even at its default, as PyTorch writes `layout=0`."""
    written = [name for name in attributes.get(node.op_type, ()) if name in node.attributes]
    return f"{node.op_type} with {written[0]}={attribute(node, written[0])}" if written else None


@cures("unknown-attribute")
def omit_defaults(node: ir.Node, op: Builder, *, attributes: Mapping[str, Sequence[str]]) -> Replacement:
    """Leave the attribute out, as it has its default."""
    names, defaults = attributes[node.op_type], schemas.defaults(node.op_type, schemas.opset_of(node))
    if any(attribute(node, name) != defaults.get(name) for name in names):
        raise Decline
    return op.copy(node, **dict.fromkeys(names))


@construct("attribute-value")
def attribute_value(node: ir.Node, *, required: Mapping[str, Mapping[str, float]]) -> str | None:
    """An attribute of which the target has only one value."""
    for name, wanted in required.get(node.op_type, {}).items():
        if attribute(node, name) != wanted:
            return f"{node.op_type} with {name}={attribute(node, name):g}, where it must be {wanted:g}"
    return None


@cures("attribute-value", on=["ArgMax", "ArgMin"])
def drop_axis_then_unsqueeze(node: ir.Node, op: Builder) -> Replacement:
    """Drop the axis, and put it back with an Unsqueeze."""
    if not attribute(node, "keepdims"):
        raise Decline
    return op.Unsqueeze(op.copy(node, keepdims=0)[0], [axis_of(node)])


@construct("split-uneven", "Split")
def split_uneven(node: ir.Node) -> str | None:
    """A Split by `num_outputs` that leaves its last part shorter."""
    count = attribute(node, "num_outputs")
    if not count or (size := facts.dim(operand(node), axis_of(node))) % count == 0:
        return None
    return f"{size} elements in {count} parts"


@cures("split-uneven")
def list_part_sizes(node: ir.Node, op: Builder) -> Replacement:
    """List the size of each part."""
    sizes = [facts.dim(part, axis_of(node)) for part in node.outputs]
    return op.several(len(sizes), "Split", operand(node), sizes, axis=axis_of(node))


@construct("pad-negative", "Pad")
def pad_negative(node: ir.Node) -> str | None:
    """A Pad that cuts."""
    pads = facts.constant(read_call(node).input(1))
    return f"pads={pads.tolist()}" if pads is not None and (pads < 0).any() else None


@cures("pad-negative")
def slice_then_pad(node: ir.Node, op: Builder) -> Replacement:
    """Cut with a Slice, and pad what is left."""
    call = read_call(node)
    x, pads = call.data, facts.array(pads_of_all_axes(op, call)).reshape(2, -1)
    for axis, (begin, end) in enumerate(pads.T.tolist()):
        if facts.dim(x, axis) + min(begin, 0) + min(end, 0) < 1:
            raise Decline
        x = op.slice(x, axis, max(-begin, 0), min(end, 0) or END)
    grown = np.maximum(pads, 0).ravel()
    return op.Pad(x, grown, call.input(2), mode=call.get("mode")) if grown.any() else x


@construct("conv-transpose-same", "ConvTranspose")
def conv_transpose_same(node: ir.Node) -> str | None:
    """A ConvTranspose with `auto_pad=SAME_*`."""
    return f"auto_pad={attribute(node, 'auto_pad')}" if Window.of(node).axes[0].is_same else None


def _odd_part(number: int) -> int:
    return number // (number & -number)


@construct("stride-limit", "AveragePool", "Conv", "ConvTranspose", "MaxPool")
def stride_limit(node: ir.Node, *, limit: int) -> str | None:
    """A stride that stays above the limit however often it is halved."""
    strides = attribute(node, "strides", [])
    if node.op_type == "ConvTranspose":
        fits = all(stride <= 2 * (limit + 1) for stride in strides)
    else:
        fits = all(_odd_part(stride) <= limit for stride in strides)
    return None if fits else f"strides={strides}, and the limit is {limit} times a power of two"


@cures("stride-limit", on=["Conv"])
def fold_stride_into_channels(node: ir.Node, op: Builder, *, limit: int) -> Replacement:
    """Move each stride's elements into the channels, and convolve with a stride of 1."""
    x, weights, axes = operand(node), operand(node, 1), Window.of(node).axes
    folded = [axis for axis in axes if _odd_part(axis.stride) > limit]
    for axis in folded:
        if axis.dilation > 1:
            raise Decline
        taps = -(-axis.kernel // axis.stride)
        x = _by_phase(op, x, axis, axis.pads()[0], facts.dim(node.outputs[0], axis.index) + taps - 1)
        weights = _by_phase(op, weights, axis, 0, taps)
    return op.copy(
        node,
        [x, op.constant(facts.array(weights)), optional(node, 2)],
        kernel_shape=facts.fixed_shape(weights)[2:],
        strides=[1 if axis in folded else axis.stride for axis in axes],
        pads=flat_pads([(0, 0) if axis in folded else axis.pads() for axis in axes]),
        auto_pad=None,
    )


def _by_phase(op: Builder, value: ir.Value, axis: Axis, begin: int, steps: int) -> ir.Value:
    """Pads or cuts the axis to that many strides, and makes a channel of each place within a stride."""
    sizes = list(facts.fixed_shape(value))
    end = steps * axis.stride - begin - sizes[axis.index]
    value = op.slice(value, axis.index, 0, min(end, 0) or END)
    if begin or end > 0:
        pads = [(begin, max(end, 0)) if index == axis.index else (0, 0) for index in range(len(sizes))]
        value = op.Pad(value, flat_pads(pads))
    before, after = math.prod(sizes[2 : axis.index]), math.prod(sizes[axis.index + 1 :])
    blocks = op.reshape(value, sizes[0] * sizes[1], before * steps, axis.stride, after)
    sizes[1], sizes[axis.index] = sizes[1] * axis.stride, steps
    return op.reshape(op.transpose(blocks, [0, 2, 1, 3]), *sizes)


@construct("matmul-broadcasts-both", "MatMul")
def matmul_broadcasts_both(node: ir.Node) -> str | None:
    """A MatMul of two stacks, each of which is repeated along an axis of the other."""
    a, b, result = (facts.shape(value) for value in (operand(node), operand(node, 1), node.outputs[0]))
    if min(len(a), len(b)) < 3 or any((1,) * (len(result) - len(s)) + s[:-2] == result[:-2] for s in (a, b)):
        return None
    return f"{describe_shape(a)} times {describe_shape(b)}"


@cures("matmul-broadcasts-both")
def expand_stacks(node: ir.Node, op: Builder) -> Replacement:
    """Expand both operands to the whole stack."""
    stack = facts.fixed_shape(node.outputs[0])[:-2]
    return op.MatMul(
        *(op.Expand(value, [*stack, *facts.fixed_shape(value)[-2:]]) for value in node.inputs if value)
    )


@construct("einsum-not-a-product", "Einsum")
def einsum_not_a_product(node: ir.Node) -> str | None:
    """An Einsum that takes a diagonal, or that has no `->`."""
    equation = attribute(node, "equation")
    left, arrow, _ = equation.replace("...", "").replace(" ", "").partition("->")
    return None if arrow and all(len(set(term)) == len(term) for term in left.split(",")) else equation


@construct("softmax-of-one", "Softmax")
def softmax_of_one(node: ir.Node) -> str | None:
    """A Softmax over a single element."""
    shape, axis = facts.shape(operand(node)), axis_of(node)
    covered = shape[axis:] if schemas.opset_of(node) < 13 else shape[axis : axis + 1]
    return f"axis {axis} of {describe_shape(shape)}" if set(covered) == {1} else None


@cures("softmax-of-one")
def give_ones(node: ir.Node, op: Builder) -> Replacement:
    """Compute x - x + 1."""
    return op.Add(op.Sub(operand(node), operand(node)), 1)


@construct("integer-divisor", "Div", "Mod")
def integer_divisor(node: ir.Node) -> str | None:
    """An integer division by a computed tensor, on a converter that tries the model out on zeros."""
    divisor = operand(node, 1)
    if not facts.is_integer(divisor) or is_static(divisor) or _is_guarded(divisor):
        return None
    return f"'{divisor.name}' is computed at run time"


def _is_guarded(divisor: ir.Value) -> bool:
    total = made_by(divisor, "Add")
    cast = total and operand(total, 1).producer()
    while cast and cast.op_type == "Cast":
        cast = operand(cast).producer()
    return cast is not None and cast.op_type == "Equal"


@cures("integer-divisor")
def guard_divisor(node: ir.Node, op: Builder) -> Replacement:
    """Divide by 1 in place of 0, for which ONNX defines no result."""
    divisor = operand(node, 1)
    return op.copy(
        node, [operand(node), op.Add(divisor, op.cast(op.Equal(divisor, 0), facts.dtype(divisor)))]
    )


@construct("cast-to-int32", "Cast")
def cast_to_int32(node: ir.Node) -> str | None:
    """A Cast to int32 of anything but int64."""
    source = facts.dtype(operand(node))
    if fact(node.outputs[0]).dtype != ir.DataType.INT32 or (source.bitwidth >= 32 and source.is_integer()):
        return None
    return None if is_static(node.outputs[0]) else f"from {source.name.lower()}"


@cures("cast-to-int32")
def cast_through_int64(node: ir.Node, op: Builder) -> Replacement:
    """Cast to int64 first."""
    return op.copy(node, [op.cast(operand(node), INT64)])


@construct("int32-operand")
def int32_operand(node: ir.Node, *, operators: Sequence[str]) -> str | None:
    """An int32 tensor given to an operator that the target has for int64."""
    if node.op_type not in operators or is_static(node.outputs[0]):
        return None
    return f"{node.op_type} of int32" if fact(node.outputs[0]).dtype == ir.DataType.INT32 else None


@cures("int32-operand")
def compute_in_int64(node: ir.Node, op: Builder) -> Replacement:
    """Compute in int64."""
    int32 = ir.DataType.INT32
    inputs = [
        op.cast(value, INT64) if value and fact(value).dtype == int32 else value for value in node.inputs
    ]
    return op.cast(op.copy(node, inputs)[0], int32)
