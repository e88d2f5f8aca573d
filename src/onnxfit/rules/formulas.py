"""Rare operators as formulas in common ones."""

from __future__ import annotations

import functools

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import END, Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.graph.spelling import read_call
from onnxfit.rules.common import operand
from onnxfit.rules.registry import Replacement, cures

LACKING = "unsupported-operator"
FLOAT, INT64 = ir.DataType.FLOAT, ir.DataType.INT64


def _operands(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value]


@cures(LACKING, on=["Min"])
def negate_maximum(node: ir.Node, op: Builder) -> Replacement:
    """Compute -Max(-a, -b)."""
    if not facts.is_float(operand(node)):  # the lowest integer has no negative
        return functools.reduce(lambda a, b: op.Where(op.Less(b, a), b, a), _operands(node))
    return op.Neg(functools.reduce(op.Max, map(op.Neg, _operands(node))))


@cures(LACKING, on=["Mean", "Sum"])
def add_operands(node: ir.Node, op: Builder) -> Replacement:
    """Add the operands one by one."""
    total, count = op.total(_operands(node)), len(node.inputs)
    return op.Div(total, count) if node.op_type == "Mean" and count > 1 else total


@cures(LACKING, on=["Neg"])
def multiply_by_minus_one(node: ir.Node, op: Builder) -> Replacement:
    """Multiply by -1."""
    return op.Mul(operand(node), -1)


@cures(LACKING, on=["Or", "Xor"])
def negate_logic(node: ir.Node, op: Builder) -> Replacement:
    """Write it with Not, And and Equal."""
    a, b = _operands(node)
    return op.Not(op.Equal(a, b) if node.op_type == "Xor" else op.And(op.Not(a), op.Not(b)))


@cures(LACKING, on=["Ceil"])
def floor_of_negative(node: ir.Node, op: Builder) -> Replacement:
    """Compute -Floor(-x)."""
    return op.Neg(op.Floor(op.Neg(operand(node))))


@cures(LACKING, on=["Sign"])
@cures("integer-input", on=["Abs"])
def compare_both_ways(node: ir.Node, op: Builder) -> Replacement:
    """Find the sign by comparing with zero."""
    x = operand(node)
    above, below = (op.cast(test(x, 0), FLOAT) for test in (op.Greater, op.Less))
    sign = op.cast(op.Sub(above, below), facts.dtype(x))
    return sign if node.op_type == "Sign" else op.Mul(x, sign)


@cures(LACKING, on=["Celu", "Selu"])
def scale_elu(node: ir.Node, op: Builder) -> Replacement:
    """Scale an Elu."""
    x, alpha = operand(node), attribute(node, "alpha")
    if node.op_type == "Selu":
        return op.Mul(op.Elu(x, alpha=alpha), attribute(node, "gamma"))
    if alpha <= 0:
        raise Decline
    return op.Elu(x) if alpha == 1 else op.Mul(op.Elu(op.Div(x, alpha)), alpha)


@cures(LACKING, on=["Cosh", "Sinh", "Tan"])
def combine_waves(node: ir.Node, op: Builder) -> Replacement:
    """Write it with Exp, or with Sin and Cos."""
    x = operand(node)
    if node.op_type == "Tan":
        return op.Div(op.Sin(x), op.Cos(x))
    cosh = op.Mul(op.Add(op.Exp(x), op.Exp(op.Neg(x))), 0.5)
    return cosh if node.op_type == "Cosh" else op.Mul(op.Tanh(x), cosh)  # a difference would cancel near 0


@cures(LACKING, on=["Acosh", "Asinh", "Atanh"])
def take_logarithm(node: ir.Node, op: Builder) -> Replacement:
    """Write it as a logarithm."""
    x = operand(node)
    if node.op_type == "Atanh":
        return op.Mul(op.Log(op.Div(op.Add(x, 1), op.Add(op.Neg(x), 1))), 0.5)
    if node.op_type == "Acosh":  # two roots, as a square could overflow
        return op.Log(op.Add(x, op.Mul(op.Sqrt(op.Add(x, 1)), op.Sqrt(op.Sub(x, 1)))))
    magnitude = op.Log(op.Add(op.Abs(x), op.Sqrt(op.Add(op.Mul(x, x), 1))))
    return op.Where(op.Less(x, 0), op.Neg(magnitude), magnitude)


@cures(LACKING, on=["ReduceProd"])
def multiply_halves(node: ir.Node, op: Builder) -> Replacement:
    """Multiply one half of each axis by the other, until one element is left."""
    call = read_call(node)
    x, listed = call.data, facts.ints(operand(call, 1)) if call.input(1) else []
    if 0 in facts.fixed_shape(x):
        raise Decline
    for axis in listed or ([] if call.get("noop_with_empty_axes") else range(facts.rank(x))):
        while half := facts.dim(x, axis) // 2:
            product = op.Mul(op.slice(x, axis, 0, half), op.slice(x, axis, half, 2 * half))
            odd = facts.dim(x, axis) % 2
            x = op.Concat(product, op.slice(x, axis, -1, END), axis=axis) if odd else product
    return op.reshape(x, *facts.fixed_shape(node.outputs[0]))


@cures("listed-operator", on=["IsInf"])
def equals_its_half(node: ir.Node, op: Builder) -> Replacement:
    """Find the numbers other than zero that halving leaves as they are."""
    x = operand(node)
    sides = {(1, 0): x, (0, 1): op.Neg(x), (1, 1): op.Abs(x)}
    if (
        signed := sides.get((attribute(node, "detect_positive"), attribute(node, "detect_negative")))
    ) is None:
        raise Decline
    return op.And(op.Equal(x, op.Mul(x, 0.5)), op.Greater(signed, 1))
