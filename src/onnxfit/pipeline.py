"""The way a model travels: read, edit, simplify, legalize, and on to `finishing`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from onnxfit.edits import cuts
from onnxfit.edits.scales import hoist_slices
from onnxfit.finishing import Job, finish, meet_budget
from onnxfit.graph import facts, write
from onnxfit.graph.read import Source, copy_of, original, source_name
from onnxfit.graph.runtime import RunError
from onnxfit.legalize.findings import changes, findings
from onnxfit.legalize.layouts import layouts
from onnxfit.legalize.loop import Record, Step, legalize
from onnxfit.legalize.scan import Hit, Scanner
from onnxfit.options import FixOptions, Options
from onnxfit.reference import Edited, Reference
from onnxfit.results import CheckResult, Error, FixResult
from onnxfit.rules.registry import Rewrite
from onnxfit.shrink import budget, download, lossy
from onnxfit.simplify import simplify, tidy
from onnxfit.targets import Target
from onnxfit.verify.samples import Sample, unbatched
from onnxfit.verify.streaming import observe

_MOST_ROUNDS = 3


def check(source: Source, target: Target, options: Options) -> CheckResult:
    """Scans the model as it is, then repairs it dry, so that `fix` cannot disagree on what is fixable."""
    reference = Reference(source, options)
    edited = reference.build()
    model, samples, record = edited.model, reference.samples(edited), Record()
    hits = remaining = _scan(model, target, samples)
    memory, excesses = budget.measure(model, target), download.findings(model, target, options)
    if any(hit.calls_for_repair for hit in hits) or budget.is_exceeded(memory):
        remaining = _repair(edited, target, samples, options, record)
        known = {hit.key for hit in hits}
        hits += [hit for hit in _blockers(remaining) if hit.key not in known]
        excesses += budget.forecast(memory, model, target)
    return CheckResult(
        findings=(*excesses, *findings(hits, remaining, record)),
        memory=memory,
        **_report(reference, edited, target, remaining),
    )


def fix(
    source: Source, target: Target, output: Path, options: FixOptions, normalize: bool = True
) -> FixResult:
    """Without `normalize`, --scale, --mean and --std stay out of the graph, for a converter to apply."""
    lossy.check_options(options, target)
    reference = Reference(source, options, normalize)
    edited = reference.build()
    model, samples, record = edited.model, reference.samples(edited), Record()
    write.check_destination(output, [*original(model).files, *reference.other_files(samples, target)])
    unrepaired = replace(edited, model=copy_of(model))
    remaining = _repair(edited, target, samples, options, record)
    result = FixResult(
        findings=findings(remaining, remaining, record),
        changes=(*edited.changes, *edited.inexact, *changes(record)),
        before=edited.figures,
        after=write.figures(model),
        verification=None,
        output=None,
        **_report(reference, edited, target, remaining),
    )
    job = Job(reference, unrepaired, target, options, samples, model, record, result)
    if _blockers(remaining):
        meet_budget(job)  # for its findings, so that every problem is told at once
        return job.result
    return finish(job, output)


def _report(reference: Reference, edited: Edited, target: Target, remaining: list[Hit]) -> dict[str, Any]:
    """The fields that `check` and `fix` share."""
    cut_from, cut_at = _cuts(reference, remaining)
    return {
        "model": source_name(reference.source),
        "target": target.name,
        "backend": target.backend,
        "cut_from": cut_from,
        "cut_at": cut_at,
        "layouts": layouts(edited.model, target),
        "detector": edited.detector,
        "image": edited.image,
        "labels": edited.ending.labels,
    }


def _repair(
    edited: Edited, target: Target, samples: list[Sample], options: Options, record: Record
) -> list[Hit]:
    """Simplifies and legalizes in place, and returns the faults that remain."""
    model, ending = edited.model, edited.ending
    if ending.source and ending.detector and ending.detector.form == "stripped":
        hoist_slices(model, ending.source.outputs[0])
    scanner, simplifying = Scanner(model, target), options.get("simplify", True)

    def note(rewrite: Rewrite, node: ir.Node) -> None:
        record.steps.append(
            Step(rewrite, None, facts.label(node), tuple(str(value.name) for value in node.outputs))
        )

    if simplifying:
        simplify(model, scanner.objections, note)
    hits = _scan(model, target, samples)
    for _ in range(_MOST_ROUNDS):  # samples can show new risks in what the rewrites emitted
        steps = len(record.steps)
        if any(hit.calls_for_repair for hit in hits):
            legalize(model, target, record)
        if len(record.steps) == steps:
            break
        if simplifying:
            tidy(model, scanner.objections, note)
        hits = _scan(model, target, samples)
    return hits


def _scan(model: ir.Model, target: Target, samples: list[Sample]) -> list[Hit]:
    hits = Scanner(model, target).scan()
    if not samples:
        return hits
    try:
        observe(model, unbatched(samples, model))  # the scan has marked the tensors whose values matter
    except RunError as error:
        if not _blockers(hits):
            raise Error(f"ONNX Runtime cannot run the model on the sample: {error}") from None
    return Scanner(model, target).scan()


def _blockers(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.blocks]


def _cuts(reference: Reference, hits: list[Hit]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Judged on the model before its repair, as the user can name only the tensors that it had then."""
    stuck = {hit.node.outputs[0].name for hit in _blockers(hits) if hit.node is not None}
    if not stuck:
        return (), ()
    model = reference.build().model
    return cuts.suggest(model, (node for node in model.graph.all_nodes() if node.outputs[0].name in stuck))
