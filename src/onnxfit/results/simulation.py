"""What a vendor's simulator made of a converted model."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Simulation:
    max_error: float
