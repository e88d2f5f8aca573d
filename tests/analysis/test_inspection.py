import json

import numpy as np
import onnx
import pytest

import onnxfit
from tests.cases import fed, graph, node, weights

IMAGE, SIZE = fed(1, 4, 8, 8), 1024
KERNEL = weights(4, 4, 1, 1)
SCALES = {"s": np.float32(0.1), "z": np.int8(0)}


def memory(case, target=None):
    return onnxfit.inspect(case.model, target).memory


def buffers(case, target=None):
    return {each.name: each.size for each in onnxfit.inspect(case.model, target).buffers}


def test_a_model_is_described():
    case = graph(
        "[conv] t = Conv<pads=[1,1,1,1]>(x, w, b) u = Relu(t) v = Relu(u) y = Flatten(v)",
        x=fed("batch", 3, 8, 8),
        w=weights(4, 3, 3, 3),
        b=weights(4),
    )
    case.model.producer_name, case.model.producer_version = "maker", "1.2"
    result = onnxfit.inspect(case.model)
    assert (result.opsets, result.ir_version, result.producer) == ({"ai.onnx": 15}, 10, "maker 1.2")
    assert [(each.name, each.type, each.shape) for each in result.inputs] == [
        ("x", "float", ("batch", 3, 8, 8))
    ]
    assert list(result.operators.items()) == [("Relu", 2), ("Conv", 1), ("Flatten", 1)]
    conv = result.nodes[0]
    assert (conv.name, conv.parameters, conv.macs, conv.live) == ("conv", 112, 4 * 64 * 27, 768 + 1024)
    assert conv.outputs[0].shape == (1, 4, 8, 8)
    assert result.largest_constants[0].name == "w"
    assert (result.memory.peak_node, [each.name for each in result.memory.peak_tensors]) == ("v", ["u", "v"])
    assert result.notes == ("The figures are for a batch of 1.",)
    assert result.ok


@pytest.mark.parametrize(
    ("case", "macs"),
    [
        (node("Conv", fed(1, 4, 6, 6), weights(6, 2, 3, 3), group=2), 6 * 16 * 18),
        (node("ConvTranspose", fed(1, 4, 5), weights(4, 3, 2), strides=[2]), 20 * 6),
        (node("Gemm", fed(7, 2), weights(7, 3), transA=1), 42),
        (node("MatMul", fed(5, 2, 7), weights(7, 3)), 210),
        (node("Einsum", fed(5, 2, 7), fed(7, 3), equation="...ij,jk->...ik"), 210),
        (node("GRU", fed(6, 1, 4), weights(1, 9, 4), weights(1, 9, 3), hidden_size=3), 6 * 63),
        (node("Add", fed(4), fed(4)), 0),
        (node("MatMul", fed(1, "length", 7), weights(7, 3)), None),
    ],
)
def test_macs(case, macs):
    assert onnxfit.inspect(case.model).nodes[0].macs == macs


@pytest.mark.parametrize(
    ("tail", "is_fused"),
    [
        ("y = Relu(t)", True),
        ("y = Clip(t, zero, six)", True),
        ("u = Add(t, bias) y = Relu(u)", True),
        ("y = Clip(t, zero, five)", False),
        ("y = Sigmoid(t)", False),
        ("y = Add(t, row)", False),
        ("u = Relu(t) y = Add(t, u)", False),
    ],
)
def test_what_a_convolution_takes_along(tail, is_fused):
    constants = {"zero": 0.0, "five": 5.0, "six": 6.0, "bias": weights(4, 1, 1), "row": weights(8)}
    assert ("t" not in buffers(graph(f"t = Conv(x, w) {tail}", x=IMAGE, w=KERNEL, **constants))) == is_fused


def test_a_reshape_keeps_its_source_alive_unless_the_runtime_copies():
    case = graph("t = Flatten(x) u = Neg(t) v = Abs(u) y = Add(v, t)", x=IMAGE)
    assert "t" not in buffers(case)
    assert memory(case).peak == 3 * SIZE
    assert "t" in buffers(case, "mcu")


@pytest.mark.parametrize(
    ("padding", "is_copied"),
    [
        ({"pads": [1, 1, 1, 1]}, False),
        ({"auto_pad": "SAME_UPPER", "strides": [2, 2]}, False),
        ({"strides": [2, 2]}, False),
        ({"pads": [1, 1, 1, 1], "strides": [2, 2]}, True),
    ],
)
def test_padding_that_the_runtime_copies(padding, is_copied):
    case = node("Conv", IMAGE, weights(1, 4, 3, 3), **padding)
    assert buffers(case, "mcu").get("x (padded)") == (1600 if is_copied else None)
    assert "x (padded)" not in buffers(case)
    result = onnxfit.inspect(case.model, "mcu")
    assert result.nodes[0].live == result.memory.peak


def test_quantized_layers_count_as_integers():
    case = graph(
        "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) k = DequantizeLinear(w, s, z)"
        " c = Conv(d, k) r = QuantizeLinear(c, s, z) y = DequantizeLinear(r, s, z)",
        x=IMAGE,
        w=weights(4, 4, 1, 1, dtype="int8"),
        **SCALES,
    )
    result = onnxfit.inspect(case.model)
    assert buffers(case) == {"x": SIZE // 4, "r": SIZE // 4}
    assert (result.parameters, result.largest_constants[0].size) == (16, 16)
    assert "as integers" in result.notes[0]


def test_a_float_layer_amid_quantized_ones_needs_floats():
    case = graph("d = DequantizeLinear(x, s, z) y = Sigmoid(d)", x=fed(1, 64, dtype="int8"), **SCALES)
    assert buffers(case) == {"x": 64, "d": 256, "y": 256}


def test_a_float_layer_needs_its_weights_in_float():
    case = graph(
        "k = DequantizeLinear(w, s, z) y = Conv(x, k)", x=IMAGE, w=weights(4, 4, 1, 1, dtype="int8"), **SCALES
    )
    assert onnxfit.inspect(case.model).largest_constants[0].size == 64


def test_a_branch_has_room_for_what_it_computes_and_keeps_what_it_reads():
    body = "g () => (float[1,4,8,8] r) { a = Neg(t) b = Abs(a) r = Add(a, b) }"
    case = graph(
        f"t = Exp(x) y = If<then_branch={body}, else_branch={body}>(c)", x=IMAGE, c=fed(dtype="bool")
    )
    assert memory(case).peak == 5 * SIZE + 16


def test_shared_weights_count_once_unless_the_converter_copies_them():
    case = graph("t = MatMul(x, w) y = MatMul(t, w)", x=fed(1, 32), w=weights(32, 32))
    assert memory(case, "mcu").flash - memory(case).flash == 4096


def test_an_unknown_size_is_never_said_to_fit():
    result = onnxfit.inspect(node("Relu", fed(1, 3, "width")).model, ram="1MB")
    assert not result.ok
    assert result.memory.unsized == ("x", "y")
    assert "--dim width=N" in result.notes[0]
    assert onnxfit.inspect(node("Relu", fed(1, 3, "width")).model, ram="1MB", dim="width=4").ok
    assert not onnxfit.inspect(node("NonZero", IMAGE).model, ram="1MB").ok


def test_a_budget_counts_the_bookkeeping_and_blames_tensors():
    case = node("Conv", IMAGE, KERNEL)
    needed = memory(case, "mcu")
    assert needed.ram == needed.arena + needed.bookkeeping > needed.arena == 2 * SIZE
    assert onnxfit.inspect(case.model, ram=needed.ram, flash=needed.flash).ok
    ram, flash = onnxfit.inspect(case.model, ram=needed.ram - 1, flash=needed.flash - 1).findings
    assert (ram.construct, ram.nodes) == ("ram-budget", ("x", "y"))
    assert (flash.construct, flash.nodes) == ("flash-budget", ("x1",))


@pytest.mark.parametrize("op_type", ["Conv", "Gemm", "MatMul", "MaxPool", "Einsum", "Clip", "NoSuchOperator"])
def test_a_broken_node_is_still_listed(op_type):
    model = graph("t = Relu(x) y = Neg(t)", x=fed(3)).model
    model.graph.node[0].op_type = op_type
    assert [each.operator for each in onnxfit.inspect(model, "mcu").nodes] == [op_type, "Neg"]


def test_a_model_of_no_nodes():
    model = node("Relu", fed(4)).model
    del model.graph.node[:]
    model.graph.output[0].name = "x"
    assert onnxfit.inspect(model).memory.ram > 16
    assert not onnxfit.check(model, "mcu", ram=16).ok


def test_the_command(cli, tmp_path):
    node("Conv", IMAGE, KERNEL).save(tmp_path / "model.onnx")
    shown = cli("inspect", "model.onnx")
    assert shown.exit_code == 0
    assert all(text in shown.stdout for text in ("float[1,4,8,8]", "1,024 MACs", "an arena of 2 KiB"))
    tight = cli("inspect", "model.onnx", "--ram", "1k", "--json")
    assert tight.exit_code == 1
    assert json.loads(tight.stdout)["memory"]["ram_budget"] == 1024
    assert cli("inspect", "absent.onnx").exit_code == 2


def test_names_cannot_take_over_the_terminal(cli, tmp_path):
    model = node("Relu", IMAGE).model
    model.graph.node[0].name = "\x1b[2J{0}[bold]"
    onnx.save(model, tmp_path / "model.onnx")
    shown = cli("inspect", "model.onnx").stdout
    assert "\x1b" not in shown
    assert "\\x1b[2J{0}[bold]" in shown
