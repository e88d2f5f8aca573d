import pytest

import onnxfit
from onnxfit.legalize.binding import validate
from onnxfit.targets import builtin_names, load_target
from onnxfit.targets.overrides import read_operators
from tests.cases import fed, graph, node, weights

CHIPS = [name for name in builtin_names() if name.startswith(("stm32", "nrf", "rp2", "esp32"))]


def test_every_chip_has_a_budget():
    targets = {name: load_target(name) for name in CHIPS}
    assert len(targets) == 17
    assert all(target.ram and target.static_shapes for target in targets.values())
    assert [name for name, target in targets.items() if not target.flash] == ["stm32n657"]
    assert (targets["stm32f407"].ram, targets["stm32f407"].flash) == (128 * 1024, 1024 * 1024)


def test_a_users_file_can_extend_a_chip(tmp_path):
    (path := tmp_path / "board.toml").write_text('extends = "stm32n657"\nram = "1MiB"\ncopies = ["padding"]')
    validate(target := load_target(path))
    assert (target.ram, target.copies, "Conv" in target.operators) == (2**20, ("padding",), True)


@pytest.mark.parametrize(
    ("case", "construct"),
    [
        (node("Mish", fed(1, 4), opset=18), "unsupported-operator"),
        (node("Relu", fed(1, 4), opset=21), "opset-range"),
        (node("Softmax", fed(1, 3, 4)), "softmax-not-of-rows"),
        (node("Softmax", fed(1, 3, 4), opset=11, axis=1), "softmax-flattens"),
        (node("HardSigmoid", fed(1, 3, 4, 4)), "operand-rank"),
        (node("MatMul", fed(1, 2, 3, 4), fed(1, 2, 4, 3)), "matmul-of-stacks"),
        (node("Einsum", fed(1, 3, 4), fed(1, 4, 2), equation="bij,bjk->bik"), "operand-rank"),
        (node("MaxPool", fed(1, 2, 8, 8), kernel_shape=[2, 2], dilations=[2, 2]), "pool-dilation"),
        (node("Resize", fed(1, 1, 4, 4), None, [1.0, 1.0, 2.0, 2.0], mode="cubic"), "resize-cubic"),
        (node("Pad", fed(1, 2, 4), [0, 0, 1, 0, 0, 1], mode="wrap", opset=19), "pad-mode"),
        (node("PRelu", fed(1, 4), fed(1, 4)), "run-time-operand"),
        (node("Gather", weights(9, 4), fed(1, 3, dtype="int32")), "batch-axis-changes"),
        (node("Reshape", fed(1, 6), [1, 2, 3], allowzero=1), "attribute-is-set"),
    ],
)
def test_the_limits_of_st_edge_ai_are_repaired(case, construct, tmp_path):
    assert construct in {finding.construct for finding in onnxfit.check(case.model, "stm32f407").findings}
    result = onnxfit.fix(case.model, "stm32f407", output=tmp_path / "out.onnx")
    assert result.verified, result.findings
    assert onnxfit.check(result.output, "stm32f407").ok


@pytest.mark.parametrize(
    "content",
    [
        b"Conv\nMaxPool\nRelu\n",
        b"conv, MAXPOOL,relu",
        b'["Conv", "MAX_POOL", "onnx::Relu"]  // Gemm is planned',
        b"# no Gemm\r\n- Conv-11\r\n| ai.onnx.MaxPool | 12 |\r\n* Relu (14)",
        "Conv MaxPool Relu".encode("utf-16"),
        "Conv\u3001MaxPool\uff0cRelu".encode("utf-8-sig"),
    ],
)
def test_a_list_of_operators_is_read_as_people_paste_it(content, tmp_path):
    (path := tmp_path / "list.txt").write_bytes(content)
    assert read_operators(path) == {"Conv", "MaxPool", "Relu"}


def test_operators_outside_the_standard(tmp_path):
    (path := tmp_path / "list.txt").write_text("gelu qlinearadd zipmap com.acme.Magic")
    assert read_operators(path) == {"Gelu", "com.microsoft.QLinearAdd", "ai.onnx.ml.ZipMap", "com.acme.Magic"}


def test_the_list_replaces_the_targets_own(cli, tmp_path):
    graph("y = Relu(x)", x=fed(1, 4)).save(tmp_path / "model.onnx")
    (tmp_path / "list.txt").write_text("Max, Rleu")
    shown = cli("fix", "model.onnx", "-t", "stm32f407", "--operators", "list.txt")
    assert "Rleu (did you mean 'Relu'?)" in shown.stderr
    assert onnxfit.inspect(tmp_path / "model.stm32f407.onnx").operators == {"Max": 1}


@pytest.mark.parametrize(("name", "cause"), [("absent.txt", "cannot read"), ("list.txt", "no ONNX operator")])
def test_a_list_that_is_none(name, cause, tmp_path):
    (tmp_path / "list.txt").write_text("CONV_2D FULLY_CONNECTED")
    with pytest.raises(onnxfit.Error, match=cause):
        onnxfit.check(node("Relu", fed(4)).model, "mcu", operators=tmp_path / name)
