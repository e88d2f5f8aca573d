"""The model as the user asks for it: read and edited. Every repair must compute the same as this."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import onnx_ir as ir

from onnxfit.edits import cuts, inputs
from onnxfit.edits.dequantize import dequantize
from onnxfit.graph import schemas, signature, write
from onnxfit.graph.facts import fact
from onnxfit.graph.read import Source, original, read_model
from onnxfit.graph.runtime import RunError, Tensors
from onnxfit.legalize.binding import standard_operators
from onnxfit.legalize.loop import Record, legalize
from onnxfit.options import Options
from onnxfit.results import Change, Detector, Error, Figures, Verification
from onnxfit.rules.registry import qualified_name
from onnxfit.targets import Target
from onnxfit.verify.edits import carried_to_cut, drift, edit_problem
from onnxfit.verify.samples import Sample, load_samples, unbatched
from onnxfit.verify.verifier import Subject, verify


@dataclass(frozen=True)
class Edited:
    model: ir.Model
    changes: list[Change]
    frozen: Tensors
    figures: Figures
    """Those of the file, before any edit."""
    detector: Detector | None = None


@dataclass(frozen=True)
class Reference:
    source: Source
    options: Options
    normalize: bool = True

    def _pinned(self) -> tuple[ir.Model, list[Change]]:
        model = read_model(self.source)
        return model, inputs.pin_shapes(model, self.options.get("shape"), self.options.get("dim"))

    def build(self, approximate: bool = True) -> Edited:
        """A new copy each time, as repairing changes it in place."""
        model, changes = self._pinned()
        figures = write.figures(model)
        original(model).former_inputs += [str(value.name) for value in model.graph.inputs]
        frozen = inputs.freeze(model, self.options.get("freeze"))
        changes += inputs.describe_frozen(frozen)
        changes += cuts.cut(model, self.options.get("cut_from"), self.options.get("cut_at"))
        if approximate and self.options.get("dequantize"):
            changes += dequantize(model)
        return Edited(model, changes, frozen, figures)

    def samples(self, edited: Edited) -> list[Sample]:
        """The user's samples. They are for the whole model, or else for the inputs that a cut made."""
        given = self.options.get("sample")
        if given and self.options.get("cut_from"):
            whole, _ = self._pinned()
            original(whole).former_inputs += list(edited.frozen)
            inputs.freeze(whole, self.options.get("freeze"))
            with contextlib.suppress(Error, RunError):
                return carried_to_cut(whole, edited.model, load_samples(given, whole), {})
        return load_samples(given, edited.model)

    def measured(self, edited: Edited, samples: list[Sample]) -> list[Change]:
        """The edits, those that approximate with their error. Call it before the model is repaired."""
        if all(change.rewrite != "dequantize" for change in edited.changes):
            return edited.changes
        error = drift(self.build(approximate=False).model, edited.model, samples)
        return [
            replace(change, error=error) if change.rewrite == "dequantize" else change
            for change in edited.changes
        ]

    def verify(self, result: Subject, suspects: dict[str, str]) -> Verification:
        edited, notes = self.build(), []
        if edited.frozen or self.options.get("cut_from") or self.options.get("cut_at"):
            try:
                problem = edit_problem(self._pinned()[0], self.build(approximate=False).model, edited.frozen)
            except RunError as error:
                problem = None
                notes.append(f"The edits themselves were not compared with the whole model: {error}")
            if problem is not None:
                return Verification(status="mismatch", notes=(problem,))
        if _mend(edited.model):
            notes.append("Nodes spelled for another opset were read as that opset defines them.")
        samples = self.samples(edited)
        _pin_like(edited.model, result.model)
        is_file = not edited.changes and not isinstance(self.source, onnx.ModelProto)
        subject = Subject(edited.model, Path(self.source) if is_file else None)  # type: ignore[arg-type]
        verification = verify(subject, result, unbatched(samples, edited.model), suspects)
        return replace(verification, notes=(*verification.notes, *notes))


def _mend(model: ir.Model) -> bool:
    """Respells the nodes that belong to another opset, without which ONNX Runtime would not load it."""
    nodes = list(model.graph.all_nodes())
    if all(schemas.holds_at(node, model.opset_imports[""]) for node in nodes):
        return False
    legalize(
        model,
        Target(name="any", operators=frozenset(map(qualified_name, nodes)) | standard_operators()),
        Record(),
    )
    return True


def _pin_like(model: ir.Model, result: ir.Model) -> None:
    """A target that needs fixed shapes has had the batch pinned, and the two can be compared only there."""
    shapes = {value.name: fact(value).shape or () for value in result.graph.inputs}
    sizes = {free: shapes[free.value.name][free.axis] for free in signature.free_sizes(model)}
    if fixed := {free: size for free, size in sizes.items() if isinstance(size, int)}:
        signature.pin(model, fixed)
