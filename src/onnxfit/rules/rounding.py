"""Values that float16 holds too coarsely for what the model does with them. No identity cures that."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.rules.common import operand
from onnxfit.rules.norm import norm_of_large_mean
from onnxfit.rules.registry import Places, file_construct

_LARGEST_EXACT = 2048
_MEAN_TO_SPREAD = 100  # float16 then keeps about one digit of the spread


@file_construct("float16-rounding")
def float16_rounding(model: ir.Model) -> Places:
    """Integers above 2048 that pass through a float, or a normalization whose mean dwarfs the spread.

    Cut the model there with --cut-at or --cut-from, and compute that step in the application.
    """
    for node in model.graph:
        if node.op_type in ("InstanceNormalization", "LayerNormalization"):
            if detail := norm_of_large_mean(node, ratio=_MEAN_TO_SPREAD):
                yield facts.label(node), detail
        elif (
            node.op_type == "Cast" and facts.is_integer(node.outputs[0]) and _is_computed_float(operand(node))
        ):
            peak = max((np.abs(array).max(initial=0) for array in facts.seen(operand(node))), default=0)
            if peak > _LARGEST_EXACT:
                yield facts.label(node), f"it casts {peak:g} to an integer"


def _is_computed_float(value: ir.Value) -> bool:
    return facts.is_float(value) and not facts.is_static(value)
