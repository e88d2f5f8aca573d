"""Real models from ../shared/models. They keep their makers' licences, and so are not in the repository."""

import numpy as np
import onnx
import pytest

import onnxfit
from tests.cases import assert_same_outputs
from tests.real import EVERY_MODEL, MODELS, minilm, needs_models

FINE_AS_THEY_ARE = [
    "mlagents_volleyball",
    "mobilenetv3s_dynamo",
    "ppocr_v2_cls",
    "selfie_barracuda",
    "st_ssd_mobilenet",
    "ultraface_rfb320",
    "yolov5n_coco",
    "yolov8n_default",
]
pytestmark = needs_models


def fixed(name, target, folder, **options):
    model, sample = MODELS / name / "model.onnx", MODELS / name / "sample.npz"
    return onnxfit.fix(
        model, target, output=folder / "out.onnx", sample=sample if sample.exists() else None, **options
    )


@pytest.mark.parametrize("target", ["sentis@2.4", "sentis@1.3"])
@pytest.mark.parametrize("name", ["unet_dynamo", "mobilenetv3s_dynamo", "yolov8n_nms"])
def test_the_result_is_verified_and_passes_check(name, target, tmp_path):
    result = fixed(name, target, tmp_path)
    assert result.verified, result.findings or result.verification
    assert onnxfit.check(result.output, target).ok
    with np.load(MODELS / name / "sample.npz") as sample:
        assert_same_outputs(result.model, result.output, dict(sample), tolerance=1e-3)


@pytest.mark.parametrize(
    ("name", "target"), [("unet_dynamo", "2.4"), ("unet_dynamo", "1.3"), ("yolov8n_nms", "1.3")]
)
def test_a_model_that_sentis_mishandles_is_blocked(name, target):
    assert not onnxfit.check(MODELS / name / "model.onnx", f"sentis@{target}").ok


@pytest.mark.parametrize("target", ["sentis@2.4", "sentis@1.3"])
@pytest.mark.parametrize("name", FINE_AS_THEY_ARE)
def test_no_rewrite_touches_a_model_that_was_fine(name, target, tmp_path):
    result = fixed(name, target, tmp_path)
    assert result.verified, result.findings or result.verification
    assert [change for change in result.changes if change.construct] == []


@pytest.mark.parametrize("opset", [13, 11, 9])
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_every_model_reaches_an_older_opset(name, opset, tmp_path):
    result = fixed(name, f"opset@{opset}", tmp_path)
    if (name, opset) == ("yolov8n_nms", 9):
        assert [finding.remedy for finding in result.findings] == ["opset 9 has no NonMaxSuppression"]
        assert fixed(name, "opset@9", tmp_path, cut_at=result.cut_at).ok
        return
    assert result.verified, result.findings or result.verification
    onnx.checker.check_model(result.output, full_check=True)


@pytest.mark.parametrize("name", ["unet_dynamo", "mobilenetv3s_dynamo", "yolov8n_default"])
def test_the_strict_result_suits_the_oldest_and_the_newest_sentis(name, tmp_path):
    result = fixed(name, "sentis-strict", tmp_path)
    assert result.verified, result.findings or result.verification
    assert all(onnxfit.check(result.output, target).ok for target in ("sentis@1.2", "sentis", "opset@13"))


def test_a_recurrent_model_is_unrolled_and_keeps_its_state_input(tmp_path):
    result = fixed("gru_dynamo", "sentis@2.4", tmp_path)
    assert result.verified
    assert [value.name for value in onnx.load(result.output).graph.input] == ["input", "h0"]


def test_a_frozen_sample_rate_removes_the_if(tmp_path):
    options = {"freeze": "sr=16000", "shape": ["input=1x576", "state=2x1x128"]}
    model = MODELS / "silero_vad" / "model.onnx"
    assert not onnxfit.check(model, "sentis@2.4").ok
    assert onnxfit.fix(model, "sentis@2.4", output=tmp_path / "out.onnx", **options).verified


@pytest.mark.parametrize("target", ["opset@13", "opset@11", "opset@9", "sentis@2.4"])
@pytest.mark.parametrize("file", ["model.onnx", "model_quantized.onnx"])
def test_a_text_encoder(file, target, tmp_path):
    assert onnxfit.fix(minilm(file), target, output=tmp_path / "out.onnx").verified


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_every_model_is_repaired_for_barracuda(name, tmp_path):
    options = (
        {"freeze": "sr=16000", "shape": ["input=1x576", "state=2x1x128"]} if name == "silero_vad" else {}
    )
    result = fixed(name, "barracuda", tmp_path, **options)
    if name in ("yolo26n_end2end", "yolov8n_nms"):
        result = fixed(name, "barracuda", tmp_path, cut_at=result.cut_at)
    assert result.ok, result.findings or result.verification


@pytest.mark.parametrize("name", ["ppocr_v2_cls", "selfie_barracuda", "st_ssd_mobilenet"])
def test_a_model_that_barracuda_gets_wrong_is_blocked(name):
    assert not onnxfit.check(MODELS / name / "model.onnx", "barracuda").ok


@pytest.mark.parametrize("name", ["mlagents_volleyball", "ultraface_rfb320"])
def test_a_model_that_barracuda_runs_passes(name):
    assert onnxfit.check(MODELS / name / "model.onnx", "barracuda").ok
