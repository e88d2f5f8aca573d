"""Two nodes with the same operator and inputs, which a runtime's optimizer compares and merges."""

from __future__ import annotations

import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.editor import is_alive
from onnxfit.graph.schemas import RANDOM_OPERATORS, attributes
from onnxfit.rules.common import aliases, barrier, operand, origin, readers
from onnxfit.rules.registry import Replacement, construct, cures


def _twins(node: ir.Node) -> list[ir.Node]:
    if node.inputs and node.inputs[0] is not None:
        candidates = readers(origin(operand(node)))
    else:
        candidates = [other for other in node.graph or () if is_alive(other)]
    alike = (
        other for other in dict.fromkeys(candidates) if other is not node and other.op_type == node.op_type
    )
    return [other for other in alike if _same_inputs(node, other)]


def _same_inputs(a: ir.Node, b: ir.Node) -> bool:
    if len(a.inputs) != len(b.inputs):
        return False
    return all(_key(x) == _key(y) for x, y in zip(a.inputs, b.inputs, strict=True))


def _key(value: ir.Value | None) -> object:
    """Optimizers merge equal integer constants first, and other constants not at all."""
    if value is not None and facts.is_integer(value) and (known := facts.constant(value)) is not None:
        return known.shape, known.tobytes()
    return value and origin(value)


@construct("twins-without-attribute", "Conv", "ConvTranspose", "Transpose")
def twins_without_attribute(node: ir.Node) -> str | None:
    """Two like nodes on the same inputs that omit `perm` or `kernel_shape`."""
    name = "perm" if node.op_type == "Transpose" else "kernel_shape"
    twins = [] if name in node.attributes else _twins(node)
    return f"no {name}, and the same inputs as '{facts.label(twins[0])}'" if twins else None


@cures("twins-without-attribute", on=["Conv", "ConvTranspose"])
def write_kernel_shape(node: ir.Node, op: Builder) -> Replacement:
    """Write its `kernel_shape` out."""
    return op.copy(node, kernel_shape=facts.fixed_shape(operand(node, 1))[2:])


@construct("twin-outputs")
def twin_outputs(node: ir.Node) -> str | None:
    """Two model outputs that are computed alike, and so become one tensor."""
    result = node.outputs[0]
    if not result.is_graph_output() or (source := origin(result).producer()) is None:
        return None
    same = [source, *(twin for twin in _twins(source) if attributes(twin) == attributes(source))]
    others = [a for twin in same for a in aliases(twin.outputs[0]) if a.is_graph_output() and a is not result]
    return f"equal to the output '{others[0].name}'" if others else None


@cures("twin-outputs")
def set_output_apart(node: ir.Node, op: Builder) -> Replacement:
    """Pass one of them through a node that changes nothing."""
    first, *rest = op.copy(node)
    return [barrier(op, first), *rest]


def _earlier_draw(node: ir.Node) -> ir.Node | None:
    if "seed" in node.attributes:  # equal seeds give equal numbers anyway
        return None
    twins = {twin for twin in _twins(node) if attributes(twin) == attributes(node)}
    first = next(other for other in node.graph or () if other is node or other in twins) if twins else node
    return None if first is node else first


@construct("twin-random-draws", *RANDOM_OPERATORS)
def twin_random_draws(node: ir.Node) -> str | None:
    """Two random operators with the same input and attributes, which must still draw different numbers."""
    twin = _earlier_draw(node)
    return f"the same as '{facts.label(twin)}'" if twin else None


@cures("twin-random-draws")
def draw_from_other_input(node: ir.Node, op: Builder) -> Replacement:
    """Give it an equal input that its twin does not have."""
    twin = _earlier_draw(node)
    assert twin is not None
    settings = attributes(node)
    if node.op_type in ("Bernoulli", "Multinomial"):
        op_type, source = node.op_type, operand(twin)
        while earlier := _later_barrier(source):
            source = earlier
        source = barrier(op, source)
    else:  # only the shape of the input counts, and an earlier draw has it
        op_type, source = node.op_type.removesuffix("Like") + "Like", twin.outputs[0]
        settings.pop("shape", None)
        while later := [reader for reader in readers(source) if reader.op_type == op_type]:
            source = later[0].outputs[0]
    return op.several(1, op_type, source, **settings)


def _later_barrier(value: ir.Value) -> ir.Value | None:
    found = (
        node.outputs[0] for node in readers(value) if node.op_type == "Max" and set(node.inputs) == {value}
    )
    return next(found, None)
