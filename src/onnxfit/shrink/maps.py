"""The error of a detector that ends in undecoded maps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from onnxfit.graph.runtime import Tensors
from onnxfit.results import Detector
from onnxfit.results.drift import Drift
from onnxfit.verify.verifier import Run


def judged_by_objects(
    drift: Drift, detector: Detector | None, runs: list[Run], found: list[Tensors]
) -> Drift:
    """Counts only the scores that pass the threshold on either side.

    The rest of a map of scores is background, which int8 rounds to 0 at no cost to any detection.
    """
    if detector is None or detector.form != "split":
        return drift
    maps = [name for name in detector.outputs if name.startswith("class_")]
    pairs = [
        (run.outputs[name], outputs[name])
        for run, outputs in zip(runs, found, strict=True)
        for name in maps
        if not name.startswith("class_sum_")
    ]
    if not pairs or any(a.shape != b.shape or not np.isfinite(b).all() for a, b in pairs):
        return drift
    before, after = (np.concatenate([array.ravel() for array in side]) for side in zip(*pairs, strict=True))
    larger = np.maximum(before, after)
    if not (passing := larger > detector.conf).any():
        return drift
    error = float(np.linalg.norm((before - after)[passing]) / np.linalg.norm(larger[passing]))
    others = (output.relative_error for output in drift.outputs if output.name not in maps)
    return replace(drift, error=max([error, *others]))
