"""What a file says of its tensors."""

from __future__ import annotations

import onnx_ir as ir

from onnxfit.graph.editor import Editor
from onnxfit.graph.read import original
from onnxfit.rules.registry import Places, cures_file, file_construct


@file_construct("stale-declaration")
def stale_declaration(model: ir.Model) -> Places:
    """A tensor that is declared with another type than it has, as float16 converters leave them."""
    return list(original(model).mistyped)


@cures_file("stale-declaration")
def declare_true_types(editor: Editor) -> None:
    """Declare the type that it has."""
    original(editor.model).mistyped = []  # reading has done it
