import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cases import fed, feeding, node, weights
from tests.rules.harness import assert_declines, assert_rewrites, blockers, faulty, lacking
from tests.rules.strategies import axes, flags, one_of, opsets, shapes

INTEGERS = one_of("int32", "int64")


def floats_only(op_type):
    return faulty("integer-input", operators=[op_type])


@st.composite
def gemms(draw):
    transposed = {"transA": draw(flags), "transB": draw(flags)}
    a = fed(*[draw(one_of(2, "n")), 3][:: -1 if transposed["transA"] else 1])
    b = draw(one_of(weights, fed))(*[3, 4][:: -1 if transposed["transB"] else 1])
    bias = draw(one_of(None, weights(), weights(4), weights(1, 4), fed(4)))
    factors = {"alpha": draw(one_of(0.5, -2.0)), "beta": draw(one_of(1.0, 0.0, 3.0))}
    return node("Gemm", a, b, bias, opset=draw(opsets(11)), **transposed, **factors)


@given(gemms())
def test_gemm_without_its_factors(case):
    assert_rewrites(case, faulty("gemm-scaling"), "scale-operands")


@given(gemms())
def test_gemm_as_matmul(case):
    assert_rewrites(case, lacking("Gemm"), "multiply-then-add")


def test_beta_without_a_bias_is_no_finding():
    assert not blockers(node("Gemm", fed(2, 3), weights(3, 4), beta=0.5), faulty("gemm-scaling"))


@given(
    one_of("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare"),
    shapes(),
    one_of(None, np.zeros(0, int)),
)
def test_a_reduction_over_no_axes(op_type, shape, listed):
    case = node(op_type, fed(*shape), listed, noop_with_empty_axes=1, opset=18)
    assert_rewrites(case, faulty("reduce-no-axes"), "apply-to-elements")


def test_a_reduction_over_some_axes_is_no_finding():
    case = node("ReduceL1", fed(2, 3), [1], noop_with_empty_axes=1, opset=18)
    assert not blockers(case, faulty("reduce-no-axes"))


@given(shapes(3, 3), st.none() | axes(3), flags, opsets(11), INTEGERS)
def test_the_mean_of_integers(shape, axis, keepdims, opset, dtype):
    listed = None if axis is None else [axis]
    inputs, attributes = ([listed], {}) if opset >= 18 else ([], {"axes": listed})
    case = node("ReduceMean", fed(*shape, dtype=dtype), *inputs, keepdims=keepdims, opset=opset, **attributes)
    assert_rewrites(case, floats_only("ReduceMean"), "sum-and-divide")


@given(one_of((3,), ("n", 3), (2, 1, 4, 3)), one_of((3,), (3, 2), (5, 3, "m")), opsets(11), INTEGERS)
def test_the_product_of_integer_matrices(a, b, opset, dtype):
    case = node("MatMul", fed(*a, dtype=dtype), fed(*b, dtype=dtype), opset=opset)
    assert_rewrites(case, floats_only("MatMul"), "multiply-and-sum")


@pytest.mark.parametrize(
    ("op_type", "inputs", "settings"),
    [
        ("MaxPool", [fed(1, 2, "h", 4, dtype="uint8")], {"kernel_shape": [2, 2]}),
        ("Pow", [fed(9, dtype="int32"), feeding([0, 1, 2, 3, 4, 5, 3, 2, 1], "int32")], {}),
        ("ReduceL2", [fed(3, "n", dtype="int32")], {"axes": [1]}),
        ("Shrink", [fed("n", dtype="int32")], {"bias": 1.0, "lambd": 2.0}),
        ("TopK", [fed(2, "n", dtype="int64"), [3]], {"outputs": "y indices"}),
    ],
)
def test_integers_are_computed_as_floats(op_type, inputs, settings):
    assert_rewrites(node(op_type, *inputs, **settings), floats_only(op_type), "compute-in-float")


def test_integers_that_float32_cannot_hold_are_declined():
    case = node("TopK", feeding([2**24 + 1, 2**24, 5]), [2], outputs="y indices")
    assert_declines(case, floats_only("TopK"), "cannot hold exactly", sampled=True)


def test_floats_are_no_finding():
    assert not blockers(node("MatMul", fed(2, 3), weights(3, 2)), floats_only("MatMul"))
