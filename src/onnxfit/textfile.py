"""Text files as people's editors save them."""

from __future__ import annotations

import codecs
import contextlib
from pathlib import Path

from onnxfit.options import PathLike
from onnxfit.results import Error

_LARGEST = 2**24  # bytes


def read_text(what: str, path: PathLike) -> str:
    """UTF-8 with or without its mark, UTF-16 as PowerShell writes it, or GBK as a Chinese Notepad does."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(_LARGEST + 1)
    except (OSError, ValueError) as error:
        raise Error(f"{what}: cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_wide else ("utf-8-sig", "gbk"):
        with contextlib.suppress(UnicodeDecodeError):
            if len(content) <= _LARGEST and "\0" not in (text := content.decode(encoding)):
                return text
    raise Error(f"{what}: {path} is no short text file; save the list as UTF-8 text")
