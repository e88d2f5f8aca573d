import onnx
import pytest

import onnxfit
from tests.cases import fed, graph, weights


@pytest.mark.parametrize(("name", "shape"), [("t", [2, 3]), ("w", [3])])
def test_a_stale_type_is_a_finding_and_is_mended(name, shape, tmp_path):
    model = graph("t = Mul(x, w) y = Relu(t)", x=fed(2, 3), w=weights(3)).model
    model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, shape))
    (finding,) = onnxfit.check(model, "opset@15").findings
    assert (finding.construct, finding.nodes, finding.fixable) == ("stale-declaration", (name,), True)
    result = onnxfit.fix(model, "opset@15", output=tmp_path / "out.onnx")
    assert result.verified
    assert [change.rewrite for change in result.changes] == ["declare-true-types"]
    onnx.checker.check_model(result.output, full_check=True)


def test_metadata_in_gbk_is_read(tmp_path):
    model = graph("y = Relu(x)", x=fed(2)).model
    onnx.helper.set_model_props(model, {"names": "['XXXX']"})
    (path := tmp_path / "model.onnx").write_bytes(
        model.SerializeToString().replace(b"XXXX", "红灯".encode("gbk"))
    )
    result = onnxfit.fix(path, "sentis")
    assert (result.verified, result.labels) == (True, ("红灯",))


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("y = Transpose<perm=[0,1]>(x)", "perm has 2 axes"),
        ("y = Gelu<axis=1>(x)", "not written as any opset has it"),
        ('y = MaxPool<kernel_shape=[1], auto_pad="SAME">(x)', "auto_pad cannot be 'SAME'"),
        ("s = Constant<value = float[3] {1,1,0}>() y = Resize(x, , s)", "not above 0"),
    ],
)
def test_what_inference_lets_pass_is_no_ok(body, detail):
    text = f'<ir_version: 8, opset_import: ["": 15]> g (float[1,2,3] x) => (float[] y) {{ {body} }}'
    (finding,) = onnxfit.check(onnx.parser.parse_model(text), "opset@15").findings
    assert finding.construct == "invalid-node"
    assert detail in finding.details[0]
