"""`build` for Rockchip: repairs the model, converts it with their toolkit, and simulates the result."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, cast

import msgspec
import onnx_ir as ir

from onnxfit import pipeline, units
from onnxfit.deploy.rknn import log, toolkit
from onnxfit.deploy.rknn.exchange import Normalization, read_outputs, taken_inputs, write_inputs
from onnxfit.graph import facts, write
from onnxfit.graph.read import Source, original, read_model
from onnxfit.graph.runtime import RunError
from onnxfit.legalize.loop import Record, legalize
from onnxfit.options import BuildOptions, FixOptions, flags
from onnxfit.reference import Reference
from onnxfit.results import BuildResult, Detector, Error
from onnxfit.results.simulation import Simulation
from onnxfit.shrink import lossy
from onnxfit.targets import Target
from onnxfit.verify.probing import probe
from onnxfit.verify.samples import Sample
from onnxfit.verify.streaming import record_spans, spans
from onnxfit.verify.verifier import Run, run_original

Precision = Literal["float16", "int8"]

_TOLERANCES = {"float16": 0.05, "int8": 0.2}
_TIMEOUT, _TIMEOUT_PER_SAMPLE = 600, 10  # seconds; some graphs make the toolkit loop for ever
_MOST_SIMULATED = 4  # samples; calibration reads all of them


@dataclass(frozen=True)
class _Plan:
    """What the options come to. All that can be wrong with them shows before the long steps."""

    target: Target
    options: BuildOptions
    reference: Reference
    precision: Precision
    normalization: Normalization | None
    tolerance: float
    timeout: float | None
    python: Path

    @property
    def calibrates(self) -> bool:
        return bool(self.options.get("int8"))


def build(source: Source, target: Target, output: Path, options: BuildOptions) -> BuildResult:
    plan = _plan(source, target, output, options)
    with tempfile.TemporaryDirectory(prefix="onnxfit-rknn-") as name:
        folder, reference = Path(name), plan.reference
        repair = pipeline.fix(
            source, plan.target, folder / "model.onnx", reference.options, reference.normalize
        )
        result = BuildResult.of(repair, output=None)
        if not repair.ok:
            return result
        result = _convert(result, plan, folder)
        if any(each.blocks for each in result.findings) or not (
            result.simulation and result.simulation.drift.ok
        ):
            return result
        write.whole(output, (folder / "model.rknn").read_bytes())
    return replace(result, output=output, files=(output,))


def _plan(source: Source, target: Target, output: Path, options: BuildOptions) -> _Plan:
    if target.platform is None:
        raise Error(
            f"{target.name} needs the legacy RKNN Toolkit 1.7.5, which onnxfit does not drive. "
            f"Run `onnxfit fix` for {target.name}, and convert the result with that toolkit's load_onnx()"
        )
    # The toolkit does the narrowing, so the repair itself stays in float32.
    names = flags(FixOptions).keys() - {"fp16", "int8"}
    exact = cast(FixOptions, {name: value for name, value in options.items() if name in names})
    plain = Reference(source, exact, normalize=False).build()
    write.check_destination(output, original(plain.model).files)
    precision, normalization = _precision(plain.model, target, options), Normalization.of(plain, exact)
    tolerance = _number(options, "tolerance")
    return _Plan(
        target=_in_own_opset(target),
        options=options,
        reference=Reference(source, exact, normalize=normalization is None),
        precision=precision,
        normalization=normalization,
        tolerance=_TOLERANCES[precision] if tolerance is None else tolerance,
        timeout=_number(options, "timeout"),
        python=toolkit.find_python(options),
    )


def _convert(result: BuildResult, plan: _Plan, folder: Path) -> BuildResult:
    """Makes model.rknn of the folder's model.onnx, and adds to the result what came of that."""
    model, normalization = read_model(folder / "model.onnx"), plan.normalization
    runs, samples = _reference_runs(plan.reference, model)
    apart = lossy.Narrowed(model, result.detector)
    if plan.calibrates and plan.options.get("nms") != "keep":
        apart = _split_outputs(model, result, plan.target, samples, folder)
    write_inputs(folder, model, samples if plan.calibrates else samples[: len(runs)], normalization)
    config = {
        "target_platform": plan.target.platform,
        **(normalization.config(model) if normalization else {}),
    }
    job = {"config": config, "calibrated": len(samples) * plan.calibrates, "simulated": len(runs)}
    timeout = _TIMEOUT + _TIMEOUT_PER_SAMPLE * len(samples) if plan.timeout is None else plan.timeout

    run = toolkit.run(plan.python, folder, job, timeout)

    if run.status and log.stage(run) in (None, "import", "RKNN"):
        raise Error(f"{plan.python} cannot load rknn-toolkit2: {log.last_words(run)}. {toolkit.HINT}")
    failure = log.failure(run, timeout)
    if failure or (found := read_outputs(folder, model, len(runs))) is None:
        return replace(result, findings=(failure or log.LOST_OUTPUTS,))
    drift = lossy.drift_of(runs, found, apart.split, result.detector, plan.tolerance)
    simulation = Simulation(
        toolkit_version=log.version(run),
        precision=plan.precision,
        inputs=tuple(str(value.name) for value in taken_inputs(model)),
        outputs=tuple(str(value.name) for value in model.graph.outputs),
        layers=log.layers(run),
        drift=drift,
    )
    # Forecasts give way to what has now been measured.
    risks = (each for each in result.findings if each.outcome != "slow" and each.construct != "mixed-scales")
    return replace(
        result,
        findings=(*log.dooming(run, plan.target), *risks),
        changes=(*result.changes, *apart.changes),
        detector=apart.detector,
        image=replace(result.image, feed=normalization.feed)
        if normalization and result.image
        else result.image,
        simulation=simulation,
        notes=(*result.notes, *_notes(model, simulation, samples, plan, result.detector)),
    )


def _number(options: BuildOptions, name: str) -> float | None:
    return None if (given := options.get(name)) is None else units.number(f"--{name}", given, 0, 1e6)


def _precision(model: ir.Model, target: Target, options: BuildOptions) -> Precision:
    wants_int8 = bool(options.get("int8"))
    operators = {node.op_type for node in model.graph.all_nodes()}
    has_scales = any("QuantizeLinear" in name or name.startswith("QLinear") for name in operators)
    if wants_int8 and (has_scales or "DequantizeLinear" in operators):
        raise Error("this model has scales of its own: leave out --int8 to keep them, or add --dequantize")
    lossy.check_int8_options(options)
    precision: Precision = "int8" if wants_int8 or has_scales else "float16"
    if precision not in target.precisions:
        instead = (
            "add --int8 and --sample" if precision == "float16" else "give it a float model, without --int8"
        )
        raise Error(f"the toolkit builds nothing in {precision} for {target.name}; {instead}")
    return precision


def _in_own_opset(target: Target) -> Target:
    """The toolkit would convert any other opset with ONNX's converter, which has faults of its own."""
    return replace(target, opsets=msgspec.structs.replace(target.opsets, lowest=target.opsets.write))


def _reference_runs(reference: Reference, repaired: ir.Model) -> tuple[list[Run], list[Sample]]:
    """What the original gives on a few samples, and all the samples, with those few first."""
    model, samples = reference.runnable(like=repaired)
    step = -(-len(samples) // _MOST_SIMULATED) or 1
    try:
        with probe(model) as session:
            runs = [Run(each, session.run(each.feeds)) for each in samples[::step]]
            runs = runs or run_original(session, model, [])[0][-1:]
    except RunError as error:
        raise Error(f"ONNX Runtime must run the model to judge the conversion, and cannot: {error}") from None
    return runs, [*(run.sample for run in runs), *(each for i, each in enumerate(samples) if i % step)]


def _split_outputs(
    model: ir.Model, result: BuildResult, target: Target, samples: list[Sample], folder: Path
) -> lossy.Narrowed:
    record_spans(model, spans(model, samples, step="Measuring ranges"))
    apart = lossy.split_outputs(model, result.detector)
    if apart.split:
        legalize(model, target, Record())
        with write.staged(model, folder / "model.onnx") as draft:
            write.publish(draft, folder / "model.onnx")
    return apart


def _notes(
    model: ir.Model, simulation: Simulation, samples: list[Sample], plan: _Plan, detector: Detector | None
) -> list[str]:
    notes = lossy.calibration_notes(samples) if plan.calibrates else []
    if not plan.options.get("sample"):
        notes.append("The simulator ran on random input; give real input with --sample.")
    if detector and detector.form == "split" and detector.head != "yolov5":
        notes.append(f"In the maps of scores, the tolerance applies to those above --conf {detector.conf:g}.")
    if not simulation.drift.ok:
        advice = (
            "Calibrate on more inputs, leave out --int8" if plan.calibrates else "Look with `onnxfit trace`"
        )
        notes.append(f"{advice}, or accept the error with --tolerance.")
    for value in model.graph.inputs:
        if value.name not in simulation.inputs:
            notes.append(f"Nothing reads the input '{value.name}', so the toolkit leaves it out.")
    if any(facts.rank(value) == 4 for value in taken_inputs(model)):
        notes.append(
            "Rockchip's inference() expects an input of four axes with its second axis last, as NHWC."
        )
    if len(simulation.inputs) > 1 or len(simulation.outputs) > 1:
        inputs, outputs = ", ".join(simulation.inputs), ", ".join(simulation.outputs)
        notes.append(f"By number, its inputs are {inputs}, and its outputs {outputs}.")
    return notes
