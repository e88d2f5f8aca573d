"""Nodes that two correct runs may answer differently: random draws, ties, and rounding to integers.

Each is judged by what feeds it and by whether its own answer is a valid one. The rest of the graph is
then given the original's answer, so that a swapped row cannot hide or fake a fault further on.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts, schemas
from onnxfit.graph.runtime import Tensors
from onnxfit.verify.probing import tensors_of
from onnxfit.verify.tolerance import compare

_MOST_ON_THE_EDGE = 0.01  # the share of values that float noise may tip into the neighbouring integer


@dataclass(frozen=True)
class Choice:
    node: ir.Node
    """The node in the original."""
    successor: ir.Node | None
    """The node that gives the answer in the result."""
    answer: str
    """The tensor that may differ."""
    basis: tuple[str, ...]
    """The tensors that decide it, and that must agree. None are listed for rounding."""

    def problem(self, expected: Tensors, found: Tensors, half_precision: bool) -> str | None:
        """What is wrong with the answer that the result gave, if anything."""
        theirs, ours = expected[self.answer], found[self.answer]
        if theirs.shape != ours.shape:
            return compare(theirs, ours).problem
        if schemas.is_random(self.node):
            drawn_alike = self.successor is None or _distribution(self.successor) in (
                None,
                _distribution(self.node),
            )
            return None if drawn_alike else "is drawn from another distribution"
        if np.array_equal(theirs, ours):
            return None
        if not self.basis:
            steps = np.abs(theirs.astype(np.int64) - ours)
            rare = steps.max() <= 1 and steps.sum() <= 2 + steps.size * _MOST_ON_THE_EDGE
            return (
                None
                if rare
                else f"is rounded otherwise in {np.count_nonzero(steps):,} of {steps.size:,} values"
            )
        scores = expected[self.basis[-1]]
        try:
            before, after = (self._scores_picked(scores, answer) for answer in (theirs, ours))
        except IndexError:
            return "holds indices that are out of range or repeated"
        return compare(before, after, half_precision).problem and "picks other elements, which do not tie"

    def _scores_picked(self, scores: np.ndarray, answer: np.ndarray) -> np.ndarray:
        if self.node.op_type == "TopK":
            axis = schemas.attribute(self.node, "axis")
            if (np.diff(np.sort(answer, axis), axis=axis) == 0).any():
                raise IndexError
            picked = np.take_along_axis(scores, answer, axis)
            return picked if schemas.attribute(self.node, "sorted", 1) else np.sort(picked, axis)
        if len(np.unique(answer, axis=0)) < len(answer):
            raise IndexError
        return np.column_stack([answer[:, :2], scores[tuple(answer.T)]])


def _distribution(node: ir.Node) -> tuple[object, ...] | None:
    parameters = (schemas.attribute(node, name) for name in ("mean", "scale", "low", "high", "seed"))
    return (node.op_type.removesuffix("Like"), *parameters) if schemas.is_random(node) else None


def choices(original: ir.Model, result: ir.Model) -> list[Choice]:
    """The choices in the main graph whose answers both models still name."""
    ours = tensors_of(result)
    integers = {
        name for name, value in ours.items() if facts.is_integer(value) and not facts.is_static(value)
    }
    found = []
    for node in original.graph:
        if node.op_type == "TopK":
            answer, basis = node.outputs[1], node.inputs[:1]
        elif node.op_type == "NonMaxSuppression":
            answer, basis = node.outputs[0], node.inputs[:2]
        elif schemas.is_random(node):
            answer, basis = node.outputs[0], node.inputs[:1]
        elif "Quantize" in node.op_type or node.op_type.startswith(("QLinear", "QGemm")):
            found += [
                Choice(node, None, str(value.name), ()) for value in node.outputs if value.name in integers
            ]
            continue
        else:
            continue
        if answer.name in ours and not facts.is_static(answer):
            names = tuple(str(value.name) for value in basis if value)
            found.append(Choice(node, ours[str(answer.name)].producer(), str(answer.name), names))
    return found
