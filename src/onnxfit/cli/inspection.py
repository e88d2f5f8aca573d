"""The commands `inspect` and `reorder`."""

from __future__ import annotations

import contextlib
import sys
import time
from functools import partial
from typing import Any

import click

import onnxfit
from onnxfit.cli.pages import Pages, html_option
from onnxfit.cli.shared import TARGET_HELP, attempt, complain, finish, json_option, options_of
from onnxfit.options import InspectOptions, MemoryOptions


@click.command()
@click.argument("model")
@click.option("-t", "--target", metavar="TARGET", help=TARGET_HELP)
@options_of(InspectOptions)
@click.option("--netron", is_flag=True, help="Then show it in Netron, with all shapes inferred.")
@json_option
@html_option
def inspect(
    model: str, target: str | None, netron: bool, as_json: bool, html: str | None, **options: Any
) -> None:
    """Show a model's inputs, outputs, operators, parameters, MACs and memory."""
    from onnxfit.report import inspection, jsonlines

    pages = Pages(html, as_json, model)
    verb = partial(onnxfit.inspect, model, target, **options)
    result = attempt(verb, f"Inspecting {model}", as_json, model, target)
    (jsonlines.print_result if as_json else inspection.print_inspection)(result)
    pages.write(result)
    if netron:
        _show_in_netron(model, options)
    finish(result.ok)


def _show_in_netron(model: str, options: Any) -> None:
    import webbrowser

    from onnxfit.report.netron import serving

    try:
        with serving(model, options) as address, contextlib.suppress(KeyboardInterrupt):
            click.echo(f"Netron is at {address}. Ctrl+C ends it.", err=True)
            webbrowser.open(address)
            while True:
                time.sleep(1)
    except onnxfit.Error as error:
        sys.exit(complain(error, False, model, None))


@click.command()
@click.argument("model", metavar="MODEL.tflite")
@click.option("-t", "--target", metavar="TARGET", help="A chip, for its RAM and flash.")
@click.option("-o", "--output", metavar="OUT", help="The file to write. Default: MODEL.reordered.tflite.")
@options_of(MemoryOptions)
@json_option
def reorder(model: str, target: str | None, output: str | None, as_json: bool, **options: Any) -> None:
    """After conversion to .tflite: restore the order of operators that saves RAM."""
    from onnxfit.report import inspection, jsonlines

    verb = partial(onnxfit.reorder, model, target, output=output, **options)
    result = attempt(verb, f"Reordering {model}", as_json, model, target)
    (jsonlines.print_result if as_json else inspection.print_reorder)(result)
    finish(result.ok)
