"""How the file is written: its constants, names, inputs and outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts, write
from onnxfit.graph.editor import Editor
from onnxfit.graph.infer import ANONYMOUS_DIMS
from onnxfit.graph.read import original
from onnxfit.graph.spelling import Call
from onnxfit.graph.weights import store, stored_tensors
from onnxfit.rules.common import operand
from onnxfit.rules.registry import Places, construct, cures_file, file_construct


@file_construct("external-data-offset")
def external_data_offset(model: ir.Model) -> Places:
    """Weights in a separate file that do not lie back to back, in the order of the initializers."""
    return [
        (name, "its data does not follow the previous tensor's") for name in original(model).displaced_tensors
    ]


@file_construct("external-data")
def external_data(model: ir.Model) -> Places:
    """Weights in a separate file, as PyTorch writes them by default."""
    return [(name, "holds weights") for name in original(model).weights_files]


@file_construct("sparse-constant")
def sparse_constant(model: ir.Model) -> Places:
    """A constant stored as a list of its non-zero elements."""
    return [(name, "stored sparse") for name in original(model).sparse_tensors]


@file_construct("local-function")
def local_function(model: ir.Model) -> Places:
    """A call to a function that the model itself defines."""
    return [(name, f"calls {function}") for name, function in original(model).function_calls]


@file_construct("repeated-metadata")
def repeated_metadata(model: ir.Model) -> Places:
    """A metadata key that occurs twice."""
    return [(key, "occurs more than once") for key in original(model).repeated_metadata]


@file_construct("long-domain")
def long_domain(model: ir.Model, *, operators: Sequence[str]) -> Places:
    """The standard domain imported as `ai.onnx`, beside operators whose form depends on the opset."""
    if not original(model).long_domain:
        return []
    affected = (node for node in model.graph.all_nodes() if node.op_type in operators)
    return [(facts.label(node), f"{node.op_type} of opset {node.version}") for node in affected]


@cures_file("external-data-offset", "sparse-constant", "local-function", "repeated-metadata", "long-domain")
@cures_file("external-data")
def write_plainly(editor: Editor, **_: object) -> None:
    """Write the file in the plain form: dense weights in order, functions inlined, the usual domain name."""
    found = original(editor.model)
    stay_outside = found.weights_files if write.weight_bytes(editor.model) > write.INLINE_LIMIT else []
    editor.model.meta["original"] = type(found)(files=found.files, weights_files=stay_outside)


def _typed_field_tensors(
    model: ir.Model, types: Sequence[str]
) -> Iterator[tuple[ir.Value, ir.TensorProtocol]]:
    for value, tensor in stored_tensors(model):
        typed = isinstance(tensor, ir.TensorProtoTensor) and not tensor.raw.HasField("raw_data")
        if typed and tensor.size and _type_name(tensor) in types:
            yield value, tensor


def _type_name(tensor: ir.TensorProtocol) -> str:
    return tensor.dtype.name.lower()


@file_construct("typed-field-constant")
def typed_field_constant(model: ir.Model, *, types: Sequence[str]) -> Places:
    """A constant held in a field such as `int32_data`, as `onnx.helper.make_tensor` writes it."""
    return [
        (str(value.name), f"{_type_name(tensor)}, not in raw_data")
        for value, tensor in _typed_field_tensors(model, types)
    ]


@cures_file("typed-field-constant")
def store_as_raw_data(editor: Editor, *, types: Sequence[str]) -> None:
    """Store the same numbers as raw_data."""
    for value, tensor in _typed_field_tensors(editor.model, types):
        store(value, ir.Tensor(tensor.numpy(), tensor.dtype, name=tensor.name))


@file_construct("constant-type")
def constant_type(model: ir.Model, *, allowed: Sequence[str]) -> Places:
    """A constant of a type that the target cannot read."""
    stored = stored_tensors(model)
    return [
        (str(value.name), _type_name(tensor)) for value, tensor in stored if _type_name(tensor) not in allowed
    ]


@cures_file("constant-type")
def store_in_32_bits(editor: Editor, *, allowed: Sequence[str]) -> None:
    """Store it in 32 bits, followed by a Cast."""
    for value, tensor in list(stored_tensors(editor.model)):
        if _type_name(tensor) in allowed or not (
            tensor.dtype.is_integer() or tensor.dtype.is_floating_point()
        ):
            continue
        wide = tensor.numpy().astype(np.int32 if tensor.dtype.is_integer() else np.float32)
        if np.array_equal(wide.astype(np.float64), tensor.numpy().astype(np.float64), equal_nan=True):
            _store_behind_cast(editor, value, wide)


def _large_doubles(model: ir.Model, limit: float) -> list[tuple[ir.Value, np.ndarray]]:
    stored = (
        (value, tensor) for value, tensor in stored_tensors(model) if tensor.dtype == ir.DataType.DOUBLE
    )
    return [(value, tensor.numpy()) for value, tensor in stored if (np.abs(tensor.numpy()) > limit).any()]


@file_construct("large-double-constant")
def large_double_constant(model: ir.Model, *, limit: float) -> Places:
    """A float64 constant beyond the range to which the target clamps it."""
    return [
        (str(value.name), f"holds {np.nanmax(np.abs(array)):.3g}, and the limit is {limit:.3g}")
        for value, array in _large_doubles(model, limit)
    ]


@cures_file("large-double-constant")
def store_as_float32(editor: Editor, *, limit: float) -> None:
    """Store it as float32, the precision in which the target computes, followed by a Cast."""
    for value, array in _large_doubles(editor.model, limit):
        with np.errstate(over="ignore"):
            _store_behind_cast(editor, value, array.astype(np.float32))


def _store_behind_cast(editor: Editor, value: ir.Value, stored: np.ndarray) -> None:
    node = value.producer() or editor.copy_through_node(value)
    op = editor.builder()
    source = op.constant(stored)
    if node.op_type == "ConstantOfShape":
        source = op.copy(node, value=ir.AttrTensor("value", ir.tensor(stored)))[0]
    editor.replace(node, op, op.emit(Call("Cast", [source], {"to": int(facts.dtype(value))}), fold=False))
    editor.commit()


@construct("constant-shorthand", "Constant")
def constant_shorthand(node: ir.Node) -> str | None:
    """A Constant written with `value_float`, `value_ints` or the like."""
    return next((name for name in node.attributes if name != "value"), None)


@file_construct("interface-type")
def interface_type(model: ir.Model, *, allowed: Sequence[str]) -> Places:
    """An input or output that is not a tensor of a type that the target can hold.

    Leave that part of the model out with --cut-from or --cut-at.
    """
    for value in (*model.graph.inputs, *model.graph.outputs):
        known = facts.fact(value)
        if known.container is not None:
            yield str(value.name), "not a tensor"
        elif known.dtype is not None and known.dtype.name.lower() not in allowed:
            yield str(value.name), known.dtype.name.lower()


@file_construct("input-without-shape")
def input_without_shape(model: ir.Model) -> Places:
    """An input that declares no shape at all, not even a rank.

    Give it one with --shape.
    """
    return [(str(value.name), "no shape is declared") for value in model.graph.inputs if value.shape is None]


@file_construct("input-rank-limit")
def input_rank_limit(model: ir.Model, *, limit: int) -> Places:
    """An input with more axes than the target allows.

    Export the model with fewer axes there, or start it further on with --cut-from.
    """
    ranks = ((value.name, len(value.shape or ())) for value in model.graph.inputs)
    return [(str(name), f"rank {rank}, and the limit is {limit}") for name, rank in ranks if rank > limit]


@file_construct("output-is-input")
def output_is_input(model: ir.Model) -> Places:
    """An output that is an input too.

    It would need another name, and `fix` keeps names: list the other outputs with --cut-at.
    """
    return [(str(value.name), "is also an input") for value in model.graph.outputs if value.is_graph_input()]


def _named_dims(model: ir.Model) -> Iterator[tuple[ir.Value, int, str]]:
    for value in model.graph.inputs:
        for axis, size in enumerate(value.shape or ()):
            if not isinstance(size, int) and size.value is not None:
                yield value, axis, size.value


def _shared_placeholders(model: ir.Model) -> list[tuple[ir.Value, int, str]]:
    """Placeholders matter once two free sizes are read, as only then can one be taken for the other."""
    counts = Counter(name for _, _, name in _named_dims(model))
    shared = [found for found in _named_dims(model) if found[2] in ANONYMOUS_DIMS and counts[found[2]] > 1]
    if not shared:
        return []
    read: set[facts.Dim] = set()
    for node in model.graph.all_nodes():
        if node.op_type in ("Expand", "Reshape", "Shape", "Size"):
            if (shape := facts.fact(operand(node)).shape) is None:
                return shared
            read.update(size for size in shape if isinstance(size, str))
    return shared if len(read) > 1 else []


@file_construct("shared-dimension-name")
def shared_dimension_name(model: ir.Model) -> Places:
    """Several free dimensions that carry one placeholder name, such as `?`, although they may differ."""
    return [
        (str(value.name), f"axis {axis} is named '{name}'")
        for value, axis, name in _shared_placeholders(model)
    ]


@cures_file("shared-dimension-name")
def name_dimensions_apart(editor: Editor) -> None:
    """Give each of those dimensions a name of its own."""
    for value, axis, _ in _shared_placeholders(editor.model):
        assert value.shape is not None
        name = editor.fresh_name(f"{value.name}_axis{axis}")
        value.shape = ir.Shape([name if index == axis else size for index, size in enumerate(value.shape)])


def _clashes(model: ir.Model, suffix: str, after: str | None) -> list[tuple[ir.Value, ir.Value]]:
    values = ir.convenience.create_value_mapping(model.graph)
    stems = [value for value in values.values() if f"{value.name}{suffix}" in values]
    if after is not None:
        stems = [value for value in stems if (node := value.producer()) is not None and node.op_type == after]
    return [(values[f"{stem.name}{suffix}"], stem) for stem in stems]


@file_construct("name-clash")
def name_clash(model: ir.Model, *, suffix: str, after: str | None = None) -> Places:
    """Two tensor names that differ by a suffix which the target cuts off, or adds to an operator's output."""
    return [(str(long.name), f"clashes with '{stem.name}'") for long, stem in _clashes(model, suffix, after)]


@cures_file("name-clash")
def rename_inner_tensor(editor: Editor, *, suffix: str, after: str | None = None) -> None:
    """Rename the one that is neither an input nor an output."""
    for pair in _clashes(editor.model, suffix, after):
        inner = [value for value in pair if not (value.is_graph_input() or value.is_graph_output())]
        if inner:
            inner[0].name = editor.fresh_name(f"{inner[0].name}_renamed")


@file_construct("opset-range")
def opset_range(model: ir.Model, *, lowest: int, highest: int, write: int) -> Places:
    """A model whose opset the target does not accept."""
    opset = model.opset_imports[""]
    accepted = f"{lowest} to {highest}" if lowest != highest else f"only {lowest}"
    return [] if lowest <= opset <= highest else [("the model", f"opset {opset}, and it takes {accepted}")]


@cures_file("axes-as-input", "opset-range")
def convert_opset(editor: Editor, *, write: int, **_: int) -> None:
    """Convert the model to an opset that the target accepts."""
    editor.model.opset_imports[""] = write  # each node keeps its own opset until it is respelled
