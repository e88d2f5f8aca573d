"""Compiles C# as Unity does, as C# 9 against .NET Standard 2.1, and runs it. It needs the .NET 8 SDK."""

import json
import os
import shutil
import subprocess
from pathlib import Path

# No ICU is needed, and a short run starts much sooner.
_SETTINGS = {
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    "DOTNET_EnableDiagnostics": "0",
    "DOTNET_gcConcurrent": "0",  # a background collection miscounts the bytes that a thread allocates
    "DOTNET_gcServer": "0",
    "DOTNET_TieredPGO": "0",
}
_RUNTIME = {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}, "rollForward": "Major"}


def _find():
    command = shutil.which("dotnet", path=os.environ.get("DOTNET_ROOT")) or shutil.which("dotnet")
    root = Path(command).resolve().parent if command else None
    compiler = root and next(root.glob("sdk/*/Roslyn/bincore/csc.dll"), None)
    standard = root and next(root.glob("packs/NETStandard.Library.Ref/*/ref/*2.1/netstandard.dll"), None)
    return (command, compiler, standard) if compiler and standard else None


SDK = _find()
ABSENT = "the .NET 8 SDK is neither in DOTNET_ROOT nor on the PATH"


def compile_program(sources, program, defines=()):
    assert SDK, ABSENT
    _, compiler, standard = SDK
    flags = ["-nologo", "-noconfig", "-nostdlib", "-langversion:9", "-optimize", "-warnaserror"]
    run(compiler, *flags, *(f"-d:{name}" for name in defines), f"-r:{standard}", f"-out:{program}", *sources)
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": _RUNTIME}))
    return program


def run(program, *arguments, **environment):
    done = subprocess.run(
        [SDK[0], program, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | _SETTINGS | environment,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
