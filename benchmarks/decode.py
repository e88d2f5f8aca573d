"""Times the Unity kit's decoding and NMS of [1,84,8400] against a loop that only sums it.

python -m benchmarks.decode

It needs the .NET 8 SDK.
"""

import tempfile
from pathlib import Path

from onnxfit.deploy.unity.sources import KIT
from tests.deploy.unity import dotnet

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sources = [KIT / "Core" / "BoxDecoder.cs", Path(__file__).with_suffix(".cs")]
        program = dotnet.compile_program(sources, Path(folder, "decode.dll"))
        for vectors in "10":
            print(".NET", dotnet.run(program, DOTNET_EnableHWIntrinsic=vectors, DOTNET_TieredCompilation="0"))
