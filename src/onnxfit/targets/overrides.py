"""--ram, --flash and --operators, which take the place of a target's own."""

from __future__ import annotations

from dataclasses import replace

from onnxfit import units
from onnxfit.options import BudgetOptions
from onnxfit.targets import Target


def adjust(target: Target, options: BudgetOptions) -> Target:
    if (ram := options.get("ram")) is not None:
        target = replace(target, ram=units.size("--ram", ram, binary=True))
    if (flash := options.get("flash")) is not None:
        target = replace(target, flash=units.size("--flash", flash, binary=True))
    return target
