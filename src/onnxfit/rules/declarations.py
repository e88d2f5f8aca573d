"""What a file says of its tensors."""

from __future__ import annotations

import onnx_ir as ir

from onnxfit.graph.editor import Editor
from onnxfit.graph.read import original
from onnxfit.rules.registry import Places, cures_file, file_construct


@file_construct("stale-declaration")
def stale_declaration(model: ir.Model) -> Places:
    """An unknown IR version, or a tensor declared with a type that it has not, as converters leave them."""
    return list(original(model).mistyped)


@cures_file("stale-declaration")
def declare_true_types(editor: Editor) -> None:
    """Declare what is true."""
    original(editor.model).mistyped = []  # reading has done it
