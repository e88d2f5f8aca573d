import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from tests.cases import fed, feeding, graph, node
from tests.rules.harness import assert_rewrites, blockers, faulty
from tests.rules.strategies import axes, flags, one_of, opsets, shapes

NARROW = one_of("int8", "uint8", "int16", "uint16")
WRAPS = faulty("narrow-integer-wraps")


def cast(x, dtype, opset=15):
    return node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), opset=opset)


def full_range(dtype):
    limits = np.iinfo(dtype)
    return fed(
        "n", 4, dtype=dtype, values=lambda random, shape: random.integers(limits.min, limits.max, shape)
    )


@given(opsets(11), one_of("float32", "float16", "float64", "int8", "uint8", "int32", "int64"))
def test_a_cast_to_bool(opset, dtype):
    x = feeding(np.array([0, 1, 2, -1, 0.25, -0.0]).astype(int if "int" in dtype else float).astype(dtype))
    assert_rewrites(cast(x, bool, opset), faulty("cast-to-bool"), "compare-with-zero")


@pytest.mark.parametrize(
    "body",
    [
        "b = Greater(x, z) t = Cast<to=1>(b) y = Cast<to=9>(t)",
        "b = Cast<to=9>(x) y = Where(b, x, z)",
    ],
    ids=["of zeros and ones", "only tested"],
)
def test_a_harmless_cast_to_bool_is_no_finding(body):
    case = graph(body, x=fed(3, dtype="int32"), z=fed(3, dtype="int32"))
    assert not blockers(case, faulty("cast-to-bool"))


@given(one_of("int32", "int64"), NARROW, opsets(10))
def test_a_narrowing_cast_wraps(wide, narrow, opset):
    x = feeding([0, 127, 128, 255, 256, -1, -129, 40_000, -70_000], wide)
    assert_rewrites(cast(x, narrow, opset), WRAPS, "wrap-explicitly")


@given(one_of("Add", "Sub", "Mul"), NARROW, opsets(14))
def test_narrow_arithmetic_wraps(op_type, dtype, opset):
    assert_rewrites(
        node(op_type, full_range(dtype), full_range(dtype), opset=opset), WRAPS, "wrap-explicitly"
    )


def test_the_complement_of_an_unsigned_integer():
    assert_rewrites(node("BitwiseNot", full_range("uint8"), opset=18), WRAPS, "wrap-explicitly")


def test_wrapping_is_a_risk_only_once_a_sample_shows_it():
    target = faulty("narrow-integer-wraps", "risk")
    assert not blockers(cast(feeding([1, 255]), "uint8"), target, sampled=True)
    assert not blockers(cast(feeding([1, 256]), "uint8"), target)
    assert blockers(cast(feeding([1, 256]), "uint8"), target, sampled=True)


def test_a_cast_of_clipped_values_is_no_finding():
    case = graph("t = Clip(x, low, high) y = Cast<to=2>(t)", x=fed(3), low=0.0, high=255.0)
    assert not blockers(case, WRAPS)


def test_integers_beyond_32_bits():
    target, x = faulty("integer-beyond-32-bits", "risk"), fed(3, dtype="int64")
    assert blockers(node("Add", x, [2**31]), target)
    assert blockers(node("Mul", feeding([2**20]), [2**20]), target, sampled=True)
    assert not blockers(node("Add", feeding([0]), [2**31 - 1]), target, sampled=True)
    assert not blockers(node("Slice", x, [1], [2**63 - 1]), target)


@given(shapes(), st.integers(0, 7), opsets(12), one_of("int32", "int64"))
def test_an_integer_power(shape, power, opset, dtype):
    case = node("Pow", fed(*shape, dtype=dtype), np.array(power, dtype), opset=opset)
    assert_rewrites(case, faulty("integer-input", operators=["Pow"]), "multiply-out")


def test_an_integer_reciprocal():
    case = node("Pow", feeding([1, -1, 2, -5]), -1)
    assert_rewrites(case, faulty("integer-reciprocal"), "multiply-out")
    assert not blockers(node("Pow", fed(3), -1.0), faulty("integer-reciprocal"))


@given(opsets(11), axes(2))
def test_one_hot_of_floats(opset, axis):
    case = node("OneHot", feeding([0.0, 2.0, -1.0]), 4.0, [0.5, 2.0], axis=axis, opset=opset)
    assert_rewrites(case, faulty("one-hot-float-depth"), "cast-to-integers")


@given(one_of("ArgMax", "ArgMin"), shapes(3, 3), axes(3), flags, opsets(11))
def test_an_index_that_is_cast_to_float(op_type, shape, axis, keepdims, opset):
    body = f"t = {op_type}<axis={axis}, keepdims={keepdims}>(x) y = Cast<to=1>(t)"
    assert_rewrites(graph(body, opset=opset, x=fed(*shape)), faulty("arg-max-to-float"), "look-up-index")


def test_a_cast_to_a_type_that_the_target_lacks():
    target = faulty("cast-type", allowed=["float", "int32"])
    assert blockers(node("Cast", fed(3), to=TensorProto.DOUBLE), target)
    assert not blockers(node("Cast", fed(3), to=TensorProto.INT32), target)


def test_an_integer_to_a_float_power():
    case = graph("t = Pow(x, w) y = Neg(t)", x=fed("n", dtype="int32"), w=2.0)
    assert_rewrites(case, faulty("integer-to-float-power"), "multiply-out")
