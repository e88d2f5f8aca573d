"""Each option, declared once. The API takes them as keywords; the commands make flags of them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Flag:
    """How an option looks on the command line."""

    metavar: str
    help: str
    repeats: bool = False


class Options(TypedDict, total=False):
    """What `check` and `fix` both take."""

    backend: Annotated[
        str | None,
        Flag("NAME", "The target's back end. Sentis: cpu (default), gpu-compute or gpu-pixel (WebGL)."),
    ]
    sample: Annotated[
        PathLike | Mapping[str, Any] | Sequence[PathLike | Mapping[str, Any]] | None,
        Flag("PATH", "Real input: an .npz, an .npy, an image, or a folder of them.", repeats=True),
    ]
