"""Resize and Upsample: where a runtime samples differently, and how to sample exactly."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline, Dim
from onnxfit.graph.infer import sizes_in
from onnxfit.graph.schemas import NEWEST_OPSET, attribute, opset_of
from onnxfit.graph.spelling import BY_SCALE, Call, read_call
from onnxfit.rules.common import operand
from onnxfit.rules.registry import Replacement, construct, cures, decomposes

RESIZES = ("Resize", "Upsample")
FLOAT, INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_COORDINATES = "coordinate_transformation_mode"
_NEAR_A_TIE = 1e-6  # ONNX Runtime takes a coordinate this close to a half for a half
_LONGEST_MULTIPLIED = 512  # each element of the result costs as many products as the axis is long
_A_LARGE_SIZE = 2048  # stands in for a free one: a fault at any position up to here shows


@dataclass(frozen=True)
class Stretch:
    """One axis that a Resize may change. The sizes and the scale are float32 vectors of one element."""

    axis: int
    size: ir.Value
    new_size: ir.Value
    scale: ir.Value
    region: tuple[ir.Value, ir.Value] | None = None


def _listed_axes(call: Call) -> list[int]:
    rank = facts.rank(call.data)
    return [axis % rank for axis in call.get("axes") or range(rank)]


def _size_changes(call: Call) -> list[tuple[int, Dim, Dim]]:
    """For a Resize by `sizes`: each axis that may change, with its size before and after."""
    before, axes = facts.shape(call.data), _listed_axes(call)
    after = sizes_in(operand(call, 3)) or [facts.unknown_dim() for _ in axes]
    return [
        (axis, before[axis], size) for axis, size in zip(axes, after, strict=True) if size != before[axis]
    ]


def _stretches(call: Call, op: Builder) -> list[Stretch]:
    axes = _listed_axes(call)
    old = op.cast(op.Gather(op.Shape(call.data), axes), FLOAT)
    policy = call.get("keep_aspect_ratio_policy")
    if (scales := call.input(2)) is not None:
        known = facts.constant(scales)
        changed = [axis for i, axis in enumerate(axes) if known is None or known[i] != 1]
        # Leaving a free batch out keeps the new sizes constant.
        old = op.cast(
            op.vector(*(op.size(call.data, axis) if axis in changed else 1 for axis in axes)), FLOAT
        )
        new = op.Floor(op.Mul(old, scales))
    elif policy == "stretch":
        changed = [axis for axis, _, _ in _size_changes(call)]
    else:
        ratios = op.Div(op.cast(operand(call, 3), FLOAT), old)
        scales = op.Expand(
            op.ReduceMin(ratios) if policy == "not_larger" else op.ReduceMax(ratios), [len(axes)]
        )
        new, changed = op.Floor(op.Add(op.Mul(old, scales), 0.5)), axes
    stretches = []
    for i, axis in enumerate(axes):
        if axis in changed:
            size = op.cast(op.size(call.data, axis), FLOAT)
            if scales is None:
                # Axis by axis, so that a free batch does not keep the scale of a fixed one from folding.
                new_size = op.cast(op.Gather(operand(call, 3), [i]), FLOAT)
                stretch = Stretch(axis, size, new_size, op.Div(new_size, size))
            else:
                stretch = Stretch(axis, size, op.Gather(new, [i]), op.Gather(scales, [i]))
            if call.get(_COORDINATES) == "tf_crop_and_resize":
                region = op.cast(operand(call, 1), FLOAT)
                stretch = replace(
                    stretch, region=(op.Gather(region, [i]), op.Gather(region, [len(axes) + i]))
                )
            stretches.append(stretch)
    return stretches


def _source_coordinates(op: Builder, mode: str, stretch: Stretch) -> ir.Value:
    """Where each output element lies in the input, in the float32 steps that ONNX Runtime takes."""
    count = op.cast(stretch.new_size, INT64)
    places = op.cast(op.positions(count), FLOAT)
    several = op.Greater(stretch.new_size, 1)
    last, new_last = op.Sub(stretch.size, 1), op.Max(op.Sub(stretch.new_size, 1), 1)
    # Dividing by a vector: an optimizer would multiply by a scalar's reciprocal, and so move the ties.
    scale, new_last = op.Expand(stretch.scale, count), op.Expand(new_last, count)
    if mode == "asymmetric":
        return op.Div(places, scale)
    if mode == "align_corners":
        return op.Div(op.Mul(places, last), new_last)
    if stretch.region is not None:
        start, end = stretch.region
        steps = op.Div(op.Mul(op.Mul(places, op.Sub(end, start)), last), new_last)
        return op.Where(
            several, op.Add(op.Mul(start, last), steps), op.Mul(op.Mul(op.Add(start, end), 0.5), last)
        )
    centres = op.Div(op.Add(places, 0.5), scale)
    if mode == "tf_half_pixel_for_nn":
        return centres
    if mode == "half_pixel_symmetric":
        covered = op.Div(stretch.new_size, op.Mul(stretch.scale, stretch.size))
        centres = op.Add(op.Mul(op.Mul(stretch.size, 0.5), op.Sub(1, covered)), centres)
    coordinates = op.Sub(centres, 0.5)
    return op.Mul(coordinates, op.cast(several, FLOAT)) if mode == "pytorch_half_pixel" else coordinates


def _clamped(op: Builder, places: ir.Value, stretch: Stretch) -> ir.Value:
    return op.cast(op.Min(op.Max(places, 0), op.Sub(stretch.size, 1)), INT64)


def _nearest(op: Builder, coordinates: ir.Value, rounding: str, scale: ir.Value) -> ir.Value:
    if rounding == BY_SCALE:
        return op.Where(op.Less(scale, 1), op.Ceil(coordinates), op.Floor(coordinates))
    if rounding == "ceil":
        return op.Ceil(coordinates)
    below = op.Floor(coordinates)
    if rounding == "floor":
        return below
    fraction = op.Sub(coordinates, below)
    up = op.Greater(fraction, 0.5 + _NEAR_A_TIE if rounding == "round_prefer_floor" else 0.5 - _NEAR_A_TIE)
    return op.Add(below, op.cast(up, FLOAT))


def cubic_weights(op: Builder, distance: ir.Value, a: float) -> ir.Value:
    """Keys's cubic convolution kernel, at distances that are not negative."""
    square = op.Mul(distance, distance)
    near = op.Add(op.Mul(op.Sub(op.Mul(distance, a + 2), a + 3), square), 1)
    outside = op.Sub(op.Min(distance, 2), 2)
    far = op.Mul(op.Mul(op.Mul(outside, outside), op.Sub(distance, 1)), a)
    return op.Where(op.Greater(distance, 1), far, near)


def _interpolate(op: Builder, x: ir.Value, call: Call, stretch: Stretch, coordinates: ir.Value) -> ir.Value:
    cubic = call.get("mode") == "cubic"
    narrowing = min(facts.array(stretch.scale).item(), 1) if call.get("antialias") else 1
    radius = math.ceil((2 if cubic else 1) / narrowing)
    places = op.Add(op.Floor(coordinates), np.arange(1 - radius, radius + 1).reshape(-1, 1))
    distance = op.Mul(op.Abs(op.Sub(places, coordinates)), narrowing)
    weights = (
        cubic_weights(op, distance, call.get("cubic_coeff_a")) if cubic else op.Max(op.Sub(1, distance), 0)
    )
    if call.get("exclude_outside"):
        weights = op.Mul(
            weights, op.cast(op.And(op.Greater(places, -1), op.Less(places, stretch.size)), FLOAT)
        )
    if call.get("exclude_outside") or narrowing < 1:
        weights = op.Div(weights, op.ReduceSum(weights, [0]))
    indices, weights = _clamped(op, places, stretch), op.cast(weights, facts.dtype(x))
    return op.total(
        op.Mul(
            op.Gather(x, op.Gather(indices, tap), axis=stretch.axis),
            op.along(op.Gather(weights, tap), stretch.axis, facts.rank(x)),
        )
        for tap in range(2 * radius)
    )


@cures("resize-axes")
def list_all_axes(node: ir.Node, op: Builder) -> Replacement:
    """Give a scale or a size for every axis, in order."""
    call = read_call(node)
    if call.get("keep_aspect_ratio_policy") != "stretch" or call.get(_COORDINATES) == "tf_crop_and_resize":
        raise Decline
    axes, rank = _listed_axes(call), facts.rank(call.data)
    position = 2 if call.input(2) is not None else 3
    unchanged = np.ones(rank, np.float32) if position == 2 else op.Shape(call.data)
    choice = [rank + axes.index(axis) if axis in axes else axis for axis in range(rank)]
    call.set_input(position, op.Gather(op.Concat(unchanged, operand(call, position), axis=0), choice))
    call.set_input(1, None)
    del call.attributes["axes"]
    return op.emit(call)


@cures("resize-size-rounding")
def round_scales_up(node: ir.Node, op: Builder) -> Replacement:
    """Resize by scales that are rounded up in their last digit, so that no size falls short."""
    call = read_call(node)
    if call.get("mode") == "nearest" or call.get("axes") or call.get("keep_aspect_ratio_policy") != "stretch":
        raise Decline  # the nearest pixel could change with the last digit
    scales = [op.constant(np.ones(1, np.float32))] * facts.rank(call.data)
    for stretch in _stretches(call, op):
        short = op.Less(op.Mul(stretch.size, stretch.scale), stretch.new_size)
        scales[stretch.axis] = op.Where(short, op.Mul(stretch.scale, 1 + 2**-23), stretch.scale)
    call.inputs[2:] = [op.Concat(*scales, axis=0)]
    return op.emit(call)


@cures("cpu-fallback", "resize-not-planar", on=RESIZES)
def multiply_by_sampling_matrices(node: ir.Node, op: Builder) -> Replacement:
    """Resize the rows and the columns with a MatMul each."""
    call = read_call(node)
    x, mode, rank = call.data, call.get(_COORDINATES), facts.rank(call.data)
    if call.get("mode") == "nearest" or mode == "tf_crop_and_resize" or not facts.is_float(x):
        raise Decline
    for stretch in sorted(
        _stretches(call, op), key=lambda stretch: -stretch.axis
    ):  # it needs less transposing
        size = facts.dim(x, stretch.axis)
        if stretch.axis < rank - 2 or size > _LONGEST_MULTIPLIED:
            raise Decline
        coordinates = _source_coordinates(op, mode, stretch)
        rows = _interpolate(op, op.constant(np.eye(size), x), call, replace(stretch, axis=0), coordinates)
        matrix = facts.array(rows)
        x = op.MatMul(x, matrix.T) if stretch.axis == rank - 1 else op.MatMul(op.constant(matrix), x)
    return x


@cures("integer-input", on=RESIZES)
@decomposes(*RESIZES)
def gather_samples(node: ir.Node, op: Builder) -> Replacement:
    """Gather the source elements along each axis, and weight them as the Resize would."""
    call = read_call(node)
    x, outside = call.data, []
    if call.get("mode") != "nearest" and not facts.is_float(x):
        raise Decline
    for stretch in _stretches(call, op):
        coordinates = _source_coordinates(op, call.get(_COORDINATES), stretch)
        if call.get("mode") == "nearest":
            places = _nearest(op, coordinates, call.get("nearest_mode"), stretch.scale)
            x = op.Gather(x, _clamped(op, places, stretch), axis=stretch.axis)
        else:
            x = _interpolate(op, x, call, stretch, coordinates)
        if stretch.region is not None:
            beyond = op.Or(op.Less(coordinates, 0), op.Greater(coordinates, op.Sub(stretch.size, 1)))
            outside.append(op.along(beyond, stretch.axis, facts.rank(x)))
    for beyond in outside:
        if (known := facts.constant(beyond)) is None or known.any():
            x = op.Where(beyond, call.get("extrapolation_value"), x)
    return x


@construct("resize-cubic", *RESIZES)
def resize_cubic(node: ir.Node) -> str | None:
    """A Resize with cubic interpolation."""
    return "mode=cubic" if attribute(node, "mode") == "cubic" else None


@construct("resize-not-planar", *RESIZES)
def resize_not_planar(node: ir.Node) -> str | None:
    """A Resize that is cubic, or of a tensor with neither three axes nor four."""
    rank = facts.rank(operand(node))
    return resize_cubic(node) or (None if rank in (3, 4) else f"rank {rank}")


@construct("resize-coordinate-mode", "Resize")
def resize_coordinate_mode(node: ir.Node, *, allowed: list[str]) -> str | None:
    """A Resize that maps coordinates in a way that the target does not have."""
    mode = read_call(node).get(_COORDINATES)
    return None if mode in allowed else f"{_COORDINATES}={mode}"


@construct("resize-opset-10", "Resize")
def resize_opset_10(node: ir.Node) -> str | None:
    """A Resize of opset 10, whose coordinates are `asymmetric` without saying so."""
    return "opset 10" if opset_of(node) == 10 else None


@construct("resize-antialias", "Resize")
def resize_antialias(node: ir.Node) -> str | None:
    """A Resize that filters before it shrinks."""
    return "antialias=1" if attribute(node, "antialias") else None


@construct("resize-keep-aspect", "Resize")
def resize_keep_aspect(node: ir.Node) -> str | None:
    """A Resize that takes `sizes` as a box to fit."""
    policy = attribute(node, "keep_aspect_ratio_policy", "stretch")
    return None if policy == "stretch" else f"keep_aspect_ratio_policy={policy}"


@construct("resize-axes", "Resize")
def resize_axes(node: ir.Node, *, sizes_work: bool = False) -> str | None:
    """A Resize that lists only some axes, or lists them in another order."""
    call = read_call(node)
    axes = _listed_axes(call)
    if not call.get("axes") or axes == list(range(facts.rank(call.data))) or (sizes_work and call.input(3)):
        return None
    return f"axes={call.get('axes')}"


@construct("resize-size-rounding", "Resize")
def resize_size_rounding(node: ir.Node) -> str | None:
    """A Resize by `sizes` that come out one short when divided and multiplied back in float32."""
    call = read_call(node)
    for axis, before, after in _size_changes(call) if call.input(3) is not None else ():
        if not isinstance(before, int) or not isinstance(after, int):
            return f"axis {axis} is resized to or from a free size"
        if (result := int(np.float32(before) * (np.float32(after) / np.float32(before)))) != after:
            return f"{before} to {after} gives {result}"
    return None


@construct("resize-inferred-shape", *RESIZES)
def resize_inferred_shape(node: ir.Node) -> str | None:
    """A Resize whose scale gives a size ending in .5 or more: rounded when inferred, cut off when run."""
    call = read_call(node)
    scales = facts.constant(call.input(2))
    if scales is None or not node.outputs[0].uses() or (scales == np.floor(scales)).all():
        return None
    for axis, scale in zip(_listed_axes(call), scales, strict=True):
        size = facts.shape(call.data)[axis]
        if isinstance(size, int) and round(exact := float(np.float32(size) * scale)) != int(exact):
            return f"{size} x {scale:g} is {int(exact)}, but is inferred as {round(exact)}"
    return None


@construct("resize-nearest-rounding", *RESIZES)
def resize_nearest_rounding(node: ir.Node) -> str | None:
    """A nearest Resize that picks other pixels when each coordinate is one float32 multiply-add.

    Coordinates that fall on a tie can then land on its other side. Whole-number scales are taken as plain
    repetition, which `align_corners` is not.
    """
    call = read_call(node)
    mode = call.get(_COORDINATES)
    if call.get("mode") != "nearest" or mode not in (
        "asymmetric",
        "align_corners",
        "half_pixel",
        "pytorch_half_pixel",
    ):
        return None
    op = Builder(NEWEST_OPSET)
    try:
        stretches = [_with_fixed_sizes(op, stretch, mode) for stretch in _stretches(call, op)]
        repeats = facts.rank(call.data) == 4 and all(
            stretch.axis >= 2 and facts.array(stretch.scale).item().is_integer() for stretch in stretches
        )
        for stretch in stretches:
            coordinates = _source_coordinates(op, mode, stretch)
            places = _nearest(op, coordinates, call.get("nearest_mode"), stretch.scale)
            exact = facts.array(_clamped(op, places, stretch))
            # The importer rounds opset 10 down, whichever way ONNX Runtime does.
            rounding = call.get("nearest_mode") if opset_of(node) > 10 else "floor"
            if any(
                (picked != exact).any() for picked in _multiply_add_picks(stretch, mode, rounding, repeats)
            ):
                scale = facts.array(stretch.scale).item()
                return f"scale {scale:g} on axis {stretch.axis}, with {mode} and {call.get('nearest_mode')}"
    finally:
        op.discard()
    return None


def nearest_sources(op: Builder, call: Call) -> Iterator[tuple[np.float32, np.ndarray]]:
    """For each axis that a nearest Resize changes: its scale, and the index that each element comes from."""
    mode = call.get(_COORDINATES)
    for stretch in (_with_fixed_sizes(op, stretch, mode) for stretch in _stretches(call, op)):
        places = _nearest(op, _source_coordinates(op, mode, stretch), call.get("nearest_mode"), stretch.scale)
        yield facts.array(stretch.scale)[0], facts.array(_clamped(op, places, stretch))


def _with_fixed_sizes(op: Builder, stretch: Stretch, mode: str) -> Stretch:
    if not facts.is_static(stretch.scale) or (mode == "align_corners" and not facts.is_static(stretch.size)):
        raise Decline(f"the scale of axis {stretch.axis} is known only at run time")
    if facts.is_static(stretch.size):
        return stretch
    size = op.constant(np.array([_A_LARGE_SIZE], np.float32))
    return replace(stretch, size=size, new_size=op.Floor(op.Mul(size, stretch.scale)))


def _multiply_add_picks(stretch: Stretch, mode: str, rounding: str, repeats: bool) -> list[np.ndarray]:
    """The source indices that the multiply-add gives, without and with a fused instruction."""
    size, new_size, scale = (
        facts.array(value)[0] for value in (stretch.size, stretch.new_size, stretch.scale)
    )
    places, half = np.arange(int(new_size), dtype=np.float32), np.float32(0.5)
    if repeats and (rounding == "floor" if mode == "asymmetric" else rounding.startswith("round")):
        return [places // scale]
    step, start = np.float32(1) / scale, half / scale - half if "half_pixel" in mode else np.float32(0)
    if mode in ("align_corners", "pytorch_half_pixel") and new_size <= 1:
        step = start = np.float32(0)
    elif mode == "align_corners":
        step = (size - 1) / (new_size - 1)
    start += {"round_prefer_ceil": half, "round_prefer_floor": -half}.get(rounding, 0)
    pick = np.ceil if rounding in ("ceil", "round_prefer_floor") else np.floor
    fused = (places.astype(np.float64) * step + start).astype(np.float32)
    return [np.clip(pick(coordinates), 0, size - 1) for coordinates in (places * step + start, fused)]
