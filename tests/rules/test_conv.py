import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.cases import fed, graph, node, weights
from tests.rules.harness import assert_declines, assert_rewrites, blockers, faulty, lacking
from tests.rules.strategies import flags, lists, one_of, opsets, windows


def conv_transpose(*sizes, kernel, groups=1, bias=True, **settings):
    x, w = fed(1, 2 * groups, *sizes), weights(2 * groups, 3, *kernel)
    return node("ConvTranspose", x, w, weights(3 * groups) if bias else None, group=groups, **settings)


@given(windows(), st.integers(1, 3), flags, flags, opsets(11))
def test_conv_transpose_as_conv(window, groups, bias, overhangs, opset):
    kernel, strides = window.attributes["kernel_shape"], window.attributes["strides"]
    settings = {"output_padding": [(stride - 1) * overhangs for stride in strides], **window.attributes}
    case = conv_transpose(*window.sizes, kernel=kernel, groups=groups, bias=bias, opset=opset, **settings)
    assert_rewrites(case, lacking("ConvTranspose"), "convolve-spread-input")


@given(lists(st.integers(0, 3), 2), one_of("NOTSET", "SAME_UPPER", "SAME_LOWER"), opsets(11))
def test_an_output_shape_becomes_pads(crop, auto_pad, opset):
    assume(any(crop))
    wanted = [9 - crop[0], 11 - crop[1]]
    case = conv_transpose(
        4, 5, kernel=[3, 3], strides=[2, 2], output_shape=wanted, auto_pad=auto_pad, opset=opset
    )
    assert_rewrites(case, faulty("conv-transpose-output-shape"), "explicit-pads")


def test_an_output_shape_beyond_the_full_result():
    case = conv_transpose(4, 4, kernel=[3, 3], strides=[2, 2], output_shape=[10, 10])
    assert_rewrites(case, faulty("conv-transpose-output-shape"), "convolve-spread-input")


@pytest.mark.parametrize(("auto_pad", "largest"), [("SAME_UPPER", 9), ("SAME_LOWER", 10)])
def test_negative_padding_is_dropped_only_while_it_shifts_nothing(auto_pad, largest):
    def conv(size):
        return node("Conv", fed(1, 2, size), weights(3, 2, 1), strides=[6], auto_pad=auto_pad)

    target = faulty("same-padding-skips")
    assert not blockers(conv(7), target)
    assert_rewrites(conv(largest), target, "explicit-pads")
    assert_declines(conv(largest + 1), target, "runtimes disagree")


def test_auto_pad_with_dilation():
    case = node("Conv", fed(1, 2, "h", 8), weights(3, 2, 3, 3), dilations=[2, 2], auto_pad="VALID")
    assert_rewrites(case, faulty("auto-pad-dilation"), "explicit-pads")


@pytest.mark.parametrize("groups", [1, 2])
def test_a_3d_conv_transpose_gets_a_bias(groups):
    case = conv_transpose(3, 4, "w", kernel=[2, 2, 2], groups=groups, bias=False)
    assert_rewrites(case, faulty("conv-transpose-3d-no-bias"), "add-zero-bias")


@pytest.mark.parametrize(
    ("construct", "harmful", "harmless"),
    [
        ("conv-transpose-group", {"groups": 2}, {}),
        ("conv-transpose-dilation", {"dilations": [2, 1, 1]}, {"dilations": [1, 1, 1]}),
        ("conv-transpose-depth-padding", {"pads": [1, 0, 0, 0, 0, 0]}, {"pads": [0, 1, 1, 0, 1, 1]}),
        ("conv-transpose-output-shape", {"output_shape": [4, 5, 6]}, {"output_shape": [5, 6, 7]}),
    ],
)
def test_only_the_harmful_form_is_rewritten(construct, harmful, harmless):
    assert_rewrites(conv_transpose(3, 4, 5, kernel=[3, 3, 3], **harmful), faulty(construct))
    assert not blockers(conv_transpose(3, 4, 5, kernel=[3, 3, 3], **harmless), faulty(construct))


def test_auto_pad_that_gives_another_size_than_the_stride():
    body = 't = ConvTranspose<auto_pad="VALID", strides=[2]>(x, w) y = Neg(t)'
    case = graph(body, x=fed(1, 2, "n"), w=weights(2, 3, 3))
    assert_rewrites(case, faulty("conv-transpose-auto-pad-size"), "explicit-pads")
