"""Spells names and values in C#, so that a model's text stays text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

_LETTERS_AND_DIGITS = ("Lu", "Ll", "Lt", "Lm", "Lo", "Nd")
_INHERITED = (
    "Equals",
    "Finalize",
    "GetHashCode",
    "GetType",
    "MemberwiseClone",
    "ReferenceEquals",
    "ToString",
)
_LONGEST_NAME = 64


def identifier(text: str) -> str:
    """`input_ids:0` becomes `InputIds0`. It starts with no lowercase letter, so it is never a keyword."""
    # Unicode 3.2 is older than any compiler, so each of them agrees on what is a letter there.
    kept = (
        char if char <= "\uffff" and unicodedata.ucd_3_2_0.category(char) in _LETTERS_AND_DIGITS else " "
        for char in unicodedata.normalize("NFC", text)
    )
    words = re.findall(r"\S+", "".join(kept))
    name = "".join(word[0].upper() + word[1:] if word[0].isascii() else word for word in words)
    return f"_{name}"[:_LONGEST_NAME] if name[:1].isdigit() else name[:_LONGEST_NAME]


def members(names: Iterable[str], owner: str) -> list[str]:
    """A distinct member of the class `owner` for each name."""
    taken, result = {owner, *_INHERITED}, []
    for name in names:
        member, count = (stem := identifier(name) or "Tensor"), 1
        while member in taken:
            count += 1
            member = f"{stem}_{count}"
        taken.add(member)
        result.append(member)
    return result


def literal(value: str | bool | float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return '"' + _printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    largest = float(np.finfo(np.float32).max)
    return f"{np.float32(np.nan_to_num(np.clip(value, -largest, largest)))!s}f"


def ints(values: Iterable[int]) -> str:
    listed = ", ".join(map(str, values))
    return f"new[] {{ {listed} }}" if listed else "new int[0]"


def comment(text: str) -> str:
    """For one line of a comment, which may be XML."""
    return _printable(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))


def _printable(text: str) -> str:
    """Escapes all that ends a line for C#, or that an editor would hide."""

    def escaped(char: str) -> str:
        return f"\\u{ord(char):04x}" if char <= "\uffff" else f"\\U{ord(char):08x}"

    return "".join(char if char.isprintable() else escaped(char) for char in text)
