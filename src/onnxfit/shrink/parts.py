"""What the ways to save RAM have in common.

Each offers options: a run of layers, and parts that compute the same in less memory. A part is planned like
any layer, and becomes nodes only once its option is chosen, so that thousands of options can be weighed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from onnxfit.analysis.layers import DEQUANTIZE, QUANTIZE, Copies, layer_bookkeeping, layers_around
from onnxfit.analysis.program import Layer, Program, Tensor, demands, lifetimes, live_bytes
from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import fact
from onnxfit.rules.common import operand

Emit = Callable[[Builder, list[ir.Value]], ir.Value]
"""Builds a part's nodes on the values of what it reads."""


@dataclass(eq=False, slots=True, kw_only=True)
class Part(Layer):
    emit: Emit


@dataclass(frozen=True)
class Technique:
    name: str
    description: str
    needs_order: bool
    """Whether the gain is lost on a runtime that chooses its own order of nodes."""


@dataclass(eq=False, slots=True)
class Option:
    technique: Technique
    start: int
    stop: int
    """It stands for `layers[start:stop]`, of which only the last one's result is read elsewhere."""
    peak: int
    """An estimate of the most that is then alive during those layers."""
    more_macs: int
    more_layers: int
    summary: str
    make: Callable[[], list[Part]]
    _made: list[Part] | None = None

    def parts(self) -> list[Part]:
        self._made = self._made or self.make()
        return self._made

    def overlaps(self, other: Option) -> bool:
        return self.start < other.stop and other.start < self.stop


class Survey:
    """A program, and what all techniques need to know of it."""

    def __init__(self, program: Program, copies: Copies) -> None:
        self.program, self.layers, self.copies = program, program.layers, copies
        self.demands = demands(program)
        self._lives = lifetimes(program)
        self.held = live_bytes(self._lives)
        """What is alive as each layer starts; the last entry is for the end."""
        for buffer, (first, _) in self._lives.items():
            self.held[first] -= 0 if buffer in program.inputs else buffer.size
        self.held.append(sum(buffer.size for buffer in {tensor.buffer for tensor in program.outputs}))
        self.last_read = {tensor: step for step, layer in enumerate(self.layers) for tensor in layer.reads}
        self.last_read.update(dict.fromkeys(program.outputs, len(self.layers)))

    def stays_within(self, step: int, stop: int) -> bool:
        """Whether the layer has one result, which is read, but not from `stop` on."""
        writes = self.layers[step].writes
        return len(writes) == 1 and self.last_read.get(writes[0], stop) < stop

    def option(self, technique: Technique, start: int, stop: int, summary: str, parts: list[Part]) -> Option:
        """An option of the same MACs, with its exact peak."""
        made = {tensor for part in parts for tensor in part.writes}
        taken = tuple({tensor.buffer: None for part in parts for tensor in part.reads if tensor not in made})
        kept = [each for each in taken if self._lives[each][1] >= stop or each in self.program.outputs]
        own = max(demands(Program(taken, (*kept, *parts[-1].writes), parts)))
        peak = self.held[start] - sum(buffer.size for buffer in taken) + own
        return Option(technique, start, stop, peak, 0, len(parts) - (stop - start), summary, lambda: parts)


def copy_nodes(
    op: Builder, nodes: Sequence[ir.Node], given: Mapping[Any, ir.Value], main: ir.Node | None, **changes: Any
) -> ir.Value:
    """The nodes again, reading the `given` values in place of their own. `changes` are for `main`."""
    values = dict(given)
    for node in nodes:
        inputs = [values.get(value, value) for value in node.inputs]
        values[node.outputs[0]] = op.copy(node, inputs, **(changes if node is main else {}))[0]
    return values[nodes[-1].outputs[0]]


def moving(op_type: str, name: str, sources: Sequence[Tensor], result: Tensor, move: Emit) -> Part:
    """A Slice or a Concat. Quantized ones keep their scale, so nothing is rounded anew."""

    def emit(op: Builder, values: list[ir.Value]) -> ir.Value:
        assert result.value is not None
        if (quantizer := _quantizer(result.value)) is None:
            return move(op, values)
        scale = quantizer.inputs[1:]
        return op.QuantizeLinear(move(op, [op.DequantizeLinear(value, *scale) for value in values]), *scale)

    bookkeeping = layer_bookkeeping(4 if op_type == "Slice" else 1)
    bookkeeping += layers_around(op_type, len(sources)) * layer_bookkeeping(2)
    return Part(tuple(sources), (result,), bookkeeping=bookkeeping, name=name, emit=emit)


def _quantizer(value: ir.Value) -> ir.Node | None:
    """The node that says what the integers mean, if it has one scale and names their type."""
    source = value.producer()
    candidates = [source] if source and source.op_type == QUANTIZE else []
    candidates += [node for node, index in value.uses() if node.op_type == DEQUANTIZE and index == 0]
    return next((node for node in candidates if has_one_scale(node) and len(node.inputs) == 3), None)


def has_one_scale(node: ir.Node) -> bool:
    scale = node.inputs[1]
    return not node.domain and facts.is_static(scale) and facts.size_of(fact(operand(node, 1)).shape) == 1
