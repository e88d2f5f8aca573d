"""Runs models in ONNX Runtime with its optimizations off, in a child process that may crash alone."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx_ir as ir

from onnxfit.graph import write

Tensors = dict[str, np.ndarray]


class RunError(Exception):
    """ONNX Runtime refused a model or an input, or crashed on it."""


class _Worker:
    """One child process, started when first needed and again after a crash."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.sessions: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, *request: object) -> Any:
        with self.lock:
            if self._process is None:
                command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                )
            assert self._process.stdin and self._process.stdout
            try:
                pickle.dump(request, self._process.stdin, pickle.HIGHEST_PROTOCOL)
                self._process.stdin.flush()
                succeeded, reply = pickle.load(self._process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.stop()
                raise RunError("ONNX Runtime crashed") from None
            except BaseException:  # an interrupt leaves half a message in the pipe
                self.stop()
                raise
        if not succeeded:
            raise RunError(_readable(reply))
        return reply

    def stop(self) -> None:
        process, self._process = self._process, None
        self.sessions.clear()
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()


_workers: dict[int, _Worker] = {}
_keys = itertools.count()


def _worker() -> _Worker:
    """The worker of this process: a forked program must not share its parent's pipes."""
    return _workers.setdefault(os.getpid(), _Worker())


atexit.register(lambda: _worker().stop())


def _readable(message: str) -> str:
    """Drops the status code, file path and C++ source position that precede the cause."""
    message = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?", "", message)
    message = re.sub(r"\S+\.(cc|h):\d+ .*?\)( const)? ", "", message)
    return " ".join(message.split())[:300]


class Session:
    """A model loaded in ONNX Runtime: a file, serialized bytes, or a model in memory."""

    def __init__(self, model: Path | bytes | ir.Model) -> None:
        self._key = next(_keys)
        self._cleanup = contextlib.ExitStack()
        if isinstance(model, ir.Model) and write.weight_bytes(model) > write.INLINE_LIMIT:
            path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "model.onnx")
            write.save(model, path)
            model = path
        elif isinstance(model, ir.Model):
            model = write.to_proto(model).SerializeToString()
        self._model = model if isinstance(model, bytes) else str(model.absolute())
        try:
            self._open()
        except RunError:
            self._cleanup.close()
            raise

    def _open(self) -> None:
        if self._key not in _worker().sessions:
            _worker().ask("open", self._key, self._model)
            _worker().sessions.add(self._key)

    def run(self, feeds: Mapping[str, np.ndarray]) -> Tensors:
        with _worker().lock:
            self._open()  # again, if an earlier input crashed the worker
            return _worker().ask("run", self._key, dict(feeds))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._key in _worker().sessions:
            _worker().sessions.discard(self._key)
            with contextlib.suppress(RunError):  # a crash has closed it as well
                _worker().ask("close", self._key)
        self._cleanup.close()
