import pytest
from hypothesis import given

from tests.cases import assert_same_outputs, fed, node
from tests.rules.harness import assert_rewrites, blockers, faulty, only_opset
from tests.rules.strategies import axes, one_of, opsets, shapes

SOFTMAXES = one_of("Softmax", "LogSoftmax", "Hardmax")


@given(SOFTMAXES, shapes(4, 4, (1, 3)), axes(4), opsets(11, 12))
def test_flattening_is_cured_or_changes_nothing(op_type, shape, axis, opset):
    case, target = node(op_type, fed(*shape), axis=axis, opset=opset), faulty("softmax-flattens")
    if blockers(case, target):
        assert_rewrites(case, target, "flatten-around")
    else:
        assert_same_outputs(case.model, node(op_type, fed(*shape), axis=axis, opset=13).model, case.feeds[-1])


@given(SOFTMAXES, shapes(4, 4, (2, 3)), one_of(0, 1, -2), opsets(7, 12))
def test_an_inner_axis_in_an_old_opset(op_type, shape, axis, opset):
    assert_rewrites(node(op_type, fed(*shape), axis=axis, opset=13), only_opset(opset), "move-axis-last")


@pytest.mark.parametrize(("shape", "axis"), [((2, 5), 1), ((2, 5, 1, 1), 1), ((2, 3, 4), -1), ((2, 3, 4), 2)])
def test_an_axis_that_ends_the_shape_is_no_finding(shape, axis):
    assert not blockers(node("Softmax", fed(*shape), axis=axis, opset=11), faulty("softmax-flattens"))


def test_a_target_that_takes_the_last_axis_by_default():
    case = node("Softmax", fed(2, 5, 1), opset=11)
    assert_rewrites(case, faulty("softmax-flattens", last_axis_default_from=11), "flatten-around")
    assert not blockers(case, faulty("softmax-flattens", last_axis_default_from=12))
