import pytest

from tests.cases import fed, feeding, node
from tests.rules.harness import assert_cures

X = fed(1, 2, 4, 6)
TORCH = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def by_scales(height, width, x=X, channels=1.0, **attributes):
    return node("Resize", x, None, [1.0, channels, height, width], **attributes)


CASES = [
    (
        "resize-not-of-image",
        "resize-by-sizes",
        by_scales(1.5, 0.5, mode="linear"),
        by_scales(0.5, 0.5, mode="linear"),
    ),
    ("resize-not-of-image", "gather-samples", by_scales(1.3, 1.3, fed("n", 2, 4, 6)), by_scales(2, 3)),
    ("resize-not-of-image", "gather-samples", by_scales(1, 1, fed("n", 2, 4, 6), 2.0), by_scales(1, 2)),
    ("resize-fixed-sampling", "gather-samples", by_scales(1.25, 1.25), by_scales(2, 2, **TORCH)),
    (
        "resize-fixed-sampling",
        "gather-samples",
        by_scales(2, 2, mode="linear", **TORCH),
        by_scales(2, 2, mode="linear"),
    ),
]


@pytest.mark.parametrize(("construct", "rewrite", "case", "harmless"), CASES)
def test_forms(construct, rewrite, case, harmless):
    assert_cures(construct, rewrite, case, harmless)


def test_region_maximum():
    regions = feeding([[0.5, 0.5, 4.0, 3.0]])
    largest, mean = (
        node("RoiAlign", X, regions, [0], mode=mode, sampling_ratio=2) for mode in ("max", "avg")
    )
    assert_cures("roi-align-maximum", "gather-regions", largest, mean)
