"""The steps that trade accuracy for size, and the measure of what all approximations cost together."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from onnxfit import progress, units
from onnxfit.analysis import comparison
from onnxfit.edits.scales import Parts, split_mixed_outputs
from onnxfit.graph import schemas
from onnxfit.graph.runtime import RunError, Tensors
from onnxfit.legalize.loop import Record, legalize
from onnxfit.options import FixOptions
from onnxfit.results import Change, Detector, Error
from onnxfit.results.drift import Drift
from onnxfit.shrink import int8
from onnxfit.shrink.float16 import to_float16
from onnxfit.shrink.maps import judged_by_objects
from onnxfit.targets import Target
from onnxfit.verify.detections import object_error
from onnxfit.verify.probing import probe
from onnxfit.verify.samples import Sample
from onnxfit.verify.streaming import computed, record_spans, spans, stream
from onnxfit.verify.tolerance import output_error
from onnxfit.verify.verifier import Run, run_original

_TOLERANCES = {"fp16": 0.1, "int8": 0.2}  # they tell a broken model from a noisy one
_NEEDS_RETRAINING = 0.1
_FEWEST_TO_CALIBRATE = 20
_MOST_MEASURED = 16  # samples; calibration reads all of them


@dataclass(frozen=True)
class Narrowed:
    model: ir.Model
    detector: Detector | None
    changes: list[Change] = field(default_factory=list)
    split: Mapping[str, Parts] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def check_options(options: FixOptions, target: Target) -> None:
    """Refuses early what would fail only after the repair."""
    tolerance(options)
    if options.get("fp16") and "float16" not in (target.types or ["float16"]):
        raise Error(f"--fp16: {target.name} has no float16; --int8 makes a model smaller there")
    check_int8_options(options)
    if options.get("int8"):
        int8.check_target(target)


def check_int8_options(options: FixOptions) -> None:
    if options.get("int8") and options.get("fp16"):
        raise Error("choose one of --fp16 and --int8")
    if options.get("int8") and not options.get("sample"):
        raise Error("--int8 needs --sample: a folder of real inputs, on which it measures each range")


def tolerance(options: FixOptions) -> float | None:
    """A swap that is asked for by name has no bar unless the user sets one: its error is printed."""
    if (given := options.get("tolerance")) is not None:
        return units.number("--tolerance", given, 0)
    if options.get("approximate") or options.get("dequantize"):
        return None
    return next((bar for name, bar in _TOLERANCES.items() if options.get(name)), None)


def narrow(
    model: ir.Model,
    detector: Detector | None,
    target: Target,
    samples: list[Sample],
    options: FixOptions,
    weights_only: bool,
) -> Narrowed:
    """Applies --fp16 or --int8 to a repaired model, which it uses up."""
    try:
        if options.get("int8"):
            return _to_int8(model, detector, target, samples, splitting=options.get("nms") != "keep")
        notes = (
            []
            if samples
            else ["The ranges for float16 come from random input; give real input with --sample."]
        )
        if not samples:
            with probe(model) as session:
                samples = [run.sample for run in run_original(session, model, [])[0]]
        record_spans(model, spans(model, samples, step="Measuring ranges"))
    except RunError as error:
        raise Error(f"ONNX Runtime must run the model to measure its ranges, and cannot: {error}") from None
    change = to_float16(model, weights_only)
    notes += [_what_float16_buys(target) if change else "--fp16 found nothing in float32 to narrow."]
    return Narrowed(model, detector, [change] if change else [], notes=list(filter(None, notes)))


def _what_float16_buys(target: Target) -> str:
    if target.weight_bytes == 4:
        instead = " `build --fp16` shrinks the weights in the Editor instead." * (target.deploy == "sentis")
        return (
            f"{target.title} widens float16 at import, so only this file is smaller, not the game.{instead}"
        )
    if target.weight_bytes == 2:
        return f"{target.title} converts to float16 by itself, so only this file is smaller."
    return "Float16 halves the download. It is faster only on a GPU or an NPU; a CPU converts it back."


def _to_int8(
    model: ir.Model, detector: Detector | None, target: Target, samples: list[Sample], splitting: bool
) -> Narrowed:
    wanted = min(int8.PER_CHANNEL_OPSET, target.opsets.highest or int8.PER_CHANNEL_OPSET)
    if model.opset_imports[""] < wanted:
        model.opset_imports[""] = wanted
        legalize(model, target, Record())
    record_spans(model, found := spans(model, samples, step="Calibrating"))
    apart = split_outputs(model, detector) if splitting else Narrowed(model, detector)
    if apart.split:
        record_spans(
            model, spans(model, samples, [n for n in computed(model) if n not in found], "Calibrating")
        )
    model, change = int8.to_int8(model)
    return replace(apart, model=model, changes=[*apart.changes, change], notes=calibration_notes(samples))


def calibration_notes(samples: list[Sample]) -> list[str]:
    few = f"Only {len(samples)} of the usual hundred inputs calibrated it. Larger values will be clipped."
    return [few] if len(samples) < _FEWEST_TO_CALIBRATE else []


def split_outputs(model: ir.Model, detector: Detector | None) -> Narrowed:
    """Takes apart, in place, the outputs that one int8 scale cannot hold. Spans must have been recorded."""
    split, changes = split_mixed_outputs(model, detector), []
    for name, parts in split.items():
        description = (
            f"One scale would erase part of '{name}', so it is now these, to join on axis {parts.axis}."
        )
        changes.append(
            Change(kind="edit", rewrite="split-output", description=description, nodes=parts.names)
        )
        if detector and name in detector.outputs:
            layout = f"{detector.layout}; split along axis {parts.axis} into {', '.join(parts.names)}"
            detector = replace(detector, outputs=parts.names, layout=layout)
    return Narrowed(model, detector, changes, split)


def measure(
    exact: ir.Model,
    lossy: ir.Model,
    split: Mapping[str, Parts],
    detector: Detector | None,
    samples: list[Sample],
    bar: float | None,
) -> Drift:
    """Raises RunError. `detector` describes the outputs of `exact`."""
    samples = samples[:: -(-len(samples) // _MOST_MEASURED) or 1]
    seeded = any(map(schemas.is_random, exact.graph.all_nodes()))
    with (
        probe(exact, seeded=seeded, rounded=True) as before,
        probe(lossy, seeded=seeded, rounded=True) as after,
    ):
        # Random input at other sizes, which a verification adds, lies outside what was calibrated.
        runs = [Run(each, before.run(each.feeds)) for each in samples] or run_original(before, exact, [])[0]
        found = [after.run(run.sample.feeds) for run in progress.track(runs, "Measuring")]
    drift = drift_of(runs, found, split, detector, bar)
    return drift if drift.ok else replace(drift, blame=_blame(exact, lossy, runs[0].sample))


def drift_of(
    runs: list[Run],
    found: list[Tensors],
    split: Mapping[str, Parts],
    detector: Detector | None,
    bar: float | None,
) -> Drift:
    found = [_joined(outputs, split) for outputs in found]
    pairs = [(run.outputs, other) for run, other in zip(runs, found, strict=True)]
    outputs = {name: output_error(name, [(a[name], b.get(name)) for a, b in pairs], bar) for name in found[0]}
    objects = object_error(detector, pairs) if detector and detector.form != "split" else None
    rest = [
        each.relative_error
        for name, each in outputs.items()
        if not (objects and detector and name in detector.outputs)
    ]
    drift = Drift(
        error=max([*rest, objects[0] if objects else 0]),
        tolerance=bar,
        inputs=tuple(run.sample.name for run in runs),
        outputs=tuple(outputs.values()),
        objects=objects[1:] if objects else None,
    )
    return judged_by_objects(drift, detector, runs, found)


def verdict(drift: Drift, options: FixOptions) -> list[str]:
    if not options.get("approximate"):
        return []
    if drift.error > _NEEDS_RETRAINING:
        return ["This is a different model: it needs retraining with the swap in place before it is of use."]
    return ["The drift is small on these inputs. Check the accuracy on your own data before you ship it."]


def _joined(outputs: Tensors, split: Mapping[str, Parts]) -> Tensors:
    for name, parts in split.items():
        outputs[name] = np.concatenate([outputs.pop(part) for part in parts.names], parts.axis)
    return outputs


def _blame(exact: ir.Model, lossy: ir.Model, sample: Sample) -> tuple[tuple[str, float], ...]:
    with contextlib.suppress(RunError):
        shared = set(computed(exact)) & set(computed(lossy))
        ours, theirs = (
            comparison.digests(
                stream(model, [n for n in computed(model) if n in shared], [sample], "Finding the cause")
            )
            for model in (exact, lossy)
        )
        return tuple(comparison.most_to_blame(exact, comparison.tensor_errors(exact, ours, theirs, True)))
    return ()
