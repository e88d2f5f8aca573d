"""RAM and flash against their budgets, and what saving RAM has cost."""

from __future__ import annotations

from onnxfit.report.console import say, table
from onnxfit.results.memory import Footprint
from onnxfit.units import binary_size


def share_of(size: int, budget: int | None) -> str:
    return "" if budget is None else f" of {binary_size(budget)} ({size / budget:.0%})"


def savings(before: Footprint, after: Footprint) -> list[list[str]]:
    """Rows of a name, the figure before and after, the change, and the budget."""
    sizes = [
        ("RAM", before.ram, after.ram, after.ram_budget),
        ("  arena", before.arena, after.arena, None),
        ("  bookkeeping", before.bookkeeping, after.bookkeeping, None),
        ("flash", before.flash, after.flash, after.flash_budget),
    ]
    rows = [
        [name, binary_size(old), binary_size(new), _change(old, new), binary_size(budget) if budget else ""]
        for name, old, new, budget in sizes
    ]
    return [*rows, ["MACs", f"{before.macs:,}", f"{after.macs:,}", _change(before.macs, after.macs), ""]]


SAVINGS_HEADINGS = ["", "before", "after", "change", "budget"]


def _change(old: int, new: int) -> str:
    if old == new or not (old and new):
        return ""
    return f"{old / new:.1f} times less" if old >= 2 * new else f"{new / old - 1:+.1%}"


def print_savings(before: Footprint, after: Footprint) -> None:
    table(SAVINGS_HEADINGS, [list(row) for row in savings(before, after)])
    say()


def print_footprint(memory: Footprint) -> None:
    if not memory.unsized:
        ram, flash = share_of(memory.ram, memory.ram_budget), share_of(memory.flash, memory.flash_budget)
        say(f"RAM {binary_size(memory.ram)}{ram}, flash {binary_size(memory.flash)}{flash}")
