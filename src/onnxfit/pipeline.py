"""The way a model travels: read, edit, simplify, legalize, check again, verify, write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from onnxfit.edits import cuts
from onnxfit.edits.scales import hoist_slices
from onnxfit.graph import facts, write
from onnxfit.graph.read import Source, copy_of, original, read_model, source_name
from onnxfit.graph.runtime import RunError
from onnxfit.legalize.findings import changes, findings
from onnxfit.legalize.layouts import layouts
from onnxfit.legalize.loop import Record, Step, legalize
from onnxfit.legalize.scan import Hit, Scanner
from onnxfit.options import FixOptions, Options
from onnxfit.reference import Edited, Reference
from onnxfit.results import Change, CheckResult, Error, Finding, FixResult
from onnxfit.rules.registry import Rewrite
from onnxfit.shrink import budget, download, lossy
from onnxfit.shrink.scrub import scrub
from onnxfit.simplify import simplify, tidy
from onnxfit.targets import Target
from onnxfit.verify.samples import Sample, unbatched
from onnxfit.verify.streaming import observe
from onnxfit.verify.verifier import Subject, verify

_MOST_ROUNDS = 3
_MOST_RERUN = 2  # samples on which the steps after narrowing are verified


def check(source: Source, target: Target, options: Options) -> CheckResult:
    """Scans the model as it is, then repairs it dry, so that `fix` cannot disagree on what is fixable."""
    reference = Reference(source, options)
    edited = reference.build()
    model, samples, record = edited.model, reference.samples(edited), Record()
    hits = remaining = _scan(model, target, samples)
    memory, excesses = budget.measure(model, target), download.findings(model, target, options)
    if any(hit.calls_for_repair for hit in hits) or budget.is_exceeded(memory):
        remaining = _repair(model, target, samples, options, record)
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
    if edited.ending.source and edited.detector and edited.detector.form == "stripped":
        hoist_slices(model, edited.ending.source.outputs[0])
    remaining = _repair(model, target, samples, options, record)
    result = FixResult(
        findings=findings(remaining, remaining, record),
        changes=(*edited.changes, *edited.inexact, *changes(record)),
        before=edited.figures,
        after=write.figures(model),
        verification=None,
        output=None,
        **_report(reference, edited, target, remaining),
    )
    job = _Job(reference, unrepaired, target, options, samples, model, record, result)
    if _blockers(remaining):
        _meet_budget(job)  # for its findings, so that every problem is told at once
        return job.result
    for step in (_narrow, _meet_budget, _scrub, _weigh):
        if not step(job):
            return job.result
    return _write(job, output)


@dataclass
class _Job:
    """A repaired model on its way to a file. Each step returns whether to go on."""

    reference: Reference
    edited: Edited
    """As it was before the repair."""
    target: Target
    options: FixOptions
    samples: list[Sample]
    model: ir.Model
    record: Record
    result: FixResult
    narrowed: lossy.Narrowed | None = None
    """The model as --fp16 or --int8 left it, which all later steps must equal."""

    def report(self, *made: Change, notes: Sequence[str] = (), **fields: Any) -> None:
        so_far = self.result
        self.result = replace(
            so_far, changes=(*so_far.changes, *made), notes=(*so_far.notes, *notes), **fields
        )

    def block(self, found: Sequence[Finding]) -> bool:
        if found:
            self.report(findings=(*found, *self.result.findings), verification=None)
        return not found

    def verify(self, subject: Subject) -> bool:
        earlier, suspects = self.result.verification, self.record.suspects()
        if self.narrowed is None or earlier is None:
            found = self.reference.verify(self.edited, self.samples, subject, suspects)
        else:
            later = verify(Subject(self.narrowed.model), subject, self.samples[:_MOST_RERUN], suspects)
            found = later if later.status == "mismatch" else earlier
        self.report(verification=found)
        return found.status != "mismatch"


def _narrow(job: _Job) -> bool:
    """The repair is verified first, as the error of a narrow type could hide a fault in it."""
    if not (job.options.get("fp16") or job.options.get("int8")):
        return True
    if not job.verify(Subject(job.model)):
        return False
    job.samples = unbatched(job.samples, job.model)
    job.narrowed = narrowed = lossy.narrow(
        job.model, job.result.detector, job.target, job.samples, job.options
    )
    job.model, job.record = copy_of(narrowed.model), Record()
    legalize(job.model, job.target, job.record)
    job.report(*narrowed.changes, *changes(job.record), notes=narrowed.notes, detector=narrowed.detector)
    return True


def _meet_budget(job: _Job) -> bool:
    fitting = budget.meet(job.model, job.target)
    job.report(*fitting.changes, notes=fitting.notes, memory_before=fitting.before, memory=fitting.after)
    return job.block(fitting.findings)


def _scrub(job: _Job) -> bool:
    if job.options.get("scrub"):
        job.report(scrub(job.model))
    return True


def _weigh(job: _Job) -> bool:
    job.report(after=write.figures(job.model))
    return job.block(download.findings(job.model, job.target, job.options))


def _write(job: _Job, output: Path) -> FixResult:
    with write.staged(job.model, output) as draft:
        # From here on the judge is the file itself, read as a stranger would read it.
        job.model = read_model(draft)
        blockers = _blockers(Scanner(job.model, job.target).scan())
        if (
            job.block(findings(blockers, blockers, job.record))
            and job.verify(Subject(job.model, draft))
            and _measure(job)
        ):
            write.publish(draft, output)
            job.report(output=output)
    return job.result


def _measure(job: _Job) -> bool:
    """Holds all that changes the answer, together, to the tolerance."""
    inexact = [*job.edited.inexact, *(job.narrowed.changes[-1:] if job.narrowed else ())]
    if not inexact:
        return True
    exact, samples = job.reference.runnable(like=job.model)
    split, bar = job.narrowed.split if job.narrowed else {}, lossy.tolerance(job.options)
    try:
        drift = lossy.measure(exact, job.model, split, job.edited.detector, samples, bar)
    except RunError as error:
        job.report(notes=[f"How much the answer changes could not be measured: {error}"])
        return bar is None
    largest = max(output.max_error for output in drift.outputs)
    measured = (
        replace(change, error=largest) if change in inexact else change for change in job.result.changes
    )
    job.result = replace(job.result, changes=tuple(measured))
    job.report(drift=drift, notes=lossy.verdict(drift, job.options))
    return drift.ok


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
    model: ir.Model, target: Target, samples: list[Sample], options: Options, record: Record
) -> list[Hit]:
    """Simplifies and legalizes in place, and returns the faults that remain."""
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
