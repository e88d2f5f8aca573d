"""Real models from ../shared/models. They keep their makers' licences, and so are not in the repository."""

import os
from pathlib import Path

import numpy as np
import pytest

import onnxfit
from tests.cases import assert_same_outputs

MODELS = Path(__file__).resolve().parents[2] / "shared" / "models"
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
pytestmark = pytest.mark.skipif(
    not MODELS.is_dir() and not os.environ.get("CI"), reason="../shared/models is absent"
)


def fixed(name, target, folder):
    model, sample = MODELS / name / "model.onnx", MODELS / name / "sample.npz"
    return onnxfit.fix(model, target, output=folder / "out.onnx", sample=sample)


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
