"""Numbers and sizes, as people type and read them."""

from __future__ import annotations

import math
import re

from onnxfit.results import Error

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmg])(i?))?(b|bytes?)?", re.IGNORECASE)


def size(what: str, given: object, binary: bool = False) -> int:
    """Bytes, from 524288, "512k", "512 KiB" or "4MB".

    KiB and a bare k are 1,024. kB is 1,000, unless `binary`: the data sheets of memories mean 1,024 by it.
    """
    match = _SIZE.fullmatch(re.sub(r"(?<=\d)[_,](?=\d{3}\b)", "", str(given).strip()))
    if match:
        digits, prefix, marked_binary, unit = match.groups()
        base = 1024 if binary or marked_binary or not unit else 1000
        if 1 <= (total := float(digits) * base ** " kmg".index((prefix or " ").lower())) < 2**63:
            return int(total)
    raise Error(f"{what}: '{given}' is no size; write it like 524288, 512KiB or 4MB")


def number(what: str, given: object, lowest: float = -math.inf, highest: float = math.inf) -> float:
    """A finite number within bounds. A fraction such as 1/255 will do."""
    top, slash, bottom = str(given).partition("/")
    try:
        value = float(top) / (float(bottom) if slash else 1)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not (math.isfinite(value) and lowest <= value <= highest):
        bounds = f" from {lowest:g}" + (f" to {highest:g}" if highest < math.inf else " up")
        raise Error(f"{what} takes a number{bounds if lowest > -math.inf else ''}, and not '{given}'")
    return value


def numbers(what: str, given: object) -> tuple[float, ...]:
    """One number or several, from a sequence or from text such as "0.485,0.456,0.406" or "[1, 2]"."""
    parts = re.split(r"[\s,;]+", given.strip("[]() ,")) if isinstance(given, str) else given
    try:
        return tuple(number(what, part) for part in parts)  # type: ignore[attr-defined]
    except TypeError:
        return (number(what, given),)


def decimal_size(size: float) -> str:
    """As downloads are counted: 4.2 MB."""
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} GB"


def binary_size(size: int) -> str:
    """As a chip's memory is counted: 212.5 KiB. It rounds up, so that the figure will do as a budget."""
    if size < 1024:
        return f"{size} B"
    unit, name = (2**10, "KiB") if size < 10 * 2**20 else (2**20, "MiB")
    return f"{-(-size * 10 // unit) / 10:,.1f}".removesuffix(".0") + f" {name}"
