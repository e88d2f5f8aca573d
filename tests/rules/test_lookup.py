import numpy as np
import pytest

from tests.cases import fed, feeding, graph, node, weights
from tests.rules.harness import assert_cures, assert_declines, assert_rewrites, blockers, faulty, lacking

CLASSES, END = feeding([[0, 3], [-1, 2]]), 2**63 - 1
CASES = [
    (
        "negative-index",
        "count-indices-from-the-front",
        node("Gather", fed(4, 2), [-1, 0]),
        node("Gather", fed(4, 2), [3, 0]),
    ),
    (
        "gather-index-rank",
        "gather-by-list",
        node("Gather", fed("n", 4), [[0, 1], [3, 2]], axis=1),
        node("Gather", weights(4, 3), CLASSES),
    ),
    (
        "gather-index-rank",
        "gather-by-list",
        node("Gather", fed(2, 3, 4), 1, axis=-2),
        node("Gather", fed(2, 3, 4), 1, axis=1),
    ),
    (
        "gather-index-rank",
        "gather-by-list",
        graph("j = Add(i, k) y = Gather(x, j)", x=fed(4, 2), i=feeding(1), k=[0, 2]),
        graph("j = Add(k, i) y = Gather(x, j)", x=fed(4, 2), i=feeding(1), k=[0, 2]),
    ),
    (
        "slice-length-rounded",
        "list-positions",
        node("Slice", fed(7), [0], [END], [0], [3]),
        node("Slice", fed(7), [0], [END], [0], [2]),
    ),
    (
        "slice-length-rounded",
        "list-positions",
        node("Slice", fed(7), [-9], [3]),
        node("Slice", fed(7), [-7], [3]),
    ),
    (
        "slice-length-rounded",
        "list-positions",
        node("Slice", fed(7), [-1], [-END], [0], [-1]),
        node("Slice", fed(7), [5], [0], [0], [-1]),
    ),
    (
        "one-hot-form",
        "compare-with-classes",
        node("OneHot", CLASSES, 4, [0.0, 1.0], axis=1),
        node("OneHot", CLASSES, 4, [0.0, 1.0]),
    ),
    (
        "one-hot-form",
        "compare-with-classes",
        node("OneHot", CLASSES, 4, [0.1, 0.9]),
        node("OneHot", CLASSES, 4, [-2.0, 3.0]),
    ),
    (
        "non-zero-axes",
        "search-flattened",
        node("NonZero", fed(1, 3, 2, 4, dtype=bool)),
        node("NonZero", fed(3, 4, dtype=bool)),
    ),
    (
        "top-k-attribute",
        "rank-by-counting",
        node("TopK", fed(5, 3), k=2, axis=0, opset=9, outputs="y z"),
        node("TopK", fed(5, 3), [2], outputs="y z"),
    ),
]


@pytest.mark.parametrize(("construct", "rewrite", "case", "harmless"), CASES)
def test_forms(construct, rewrite, case, harmless):
    assert_cures(construct, rewrite, case, harmless)


def test_an_index_fed_at_run_time_blocks_only_if_a_sample_is_negative():
    case, target = node("Gather", weights(4, 3), CLASSES), faulty("negative-index", "risk")
    assert not blockers(case, target)
    assert_rewrites(case, target, "count-indices-from-the-front", sampled=True)


@pytest.mark.parametrize("largest", [0, 1])
def test_ties_keep_their_order(largest):
    case = node("TopK", feeding([[1.0, 3, 3, 1, 2], [0, 0, 0, 0, 0]]), [4], largest=largest, outputs="y z")
    assert_rewrites(case, faulty("top-k-ties", "risk"), "rank-by-counting", sampled=True)


def test_finding_nothing_has_no_cure():
    target = faulty("nothing-found", "risk")
    assert not blockers(node("NonZero", feeding([0.0, 1.0])), target, sampled=True)
    assert_declines(node("NonZero", feeding([0.0, 0.0])), target, "no exact rewrite", sampled=True)


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax(opset):
    assert_rewrites(
        node("Hardmax", fed(2, 3, 4), axis=1, opset=opset), lacking("Hardmax"), "mark-first-maximum"
    )


@pytest.mark.parametrize("given", [np.array, feeding])
def test_scatter_without_a_scatter(given):
    case = node("ScatterND", fed(3, 4, 2), given([[0, 1], [-1, 3], [1, -4]]), fed(3, 2))
    assert_rewrites(case, faulty("listed-operator", operators=["ScatterND"]), "gather-updates-or-data")


def test_scatter_by_elements_becomes_one_by_coordinates():
    case = node("ScatterElements", fed(5), [4, -5], fed(2))
    assert_rewrites(case, lacking("Scatter", "ScatterElements"), "scatter-by-coordinates")
