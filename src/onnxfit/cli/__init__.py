"""The command line. It parses arguments, calls the verbs, and hands their results to `report`.

Heavy modules are imported inside the commands, so that `--help` answers at once.
"""

from __future__ import annotations

import sys
import typing
from collections.abc import Callable
from typing import Any

import click

import onnxfit
from onnxfit.options import Flag, Options

FINE, BLOCKED, BAD_INPUT = 0, 1, 2
_TARGET_HELP = "A name such as sentis@2.1, a Unity project's folder, or a target file."


def _flags() -> dict[str, Flag]:
    hints = typing.get_type_hints(Options, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


def _spelling(name: str, flag: Flag) -> str:
    return f"--{'no-' if flag.on_by_default else ''}{name.replace('_', '-')}"


def _shared_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, flag in reversed(_flags().items()):
        if flag.metavar is None:
            kind: dict[str, Any] = {"flag_value": not flag.on_by_default, "default": flag.on_by_default}
        else:
            kind = {"metavar": flag.metavar, "multiple": flag.repeats}
        command = click.option(_spelling(name, flag), name, help=flag.help, **kind)(command)
    return command


def _as_arguments(options: dict[str, Any]) -> list[str]:
    """The options as they would be typed."""
    words = []
    for name, flag in _flags().items():
        if flag.metavar is None:
            words += [_spelling(name, flag)] * (options[name] != flag.on_by_default)
        elif options[name]:
            for value in options[name] if flag.repeats else [options[name]]:
                words += [_spelling(name, flag), value]
    return words


_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object to a line.")


def _complain(error: onnxfit.Error, as_json: bool, model: str, target: str) -> int:
    from onnxfit.report import console, jsonlines

    console.complain(str(error))
    if as_json:
        jsonlines.print_error(model, target, str(error))
    return BAD_INPUT


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="onnxfit")
def main() -> None:
    """Make an ONNX model load and compute the right answer on the runtime that it ships to.

    Exit status: 0 fine; 1 blockers remain, or the outputs differ; 2 bad usage or unreadable input.
    """


@main.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("-t", "--target", "targets", metavar="TARGET", multiple=True, help=_TARGET_HELP)
@_shared_options
@_json_option
def check(models: tuple[str, ...], targets: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """List all that a target refuses, fails on, computes wrongly or runs slowly.

    Without -t, print one row for each main target.
    """
    from onnxfit.report import console, jsonlines, text
    from onnxfit.targets import main_names

    status, errors = FINE, set()
    for model in models:
        results = []
        for target in targets or main_names(options["backend"]):
            try:
                with console.working(f"Checking {model} on {target}"):
                    result = onnxfit.check(model, target, **options)
            except onnxfit.Error as error:
                if as_json or str(error) not in errors:  # one bad file is one error, whatever the targets
                    status = _complain(error, as_json, model, target)
                errors.add(str(error))
                continue
            status = max(status, FINE if result.ok else BLOCKED)
            results.append(result)
            if as_json:
                jsonlines.print_result(result)
            elif targets:
                text.print_check(result, [model, "-t", target, *_as_arguments(options)])
        if results and not (as_json or targets):
            text.print_overview(results)
    sys.exit(status)


@main.command()
@click.argument("model")
@click.option("-t", "--target", metavar="TARGET", required=True, help=_TARGET_HELP)
@click.option("-o", "--output", metavar="OUT", help="The file to write. Default: MODEL.TARGET.onnx.")
@_shared_options
@_json_option
def fix(model: str, target: str, output: str | None, as_json: bool, **options: Any) -> None:
    """Repair a model for a target, verify the result against the original, and write it."""
    from onnxfit.report import console, jsonlines, text

    try:
        with console.working(f"Repairing and verifying {model}"):
            result = onnxfit.fix(model, target, output=output, **options)
    except onnxfit.Error as error:
        sys.exit(_complain(error, as_json, model, target))
    (jsonlines.print_result if as_json else text.print_fix)(result)
    sys.exit(FINE if result.ok else BLOCKED)


@main.command()
@click.argument("name", required=False)
@click.option("--backend", metavar=_flags()["backend"].metavar, help=_flags()["backend"].help)
@_json_option
def targets(name: str | None, backend: str | None, as_json: bool) -> None:
    """List the targets, or all that is known of one."""
    from onnxfit.report import console, jsonlines, text
    from onnxfit.targets import builtin_names, load_target

    try:
        found = [load_target(name, backend)] if name else [load_target(each) for each in builtin_names()]
        if found[0].file is not None:
            from onnxfit.legalize.binding import validate

            validate(found[0])
    except onnxfit.Error as error:
        console.complain(str(error))
        sys.exit(BAD_INPUT)
    if as_json:
        for target in found:
            jsonlines.print_target(target)
    elif name:
        text.print_target(found[0])
    else:
        text.print_targets(found)
