import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.cases import fed, feeding, node, weights
from tests.rules.harness import assert_rewrites, lacking
from tests.rules.strategies import flags, lists, one_of, shapes, windows


@given(shapes(3, 4, (3, 5)), st.integers(1, 2), flags, lists(st.integers(1, 3), 1))
def test_gather_by_coordinates(shape, depth, shared, listed):
    shape[0] = 4
    leading = [4] * shared + listed
    coordinates = fed(
        *leading, depth, dtype="int64", values=lambda random, sizes: random.integers(-3, 3, sizes)
    )
    case = node("GatherND", fed(*shape), coordinates, batch_dims=shared)
    assert_rewrites(case, lacking("GatherND"), "gather-rows")


@given(one_of("none", "add", "max"), st.integers(1, 2), one_of(3, "n"))
def test_scatter_by_coordinates(reduction, depth, last):
    coordinates = feeding(np.array([[0, 1], [-1, 2], [1, -4]])[:, :depth])
    updates = fed(3, *[4, last][depth - 1 :])
    case = node("ScatterND", fed(5, 4, last), coordinates, updates, reduction=reduction, opset=18)
    assert_rewrites(case, lacking("ScatterND"), "scatter-rows")


def window_counts(sizes, attributes):
    rank, pads = len(sizes), attributes["pads"]
    geometry = zip(
        sizes, *(attributes[name] for name in ("kernel_shape", "strides", "dilations")), strict=True
    )
    return [
        (size + pads[i] + pads[rank + i] - (kernel - 1) * gap - 1) // stride + 1
        for i, (size, kernel, stride, gap) in enumerate(geometry)
    ]


@given(windows(ranks=(2, 3), auto_pads=()), one_of(1, "n"))
def test_columns_to_image(window, batch):
    image, settings = [5, 7, 6][: len(window.sizes)], dict(window.attributes)
    if len(image) == 3:
        settings["dilations"] = [1] * 3  # ONNX Runtime departs from ONNX's reference otherwise
    count = math.prod(window_counts(image, settings))
    block = settings.pop("kernel_shape")
    case = node("Col2Im", fed(batch, 2 * math.prod(block), count), image, block, opset=18, **settings)
    assert_rewrites(case, lacking("Col2Im"), "overlap-and-add")


@given(st.integers(2, 3), flags, one_of(np.array, feeding))
def test_affine_grid(rank, align_corners, given_as):
    size = given_as([2, 3, *[4, 5, 3][:rank]])
    case = node("AffineGrid", fed(2, rank, rank + 1), size, align_corners=align_corners, opset=20)
    assert_rewrites(case, lacking("AffineGrid"), "transform-base-grid")


@given(windows(ranks=(2, 2), auto_pads=()), st.integers(1, 2), st.integers(1, 2), flags, one_of(2, "n"))
def test_deformable_convolution(window, group, offset_group, masked, batch):
    kernel, out = window.attributes["kernel_shape"], window_counts([6, 7], window.attributes)
    taps = offset_group * math.prod(kernel)
    inputs = [fed(batch, 4, 6, 7), weights(6, 4 // group, *kernel), fed(batch, 2 * taps, *out), weights(6)]
    mask = fed(batch, taps, *out) if masked else None
    case = node(
        "DeformConv", *inputs, mask, group=group, offset_group=offset_group, opset=19, **window.attributes
    )
    assert_rewrites(case, lacking("DeformConv"), "sample-then-convolve")
