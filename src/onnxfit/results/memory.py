"""What a model needs of a small device. All sizes are in bytes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Buffer:
    """A tensor's place in the arena."""

    name: str
    size: int
    offset: int
    first: int
    last: int
    """The first and the last step of the plan at which it is alive."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """The plan for one run of a model. docs/microcontrollers.md says what it assumes."""

    ram: int
    """`arena` and `bookkeeping` together, which is what a budget is held against."""
    arena: int
    """One block in which every activation has its place."""
    bookkeeping: int
    """What the runtime keeps about layers and tensors."""
    peak: int
    """The most that is alive at once. The arena is larger by its gaps."""
    peak_node: str | None
    peak_tensors: tuple[Buffer, ...]
    """Those that are alive then, largest first."""
    flash: int
    """The constants and the description of the graph, without the runtime's code."""
    macs: int
    ram_budget: int | None = None
    flash_budget: int | None = None
    unsized: tuple[str, ...] = ()
    """Tensors whose size is not known ahead of time. If there are any, the figures are lower bounds."""
