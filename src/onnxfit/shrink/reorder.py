"""Restores a good order in a converted file, since converters sort the nodes their own way."""

from __future__ import annotations

from pathlib import Path

from onnxfit.analysis.arena import plan
from onnxfit.analysis.footprint import flash_finding, footprint, ram_finding
from onnxfit.analysis.order import orders
from onnxfit.analysis.tflite import TfliteFile
from onnxfit.graph import write
from onnxfit.results import Error
from onnxfit.results.inspection import ReorderResult
from onnxfit.targets import Target


def reorder_file(path: Path, target: Target | None, output: Path) -> ReorderResult:
    try:
        file = TfliteFile(path.read_bytes())
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from None
    except Error as error:
        raise Error(f"{path}: {error}") from None
    write.check_destination(output, [path])
    plans = [plan(program) for program in orders(file.program)]
    best = min(plans, key=lambda planned: planned.arena)
    before, after = (footprint(planned, len(file.content), target) for planned in (plans[0], best))
    found = (
        ram_finding(
            after, "no order that was tried needs less; run `fix` with a lower --ram, and convert again"
        ),
        flash_finding(after, [], "the order does not change the size of the file"),
    )
    findings = tuple(filter(None, found))
    if not findings:
        write.whole(output, file.in_order(best.program.layers))
    return ReorderResult(
        model=str(path), findings=findings, before=before, after=after, output=None if findings else output
    )
