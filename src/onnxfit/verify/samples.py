"""The user's samples: arrays and images, checked against the model's inputs."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from onnxfit.graph.facts import describe_shape, fact
from onnxfit.graph.read import original
from onnxfit.graph.runtime import Tensors
from onnxfit.options import PathLike
from onnxfit.results import Error

_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_SUFFIXES = (".npy", ".npz", *_IMAGES)
Given = PathLike | Mapping[str, Any]


@dataclass(frozen=True)
class Sample:
    name: str
    feeds: Tensors


def load_samples(given: Given | Sequence[Given] | None, model: ir.Model) -> list[Sample]:
    items = [] if given is None else [given] if isinstance(given, str | os.PathLike | Mapping) else given
    samples = []
    for item in (found for each in items for found in _expand(each)):
        name = "the sample" if isinstance(item, Mapping) else str(item)
        try:
            samples.append(
                Sample(name, _fit(item if isinstance(item, Mapping) else _read(item, model), model))
            )
        except Error as error:
            raise Error(f"{name}: {error}") from None
    return samples


def unbatched(samples: list[Sample], model: ir.Model) -> list[Sample]:
    """The samples for a model whose free batch has since been fixed at 1: a batch becomes its entries."""
    result = []
    for sample in samples:
        batched = {
            (str(value.name), axis): given
            for value in model.graph.inputs
            for axis, given in enumerate(sample.feeds[str(value.name)].shape)
            if given > 1 and (fact(value).shape or ())[axis:][:1] == (1,)
        }
        for entry in range(min(batched.values(), default=0)):
            entries = {name: np.take(sample.feeds[name], [entry], axis) for name, axis in batched}
            result.append(Sample(f"{sample.name}, entry {entry}", sample.feeds | entries))
        result += [] if batched else [sample]
    return result


def _expand(item: Given) -> Iterator[Path | Mapping[str, Any]]:
    if isinstance(item, Mapping):
        yield item
    elif (path := Path(item)).is_dir():
        files = [
            file
            for file in sorted(path.iterdir())
            if file.suffix.lower() in _SUFFIXES and file.name[0] != "."
        ]
        if not files:
            raise Error(f"{path}: this folder holds no .npz, .npy or image file")
        yield from files
    else:
        yield path


def _read(path: Path, model: ir.Model) -> Mapping[str, np.ndarray]:
    if not path.is_file():
        raise Error("no such sample; check the path")
    if path.suffix.lower() not in _SUFFIXES:
        raise Error("a sample is an .npz, an .npy or an image")
    try:
        if path.suffix.lower() in _IMAGES:
            return {str(_only_input(model).name): _read_image(path, _only_input(model))}
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {str(_only_input(model).name): loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it holds no plain NumPy arrays" if "pickle" in str(error) else error
        raise Error(f"cannot read it: {cause}") from None


def _only_input(model: ir.Model) -> ir.Value:
    if len(model.graph.inputs) != 1:
        raise Error(f"the model has the inputs {_names(model)}; give them by name in an .npz")
    return model.graph.inputs[0]


def _names(model: ir.Model) -> str:
    return ", ".join(f"'{value.name}'" for value in model.graph.inputs) or "(none)"


def _read_image(path: Path, value: ir.Value) -> np.ndarray:
    """RGB or grey in 0..1 (0..255 for an integer input), resized to what the input takes."""
    from PIL import Image, ImageOps

    shape, dtype = fact(value).shape or (), fact(value).dtype
    channel_axis = next(
        (axis for axis in (-3, -1) if len(shape) in (3, 4) and shape[axis] in (1, 3, 4)), None
    )
    if channel_axis is None or dtype is None:
        raise Error(f"the input '{value.name}' is {describe_shape(shape)}, which is no image")
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I;16"):  # converting would clip it instead of scaling
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert({1: "L", 3: "RGB", 4: "RGBA"}[int(shape[channel_axis])])
    height, width = shape[-2:] if channel_axis == -3 else shape[-3:-1]
    size = (
        width if isinstance(width, int) else image.width,
        height if isinstance(height, int) else image.height,
    )
    pixels = np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BILINEAR)))
    pixels = np.moveaxis(pixels if dtype.is_integer() else pixels / 255, -1, channel_axis)
    return pixels if len(shape) == 3 else np.stack([pixels] * (shape[0] if isinstance(shape[0], int) else 1))


def _fit(arrays: Mapping[str, Any], model: ir.Model) -> Tensors:
    inputs = {str(value.name): value for value in model.graph.inputs}
    if len(arrays) == len(inputs) == 1 and not set(arrays) & set(
        original(model).former_inputs
    ):  # np.savez(file, x) calls it arr_0
        arrays = dict(zip(inputs, arrays.values(), strict=True))
    if not set(inputs) <= set(arrays) <= {*inputs, *original(model).former_inputs}:
        held = ", ".join(map(repr, arrays)) or "nothing"
        raise Error(f"it holds {held}, and the model's inputs are {_names(model)}")
    return {name: _fit_array(arrays[name], value) for name, value in inputs.items()}


def _fit_array(given: Any, value: ir.Value) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise Error(f"'{value.name}' is no array, as its rows differ in length") from None
    shape, dtype = fact(value).shape, fact(value).dtype
    if shape is not None and (
        len(shape) != array.ndim
        or any(isinstance(a, int) and a != b for a, b in zip(shape, array.shape, strict=True))
    ):
        given, wanted = describe_shape(array.shape), describe_shape(shape)
        raise Error(f"'{value.name}' is {given} here, and the model takes {wanted}")
    if dtype is None or dtype == ir.DataType.STRING:
        return array
    with np.errstate(all="ignore"):
        if array.dtype.kind in "biuf" and (
            dtype.is_floating_point() or (array.astype(dtype.numpy()) == array).all()
        ):
            return array.astype(dtype.numpy(), order="C")
    raise Error(f"'{value.name}' holds {array.dtype} values that the model's {dtype.name.lower()} cannot")
