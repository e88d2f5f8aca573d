"""Holds the memory plan, and what `fix` saves, against the real TensorFlow Lite Micro.

TFLITE_PYTHON=... python benchmarks/microcontrollers.py ../shared/models
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tflite
from mobilenet import mobilenet_v2

import onnxfit

MLPERF = ["mlperf_tiny_anomaly", "mlperf_tiny_resnet8", "mlperf_tiny_wake_words"]


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def feed_and_answer(model: Path) -> tuple[np.ndarray, np.ndarray]:
    session = onnxruntime.InferenceSession(model)
    (described,) = session.get_inputs()
    feed = np.random.default_rng(0).random(described.shape, np.float32)
    return feed, session.run(None, {described.name: feed})[0]


def compare_plan(model: Path, name: str, folder: Path) -> None:
    converted = tflite.convert(model, folder / name)
    real, planned = tflite.run(converted, feed_and_answer(model)[0]), onnxfit.inspect(model, "mcu").memory
    row(
        name,
        onnxfit.inspect(model).memory.arena,
        *(planned.arena, real.head),
        *(planned.bookkeeping, real.tail),
        *(planned.flash, converted.stat().st_size),
    )


def compare_fix(model: Path, name: str, ram: str, folder: Path) -> None:
    result = onnxfit.fix(model, "mcu", ram=ram, output=folder / f"{name}.onnx")
    assert result.verified, result
    before, after = (onnxfit.inspect(each) for each in (model, result.output))
    print(
        f"\n{name}, --ram {ram}:", *(place for change in result.changes for place in change.nodes), sep="\n  "
    )
    print(f"peak: {before.memory.peak:,} -> {after.memory.peak:,}")
    print(f"MACs: {after.memory.macs / before.memory.macs - 1:+.1%}")
    print(f"error in ONNX Runtime: {result.verification.max_error:.2g}")
    feed, answer = feed_and_answer(model)
    flags = ["-k", before.inputs[0].name] if "-k" in result.notes[-1] else []
    converted = tflite.convert(result.output, folder / f"{name}-fixed", *flags)
    row("File", "Head", "Tail", "Total", "Size", "Error")
    row("planned", result.memory.arena, result.memory.bookkeeping, result.memory.ram, result.memory.flash, "")
    for title, file in (("converted", converted), ("reordered", onnxfit.reorder(converted).output)):
        real = tflite.run(file, feed)
        error = f"{np.abs(real.output - answer).max():.2g}"
        row(title, real.head, real.tail, real.head + real.tail, file.stat().st_size, error)


def main() -> None:
    models = {name: Path(sys.argv[1], name, "model.onnx") for name in MLPERF}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        models["mobilenet_v2"] = folder / "exported.onnx"
        onnx.save(mobilenet_v2(), models["mobilenet_v2"])
        row("Model", "Arena, no target", "Arena, mcu", "Head", "Bookkeeping", "Tail", "Flash", "File")
        for name, model in models.items():
            compare_plan(model, name, folder)
        compare_fix(models["mlperf_tiny_wake_words"], "wake_words", "240KiB", folder)
        compare_fix(models["mobilenet_v2"], "mobilenet_v2", "1500KiB", folder)


if __name__ == "__main__":
    main()
