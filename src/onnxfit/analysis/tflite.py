"""Reads a .tflite file as far as planning needs, and stores its operators in another order.

The file is a FlatBuffer, whose list of operators is a row of offsets. Reordering rewrites that row and no
other byte, so nothing is lost that a newer schema may have added.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from onnxfit.analysis.layers import layer_bookkeeping
from onnxfit.analysis.program import Layer, Program, Tensor, aligned
from onnxfit.results import Error

# The numbers of fields, types and operators in TensorFlow Lite's schema.fbs.
_CODES, _SUBGRAPHS, _METADATA = 1, 2, 6
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = 0, 1, 2, 3
_SHAPE, _TYPE, _NAME, _IS_VARIABLE = 0, 1, 3, 5
_BYTES = {
    0: 4,
    1: 2,
    2: 4,
    3: 1,
    4: 8,
    6: 1,
    7: 2,
    8: 8,
    9: 1,
    10: 8,
    11: 16,
    12: 8,
    15: 4,
    16: 2,
    17: 1,
    18: 2,
}
_CONV, _DEPTHWISE_CONV, _FULLY_CONNECTED, _TRANSPOSE_CONV = 3, 4, 9, 67


@dataclass(frozen=True)
class _Table:
    content: bytes
    start: int

    def _read(self, code: str, position: int) -> int:
        if position < 0:
            raise IndexError(position)
        return struct.unpack_from(f"<{code}", self.content, position)[0]

    def _field(self, number: int) -> int | None:
        fields = self.start - self._read("i", self.start)
        offset = self._read("H", fields + 4 + 2 * number) if 4 + 2 * number < self._read("H", fields) else 0
        return self.start + offset if offset else None

    def number(self, field: int, code: str) -> int:
        return 0 if (position := self._field(field)) is None else self._read(code, position)

    def slots(self, field: int, width: int = 4) -> range:
        """Where the elements of a list lie."""
        if (position := self._field(field)) is None:
            return range(0)
        first = position + self._read("I", position) + 4
        end = first + width * self._read("I", first - 4)
        if end > len(self.content):
            raise IndexError(end)
        return range(first, end, width)

    def integers(self, field: int) -> list[int]:
        return [self._read("i", slot) for slot in self.slots(field)]

    def tables(self, field: int) -> list[_Table]:
        return [_Table(self.content, slot + self._read("I", slot)) for slot in self.slots(field)]

    def text(self, field: int) -> str:
        letters = self.slots(field, 1)
        return self.content[letters.start : letters.stop].decode(errors="replace")


class TfliteFile:
    def __init__(self, content: bytes) -> None:
        if content[4:8] != b"TFL3":
            raise Error("this is no .tflite file; convert the model that `fix` wrote, and pass that")
        self.content = content
        try:
            model = _Table(content, int.from_bytes(content[:4], "little"))
            graph, *others = model.tables(_SUBGRAPHS)
            _refuse_fixed_order(model, graph, bool(others))
            self._slots, operators = graph.slots(_OPERATORS), graph.tables(_OPERATORS)
            self.program = _program(model, graph)
        except (IndexError, KeyError, ValueError, struct.error):
            raise Error("the file is damaged or cut short; convert the model again") from None
        self._starts = {layer: each.start for layer, each in zip(self.program.layers, operators, strict=True)}

    def in_order(self, layers: Sequence[Layer]) -> bytes:
        content = bytearray(self.content)
        for slot, layer in zip(self._slots, layers, strict=True):
            struct.pack_into("<I", content, slot, self._starts[layer] - slot)
        return bytes(content)


def _refuse_fixed_order(model: _Table, graph: _Table, has_subgraphs: bool) -> None:
    tensors = graph.tables(_TENSORS)
    if has_subgraphs or any(
        each.number(_IS_VARIABLE, "B") or each.number(_TYPE, "b") not in _BYTES for each in tensors
    ):
        raise Error("it has control flow, state or strings, with which another order may not be safe")
    if any(entry.text(0) == "OfflineMemoryAllocation" for entry in model.tables(_METADATA)):
        raise Error("it holds a memory plan of its own, which another order would break")


def _program(model: _Table, graph: _Table) -> Program:
    codes = [max(code.number(0, "b"), code.number(3, "i")) for code in model.tables(_CODES)]
    tensors = [_tensor(table) for table in graph.tables(_TENSORS)]
    operators = graph.tables(_OPERATORS)
    inputs = tuple(tensors[index] for index in graph.integers(_INPUTS))
    computed = {tensors[index] for operator in operators for index in operator.integers(_OUTPUTS)}
    ready, counted = set(inputs), set(inputs)
    layers = []
    for operator in operators:
        operands = [tensors[index] for index in operator.integers(_INPUTS) if index >= 0]
        reads = tuple(tensor for tensor in operands if tensor in computed or tensor in inputs)
        writes = tuple(tensors[index] for index in operator.integers(_OUTPUTS))
        if not ready.issuperset(reads) or not ready.isdisjoint(writes):
            raise ValueError("a tensor is read before it is written, or is written twice")
        ready.update(writes)
        new = {*operands, *writes} - counted
        counted |= new
        code, macs, channels = codes[operator.number(0, "I")], 0, 0
        if code in (_CONV, _DEPTHWISE_CONV, _FULLY_CONNECTED, _TRANSPOSE_CONV):
            result, weights = writes[0].shape or (1,), operands[1].shape or ()
            positions = (operands[2].shape or ()) if code == _TRANSPOSE_CONV else result
            macs = math.prod(positions[:-1]) * math.prod(weights)
            channels = 0 if code == _FULLY_CONNECTED else result[-1]
        bookkeeping = layer_bookkeeping(len(new), channels)
        layers.append(Layer(reads, writes, macs=macs, bookkeeping=bookkeeping, name=writes[0].name))
    outputs = tuple(tensors[index] for index in graph.integers(_OUTPUTS) if tensors[index] in ready)
    return Program(inputs, outputs, layers, tensors)


def _tensor(table: _Table) -> Tensor:
    shape = tuple(table.integers(_SHAPE))
    if min(shape, default=0) < 0:
        raise ValueError("a size is negative")
    return Tensor(table.text(_NAME), aligned(math.prod(shape) * _BYTES[table.number(_TYPE, "b")]), shape)
