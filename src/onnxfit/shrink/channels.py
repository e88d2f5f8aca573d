"""A convolution is a sum over its input channels, so those need not all be in memory at once.

Only float32 layers are split. The partial sums of a quantized or a half-precision one would be rounded.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from onnxfit.analysis.layers import WINDOWED, is_activation, layer_bookkeeping, resized
from onnxfit.analysis.program import Layer, Tensor, aligned
from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import fact
from onnxfit.graph.schemas import attribute
from onnxfit.rules.common import ELEMENTWISE, axis_of, operand, optional
from onnxfit.shrink.parts import Option, Part, Survey, Technique, copy_nodes

NO_CONCAT = Technique(
    "sum-in-place-of-concat", "Drop a Concat: convolve each part, and add the results.", False
)
GROUPS = Technique(
    "split-by-channel", "Run a wide block on one group of channels after another, and add the results.", True
)

_COUNTS = (2, 3, 4, 6, 8, 12, 16)
_LONGEST_BLOCK = 8


def concat_options(survey: Survey) -> Iterator[Option]:
    for start, (concat, conv) in enumerate(itertools.pairwise(survey.layers)):
        node = concat.main
        if not (node and node.op_type == "Concat" and _is_plain(concat) and _can_be_summed(conv)):
            continue
        if conv.reads != concat.writes or not survey.stays_within(start, start + 2) or axis_of(node) != 1:
            continue
        tensors = {tensor.value: tensor for tensor in concat.reads}
        if len(node.inputs) > 1 and all(value in tensors for value in node.inputs):
            parts = _summed(conv, [([], tensors[value]) for value in node.inputs])
            yield survey.option(NO_CONCAT, start, start + 2, f"{len(node.inputs)} parts", parts)


def group_options(survey: Survey) -> Iterator[Option]:
    """For a convolution, layers that keep its channels apart, and a convolution that mixes them."""
    for start, first in enumerate(survey.layers):
        if not (_is_full_conv(first) and _is_plain(first)):
            continue
        own, channels = set(first.writes), _channels(first.writes[0])
        for stop, layer in enumerate(survey.layers[start + 1 : start + _LONGEST_BLOCK], start + 2):
            if not own.issuperset(layer.reads):
                break
            if _can_be_summed(layer) and all(
                survey.stays_within(step, stop) for step in range(start, stop - 1)
            ):
                for count in (count for count in _COUNTS if count <= channels):
                    parts = _in_groups(survey.layers[start:stop], count)
                    yield survey.option(GROUPS, start, stop, f"{count} groups", parts)
            if not _keeps_channels_apart(layer, channels):
                break
            own.update(layer.writes)


def _channels(tensor: Tensor) -> int:
    assert tensor.shape is not None
    return tensor.shape[1]


def _is_plain(layer: Layer) -> bool:
    """Float32 of fixed shape throughout, with weights that lie in the file as they are used."""
    tensors = (*layer.reads, *layer.writes)
    constants = (value for node in layer.nodes for value in node.inputs if value and facts.is_static(value))
    return (
        len(layer.writes) == 1
        and not any(node.domain or node.meta["invalid"] for node in layer.nodes)
        and all(each.size and each.value and fact(each.value).dtype == ir.DataType.FLOAT for each in tensors)
        and all((source := value.producer()) is None or source.op_type == "Constant" for value in constants)
    )


def _is_conv(layer: Layer) -> bool:
    node = layer.main
    return bool(node and node.op_type == "Conv" and all(map(facts.is_static, filter(None, node.inputs[1:]))))


def _is_full_conv(layer: Layer) -> bool:
    return layer.main is not None and _is_conv(layer) and attribute(layer.main, "group") == 1


def _can_be_summed(layer: Layer) -> bool:
    return _is_full_conv(layer) and _is_plain(layer) and all(map(is_activation, layer.nodes[1:]))


def _keeps_channels_apart(layer: Layer, channels: int) -> bool:
    node = layer.main
    if node is None or not _is_plain(layer) or layer.writes[0].view_of:
        return False
    if (
        facts.rank(node.outputs[0]) != len(layer.reads[0].shape or ())
        or _channels(layer.writes[0]) != channels
    ):
        return False
    if node.op_type == "Conv":
        return _is_conv(layer) and attribute(node, "group") == channels
    if node.op_type == "BatchNormalization":
        return len(layer.reads) == 1 and attribute(node, "spatial", 1) and len(node.outputs) == 1
    return node.op_type in WINDOWED or (node.op_type in ELEMENTWISE and "axis" not in node.attributes)


def _in_groups(block: Sequence[Layer], count: int) -> list[Part]:
    channels = _channels(block[0].writes[0])
    terms = []
    for number, edges in enumerate(itertools.pairwise(channels * n // count for n in range(count + 1)), 1):
        pieces: dict[Tensor, Tensor] = {}
        parts = []
        for layer in block[:-1]:
            parts.append(_some_channels(layer, pieces, slice(*edges), f"{layer.name}/group{number}"))
            pieces[layer.writes[0]] = parts[-1].writes[0]
        terms.append((parts, pieces[block[-1].reads[0]]))
    return _summed(block[-1], terms)


def _some_channels(layer: Layer, pieces: dict[Tensor, Tensor], group: slice, name: str) -> Part:
    """The layer, for one group of its result's channels."""
    whole, size = layer.writes[0], group.stop - group.start
    assert whole.shape is not None
    is_depthwise = _is_conv(layer) and bool(pieces)

    def emit(op: Builder, values: list[ir.Value]) -> ir.Value:
        given: dict[Any, ir.Value] = {each.value: v for each, v in zip(layer.reads, values, strict=True)}
        for node in layer.nodes:
            for value in filter(facts.is_static, filter(None, node.inputs)):
                array = facts.array(value)
                by_rows = node.op_type in ("BatchNormalization", "Conv")
                axis = 0 if by_rows else array.ndim - facts.rank(node.outputs[0]) + 1
                if axis >= 0 and array.shape[axis] > 1:
                    given[value] = op.constant(array[(slice(None),) * axis + (group,)])
        return copy_nodes(op, layer.nodes, given, layer.main, **({"group": size} if is_depthwise else {}))

    reads = tuple(pieces.get(tensor, tensor) for tensor in layer.reads)
    result = resized(whole, (whole.shape[0], size, *whole.shape[2:]), name)
    padded = _padded_share(layer, reads[0])
    bookkeeping = layer_bookkeeping(3, size * _is_conv(layer), bool(padded))
    return Part(reads, (result,), bookkeeping=bookkeeping, padded=padded, name=name, emit=emit)


def _padded_share(layer: Layer, piece: Tensor) -> int:
    return aligned(layer.padded * _channels(piece) // _channels(layer.reads[0])) if layer.padded else 0


def _summed(conv: Layer, terms: Sequence[tuple[list[Part], Tensor]]) -> list[Part]:
    """The convolution of pieces that follow each other along the channels. Each comes with what makes it."""
    parts: list[Part] = []
    total, first = None, 0
    for number, (making, piece) in enumerate(terms, 1):
        term = _term(conv, piece, first, f"{conv.name}/group{number}")
        parts += [*making, term]
        if total is not None:
            parts.append(_sum(conv, total, term.writes[0], number == len(terms), f"{conv.name}/sum{number}"))
        total, first = parts[-1].writes[0], first + _channels(piece)
    return parts


def _term(conv: Layer, piece: Tensor, first: int, name: str) -> Part:
    def emit(op: Builder, values: list[ir.Value]) -> ir.Value:
        assert conv.main is not None
        weights = facts.array(operand(conv.main, 1))[:, first : first + _channels(piece)]
        bias = None if first else optional(conv.main, 2)
        return op.copy(conv.main, [values[0], op.constant(weights), bias])[0]

    result, padded = replace(conv.writes[0], name=name), _padded_share(conv, piece)
    bookkeeping = layer_bookkeeping(3, _channels(result), bool(padded))
    return Part((piece,), (result,), bookkeeping=bookkeeping, padded=padded, name=name, emit=emit)


def _sum(conv: Layer, total: Tensor, term: Tensor, is_last: bool, name: str) -> Part:
    def emit(op: Builder, values: list[ir.Value]) -> ir.Value:
        added, activation = op.Add(*values), conv.nodes[1:] if is_last else ()
        return copy_nodes(op, activation, {conv.nodes[0].outputs[0]: added}, None) if activation else added

    result = conv.writes[0] if is_last else replace(total, name=name)
    return Part((total, term), (result,), bookkeeping=layer_bookkeeping(1), name=name, emit=emit)
