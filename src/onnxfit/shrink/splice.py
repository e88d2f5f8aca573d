"""Builds the options that were chosen, and lays the graph's nodes out in the order that was planned."""

from __future__ import annotations

import onnx_ir as ir

from onnxfit.analysis.layers import DEQUANTIZE, QUANTIZE
from onnxfit.analysis.program import Program, Tensor
from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.editor import Editor
from onnxfit.graph.facts import Decline
from onnxfit.legalize.scan import Scanner
from onnxfit.shrink.parts import Option, Technique
from onnxfit.shrink.search import Choice
from onnxfit.targets import Target


def splice(model: ir.Model, target: Target, choice: Choice) -> dict[Technique, str]:
    """If the target objects to a technique, nothing changes, and the result has the reason."""
    editor, scanner = Editor(model), Scanner(model, target)
    built: dict[Option, list[ir.Node]] = {}
    for option in reversed(choice.options):  # so that what an option reads is not yet replaced
        try:
            built[option] = _apply(editor, scanner, choice.ordered, option)
        except Decline as reason:
            editor.undo(0)
            editor.commit()
            return {option.technique: str(reason)}
    editor.commit()
    _arrange(model.graph, choice.ordered, built)
    return {}


def _apply(editor: Editor, scanner: Scanner, program: Program, option: Option) -> list[ir.Node]:
    """Puts the option's parts in the place of its layers. Declines if the target objects to them."""
    old = [node for layer in program.layers[option.start : option.stop] for node in layer.nodes]
    known = set().union(*map(scanner.objections, old))

    def build(_: ir.Node, op: Builder) -> ir.Value:
        values: dict[Tensor, ir.Value] = {}
        for part in option.parts():
            first = len(op.nodes)
            operands = [values.get(tensor, tensor.value) for tensor in part.reads]
            values[part.writes[0]] = result = part.emit(op, list(filter(None, operands)))
            _name(editor, op.nodes[first:], part.name)
        result.name = None  # it inherits the name of what it replaces
        return result

    added = editor.rewrite(old[-1], build)
    for hit in (hit for node in added for hit in scanner.blocking_at(node)):
        if hit.fault.construct not in known:
            raise Decline(f"{hit.fault.construct} ({hit.detail})")
    return added


def _name(editor: Editor, nodes: list[ir.Node], name: str) -> None:
    """The node that does the work gets the name, and those around it add their operator."""
    main = next((node for node in nodes if node.op_type not in (QUANTIZE, DEQUANTIZE)), nodes[0])
    for node in (node for node in nodes if not node.outputs[0].name):
        node.name = editor.fresh_name(name if node is main else f"{name}/{node.op_type}")
        node.outputs[0].name = editor.fresh_name(f"{node.name}_output")


def _arrange(graph: ir.Graph, program: Program, built: dict[Option, list[ir.Node]]) -> None:
    runs = [layer.nodes for layer in program.layers]
    for option, nodes in built.items():
        old = (node for run in runs[option.start : option.stop] for node in run)  # of which some may remain
        runs[option.start : option.stop] = [(*old, *nodes)]
    constants = [node for node in graph if all(map(facts.is_static, node.outputs))]
    planned = (node for run in runs for node in run if node.graph is graph)
    graph.extend(dict.fromkeys([*constants, *planned, *graph]))
