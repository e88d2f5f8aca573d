"""Types on a runtime that holds only float32 and int32."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline, fact
from onnxfit.rules.common import MOVERS, any_seen, extremes, operand, with_input
from onnxfit.rules.registry import Possible, Replacement, construct, cures

BOOL, FLOAT, INT32, INT64 = ir.DataType.BOOL, ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64
CASTS = ("Cast", "CastLike")
_ARITHMETIC = ("Abs", "Add", "BitwiseNot", "CumSum", "Div", "MatMul", "Mod", "Mul", "Neg", "Pow", "Sub")
# A bound of INT64_MAX means "none" to these, and still does when it is cut down to 32 bits.
_INDIFFERENT_TO_CLAMPING = MOVERS | {
    "Cast",
    "Clip",
    "Concat",
    "Constant",
    "Max",
    "Min",
    "NonMaxSuppression",
    "Where",
}


@construct("cast-type", *CASTS)
def cast_type(node: ir.Node, *, allowed: Sequence[str]) -> str | None:
    """A Cast to a type that the target cannot hold."""
    name = facts.dtype(node.outputs[0]).name.lower()
    return None if name in allowed else f"to {name}"


@construct("cast-to-bool", *CASTS)
def cast_to_bool(node: ir.Node) -> str | None:
    """A Cast to bool of numbers other than 0 and 1, on a runtime for which bool is just an integer."""
    x, result = operand(node), node.outputs[0]
    if fact(result).dtype != BOOL or _is_zero_or_one(x) or (facts.is_integer(x) and _is_only_tested(result)):
        return None
    return f"from {facts.dtype(x).name.lower()}"


def _is_zero_or_one(value: ir.Value) -> bool:
    while fact(value).dtype != BOOL:
        if (known := facts.constant(value)) is not None:
            return bool(np.isin(known, (0, 1)).all())
        node = value.producer()
        if node is None or node.op_type not in MOVERS | {"Cast"}:
            return False
        value = operand(node)
    return True


def _is_only_tested(value: ir.Value) -> bool:
    """Whether every reader asks only if it is zero."""
    return not value.is_graph_output() and all(
        index == 0
        and (
            node.op_type in ("Not", "Where")
            or (node.op_type in MOVERS and all(map(_is_only_tested, node.outputs)))
        )
        for node, index in value.uses()
    )


@cures("cast-to-bool")
def compare_with_zero(node: ir.Node, op: Builder) -> Replacement:
    """Compare with zero."""
    x = operand(node)
    if facts.dtype(x).bitwidth < 32:  # Equal has few kernels for narrow types
        x = op.cast(x, FLOAT if facts.is_float(x) else INT32)
    return op.Not(op.Equal(x, 0))


def _is_narrow(value: ir.Value) -> bool:
    return facts.is_integer(value) and facts.dtype(value).bitwidth < 32


def _exceeds(value: ir.Value, dtype: ir.DataType) -> bool:
    return any_seen(value, np.less_equal, dtype.min - 1.0) or any_seen(
        value, np.greater_equal, dtype.max + 1.0
    )


@construct("narrow-integer-wraps", *CASTS, *_ARITHMETIC)
def narrow_integer_wraps(node: ir.Node) -> str | None:
    """A result that wraps round in 8 or 16 bits, on a runtime that keeps every integer in 32."""
    x, result = operand(node), node.outputs[0]
    if not _is_narrow(result):
        return None
    dtype = facts.dtype(result)
    name = dtype.name.lower()
    if node.op_type == "BitwiseNot":
        return None if dtype.is_signed() else f"BitwiseNot of {name}"
    if node.op_type in CASTS:
        if _is_within(x, dtype):
            return None
        return f"values beyond {name} are cast to it" if _exceeds(x, dtype) else Possible(f"Cast to {name}")
    exact = {"Add": np.add, "Mul": np.multiply, "Sub": np.subtract}.get(node.op_type)
    if exact is None:
        return None if node.op_type in ("Div", "Mod") else Possible(f"{node.op_type} in {name}")
    for a in facts.seen(x):
        for b in facts.seen(operand(node, 1)):
            if np.shape(a) == np.shape(b) or facts.is_static(x) or facts.is_static(operand(node, 1)):
                wide = exact(a.astype(np.int64), b.astype(np.int64))
                if (wide != wide.astype(dtype.numpy())).any():
                    return f"{node.op_type} overflows {name}"
    return Possible(f"{node.op_type} in {name}")


def _is_within(value: ir.Value, dtype: ir.DataType) -> bool:
    low, high = _bounds(value)
    return int(dtype.min) <= low and high <= int(dtype.max)


def _bounds(value: ir.Value, depth: int = 4) -> tuple[float, float]:
    """Limits that follow from the type, or from the few nodes that compute the value."""
    if (known := facts.constant(value)) is not None and known.size:
        return float(known.min()), float(known.max())
    node = value.producer()
    if node is not None and depth:
        given = [_bounds(source, depth - 1) if source else (-np.inf, np.inf) for source in node.inputs]
        if node.op_type == "Clip" and len(given) == 3:
            return given[1][0], given[2][1]
        if node.op_type == "Mod" and facts.is_integer(value) and given[1][0] > 0 and not node.attributes:
            return 0, given[1][1] - 1
        if node.op_type == "Sub":
            return given[0][0] - given[1][1], given[0][1] - given[1][0]
        if node.op_type in MOVERS or (node.op_type == "Cast" and not _is_narrow(value)):
            return given[0]
    return (0, 1) if facts.dtype(value) == BOOL else extremes(value)


def wrapped(op: Builder, wide: ir.Value, dtype: ir.DataType) -> ir.Value:
    """An integer tensor brought into a narrow type, with the wrapping done explicitly."""
    if dtype.min:
        return op.cast(op.Sub(op.Mod(op.Sub(wide, dtype.min), 2**dtype.bitwidth), -dtype.min), dtype)
    return op.cast(op.Mod(wide, 2**dtype.bitwidth), dtype)


@cures("narrow-integer-wraps")
def wrap_explicitly(node: ir.Node, op: Builder) -> Replacement:
    """Compute in 32 bits, and wrap round with Mod."""
    if node.op_type in CASTS:
        wide = operand(node) if fact(operand(node)).dtype == INT64 else op.cast(operand(node), INT32)
    else:
        wide = op.copy(node, [value and op.cast(value, INT32) for value in node.inputs])[0]
    return wrapped(op, wide, facts.dtype(node.outputs[0]))


@construct("integer-beyond-32-bits")
def integer_beyond_32_bits(node: ir.Node) -> str | None:
    """Integer arithmetic on values that do not fit in int32."""
    passes_on = node.op_type in _INDIFFERENT_TO_CLAMPING and not facts.is_float(node.outputs[0])
    for value in (*node.inputs, *node.outputs):
        if value is None or fact(value).dtype not in (INT64, ir.DataType.UINT32, ir.DataType.UINT64):
            continue
        is_bound = (
            facts.is_static(value) and (passes_on or node.op_type in MOVERS) and not value.is_graph_output()
        )
        if not is_bound and not (passes_on and not value.is_graph_output()) and _exceeds(value, INT32):
            peak = max(np.abs(array.astype(float)).max(initial=0) for array in facts.seen(value))
            return f"'{value.name}' reaches {peak:.3g}"
    return None


@construct("integer-input")
def integer_input(node: ir.Node, *, operators: Sequence[str]) -> str | None:
    """An integer tensor given to an operator that the target has only for floats."""
    if node.op_type not in operators or facts.is_float(operand(node)):
        return None
    return f"{node.op_type} of {facts.dtype(operand(node)).name.lower()}"


@construct("integer-reciprocal", "Pow")
def integer_reciprocal(node: ir.Node) -> str | None:
    """An integer tensor raised to the constant power -1."""
    exponent = facts.constant(operand(node, 1))
    matches = (
        facts.is_integer(operand(node)) and exponent is not None and exponent.size == 1 and exponent == -1
    )
    return "an integer to the power -1" if matches else None


@construct("integer-to-float-power", "Pow")
def integer_to_float_power(node: ir.Node) -> str | None:
    """An integer tensor raised to a float exponent, whose result another node reads."""
    mixed = facts.is_integer(operand(node)) and facts.is_float(operand(node, 1))
    return "an integer base with a float exponent" if mixed and node.outputs[0].uses() else None


@cures("integer-input", "integer-reciprocal", "integer-to-float-power", "cpu-fallback", on=["Pow"])
def multiply_out(node: ir.Node, op: Builder) -> Replacement:
    """Multiply the base by itself."""
    x, exponent = operand(node), facts.array(operand(node, 1))
    if exponent.size != 1 or exponent.ndim > facts.rank(x) or not float(exponent.item()).is_integer():
        raise Decline
    power = int(exponent.item())
    if power < 0:
        x = op.Div(1, x)  # 1, -1 or 0, which is also what any negative power rounds to
    result = op.filled(x, 1) if power == 0 else x
    for bit in f"{abs(power):b}"[1:]:
        result = op.Mul(result, result)
        result = op.Mul(result, x) if bit == "1" else result
    return result


_EXACT_IN_FLOAT = 2**24


def through_float(op: Builder, node: ir.Node) -> list[ir.Value]:
    """The node computed on float32 copies of its integer data."""
    dtype = facts.dtype(operand(node))
    data = [
        value for value in node.inputs[: 1 if node.op_type in _ONE_OPERAND else None] if value is not None
    ]
    if dtype.bitwidth > 16:
        for value in (*data, node.outputs[0]):
            if any_seen(value, np.greater, _EXACT_IN_FLOAT) or any_seen(value, np.less, -_EXACT_IN_FLOAT):
                raise Decline(f"'{value.name}' holds integers that float32 cannot hold exactly")
        op.caveats.append("exact while its integers stay within ±16,777,216")
    results = op.copy(
        node, [op.cast(value, FLOAT) if value in data else value for value in node.inputs if value]
    )
    if node.op_type == "Pow" and facts.is_integer(operand(node, 1)):
        results[0] = op.Round(results[0])  # a float power can fall just short of the whole number
    return [op.cast(results[0], dtype), *results[1:]]


_ONE_OPERAND = ("Pad", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "TopK")


@construct("one-hot-float-depth", "OneHot")
def one_hot_float_depth(node: ir.Node) -> str | None:
    """A OneHot whose indices or depth are floats."""
    floats = [name for index, name in enumerate(("indices", "depth")) if facts.is_float(operand(node, index))]
    return f"float {' and '.join(floats)}" if floats else None


@cures("one-hot-float-depth")
def cast_to_integers(node: ir.Node, op: Builder) -> Replacement:
    """Cast its indices and depth to integers."""
    inputs = with_input(node, 0, op.cast(operand(node), INT64))
    inputs[1] = op.cast(operand(node, 1), INT64)
    return op.copy(node, inputs)


@construct("arg-max-to-float", "ArgMax", "ArgMin")
def arg_max_to_float(node: ir.Node) -> str | None:
    """An ArgMax or ArgMin whose result is later cast to float, on a runtime that takes it for a float."""
    pending, visited = [node.outputs[0]], set()
    while pending:
        for reader, index in pending.pop().uses():
            if reader in visited or (index and reader.op_type in MOVERS):
                continue
            visited.add(reader)
            if reader.op_type in CASTS and facts.is_float(reader.outputs[0]):
                return f"cast to float by '{facts.label(reader)}'"
            pending += [value for value in reader.outputs if facts.is_integer(value)]
    return None


@cures("arg-max-to-float")
def look_up_index(node: ir.Node, op: Builder) -> Replacement:
    """Look the index up in a table of integers, whose type is not in doubt."""
    axis = node.attributes.get_int("axis", 0)
    return op.Gather(op.positions(op.size(operand(node), axis)), op.copy(node)[0])
