"""Converts the probes to other opsets."""

import onnx
import pytest

import onnxfit
from tests.conformance.probes import load_probes

LEAST_CONVERTED = 0.95


def opset_of(model):
    return next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))


@pytest.mark.parametrize("opset", [11, 13])
def test_the_probes_above_an_opset_reach_it(opset, tmp_path):
    above = [probe for probe in load_probes() if opset_of(probe.model()) > opset]
    refused = {}
    for probe in above:
        path = probe.write(tmp_path / probe.name)
        result = onnxfit.fix(path, f"opset@{opset}", sample=path.with_name("inputs.npz"))
        if result.ok:
            assert result.verification.status != "unverified", probe.name
            assert opset_of(onnx.load(result.output)) == opset
            onnx.checker.check_model(result.output, full_check=True)
        else:
            assert result.verification is None, (probe.name, result.verification)
            refused[probe.name] = [(finding.nodes, finding.remedy) for finding in result.findings]
    assert all(nodes and remedy for reasons in refused.values() for nodes, remedy in reasons)
    assert len(refused) <= (1 - LEAST_CONVERTED) * len(above), refused
