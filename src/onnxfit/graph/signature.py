"""The free sizes of a model's inputs, and how to fix them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import onnx_ir as ir

from onnxfit.graph.facts import fact
from onnxfit.graph.infer import infer_graph


@dataclass(frozen=True)
class FreeSize:
    value: ir.Value
    axis: int
    name: str | None
    is_batch: bool

    def option(self) -> str:
        """What the user would type to fix it."""
        if self.name is not None:
            return f"--dim {shlex.quote(f'{self.name}=N')}"
        sizes = "x".join(str(size) if isinstance(size, int) else "N" for size in fact(self.value).shape or ())
        return f"--shape {shlex.quote(f'{self.value.name}={sizes}')}"


def free_sizes(model: ir.Model) -> list[FreeSize]:
    shapes = [(value, fact(value).shape or ()) for value in model.graph.inputs]
    leading = {shape[0] for _, shape in shapes if len(shape) > 1}
    # A name decides where it says what the axis is; otherwise the first axis of several is the batch.
    named = any("batch" in str(size).lower() for _, shape in shapes for size in shape)
    return [
        FreeSize(
            value,
            axis,
            None if size.startswith("?") else size,
            "batch" in size.lower()
            or (size in leading and not (named and not size.startswith("?")) and not _is_length(size)),
        )
        for value, shape in shapes
        for axis, size in enumerate(shape)
        if isinstance(size, str)
    ]


def _is_length(name: str) -> bool:
    return any(word in name.lower() for word in ("seq", "time", "len", "height", "width", "frame", "point"))


def pin(model: ir.Model, sizes: Mapping[FreeSize, int]) -> None:
    for free, size in sizes.items():
        assert free.value.shape is not None
        free.value.shape = ir.Shape(
            [size if axis == free.axis else old for axis, old in enumerate(free.value.shape)]
        )
    redeclare(model)


def redeclare(model: ir.Model) -> None:
    """After the inputs have changed: infers again, and declares for the outputs what is now true."""
    for node in model.graph.all_nodes():
        for value in node.outputs:
            value.shape = None if node.domain == "" and not value.is_graph_output() else value.shape
    infer_graph(model.graph)
    for value in model.graph.outputs:
        declare(value)


def declare(value: ir.Value) -> None:
    """Writes what is inferred of a value into the file's description of it."""
    known = fact(value)
    if known.dtype is not None:
        value.type = ir.TensorType(known.dtype)
    if known.shape is not None:
        earlier = value.shape if value.shape is not None and len(value.shape) == len(known.shape) else None
        names = [None if isinstance(size, int) else size for size in earlier or [0] * len(known.shape)]
        sizes = zip(known.shape, names, strict=True)
        value.shape = ir.Shape([name if str(size).startswith("?") else size for size, name in sizes])
