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
