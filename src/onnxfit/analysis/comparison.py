"""Finds where two models part, by the values of their tensors and so whatever those are called.

Each tensor is boiled down to a digest, in which distances are kept to within about a tenth. That bounds
the memory, and lets every tensor be held against all that have its size.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.bodies import reads
from onnxfit.graph.runtime import Tensors
from onnxfit.results.debugging import TensorError
from onnxfit.verify.probing import tensors_of

_BLOCKS = 128
_FOR_NAN, _FOR_INFINITY = 7e29, 1e30
_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Digest:
    size: int
    sums: np.ndarray
    """Of blocks of the elements, each with a random sign."""


Digests = Mapping[str, Digest]


def digests(runs: Iterable[Tensors]) -> dict[str, Digest]:
    return {name: _digest(array) for tensors in runs for name, array in tensors.items()}


def _digest(array: np.ndarray) -> Digest:
    values = np.zeros(-(-array.size // _BLOCKS) * _BLOCKS, np.float32)
    with np.errstate(over="ignore"):
        values[: array.size] = array.ravel()
    np.nan_to_num(values, copy=False, nan=_FOR_NAN).clip(-_FOR_INFINITY, _FOR_INFINITY, out=values)
    values *= _signs(values.size)
    return Digest(array.size, values.reshape(_BLOCKS, -1).sum(axis=1, dtype=np.float64))


@functools.lru_cache(maxsize=8)
def _signs(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 2, count, np.int8) * np.int8(2) - np.int8(1)


def _distance(ours: Digest, theirs: Digest) -> float:
    apart = float(np.linalg.norm(ours.sums - theirs.sums))
    return apart and apart / max(float(np.linalg.norm(ours.sums)), float(np.linalg.norm(theirs.sums)))


def tensor_errors(model: ir.Model, ours: Digests, theirs: Digests, by_name: bool) -> dict[str, TensorError]:
    """With `by_name`, a tensor is held to its namesake where it has one of its size."""
    nearest, errors = _nearest(ours, theirs), {}
    for name, value in tensors_of(model).items():
        if name not in ours:
            continue
        has_namesake = by_name and name in theirs and theirs[name].size == ours[name].size
        other, node = name if has_namesake else nearest.get(name), value.producer()
        assert node is not None
        errors[name] = TensorError(
            tensor=name,
            node=facts.label(node),
            op_type=node.op_type,
            counterpart=other,
            relative_error=None if other is None else _distance(ours[name], theirs[other]),
        )
    return errors


def share_names(ours: Digests, theirs: Digests, within: float) -> bool:
    """Whether equal names mean equal things. Exporters reuse numbers as names, so values have a say."""
    shared = [name for name in ours if name in theirs and ours[name].size == theirs[name].size]
    nearest = _nearest({name: ours[name] for name in shared}, theirs)
    found = [name for name in shared if _distance(ours[name], theirs[nearest[name]]) <= within]
    elsewhere = sum(_distance(ours[name], theirs[name]) > within for name in found)
    return elsewhere <= max(1, len(found) // 4)


def _nearest(ours: Digests, theirs: Digests) -> dict[str, str]:
    by_size: defaultdict[int, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, found in enumerate((ours, theirs)):
        for name, digest in found.items():
            by_size[digest.size][side].append(name)
    nearest: dict[str, str] = {}
    for names, others in by_size.values():
        if not others:
            continue
        columns = np.array([theirs[name].sums for name in others])
        lengths = np.square(columns).sum(axis=1)
        for start in range(0, len(names), _ROWS_AT_ONCE):
            some = names[start : start + _ROWS_AT_ONCE]
            best = (lengths - 2 * np.array([ours[name].sums for name in some]) @ columns.T).argmin(axis=1)
            nearest |= {name: others[index] for name, index in zip(some, best, strict=True)}
    return nearest


def first_to_part(
    model: ir.Model, errors: Mapping[str, TensorError], outputs: Collection[str], within: float
) -> TensorError | None:
    """The earliest tensor from which unmatched ones lead all the way to one of `outputs`.

    The steps inside a fusion or a decomposition have no match either, but they lead to one that has.
    """
    tensors = tensors_of(model)

    def differs(name: str) -> bool:
        error = errors[name].relative_error if name in errors else None
        return error is None or error > within

    reached, pending = set(outputs), [tensors[name] for name in outputs if name in tensors]
    while pending:
        node = pending.pop().producer()
        for value in reads(node) if node else ():
            if (name := str(value.name)) in tensors and name not in reached and differs(name):
                reached.add(name)
                pending += [] if facts.is_static(value) else [value]
    suspects = [errors[name] for name in tensors if name in reached and name in errors]
    return next(iter(suspects), None)


def most_to_blame(
    model: ir.Model, errors: Mapping[str, TensorError], count: int = 5
) -> list[tuple[str, float]]:
    """The nodes at which the relative error grows most."""
    carried: dict[str | None, float] = {}
    growth: dict[str, float] = {}
    for node in model.graph:
        before = max((carried.get(value.name, 0) for value in reads(node)), default=0)
        for value in node.outputs:
            found = errors.get(str(value.name))
            is_same = found is not None and found.counterpart == found.tensor and facts.is_float(value)
            carried[value.name] = after = (found.relative_error or 0) if found and is_same else before
            growth[facts.label(node)] = max(growth.get(facts.label(node), 0), after - before)
    worst = sorted(growth.items(), key=lambda item: -item[1])[:count]
    return [(name, added) for name, added in worst if added > 0]
