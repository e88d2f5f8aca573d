"""From one opset to another: respelling, and what older opsets lack."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnxfit.graph import facts, schemas
from onnxfit.graph.builder import END, Builder
from onnxfit.graph.facts import Decline, fact
from onnxfit.graph.schemas import REDUCTIONS, attribute, opset_of
from onnxfit.graph.spelling import read_call, spell
from onnxfit.rules.common import axis_of, from_the_front, operand, optional, with_input
from onnxfit.rules.registry import Replacement, construct, cures, decomposes

MISMATCH = "opset-mismatch"
_OPTIONAL_OUTPUTS = ("Dropout", "LayerNormalization", "MaxPool")
_BROADCASTING = ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")


@construct(MISMATCH)
def opset_mismatch(node: ir.Node, *, opset: int) -> str | None:
    """A node that is spelled for another opset than the one that the file claims."""
    if schemas.holds_at(node, opset):
        return None
    return f"{node.op_type} as opset {opset_of(node)} has it, in a file of opset {opset}"


@construct("broadcast-along-axis", *_BROADCASTING)
def broadcast_along_axis(node: ir.Node) -> str | None:
    """Arithmetic below opset 7 that lines its second operand up with an axis other than the last ones."""
    return f"axis={attribute(node, 'axis')}" if "axis" in node.attributes and _axes_to_append(node) else None


def _axes_to_append(node: ir.Node) -> list[int]:
    if "axis" not in node.attributes or facts.rank(operand(node, 1)) == 0:
        return []
    return list(range(facts.rank(operand(node, 1)), facts.rank(operand(node)) - axis_of(node)))


@cures("broadcast-along-axis", MISMATCH, on=_BROADCASTING)
def broadcast_from_the_end(node: ir.Node, op: Builder) -> Replacement:
    """Give the second operand trailing axes, as broadcasting now lines shapes up at their ends."""
    if opset_of(node) >= 7:
        raise Decline
    second, axes = operand(node, 1), _axes_to_append(node)
    return op.several(1, node.op_type, operand(node), op.Unsqueeze(second, axes) if axes else second)


@cures(MISMATCH)
def respell(node: ir.Node, op: Builder) -> Replacement:
    """Write it as the file's opset does."""
    if schemas.subgraphs(node):
        return _restamp(node, op)
    call = read_call(node)
    if node.op_type in _OPTIONAL_OUTPUTS and not any(map(facts.is_used, node.outputs[1:])):
        call.outputs = 1
    if node.op_type == "Dropout" and call.outputs > 1:
        raise Decline  # below opset 12, what the mask holds outside training is left open
    if op.opset < 11 <= opset_of(node):
        call.inputs = _without_negative_indices(node, op) or call.inputs
    spell(call, op.opset)  # declines with the reason, where `emit` would keep a newer version
    return op.emit(call, fold=False)


def _restamp(node: ir.Node, op: Builder) -> Replacement:
    """Control flow has kept its form since opset 9; only the types that it can carry have grown."""
    carried = [fact(value) for value in (*node.inputs, *node.outputs) if value is not None]
    schema = schemas.schema(node.op_type, op.opset)
    if schema is None or opset_of(node) < 9 or len(node.inputs) < schema.min_input:
        raise Decline(f"opset {op.opset} has no such {node.op_type}")
    if op.opset < 16 and any(known.container is not None for known in carried):
        raise Decline(f"{node.op_type} carries only tensors in opset {op.opset}")
    results = op.copy(node)
    op.nodes[-1].version = op.opset
    return results


def _without_negative_indices(node: ir.Node, op: Builder) -> list[ir.Value | None] | None:
    """Indices may count from the end only from opset 11."""
    if node.op_type not in ("Gather", "OneHot", "ScatterElements"):
        return None
    position = 0 if node.op_type == "OneHot" else 1
    indices = operand(node, position)
    known, source = facts.constant(indices), indices.producer()
    if (known is not None and (known >= 0).all()) or (
        source and source.op_type in ("ArgMax", "ArgMin", "TopK")
    ):
        return None
    count = operand(node, 1) if position == 0 else op.size(operand(node), axis_of(node))
    return with_input(
        node, position, from_the_front(op, indices, op.cast(op.reshape(count), ir.DataType.INT64))
    )


@cures(MISMATCH, on=["Gemm"])
def add_zero_term(node: ir.Node, op: Builder) -> Replacement:
    """Give it the bias of zeros that older opsets insist on."""
    if optional(node, 2) is not None:
        raise Decline
    columns = op.size(operand(node, 1), 0 if attribute(node, "transB") else 1)
    return op.copy(node, with_input(node, 2, op.filled(operand(node), 0, columns)))


@cures(MISMATCH, on=["Shape"])
def slice_whole_shape(node: ir.Node, op: Builder) -> Replacement:
    """Slice the whole shape."""
    return op.slice(op.Shape(operand(node)), 0, attribute(node, "start"), attribute(node, "end", END))


@cures(MISMATCH, on=["CastLike"])
@decomposes("CastLike")
def cast_to_known_type(node: ir.Node, op: Builder) -> Replacement:
    """Cast to the type that the other tensor has."""
    return op.cast(operand(node), facts.dtype(operand(node, 1)))


@cures(MISMATCH, on=["Reshape"])
def reshape_keeping_zeros(node: ir.Node, op: Builder) -> Replacement:
    """Reshape so that a size of 0 stays 0, although older opsets copy the input's size there."""
    x, wanted = operand(node), operand(node, 1)
    # A tensor with elements has no size of 0. The model's inputs seldom lack them, and never a batch.
    if all(size != 0 and not str(size).startswith("?") for size in facts.shape(x)):
        if facts.size_of(facts.shape(x)[1:]) is None:
            op.caveats.append("exact while no free size of an input is 0, as that of an empty cache is")
        return op.Reshape(x, wanted)
    # From [1, ..., 1, n] or, if there are no elements, [0, ..., 0]: any size that is copied is then right.
    count = facts.dim(wanted, 0)
    source = op.Squeeze(op.Flatten(x, axis=0), [0])
    if count > 1:
        repeats = op.Expand(op.cast(op.Greater(op.Size(x), 0), ir.DataType.INT64), [count - 1])
        source = op.Tile(op.Unsqueeze(source, list(range(count - 1))), op.vector(repeats, 1))
    return op.Reshape(source, wanted)


@cures(MISMATCH, on=["ArgMax", "ArgMin"])
@cures("arg-max-last-index")
def search_backwards(node: ir.Node, op: Builder) -> Replacement:
    """Find the last extreme as the first one of the reversed axis."""
    if not attribute(node, "select_last_index"):
        raise Decline
    x, axis = operand(node), axis_of(node)
    first = op.copy(node, [op.slice(x, axis, -1, -END, -1)], select_last_index=None)[0]
    return op.Sub(op.Sub(op.reshape(op.size(x, axis)), 1), first)


@cures(MISMATCH, on=["Equal"])
def neither_less_nor_greater(node: ir.Node, op: Builder) -> Replacement:
    """Take floats as equal when neither is less, and neither is NaN."""
    a, b = operand(node), operand(node, 1)
    if not facts.is_float(a):
        raise Decline
    return op.Not(op.Or(op.Or(op.Less(a, b), op.Greater(a, b)), op.Or(op.IsNaN(a), op.IsNaN(b))))


@cures(MISMATCH, on=["Max", "Min"])
def select_extreme(node: ir.Node, op: Builder) -> Replacement:
    """Select the larger or the smaller integer with Where."""
    result = operand(node)
    if facts.is_float(result) or facts.dtype(result).bitwidth < 32:
        raise Decline
    for index in range(1, len(node.inputs)):
        other = operand(node, index)
        result = op.Where(
            op.Greater(result, other), *((result, other) if node.op_type == "Max" else (other, result))
        )
    return result


@cures(MISMATCH, on=["Pow"])
def match_exponent_type(node: ir.Node, op: Builder) -> Replacement:
    """Give the base and the exponent one float type."""
    x, exponent = operand(node), operand(node, 1)
    working = facts.dtype(x) if facts.is_float(x) else ir.DataType.DOUBLE
    return op.cast(op.Pow(op.cast(x, working), op.cast(exponent, working)), facts.dtype(x))


@cures(MISMATCH, "split-empty-part", "twins-with-several-outputs", on=["Split"])
@cures("empty-tensor", "split-part-is-read", "split-without-attribute", on=["Split"])
def slice_each_part(node: ir.Node, op: Builder) -> Replacement:
    """Slice each part out."""
    call, axis = read_call(node), axis_of(node)
    lengths = call.input(1)
    if lengths is None:
        lengths = op.Expand(
            op.Div(op.Add(op.size(call.data, axis), call.outputs - 1), call.outputs), [call.outputs]
        )
    start, parts = op.vector(0), []
    for index in range(call.outputs):
        end = op.Add(start, op.Gather(lengths, [index]))
        parts.append(op.slice(call.data, axis, start, end))
        start = end
    return parts


@cures(MISMATCH, on=["IsInf"])
@decomposes("IsInf")
def compare_with_largest(node: ir.Node, op: Builder) -> Replacement:
    """Compare with the largest finite number."""
    x = operand(node)
    largest = float(facts.dtype(x).max)
    above = op.Greater(x, largest if attribute(node, "detect_positive") else math.inf)
    return op.Or(above, op.Less(x, -largest if attribute(node, "detect_negative") else -math.inf))


_WIDENED = (
    *(
        "Abs",
        "Add",
        "ArgMax",
        "ArgMin",
        "Clip",
        "Div",
        "Equal",
        "Greater",
        "Less",
        "Max",
        "MaxPool",
        "Min",
        "Mul",
    ),
    *("Neg", "Relu", "Sub", "TopK", *REDUCTIONS),
)


@cures(MISMATCH, on=_WIDENED)
def compute_in_wider_type(node: ir.Node, op: Builder) -> Replacement:
    """Compute in a wider type that the opset allows, and cast back."""
    narrow = facts.dtype(operand(node))
    if narrow.bitwidth >= 32 or narrow == ir.DataType.FLOAT16:
        raise Decline
    wide = (
        ir.DataType.INT32
        if node.op_type in ("Add", "Div", "Equal", "Mul", "Sub") and narrow.is_integer()
        else ir.DataType.FLOAT
    )
    inputs = [
        op.cast(value, wide) if value and fact(value).dtype == narrow else value for value in node.inputs
    ]
    return [
        op.cast(new, facts.dtype(old)) for new, old in zip(op.copy(node, inputs), node.outputs, strict=True)
    ]


@cures("batch-norm-by-position", "run-time-operand", MISMATCH, on=["BatchNormalization"])
def normalize_by_position(node: ir.Node, op: Builder) -> Replacement:
    """Apply the stored statistics with basic operators."""
    x = operand(node)
    if attribute(node, "training_mode") or len(node.outputs) > 1:
        raise Decline
    given = (op.cast(operand(node, index), facts.dtype(x)) for index in range(1, 5))
    scale, bias, mean, variance = (op.along(v, 1, facts.rank(x)) if facts.rank(v) == 1 else v for v in given)
    factor = op.Div(scale, op.Sqrt(op.Add(variance, attribute(node, "epsilon"))))
    return op.Add(op.Mul(op.Sub(x, mean), factor), bias)
