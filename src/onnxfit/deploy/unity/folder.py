"""Puts a kit into its folder, whole or not at all, and replaces only what an earlier build wrote."""

from __future__ import annotations

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Literal

import msgspec

from onnxfit.deploy.unity.runtimes import place_in_assets, project_of
from onnxfit.results import Error

MANIFEST = "onnxfit-kit.json"
_BINARY = (".bytes", ".data", ".onnx")
_RESERVED = {
    "editor": "a build leaves the kit out, and its components cannot be added to a GameObject",
    "resources": "every build ships all of the kit, even the self-test and any model that no scene uses",
    "streamingassets": "Unity neither compiles the C# nor imports the model",
}


class Manifest(msgspec.Struct, frozen=True):
    format: Literal[1]
    name: str
    files: dict[str, str]
    """The SHA-256 of each file as it was written."""


def check_folder(folder: Path, name: str) -> None:
    """What can be refused before any work is done."""
    with _writing(folder):
        if folder.exists() and not folder.is_dir():
            raise Error(f"{folder}: this is a file, and a Unity kit is a folder")
        if not folder.absolute().parent.is_dir():
            raise Error(f"{folder}: the folder '{folder.parent}' does not exist")
        _earlier_files(folder)
        for other in _other_kits(folder):
            with contextlib.suppress(msgspec.DecodeError):
                if msgspec.json.decode(other.read_bytes(), type=Manifest).name == name:
                    raise Error(f"{other.parent} holds a kit called {name} too; give this one a --name")


def notes_on_place(folder: Path) -> list[str]:
    """Unity gives some names of folders a meaning."""
    return [
        f"Move the kit out of {part}: there {_RESERVED[part.lower()]}."
        for part in place_in_assets(folder) or ()
        if part.lower() in _RESERVED
    ]


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    # Unity does not import what lies in a folder whose name starts with a dot.
    beside = folder if folder.is_dir() else folder.absolute().parent
    with _writing(folder), tempfile.TemporaryDirectory(prefix=".onnxfit-", dir=beside) as root:
        (draft := Path(root, "new")).mkdir()
        yield draft


def publish(
    draft: Path, folder: Path, name: str, editable: str, inputs: list[Path]
) -> tuple[list[Path], list[str]]:
    """Moves the draft in. Returns the kit's files, and what to tell of those that were left alone."""
    new = {path.relative_to(draft).as_posix(): _digest(path) for path in draft.rglob("*") if path.is_file()}
    earlier = _earlier_files(folder)
    present = {file: _digest(folder / file) for file in (*new, *earlier) if (folder / file).exists()}
    for file in present:
        if any((folder / file).samefile(source) for source in inputs):
            raise Error(f"{folder / file}: that would overwrite the input; keep the original outside the kit")
    changed = {file for file, digest in present.items() if digest not in (earlier.get(file), new.get(file))}
    for file in sorted(changed & new.keys()):
        if file not in earlier or file != editable:
            cause = "was changed since onnxfit wrote it" if file in earlier else "is not onnxfit's"
            raise Error(f"{folder / file} {cause}, and the kit needs that name; move or delete it")

    manifest = Manifest(1, name, dict(sorted(new.items())))
    (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    # Unity imports again whatever is touched, so a file that is the same stays.
    arriving = [file for file in new if file not in changed and present.get(file) != new[file]]
    stale = [file for file in present if file not in new and file not in changed]
    leaving = [*arriving, MANIFEST, *stale, *(f"{file}.meta" for file in stale)]
    _move_all(
        [(folder / file, draft.with_name("old") / file) for file in leaving if (folder / file).exists()]
        + [(draft / file, folder / file) for file in (*arriving, MANIFEST)]
    )
    notes = [
        f"{folder / file} has your changes, so it stays. "
        + ("Delete it to get a new one." if file in new else "The kit no longer uses it.")
        for file in sorted(changed)
    ]
    return [folder / file for file in sorted(new, key=lambda file: ("/" in file, file))], notes


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    with contextlib.ExitStack() as undo:
        for source, destination in moves:
            for parent in reversed(destination.parents):
                if not parent.exists():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            source.replace(destination)
            undo.callback(destination.replace, source)
        undo.pop_all()


def _earlier_files(folder: Path) -> dict[str, str]:
    if not (path := folder / MANIFEST).exists():
        return {}
    try:
        files = msgspec.json.decode(path.read_bytes(), type=Manifest).files
    except msgspec.DecodeError as error:
        raise Error(f"{path}: cannot tell which files are the kit's ({error}); use a new folder") from None
    for file in files:  # the manifest comes with a project, from anyone
        if PureWindowsPath(file).anchor or ".." in PureWindowsPath(file).parts:
            raise Error(f"{path}: '{file}' lies outside the kit; use a new folder")
    return files


def _other_kits(folder: Path) -> Iterator[Path]:
    """The manifests of those that Unity would compile together with this one."""
    if project := project_of(folder):
        for path in (project / "Assets").rglob(MANIFEST):
            hidden = any(part[0] == "." or part[-1] == "~" for part in path.relative_to(project).parts)
            if not hidden and path.parent.resolve() != folder.resolve():
                yield path


def _digest(path: Path) -> str:
    """Version control may change the line ends of text, which is no edit."""
    if path.suffix not in _BINARY:
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{folder}: cannot write the kit: {error}") from None
