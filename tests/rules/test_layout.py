import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.cases import fed, feeding, graph, node
from tests.rules.harness import assert_rewrites, blockers, faulty, lacking
from tests.rules.strategies import axes, flags, lists, one_of, opsets, shapes

MODES = one_of("constant", "edge", "reflect", "wrap")
END = 2**63 - 1


@given(
    shapes(2, 2, (5, 6)),
    lists(st.integers(-1, 2), 4),
    MODES,
    one_of(np.array, feeding),
    one_of("float32", "int32"),
)
def test_pad_as_gather(shape, pads, mode, given_as, dtype):
    case = node("Pad", fed(*shape, dtype=dtype), given_as(pads), np.array(3, dtype), mode=mode, opset=19)
    assert_rewrites(case, lacking("Pad"), "gather-padding")


@given(
    shapes(2, 2, (3, 5), free=False),
    lists(st.integers(0, 2), 4),
    one_of("constant", "edge", "reflect"),
    opsets(9, 10),
)
def test_pad_with_its_sizes_in_attributes(shape, pads, mode, opset):
    case = node("Pad", fed(*shape), pads=pads, mode=mode, value=1.5, opset=opset)
    assert_rewrites(case, lacking("Pad"), "gather-padding")


def test_only_the_missing_modes_of_pad_are_found():
    target = faulty("pad-mode", allowed=["constant", "edge", "reflect"])
    assert_rewrites(node("Pad", fed("n"), [2, 3], mode="wrap", opset=19), target, "gather-padding")
    assert not blockers(node("Pad", fed("n"), [2, 3], mode="edge"), target)


@given(shapes(3, 3, (3, 5)), st.lists(axes(3), min_size=1, unique_by=lambda axis: axis % 3), MODES, flags)
def test_pad_of_listed_axes(shape, listed, mode, computed):
    pads = np.arange(1, 2 * len(listed) + 1) % 3
    case = node("Pad", fed(*shape), feeding(pads) if computed else pads, None, listed, mode=mode, opset=19)
    assert_rewrites(case, faulty("pad-axes"), "pad-all-axes")


@given(shapes(2, 4, (3, 5)), opsets(10), one_of("int32", "int64"), flags)
def test_slice_gets_its_axes(shape, opset, dtype, stepped):
    start, end, step = (np.array([bound], dtype) for bound in (1, 3, 2))
    case = node("Slice", fed(*shape), start, end, None, step if stepped else None, opset=opset)
    assert_rewrites(case, faulty("slice-without-axes"), "list-sliced-axes")


def test_a_slice_of_every_axis_is_no_finding():
    assert not blockers(node("Slice", fed(3, 4), [0, 1], [2, 3]), faulty("slice-without-axes"))


@given(
    one_of(5, "n"), one_of(-END, -6, 5, END), one_of(-END, -2, 1, 3, 2**30), one_of(1, 2, -1, -2), opsets(11)
)
def test_a_start_outside_the_axis(size, start, end, step, opset):
    assume((start < 0 or step < 0) and (size == 5 or abs(start) == END))
    case = node("Slice", fed(2, size), [start], [end], [-1], [step], opset=opset)
    assert_rewrites(case, faulty("slice-start-outside"), "clamp-start")


def test_a_start_inside_the_axis_is_no_finding():
    assert not blockers(node("Slice", fed(5), [-5], [END]), faulty("slice-start-outside"))


def test_an_expand_to_a_short_shape():
    target = faulty("expand-short-shape")
    assert_rewrites(node("Expand", fed(2, 1, 1), [3, 1]), target, "pad-shape-with-ones")
    assert not blockers(node("Expand", fed(2, 1, 1), [1, 3, 1]), target)


def test_a_transpose_without_perm_beside_another():
    target = faulty("transpose-without-perm")
    pair = graph("t = Transpose(x) y = Transpose<perm=[1,0,2]>(t)", x=fed(2, "n", 4))
    assert_rewrites(pair, target, "write-perm")
    assert not blockers(node("Transpose", fed(2, 3)), target)


@given(shapes(2, 2), st.integers(1, 3), one_of("DCR", "CRD"), opsets(11))
def test_depth_to_space(sizes, block, mode, opset):
    case = node("DepthToSpace", fed(2, 2 * block**2, *sizes), blocksize=block, mode=mode, opset=opset)
    assert_rewrites(case, lacking("DepthToSpace"), "reshape-and-transpose")


@given(shapes(2, 2), st.integers(1, 3), opsets(7))
def test_space_to_depth(leading, block, opset):
    case = node("SpaceToDepth", fed(*leading, 2 * block, 3 * block), blocksize=block, opset=opset)
    assert_rewrites(case, lacking("SpaceToDepth"), "reshape-and-transpose")


@given(st.integers(-3, 3), one_of(None, 7), opsets(11))
def test_eye_like(k, dtype, opset):
    case = node("EyeLike", fed("n", 4), k=k, dtype=dtype, opset=opset)
    assert_rewrites(case, lacking("EyeLike"), "compare-positions")


@pytest.mark.parametrize(("shape", "time_axis"), [(("n", 3, 2), 0), ((3, "n"), 1)])
def test_reverse_sequence(shape, time_axis):
    case = node(
        "ReverseSequence", fed(*shape), feeding([1, 7, 4]), time_axis=time_axis, batch_axis=1 - time_axis
    )
    assert_rewrites(case, lacking("ReverseSequence"), "gather-reversed")


def test_mirroring_a_channels_last_image():
    case = node("Pad", fed(1, "h", 4, 3), [0, 1, 1, 0, 0, 1, 1, 0], mode="reflect")
    assert_rewrites(case, faulty("pad-before-unpadded-axis"))


def test_a_pad_that_wraps_and_cuts():
    target = faulty("pad-wraps-and-cuts")
    assert_rewrites(node("Pad", fed("n"), [-1, 2], mode="wrap", opset=19), target, "gather-padding")
    assert not blockers(node("Pad", fed("n"), [1, 2], mode="wrap", opset=19), target)
