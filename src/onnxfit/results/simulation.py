"""What a vendor's toolkit made of a model, and what its simulator then computed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from onnxfit.results.drift import Drift


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A layer of the compiled model. The toolkit fuses, renames and adds layers."""

    name: str
    operator: str
    device: str
    """`npu` or `cpu`."""
    shape: tuple[int, ...]
    """That of its first output."""


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The simulator runs on a PC. It shows the toolkit's rewrites and rounding, and not the board."""

    toolkit_version: str
    precision: Literal["float16", "int8"]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """The names in the order in which the converted model takes and gives its tensors."""
    layers: tuple[Layer, ...]
    drift: Drift
    """How far the simulator's outputs are from ONNX Runtime's."""
