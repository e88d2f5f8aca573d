"""Resize on a runtime that ignores its settings: linear is always half_pixel, and nearest rounds down."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline, describe_shape
from onnxfit.graph.infer import sizes_in
from onnxfit.graph.schemas import NEWEST_OPSET
from onnxfit.graph.spelling import Call, read_call
from onnxfit.rules.common import operand
from onnxfit.rules.registry import Replacement, construct, cures
from onnxfit.rules.resize import RESIZES, nearest_sources

_COORDINATES = "coordinate_transformation_mode"


@construct("resize-not-of-image", *RESIZES)
def resize_not_of_image(node: ir.Node) -> str | None:
    """A Resize of anything but the height and width of an image, by sizes or by whole scales."""
    call = read_call(node)
    before, after = facts.shape(call.data), facts.shape(node.outputs[0])
    if call.get("axes") and call.get("axes") != list(range(len(before))):
        return f"axes={call.get('axes')}"
    if call.input(3) is not None:
        is_plain = len(before) == 4 and before[:2] == after[:2]
        return None if is_plain else f"from {describe_shape(before)} to {describe_shape(after)}"
    scales = facts.array(operand(call, 2))
    if call.get("mode") == "linear" and scales.tolist() == [1, 1, 0.5, 0.5] and len(node.inputs) < 4:
        return None  # the mean of each 2x2 block, which is what pooling gives too
    is_volume = len(before) == 5 and call.get("mode") == "nearest"
    is_plain = (len(before) == 4 or is_volume) and (scales[:2] == 1).all() and not (scales % 1).any()
    # An empty fourth input is enough for an importer that goes by their number.
    return None if is_plain and len(node.inputs) < 4 else f"scales={[float(f'{s:g}') for s in scales]}"


@cures("resize-not-of-image")
def resize_by_sizes(node: ir.Node, op: Builder) -> Replacement:
    """Give it the sizes that its scales stand for."""
    call = read_call(node)
    before, after = facts.fixed_shape(call.data), facts.fixed_shape(node.outputs[0])
    scales = facts.array(operand(call, 2))
    if (
        call.get("axes")
        or before[:2] != after[:2]
        or (scales != np.divide(after, before, dtype=np.float32)).any()
    ):
        raise Decline  # a scale that does not give a whole size also shifts the samples
    call.inputs[2:] = [None, op.vector(*after)]
    return op.emit(call)


@cures("run-time-operand", on=["Resize"])
def resize_by_scales(node: ir.Node, op: Builder) -> Replacement:
    """Give it the constant scales that its sizes stand for."""
    call = read_call(node)
    wanted = sizes_in(call.input(3))
    if wanted is None or call.get("axes") or call.get("keep_aspect_ratio_policy") != "stretch":
        raise Decline
    scales = []
    for before, after in zip(facts.shape(call.data), wanted, strict=True):
        if isinstance(before, int) and isinstance(after, int):
            scales.append(np.float32(after) / np.float32(before))
            if int(scales[-1] * np.float32(before)) != after:
                raise Decline
        elif before == after:
            scales.append(np.float32(1))
        else:
            raise Decline("its sizes are known only at run time (--shape or --dim may fix them)")
    call.inputs[2:] = [op.constant(np.array(scales))]
    return op.emit(call)


@construct("resize-fixed-sampling", *RESIZES)
def resize_fixed_sampling(node: ir.Node) -> str | None:
    """A linear Resize that is not half_pixel, or a nearest one that does not round i / scale down."""
    call = read_call(node)
    mode, coordinates = call.get("mode"), call.get(_COORDINATES)
    if mode == "nearest" and coordinates != "tf_crop_and_resize":
        return None if _rounds_down(call) else f"nearest, with {coordinates} and {call.get('nearest_mode')}"
    if coordinates != "tf_crop_and_resize" and set(facts.shape(call.data)[2:]) == {1}:
        return None
    is_one_pixel = 1 in facts.shape(node.outputs[0])[2:]
    is_centred = coordinates == "half_pixel" or (coordinates == "pytorch_half_pixel" and not is_one_pixel)
    return None if mode == "linear" and is_centred else f"{mode}, with {coordinates}"


def _rounds_down(call: Call) -> bool:
    op = Builder(NEWEST_OPSET)
    try:
        for scale, sources in nearest_sources(op, call):
            places = np.arange(len(sources), dtype=np.float32)
            # Kernels divide by the scale, or multiply by its reciprocal, which can fall short of a tie.
            quotients = [places / scale] if scale.is_integer() else [places / scale, places * (1 / scale)]
            if any((np.floor(quotient) != sources).any() for quotient in quotients):
                return False
    finally:
        op.discard()
    return True
