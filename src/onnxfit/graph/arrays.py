"""Reads NumPy's files, which may be damaged, or claim far more than they hold."""

from __future__ import annotations

import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from onnxfit.graph import limits
from onnxfit.results import Error
from onnxfit.units import decimal_size

UNNAMED = ""
TOO_LARGE = f"the samples may take at most {decimal_size(limits.MOST_SAMPLE_BYTES)} in memory; use fewer"
_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    RuntimeError,
    SyntaxError,
    TypeError,
    OverflowError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Those of an .npz by name, or that of an .npy under `UNNAMED`."""
    try:
        with path.open("rb") as file:
            is_archive = file.read(2) == b"PK"
            if not is_archive:
                return {UNNAMED: _read(file)}
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > limits.MOST_SAMPLE_BYTES:
                    raise Error(TOO_LARGE)
                return {name.removesuffix(".npy"): _read(archive.open(name)) for name in archive.namelist()}
    except _DAMAGE as error:
        is_foreign = "pickle" in str(error) or "magic string" in str(error)
        cause = "it holds no plain NumPy arrays" if is_foreign else getattr(error, "strerror", None) or error
        raise Error(f"cannot read it: {cause}") from None


def _read(file: IO[bytes]) -> np.ndarray:
    file.seek(0)
    is_old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (
        np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
    )(file)
    if math.prod(shape) * dtype.itemsize > limits.MOST_SAMPLE_BYTES:
        raise Error(TOO_LARGE)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
