from dataclasses import replace
from pathlib import Path

import onnx
import pytest

import onnxfit
from onnxfit.legalize.binding import validate
from onnxfit.targets import load_target
from tests.cases import fed, graph, node, weights

TOOLKIT_2 = "rk2118 rk3562 rk3566 rk3568 rk3576 rk3588 rv1103 rv1103b rv1106 rv1106b rv1126b".split()  # noqa: SIM905
LEGACY = ["rk1808", "rk3399pro", "rv1109", "rv1126"]
IMAGE = fed(1, 4, 8, 8)


@pytest.mark.parametrize("chip", [*TOOLKIT_2, *LEGACY])
def test_each_chip_takes_a_default_export_after_fix(chip, tmp_path):
    target = load_target(chip)
    validate(replace(target, file=Path(chip)))
    body = "c = Conv(x, w) h = HardSwish(c) y = ReduceMean(h, axes)"
    model = graph(body, opset=20, x=fed("batch", 4, 8, 8), w=weights(4, 4, 3, 3), axes=[2, 3]).model

    assert not onnxfit.check(model, chip).ok
    fixed = onnxfit.fix(model, chip, output=tmp_path / "fixed.onnx")

    assert fixed.verified
    written = onnx.load(fixed.output)
    expected = (chip, 19, 9) if chip in TOOLKIT_2 else (None, 11, 6)
    assert (target.platform, written.opset_import[0].version, written.ir_version) == expected


@pytest.mark.parametrize(
    ("op_type", "outcomes"),
    [
        ("Cos", {"rk3588": "slow", "rk3576": None, "rv1106": "fails", "rk2118": "fails"}),
        ("Exp", {"rk3588": "slow", "rv1106": "slow", "rk2118": "fails"}),
        ("Softmax", {"rk3588": None, "rk3566": "slow"}),
    ],
)
def test_the_cpu_blocks_where_it_lacks_the_kernel(op_type, outcomes):
    for chip, outcome in outcomes.items():
        found = onnxfit.check(node(op_type, IMAGE).model, chip).findings
        assert [finding.outcome for finding in found] == [outcome] * bool(outcome), chip
