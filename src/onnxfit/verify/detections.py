"""What a detector's outputs mean, in plain NumPy. The graph's NMS and the C# kit are held to this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onnxfit.results import Detector

Outputs = Mapping[str, np.ndarray]
_SAME_OBJECT = 0.5  # the overlap at which benchmarks count a box as found


@dataclass(frozen=True)
class Boxes:
    """For one image, a row for each box."""

    corners: np.ndarray
    """x1, y1, x2, y2."""
    scores: np.ndarray
    labels: np.ndarray
    extras: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def at(self, rows: np.ndarray) -> Boxes:
        return Boxes(self.corners[rows], self.scores[rows], self.labels[rows], self.extras[rows])


def detections(detector: Detector, outputs: Outputs) -> Boxes:
    """The finished detections of the first image, best first."""
    found = candidates(detector, outputs)
    passing = np.flatnonzero(found.scores > np.float32(detector.conf))
    if detector.form in ("rows", "embedded") or detector.head == "end2end":  # the model has done the picking
        return found.at(passing[: detector.max_det])
    found = found.at(passing[np.lexsort((found.labels[passing], -found.scores[passing]))])
    return found.at(suppress(found.corners, found.labels, detector.iou, detector.max_det))


def candidates(detector: Detector, outputs: Outputs) -> Boxes:
    """Every box of the first image, with its best class. A score that is NaN is never the best."""
    arrays = [np.asarray(outputs[name]) for name in detector.outputs]
    if detector.form in ("stripped", "embedded"):
        boxes, scores, labels, *extras = (a[0] if detector.form == "stripped" else a for a in arrays)
        rest = extras[0].reshape(len(scores), detector.extras) if extras else np.zeros((len(scores), 0))
        return Boxes(boxes, scores, labels.astype(np.int64), rest)
    if detector.form == "split":
        raise ValueError("split outputs are not decoded")
    table = np.concatenate(arrays, 2 if detector.head == "yolov5" else 1)[0].astype(
        np.float32
    )  # --int8 splits it
    if detector.form == "rows":
        return Boxes(table[:, :4], table[:, 4], np.nan_to_num(table[:, 5]).astype(np.int64), table[:, 6:])
    table, first = (table, 5) if detector.head == "yolov5" else (table.T, 4)
    end = table.shape[1] - detector.extras
    scores = table[:, first:end] * (table[:, 4:5] if detector.head == "yolov5" else np.float32(1))
    scores = np.where(np.isnan(scores), np.float32(-1), scores)
    corners = to_corners(table[:, :4]) if detector.box_format == "cxcywh" else table[:, :4]
    return Boxes(corners, scores.max(axis=1), scores.argmax(axis=1), table[:, end:])


def to_corners(centred: np.ndarray) -> np.ndarray:
    centre, half = centred[..., :2], centred[..., 2:] / 2
    return np.concatenate([centre - half, centre + half], axis=-1)


def overlap(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def suppress(corners: np.ndarray, groups: np.ndarray, iou: float, most: int) -> np.ndarray:
    """Of boxes that come best first, those that no better one of their group overlaps by more than `iou`."""
    kept: list[int] = []
    left = np.arange(len(corners))
    while left.size and len(kept) < most:
        best, left = left[0], left[1:]
        kept.append(best)
        left = left[
            (groups[left] != groups[best]) | ~(overlap(corners[best], corners[left]) > np.float32(iou))
        ]
    return np.array(kept, np.int64)


def unmatched(wanted: Boxes, found: Boxes) -> Boxes:
    """Those of `wanted` for which `found` has no box of the same class in much the same place."""
    missing = [
        not (overlap(box, found.corners[found.labels == label]) >= _SAME_OBJECT).any()
        for box, label in zip(wanted.corners, wanted.labels, strict=True)
    ]
    return wanted.at(np.flatnonzero(missing))


def object_error(
    detector: Detector, pairs: Sequence[tuple[Outputs, Outputs]]
) -> tuple[float, int, int, int] | None:
    """The relative error of the objects, how many there were, and how many are lost and new.

    It is the worst of those in their scores, in their corners as a share of their sizes, and in their
    extras. Each object is held to the most similar candidate of its class on the other side, so one that
    slips just under the threshold counts for little. None if neither side finds anything.
    """
    squares, before, lost, new = np.zeros((3, 2)), 0, 0, 0
    for ours, theirs in (
        images for pair in pairs for images in zip(*(_images(detector, each) for each in pair), strict=True)
    ):
        found = detections(detector, ours), detections(detector, theirs)
        added, gone = unmatched(found[1], found[0]), len(unmatched(*found))
        before, lost = before + len(found[0]), lost + gone
        new += max(len(added), len(found[1]) - len(found[0]) + gone)  # a second box on one object counts
        squares += _squares(found[0], candidates(detector, theirs)) + _squares(
            added, candidates(detector, ours)
        )
    if not (before or new):
        return None
    errors = np.sqrt(np.divide(squares[:, 0], squares[:, 1], out=np.zeros(3), where=squares[:, 1] != 0))
    return float(np.nan_to_num(errors, nan=np.inf).max()), before, lost, new


def _images(detector: Detector, outputs: Outputs) -> list[Outputs]:
    if detector.form == "embedded":
        return [outputs]
    count = len(outputs[detector.outputs[0]])
    return [{name: outputs[name][index : index + 1] for name in detector.outputs} for index in range(count)]


def _squares(objects: Boxes, every: Boxes) -> np.ndarray:
    """For scores, corners and extras: the sums of the squared differences, and of the squared sizes."""
    total = np.zeros((3, 2))
    for row in range(len(objects)):
        box, score, extras = objects.corners[row], objects.scores[row], objects.extras[row]
        shared = np.where(every.labels == objects.labels[row], overlap(box, every.corners), 0)
        near = np.flatnonzero(shared >= _SAME_OBJECT)
        if not near.size:
            total[0] += score**2
            continue
        twin = near[np.argmin(np.abs(every.scores[near] - score) + 1 - shared[near])]
        total += [
            ((every.scores[twin] - score) ** 2, max(every.scores[twin], score) ** 2),
            (np.square(every.corners[twin] - box).sum(), 2 * np.square(box[2:] - box[:2]).sum()),
            (np.square(every.extras[twin] - extras).sum(), np.square(extras).sum()),
        ]
    return total
