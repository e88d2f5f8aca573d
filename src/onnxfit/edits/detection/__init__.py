"""--head, --nms, --iou, --conf and --max-det: what a detector gives, and what it is to give."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from onnxfit import units
from onnxfit.edits.detection import endings, metadata
from onnxfit.edits.detection.heads import Head, recognise, with_outputs
from onnxfit.graph import facts, signature
from onnxfit.graph.editor import Editor, remove_unused
from onnxfit.graph.facts import Decline
from onnxfit.graph.flow import downstream
from onnxfit.options import Options
from onnxfit.results import Change, Detector, Error
from onnxfit.verify.probing import tensors_of

_MOST_DETECTIONS = 100_000
_FORMS: dict[str, Any] = {"strip": "stripped", "embed": "embedded", "split": "split"}


@dataclass(frozen=True)
class Ending:
    """What became of the head."""

    labels: tuple[str, ...]
    detector: Detector | None = None
    """How to read the outputs now."""
    is_detector: bool = False
    """True also where the outputs cannot be described."""
    source: Detector | None = None
    """The tensor that the new outputs are made of, if there are any."""
    replaced: Detector | None = None
    """The outputs of an NMS that was taken out."""
    changes: tuple[Change, ...] = ()


def end(model: ir.Model, options: Options) -> Ending:
    labels, wanted = metadata.labels(model, options.get("labels")), options.get("nms") or "keep"
    thresholds = _thresholds(options)
    head = recognise(model, options.get("head"), labels)
    is_own_guess = not (options.get("head") or options.get("labels"))
    if head and is_own_guess and labels and head.detector.classes not in (None, len(labels)):
        head = None  # the model's own labels contradict the guess
    if head is None:
        if wanted != "keep" or thresholds:
            asked = f"--nms {wanted}" if wanted != "keep" else _spelled(thresholds)
            raise Error(
                f"{asked}: no detector's head was recognised. Name it with --head, or end the model "
                "where you like with --cut-at"
            )
        return Ending(labels)
    if options.get("labels") and head.detector.classes not in (None, len(labels)):
        raise Error(f"--labels names {len(labels)} classes, and the model has {head.detector.classes}")
    detector = replace(head.detector, **thresholds)
    if wanted == "keep" or (_FORMS[wanted] == detector.form == "stripped"):
        if thresholds and (detector.head == "nms" or detector.form == "embedded"):
            raise Error(f"{_spelled(thresholds)} cannot change the NMS inside; add --nms embed or strip")
        return Ending(labels, detector if detector.outputs else None, True)
    source = replace(_source(head, wanted), iou=detector.iou, conf=detector.conf, max_det=detector.max_det)
    changes = _one_image_at_a_time(model) if wanted == "embed" else []
    try:
        outputs = _replace_ending(model, source, _FORMS[wanted])
    except Decline as reason:
        raise Error(f"--nms {wanted}: {reason}") from None
    kind = "end2end" if detector.head == "end2end" else source.head
    result = with_outputs(replace(source, head=kind), _FORMS[wanted], outputs)
    changes.append(_change(wanted, result, head.detector.head == "nms" and not head.detector.outputs))
    replaced = head.detector if head.detector.head == "nms" and head.detector.outputs else None
    return Ending(labels, result, True, source, None if thresholds else replaced, tuple(changes))


def _thresholds(options: Options) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in ("iou", "conf"):
        if (given := options.get(name)) is not None:
            found[name] = units.number(f"--{name}", given, 0, 1)
    if (given := options.get("max_det")) is not None:
        found["max_det"] = int(most := units.number("--max-det", given, 1, _MOST_DETECTIONS))
        if not most.is_integer():
            raise Error(f"--max-det takes a whole number, and not '{given}'")
    return found


def _spelled(thresholds: dict[str, Any]) -> str:
    return f"--{next(iter(thresholds)).replace('_', '-')}"


def _source(head: Head, wanted: str) -> Detector:
    if head.detector.form in ("stripped", "embedded"):
        raise Error(f"--nms {wanted}: this model's ending was replaced already; start from the export")
    if head.detector.head == "end2end" and wanted != "split":
        return head.detector  # it has no NMS to take out, and its own picking is part of its answer
    if head.raw is None:
        raise Error(
            f"--nms {wanted}: the candidates inside this model were not found; name them with --cut-at"
        )
    return head.raw


def _one_image_at_a_time(model: ir.Model) -> list[Change]:
    """Finished detections have no batch axis."""
    batches = [free for free in signature.free_sizes(model) if free.is_batch]
    signature.pin(model, dict.fromkeys(batches, 1))
    names = tuple(str(free.value.name) for free in batches)
    return [Change(kind="edit", rewrite="shape", description="Its batch is now 1.", nodes=names)] * bool(
        names
    )


def _replace_ending(model: ir.Model, source: Detector, form: str) -> list[ir.Value]:
    graph, table, editor = model.graph, tensors_of(model)[source.outputs[0]], Editor(model)
    batch = (facts.fact(table).shape or (1,))[0]
    if form == "embedded" and isinstance(batch, int) and batch > 1:
        raise Decline(f"it takes {batch} images at once; export it with a batch of 1, or use --nms strip")
    op = editor.builder()
    built = getattr(endings, form)(op, table, source)
    replaced = downstream(graph, [table])
    others = [value for value in graph.outputs if value not in replaced]
    for value in (*graph.initializers.values(), *tensors_of(model).values()):
        if value.name in built:
            if value is table or value in others:
                raise Decline(f"the model's own tensor '{value.name}' has the name of a new output")
            value.name = editor.fresh_name(str(value.name))
    outputs = [ir.Value(name=editor.fresh_name(name) and name) for name in built]
    graph.append(place := ir.Node("", "Identity", [table], outputs=outputs, name=editor.fresh_name("detect")))
    graph.outputs[:] = [*outputs, *others]
    editor.replace(place, op, list(built.values()))
    editor.commit()
    remove_unused(model)
    for value in graph.outputs[: len(built)]:
        signature.declare(value)
    return list(graph.outputs[: len(built)])


def _change(wanted: str, result: Detector, had_another_nms: bool) -> Change:
    picking = "" if result.head == "end2end" else f", overlap at most {result.iou:g}"
    description = {
        "embed": f"The model now finishes its detections: score above {result.conf:g}{picking}, "
        f"at most {result.max_det}.",
        "strip": "The model now gives boxes, scores and labels apart, with no NMS.",
        "split": "The model now ends before its boxes are decoded.",
    }[wanted]
    if had_another_nms:
        description += (
            " The NMS that was inside may have picked otherwise: across classes, or several for a box."
        )
    return Change(kind="edit", rewrite=f"nms-{wanted}", description=description, nodes=result.outputs)
