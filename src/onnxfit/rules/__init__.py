"""Constructs and rewrites, one module for each operator family. None of them knows a target."""

from __future__ import annotations

import importlib
import pkgutil

import onnx_ir as ir

from onnxfit.rules import general, opset  # noqa: F401 (respelling is registered first, as it is cheapest)
from onnxfit.rules.registry import CONSTRUCTS, CURES, DECOMPOSITIONS, Rewrite, qualified_name

__all__ = ["CONSTRUCTS", "CURES", "cures_for", "rewrites_for"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

FIRST_RESORTS = [Rewrite(general.drop_unused), Rewrite(general.fold_constant)]
LAST_RESORT = Rewrite(general.expand_definition)


def cures_for(construct: str, node: ir.Node) -> list[Rewrite]:
    """The rewrites that were written for this construct and this operator."""
    return [cure for cure in CURES[construct] if not cure.operators or node.op_type in cure.operators]


def rewrites_for(construct: str, node: ir.Node) -> list[Rewrite]:
    """What may cure a construct at a node, cheapest first."""
    specific = cures_for(construct, node)
    decompositions = [
        found for found in DECOMPOSITIONS.get(qualified_name(node), ()) if found not in specific
    ]
    return [*FIRST_RESORTS, *specific, *decompositions, LAST_RESORT]
