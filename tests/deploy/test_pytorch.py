import numpy as np
import onnx
import pytest

import onnxfit
from tests.cases import run
from tests.real import IN_CI

if IN_CI:
    import torch
else:
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")


class Segmenter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm = torch.nn.Conv2d(3, 5, 3, padding=1), torch.nn.BatchNorm2d(5)
        self.dropout, self.activation = torch.nn.Dropout(0.5), torch.nn.Hardswish()

    def forward(self, image):
        x = self.dropout(self.activation(self.norm(self.conv(image))))
        x = torch.nn.functional.interpolate(x, scale_factor=2, mode="nearest")
        return x, x.argmax(dim=1)


class Unlike(torch.nn.Module):
    """It computes something else while it is being exported."""

    def forward(self, x):
        return x + (2 if torch.compiler.is_compiling() else 1)


def image():
    return torch.randn(1, 3, 8, 12, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("target", ["sentis-strict", "barracuda", "opset@12"])
def test_a_module_left_in_training_exports_verified(target, tmp_path, capsys):
    module = Segmenter()
    module.norm.eval()
    result = onnxfit.export(module, image(), target, tmp_path / "model.onnx")
    assert result.ok and result.verified, result.findings or result.verification
    assert "module's own outputs" in result.verification.notes[-1]
    assert (module.training, module.dropout.training, module.norm.training) == (True, True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert capsys.readouterr().out == ""
    assert onnxfit.check(result.output, target).ok
    for found, expected in zip(
        run(result.output, {"image": image().numpy()}), module.eval()(image()), strict=True
    ):
        np.testing.assert_allclose(found, expected.detach().numpy(), atol=1e-5)


def test_options_reach_the_exporter_and_the_repair(tmp_path):
    exporter = {"input_names": ["pixels"]}
    result = onnxfit.export(
        Segmenter(), {"image": image()}, "sentis", tmp_path / "m.onnx", exporter=exporter, std=2
    )
    assert result.verified
    assert onnx.load(result.output).graph.input[0].name == "pixels"


def test_an_export_that_differs_from_the_module_is_not_written(tmp_path):
    result = onnxfit.export(Unlike(), (image(),), "sentis", tmp_path / "model.onnx")
    assert not result.ok
    assert "Against the module" in result.verification.notes[0]
    assert list(tmp_path.iterdir()) == []


def test_a_failure_is_an_error_and_the_mode_is_restored(tmp_path):
    module = Segmenter()
    with pytest.raises(onnxfit.Error, match="does not run on example_inputs"):
        onnxfit.export(module, torch.ones(2), "sentis", tmp_path / "model.onnx")
    assert module.training


class Greedy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, a, b):
        a /= 255
        self.calls += 1
        return a - b


def test_the_callers_tensors_and_buffers_stay_as_they_were(tmp_path):
    module, inputs = Greedy(), {"b": image() * 2, "a": image()}
    result = onnxfit.export(module, inputs, "sentis", tmp_path / "model.onnx", exporter={"dynamo": False})
    assert result.verified, result.verification
    assert torch.equal(inputs["a"], image())
    assert module.calls.item() == 0
