"""Each verb's result as a section of a page."""

from __future__ import annotations

from dataclasses import replace

from onnxfit.report import text
from onnxfit.report.html.debugging import output_errors
from onnxfit.report.html.page import Arena, Cell, Lines, Section, Table, Unit
from onnxfit.report.inspection import describe, describe_file, describe_operands
from onnxfit.report.memory import SAVINGS_HEADINGS, savings, share_of
from onnxfit.results import CheckResult, FixResult
from onnxfit.results.inspection import InspectResult
from onnxfit.units import binary_size, decimal_size

_NODE_COLUMNS: dict[str, Unit] = {
    "#": "count",
    **dict.fromkeys(["node", "operator", "result", "reads", "writes"], "text"),
    "parameters": "count",
    "MACs": "count",
    "live": "bytes",
}


def of_check(result: CheckResult) -> Section:
    return Section(
        title=text.subject(result), verdict=(text.verdict(result)[0], result.ok), findings=result.findings
    )


def of_fix(result: FixResult) -> Section:
    proof, sides = result.verification, (result.before, result.after)
    notes = [*(proof.notes if proof else ()), *result.notes]
    if proof and result.verified:
        notes.insert(0, f"In ONNX Runtime, the exact changes make an error of at most {proof.max_error:.2g}.")
    if not result.ok:
        verdict = "nothing was written" + (
            ": the result differs" if proof and proof.status == "mismatch" else ""
        )
    else:
        verdict = "verified" if result.verified else "written, but NOT verified"
    grids = [
        [
            ["", "before", "after"],
            ["nodes", *(f"{side.nodes:,}" for side in sides)],
            ["weights", *(decimal_size(side.weight_bytes) for side in sides)],
            ["opset", *(str(side.opset) for side in sides)],
        ]
    ]
    if result.drift:
        notes.append(f"The steps that were asked for change the answer by {result.drift.error:.2g}.")
        grids.append(output_errors(result.drift.outputs))
    if result.memory and result.memory_before:
        grids.append([SAVINGS_HEADINGS, *savings(result.memory_before, result.memory)])
    return Section(
        title=text.subject(result),
        verdict=(verdict, result.ok and result.verified),
        notes=notes,
        findings=result.findings,
        changes=result.changes if proof else (),
        grids=grids if proof else (),
    )


def of_inspection(result: InspectResult) -> Section:
    has_budget = result.memory.ram_budget or result.memory.flash_budget
    verdict = ("fits" if result.ok else "does not fit as it is", result.ok) if has_budget else None
    title = result.model + (f" on {result.target}" if result.target else "")
    return replace(of_model(result), title=title, verdict=verdict, findings=result.findings)


def of_model(result: InspectResult, earlier: InspectResult | None = None) -> Section:
    """`earlier` is the model that this one was made from."""
    memory = result.memory
    room = memory.ram_budget and max(memory.ram_budget - memory.bookkeeping, 0)
    limit = None if room is None else ("budget, less bookkeeping", room)
    series = {"before": _live(earlier), "after": _live(result)} if earlier else {"alive": _live(result)}
    buffers = [(each.name, each.size, each.offset, each.first, each.last) for each in result.buffers]
    sides = (("input", result.inputs), ("output", result.outputs))
    return Section(
        title=result.model,
        figures=[
            ("RAM", binary_size(memory.ram) + share_of(memory.ram, memory.ram_budget)),
            ("arena + bookkeeping", f"{binary_size(memory.arena)} + {binary_size(memory.bookkeeping)}"),
            ("flash", binary_size(memory.flash) + share_of(memory.flash, memory.flash_budget)),
            ("MACs", f"{memory.macs:,}"),
            ("parameters", f"{result.parameters:,}"),
        ],
        notes=[
            describe_file(result),
            "Operators: " + ", ".join(f"{name} {count:,}" for name, count in result.operators.items()),
            *result.notes,
        ],
        grids=[
            [
                ["", "name", "type"],
                *([role, each.name, describe(each)] for role, side in sides for each in side),
            ],
            [
                ["alive at the peak", "size"],
                *([each.name, binary_size(each.size)] for each in memory.peak_tensors[:5]),
            ],
        ],
        widgets=[
            Lines("Memory over time", "bytes", series, limit),
            Arena("The arena", buffers, limit),
            _nodes(result),
        ],
    )


def _live(result: InspectResult) -> list[tuple[str, Cell]]:
    """A point for each layer, named after the node in it that does the most."""
    points: dict[int, tuple[str, Cell]] = {}
    for node in sorted(
        result.nodes, key=lambda node: (node.operator.endswith("uantizeLinear"), -(node.macs or 0))
    ):
        if node.step is not None:
            points.setdefault(node.step, (node.name, node.live))
    return [points[step] for step in sorted(points)]


def _nodes(result: InspectResult) -> Table:
    return Table(
        "Nodes",
        list(_NODE_COLUMNS.items()),
        [
            [
                number,
                node.name,
                node.operator,
                ", ".join(tensor.name for tensor in node.outputs),
                describe_operands(node.inputs),
                describe_operands(node.outputs),
                node.parameters or None,
                "?" if node.macs is None else node.macs or None,
                node.live,
            ]
            for number, node in enumerate(result.nodes, 1)
        ],
    )
