"""A model's contents and its memory plan, as people read them."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from onnxfit.report.console import Part, count, plain, say, table
from onnxfit.report.findings import print_finding
from onnxfit.report.memory import print_savings, share_of
from onnxfit.results.inspection import InspectResult, ReorderResult, TensorInfo
from onnxfit.units import binary_size

_LONGEST_NAME = 44
_LARGEST_SHOWN = 5


def describe(tensor: TensorInfo) -> str:
    """Such as float[1,3,height,?]."""
    sizes = "..." if tensor.shape is None else ",".join("?" if n is None else str(n) for n in tensor.shape)
    return f"{tensor.type or '?'}[{sizes}]"


def describe_operands(tensors: Sequence[TensorInfo]) -> str:
    """Constants only where there is nothing else, since their scalars and shapes would crowd the line."""
    return " ".join(map(describe, [tensor for tensor in tensors if not tensor.constant] or tensors))


def describe_file(result: InspectResult) -> str:
    opsets = ", ".join(f"{version} ({domain})" for domain, version in result.opsets.items())
    return f"Opset {opsets}, IR version {result.ir_version}, made by {result.producer or 'an unnamed tool'}"


def _short(name: str) -> str:
    half = _LONGEST_NAME // 2 - 1
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}..{name[-half:]}"


def print_inspection(result: InspectResult) -> None:
    """The nodes come first, so that the summary is what stays on the screen."""
    say((result.model, "bold"), f" on {result.target}" if result.target else "")
    say()
    _print_nodes(result)
    say()
    say(describe_file(result))
    operators = ", ".join(f"{name}\0{number:,}" for name, number in result.operators.items())
    for line in textwrap.wrap(f"Operators: {operators}", 100, subsequent_indent="  "):
        say(line.replace("\0", " "))
    say()
    sides = (("input", result.inputs), ("output", result.outputs))
    table(
        ["", "name", "type"],
        [[role, (each.name, "cyan"), describe(each)] for role, side in sides for each in side],
    )
    say()
    _print_largest(result)
    _print_memory(result)
    for note in result.notes:
        say(note)
    say()
    for finding in result.findings:
        print_finding(finding, with_remedy=False)
    if result.findings:
        say(
            ("It does not fit as it is.", "bold red"), " `onnxfit check` tells whether `fix` can change that."
        )


def _print_nodes(result: InspectResult) -> None:
    rows = [("node", "operator", "reads", "writes", "parameters", "MACs", "live")] + [
        (
            plain(_short(node.name)),
            plain(node.operator),
            plain(_short(describe_operands(node.inputs))),
            plain(_short(describe_operands(node.outputs))),
            f"{node.parameters:,}" if node.parameters else "",
            "?" if node.macs is None else f"{node.macs:,}" if node.macs else "",
            "" if node.live is None else binary_size(node.live),
        )
        for node in result.nodes
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{align}{width}}}" for align, width in zip("<<<<>>>", widths, strict=True))
    # A styled table would take many seconds for a large graph.
    print("\n".join(line.format(*row).rstrip() for row in rows))


def _print_largest(result: InspectResult) -> None:
    activations = [(each.name, each.size) for each in result.buffers]
    constants = [(each.name, each.size or 0) for each in result.largest_constants]
    rows: list[list[Part]] = [
        [kind, (_short(name), "cyan"), binary_size(size)]
        for kind, tensors in (("activation", activations), ("constant", constants))
        for name, size in tensors[:_LARGEST_SHOWN]
    ]
    table(["largest", "name", "size"], rows)
    say()


def _print_memory(result: InspectResult) -> None:
    memory = result.memory
    about = "at least " if memory.unsized else ""
    sizes = f"{count(len(result.nodes), 'node')}, {count(result.parameters, 'parameter')}"
    say(f"{sizes}, {about}{memory.macs:,} MACs")
    say("Flash: ", (binary_size(memory.flash), "bold"), share_of(memory.flash, memory.flash_budget))
    say(
        f"RAM:   {about}",
        (binary_size(memory.ram), "bold"),
        share_of(memory.ram, memory.ram_budget),
        f": an arena of {binary_size(memory.arena)}, and {binary_size(memory.bookkeeping)} of bookkeeping",
    )
    say(f"Peak:  {about}{binary_size(memory.peak)} alive", f" in '{_short(memory.peak_node or 'the input')}'")
    for each in memory.peak_tensors[:_LARGEST_SHOWN]:
        say("  ", (_short(each.name), "cyan"), f"  {binary_size(each.size)}")
    if others := memory.peak_tensors[_LARGEST_SHOWN:]:
        say(f"  and {len(others):,} more  {binary_size(sum(each.size for each in others))}")


def print_reorder(result: ReorderResult) -> None:
    for finding in result.findings:
        print_finding(finding)
    print_savings(result.before, result.after)
    if result.output is None:
        say(("Nothing was written.", "bold red"))
    else:
        say("Wrote ", (str(result.output), "bold"))
