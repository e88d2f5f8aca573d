"""Counts the nodes that onnxfit's simplifier and onnxslim leave, Constant nodes aside.

python -m pip install onnxslim
python benchmarks/node_counts.py ../shared/models/*/model.onnx
"""

import sys
import tempfile
from pathlib import Path

import onnx
import onnx_ir as ir
import onnxslim

import onnxfit


def count(model: onnx.ModelProto) -> int:
    return sum(node.op_type != "Constant" for node in ir.from_proto(model).graph.all_nodes())


def counts(path: Path, folder: Path) -> tuple[int, int, int]:
    model = onnx.load(path)
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    # At the model's own opset there is nothing to repair, which leaves the simplifier alone at work.
    result = onnxfit.fix(path, f"opset@{opset}", output=folder / "out.onnx")
    assert result.output is not None, result
    return count(model), count(onnx.load(result.output)), count(onnxslim.slim(model))


def main() -> None:
    print("| Model | Before | onnxfit | onnxslim |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        rows = {path: counts(Path(path), Path(folder)) for path in sys.argv[1:]}
    for path, row in rows.items():
        print(f"| {Path(path).parent.name} |", " | ".join(map(str, row)), "|")
    print("| **total** |", " | ".join(str(sum(column)) for column in zip(*rows.values(), strict=True)), "|")


if __name__ == "__main__":
    main()
