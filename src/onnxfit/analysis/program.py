"""A model as a runtime executes it: layers, one after another, that read and write tensors in RAM.

Both ONNX models and converted .tflite files are brought into this form, and all planning is done on it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx_ir as ir

ALIGNMENT = 16


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(eq=False, slots=True)
class Tensor:
    name: str
    size: int
    """In bytes, aligned. 0 where it is not known."""
    shape: tuple[int, ...] | None = None
    value: ir.Value | None = None
    """What holds it in the graph: for a quantized tensor, the integers."""
    view_of: Tensor | None = None

    @property
    def buffer(self) -> Tensor:
        """The tensor whose memory this one lies in."""
        return self.view_of or self


@dataclass(eq=False, slots=True)
class Layer:
    """One call of a kernel."""

    reads: tuple[Tensor, ...]
    writes: tuple[Tensor, ...]
    nodes: tuple[ir.Node, ...] = ()
    """All that the kernel does, in order: dequantizing, `main`, an activation, quantizing."""
    main: ir.Node | None = None
    macs: int = 0
    bookkeeping: int = 0
    """What the runtime keeps about the layer and its tensors for as long as the model is loaded."""
    name: str = ""
    padded: int = 0
    """The size of the padded copy of its first operand, where the runtime has to make one."""


@dataclass(frozen=True)
class Program:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    layers: Sequence[Layer]
    numbered: Sequence[Tensor] = ()
    """For a converted file: its tensors in their stored order."""


Lifetimes = dict[Tensor, tuple[int, int]]
"""For each buffer, in the order of their birth, the first and the last layer at which it is alive."""


def lifetimes(program: Program) -> Lifetimes:
    first = dict.fromkeys((tensor.buffer for tensor in program.inputs), 0)
    last = first.copy()
    for step, layer in enumerate(program.layers):
        for tensor in (*layer.reads, *layer.writes):
            first.setdefault(tensor.buffer, step)
            last[tensor.buffer] = step
    last.update((tensor.buffer, max(len(program.layers) - 1, 0)) for tensor in program.outputs)
    return {buffer: (step, last[buffer]) for buffer, step in first.items()}


def live_bytes(lives: Lifetimes) -> list[int]:
    """The total size of what is alive at each layer."""
    changes = [0] * (max((last for _, last in lives.values()), default=0) + 2)
    for buffer, (first, last) in lives.items():
        changes[first] += buffer.size
        changes[last + 1] -= buffer.size
    return list(itertools.accumulate(changes[:-1]))


def with_padding(program: Program) -> Program:
    """With a step of its own, before the layer, for each padded copy."""
    layers = []
    for layer in program.layers:
        if layer.padded:
            copy = Tensor(f"{layer.reads[0].name} (padded)", layer.padded)
            layers.append(Layer(layer.reads[:1], (copy,), name=layer.name))
            layer = replace(layer, reads=(copy, *layer.reads[1:]))
        layers.append(layer)
    return replace(program, layers=layers)


def demands(program: Program) -> list[int]:
    """For each layer, the most that is alive while it runs or its operand is padded."""
    live = iter(live_bytes(lifetimes(with_padding(program))))
    return [max(next(live), next(live)) if layer.padded else next(live) for layer in program.layers]
