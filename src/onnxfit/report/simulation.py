"""A vendor's simulation as terminal text."""

from __future__ import annotations

import math

from onnxfit.report.console import count, say, table
from onnxfit.report.debugging import print_drift
from onnxfit.results.simulation import Simulation

_LAYERS_SHOWN = 10


def print_simulation(simulation: Simulation) -> None:
    say()
    on_cpu = [layer for layer in simulation.layers if layer.device != "npu"]
    say(
        (f"rknn-toolkit2 {simulation.toolkit_version}, {simulation.precision}", "bold"),
        f": {count(len(simulation.layers) - len(on_cpu), 'layer')} on the NPU, {len(on_cpu)} on the CPU.",
    )
    if on_cpu:
        largest = sorted(on_cpu, key=lambda layer: -math.prod(layer.shape))[:_LAYERS_SHOWN]
        table(
            ["on the CPU", "operator", "output"],
            [[(each.name, "cyan"), each.operator, "x".join(map(str, each.shape))] for each in largest],
        )
    if (hidden := len(on_cpu) - _LAYERS_SHOWN) > 0:
        say(f"and {hidden:,} smaller ones (--json lists every layer)")
    say()
    say(("In the simulator", "bold"), ", which is not the board:")
    print_drift(simulation.drift)
