"""Finds an order of the layers that needs less RAM."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from onnxfit.analysis.program import Layer, Program, Tensor

Sources = dict[Layer, list[Layer]]
"""For each layer, those whose results it reads."""


def orders(program: Program) -> Iterator[Program]:
    """The program as it is, then in other orders that often have a lower peak.

    The best order is exponentially dear to find. Finishing one branch before the next comes close, and it
    is the very order in which patches and channel groups are meant to run.
    """
    yield program
    writers = {tensor: layer for layer in program.layers for tensor in layer.writes}
    sources = {
        layer: list(dict.fromkeys(writers[tensor] for tensor in layer.reads if tensor in writers))
        for layer in program.layers
    }
    seen = [list(program.layers)]
    for branches in (sources, _hungriest_first(sources)):
        depth_first = _depth_first(branches)
        for layers in (depth_first, _freeing_early(depth_first, sources, program)):
            if layers not in seen:
                seen.append(layers)
                yield replace(program, layers=layers)


def _size(tensors: tuple[Tensor, ...]) -> int:
    return sum(tensor.size for tensor in tensors if tensor.view_of is None)


def _hungriest_first(sources: Sources) -> Sources:
    """Sethi and Ullman's order: first the branch that needs the most beyond what it leaves behind."""
    need: dict[Layer, int] = {}
    ordered = {}
    for layer, branches in sources.items():
        ordered[layer] = sorted(branches, key=lambda branch: _size(branch.writes) - need[branch])
        held, need[layer] = 0, _size(layer.reads) + _size(layer.writes)
        for branch in ordered[layer]:
            need[layer] = max(need[layer], held + need[branch])
            held += _size(branch.writes)
    return ordered


def _depth_first(sources: Sources) -> list[Layer]:
    read = {source for branches in sources.values() for source in branches}
    done: dict[Layer, None] = {}
    for root in (layer for layer in sources if layer not in read):
        path = [(root, iter(sources[root]))]  # a stack of our own, as graphs are deeper than Python's
        while path:
            layer, branches = path[-1]
            if (branch := next((each for each in branches if each not in done), None)) is None:
                done[layer] = None
                path.pop()
            else:
                path.append((branch, iter(sources[branch])))
    return list(done)


def _freeing_early(layers: list[Layer], sources: Sources, program: Program) -> list[Layer]:
    """Runs a layer ahead of its turn as soon as that frees more memory than it takes."""
    readers: dict[Tensor, dict[Layer, None]] = {}
    for layer in layers:
        for tensor in layer.reads:
            readers.setdefault(tensor.buffer, {})[layer] = None
    kept = {tensor.buffer for tensor in program.outputs}
    waiting = Counter({layer: len(sources[layer]) for layer in layers})
    followers: Sources = {layer: [] for layer in layers}
    for layer in layers:
        for source in sources[layer]:
            followers[source].append(layer)

    def frees_memory(layer: Layer) -> bool:
        buffers = {tensor.buffer for tensor in layer.reads} - kept
        return sum(buffer.size for buffer in buffers if len(readers[buffer]) == 1) > _size(layer.writes)

    done: dict[Layer, None] = {}
    for due in layers:
        pending = [due]
        while pending:
            layer = pending.pop()
            if layer in done or (layer is not due and (waiting[layer] or not frees_memory(layer))):
                continue
            done[layer] = None
            for buffer in dict.fromkeys(tensor.buffer for tensor in layer.reads):
                del readers[buffer][layer]
                pending += readers[buffer] if len(readers[buffer]) == 1 else ()
            waiting.subtract(followers[layer])
            pending += followers[layer]
    return list(done)
