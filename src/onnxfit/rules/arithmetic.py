"""Reductions, matrix products, and the last resort for integers."""

from __future__ import annotations

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import REDUCTIONS, attribute
from onnxfit.graph.spelling import read_call
from onnxfit.rules.casts import through_float
from onnxfit.rules.common import extremes, operand, optional
from onnxfit.rules.registry import Replacement, construct, cures, decomposes

# What a reduction over no axes still does to each element.
_ELEMENTWISE = {"ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceLogSum": "Log", "ReduceSumSquare": "Mul"}


def _has_no_axes(node: ir.Node) -> bool:
    axes = read_call(node).input(1)
    return axes is None or facts.fact(axes).shape == (0,)


@construct("reduce-no-axes", *REDUCTIONS)
def reduce_no_axes(node: ir.Node, *, idle_too: bool = False) -> str | None:
    """A reduction over no axes that still squares, or takes absolute values or logarithms."""
    if node.op_type not in _ELEMENTWISE and not idle_too:
        return None
    skips = attribute(node, "noop_with_empty_axes") and _has_no_axes(node)
    return f"{node.op_type} with noop_with_empty_axes=1 and no axes" if skips else None


@cures("reduce-no-axes", "opset-mismatch", on=REDUCTIONS)
@cures("reduce-axes")
def apply_to_elements(node: ir.Node, op: Builder) -> Replacement:
    """Apply to each element what remains of the reduction."""
    if not attribute(node, "noop_with_empty_axes") or not _has_no_axes(node):
        raise Decline
    x, op_type = operand(node), _ELEMENTWISE.get(node.op_type)
    return x if op_type is None else op.Mul(x, x) if op_type == "Mul" else op.several(1, op_type, x)


@cures("integer-input", on=["ReduceMean"])
def sum_and_divide(node: ir.Node, op: Builder) -> Replacement:
    """Sum the integers, and divide by their number."""
    call = read_call(node)
    call.op_type = "ReduceSum"
    total = op.emit(call)[0]
    return op.Div(total, op.cast(op.Div(op.Size(call.data), op.Size(total)), facts.dtype(total)))


@construct("gemm-scaling", "Gemm")
def gemm_scaling(node: ir.Node) -> str | None:
    """A Gemm that scales its product or its bias."""
    alpha, beta = attribute(node, "alpha"), attribute(node, "beta") if optional(node, 2) else 1
    return None if alpha == beta == 1 else f"alpha={alpha:g}, beta={beta:g}"


def _scaled(op: Builder, value: ir.Value, factor: float) -> ir.Value:
    return value if factor == 1 else op.Mul(value, factor)


@cures("gemm-scaling")
def scale_operands(node: ir.Node, op: Builder) -> Replacement:
    """Multiply its weights by alpha and its bias by beta."""
    bias = optional(node, 2)
    weights = _scaled(op, operand(node, 1), attribute(node, "alpha"))
    inputs = [operand(node), weights, bias and _scaled(op, bias, attribute(node, "beta"))]
    return op.copy(node, inputs, alpha=None, beta=None)


@cures("integer-input", on=["Gemm"])
@decomposes("Gemm")
def multiply_then_add(node: ir.Node, op: Builder) -> Replacement:
    """Write it as MatMul and Add."""
    a, b = (
        op.transpose(operand(node, index), [1, 0]) if attribute(node, flag) else operand(node, index)
        for index, flag in enumerate(("transA", "transB"))
    )
    product, bias = _scaled(op, op.MatMul(a, b), attribute(node, "alpha", 1)), optional(node, 2)
    return product if bias is None else op.Add(product, _scaled(op, bias, attribute(node, "beta", 1)))


@cures("integer-input", on=["MatMul"])
def multiply_and_sum(node: ir.Node, op: Builder) -> Replacement:
    """Multiply element by element, and sum."""
    a, b = operand(node), operand(node, 1)
    if facts.rank(b) == 1:
        return op.ReduceSum(op.Mul(a, b), [-1], keepdims=0)
    if facts.rank(a) > 1:
        b = op.Unsqueeze(b, [-3])
    return op.ReduceSum(op.Mul(op.Unsqueeze(a, [-1]), b), [-2], keepdims=0)


@cures("integer-to-float-power")
@cures("opset-mismatch", on=["ReduceLogSum", "ReduceLogSumExp", "TopK"])
@cures(
    "integer-input",
    on=["Erf", "MaxPool", "Pow", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "Shrink", "TopK"],
)
def compute_in_float(node: ir.Node, op: Builder) -> Replacement:
    """Cast to float32, compute, and cast back."""
    if facts.is_float(operand(node)) and node.op_type != "Pow":
        raise Decline
    return through_float(op, node)


@decomposes("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
def reduce_by_summing(node: ir.Node, op: Builder) -> Replacement:
    """Write it around a ReduceSum."""
    call, dtype = read_call(node), facts.dtype(operand(node))
    if attribute(node, "noop_with_empty_axes") and _has_no_axes(node):
        return apply_to_elements(node, op)
    is_whole = node.op_type in ("ReduceL1", "ReduceSumSquare")
    x = call.data if dtype.is_floating_point() or is_whole else op.cast(call.data, ir.DataType.FLOAT)

    def reduce(op_type: str, terms: ir.Value, keepdims: int = call.get("keepdims")) -> ir.Value:
        return op.several(1, op_type, terms, call.input(1), keepdims=keepdims)[0]

    if node.op_type == "ReduceLogSumExp":
        # Less the largest term, no exponential overflows; a largest term that is infinite must not be taken.
        peak = op.Clip(reduce("ReduceMax", x, 1), *extremes(x))
        result = op.Add(op.Log(reduce("ReduceSum", op.Exp(op.Sub(x, peak)))), reduce("ReduceMax", peak))
    elif node.op_type == "ReduceLogSum":
        result = op.Log(reduce("ReduceSum", x))
    else:
        result = reduce("ReduceSum", op.Abs(x) if node.op_type == "ReduceL1" else op.Mul(x, x))
    return op.cast(op.Sqrt(result) if node.op_type == "ReduceL2" else result, dtype)
