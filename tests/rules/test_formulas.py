import numpy as np
import pytest

from tests.cases import fed, feeding, node
from tests.rules.harness import assert_rewrites, faulty, lacking

X, TRUTHS = fed(3, "n"), fed(4, 5, dtype="bool")
EDGES = feeding([-3.0, -1.5, -1e-3, 0, 1e-3, 0.5, 1, 20])


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "rewrite"),
    [
        ("Min", [X, X, fed(3, 1)], {}, "negate-maximum"),
        ("Min", [feeding([-(2**63), 4, 1]), [2]], {}, "negate-maximum"),
        ("Min", [0.25, X], {}, "clip-at-bound"),
        ("Max", [X, 0.25], {}, "clip-at-bound"),
        ("Mean", [X, X, 1.0], {}, "add-operands"),
        ("Sum", [X, X, X], {}, "add-operands"),
        ("Neg", [X], {}, "multiply-by-minus-one"),
        ("Or", [TRUTHS, TRUTHS], {}, "negate-logic"),
        ("Xor", [TRUTHS, TRUTHS], {}, "negate-logic"),
        ("Ceil", [EDGES], {}, "floor-of-negative"),
        ("Sign", [EDGES], {}, "compare-both-ways"),
        ("Sign", [fed(20, dtype="int32")], {}, "compare-both-ways"),
        ("Celu", [EDGES], {"alpha": 2.0}, "scale-elu"),
        ("Selu", [EDGES], {"gamma": 3.0}, "scale-elu"),
        ("Cosh", [EDGES], {}, "combine-waves"),
        ("Sinh", [EDGES], {}, "combine-waves"),
        ("Tan", [EDGES], {}, "combine-waves"),
        ("Asinh", [EDGES], {}, "take-logarithm"),
        ("Acosh", [feeding([1, 1.5, 300.0])], {}, "take-logarithm"),
        ("Atanh", [feeding([-0.99, 0, 0.3])], {}, "take-logarithm"),
        ("ReduceProd", [fed(2, 7, 3)], {"axes": [1, -1], "keepdims": 0}, "multiply-halves"),
        ("ReduceProd", [fed(2, 3)], {}, "multiply-halves"),
    ],
)
def test_formula(op_type, inputs, attributes, rewrite):
    assert_rewrites(node(op_type, *inputs, **attributes), lacking(op_type), rewrite)


def test_abs_of_integers():
    case = node("Abs", fed(20, dtype="int64"))
    assert_rewrites(case, faulty("integer-input", operators=["Abs"]), "compare-both-ways")


@pytest.mark.parametrize("attributes", [{}, {"detect_negative": 0}, {"detect_positive": 0}])
def test_infinity_is_found_without_a_large_constant(attributes):
    case = node("IsInf", feeding([np.inf, -np.inf, np.nan, 0, 1e-45, 3.4e38]), **attributes)
    assert_rewrites(case, faulty("listed-operator", operators=["IsInf"]), "equals-its-half")
