"""GridSample and RoiAlign, which read a tensor at computed coordinates."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from onnxfit.graph import facts
from onnxfit.graph.builder import Builder
from onnxfit.graph.facts import Decline
from onnxfit.graph.schemas import attribute
from onnxfit.graph.spelling import read_call
from onnxfit.rules.common import any_seen, made_by, operand, with_input
from onnxfit.rules.registry import Possible, Replacement, construct, cures, decomposes
from onnxfit.rules.resize import cubic_weights

Tap = tuple[ir.Value, ir.Value | None]
"""Along one axis: the whole-number positions to read, as floats, and the weight of each."""


@construct("grid-sample-cubic", "GridSample")
def grid_sample_cubic(node: ir.Node) -> str | None:
    """A GridSample with cubic interpolation."""
    return "mode=cubic" if read_call(node).get("mode") == "cubic" else None


@construct("roi-align-half-pixel", "RoiAlign")
def roi_align_half_pixel(node: ir.Node) -> str | None:
    """A RoiAlign that shifts its regions by half a pixel, as is the default from opset 16."""
    mode = read_call(node).get("coordinate_transformation_mode")
    return f"coordinate_transformation_mode={mode}" if mode == "half_pixel" else None


@construct("roi-align-negative-maximum", "RoiAlign")
def roi_align_negative_maximum(node: ir.Node) -> str | None:
    """A RoiAlign that takes the maximum of a region in which every value is negative."""
    if attribute(node, "mode") != "max" or made_by(operand(node), "Abs", "Relu", "Sigmoid"):
        return None
    return "a maximum is negative" if any_seen(node.outputs[0], np.less, 0) else Possible("mode=max")


def weighted_samples(
    op: Builder, x: ir.Value, batch: ir.Value, taps: Sequence[Sequence[Tap]], combine: str = "Add"
) -> ir.Value:
    """Combines x[batch, :, positions] * weights over all choices of a tap per axis. Channels come last."""
    _, channels, *sizes = op.sizes(x)
    pixels = op.reshape(op.transpose(x, [0, *range(2, facts.rank(x)), 1]), -1, channels)
    indexed = [[(op.cast(place, ir.DataType.INT64), weight) for place, weight in axis] for axis in taps]
    terms = []
    for choice in itertools.product(*indexed):
        row = batch
        for (index, _), size in zip(choice, sizes, strict=True):
            row = op.Add(op.Mul(row, size), index)
        term = op.Gather(pixels, row)
        if weights := [weight for _, weight in choice if weight is not None]:
            term = op.Mul(term, op.Unsqueeze(functools.reduce(op.Mul, weights), [-1]))
        terms.append(term)
    return functools.reduce(getattr(op, combine), terms)


def channels_first(op: Builder, x: ir.Value) -> ir.Value:
    last = facts.rank(x) - 1
    return op.transpose(x, [0, last, *range(1, last)])


def linear_taps(op: Builder, coordinates: ir.Value) -> list[Tap]:
    below = op.Floor(coordinates)
    fraction = op.Sub(coordinates, below)
    return [(below, op.Sub(1, fraction)), (op.Add(below, 1), fraction)]


def _clamp(op: Builder, places: ir.Value, size: ir.Value) -> ir.Value:
    return op.Min(op.Max(places, 0), op.Sub(size, 1))


def zero_outside(op: Builder, tap: Tap, size: ir.Value) -> Tap:
    places, weight = tap
    inside = op.cast(op.And(op.Greater(places, -1), op.Less(places, size)), facts.dtype(places))
    return _clamp(op, places, size), inside if weight is None else op.Mul(weight, inside)


def _reflect(op: Builder, places: ir.Value, size: ir.Value, align_corners: bool) -> ir.Value:
    low = 0 if align_corners else -0.5
    length = op.Max(op.Sub(size, 1), 1) if align_corners else size
    period, distance = op.Mul(length, 2), op.Abs(op.Sub(places, low))
    within = op.Sub(distance, op.Mul(op.Floor(op.Div(distance, period)), period))
    return op.Add(op.Sub(length, op.Abs(op.Sub(within, length))), low)


@decomposes("GridSample", "com.microsoft.GridSample")
def gather_grid(node: ir.Node, op: Builder) -> Replacement:
    """Gather the pixels around each point of the grid, and weight them."""
    call = read_call(node)
    x, grid = call.data, op.cast(operand(call, 1), facts.dtype(call.data))
    mode, padding, align_corners = (call.get(name) for name in ("mode", "padding_mode", "align_corners"))
    taps = []
    for axis in range(2, facts.rank(x)):
        size = op.cast(op.size(x, axis), facts.dtype(x))
        unit = op.Add(op.Gather(grid, facts.rank(x) - 1 - axis, axis=-1), 1)  # the grid lists x first
        if align_corners:
            coordinates = op.Mul(op.Mul(unit, 0.5), op.Sub(size, 1))
        else:
            coordinates = op.Mul(op.Sub(op.Mul(unit, size), 1), 0.5)
        around = _taps_around(op, coordinates, mode)
        if padding == "zeros":
            taps.append([zero_outside(op, tap, size) for tap in around])
            continue
        if padding == "reflection":
            around = [(_reflect(op, places, size, align_corners), weight) for places, weight in around]
        taps.append([(_clamp(op, places, size), weight) for places, weight in around])
    batch = op.along(op.positions(op.size(x, 0)), 0, facts.rank(x) - 1)
    return channels_first(op, weighted_samples(op, x, batch, taps))


def _taps_around(op: Builder, coordinates: ir.Value, mode: str) -> list[Tap]:
    if mode == "nearest":
        return [(op.Round(coordinates), None)]
    if mode == "linear":
        return linear_taps(op, coordinates)
    places = [op.Add(op.Floor(coordinates), offset) for offset in (-1, 0, 1, 2)]
    return [(place, cubic_weights(op, op.Abs(op.Sub(place, coordinates)), -0.75)) for place in places]


@cures("roi-align-half-pixel", "opset-mismatch", on=["RoiAlign"])
def shift_regions(node: ir.Node, op: Builder) -> Replacement:
    """Shift the regions by half a pixel beforehand."""
    call = read_call(node)
    scale, regions = call.get("spatial_scale"), facts.constant(operand(node, 1))
    if call.get("coordinate_transformation_mode") != "half_pixel":
        raise Decline
    # Without the shift a region is widened to one pixel, so the two agree only on larger ones.
    if regions is None or ((regions[:, 2:] - regions[:, :2]) * scale < 1).any():
        raise Decline
    call.inputs = with_input(node, 1, op.Sub(operand(node, 1), 0.5 / scale))
    call.attributes["coordinate_transformation_mode"] = "output_half_pixel"
    return op.emit(call)


@decomposes("RoiAlign")
def gather_regions(node: ir.Node, op: Builder) -> Replacement:
    """Gather the sampling points of each region, and pool them."""
    call = read_call(node)
    x, ratio = call.data, call.get("sampling_ratio")
    if ratio <= 0:
        raise Decline("only a fixed sampling_ratio can be rebuilt exactly")
    corners = op.Mul(operand(node, 1), call.get("spatial_scale"))
    shifted = call.get("coordinate_transformation_mode") == "half_pixel"
    taps = []
    for axis, bins in ((2, call.get("output_height")), (3, call.get("output_width"))):
        start, end = (op.Gather(corners, [column], axis=1) for column in (3 - axis, 5 - axis))
        length = op.Sub(end, start) if shifted else op.Max(op.Sub(end, start), 1)
        steps = (np.arange(bins * ratio) + 0.5) / (bins * ratio)
        points = op.Unsqueeze(op.Add(op.Sub(start, 0.5 * shifted), op.Mul(length, steps)), [4 - axis])
        size = op.cast(op.size(x, axis), facts.dtype(x))
        inside = op.cast(op.Not(op.Or(op.Less(points, -1), op.Greater(points, size))), facts.dtype(x))
        around = linear_taps(op, _clamp(op, points, size))
        taps.append([(_clamp(op, places, size), op.Mul(weight, inside)) for places, weight in around])
    combine, pool = ("Add", op.AveragePool) if call.get("mode") == "avg" else ("Max", op.MaxPool)
    samples = channels_first(op, weighted_samples(op, x, op.along(operand(node, 2), 0, 3), taps, combine))
    return pool(samples, kernel_shape=[ratio, ratio], strides=[ratio, ratio]) if ratio > 1 else samples


@construct("roi-align-maximum", "RoiAlign")
def roi_align_maximum(node: ir.Node) -> str | None:
    """A RoiAlign that takes the maximum of each bin."""
    return "mode=max" if attribute(node, "mode") == "max" else None
