"""The way a model travels: read, legalize, check again, verify, write."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import onnx
import onnx_ir as ir

from onnxfit.graph import write
from onnxfit.graph.read import Source, original, read_model, source_name
from onnxfit.graph.runtime import RunError
from onnxfit.legalize.findings import changes, findings
from onnxfit.legalize.loop import Record, legalize
from onnxfit.legalize.scan import Hit, Scanner
from onnxfit.options import Options
from onnxfit.results import CheckResult, Error, Figures, FixResult
from onnxfit.targets import Target
from onnxfit.verify.probing import observe
from onnxfit.verify.samples import Sample, load_samples
from onnxfit.verify.verifier import Subject, verify

_MOST_ROUNDS = 3


def check(source: Source, target: Target, options: Options) -> CheckResult:
    """The dry run of `fix`, so that the two cannot disagree on what is fixable."""
    model = read_model(source)
    samples = load_samples(options.get("sample"), model)
    hits, record = _scan(model, target, samples), Record()
    remaining = _repair(model, target, samples, hits, record)
    known = {hit.key for hit in hits}
    hits += [hit for hit in remaining if hit.blocks and hit.key not in known]
    found = findings(hits, remaining, record)
    return CheckResult(model=source_name(source), target=target.name, backend=target.backend, findings=found)


def fix(source: Source, target: Target, output: Path, options: Options) -> FixResult:
    model = read_model(source)
    write.check_destination(output, original(model).files)
    samples = load_samples(options.get("sample"), model)
    before, record = _figures(model), Record()
    remaining = _repair(model, target, samples, _scan(model, target, samples), record)
    result = FixResult(
        model=source_name(source),
        target=target.name,
        backend=target.backend,
        findings=findings(remaining, remaining, record),
        changes=changes(record),
        before=before,
        after=_figures(model),
        verification=None,
        output=None,
    )
    if any(hit.blocks for hit in remaining):
        return result
    with write.staged(model, output) as draft:
        # From here on the judge is the file itself, read as a stranger would read it.
        model = read_model(draft)
        if blockers := [hit for hit in Scanner(model, target).scan() if hit.blocks]:
            return replace(result, findings=findings(blockers, blockers, record))
        reference = Subject(read_model(source), None if isinstance(source, onnx.ModelProto) else Path(source))
        verification = verify(reference, Subject(model, draft), samples, _suspects(record))
        if verification.status == "mismatch":
            return replace(result, verification=verification)
        write.publish(draft, output)
    return replace(result, verification=verification, output=output)


def _scan(model: ir.Model, target: Target, samples: list[Sample]) -> list[Hit]:
    hits = Scanner(model, target).scan()
    if not samples:
        return hits
    try:
        observe(model, samples)  # the scan has marked the tensors whose values matter
    except RunError as error:
        if not any(hit.blocks for hit in hits):
            raise Error(f"ONNX Runtime cannot run the model on the sample: {error}") from None
    return Scanner(model, target).scan()


def _repair(
    model: ir.Model, target: Target, samples: list[Sample], hits: list[Hit], record: Record
) -> list[Hit]:
    """Legalizes, and returns what remains. Samples can show new risks in what the rewrites emitted."""
    for _ in range(_MOST_ROUNDS):
        steps = len(record.steps)
        if any(hit.blocks for hit in hits):
            legalize(model, target, record)
        if len(record.steps) == steps:
            break
        hits = _scan(model, target, samples)
    return hits


def _figures(model: ir.Model) -> Figures:
    nodes = sum(1 for _ in model.graph.all_nodes())
    return Figures(nodes=nodes, weight_bytes=write.weight_bytes(model), opset=model.opset_imports[""])


def _suspects(record: Record) -> dict[str, str]:
    return {
        name: f"the rewrite {step.rewrite.name} of '{step.place}'"
        for step in record.steps
        for name in step.tensors
    }
