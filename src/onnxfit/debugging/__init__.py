"""`compare` and `trace`: what is run, and in which order."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from onnxfit import units
from onnxfit.analysis import comparison
from onnxfit.analysis import trace as tracing
from onnxfit.analysis.slips import find_slip
from onnxfit.debugging import pairing
from onnxfit.graph import schemas
from onnxfit.graph.read import Source, source_name
from onnxfit.graph.runtime import RunError, Session, Tensors
from onnxfit.options import CompareOptions, TraceOptions
from onnxfit.reference import Reference
from onnxfit.results import Error
from onnxfit.results.debugging import CompareResult, TraceResult
from onnxfit.results.drift import OutputError
from onnxfit.verify import dumps, images
from onnxfit.verify.probing import probe, tensors_of
from onnxfit.verify.samples import Sample
from onnxfit.verify.streaming import computed, record_spans, spans, stream
from onnxfit.verify.tolerance import output_error, why_uninformative
from onnxfit.verify.verifier import Run, is_half_precision, run_original

_NOISE, _HALF_NOISE = 2e-5, 3e-3  # relative errors that another order of operations can make
_MOST_GROWTH = 30  # how much smaller than at the outputs a fault is looked for
_RANDOM = "The inputs were random; give real ones with --sample."


@contextlib.contextmanager
def _running(source: Source) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise Error(f"{source_name(source)}: ONNX Runtime cannot run it: {error}") from None


def _as_it_is(source: Source, options: Any) -> tuple[ir.Model, list[Sample]]:
    """Here --mean and its like say how to prepare an image, and change nothing in the model."""
    return Reference(source, options, prepares=False).runnable()


def trace(source: Source, options: TraceOptions) -> TraceResult:
    model, samples = _as_it_is(source, options)
    notes = [] if samples else [_RANDOM]
    with _running(source):
        if not samples:
            with probe(model) as session:
                samples = [run.sample for run in run_original(session, model, [])[0]]
        found = spans(model, samples)
    record_spans(model, found)
    if any(True for _ in model.graph.subgraphs()):
        notes.append("Tensors inside If, Loop and Scan are not traced: such a node counts as one.")
    return TraceResult(
        model=source_name(source),
        inputs=tuple(sample.name for sample in samples),
        findings=tracing.findings(model),
        tensors=tracing.ranges(model, found),
        notes=tuple(notes),
    )


def compare(a: Source, b: Source | Mapping[str, Any], options: CompareOptions) -> CompareResult:
    given = options.get("tolerance")
    tolerance = None if given is None else units.number("--tolerance", given, 0)
    if isinstance(b, Mapping):
        return _with_dump(a, "<arrays>", {key: np.asarray(b[key]) for key in b}, options, tolerance)
    if not isinstance(b, onnx.ModelProto) and Path(b).suffix.lower() in dumps.SUFFIXES:
        return _with_dump(a, str(b), dumps.read_dump(Path(b)), options, tolerance)
    return _with_model(a, b, options, tolerance)


def _with_model(a: Source, b: Source, options: CompareOptions, tolerance: float | None) -> CompareResult:
    first, samples = _as_it_is(a, options)
    second = _second_model(b, options)
    notes: list[str] = []
    inputs = pairing.pair_up("input", second.graph.inputs, first.graph.inputs, notes)
    pairing.rejoin(first, second)
    outputs = pairing.pair_up("output", first.graph.outputs, second.graph.outputs, notes)
    pairing.narrow(first, second, inputs)
    half = is_half_precision(first) or is_half_precision(second)
    with _running(a), probe(first, rounded=True) as session:
        runs, more = run_original(session, first, samples)
        with _running(b), probe(second, rounded=True) as other:
            fed = [
                Sample(
                    run.sample.name,
                    pairing.feeds_for(
                        second, inputs, pairing.as_pixels(second, run.sample.feeds, first, options)
                    ),
                )
                for run in runs
            ]
            results = [other.run(sample.feeds) for sample in fed]
        found = [{name: result[theirs] for name, theirs in outputs.items()} for result in results]
        errors = _output_errors(runs, found, tolerance, half)
        result = CompareResult(
            a=source_name(a),
            b=source_name(b),
            inputs=tuple(run.sample.name for run in runs),
            outputs=errors,
            notes=(*notes, *more, *_caveats(first, runs, bool(samples))),
        )
        worst = max(range(len(runs)), key=lambda i: _worst(_output_errors([runs[i]], [found[i]], None, half)))
        if not result.ok:
            result = replace(result, slip=_slip(session, first, runs[worst], found[worst], options))
        ours = comparison.digests(stream(first, computed(first), [runs[worst].sample], "Comparing tensors"))
    with _running(b):
        theirs = comparison.digests(stream(second, computed(second), [fed[worst]], "Comparing tensors"))
    within = _within(errors, half)
    by_name = comparison.share_names(ours, theirs, within)
    tensors = comparison.tensor_errors(first, ours, theirs, by_name)
    differing = [error.name for error in errors if not error.agrees and error.name in outputs]
    return replace(
        result,
        tensors=tuple(tensors.values()),
        first_in_a=comparison.first_to_part(first, tensors, differing, within),
        first_in_b=comparison.first_to_part(
            second,
            comparison.tensor_errors(second, theirs, ours, by_name),
            [outputs[name] for name in differing],
            within,
        ),
    )


def _with_dump(
    a: Source, name: str, dump: Tensors, options: CompareOptions, tolerance: float | None
) -> CompareResult:
    model, samples = _as_it_is(a, options)
    inputs = {str(value.name) for value in model.graph.inputs}
    if not samples and inputs <= dump.keys():
        samples = _as_it_is(a, {**options, "sample": {key: dump[key] for key in inputs}})[1]
    if len(samples) != 1:
        raise Error(f"{name}: give the one input that made this dump, with --sample or by name inside it")
    inner = [key for key in computed(model) if key in dump]
    with _running(a), probe(model, rounded=True) as session:
        run = Run(samples[0], session.run(samples[0].feeds))
        try:
            raw, strays = dumps.as_outputs(dump, run.outputs, inputs | tensors_of(model).keys())
        except Error as error:
            raise Error(f"{name}: {error}") from None
        found = {key: _shaped(array, run.outputs[key]) for key, array in raw.items()}
        half = is_half_precision(model) or any(array.dtype == np.float16 for array in raw.values())
        # An array that fits nothing may be the missing output, gone wrong.
        held = Run(run.sample, {key: array for key, array in run.outputs.items() if key in found or strays})
        errors = _output_errors([held], [found], tolerance, half)
        differing = [error.name for error in errors if not error.agrees]
        slip = _slip(session, model, run, found, options) if differing else None
        ours = comparison.digests(stream(model, inner, samples, "Comparing tensors"))
    tensors = comparison.tensor_errors(model, ours, comparison.digests([{k: dump[k] for k in inner}]), True)
    apart = [
        key
        for key, each in tensors.items()
        if key not in run.outputs
        and (each.relative_error is None or each.relative_error > (tolerance or _within(errors, half)))
    ]
    is_traced = not tensors.keys() <= run.outputs.keys()
    return CompareResult(
        a=source_name(a),
        b=name,
        inputs=(run.sample.name,),
        outputs=errors,
        first_in_a=comparison.first_to_part(model, tensors, differing, _within(errors, half))
        if is_traced
        else None,
        slip=slip,
        tensors=tuple(tensors.values()),
        notes=(
            *(f"The dump does not hold the output '{key}'." for key in run.outputs if key not in found),
            *(f"The dump's '{key}' fits no tensor of the model." for key in strays),
            *(f"The inner tensor '{key}' differs." for key in apart[:1]),
            *_caveats(model, [held], True),
        ),
    )


def _second_model(source: Source, options: CompareOptions) -> ir.Model:
    """It may be the first one with those very edits made, in which case they no longer apply."""
    model = _as_it_is(source, {})[0]
    edits = {
        name: given for name, given in options.items() if given and name in ("freeze", "cut_from", "cut_at")
    }
    with contextlib.suppress(Error):
        return _as_it_is(source, edits)[0] if edits else model
    return model


def _shaped(array: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A dump's shape and type say little: devices flatten, add axes of 1, and widen or narrow."""
    is_same_layout = array.ndim == 1 or array.squeeze().shape == like.squeeze().shape
    return array.reshape(like.shape) if array.size == like.size and is_same_layout else array


def _output_errors(
    runs: list[Run], found: list[Tensors], tolerance: float | None, half: bool
) -> tuple[OutputError, ...]:
    return tuple(
        output_error(
            name,
            [(run.outputs[name], other.get(name)) for run, other in zip(runs, found, strict=True)],
            tolerance,
            half,
        )
        for name in runs[0].outputs
    )


def _worst(errors: tuple[OutputError, ...]) -> float:
    return max(error.relative_error for error in errors)


def _within(errors: tuple[OutputError, ...], half: bool) -> float:
    """The relative error up to which two inner tensors count as one."""
    noise = _HALF_NOISE if half else _NOISE
    return min(max(_worst(errors) / _MOST_GROWTH, noise), 10 * noise)


def _slip(session: Session, model: ir.Model, run: Run, found: Tensors, options: CompareOptions) -> str | None:
    image = images.image_input(model)
    steps = images.Preprocessing.of(options, image) if image and images.is_described(options) else None
    arrays = {name: array for name, array in found.items() if isinstance(array, np.ndarray)}
    return find_slip(session, model, run.sample.feeds, arrays, steps)


def _caveats(model: ir.Model, runs: list[Run], is_sampled: bool) -> list[str]:
    idle = {name: why_uninformative([run.outputs[name] for run in runs]) for name in runs[0].outputs}
    notes = [f"Output '{name}' {reason}, which proves nothing." for name, reason in idle.items() if reason]
    if notes and not is_sampled:
        notes.append(_RANDOM)
    if any(map(schemas.is_random, model.graph.all_nodes())):
        notes.append("The model draws random numbers, so two runs of it differ too.")
    return notes
