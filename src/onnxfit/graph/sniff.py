"""Says what a file is when it is not an ONNX model, and what to do about it."""

from __future__ import annotations

import re

_PYTORCH = "a PyTorch checkpoint; export the model with torch.onnx.export, then pass the .onnx file"
_SENTIS = "a model already serialized by Sentis; pass the .onnx file that it was imported from"
_WEIGHTS = "a file of weights with no graph; export the model to ONNX from the framework that made it"

# Tried in order, from the first byte of the file.
_SIGNATURES = [
    (
        rb"(\xef\xbb\xbf)?version https://git-lfs",
        "a Git LFS pointer; run `git lfs pull`, or download the model itself",
    ),
    (
        rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|\?xml)",
        "a web page; download the raw file, not the page that shows it",
    ),
    (rb"PK\x03\x04.*(\.pkl|/\.format_version|/byteorder|/archive_format)", _PYTORCH),
    (rb"PK\x03\x04.*\.npy", "a NumPy archive; pass it with --sample, beside the .onnx file"),
    (rb"\x93NUMPY", "a NumPy array; pass it with --sample, beside the .onnx file"),
    (rb"PK\x03\x04|\x1f\x8b|\xfd7zXZ|7z\xbc\xaf|Rar!", "an archive; unpack it, then pass the .onnx file"),
    (rb"\x80[\x02-\x05]", _PYTORCH),
    (rb".{4}TFL3", "a TensorFlow Lite model; convert it with tf2onnx, then pass the .onnx file"),
    (rb".{4}ORTM", "in ONNX Runtime's own format; pass the .onnx file that it was made from"),
    (rb".{8}STU\d", _SENTIS),
    (rb"RKNN", "a built RKNN model; pass the .onnx file that it was made from"),
    (rb"\x89HDF", "a Keras model; convert it with tf2onnx, then pass the .onnx file"),
    (rb'GGUF|.{4}\x00{4}\{"', _WEIGHTS),
]
_SUFFIXES = {
    ".sentis": _SENTIS,
    ".nn": "a model already serialized by Barracuda; pass the .onnx file that it was made from",
    ".pt": _PYTORCH,
    ".pth": _PYTORCH,
    ".pb": "probably a TensorFlow graph; convert it with tf2onnx, then pass the .onnx file",
    ".data": "probably the weights of a model; pass the .onnx file beside it",
}


def diagnose(content: bytes, suffix: str) -> str:
    """Completes the sentence "The file is ..." for content that did not parse as a whole model."""
    if not content:
        return "empty; export or download the model again"
    head = content[:4096]
    for signature, diagnosis in _SIGNATURES:
        if re.match(signature, head, re.DOTALL | re.IGNORECASE):
            return diagnosis
    if suffix.lower() in _SUFFIXES:
        return _SUFFIXES[suffix.lower()]
    if head[:1] == b"\x08":  # the tag of ir_version, which exporters write first
        return f"cut off or damaged ({len(content):,} bytes); download or export it again"
    return "not an ONNX model; pass the .onnx file that your exporter wrote"
