import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.cases import fed, feeding, node
from tests.rules.harness import assert_declines, assert_rewrites, lacking
from tests.rules.strategies import axes, flags, one_of, shapes


def anything(*shape, dtype):
    """An input that spans the whole range of an integer type."""
    limits = np.iinfo(dtype)
    return fed(
        *shape, dtype=dtype, values=lambda random, sizes: random.integers(limits.min, limits.max, sizes)
    )


def test_halves_round_to_even():
    values = [*np.arange(-4, 4, 0.25).tolist(), 0.49999997, 8388609.0, -1e30, np.inf, np.nan]
    assert_rewrites(node("Round", feeding(values)), lacking("Round"), "round-with-floor", tolerance=0)


@given(one_of("int8", "int32", "int64", "uint8", "float32"), flags)
def test_remainders_of_every_sign(dtype, fmod):
    assume(fmod or dtype != "float32")
    divisors = np.array([[3], [7]] if dtype == "uint8" else [[3], [-3]], dtype)
    case = node("Mod", fed("n", dtype=dtype), divisors, fmod=fmod)
    assert_rewrites(case, lacking("Mod"), "subtract-multiple", tolerance=0)


@given(st.integers(-5, 5), st.integers(-9, 9), one_of(-3, -1, 1, 2), one_of("int64", "int32", "float32"))
def test_range(start, limit, step, dtype):
    case = node("Range", *(feeding(value, dtype) for value in (start, limit, step)))
    assert_rewrites(case, lacking("Range"), "count-with-non-zero")


@given(one_of("CumSum", "CumProd"), shapes(1, 3, (1, 9), free=False), flags, flags, st.data())
def test_running_totals(op_type, shape, exclusive, reverse, data):
    axis = data.draw(axes(len(shape)))
    case = node(op_type, fed(*shape), axis, exclusive=exclusive, reverse=reverse, opset=26)
    assert_rewrites(case, lacking(op_type), "accumulate-by-doubling")


@given(shapes(2, 3), flags, one_of(None, -1, 2, feeding(1)), one_of("float32", "int64", "bool"))
def test_triangles(shape, upper, offset, dtype):
    case = node("Trilu", fed(*shape, dtype=dtype), offset, upper=upper)
    assert_rewrites(case, lacking("Trilu"), "mask-triangle")


@given(shapes(0, 2), st.integers(1, 5))
def test_determinants(batch, size):
    assert_rewrites(node("Det", fed(*batch, size, size)), lacking("Det"), "sum-over-permutations")


def test_a_large_determinant_is_refused():
    assert_declines(node("Det", fed(6, 6)), lacking("Det"), "6 rows")


INTEGERS = one_of("int8", "uint8", "int16", "int32", "uint32", "int64")


@given(one_of("BitwiseAnd", "BitwiseOr", "BitwiseXor"), INTEGERS)
def test_bitwise_operators(op_type, dtype):
    case = node(op_type, anything("n", 4, dtype=dtype), anything(4, dtype=dtype), opset=18)
    assert_rewrites(case, lacking(op_type), "combine-digits")


@given(INTEGERS)
def test_bitwise_not(dtype):
    case = node("BitwiseNot", anything("n", dtype=dtype), opset=18)
    assert_rewrites(case, lacking("BitwiseNot"), "subtract-from-all-ones")


@given(one_of("LEFT", "RIGHT"))
def test_shifts(direction):
    case = node("BitShift", anything("n", 1, dtype="uint8"), feeding(range(8), "uint8"), direction=direction)
    assert_rewrites(case, lacking("BitShift"), "scale-by-power-of-two")
