"""Operators that add, drop or name axes, on a runtime that gives each axis a fixed place in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline, describe_shape, fact
from onnxfit.graph.infer import sizes_in
from onnxfit.graph.schemas import REDUCTIONS, attribute, opset_of
from onnxfit.graph.spelling import read_call
from onnxfit.rules.common import ELEMENTWISE, axis_of, constant_shape, operand, optional, with_input
from onnxfit.rules.rank import Folder
from onnxfit.rules.registry import Replacement, construct, cures, decomposes

_SEARCHES = ("ArgMax", "ArgMin")


def _written_axes(node: ir.Node) -> list[int]:
    listed = read_call(node).input(1)
    return [] if listed is None else facts.ints(listed)


def _reshape_to_result(op: Builder, x: ir.Value, node: ir.Node) -> ir.Value:
    return op.Reshape(x, op.vector(*constant_shape(fact(x).shape, fact(node.outputs[0]).shape)))


@construct("squeeze-axes", "Squeeze", "Unsqueeze")
def squeeze_axes(node: ir.Node, *, several: bool = True) -> str | None:
    """A Squeeze or an Unsqueeze with no axes, or with negative or several ones that are not the last."""
    if not (axes := _written_axes(node)):
        return "it has no axes"
    rank = max(facts.rank(operand(node)), facts.rank(node.outputs[0]))
    if len(axes) == 1 and axes[0] >= -1:
        return None
    is_tail = rank <= 4 and axes in ([*range(rank - len(axes), rank)], [*range(-len(axes), 0)])
    return None if is_tail and several else f"axes={axes}"


@construct("flatten-axis", "Flatten")
def flatten_axis(node: ir.Node) -> str | None:
    """A Flatten that does not keep just the first axis."""
    axis = attribute(node, "axis")
    keeps_first = axis == 1 or facts.shape(operand(node))[:1] == facts.shape(node.outputs[0])[:1]
    return None if keeps_first else f"axis={axis}"


@cures("flatten-axis", "flatten-of-image", "squeeze-axes")
@cures("high-rank-operator", "run-time-operand", on=["Flatten", "Squeeze", "Unsqueeze"])
def reshape_instead(node: ir.Node, op: Builder) -> Replacement:
    """Write it as a Reshape."""
    return _reshape_to_result(op, operand(node), node)


@cures("squeeze-axes")
def squeeze_one_by_one(node: ir.Node, op: Builder) -> Replacement:
    """Add or remove one axis at a time, counted from the front."""
    x, squeezes = operand(node), node.op_type == "Squeeze"
    axes = _written_axes(node) or [axis for axis, size in enumerate(facts.fixed_shape(x)) if size == 1]
    rank = facts.rank(x if squeezes else node.outputs[0])
    for axis in sorted((axis % rank for axis in axes), reverse=squeezes):
        x = op.several(1, node.op_type, x, [axis])[0]
    return x


@construct("reduce-axes", *REDUCTIONS)
def reduce_axes(node: ir.Node) -> str | None:
    """A reduction that lists no axes, or that drops several which are not just two in rising order."""
    axes, rank = _written_axes(node), facts.rank(operand(node))
    if not axes:
        if attribute(node, "noop_with_empty_axes"):  # reducing a first axis of size 1 changes nothing either
            is_harmless = attribute(node, "keepdims") and facts.shape(operand(node))[:1] == (1,)
        else:
            is_harmless = rank == 1
        return None if is_harmless else "it lists no axes"
    if attribute(node, "keepdims") or len(axes) == 1 or (len(axes) == 2 and 0 <= axes[0] < axes[1]):
        return None
    return f"axes={axes} with keepdims=0"


@cures("reduce-axes")
def reduce_then_squeeze(node: ir.Node, op: Builder) -> Replacement:
    """List the axes, keep them while reducing, and squeeze them afterwards."""
    x = operand(node)
    axes = sorted(axis % facts.rank(x) for axis in _written_axes(node) or range(facts.rank(x)))
    result = op.several(1, node.op_type, x, axes)[0] if axes else x
    for axis in [] if attribute(node, "keepdims") else reversed(axes):
        result = op.Squeeze(result, [axis])
    return result


@construct("arg-max-last-index", *_SEARCHES)
def arg_max_last_index(node: ir.Node) -> str | None:
    """An ArgMax or an ArgMin that picks the last of equal elements."""
    return "select_last_index=1" if attribute(node, "select_last_index") else None


@construct("softmax-default-axis", "LogSoftmax", "Softmax")
def softmax_default_axis(node: ir.Node) -> str | None:
    """A Softmax of opset 13 or later that leaves its axis out, and so means the last and not axis 1."""
    rank = facts.rank(operand(node))
    omitted = "axis" not in node.attributes and opset_of(node) >= 13
    return f"no axis, on rank {rank}" if omitted and rank != 2 else None


@cures("softmax-default-axis")
def write_axis(node: ir.Node, op: Builder) -> Replacement:
    """Write its axis out."""
    return op.copy(node, axis=axis_of(node))


@construct("transpose-default-order", "Transpose")
def transpose_default_order(node: ir.Node) -> str | None:
    """A Transpose with no `perm`, which reverses the axes."""
    return None if "perm" in node.attributes else "it has no perm"


@construct("transpose-of-vector", "Transpose")
def transpose_of_vector(node: ir.Node) -> str | None:
    """A Transpose of fewer than two axes, which changes nothing."""
    return f"rank {rank}" if (rank := facts.rank(operand(node))) < 2 else None


@construct("expand-adds-axes", "Expand")
def expand_adds_axes(node: ir.Node) -> str | None:
    """An Expand to a shape that has more axes than its input, or at least two fewer."""
    before, after = facts.rank(operand(node)), facts.dim(operand(node, 1), 0)
    return None if before - 1 <= after <= before else f"rank {before} by a shape of {after} sizes"


@cures("expand-adds-axes")
def match_ranks(node: ir.Node, op: Builder) -> Replacement:
    """Give the input and the shape the same rank first."""
    x, wanted = operand(node), operand(node, 1)
    missing = facts.dim(wanted, 0) - facts.rank(x)
    x = op.Unsqueeze(x, list(range(missing))) if missing > 0 else x
    return op.Expand(x, op.vector(*[1] * -missing, wanted))


@construct("scalar-against-unit-vector", *sorted(ELEMENTWISE))
def scalar_against_unit_vector(node: ir.Node) -> str | None:
    """A result of shape [1] that has its axis only from a constant, which an importer takes for a scalar."""
    computed = [value for value in node.inputs if value and not facts.is_static(value)]
    if not computed or fact(node.outputs[0]).shape != (1,) or any(map(facts.rank, computed)):
        return None
    return f"'{computed[0].name}' has rank 0"


@construct("operand-broadcast-twice", *sorted(ELEMENTWISE))
def operand_broadcast_twice(node: ir.Node) -> str | None:
    """A tensor that is two operands of one node, and has fewer axes than the result."""
    for value in node.inputs:
        if value and node.inputs.count(value) > 1 and 0 < facts.rank(value) < facts.rank(node.outputs[0]):
            return f"'{value.name}' has rank {facts.rank(value)}"
    return None


@cures("matrix-is-broadcast", "operand-broadcast-twice")
def give_operands_all_axes(node: ir.Node, op: Builder) -> Replacement:
    """Give each operand the rank of the result first."""
    ranks = {value: facts.rank(value) for value in node.inputs if value}
    highest = max(ranks.values())
    aligned = {
        value: op.Unsqueeze(value, list(range(highest - rank)))
        for value, rank in ranks.items()
        if 0 < rank < highest
    }
    return op.copy(node, [value and aligned.get(value, value) for value in node.inputs])


@construct("where-broadcasts-condition", "Where")
def where_broadcasts_condition(node: ir.Node) -> str | None:
    """A Where whose condition is smaller than its result."""
    condition, result = facts.shape(operand(node)), facts.shape(node.outputs[0])
    is_smaller = len(condition) < len(result) or any(
        size == 1 and other != 1 for size, other in zip(condition, result, strict=True)
    )
    return f"condition {describe_shape(condition)}, result {describe_shape(result)}" if is_smaller else None


@cures("where-broadcasts-condition")
def expand_condition(node: ir.Node, op: Builder) -> Replacement:
    """Expand the condition to the shape of the result."""
    condition, result = operand(node), facts.shape(node.outputs[0])
    condition = op.Expand(condition, [size if isinstance(size, int) else 1 for size in result])
    for value in (operand(node, 1), operand(node, 2)):
        if facts.size_of(facts.shape(value)) is None:  # only a tensor can lend a free size
            condition = op.Or(condition, op.Less(value, value))
    return op.copy(node, with_input(node, 0, condition))


@construct("matmul-vector", "MatMul")
def matmul_vector(node: ir.Node) -> str | None:
    """A MatMul of which an operand has just one axis."""
    vectors = [value for value in (operand(node), operand(node, 1)) if facts.rank(value) == 1]
    return f"'{vectors[0].name}' has rank 1" if vectors else None


@cures("matmul-vector")
def multiply_as_matrices(node: ir.Node, op: Builder) -> Replacement:
    """Make the vector a row or a column, and squeeze the product."""
    a, b = operand(node), operand(node, 1)
    is_row, is_column = facts.rank(a) == 1, facts.rank(b) == 1
    product = op.MatMul(op.Unsqueeze(a, [0]) if is_row else a, op.Unsqueeze(b, [1]) if is_column else b)
    product = op.Squeeze(product, [facts.rank(product) - 2]) if is_row else product
    return op.Squeeze(product, [facts.rank(product) - 1]) if is_column else product


@construct("expand-partial-shape", "Expand")
def expand_partial_shape(node: ir.Node) -> str | None:
    """An Expand, whose result is read, by a shape that leaves some of the sizes to its input."""
    wanted, result = facts.ints(operand(node, 1)), facts.shape(node.outputs[0])
    is_whole = (1,) * (len(result) - len(wanted)) + tuple(wanted) == result
    return (
        None
        if is_whole or not node.outputs[0].uses()
        else f"{describe_shape(wanted)} gives {describe_shape(result)}"
    )


@cures("expand-partial-shape")
def write_whole_shape(node: ir.Node, op: Builder) -> Replacement:
    """Write the whole shape out."""
    return op.Expand(operand(node), op.vector(*facts.fixed_shape(node.outputs[0])))


@cures("expand-partial-shape", "listed-operator", on=["Expand"])
def expand_by_tiling(node: ir.Node, op: Builder) -> Replacement:
    """Repeat it with Tile."""
    x, result = operand(node), facts.shape(node.outputs[0])
    if facts.rank(x) < len(result):
        x = op.Unsqueeze(x, list(range(len(result) - facts.rank(x))))
    if any(size not in (1, wanted) for size, wanted in zip(facts.shape(x), result, strict=True)):
        raise Decline
    repeats = [
        1 if size == result[axis] else facts.dim(node.outputs[0], axis)
        for axis, size in enumerate(facts.shape(x))
    ]
    return x if set(repeats) == {1} else op.Tile(x, repeats)


@construct("high-rank-operator")
def high_rank_operator(node: ir.Node, *, limit: int, operators: Sequence[str]) -> str | None:
    """More than `limit` axes, in a node that is not among the few which can handle them.

    Reshape and Transpose always can. The `operators` can handle one axis more, if nothing changes its rank.
    """
    tensors = [value for value in (*node.inputs, *node.outputs) if value is not None]
    highest = max(len(fact(value).shape or ()) for value in tensors)
    if highest <= limit or node.op_type in ("Constant", "Identity", "Transpose"):
        return None
    if node.op_type == "Reshape":
        copies = 0 in (sizes_in(optional(node, 1)) or [])[1:]
        return f"rank {highest}, with a 0 in the shape" if copies else None
    if (
        node.op_type in ("Squeeze", "Unsqueeze")
        and highest == limit + 1
        and min(_written_axes(node), default=-1) >= 0
    ):
        return None
    data = tensors if node.op_type in ELEMENTWISE else (operand(node), node.outputs[0])
    ranks = {facts.rank(value) for value in data if facts.size_of(facts.shape(value)) != 1}
    if ranks == {limit + 1} and node.op_type in operators:
        return None
    return f"{node.op_type} of rank {highest}"


@cures("high-rank-operator", on=["ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"])
def reduce_axis_by_axis(node: ir.Node, op: Builder) -> Replacement:
    """Reduce one axis at a time, with those before it and those after it merged."""
    x, axes = operand(node), _written_axes(node)
    if not axes or (node.op_type == "ReduceMean" and not facts.is_float(x)):
        raise Decline
    sizes = list(facts.fixed_shape(x))
    for axis in axes:
        x = op.several(1, node.op_type, op.reshape(x, math.prod(sizes[:axis]), sizes[axis], -1), [1])[0]
        sizes[axis] = 1
    return op.reshape(x, *facts.fixed_shape(node.outputs[0]))


class _LocalFolder(Folder):
    """Merges the axes of one node, and leaves the nodes before it as they are."""

    def view(self, value: ir.Value, sizes: Sequence[int]) -> ir.Value:
        return self.op.reshape(value, *sizes)


@cures("high-rank-operator")
def merge_axes_around(node: ir.Node, op: Builder, *, limit: int) -> Replacement:
    """Merge neighbouring axes before it, and part them again after it."""
    folder = _LocalFolder(op, limit)
    return [
        op.reshape(folder.compute(node, index), *facts.fixed_shape(result))
        for index, result in enumerate(node.outputs)
    ]


@cures("high-rank-operator", on=["GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization"])
def merge_spatial_axes(node: ir.Node, op: Builder) -> Replacement:
    """Apply it to an image, whose rows are all but the last spatial axis."""
    x = operand(node)
    _, channels, *rows, columns = (facts.dim(x, axis) if axis else 0 for axis in range(facts.rank(x)))
    image = op.Reshape(x, [0, channels, math.prod(rows), columns])
    return _reshape_to_result(op, op.copy(node, with_input(node, 0, image))[0], node)


@decomposes("Tile")
def concatenate_copies(node: ir.Node, op: Builder) -> Replacement:
    """Concatenate copies along each axis."""
    x, repeats = operand(node), facts.ints(operand(node, 1))
    if 0 in repeats:
        raise Decline
    for axis, count in enumerate(repeats):
        x = op.Concat(*[x] * count, axis=axis) if count > 1 else x
    return x


@construct("random-of-odd-rank", "RandomNormal", "RandomUniform")
def random_of_odd_rank(node: ir.Node) -> str | None:
    """Random numbers in a shape that has neither two axes nor four."""
    shape = attribute(node, "shape")
    return None if len(shape) in (2, 4) else f"shape={shape}"


@cures("random-of-odd-rank")
def draw_as_matrix(node: ir.Node, op: Builder) -> Replacement:
    """Draw them as one row, and reshape it."""
    shape = attribute(node, "shape")
    return op.reshape(op.copy(node, shape=[1, math.prod(shape)])[0], *shape)
