"""Places all buffers in one arena as TensorFlow Lite Micro does: largest first, each in the lowest gap."""

from __future__ import annotations

import itertools
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from onnxfit.analysis.program import Lifetimes, Program, Tensor, lifetimes, live_bytes, with_padding

# The interpreter's own objects. This and the figures in layers.py are upper bounds for a 64-bit host.
_INTERPRETER = 1024
_PER_INTERFACE_TENSOR = 128

Offsets = dict[Tensor, int]


@dataclass(frozen=True)
class Plan:
    program: Program
    """Its layers are the steps that `lives` and `live` count."""
    lives: Lifetimes
    live: list[int]
    offsets: Offsets
    bookkeeping: int

    @property
    def arena(self) -> int:
        return extent(self.offsets)

    @property
    def ram(self) -> int:
        return self.arena + self.bookkeeping

    @property
    def peak_step(self) -> int:
        return self.live.index(max(self.live))

    def alive_at(self, step: int) -> list[Tensor]:
        """Largest first."""
        alive = (buffer for buffer, (first, last) in self.lives.items() if first <= step <= last)
        return sorted(alive, key=lambda buffer: -buffer.size)


def plan(program: Program) -> Plan:
    program = with_padding(program)
    lives = lifetimes(program)
    # Buffers of one size go by their number, highest first. Converters number them as they are born.
    offsets = place((tensor for tensor in reversed(program.numbered or [*lives]) if tensor in lives), lives)
    return Plan(program, lives, live_bytes(lives), offsets, bookkeeping(program))


def bookkeeping(program: Program) -> int:
    interface = (len(program.inputs) + len(program.outputs)) * _PER_INTERFACE_TENSOR
    return _INTERPRETER + interface + sum(layer.bookkeeping for layer in program.layers)


def extent(offsets: Offsets) -> int:
    return max((offset + buffer.size for buffer, offset in offsets.items()), default=0)


def place(buffers: Iterable[Tensor], lives: Lifetimes) -> Offsets:
    """Among buffers of one size, the earlier in `buffers` chooses first."""
    occupancy = _Occupancy(max((last - first for first, last in lives.values()), default=0) + 1)
    offsets = {}
    for buffer in sorted((buffer for buffer in buffers if buffer.size), key=lambda buffer: -buffer.size):
        offsets[buffer] = offset = occupancy.lowest_gap(*lives[buffer], buffer.size)
        occupancy.take(*lives[buffer], offset, offset + buffer.size)
    return offsets


class _Occupancy:
    """Which addresses are taken when.

    Comparing each buffer with all others would be quadratic. Instead, time is cut into blocks of 1, 2, 4, ...
    layers, and each block keeps its addresses merged into ranges. Two lifetimes overlap exactly if one
    holds the start of the other, so there is a table for each of those two questions.
    """

    def __init__(self, longest_life: int) -> None:
        self._levels = range(longest_life.bit_length())
        self._born_in: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self._alive_throughout: defaultdict[tuple[int, int], list[int]] = defaultdict(list)

    def lowest_gap(self, first: int, last: int, size: int) -> int:
        taken = [
            *(self._born_in.get(block) for block in _blocks_between(first, last)),
            *(self._alive_throughout.get(block) for block in self._blocks_around(first)),
        ]
        ranges = (zip(edges[::2], edges[1::2], strict=True) for edges in taken if edges)
        offset = 0
        for start, end in sorted(itertools.chain.from_iterable(ranges)):
            if start - offset >= size:
                break
            offset = max(offset, end)
        return offset

    def take(self, first: int, last: int, start: int, end: int) -> None:
        for block in self._blocks_around(first):
            _merge(self._born_in[block], start, end)
        for block in _blocks_between(first, last):
            _merge(self._alive_throughout[block], start, end)

    def _blocks_around(self, step: int) -> Iterator[tuple[int, int]]:
        return ((level, step >> level) for level in self._levels)


def _blocks_between(first: int, last: int) -> Iterator[tuple[int, int]]:
    """The fewest blocks that make up these layers, each as its level and its number."""
    level, end = 0, last + 1
    while first < end:
        if first % 2:
            yield level, first
        if end % 2:
            yield level, end - 1
        level, first, end = level + 1, (first + 1) // 2, end // 2


def _merge(edges: list[int], start: int, end: int) -> None:
    """Adds a range to a sorted list in which starts and ends alternate."""
    left, right = bisect_left(edges, start), bisect_right(edges, end)
    edges[left:right] = [start] * (left % 2 == 0) + [end] * (right % 2 == 0)
