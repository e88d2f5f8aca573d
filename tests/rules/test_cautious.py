"""The rules behind sentis-strict."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import onnxfit
from tests.cases import fed, feeding, graph, node, run, weights
from tests.rules.harness import assert_declines, assert_rewrites, blockers, faulty, lacking
from tests.rules.strategies import axes, flags, lists, one_of, opsets, shapes

HALF_PIXEL = faulty("resize-rounding-mode", coordinates=["half_pixel"], rounding=["round_prefer_floor"])


@given(one_of(("Conv", (6, 2, 3)), ("ConvTranspose", (4, 3, 3))), flags, one_of(5, "n"))
def test_groups_are_convolved_apart(operator, has_bias, length):
    case = node(
        operator[0], fed(1, 4, length), weights(*operator[1]), weights(6) if has_bias else None, group=2
    )
    assert_rewrites(case, faulty("conv-groups"), "convolve-each-group")


def test_a_depthwise_convolution_is_no_finding():
    assert not blockers(node("Conv", fed(1, 4, 5), weights(4, 1, 3), group=4), faulty("conv-groups"))


@given(flags, flags)
def test_gemm_without_transposes(a, b):
    assume(a or b)
    case = node("Gemm", fed(3, 3), weights(3, 3), weights(3), transA=a, transB=b)
    assert_rewrites(case, faulty("gemm-transposes"), "transpose-operands")


@given(
    one_of("nearest", "linear"),
    one_of("asymmetric", "align_corners", "half_pixel", "pytorch_half_pixel"),
    one_of("floor", "ceil", "round_prefer_ceil"),
    one_of(0.5, 1.5, 2.0, 3.0),
)
def test_resize_keeps_its_sampling(mode, coordinates, rounding, scale):
    settings = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    assert_rewrites(node("Resize", fed(1, 2, 4, 5), None, [1, 1, scale, 2.0], **settings), HALF_PIXEL)


def test_plain_repetition_needs_only_other_attributes():
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    case = node("Resize", fed(1, 2, 4, 5), None, [1.0, 1.0, 2.0, 3.0], **settings)
    assert len(assert_rewrites(case, HALF_PIXEL, "use-default-modes").graph.node) == 1


@given(lists(st.integers(0, 2), 2), one_of(1.5, -np.inf))
def test_a_pad_value_becomes_a_border(pads, value):
    case = node("Pad", fed("n", 4), [0, pads[0], 0, pads[1]], value)
    assert_rewrites(case, faulty("pad-value"), "pad-zeros-add-border", tolerance=0)


@given(lists(st.integers(0, 3), 4), one_of("edge", "reflect", "wrap"))
def test_borders_are_sliced_and_joined(pads, mode):
    case = node("Pad", fed(4, 5), pads, mode=mode, opset=19)
    assert_rewrites(case, faulty("pad-mode", allowed=["constant"]), "concatenate-borders")


@given(opsets(11))
def test_softmax_axis_from_the_front(opset):
    case = node("Softmax", fed(2, 3, 4), axis=-2, opset=opset)
    assert_rewrites(case, faulty("softmax-negative-axis"), "count-axis-from-the-front")


@given(shapes(2, 4, (3, 5)), one_of(1, [2, -1], [[0, 1], [2, 2]]), st.data())
def test_gather_along_the_first_axis(shape, indices, data):
    axis = data.draw(axes(len(shape)).filter(bool))
    assert_rewrites(
        node("Gather", fed(*shape), indices, axis=axis), faulty("gather-axis"), "gather-along-first-axis"
    )


def test_slice_by_computed_bounds():
    case = node("Slice", fed("n", 3), feeding([1]), feeding([-2]))
    assert_rewrites(case, faulty("slice-runtime-bounds"), "gather-range")


def test_the_box_limit_is_lowered_only_where_it_cannot_matter():
    case = node("NonMaxSuppression", fed(1, 20, 4), fed(1, 2, 20), [5000], [0.5])
    assert_rewrites(case, faulty("nms-box-cap", limit=20), "cap-at-box-count")
    assert_declines(case, faulty("nms-box-cap", limit=19), "could lose some")


def test_constant_of_shape():
    case = graph("s = Shape(x) y = ConstantOfShape<value = int32[1] {7}>(s)", x=fed("n", 2))
    assert_rewrites(case, lacking("ConstantOfShape"), "expand-scalar")


def test_integers_are_32_bits_between_the_operators_that_insist_on_64():
    body = (
        "i = ArgMax<keepdims=0>(x) j = Add(i, one) k = Min(j, last) t = Gather(x, k) y = Slice(t, first, end)"
    )
    case = graph(body, x=fed(4, 3), one=1, last=3, first=[1], end=[2**63 - 1])
    result = assert_rewrites(case, faulty("needless-int64"), "compute-in-int32")
    assert [found.op_type for found in result.graph.node] == [
        "ArgMax",
        "Cast",
        "Add",
        "Min",
        "Gather",
        "Slice",
    ]


def test_doubles_are_found():
    assert blockers(node("Cast", fed(3), to=11), faulty("tensor-type", excluded=["double"]))


def strict(case, folder, **options):
    return onnxfit.fix(case.model, "sentis-strict", output=folder / "out.onnx", **options)


def test_the_interface_becomes_int32_under_the_same_names(tmp_path):
    body = "t = Gather(w, ids) y = ArgMax<axis=1>(t) n = Not(flags)"
    case = graph(body, outputs="y n", ids=feeding([0, 3, 1]), flags=feeding([True, False]), w=weights(5, 4))
    result = strict(case, tmp_path)
    assert result.verified
    assert ("interface-not-int32", "pass-as-int32") in [(c.construct, c.rewrite) for c in result.changes]
    written = onnx.load(result.output).graph
    declared = [(value.name, value.type.tensor_type.elem_type) for value in (*written.input, *written.output)]
    assert declared == [(name, onnx.TensorProto.INT32) for name in ("ids", "flags", "y", "n")]
    found = run(result.output, {name: array.astype(np.int32) for name, array in case.feeds[0].items()})
    for expected, array in zip(run(case.model, case.feeds[0]), found, strict=True):
        np.testing.assert_array_equal(array, expected)


def test_a_free_batch_becomes_one_and_says_so(tmp_path):
    case = node("Relu", fed("n", 3), opset=13)
    result = strict(case, tmp_path, sample=case.feeds[0])
    assert result.verified
    assert [(c.construct, c.rewrite) for c in result.changes] == [("free-batch", "pin-batch-to-one")]
    assert [
        size.dim_value for size in onnx.load(result.output).graph.output[0].type.tensor_type.shape.dim
    ] == [1, 3]


@pytest.mark.parametrize("shape", [("batch", "tokens"), ("tokens", "batch", 3), (1, 3, "tokens")])
def test_other_free_sizes_are_asked_for_by_name(shape, tmp_path):
    case = node("Relu", fed(*shape), opset=13)
    (finding,) = strict(case, tmp_path).findings
    assert (finding.construct, finding.fixable) == ("free-dimension", False)
    assert "--dim tokens=N" in finding.details[0]
    assert strict(case, tmp_path, dim="tokens=5").verified


def test_it_has_the_faults_of_every_version():
    body = "a = Gemm<alpha=0.5>(x, x) y = Sum(a)"  # wrong up to 1.4, and wrong again from 2.4
    found = {
        finding.construct
        for finding in onnxfit.check(graph(body, x=fed(2, 2)).model, "sentis-strict").findings
    }
    assert {"gemm-scaling", "single-input"} <= found
