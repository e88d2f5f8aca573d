"""Findings as the workflow commands that GitHub Actions shows beside a file."""

from __future__ import annotations

from onnxfit.report.console import count, plain, say
from onnxfit.report.text import subject, verdict
from onnxfit.results import CheckResult

_PLACES_SHOWN = 4


def print_check(result: CheckResult) -> None:
    for finding in result.findings:
        places = [f"{node}: {detail}" for node, detail in zip(finding.nodes, finding.details, strict=True)]
        more = [f"and {count(len(places) - _PLACES_SHOWN, 'other place')}"] * (len(places) > _PLACES_SHOWN)
        remedy = (
            f"{'Fix' if finding.fixable else 'Not fixable' if finding.blocks else 'Note'}: {finding.remedy}"
        )
        title = f"{result.target}: {finding.outcome}[{finding.construct}]"
        lines = [finding.message, *places[:_PLACES_SHOWN], *more, remedy]
        _annotate("error" if finding.blocks else "warning", result.model, title, lines)
    # A line that began with the file's name could itself be taken for a command.
    say("Checked ", _defused(subject(result)), ": ", verdict(result))


def print_error(model: str, message: str) -> None:
    _annotate("error", model, "onnxfit cannot check this file", [message])


def _annotate(level: str, file: str, title: str, lines: list[str]) -> None:
    file, title = (
        _escaped(text).replace(":", "%3A").replace(",", "%2C") for text in (file.replace("\\", "/"), title)
    )
    say(f"::{level} file={file},title={title}::{'%0A'.join(map(_escaped, lines))}")


def _escaped(text: str) -> str:
    return _defused(plain(text).replace("%", "%25"))


def _defused(text: str) -> str:
    """The runner also obeys an older form of command, anywhere in a line."""
    return text.replace("##[", "## [")
