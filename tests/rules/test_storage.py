import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cases import fed, graph, node, weights
from tests.rules.harness import assert_rewrites, blockers, faulty


def adding(constant):
    return graph("t = Cast<to=1>(w) y = Add(x, t)", x=fed(3), w=constant)


@pytest.mark.parametrize("dtype", ["bool", "float16", "float64", "int8", "uint8"])
def test_a_constant_in_a_typed_field(dtype):
    case = adding(weights(3, dtype=dtype))
    stored = case.model.graph.initializer[0]
    target = faulty("typed-field-constant", types=[TensorProto.DataType.Name(stored.data_type).lower()])
    assert not blockers(case, target)
    stored.CopyFrom(helper.make_tensor("w", stored.data_type, [3], numpy_helper.to_array(stored)))
    assert_rewrites(case, target, "store-as-raw-data")


@pytest.mark.parametrize("dtype", ["int16", "uint16", "uint32", "uint64", "float16"])
def test_a_constant_of_a_type_that_the_target_cannot_read(dtype):
    target = faulty("constant-type", allowed=["float", "int32"])
    assert_rewrites(adding(weights(3, dtype=dtype)), target, "store-in-32-bits")


def test_a_large_double():
    target = faulty("large-double-constant", limit=2.0**31)
    assert_rewrites(adding(np.array([1e12, -1e30, 0.5])), target, "store-as-float32")
    assert not blockers(adding(np.array([1e9, -1, 0.5])), target)


@pytest.mark.parametrize("spelling", ["value_float=1.5", "value_floats=[1.0, 2.0, 3.0]", "value_int=2"])
def test_a_constant_in_shorthand(spelling):
    case = graph(f"w = Constant<{spelling}>() t = Cast<to=1>(w) y = Add(x, t)", x=fed(3))
    assert_rewrites(case, faulty("constant-shorthand"), "fold-constant")


def test_a_sparse_constant():
    case = graph("y = Add(x, w)", x=fed(3), w=[0.0, 2.0, 0.0])
    parts = numpy_helper.from_array(np.float32([2]), "w"), numpy_helper.from_array(np.array([1]))
    case.model.graph.ClearField("initializer")
    case.model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [3]))
    assert_rewrites(case, faulty("sparse-constant"), "write-plainly")


def test_a_local_function():
    case, inner = node("Relu", fed(3)), helper.make_node("Relu", ["a"], ["b"])
    function = helper.make_function("local", "Relu", ["a"], ["b"], [inner], case.model.opset_import)
    case.model.functions.append(function)
    case.model.opset_import.add(domain="local", version=1)
    case.model.graph.node[0].domain = "local"
    assert not assert_rewrites(case, faulty("local-function"), "write-plainly").functions


def test_a_repeated_metadata_key():
    case = node("Relu", fed(3))
    for value in ("first", "second"):
        case.model.metadata_props.add(key="author", value=value)
    assert len(assert_rewrites(case, faulty("repeated-metadata"), "write-plainly").metadata_props) == 1


def test_the_long_name_of_the_standard_domain():
    case = node("Softmax", fed(2, 3, 4))
    case.model.opset_import[0].domain = "ai.onnx"
    assert_rewrites(case, faulty("long-domain", operators=["Softmax"]), "write-plainly")
    assert not blockers(case, faulty("long-domain", operators=["Resize"]))


def test_dimensions_that_share_a_placeholder():
    target = faulty("shared-dimension-name")
    assert_rewrites(node("Shape", fed("?", "?")), target, "name-dimensions-apart")
    assert not blockers(node("Shape", fed("n", "n")), target)
    assert not blockers(node("Relu", fed("?", "?")), target)


@pytest.mark.parametrize(("inner", "output"), [("t", "t_out"), ("t_out", "t")])
def test_of_two_clashing_names_the_inner_one_changes(inner, output):
    case = graph(f"{inner} = Abs(x) {output} = Neg({inner})", outputs=output, x=fed(3))
    assert_rewrites(case, faulty("name-clash", suffix="_out"), "rename-inner-tensor")
    assert not blockers(case, faulty("name-clash", suffix="_out", after="Gemm"))


def test_faults_of_the_interface():
    case = graph("y = Abs(x)", outputs="y x", x=fed(2, 3, dtype="float64"))
    assert blockers(case, faulty("output-is-input"))
    assert blockers(case, faulty("interface-type", allowed=["float"]))
    assert blockers(case, faulty("input-rank-limit", limit=1))
    assert not blockers(case, faulty("input-rank-limit", limit=2))


def test_an_input_without_a_shape():
    case = node("Abs", fed("n"))
    assert not blockers(case, faulty("input-without-shape"))
    case.model.graph.input[0].type.tensor_type.ClearField("shape")
    assert blockers(case, faulty("input-without-shape"))
