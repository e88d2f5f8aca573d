"""Which weights Sentis's ModelQuantizer is sure to halve, as read from its QuantizeConstantsPass."""

from __future__ import annotations

import onnx_ir as ir

from onnxfit.graph import facts

# It takes the float constants of these layers. Biases are not counted, as the importer may move them.
_WEIGHT_INPUT = {"Conv": 1, "ConvTranspose": 1, "Gather": 0, "Gemm": 1, "MatMul": 1}


def halved_weights(model: ir.Model) -> set[ir.Value]:
    constants = {value for node in model.graph for value in node.inputs if value and facts.is_static(value)}
    return {
        value
        for value in constants
        if facts.is_float(value) and all(_is_weight(value, *use) for use in value.uses())
    }


def _is_weight(value: ir.Value, node: ir.Node, index: int) -> bool:
    # A stack of matrices may be fused into DenseBatched, which the quantizer passes over.
    is_stack = node.op_type == "MatMul" and len(facts.fact(value).shape or ()) != 2
    return _WEIGHT_INPUT.get(node.op_type) == index and not is_stack
