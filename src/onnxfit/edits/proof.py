"""Holds preprocessing and a detector's new ending to the same steps in NumPy around the original."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from onnxfit.edits.detection import Ending
from onnxfit.edits.detection.endings import scale_maps
from onnxfit.edits.preprocess import Prepared
from onnxfit.graph import facts, schemas
from onnxfit.graph.editor import remove_unused
from onnxfit.graph.runtime import RunError, Session, Tensors
from onnxfit.results import Detector
from onnxfit.verify import generate
from onnxfit.verify.detections import candidates, detections, unmatched
from onnxfit.verify.probing import FED, probe, tensors_of
from onnxfit.verify.samples import Sample
from onnxfit.verify.tolerance import compare
from onnxfit.verify.verifier import is_half_precision

_HIGHEST_SCORE = 1.01
Pairs = Iterator[tuple[str, np.ndarray, np.ndarray]]
"""A tensor's name, what it should be, and what it is."""


def proof_problem(
    original: ir.Model, edited: ir.Model, prepared: Prepared | None, ending: Ending, samples: list[Sample]
) -> str | None:
    """Uses `original` up. Raises RunError if the models cannot be run."""
    half = is_half_precision(original)
    for name, expected, found in _pairs(original, edited, prepared, ending, samples):
        if name == "scores" and (highest := np.max(expected, initial=0)) > _HIGHEST_SCORE:
            return f"Its scores reach {highest:.3g}, so its head is not what it was taken for."
        expected = expected.astype(found.dtype)
        if problem := compare(expected, found, half).problem:
            return f"Against the same steps in NumPy, '{name}' {problem}."
    return None


def _pairs(
    original: ir.Model, edited: ir.Model, prepared: Prepared | None, ending: Ending, samples: list[Sample]
) -> Pairs:
    source, result, theirs = ending.source, ending.detector, tensors_of(original)
    if source is None or result is None:
        shared = list(original.graph.outputs)
    elif result.form == "split":
        shared = [value for maps in scale_maps(theirs[source.outputs[0]], source) for value in maps]
    else:
        shared = [theirs[source.outputs[0]]]
    original.graph.outputs[:] = shared
    remove_unused(original)  # an NMS that ONNX Runtime cannot load may go with this
    with probe(edited, [prepared.seam] if prepared else []) as session, probe(original) as reference:
        feeds, found = _first_run(session, edited, prepared, samples)
        if prepared:
            yield prepared.seam, prepared.in_numpy(feeds[prepared.name]), found[prepared.seam]
        # The original gets the graph's own prepared image, lest a rounding tip a score over a threshold.
        expected = reference.run(feeds | ({prepared.name: found[prepared.seam]} if prepared else {}))
    if source is None or result is None:
        if not any(map(schemas.is_random, original.graph.all_nodes())):
            yield from ((name, array, found[name]) for name, array in expected.items())
    elif result.form == "split":
        yield from _split_pairs(source, result, list(expected.values()), found)
    else:
        yield from _box_pairs(source, result, expected, found)
        table = source.outputs[0]
        crowd = {table: _crowd(source, expected[table], with_nan=result.form == "embedded")}
        with probe(edited, feed=[table]) as session:
            yield from _box_pairs(
                source, result, crowd, session.run(feeds | {FED.format(table): crowd[table]})
            )


def _first_run(
    session: Session, model: ir.Model, prepared: Prepared | None, samples: list[Sample]
) -> tuple[Tensors, Tensors]:
    failure = RunError("an input has no declared shape or type")
    for sample in itertools.chain(samples, generate.candidates(model, generate.TAMER[0])):
        feeds = dict(sample.feeds)
        if prepared and facts.is_integer(prepared.original) and prepared.new_dtype.is_floating_point():
            feeds = prepared.feeds_for(feeds | {prepared.name: prepared.in_numpy(feeds[prepared.name])})
        try:
            return feeds, session.run(feeds)
        except RunError as error:
            failure = error
    raise failure


def _box_pairs(source: Detector, result: Detector, table: Tensors, found: Tensors) -> Pairs:
    read = detections if result.form == "embedded" else candidates
    expected, actual = read(source, table), candidates(result, found)
    for part in ("corners", "scores", "labels", "extras"):
        yield part.replace("corners", "boxes"), getattr(expected, part), getattr(actual, part)


def _split_pairs(source: Detector, result: Detector, maps: list[np.ndarray], found: Tensors) -> Pairs:
    def sigmoid(logits: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(logits.astype(np.float64) / 2)) / 2

    expected = []
    for index, array in enumerate(maps):
        if source.head == "yolov5":
            expected.append(sigmoid(array))
        elif index % (3 if source.extras else 2) == 1:
            expected += [sigmoid(array), sigmoid(array).sum(axis=1, keepdims=True).clip(0, 1)]
        else:
            expected.append(array)
    return ((name, array, found[name]) for name, array in zip(result.outputs, expected, strict=True))


def _crowd(source: Detector, like: np.ndarray, with_nan: bool) -> np.ndarray:
    """Overlapping boxes with scores that tie, as an image in which nothing is found would prove nothing."""
    is_columns = source.form == "raw" and source.head != "yolov5"
    table = np.zeros(like[0].T.shape if is_columns else like[0].shape, np.float32)
    random, count = np.random.default_rng(0), min(len(table), 400)
    table[:count] = random.integers(0, 17, (count, table.shape[1])) / 16
    table[:count, :4] = random.uniform(40, 60, (count, 4)) + (
        [0, 0, 50, 50] if source.box_format == "xyxy" else 0
    )
    if source.form == "rows":
        table[:, 5] = 0
        table = table[np.argsort(-table[:, 4], kind="stable")]
    elif with_nan:
        table[:count:7, table.shape[1] - source.extras - 1] = np.nan
    return np.broadcast_to(table.T if is_columns else table, like.shape).astype(like.dtype, order="C")


def lost_with_nms(
    original: ir.Model, edited: ir.Model, prepared: Prepared | None, ending: Ending, samples: list[Sample]
) -> int:
    """How many detections differ between the NMS that was inside and the usual one that follows now."""
    if not (samples and ending.replaced and ending.detector and ending.detector.form != "split"):
        return 0
    both = []
    with probe(original) as before, probe(edited) as after:
        for feeds in (sample.feeds for sample in samples):
            theirs = feeds | ({prepared.name: prepared.in_numpy(feeds[prepared.name])} if prepared else {})
            both.append(
                (
                    detections(ending.replaced, before.run(theirs)),
                    detections(ending.detector, after.run(feeds)),
                )
            )
    return sum(abs(len(old) - len(new)) or len(unmatched(old, new)) for old, new in both)
