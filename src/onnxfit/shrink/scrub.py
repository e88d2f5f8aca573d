"""--scrub: leaves out what a model says of its author's machine and source code."""

from __future__ import annotations

import re

import onnx_ir as ir

from onnxfit.graph.editor import values_of
from onnxfit.graph.weights import stored_tensors
from onnxfit.results import Change

_PATH = re.compile(r"file:/|(?<![\w/])(?:[A-Za-z]:[\\/]|\\\\\w|~?/[\w.-]+/[\w.-])")
_NEEDED = ("names",)  # a label may look like a path


def scrub(model: ir.Model) -> Change:
    """Tensor names stay, as callers use them, and so does metadata that holds no path."""
    dropped = [
        key
        for key, text in model.metadata_props.items()
        if key not in _NEEDED and (key.startswith("pkg.") or _PATH.search(str(text)))
    ]
    for key in dropped:
        del model.metadata_props[key]
    model.doc_string = None
    for field in ("domain", "producer_name", "producer_version"):
        if _PATH.search(getattr(model, field) or ""):
            setattr(model, field, None)
    for graph in model.graphs():
        graph.name = "graph" if _PATH.search(graph.name or "") else graph.name
        for part in (graph, *graph, *values_of(graph)):
            part.doc_string = None
            part.metadata_props.clear()
        for node in graph:
            node.name = None
            for attribute in node.attributes.values():
                attribute.doc_string = None
    for _, tensor in stored_tensors(model):
        if isinstance(tensor, ir.TensorProtoTensor):
            tensor.raw.ClearField("doc_string")
            tensor.raw.ClearField("metadata_props")
        tensor.metadata_props.clear()
    metadata = f", and the metadata {', '.join(dropped)}" if dropped else ""
    description = f"Doc strings, node names and stack traces are gone{metadata}."
    return Change(kind="edit", rewrite="scrub", description=description, nodes=("the file",))
