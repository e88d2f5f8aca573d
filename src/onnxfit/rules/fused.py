"""The fused operators that ONNX Runtime's optimizer writes into a model, taken apart again."""

from __future__ import annotations

import math

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute, attributes
from onnxfit.rules.activation import activate
from onnxfit.rules.common import operand, optional
from onnxfit.rules.registry import Replacement, decomposes

INT64 = ir.DataType.INT64


def _without_activation(node: ir.Node) -> dict[str, object]:
    return {name: value for name, value in attributes(node).items() if not name.startswith("activation")}


@decomposes("com.microsoft.FusedConv")
def unfuse_conv(node: ir.Node, op: Builder) -> Replacement:
    """Write it as a Conv and its activation."""
    result = op.Conv(*node.inputs[:3], **_without_activation(node))
    if (residual := optional(node, 3)) is not None:
        result = op.Add(result, residual)
    name = attribute(node, "activation")
    return activate(op, result, name, attribute(node, "activation_params", [])) if name else result


@decomposes("com.microsoft.FusedGemm")
def unfuse_gemm(node: ir.Node, op: Builder) -> Replacement:
    """Write it as a Gemm and its activation."""
    result, name = op.Gemm(*node.inputs, **_without_activation(node)), attribute(node, "activation")
    parameters = [attribute(node, f"activation_{letter}") for letter in ("alpha", "beta")]
    return activate(op, result, name, parameters) if name else result


@decomposes("com.microsoft.FusedMatMul")
def unfuse_product(node: ir.Node, op: Builder) -> Replacement:
    """Write it as Transpose, MatMul and Mul."""
    operands = []
    for index, letter in enumerate("AB"):
        order = list(range(facts.rank(operand(node, index))))
        if attribute(node, f"transBatch{letter}"):
            order = [*order[1:-1], 0, order[-1]]
        if attribute(node, f"trans{letter}"):
            order[-2:] = order[-2:][::-1]
        operands.append(op.transpose(operand(node, index), order))
    product, alpha = op.MatMul(*operands), attribute(node, "alpha", 1)
    return product if alpha == 1 else op.Mul(product, alpha)


@decomposes("SimplifiedLayerNormalization")
def rename_to_rms_norm(node: ir.Node, op: Builder) -> Replacement:
    """Write it as the standard RMSNormalization."""
    return op.RMSNormalization(*node.inputs, **attributes(node))


@decomposes("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def add_then_normalize(node: ir.Node, op: Builder) -> Replacement:
    """Write it as Add and a normalization."""
    simplified, epsilon = "Simplified" in node.op_type, attribute(node, "epsilon", 1e-12)
    total = op.Add(operand(node), operand(node, 1))
    if (bias := optional(node, 3 if simplified else 4)) is not None:
        total = op.Add(total, bias)
    if simplified:
        return [op.RMSNormalization(total, operand(node, 2), epsilon=epsilon), None, None, total]
    return [
        op.LayerNormalization(total, operand(node, 2), optional(node, 3), epsilon=epsilon),
        None,
        None,
        total,
    ]


@decomposes("com.microsoft.EmbedLayerNormalization")
def gather_embeddings(node: ir.Node, op: Builder) -> Replacement:
    """Gather and add the embeddings, then normalize."""
    tokens, segments, mask = operand(node), optional(node, 1), optional(node, 7)
    positions = optional(node, 8) or op.positions(op.size(tokens, 1))
    total = op.Add(op.Gather(operand(node, 2), tokens), op.Gather(operand(node, 3), positions))
    if segments is not None:
        total = op.Add(total, op.Gather(operand(node, 4), segments))
    epsilon = attribute(node, "epsilon", 1e-12)
    lengths = op.ReduceSum(mask, [1], keepdims=0) if mask else op.filled(tokens, 0, op.size(tokens, 0))
    return [op.LayerNormalization(total, operand(node, 5), operand(node, 6), epsilon=epsilon), lengths, total]


@decomposes("com.microsoft.Attention")
def project_and_attend(node: ir.Node, op: Builder) -> Replacement:
    """Write it as the projections, and MatMul, Softmax and MatMul."""
    if optional(node, 4) is not None or attribute(node, "do_rotary"):
        raise Decline("it has a cache of past keys, or rotates its positions")
    x, weights, bias = operand(node), operand(node, 1), optional(node, 2)
    widths, start, parts = attribute(node, "qkv_hidden_sizes") or [facts.dim(weights, 1) // 3] * 3, 0, []
    for width in widths:
        part = op.MatMul(x, op.slice(weights, 1, start, start + width))
        parts.append(part if bias is None else op.Add(part, op.slice(bias, 0, start, start + width)))
        start += width
    return _attend(node, op, parts, optional(node, 3), optional(node, 5))


@decomposes("com.microsoft.MultiHeadAttention")
def attend(node: ir.Node, op: Builder) -> Replacement:
    """Write it as MatMul, Softmax and MatMul."""
    parts = [optional(node, index) for index in range(3)]
    if optional(node, 6) is not None or any(part is None or facts.rank(part) != 3 for part in parts):
        raise Decline("it has a cache of past keys, or packed inputs")
    projected, start, bias = [], 0, optional(node, 3)
    for index in range(3):
        part = operand(node, index)
        width = facts.dim(part, 2)
        projected.append(part if bias is None else op.Add(part, op.slice(bias, 0, start, start + width)))
        start += width
    return _attend(node, op, projected, optional(node, 4), optional(node, 5))


def _attend(
    node: ir.Node, op: Builder, parts: list[ir.Value], mask: ir.Value | None, bias: ir.Value | None
) -> ir.Value:
    heads = attribute(node, "num_heads")
    queries, keys, values = (op.Reshape(part, [0, 0, heads, facts.dim(part, 2) // heads]) for part in parts)
    scores = op.MatMul(op.transpose(queries, [0, 2, 1, 3]), op.transpose(keys, [0, 2, 3, 1]))
    scores = op.Mul(scores, attribute(node, "scale") or 1 / math.sqrt(facts.dim(queries, 3)))
    places, dtype = op.positions(op.size(keys, 1)), facts.dtype(scores)
    if mask is not None:
        hidden = op.cast(_hidden_keys(op, op.cast(mask, INT64), places, queries), dtype)
        scores = op.Add(scores, op.Mul(hidden, attribute(node, "mask_filter_value", -10000.0)))
    if bias is not None:
        scores = op.Add(scores, bias)
    if attribute(node, "unidirectional"):
        future = op.Greater(places, op.Unsqueeze(op.positions(op.size(queries, 1)), [1]))
        scores = op.Where(future, float(dtype.min), scores)
    mixed = op.MatMul(op.Softmax(scores, axis=-1), op.transpose(values, [0, 2, 1, 3]))
    return op.Reshape(op.transpose(mixed, [0, 2, 1, 3]), [0, 0, facts.dim(parts[2], 2)])


def _hidden_keys(op: Builder, mask: ir.Value, places: ir.Value, queries: ir.Value) -> ir.Value:
    """True where a key is masked out, shaped to broadcast over [batch, heads, queries, keys]."""
    if facts.rank(mask) in (2, 3):
        return op.Unsqueeze(op.Less(mask, 1), [1, 2][: 4 - facts.rank(mask)])
    length, batch = facts.shape(mask)[0], facts.shape(queries)[0]
    if facts.rank(mask) != 1 or (isinstance(length, int) and isinstance(batch, int) and length != batch):
        raise Decline("its mask is neither a length for each sequence nor a flag for each key")
    return op.Not(op.Less(places, op.Unsqueeze(mask, [1, 2, 3])))


@decomposes("com.microsoft.RotaryEmbedding")
def rename_rotary_embedding(node: ir.Node, op: Builder) -> Replacement:
    """Write it as the standard RotaryEmbedding."""
    x, positions, cosines, sines = (operand(node, index) for index in range(4))
    if attribute(node, "is_packed_batching") or attribute(node, "scale", 1) != 1:
        raise Decline("it has packed batches or a scale")
    rank, rotated = facts.rank(x), attribute(node, "rotary_embedding_dim", 0)
    if facts.rank(positions) < 2:  # the position of the first token
        steps = op.Add(op.positions(op.size(x, -2)), op.reshape(positions))
        positions = op.Expand(steps, op.vector(op.size(x, 0), op.size(x, -2)))
    heads = (
        None if rank == 4 else attribute(node, "num_heads") or facts.dim(x, 2) // (2 * facts.dim(cosines, 1))
    )
    interleaved = attribute(node, "interleaved")
    return op.RotaryEmbedding(
        x, cosines, sines, positions, num_heads=heads, interleaved=interleaved, rotary_embedding_dim=rotated
    )
