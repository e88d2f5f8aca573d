import pytest

from tests.cases import fed, node, weights
from tests.rules.harness import assert_cures, assert_rewrites, lacking

X = fed("n", 4, 7, 6)


def conv(outputs=4, inputs=4, x=X, **attributes):
    return node("Conv", x, weights(outputs, inputs, 3, 3), weights(outputs), **attributes)


def pool(kernel, op_type="MaxPool", **attributes):
    return node(op_type, X, kernel_shape=kernel, **attributes)


CASES = [
    (
        "same-padding-by-width",
        "explicit-pads",
        conv(auto_pad="SAME_UPPER", strides=[2, 2]),
        conv(auto_pad="SAME_UPPER"),
    ),
    (
        "unequal-strides",
        "stride-by-slicing",
        conv(x=fed(1, 4, "h", "w"), strides=[2, 1]),
        conv(strides=[2, 2]),
    ),
    ("unequal-strides", "stride-by-slicing", pool([2, 2], strides=[2, 4]), pool([2, 2], strides=[2, 2])),
    ("pool-not-square", "reduce-whole-axes", pool([1, 6], "AveragePool"), pool([6, 6], "AveragePool")),
    ("pool-not-square", "max-of-slices", pool([2, 3]), pool([3, 3])),
    (
        "top-pad-differs-from-left",
        "pad-beforehand",
        pool([2, 2], pads=[1, 0, 0, 0]),
        pool([2, 2], pads=[0, 0, 1, 0]),
    ),
    (
        "top-pad-differs-from-left",
        "pad-beforehand",
        conv(inputs=1, group=4, pads=[1, 0, 1, 0]),
        conv(pads=[1, 0, 1, 0]),
    ),
    (
        "kernel-column-in-padding",
        "pad-beforehand",
        conv(x=fed(1, 4, 5, 2), pads=[1] * 4, strides=[2, 2]),
        conv(x=fed(1, 4, 5, 1), pads=[1] * 4),
    ),
    ("conv-channel-multiplier", "repeat-channels", conv(8, 1, group=4), conv(4, 1, group=4)),
    (
        "depthwise-conv-3d",
        "convolve-each-group",
        node("Conv", fed(1, 2, 3, 3, 3), weights(2, 1, 2, 2, 2), group=2),
        conv(4, 1, group=4),
    ),
    (
        "conv-transpose-uneven-pads",
        "convolve-spread-input",
        node("ConvTranspose", X, weights(4, 2, 3, 3), pads=[1, 1, 0, 0]),
        node("ConvTranspose", X, weights(4, 2, 3, 3), pads=[1, 0, 1, 0]),
    ),
    (
        "pad-not-of-image",
        "pad-as-image",
        node("Pad", fed("n", 3, 5), [0, 0, 2, 0, 0, 1], mode="reflect"),
        node("Pad", X, [0, 0, 2, 0, 0, 0, 1, 0], mode="reflect"),
    ),
    (
        "pad-not-of-image",
        "pad-as-image",
        node("Pad", fed(2, 3), [1, 0, 2, -1], 1.5),
        node("Pad", X, [0, 1, 0, 0, 0, 0, -1, 0]),
    ),
    (
        "pad-not-of-image",
        "gather-padding",
        node("Pad", fed(2, 3, 2, 2), [1] * 8),
        node("Pad", X, [0, 1, 1, 1] * 2),
    ),
]


@pytest.mark.parametrize(("construct", "rewrite", "case", "harmless"), CASES)
def test_forms(construct, rewrite, case, harmless):
    assert_cures(construct, rewrite, case, harmless)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_pools(op_type):
    assert_rewrites(node(op_type, X), lacking(op_type), "reduce-spatial-axes")
