"""Targets that want fixed input shapes, or integers in 32 bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts, schemas, signature
from onnxfit.graph.builder import Builder
from onnxfit.graph.editor import Editor
from onnxfit.graph.facts import Decline, fact
from onnxfit.graph.infer import infer_graph
from onnxfit.rules.common import operand
from onnxfit.rules.registry import Places, Replacement, construct, cures, cures_file, file_construct

BOOL, INT32, INT64 = ir.DataType.BOOL, ir.DataType.INT32, ir.DataType.INT64


@file_construct("free-batch")
def free_batch(model: ir.Model) -> Places:
    """An input whose batch size is free, on a target that needs fixed shapes."""
    return [
        (str(free.value.name), f"axis {free.axis} is free")
        for free in signature.free_sizes(model)
        if free.is_batch
    ]


@cures_file("free-batch")
def pin_batch_to_one(editor: Editor) -> None:
    """Fix the batch size at 1; --dim or --shape chooses another."""
    signature.pin(editor.model, {free: 1 for free in signature.free_sizes(editor.model) if free.is_batch})


@file_construct("free-dimension")
def free_dimension(model: ir.Model) -> Places:
    """An input with a free size other than the batch, on a target that needs fixed shapes.

    Choose the sizes, and give them with the options above.
    """
    for free in signature.free_sizes(model):
        if not free.is_batch:
            yield str(free.value.name), f"axis {free.axis} is free: give {free.option()}"


def _not_int32(model: ir.Model) -> Iterator[ir.Value]:
    for value in dict.fromkeys((*model.graph.inputs, *model.graph.outputs)):
        if fact(value).dtype == BOOL or (facts.is_integer(value) and fact(value).dtype != INT32):
            yield value


@file_construct("interface-not-int32")
def interface_not_int32(model: ir.Model) -> Places:
    """An input or output of booleans, or of integers other than int32."""
    return [(str(value.name), facts.dtype(value).name.lower()) for value in _not_int32(model)]


@cures_file("interface-not-int32")
def pass_as_int32(editor: Editor) -> None:
    """Make it int32, with a Cast inside the model. The caller now feeds or reads int32."""
    graph = editor.model.graph
    for value in list(_not_int32(editor.model)):
        name, dtype = str(value.name), facts.dtype(value)
        if value.is_graph_input():
            inner = ir.Value(name=editor.fresh_name(f"{name}/{dtype.name.lower()}"))
            for reader, index in list(value.uses()):
                reader.replace_input_with(index, inner)
            value.type = ir.TensorType(INT32)
            editor.insert_first(cast_node(editor, value, inner, dtype))
        else:
            outer = ir.Value(name=name, type=ir.TensorType(INT32), shape=value.shape)
            value.name = editor.fresh_name(f"{name}/{dtype.name.lower()}")
            graph.outputs[:] = [outer if output is value else output for output in graph.outputs]
            graph.append(cast_node(editor, value, outer, INT32))
    infer_graph(graph)


def cast_node(editor: Editor, source: ir.Value, result: ir.Value, dtype: ir.DataType) -> ir.Node:
    name, opset = editor.fresh_name(f"{result.name}/Cast"), editor.model.opset_imports[""]
    return ir.node("Cast", [source], {"to": int(dtype)}, outputs=[result], version=opset, name=name)


def _could_be_int32(node: ir.Node) -> list[int]:
    """The inputs that are int64 where the operator would take int32."""
    schema = schemas.schema_of(node)
    if schema is None or node.op_type in ("Cast", "OneHot", "Shape", "Size") or schemas.subgraphs(node):
        return []
    formal = schema.inputs
    return [
        index
        for index, value in enumerate(node.inputs)
        if value
        and fact(value).dtype == INT64
        and "tensor(int32)" in formal[min(index, len(formal) - 1)].types
    ]


@construct("needless-int64")
def needless_int64(node: ir.Node) -> str | None:
    """An int64 input to an operator that would take int32."""
    wide = _could_be_int32(node)
    return f"input {wide[0]} of {node.op_type} is int64" if wide else None


@cures("needless-int64")
def compute_in_int32(node: ir.Node, op: Builder) -> Replacement:
    """Compute in int32, as the target does anyway."""
    wide = _could_be_int32(node)
    inputs = [
        _narrowed(op, node, index) if index in wide else value for index, value in enumerate(node.inputs)
    ]
    results = zip(op.copy(node, inputs), node.outputs, strict=True)
    return [op.cast(new, INT64) if fact(old).dtype == INT64 else new for new, old in results]


def _narrowed(op: Builder, node: ir.Node, index: int) -> ir.Value:
    value = operand(node, index)
    if (known := facts.constant(value)) is not None:
        clamped = np.clip(known, INT32.min, INT32.max)
        if (clamped != known).any() and node.op_type not in (
            "Clip",
            "Concat",
            "Max",
            "Min",
            "Slice",
            "Where",
        ):
            raise Decline(f"'{value.name}' does not fit in int32")
        return op.constant(clamped.astype(np.int32))
    source = value.producer()
    return op.cast(operand(source) if source is not None and source.op_type == "Cast" else value, INT32)


@construct("tensor-type")
def tensor_type(node: ir.Node, *, excluded: Sequence[str]) -> str | None:
    """A node that computes a tensor of a type which the target excludes."""
    names = (dtype.name.lower() for value in node.outputs if (dtype := fact(value).dtype) is not None)
    return next((f"it gives {name}" for name in names if name in excluded), None)
