"""Writes a model so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from onnxfit.graph.weights import stored_tensors
from onnxfit.results import Error, Figures

# Protobuf stops at 2 GiB. Below this the weights go inside, as one file is harder to ship wrongly.
INLINE_LIMIT = 1800 * 2**20
_IR_WITH_PLAIN_CONSTANTS = 4  # before it, every initializer had to be an input too


def weight_bytes(model: ir.Model) -> int:
    return sum(tensor.nbytes for _, tensor in stored_tensors(model))


def figures(model: ir.Model) -> Figures:
    nodes = sum(1 for _ in model.graph.all_nodes())
    return Figures(nodes=nodes, weight_bytes=weight_bytes(model), opset=model.opset_imports[""])


def to_proto(model: ir.Model) -> onnx.ModelProto:
    proto = ir.serde.serialize_model(model)
    used = {"", *(node.domain for node in model.graph.all_nodes())}
    imports = [entry for entry in proto.opset_import if entry.domain in used]
    proto.ClearField("opset_import")
    proto.opset_import.extend(imports)
    # Runtimes refuse an IR version newer than they know, so claim no more than the content needs.
    needed = onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True)
    proto.ir_version = max(needed, _IR_WITH_PLAIN_CONSTANTS)
    # onnx-ir repeats the type of each initializer here, which only makes the file longer.
    described = [info for info in proto.graph.value_info if info.name not in model.graph.initializers]
    proto.graph.ClearField("value_info")
    proto.graph.value_info.extend(described)
    return proto


def save(model: ir.Model, path: Path) -> None:
    """Saves to `path`. Weights too large for it go to `path.data`, back to back in their stored order."""
    if weight_bytes(model) <= INLINE_LIMIT:
        path.write_bytes(to_proto(model).SerializeToString())
        return
    large = {
        value: tensor
        for value, tensor in stored_tensors(model)
        if value.is_initializer() and tensor.nbytes > 1024  # shape inference reads the small ones
    }
    location = f"{path.name}.data"
    try:
        with path.with_name(location).open("wb") as file:
            for value, tensor in large.items():
                shape = ir.Shape(tensor.shape.numpy())
                value.const_value = ir.ExternalTensor(
                    location, file.tell(), tensor.nbytes, tensor.dtype, shape=shape, name=str(value.name)
                )
                file.write(tensor.tobytes())
        path.write_bytes(to_proto(model).SerializeToString())
    finally:
        for value, tensor in large.items():
            value.const_value = tensor


@contextlib.contextmanager
def _writing(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{output}: cannot write it: {error.strerror or error}") from None


def check_destination(output: Path, sources: list[Path]) -> None:
    """Refuses an output that cannot be written, or that would overwrite the input."""
    with _writing(output):
        if output.is_dir():
            raise Error(f"{output}: this is a folder; give the name of the file to write")
        if not output.parent.is_dir():
            raise Error(f"{output}: the folder '{output.parent}' does not exist")
        for written in (output, output.with_name(f"{output.name}.data")):
            if written.exists() and any(written.samefile(source) for source in sources):
                raise Error(f"{output}: that would overwrite the input; choose another name")


@contextlib.contextmanager
def drafts(output: Path) -> Iterator[Path]:
    """A hidden folder beside `output`, in which a file can be judged before `publish`."""
    # Unity does not import what lies in a folder whose name starts with a dot.
    with _writing(output), tempfile.TemporaryDirectory(prefix=".onnxfit-", dir=output.parent) as folder:
        yield Path(folder)


@contextlib.contextmanager
def staged(model: ir.Model, output: Path) -> Iterator[Path]:
    with drafts(output) as folder:
        save(model, folder / output.name)
        yield folder / output.name


def whole(path: Path, content: bytes) -> None:
    """Writes any other file, such as a report, so that it appears whole or not at all."""
    with _writing(path), tempfile.TemporaryDirectory(prefix=".onnxfit-", dir=path.parent) as folder:
        Path(folder, path.name).write_bytes(content)
        Path(folder, path.name).replace(path)


def publish(draft: Path, output: Path) -> None:
    data = draft.with_name(f"{draft.name}.data")
    if data.exists():
        data.replace(output.with_name(data.name))
    draft.replace(output)
