"""Spares a runtime the padded copy that it makes unless a convolution asks for SAME_UPPER by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx_ir as ir

from onnxfit.analysis.layers import PADDING_BOOKKEEPING
from onnxfit.analysis.program import Layer
from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.windows import Axis, Window
from onnxfit.shrink.parts import Option, Part, Survey, Technique, copy_nodes

NAMED_PADDING = Technique("name-the-padding", "Write the padding as SAME_UPPER, which needs no copy.", False)


def options(survey: Survey) -> Iterator[Option]:
    for step, layer in enumerate(survey.layers):
        node = layer.main
        if node and node.op_type == "Conv" and layer.padded and _is_same_upper(Window.of(node).axes):
            yield survey.option(NAMED_PADDING, step, step + 1, "", [_named(layer)])


def _is_same_upper(axes: Sequence[Axis]) -> bool:
    totals = [axis.same_padding() for axis in axes]
    is_dilated = any(axis.dilation > 1 for axis in axes)  # ONNX Runtime takes no auto_pad then
    return not is_dilated and [axis.pads() for axis in axes] == [(n // 2, n - n // 2) for n in totals]


def _named(layer: Layer) -> Part:
    def emit(op: Builder, _: list[ir.Value]) -> ir.Value:
        assert layer.main is not None
        nodes = layer.nodes[layer.nodes.index(layer.main) :]
        result = copy_nodes(op, nodes, {}, layer.main, pads=None, auto_pad="SAME_UPPER")
        for old, new in zip(nodes, op.nodes, strict=True):
            new.name, new.outputs[0].name = facts.label(old), old.outputs[0].name
        return result

    bookkeeping = layer.bookkeeping - PADDING_BOOKKEEPING
    return Part(layer.reads, layer.writes, bookkeeping=bookkeeping, name=layer.name, emit=emit)
