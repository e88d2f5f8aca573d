"""The verbs. They print nothing, and raise `Error` only for bad usage or unreadable input."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

import onnx

from onnxfit import pipeline
from onnxfit.legalize.binding import validate
from onnxfit.options import Options, PathLike
from onnxfit.results import CheckResult, Error, FixResult, suggestion
from onnxfit.targets import Target, load_target


def check(
    model: PathLike | onnx.ModelProto, target: PathLike = "sentis", **options: Unpack[Options]
) -> CheckResult:
    """Lists all that `target` refuses, fails on, computes wrongly or runs slowly in `model`.

    `target` is a name such as "sentis@2.1", a Unity project's folder, or a target file.
    """
    return pipeline.check(model, _prepare(target, options), options)


def fix(
    model: PathLike | onnx.ModelProto,
    target: PathLike,
    *,
    output: PathLike | None = None,
    **options: Unpack[Options],
) -> FixResult:
    """Repairs `model` for `target`, verifies the result, and writes it to `output`.

    The default output is MODEL.TARGET.onnx, beside the model. Nothing is written unless the result is ok.
    """
    chosen = _prepare(target, options)
    if output is None:
        if isinstance(model, onnx.ModelProto):
            raise Error("a model in memory has no path to name the result after; pass output=")
        output = Path(model).parent / f"{Path(model).stem}.{chosen.name}.onnx"
    return pipeline.fix(model, chosen, Path(output), options)


def _prepare(target: PathLike, options: Options) -> Target:
    for name in options.keys() - Options.__annotations__.keys():
        raise Error(f"there is no option '{name}'{suggestion(name, Options.__annotations__)}")
    chosen = load_target(target, options.get("backend"))
    validate(chosen)
    return chosen
