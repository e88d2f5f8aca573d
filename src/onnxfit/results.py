"""What the verbs return, and the one error that they raise."""

from __future__ import annotations

import difflib
import string
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Outcome = Literal["refused", "fails", "wrong", "risk", "slow"]
Evidence = Literal["measured", "source", "docs"]
Status = Literal["verified", "inconclusive", "unverified", "mismatch"]


class Error(Exception):
    """Bad usage or unreadable input. The command prints the message and exits with status 2."""


def suggestion(text: str, choices: Iterable[str]) -> str:
    """Names the nearest choice, for the end of an error's message."""
    nearest = difflib.get_close_matches(text, list(choices), n=1)
    return f" (did you mean '{nearest[0]}'?)" if nearest else ""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One cause of trouble on a target, with every place where it occurs."""

    construct: str
    """The stable name of the cause, such as `pool-ceil-mode`."""
    outcome: Outcome
    blocks: bool
    """Whether this keeps the model from being ok. A risk blocks once a value shows it."""
    message: str
    """What the runtime would do."""
    nodes: tuple[str, ...]
    """The nodes concerned, by name or else by first output; tensors, for a fault of the file."""
    details: tuple[str, ...]
    """For each entry of `nodes`, the limit and the value found."""
    fixable: bool
    remedy: str
    """What `fix` does about it, or why it cannot."""
    evidence: Evidence
    runtime_message: str | None = None
    """The runtime's own words, where it has any."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """One kind of change that `fix` made, with every place where it made it."""

    kind: Literal["edit", "simplify", "repair"]
    """Asked for, made to shrink the graph, or made because the target needs it."""
    rewrite: str
    construct: str | None = None
    """The cause that a repair cures."""
    description: str
    nodes: tuple[str, ...]
    error: float | None = None
    """For a change that alters the answer: the largest difference that it made in any output."""


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The size of a model."""

    nodes: int
    weight_bytes: int
    opset: int


@dataclass(frozen=True, kw_only=True)
class Verification:
    """How the result compared with the original in ONNX Runtime."""

    status: Status
    """`inconclusive`: they agree, but on outputs that prove nothing. `unverified`: could not run."""
    inputs: tuple[str, ...] = ()
    """What was fed, one entry for each run."""
    max_error: float | None = None
    """The largest absolute difference in any output."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Layout:
    """An input or an output as the caller meets it, on a runtime that rearranges tensors."""

    name: str
    role: Literal["input", "output"]
    shape: tuple[int | None, ...]
    """In ONNX. None is a free size."""
    runtime_name: str
    runtime_shape: tuple[int | None, ...]
    axes: tuple[int | None, ...]
    """For each axis of `runtime_shape`, the ONNX axis that lies there. None is an added one, of size 1."""

    @property
    def index(self) -> str:
        """Where an ONNX element lies, such as `[a,b,c] -> t[a,0,c,b]`."""
        letters = string.ascii_lowercase[: len(self.shape)]
        places = ("0" if axis is None else letters[axis] for axis in self.axes)
        return f"[{','.join(letters)}] -> t[{','.join(places)}]"


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """All that a target would mishandle in a model."""

    model: str
    target: str
    backend: str | None
    findings: tuple[Finding, ...]
    cut_from: tuple[str, ...] = ()
    cut_at: tuple[str, ...] = ()
    """Where to cut, with the option of that name, to leave out what cannot be repaired."""
    layouts: tuple[Layout, ...] = ()
    """Empty unless the target rearranges tensors. If the model is not ok, those that `fix` would give it."""

    @property
    def ok(self) -> bool:
        """True when nothing blocks."""
        return not any(finding.blocks for finding in self.findings)


@dataclass(frozen=True, kw_only=True)
class FixResult:
    """A repair. Its `findings` are those that remain afterwards."""

    model: str
    target: str
    backend: str | None
    findings: tuple[Finding, ...]
    changes: tuple[Change, ...]
    before: Figures
    after: Figures
    verification: Verification | None
    """None when blockers remain, as there is then no result to verify."""
    output: Path | None
    """The file that was written, or None when nothing was."""
    cut_from: tuple[str, ...] = ()
    cut_at: tuple[str, ...] = ()
    """Where to cut, with the option of that name, to leave out what cannot be repaired."""
    layouts: tuple[Layout, ...] = ()
    """Those of the result. Empty unless the target rearranges tensors."""

    @property
    def ok(self) -> bool:
        """True when the repaired model was written."""
        return self.output is not None

    @property
    def verified(self) -> bool:
        """True when a comparison with the original was made, agreed and meant something."""
        return self.verification is not None and self.verification.status == "verified"
