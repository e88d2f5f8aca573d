"""Damaged models, target files and options give a result or an `onnxfit.Error`, and never a wrong ok.

Every run makes the same damage. FUZZ=20 makes twenty times as much.
"""

import contextlib
import os
import random
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onnxfit
from onnxfit.graph import limits
from onnxfit.options import FixOptions, flags
from tests.conformance.probes import load_probes
from tests.detectors import yolov8

SEEDS = range(4 * int(os.environ.get("FUZZ", "1")))
ROUNDS = 40
PROBES = load_probes()
TARGETS = ["sentis", "sentis@1.3", "sentis-strict", "barracuda", "opset@11", "rk3588", "stm32f407"]
ODD_NUMBERS = [0, -1, 1, 2, 3, -7, 100, 2**31, 2**63 - 1, -(2**63)]
OPERATORS = sorted({each.name for each in onnx.defs.get_all_schemas() if not each.domain})


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_RUN", 20)
    monkeypatch.setattr(limits, "LARGEST_TENSOR", 2**24)
    monkeypatch.setattr(limits, "LARGEST_GENERATED", 2**22)


def with_bytes_damaged(model, chance):
    content = bytearray(model.SerializeToString())
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(content))
        content[at : at + chance.choice([0, 1, 1, 1, 4])] = chance.randbytes(chance.choice([0, 1, 1, 1, 4]))
    return bytes(content)


def with_parts_damaged(model, chance):
    body = model.graph
    node, names = (
        chance.choice(body.node or [onnx.NodeProto(output=["y"])]),
        [name for each in body.node for name in (*each.input, *each.output)],
    )
    attribute = chance.choice(node.attribute or [onnx.AttributeProto()])
    tensor = chance.choice(body.initializer or [onnx.TensorProto()])
    declared = chance.choice([*body.input, *body.output]).type.tensor_type
    number = chance.choice(ODD_NUMBERS)

    def overwrite(items, item):
        if items:
            items[chance.randrange(len(items))] = item

    def fill(array):
        filled = onnx.numpy_helper.from_array(np.full(array.shape, number).astype(array.dtype), tensor.name)
        tensor.CopyFrom(filled)

    damage = [
        lambda: setattr(node, "op_type", chance.choice(OPERATORS)),
        lambda: overwrite(node.input, chance.choice(["", *names])),
        lambda: node.input and node.input.pop(),
        lambda: node.input.append(chance.choice(["x", *names])),
        lambda: node.output.append(chance.choice(["", "more"])),
        lambda: node.output.pop(),
        lambda: node.attribute and node.attribute.pop(),
        lambda: setattr(attribute, "i", number),
        lambda: setattr(attribute, "s", b"\xffodd"),
        lambda: setattr(attribute, "type", chance.randint(0, 10)),
        lambda: overwrite(attribute.ints, number),
        lambda: attribute.ints and attribute.ints.pop(),
        lambda: tensor.data_type and fill(onnx.numpy_helper.to_array(tensor)),
        lambda: setattr(tensor, "data_type", chance.randint(0, 26)),
        lambda: overwrite(tensor.dims, number),
        lambda: setattr(declared, "elem_type", chance.randint(0, 26)),
        lambda: declared.shape.dim and setattr(chance.choice(declared.shape.dim), "dim_value", number),
        lambda: declared.shape.dim and declared.shape.dim.pop(),
        lambda: declared.ClearField("shape"),
        lambda: setattr(model.opset_import[0], "version", chance.choice([*ODD_NUMBERS, 7, 9, 13, 19])),
    ]
    chance.choice(damage)()
    return model.SerializeToString()


def is_valid(path):
    """By ONNX's checker, or failing that by ONNX Runtime."""
    with contextlib.suppress(Exception):
        onnx.checker.check_model(path, full_check=True)
        return True
    with contextlib.suppress(Exception):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        model = onnx.load(path)
        for node in model.graph.node:
            node.name = ""  # it refuses a repeated name, which no target minds
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return True
    return False


def try_model(damage, seed, folder):
    chance, path = random.Random(seed), folder / "model.onnx"
    model = onnx.ModelProto()
    model.CopyFrom(chance.choice(PROBES).model())
    path.write_bytes(damage(model, chance))
    target = chance.choice(TARGETS)
    with contextlib.suppress(onnxfit.Error):
        assert not onnxfit.check(path, target).ok or is_valid(path), "a wrong ok"
        onnxfit.inspect(path)
        result = onnxfit.fix(path, target, output=folder / "out.onnx")
        assert not result.ok or is_valid(result.output), "a damaged file was written"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("damage", [with_bytes_damaged, with_parts_damaged])
def test_damaged_models(damage, seed, tmp_path):
    for index in range(ROUNDS):
        try_model(damage, seed * ROUNDS + index, tmp_path)


def try_target_file(seed, folder, model):
    chance = random.Random(seed)
    source = chance.choice(sorted(Path(onnxfit.__file__).with_name("targets").rglob("*.toml")))
    lines = source.read_text("utf-8").splitlines()
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(lines))
        odd = chance.choice(
            ['""', "-1", "0", "1e99", "[]", '["x"]', "[[1]]", "true", "{}", '"\\u001b[2J"', str(2**63 - 1)]
        )
        lines[at] = chance.choice(
            ["", re.sub("= .*", lambda _, odd=odd: f"= {odd}", lines[at]), lines[at][:-1]]
        )
    (path := folder / "damaged.toml").write_text("\n".join(lines), "utf-8")
    with contextlib.suppress(onnxfit.Error):
        onnxfit.check(model, path)


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_target_files(seed, repairable, tmp_path):
    for index in range(ROUNDS // 2):
        try_target_file(seed * ROUNDS + index, tmp_path, repairable)


PIECES = [
    "images",
    "output0",
    "batch",
    "=",
    ",",
    "x",
    "1",
    "3",
    "32",
    "0",
    "-",
    "9" * 30,
    ".",
    "e",
    "nan",
    "inf",
]
PIECES += ["[", "]", "/", " ", "k", "KiB", "\0", "\x1b", "猫", "²", ".npy", "@", "sentis", "opset", "true"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)
TAKING_TEXT = sorted(flag.spelling(name) for name, flag in flags(FixOptions).items() if flag.metavar)


@pytest.mark.parametrize("option", ["--target", *TAKING_TEXT])
def test_any_text_in_an_option(option, cli, tmp_path):
    yolov8(batch="batch").save(tmp_path / "model.onnx")

    @settings(max_examples=3 * len(SEEDS))
    @given(TEXT)
    def run(text):
        printed = cli("fix", "model.onnx", "-t", "opset@17", "-o", "out.onnx", f"{option}={text}")
        assert printed.exit_code in (0, 1, 2)
        assert "\x1b" not in printed.output

    run()
