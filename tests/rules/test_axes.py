import numpy as np
import pytest

from tests.cases import fed, graph, node, weights
from tests.rules.harness import assert_cures, assert_rewrites, blockers, faulty, lacking, repair

HIGH_RANK = faulty("high-rank-operator", limit=4, operators=["Relu"])
VOLUME = fed(2, 3, 4, 2, 3)

# The construct, its rewrite, a case that has it, and a near one that has not.
CASES = [
    (
        "scalar-against-unit-vector",
        "unsqueeze-scalar",
        node("Greater", fed(), [0.5]),
        node("Greater", fed(1), [0.5]),
    ),
    (
        "squeeze-axes",
        "reshape-instead",
        node("Squeeze", fed(1, 1, 3), [0, 1]),
        node("Squeeze", fed(2, 3, 1, 1), [2, 3]),
    ),
    ("squeeze-axes", "reshape-instead", node("Squeeze", fed(1, 3, 1)), node("Squeeze", fed(3, 1), [-1])),
    (
        "squeeze-axes",
        "squeeze-one-by-one",
        node("Unsqueeze", fed("n", "m"), [-4, 1]),
        node("Unsqueeze", fed("n", "m"), [1]),
    ),
    (
        "flatten-axis",
        "reshape-instead",
        node("Flatten", fed("n", 3, 4), axis=2),
        node("Flatten", fed("n", 3, 4), axis=-2),
    ),
    ("flatten-axis", "reshape-instead", node("Flatten", fed(5), axis=0), node("Flatten", fed(1, 5), axis=0)),
    ("reduce-axes", "reduce-then-squeeze", node("ReduceMax", fed(2, "n")), node("ReduceMax", fed("n"))),
    (
        "reduce-axes",
        "reduce-then-squeeze",
        node("ReduceMean", fed(2, 3, 4), axes=[-2, -1], keepdims=0),
        node("ReduceMean", fed(2, 3, 4), axes=[1, 2], keepdims=0),
    ),
    (
        "reduce-axes",
        "apply-to-elements",
        node("ReduceSum", fed(2, 3), noop_with_empty_axes=1),
        node("ReduceSum", fed(1, 3), noop_with_empty_axes=1),
    ),
    (
        "arg-max-last-index",
        "search-backwards",
        node("ArgMax", fed(30, dtype="int32"), select_last_index=1),
        node("ArgMax", fed(30), select_last_index=0),
    ),
    ("softmax-default-axis", "write-axis", node("Softmax", fed(2, 3, 4)), node("Softmax", fed(2, 3))),
    (
        "transpose-default-order",
        "write-perm",
        node("Transpose", fed(2, 3)),
        node("Transpose", fed(2, 3), perm=[1, 0]),
    ),
    ("transpose-of-vector", "pass-through", node("Transpose", fed(3)), node("Transpose", fed(2, 3))),
    ("expand-adds-axes", "match-ranks", node("Expand", fed(3), [2, 4, 3]), node("Expand", fed(1, 3), [4, 3])),
    (
        "operand-broadcast-twice",
        "give-operands-all-axes",
        graph("y = Max(x, x, w)", x=fed(3), w=weights(2, 3)),
        graph("y = Max(x, x, w)", x=fed(2, 3), w=weights(3)),
    ),
    (
        "where-broadcasts-condition",
        "expand-condition",
        node("Where", fed(3, dtype=bool), fed("n", 3), 0.0),
        node("Where", fed("n", 3, dtype=bool), fed(3), 0.0),
    ),
    (
        "matmul-vector",
        "multiply-as-matrices",
        node("MatMul", fed(3), fed(2, 3, 4)),
        node("MatMul", fed(1, 3), fed(2, 3, 4)),
    ),
    (
        "matmul-vector",
        "multiply-as-matrices",
        node("MatMul", fed(3), fed(3)),
        node("MatMul", fed(2, 3), fed(3, 1)),
    ),
    (
        "expand-partial-shape",
        "write-whole-shape",
        graph("t = Expand(x, s) y = Relu(t)", x=fed(1, 3), s=[2, 1]),
        graph("t = Expand(x, s) y = Relu(t)", x=fed(1, 3), s=[2, 3]),
    ),
    (
        "expand-partial-shape",
        "expand-by-tiling",
        graph("t = Expand(x, s) y = Relu(t)", x=fed("n", 1), s=[1, 4]),
        node("Expand", fed("n", 1), [1, 4]),
    ),
]


@pytest.mark.parametrize(("construct", "rewrite", "case", "harmless"), CASES)
def test_forms(construct, rewrite, case, harmless):
    assert_cures(construct, rewrite, case, harmless)


@pytest.mark.parametrize(
    ("rewrite", "case"),
    [
        ("merge-axes-around", node("Mul", VOLUME, weights(3))),
        ("merge-axes-around", node("ArgMax", VOLUME, axis=2, keepdims=0)),
        ("reduce-axis-by-axis", node("ReduceMean", VOLUME, axes=[1, -2], keepdims=0)),
        ("merge-axes-around", node("Split", VOLUME, [1, 3], axis=2, outputs="y z")),
        ("merge-axes-around", node("MatMul", VOLUME, weights(3, 2))),
        ("reshape-instead", node("Flatten", VOLUME)),
        ("merge-spatial-axes", node("GlobalMaxPool", fed("n", 3, 4, 2, 3))),
        ("merge-spatial-axes", node("InstanceNormalization", VOLUME, weights(3), weights(3))),
        ("concatenate-copies", node("Tile", VOLUME, [1, 2, 1, 1, 3])),
    ],
)
def test_high_rank(rewrite, case):
    assert_rewrites(case, HIGH_RANK, rewrite)


def test_moves_and_listed_operators_keep_their_high_rank():
    assert not blockers(graph("t = Relu(x) y = Transpose(t)", x=VOLUME), HIGH_RANK)


def test_random_numbers_keep_their_shape():
    case = graph("r = RandomNormal <shape=[2, 3, 4]> () y = Add(x, r)", x=fed(4))
    result, applied = repair(case, faulty("random-of-odd-rank"))
    assert "draw-as-matrix" in applied
    assert [each.op_type for each in result.graph.node] == ["RandomNormal", "Reshape", "Add"]


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize(
    "op_type", ["ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare"]
)
def test_reductions_around_a_sum(op_type, keepdims):
    x = fed(2, "n", 3, values=lambda random, shape: np.abs(random.normal(0, 200, shape)))
    assert_rewrites(node(op_type, x, axes=[0, 2], keepdims=keepdims), lacking(op_type), "reduce-by-summing")
