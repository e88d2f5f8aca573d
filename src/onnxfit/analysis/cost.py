"""What a node costs: multiply-accumulates, parameters and flash."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.bodies import reads
from onnxfit.graph.facts import Decline, fact
from onnxfit.graph.schemas import attribute, subgraphs
from onnxfit.rules.common import operand

# Where the second factor is among the inputs.
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "DeformConv": 1, "QLinearConv": 3}
_PRODUCTS = ("MatMul", "MatMulInteger", "QLinearMatMul")
_WITH_SETTINGS = ("Clip", "DequantizeLinear", "Dropout", "Pad", "QuantizeLinear", "Resize", "Upsample")


def byte_size(value: ir.Value) -> int | None:
    known = fact(value)
    count = facts.size_of(known.shape)
    if count is None or known.dtype is None or known.dtype.is_string():
        return None
    return math.ceil(count * known.dtype.bitwidth / 8)


def macs(node: ir.Node) -> int | None:
    """Those of convolutions, products and recurrent layers, without biases. None if a size is free."""
    try:
        return 0 if node.domain or facts.is_static(node.outputs[0]) else _macs(node)
    except (Decline, *facts.MALFORMED):
        return None


def _macs(node: ir.Node) -> int:
    def count(value: ir.Value, first_axis: int = 0) -> int:
        return math.prod(facts.fixed_shape(value)[first_axis:])

    if node.op_type in _CONVOLUTIONS:
        return count(node.outputs[0]) * count(operand(node, _CONVOLUTIONS[node.op_type]), 1)
    if node.op_type == "ConvTranspose":
        return count(operand(node)) * count(operand(node, 1), 1)
    if node.op_type in _PRODUCTS:
        return count(node.outputs[0]) * facts.dim(operand(node), -1)
    if node.op_type == "Gemm":
        return count(node.outputs[0]) * facts.dim(operand(node), 0 if attribute(node, "transA") else 1)
    if node.op_type in ("GRU", "LSTM", "RNN"):
        steps = facts.dim(operand(node), 0) * facts.dim(operand(node), 1)
        return steps * (count(operand(node, 1)) + count(operand(node, 2)))
    if node.op_type == "Einsum" and len(node.inputs) == 2:
        return _einsum_macs(node)
    bodies = [sum(_macs(inner) for inner in body if not inner.domain) for body in subgraphs(node)]
    if any(bodies) and node.op_type != "If":
        raise Decline("the number of rounds is not known")
    return max(bodies, default=0)


def _einsum_macs(node: ir.Node) -> int:
    """One for each combination of all the labels."""
    sizes: dict[str | int, int] = {}
    for index, term in enumerate(attribute(node, "equation").replace(" ", "").split("->")[0].split(",")):
        shape = facts.fixed_shape(operand(node, index))
        before, _, after = term.partition("...")
        labels = [*before, *range(len(before) + len(after) - len(shape), 0), *after]
        for label, size in zip(labels, shape, strict=False):
            sizes[label] = max(size, sizes.get(label, 0))
    return math.prod(sizes.values())


def weights(node: ir.Node) -> list[ir.Value]:
    """The constants that the node computes with. Bounds, scales, shapes and axes are left out."""
    if facts.is_static(node.outputs[0]) or node.op_type in _WITH_SETTINGS:
        return []
    constants = dict.fromkeys(filter(facts.is_static, reads(node)))
    return [value for value in constants if fact(value).dtype != ir.DataType.INT64]


def parameter_count(values: Iterable[ir.Value]) -> int:
    return sum(facts.size_of(fact(value).shape) or 0 for value in set(values))


def stored_constants(model: ir.Model) -> Counter[ir.Value]:
    """What a converter stores, once it has folded the constants, and how often each is read at run time."""
    running = (node for node in model.graph.all_nodes() if not facts.is_static(node.outputs[0]))
    stored = Counter(filter(facts.is_static, model.graph.outputs))
    for node in running:
        inputs = [value for value in node.inputs if value]
        # A layer that computes in float needs its weights in float, however the file holds them.
        is_quantized = any(_dequantizer(value) for value in inputs if not facts.is_static(value))
        for value in filter(facts.is_static, inputs):
            source = _dequantizer(value) if is_quantized else None
            stored.update(filter(None, source.inputs) if source else [value])
    return stored


def _dequantizer(value: ir.Value) -> ir.Node | None:
    source = value.producer()
    return source if source and source.op_type == "DequantizeLinear" else None
