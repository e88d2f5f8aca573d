"""Number operators from simpler ones: rounding, remainders, ranges, running sums, bits, determinants."""

from __future__ import annotations

import itertools

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.rules.casts import wrapped
from onnxfit.rules.common import operand, optional
from onnxfit.rules.registry import Replacement, decomposes

FLOAT, INT32, INT64 = ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64
_LARGEST_DETERMINANT = 5  # rows; the formula has a term for each permutation


@decomposes("Round")
def round_with_floor(node: ir.Node, op: Builder) -> Replacement:
    """Round with Floor, sending halves to the even neighbour."""
    x = operand(node)
    below = op.Floor(x)
    fraction = op.Sub(x, below)
    odd = op.Greater(below, op.Mul(op.Floor(op.Mul(below, 0.5)), 2))
    up = op.Or(op.Greater(fraction, 0.5), op.And(odd, op.Not(op.Less(fraction, 0.5))))
    return op.Add(below, op.cast(up, facts.dtype(x)))


@decomposes("Mod")
def subtract_multiple(node: ir.Node, op: Builder) -> Replacement:
    """Subtract the whole multiples of the divisor."""
    dtype = facts.dtype(operand(node))
    # Wide enough to hold the product of a quotient and a divisor exactly.
    working = ir.DataType.DOUBLE if dtype.is_floating_point() else dtype if dtype.bitwidth >= 32 else INT32
    a, b = op.cast(operand(node), working), op.cast(operand(node, 1), working)
    quotient = op.Div(a, b)
    if dtype.is_floating_point():
        op.caveats.append("exact while the quotient stays below 500,000,000")
        quotient = op.cast(op.cast(quotient, INT64), working)
    rest = op.Sub(a, op.Mul(quotient, b))
    if not attribute(node, "fmod") and dtype.is_signed():  # the sign then follows the divisor
        opposed = op.Or(
            op.And(op.Less(rest, 0), op.Greater(b, 0)), op.And(op.Greater(rest, 0), op.Less(b, 0))
        )
        rest = op.Where(opposed, op.Add(rest, b), rest)
    return op.cast(rest, dtype)


@decomposes("Range")
def count_with_non_zero(node: ir.Node, op: Builder) -> Replacement:
    """Count with the indices that NonZero gives for a vector of ones."""
    start, limit, step = (operand(node, index) for index in range(3))
    if facts.is_float(start):
        count = op.cast(op.Ceil(op.Div(op.Sub(limit, start), step)), INT64)
    else:  # rounds away from zero
        count = op.cast(op.Div(op.Add(op.Sub(limit, start), op.Sub(step, op.Sign(step))), step), INT64)
    ones = op.Expand(np.float32(1), op.reshape(op.Max(count, 0), 1))
    return op.Add(op.Mul(op.cast(op.Squeeze(op.NonZero(ones), [0]), facts.dtype(start)), step), start)


@decomposes("CumSum", "CumProd")
def accumulate_by_doubling(node: ir.Node, op: Builder) -> Replacement:
    """Combine the tensor with copies of itself that are shifted by 1, 2, 4 and so on."""
    x = operand(node)
    axis = facts.ints(operand(node, 1))[0] % facts.rank(x)
    length, summing = facts.dim(x, axis), node.op_type == "CumSum"

    def shifted(value: ir.Value, distance: int) -> ir.Value:
        sizes = op.sizes(value)
        filler = op.filled(x, 0 if summing else 1, op.vector(*sizes[:axis], distance, *sizes[axis + 1 :]))
        if attribute(node, "reverse"):
            return op.Concat(op.slice(value, axis, distance, length), filler, axis=axis)
        return op.Concat(filler, op.slice(value, axis, 0, length - distance), axis=axis)

    result = shifted(x, 1) if attribute(node, "exclusive") and length else x
    for level in range(max(length - 1, 0).bit_length()):
        result = (op.Add if summing else op.Mul)(result, shifted(result, 2**level))
    return result


@decomposes("Trilu")
def mask_triangle(node: ir.Node, op: Builder) -> Replacement:
    """Select the triangle with Where."""
    x = operand(node)
    rows, columns = (op.positions(op.size(x, axis)) for axis in (-2, -1))
    diagonal = op.Unsqueeze(rows, [1])
    if (offset := optional(node, 1)) is not None:
        diagonal = op.Add(diagonal, op.reshape(offset))
    outside = (op.Less if attribute(node, "upper") else op.Greater)(columns, diagonal)
    return op.And(op.Not(outside), x) if facts.dtype(x) == ir.DataType.BOOL else op.Where(outside, 0, x)


@decomposes("Det")
def sum_over_permutations(node: ir.Node, op: Builder) -> Replacement:
    """Sum the signed products over all permutations."""
    x = operand(node)
    size = facts.dim(x, -1)
    if not 0 < size <= _LARGEST_DETERMINANT:
        raise Decline(f"its matrix has {size} rows, and the limit is {_LARGEST_DETERMINANT}")
    orders = np.array(list(itertools.permutations(range(size))))
    signs = np.round(np.linalg.det(np.eye(size)[orders]))
    flat = op.reshape(x, *op.sizes(x)[:-2], size * size)
    products = op.ReduceProd(op.Gather(flat, orders + size * np.arange(size), axis=-1), [-1], keepdims=0)
    return op.ReduceSum(op.Mul(products, signs), [-1], keepdims=0)


def _widened(op: Builder, value: ir.Value) -> ir.Value:
    dtype = facts.dtype(value)
    if dtype == ir.DataType.UINT64:
        raise Decline("no signed type holds a uint64")
    return op.cast(value, INT32 if dtype.bitwidth < 32 or dtype == INT32 else INT64)


@decomposes("BitwiseNot")
def subtract_from_all_ones(node: ir.Node, op: Builder) -> Replacement:
    """Subtract from the number whose bits are all set."""
    dtype = facts.dtype(operand(node))
    return op.cast(op.Sub(-1 if dtype.is_signed() else int(dtype.max), _widened(op, operand(node))), dtype)


@decomposes("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def combine_digits(node: ir.Node, op: Builder) -> Replacement:
    """Take both numbers apart into binary digits, and combine those."""
    dtype = facts.dtype(operand(node))
    a, b = _widened(op, operand(node)), _widened(op, operand(node, 1))
    powers = op.constant([2**bit for bit in range(dtype.bitwidth - dtype.is_signed())], a)

    def digits(value: ir.Value) -> ir.Value:
        column = op.Unsqueeze(value, [-1])
        return op.Mod(op.Div(op.Sub(column, op.Mod(column, powers)), powers), 2)

    both = op.MatMul(op.Mul(digits(a), digits(b)), powers)  # ONNX Runtime's ReduceSum rounds an int64
    if dtype.is_signed():
        both = op.Where(op.And(op.Less(a, 0), op.Less(b, 0)), op.Add(both, int(dtype.min)), both)
    # What each has alone has no digit in common with the rest, so these sums cannot carry.
    if node.op_type != "BitwiseAnd":
        both = op.Add(op.Sub(a, both), b if node.op_type == "BitwiseOr" else op.Sub(b, both))
    return op.cast(both, dtype)


@decomposes("BitShift")
def scale_by_power_of_two(node: ir.Node, op: Builder) -> Replacement:
    """Multiply or divide by a power of two."""
    dtype = facts.dtype(operand(node))
    if dtype.bitwidth > 16 or dtype.is_signed():
        raise Decline("only shifts of uint8 and uint16 are rebuilt")
    x, distance = _widened(op, operand(node)), _widened(op, operand(node, 1))
    factor = op.Gather(op.constant(2 ** np.arange(dtype.bitwidth + 1), x), op.Min(distance, dtype.bitwidth))
    if attribute(node, "direction") == "RIGHT":
        return op.cast(op.Div(x, factor), dtype)
    return wrapped(op, op.Mul(op.Mod(x, op.Div(2**dtype.bitwidth, factor)), factor), dtype)
