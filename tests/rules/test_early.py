import pytest

from tests.cases import fed, graph, node, weights
from tests.rules.harness import assert_cures

CASES = [
    (
        "flatten-of-image",
        "reshape-instead",
        node("Flatten", fed("n", 3, 2, 2)),
        node("Flatten", fed("n", 3, 1, 1)),
    ),
    (
        "softmax-not-of-rows",
        "divide-exponentials",
        node("Softmax", fed(2, 3, "n"), axis=1),
        node("Softmax", fed(2, 3)),
    ),
    (
        "softmax-not-of-rows",
        "divide-exponentials",
        node("LogSoftmax", fed(2, 3), axis=0),
        node("LogSoftmax", fed(2, 3)),
    ),
    (
        "matrix-is-broadcast",
        "give-operands-all-axes",
        node("Sub", fed(1, 2, 3, 4), fed(3, 4)),
        node("Sub", fed(2, 3, 4), fed(4)),
    ),
    (
        "constant-behind-identity",
        "fold-constant",
        graph("t = Identity(w) y = Mul(x, t)", x=fed(2, 3), w=weights(2, 1)),
        graph("t = Identity(w) y = Mul(x, t)", x=fed(2, 3), w=weights(3)),
    ),
    (
        "matmul-of-stacks",
        "multiply-equal-stacks",
        node("MatMul", fed(2, 1, 3, 4), fed(5, 4, 2)),
        node("MatMul", fed(5, 3, 4), fed(5, 4, 2)),
    ),
    (
        "conv-transpose-1d",
        "convolve-spread-input",
        node("ConvTranspose", fed(1, 2, 5), weights(2, 3, 2)),
        node("ConvTranspose", fed(1, 2, 5, 5), weights(2, 3, 2, 2)),
    ),
    (
        "slice-backwards",
        "list-positions",
        node("Slice", fed(6), [5], [0], [0], [-2]),
        node("Slice", fed(6), [0], [5], [0], [2]),
    ),
]


@pytest.mark.parametrize(("construct", "rewrite", "case", "harmless"), CASES)
def test_forms(construct, rewrite, case, harmless):
    assert_cures(construct, rewrite, case, harmless)


def test_axes_become_attributes():
    case, harmless = node("ReduceSum", fed(2, 3), [1]), node("ReduceMax", fed(2, 3), axes=[1])
    assert_cures("axes-as-input", "convert-opset", case, harmless, write=12)
