from math import inf, nan

import numpy as np
import pytest

from onnxfit.verify.tolerance import compare


@pytest.mark.parametrize(
    ("expected", "found", "agree"),
    [
        ([1.0, -2.0], [1.0005, -2.0], True),
        ([1.0, -2.0], [1.002, -2.0], False),
        ([1e-6, 2e-6], [1e-6, 3e-6], False),
        ([640.0, 0.5, 0.2], [640.1, 0.5, 0.2], True),
        ([640.0, 0.5, 0.2], [640.0, 0.51, 0.2], False),
        ([-3e38, 0.5, 0.2], [-3e38, 9.0, 0.2], False),
        ([-9999.0, -1e4, 0.5], [-9999.0, -1e4, 0.6], False),
        ([-2e4, -5e3, 0.5], [-2e4, -5e3, 0.6], True),
        ([nan, inf, -inf], [nan, inf, -inf], True),
        ([nan], [0.0], False),
        ([0.0], [nan], False),
        ([inf], [-inf], False),
        ([inf], [3e38], False),
        ([2**60], [2**60 + 1], False),
        ([True], [False], False),
        (["cat"], ["dog"], False),
        ([], [], True),
    ],
)
def test_which_tensors_agree(expected, found, agree):
    assert (compare(np.array(expected), np.array(found)).problem is None) == agree


def test_half_precision_is_allowed_more():
    expected, found = np.float16([1, 2]), np.float16([1.004, 2])
    assert compare(expected, found).problem
    assert not compare(expected, found, half_precision=True).problem


def test_sequences_are_compared_item_by_item():
    one, two = np.ones(2), np.full(2, 2.0)
    assert not compare([one, two], [one, two]).problem
    assert compare([one, two], [one, one]).largest == 1
    assert compare([one, two], [one]).problem
    assert compare(one, None).problem
