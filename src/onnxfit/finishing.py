"""From a repaired model to its file: shrink, save aside, check again, verify, measure, publish."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from onnxfit.graph import write
from onnxfit.graph.read import copy_of, read_model
from onnxfit.graph.runtime import RunError
from onnxfit.legalize.findings import changes, findings
from onnxfit.legalize.loop import Record, legalize
from onnxfit.legalize.scan import Scanner
from onnxfit.options import FixOptions
from onnxfit.reference import Edited, Reference
from onnxfit.results import Change, Finding, FixResult
from onnxfit.shrink import budget, download, lossy
from onnxfit.shrink.scrub import scrub
from onnxfit.targets import Target
from onnxfit.verify.samples import Sample, unbatched
from onnxfit.verify.verifier import Subject, verify

_MOST_RERUN = 2  # samples on which the steps after narrowing are verified


@dataclass
class Job:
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
    weights_only: bool = False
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


def finish(job: Job, output: Path) -> FixResult:
    spare = copy_of(job.model) if job.options.get("fp16") else None
    result = _run_steps(replace(job), output)
    if spare is None or result.drift is None or result.drift.ok:
        return result
    # Float16 arithmetic was too coarse. Its weights alone save as much, and may do.
    job.report(notes=[f"Computing in float16 would change the answer by {result.drift.error:.2g}."])
    return _run_steps(replace(job, model=spare, edited=job.reference.build(), weights_only=True), output)


def _run_steps(job: Job, output: Path) -> FixResult:
    for step in (_narrow, meet_budget, _scrub, _weigh):
        if not step(job):
            return job.result
    return _write(job, output)


def _narrow(job: Job) -> bool:
    """The repair is verified first, as the error of a narrow type could hide a fault in it."""
    if not (job.options.get("fp16") or job.options.get("int8")):
        return True
    if not job.verify(Subject(job.model)):
        return False
    job.samples = unbatched(job.samples, job.model)
    job.narrowed = narrowed = lossy.narrow(
        job.model, job.result.detector, job.target, job.samples, job.options, job.weights_only
    )
    job.model, job.record = copy_of(narrowed.model), Record()
    legalize(job.model, job.target, job.record)
    job.report(*narrowed.changes, *changes(job.record), notes=narrowed.notes, detector=narrowed.detector)
    return True


def meet_budget(job: Job) -> bool:
    fitting = budget.meet(job.model, job.target)
    job.report(*fitting.changes, notes=fitting.notes, memory_before=fitting.before, memory=fitting.after)
    return job.block(fitting.findings)


def _scrub(job: Job) -> bool:
    if job.options.get("scrub"):
        job.report(scrub(job.model))
    return True


def _weigh(job: Job) -> bool:
    job.report(after=write.figures(job.model))
    return job.block(download.findings(job.model, job.target, job.options))


def _write(job: Job, output: Path) -> FixResult:
    with write.staged(job.model, output) as draft:
        # From here on the judge is the file itself, read as a stranger would read it.
        job.model = read_model(draft)
        blockers = [hit for hit in Scanner(job.model, job.target).scan() if hit.blocks]
        if (
            job.block(findings(blockers, blockers, job.record))
            and job.verify(Subject(job.model, draft))
            and _measure(job)
        ):
            write.publish(draft, output)
            job.report(output=output)
    return job.result


def _measure(job: Job) -> bool:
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
