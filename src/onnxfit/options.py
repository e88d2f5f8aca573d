"""Each option, declared once. The API takes them as keywords; the commands make flags of them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

PathLike = str | os.PathLike[str]
Assignments = Mapping[str, Any] | Sequence[str] | str | None
"""`{"images": [1, 3, 224, 224]}`, or the text that the command takes: `"images=1x3x224x224"`."""
Names = Sequence[str] | str | None

NEWEST_OPSET = 28
"""The newest opset that ONNX Runtime runs, and so the newest that can be verified."""


@dataclass(frozen=True)
class Flag:
    """How an option looks on the command line."""

    metavar: str | None
    """None for a switch."""
    help: str
    repeats: bool = False
    on_by_default: bool = False
    """A switch that is on by default appears as --no-NAME."""


class Options(TypedDict, total=False):
    """What `check` and `fix` both take."""

    backend: Annotated[
        str | None,
        Flag(
            "NAME",
            "The target's back end. Sentis: cpu (default), gpu-compute or gpu-pixel (WebGL). "
            "Barracuda: all (default), csharp-burst, csharp, csharp-ref, compute or pixel-shader.",
        ),
    ]
    sample: Annotated[
        PathLike | Mapping[str, Any] | Sequence[PathLike | Mapping[str, Any]] | None,
        Flag("PATH", "Real input: an .npz, an .npy, an image, or a folder of them.", repeats=True),
    ]
    shape: Annotated[Assignments, Flag("NAME=1x3x224x224", "Fix an input's shape.", repeats=True)]
    dim: Annotated[Assignments, Flag("NAME=N", "Fix a named dimension, such as batch=1.", repeats=True)]
    freeze: Annotated[
        Assignments,
        Flag("NAME=VALUE", "Make an input a constant: a number, a list or an .npy file.", repeats=True),
    ]
    cut_from: Annotated[Names, Flag("TENSOR,...", "Make these tensors the inputs.", repeats=True)]
    cut_at: Annotated[Names, Flag("TENSOR,...", "Make these tensors the outputs.", repeats=True)]
    dequantize: Annotated[
        bool, Flag(None, "Drop the rounding of a quantized model, and print the error that this makes.")
    ]
    simplify: Annotated[bool, Flag(None, "Change only what the target needs.", on_by_default=True)]
