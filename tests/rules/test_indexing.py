import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cases import fed, feeding, node
from tests.rules.harness import assert_rewrites, blockers, faulty, lacking
from tests.rules.strategies import axes, one_of, opsets, shapes

REDUCTIONS = ["add", "mul", "max", "min"]


@st.composite
def indexed(draw):
    """The shape of some data, an axis, and indices along it whose shape may be smaller."""
    shape = draw(shapes(1, 3, (2, 4), free=False))
    axis, smaller = draw(axes(len(shape))), [draw(st.integers(1, size)) for size in shape]
    indices = np.random.default_rng(shape).integers(-shape[axis], shape[axis], smaller)
    shape[0] = draw(one_of(shape[0], "n"))
    return shape, axis, draw(one_of(np.array, feeding))(indices, draw(one_of("int32", "int64")))


@given(indexed(), opsets(11))
def test_gather_elements(drawn, opset):
    shape, axis, indices = drawn
    case = node("GatherElements", fed(*shape), indices, axis=axis, opset=opset)
    assert_rewrites(case, lacking("GatherElements"), "gather-flat")


def test_only_indices_of_another_shape_are_found():
    target, indices = faulty("indices-shape"), np.zeros((2, 3, 2), int)
    assert_rewrites(node("GatherElements", fed(2, 3, 4), indices, axis=1), target, "gather-flat")
    assert not blockers(node("GatherElements", fed(2, 3, 4), indices, axis=2), target)


@given(opsets(11), axes(2))
def test_scatter_elements_with_fewer_indices(opset, axis):
    case = node("ScatterElements", fed(3, "n"), [[0, -1], [1, 0]], fed(2, 2), axis=axis, opset=opset)
    assert_rewrites(case, faulty("indices-shape"), "scatter-flat")


@given(indexed(), one_of(*REDUCTIONS), one_of("float32", "int32"), opsets(18))
def test_scatter_elements_that_combine(drawn, reduction, dtype, opset):
    shape, axis, indices = drawn
    inputs = fed(*shape, dtype=dtype), indices, fed(*indices.shape, dtype=dtype)
    case = node("ScatterElements", *inputs, axis=axis, reduction=reduction, opset=opset)
    assert_rewrites(case, faulty("scatter-reduction", reductions=REDUCTIONS), "scatter-flat")


@given(one_of(*REDUCTIONS), st.integers(1, 3), one_of(3, "n"), one_of("float32", "int32"), opsets(18))
def test_scatter_nd_that_combines(reduction, depth, rows, dtype, opset):
    shape, indices = (rows, 3, 4), np.random.default_rng(0).integers(-2, 2, (2, 5, depth))
    inputs = fed(*shape, dtype=dtype), feeding(indices), fed(2, 5, *shape[depth:], dtype=dtype)
    case = node("ScatterND", *inputs, reduction=reduction, opset=opset)
    assert_rewrites(case, faulty("scatter-reduction", reductions=REDUCTIONS), "combine-then-overwrite")


@pytest.mark.parametrize("given_as", [np.array, feeding])
def test_negative_coordinates(given_as):
    case = node("ScatterND", fed("n", 4, 2), given_as([[-1, 0], [1, -2]]), fed(2, 2))
    assert_rewrites(case, faulty("scatter-negative-index", "risk"), "wrap-indices", sampled=True)


def test_positive_coordinates_and_other_reductions_are_no_finding():
    case = node("ScatterND", fed(3, 4), [[0], [2]], fed(2, 4), reduction="add", opset=16)
    assert not blockers(case, faulty("scatter-negative-index"))
    assert not blockers(case, faulty("scatter-reduction", reductions=["max", "min"]))


@pytest.mark.parametrize("axis", [0, 1, -2])
def test_one_hot_along_an_inner_axis(axis):
    case = node("OneHot", fed("n", 5, dtype="int64"), 3, [0.0, 1.0], axis=axis)
    assert_rewrites(case, faulty("one-hot-inner-axis"), "encode-last-then-move")
