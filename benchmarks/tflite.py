"""Converts with onnx2tf, and runs in the real TensorFlow Lite Micro.

Both live in an environment of their own, whose Python is named by TFLITE_PYTHON; see .ci/tools/tflite.sh.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PYTHON = os.environ.get("TFLITE_PYTHON", "")

_RUN = """
import sys
import numpy as np
from tflite_micro.python.tflite_micro import runtime

model, arena, tensor = sys.argv[1:]
interpreter = runtime.Interpreter.from_file(model, arena_size=int(arena))
image = np.load(tensor)
if tuple(interpreter.get_input_details(0)["shape"]) != image.shape:
    image = image.transpose(0, 2, 3, 1)
interpreter.set_input(np.ascontiguousarray(image), 0)
interpreter.invoke()
interpreter.print_allocations()
np.save(tensor, interpreter.get_output(0))
"""


@dataclass(frozen=True)
class Run:
    output: np.ndarray
    head: int
    """The planned activations."""
    tail: int
    """The interpreter's bookkeeping."""


def _call(*words: object, folder: Path) -> str:
    path = f"{Path(PYTHON).parent}{os.pathsep}{os.environ['PATH']}"  # onnx2tf calls onnxsim
    command, environment = [PYTHON, "-I", *map(str, words)], os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-2000:] + done.stderr[-2000:])
    return done.stderr


def convert(model: Path, folder: Path, *flags: str) -> Path:
    """On a copy, since onnx2tf may rewrite its input."""
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model.read_bytes())
    _call("-m", "onnx2tf", "-i", "model.onnx", "-o", ".", *flags, folder=folder)
    return folder / "model_float32.tflite"


def run(model: Path, feed: np.ndarray, arena: int = 2**26) -> Run:
    np.save(tensor := model.with_suffix(".npy"), feed)
    log = _call("-c", _RUN, model, arena, tensor, folder=model.parent)
    head, tail = (int(re.search(rf"allocation {part} (\d+)", log)[1]) for part in ("head", "tail"))
    return Run(np.load(tensor), head, tail)
