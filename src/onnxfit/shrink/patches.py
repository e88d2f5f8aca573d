"""Runs a stage of the network on one patch of the image after another, as MCUNetV2 does.

Each patch of the stage's result is traced back to the region that it needs of every earlier tensor. The
regions of neighbours overlap, and that is what costs MACs. Only a patch at the border is padded.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from onnxfit.analysis.layers import DEQUANTIZE, PADDING_BOOKKEEPING, QUANTIZE, WINDOWED, padded_size, resized
from onnxfit.analysis.program import Layer, Tensor
from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.graph.windows import Axis, Window, flat_pads
from onnxfit.rules.common import ELEMENTWISE, axis_of
from onnxfit.shrink.parts import Option, Part, Survey, Technique, copy_nodes, has_one_scale, moving

PATCHES = Technique("run-in-patches", "Run a stage of high resolution in overlapping patches.", True)

_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10)  # TensorFlow Lite Micro joins at most 10 tensors
_LONGEST_STAGE = 32

Span = tuple[int, int]
"""From where to where, along one spatial axis."""
Region = tuple[Span, ...]


@dataclass(frozen=True)
class _Local:
    """A layer each of whose results depends only on the positions near it."""

    layer: Layer
    window: tuple[Axis, ...] | None

    @property
    def result(self) -> Tensor:
        return self.layer.writes[0]

    def reach(self, axis: int, span: Span) -> Span:
        """What a span of the result looks at, padding included."""
        if self.window is None:
            return span
        window = self.window[axis]
        before = window.pads()[0]
        return span[0] * window.stride - before, (span[1] - 1) * window.stride - before + window.span

    def needs(self, tensor: Tensor, axis: int, span: Span) -> Span:
        size = _spatial(tensor)[axis]
        if size == 1:  # it may be broadcast
            return 0, 1
        start, end = self.reach(axis, span)
        return max(start, 0), min(end, size)


def _spatial(tensor: Tensor) -> tuple[int, ...]:
    assert tensor.shape is not None
    return tensor.shape[2:]


def _as_local(layer: Layer) -> _Local | None:
    tensors = (*layer.reads, *layer.writes)
    ranks = {len(tensor.shape or ()) for tensor in tensors}
    if len(layer.writes) != 1 or layer.writes[0].view_of or ranks not in ({3}, {4}):
        return None
    if not all(tensor.size for tensor in tensors):
        return None
    try:
        if not all(_is_local(node) for node in layer.nodes):
            return None
        main = layer.main
        return _Local(layer, Window.of(main).axes if main and main.op_type in WINDOWED else None)
    except Decline:
        return None


def _is_local(node: ir.Node) -> bool:
    constants = [value for value in node.inputs if value and facts.is_static(value)]
    only_data_varies = (
        not facts.is_static(node.inputs[0]) and len(constants) == sum(map(bool, node.inputs)) - 1
    )
    if node.domain or node.meta["invalid"] or len(node.outputs) > 1:
        return False
    if node.op_type in (QUANTIZE, DEQUANTIZE):
        return has_one_scale(node)
    if node.op_type in WINDOWED:
        rounds_up = attribute(node, "ceil_mode")
        return only_data_varies and all(
            max(axis.pads()) < axis.kernel
            and not (rounds_up and axis.ceil_padding())
            and not (axis.is_same and axis.same_padding() < 0)
            for axis in Window.of(node).axes
        )
    if node.op_type == "BatchNormalization":
        return only_data_varies and attribute(node, "spatial", 1) and not attribute(node, "training_mode")
    if node.op_type == "Concat":
        return axis_of(node) == 1 and not constants
    spatial = facts.rank(node.outputs[0]) - 2
    same_everywhere = all(set(facts.shape(value)[-spatial:]) <= {1} for value in constants)
    return node.op_type in ELEMENTWISE and same_everywhere and "axis" not in node.attributes


def _trace(stage: Sequence[_Local], axis: int, span: Span) -> dict[Tensor, Span]:
    """What is needed of each tensor, along one axis, for this span of the stage's result."""
    spans = {stage[-1].result: span}
    for local in reversed(stage):
        for tensor in local.layer.reads:
            start, end = local.needs(tensor, axis, spans[local.result])
            earlier = spans.get(tensor, (start, end))
            spans[tensor] = min(start, earlier[0]), max(end, earlier[1])
    return spans


def _traces(stage: Sequence[_Local], axis: int, count: int) -> list[dict[Tensor, Span]]:
    size = _spatial(stage[-1].result)[axis]
    edges = (size * index // count for index in range(count + 1))
    return [_trace(stage, axis, span) for span in itertools.pairwise(edges)]


def _grids(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Strips, squares, and what lies between two squares."""
    grids: list[tuple[int, ...]] = [(count,) for count in _COUNTS]
    if len(sizes) == 2:
        grids = [grid for count in _COUNTS for grid in ((count, 1), (1, count), (count, count))]
        grids += zip(_COUNTS[1:], _COUNTS, strict=False)
    return [grid for grid in grids if all(count <= size for count, size in zip(grid, sizes, strict=True))]


def options(survey: Survey) -> Iterator[Option]:
    locals_ = [_as_local(layer) for layer in survey.layers]
    for stop in range(2, len(locals_) + 1):
        stage: list[_Local] = []
        for step in reversed(range(max(stop - _LONGEST_STAGE, 0), stop)):
            if (local := locals_[step]) is None or (stage and not survey.stays_within(step, stop)):
                break
            stage.insert(0, local)
        # Joining the patches takes the result twice, so a stage must end where the network is narrow.
        if stage and survey.held[stop] + stage[-1].result.size < max(
            survey.demands[stop - len(stage) : stop]
        ):
            yield from _options_ending(survey, stage, stop)


def _options_ending(survey: Survey, stage: list[_Local], stop: int) -> Iterator[Option]:
    """One for each grid, and each layer of the stage at which to begin."""

    @functools.cache
    def shares(axis: int, count: int) -> dict[Tensor, tuple[float, float]]:
        """Of each tensor's length: the most that one patch needs, and what all of them need."""
        traces = _traces(stage, axis, count)
        lengths = {tensor: [each[tensor][1] - each[tensor][0] for each in traces] for tensor in traces[0]}
        return {
            tensor: (max(each) / _spatial(tensor)[axis], sum(each) / _spatial(tensor)[axis])
            for tensor, each in lengths.items()
        }

    result = stage[-1].result
    for grid in _grids(_spatial(result)):
        tables = [shares(axis, count) for axis, count in enumerate(grid)]
        piece = {tensor: tensor.size * math.prod(t[tensor][0] for t in tables) for tensor in tables[0]}
        alive, working, more_macs, replaced = {result}, 0.0, 0.0, 0
        for length, local in enumerate(reversed(stage), 1):
            layer, start = local.layer, stop - length
            alive.update(layer.reads)
            copy = _copied(local, piece, "padding" in survey.copies)
            working = max(working, sum(piece[tensor] for tensor in alive) + copy)
            alive.remove(local.result)
            more_macs += layer.macs * (math.prod(table[local.result][1] for table in tables) - 1)
            replaced = max(replaced, survey.demands[start])
            during = survey.held[start] + result.size - piece[result] + working
            peak = int(max(during, survey.held[stop] + result.size))
            if peak < replaced:
                more_layers = math.prod(grid) * (length + len(alive)) + grid[0] - length
                summary = f"{'x'.join(map(str, grid))} patches"
                parts = functools.partial(_parts, survey, stage, length, grid)
                yield Option(PATCHES, start, stop, peak, max(int(more_macs), 0), more_layers, summary, parts)


def _copied(local: _Local, piece: dict[Tensor, float], copies_padding: bool) -> float:
    """What a padded copy of its operand adds while the layer runs."""
    largest = max(piece[tensor] for tensor in local.layer.reads)
    pads = copies_padding and any(any(axis.pads()) for axis in local.window or ())
    return max(largest - piece[local.result], 0) if pads else 0


def _parts(survey: Survey, longest: list[_Local], length: int, grid: tuple[int, ...]) -> list[Part]:
    stage = longest[-length:]
    parts: list[Part] = []
    result, label = stage[-1].result, stage[-1].layer.name
    traces = [_traces(stage, axis, count) for axis, count in enumerate(grid)]
    numbers = itertools.count(1)

    def tile(chosen: tuple[dict[Tensor, Span], ...]) -> Tensor:
        """All that lies within the spans chosen for the first axes."""
        if len(chosen) == len(grid):
            regions = {tensor: tuple(trace[tensor] for trace in chosen) for tensor in chosen[0]}
            parts.extend(_patch(survey, stage, regions, f"patch{next(numbers)}"))
            return parts[-1].writes[0]
        pieces = [tile((*chosen, trace)) for trace in traces[len(chosen)]]
        if len(pieces) > 1:
            parts.append(_join(pieces, 2 + len(chosen), f"{label}/{'row' if chosen else 'patches'}"))
        return parts[-1].writes[0]

    tile(())
    parts[-1].writes = (result,)
    return parts


def _patch(survey: Survey, stage: list[_Local], regions: dict[Tensor, Region], tag: str) -> Iterator[Part]:
    pieces: dict[Tensor, Tensor] = {}
    for local in stage:
        name, operands = f"{local.layer.name}/{tag}", []
        for tensor in local.layer.reads:
            piece = pieces.get(tensor, tensor)
            held = regions[tensor] if tensor in pieces else tuple((0, size) for size in _spatial(tensor))
            wanted = tuple(local.needs(tensor, *each) for each in enumerate(regions[local.result]))
            if wanted != held:
                yield (cut := _cut(piece, held, wanted, f"{name}/input"))
                piece = cut.writes[0]
            operands.append(piece)
        yield (part := _copy(survey, local, operands, regions[local.result], name))
        pieces[local.result] = part.writes[0]


def _piece(tensor: Tensor, region: Region, name: str) -> Tensor:
    assert tensor.shape is not None
    return resized(tensor, (*tensor.shape[:2], *(end - start for start, end in region)), name)


def _cut(piece: Tensor, held: Region, wanted: Region, name: str) -> Part:
    starts, ends = ([span[side] - own[0] for span, own in zip(wanted, held, strict=True)] for side in (0, 1))
    axes = list(range(2, 2 + len(wanted)))
    result = _piece(piece, wanted, name)
    return moving("Slice", name, [piece], result, lambda op, values: op.Slice(values[0], starts, ends, axes))


def _join(pieces: list[Tensor], axis: int, name: str) -> Part:
    shape = list(pieces[0].shape or ())
    shape[axis] = sum(_spatial(piece)[axis - 2] for piece in pieces)
    result = resized(pieces[0], shape, name)
    return moving("Concat", name, pieces, result, lambda op, values: op.Concat(*values, axis=axis))


def _copy(survey: Survey, local: _Local, operands: list[Tensor], region: Region, name: str) -> Part:
    layer, result = local.layer, _piece(local.result, region, name)
    changes: dict[str, Any] = {}
    padded = 0
    if local.window is not None:
        reaches = (local.reach(*each) for each in enumerate(region))
        sizes = _spatial(layer.reads[0])
        pads = [
            (max(-start, 0), max(end - size, 0)) for (start, end), size in zip(reaches, sizes, strict=True)
        ]
        changes = {"pads": flat_pads(pads), "auto_pad": None, "ceil_mode": None}
        axes = [
            replace(axis, size=size, auto_pad="NOTSET", written_pads=pair)
            for axis, size, pair in zip(local.window, _spatial(operands[0]), pads, strict=True)
        ]
        padded = padded_size(operands[0], axes, survey.copies)

    def emit(op: Builder, values: list[ir.Value]) -> ir.Value:
        given = {tensor.value: value for tensor, value in zip(layer.reads, values, strict=True)}
        return copy_nodes(op, layer.nodes, given, layer.main, **changes)

    bookkeeping = layer.bookkeeping + PADDING_BOOKKEEPING * (bool(padded) - bool(layer.padded))
    return Part(tuple(operands), (result,), bookkeeping=bookkeeping, padded=padded, name=name, emit=emit)
