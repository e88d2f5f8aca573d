"""The verbs. They print nothing, and raise `Error` only for bad usage or unreadable input.

Each imports what only it needs, as loading takes most of the time that a small model does.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack, cast

import onnx

from onnxfit import pipeline
from onnxfit.graph.read import source_name
from onnxfit.legalize import binding
from onnxfit.options import (
    BuildOptions,
    CompareOptions,
    FixOptions,
    InspectOptions,
    MemoryOptions,
    Options,
    PathLike,
    TraceOptions,
    validate,
)
from onnxfit.reference import Reference
from onnxfit.results import BuildResult, CheckResult, Error, FixResult
from onnxfit.results.debugging import CompareResult, ExplainResult, TraceResult
from onnxfit.results.inspection import InspectResult, ReorderResult
from onnxfit.targets import Target, load_target
from onnxfit.targets.overrides import adjust


def check(
    model: PathLike | onnx.ModelProto, target: PathLike = "sentis", **options: Unpack[Options]
) -> CheckResult:
    """Lists all that `target` refuses, fails on, computes wrongly or runs slowly in `model`.

    `target` is a name such as "sentis@2.1", a Unity project's folder, or a target file.
    """
    return pipeline.check(model, _prepare(target, options, Options), options)


def fix(
    model: PathLike | onnx.ModelProto,
    target: PathLike,
    *,
    output: PathLike | None = None,
    **options: Unpack[FixOptions],
) -> FixResult:
    """Repairs `model` for `target`, verifies the result, and writes it to `output`.

    The default output is MODEL.TARGET.onnx, beside the model. Nothing is written unless the result is ok.
    """
    chosen = _prepare(target, options, FixOptions)
    if output is None:
        if isinstance(model, onnx.ModelProto):
            raise Error("a model in memory has no path to name the result after; pass output=")
        output = Path(model).parent / f"{Path(model).stem}.{chosen.name}.onnx"
    return pipeline.fix(model, chosen, Path(output), options)


def build(
    model: PathLike | onnx.ModelProto, target: PathLike, *, output: PathLike, **options: Unpack[BuildOptions]
) -> BuildResult:
    """Repairs `model`, and writes what gets shipped to `output`: a Unity folder, or an .rknn file."""
    chosen = _prepare(target, options, BuildOptions)
    if chosen.deploy is None:
        raise Error(f"there is nothing to build for {chosen.name}, which takes the file that `fix` writes")
    deployer = importlib.import_module(f"onnxfit.deploy.{'rknn' if chosen.deploy == 'rknn' else 'unity'}")
    return deployer.build(model, chosen, Path(output), options)


def export(
    module: Any,
    example_inputs: Any,
    target: PathLike,
    output: PathLike,
    *,
    exporter: Mapping[str, Any] | None = None,
    **options: Unpack[FixOptions],
) -> FixResult:
    """Exports a PyTorch module in evaluation mode, repairs it, and verifies it against the module itself.

    `example_inputs` is a tensor, a tuple of arguments, or a dict of keyword arguments. `exporter` holds
    more arguments for torch.onnx.export, such as `input_names` or `dynamic_shapes`.
    """
    from onnxfit.deploy import pytorch

    chosen = _prepare(target, options, FixOptions)
    return pytorch.export(module, example_inputs, chosen, Path(output), exporter or {}, options)


def compare(
    a: PathLike | onnx.ModelProto,
    b: PathLike | onnx.ModelProto | Mapping[str, Any],
    **options: Unpack[CompareOptions],
) -> CompareResult:
    """Says whether `b` computes what the model `a` does, and at which tensor the two part.

    `b` is a model, or what a device computed: a dump file, or arrays by name.
    """
    from onnxfit import debugging

    validate(options, CompareOptions)
    return debugging.compare(a, b, options)


def trace(model: PathLike | onnx.ModelProto, **options: Unpack[TraceOptions]) -> TraceResult:
    """Gives each tensor's range on `sample`, the first NaN, and the risks of float16 and int8."""
    from onnxfit import debugging

    validate(options, TraceOptions)
    return debugging.trace(model, options)


def explain(text: str) -> ExplainResult:
    """Gives the cause and the cure, for a construct's name or an error pasted from a runtime."""
    from onnxfit import explaining

    return explaining.explain(text)


def inspect(
    model: PathLike | onnx.ModelProto, target: PathLike | None = None, **options: Unpack[InspectOptions]
) -> InspectResult:
    """Describes `model` as it is: its interface, its nodes, their cost, and a plan of its memory.

    With a `target` or a budget, the result is ok if the model fits.
    """
    from onnxfit.analysis import inspection

    chosen = _budget(target, options, InspectOptions)
    return inspection.inspect(Reference(model, options).build().model, source_name(model), chosen)


def reorder(
    model: PathLike,
    target: PathLike | None = None,
    *,
    output: PathLike | None = None,
    **options: Unpack[MemoryOptions],
) -> ReorderResult:
    """Stores a .tflite file's operators in an order that saves RAM, as a converter may have lost that order.

    The default output is MODEL.reordered.tflite. Nothing is written if a budget is still exceeded.
    """
    from onnxfit.shrink.reorder import reorder_file

    chosen, path = _budget(target, options, MemoryOptions), Path(model)
    return reorder_file(path, chosen, Path(output or path.parent / f"{path.stem}.reordered.tflite"))


def _budget(target: PathLike | None, options: MemoryOptions, declared: type) -> Target | None:
    """A budget alone stands for the target `mcu`."""
    validate(options, declared)
    if target is None and options.get("ram") is None and options.get("flash") is None:
        return None
    return _prepare("mcu" if target is None else target, cast(Options, options), declared)


def _prepare(target: PathLike, options: Options, declared: type) -> Target:
    validate(options, declared)
    chosen = adjust(load_target(target, options.get("backend")), options)
    binding.validate(chosen)
    return chosen
