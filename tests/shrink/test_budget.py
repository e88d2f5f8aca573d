import re

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime import quantization

import onnxfit
from onnxfit.analysis.arena import plan
from onnxfit.analysis.layers import program_of
from onnxfit.graph.read import read_model
from onnxfit.graph.write import to_proto
from onnxfit.shrink import channels, padding, patches
from onnxfit.shrink.parts import Survey
from onnxfit.shrink.search import Choice
from onnxfit.shrink.splice import splice
from onnxfit.targets import Target
from tests.cases import assert_same_outputs, fed, graph, run, weights

COPIES = ("padding", "reshape")
NORM = {"gain": weights(24), "shift": weights(24, seed=1), "variance": abs(weights(24, seed=2)) + 1}


def bottleneck(middle="c = Conv<group=24, pads=[1,1,1,1]>(b, deep) d = Relu(c)", opset=15, **more):
    return graph(
        f"a = Conv(x, wide, bias) b = Relu(a) {middle} e = Conv(d, narrow, last) y = Relu(e)",
        x=fed(1, 2, 32, 32),
        wide=weights(24, 2, 1, 1),
        bias=weights(24),
        deep=weights(24, 1, 3, 3),
        narrow=weights(2, 24, 1, 1),
        last=weights(2),
        opset=opset,
        **more,
    )


def stem(middle="", opset=15, **more):
    """Wide, with convolutions that mix channels in between, so that only patches help."""
    return graph(
        f"a = Conv<pads=[1,1,1,1]>(x, wide) b = Conv<pads=[1,1,1,1]>(a, mix) {middle or 'c = Relu(b)'}"
        " y = MaxPool<kernel_shape=[4,4], strides=[4,4]>(c)",
        x=fed(1, 1, 48, 40),
        wide=weights(24, 1, 3, 3),
        mix=weights(24, 24, 3, 3) / 15,
        opset=opset,
        **more,
    )


def quantized(case, folder):
    class Reader(quantization.CalibrationDataReader):
        feeds = iter(case.feeds)

        def get_next(self):
            return next(self.feeds, None)

    source, unsigned = case.save(folder / "float.onnx"), quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, folder / "int8.onnx", Reader(), per_channel=True, activation_type=unsigned
    )
    return onnx.load(folder / "int8.onnx")


def options_for(proto, technique):
    model = read_model(proto)
    survey = Survey(program_of(model.graph, COPIES), COPIES)
    return model, survey, list(technique(survey))


def assert_option_holds(proto, feeds, technique, number, compare=assert_same_outputs):
    """The option computes the same, and the nodes that are built need just what was planned for its parts."""
    model, survey, options = options_for(proto, technique)
    choice = Choice(survey.program, (options[number % len(options)],), 0)
    planned = plan(choice.program)
    splice(model, Target(name="any"), choice)
    result = to_proto(model)
    onnx.checker.check_model(result, full_check=True)
    compare(proto, result, feeds)
    built = plan(program_of(read_model(result).graph, COPIES))
    assert (built.live, built.arena) == (planned.live, planned.arena)
    assert built.bookkeeping <= planned.bookkeeping
    more_macs = sum(layer.macs for layer in built.program.layers) - sum(layer.macs for layer in survey.layers)
    assert max(more_macs, 0) == pytest.approx(choice.options[0].more_macs, abs=1)


@st.composite
def windows(draw):
    op_type = draw(st.sampled_from(["Conv", "MaxPool", "AveragePool"]))
    kernel = [draw(st.integers(1, 4)) for _ in range(2)]
    settings = [f"kernel_shape={kernel}", f"strides={[draw(st.integers(1, size)) for size in kernel]}"]
    if draw(st.booleans()):
        settings.append(f'auto_pad="{draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))}"')
    else:
        settings.append(f"pads={[draw(st.integers(0, size - 1)) for size in kernel * 2]}")
        if op_type != "AveragePool":
            settings.append(f"dilations={[draw(st.integers(1, 2)) for _ in kernel]}")
    if op_type == "AveragePool":
        settings.append(f"count_include_pad={draw(st.integers(0, 1))}")
    return f"c = {op_type}<{', '.join(settings)}>(b{', k' * (op_type == 'Conv')})", kernel


@given(windows(), st.integers(0, 999))
def test_patches_of_any_window(window, number):
    case = stem(window[0], k=weights(24, 24, *window[1]) / 10)
    assert_option_holds(case.model, case.feeds[0], patches.options, number)


@pytest.mark.parametrize("number", [0, 17, 41, -1])
@pytest.mark.parametrize(
    ("middle", "constants"),
    [
        ("c = Add(a, b)", {}),
        ("s = Sigmoid(b) c = Mul(b, s)", {}),
        ("c = Concat<axis=1>(a, b, a)", {}),
        ("c = Mul(b, x)", {}),
        ("c = Mul(b, gate)", {"gate": fed(1, 24, 1, 1)}),
        ("c = Add(b, row)", {"row": fed(1, 1, 1, 40)}),
        (
            "t = PRelu(b, slope) c = BatchNormalization(t, gain, shift, shift, variance)",
            {"slope": weights(24, 1, 1)} | NORM,
        ),
    ],
)
def test_patches_through_branches_and_broadcasts(middle, constants, number):
    case = stem(middle, **constants)
    assert_option_holds(case.model, case.feeds[0], patches.options, number)


@pytest.mark.parametrize("opset", [7, 9, 11, 21])
def test_patches_in_every_spelling(opset):
    case = stem(opset=opset)
    assert_option_holds(case.model, case.feeds[0], patches.options, -1)


def test_patches_of_a_signal():
    case = graph(
        "a = Conv<pads=[2,2]>(x, w) y = MaxPool<kernel_shape=[9], strides=[8]>(a)",
        x=fed(1, 1, 500),
        w=weights(16, 1, 5),
    )
    assert_option_holds(case.model, case.feeds[0], patches.options, -1)


@pytest.mark.parametrize(
    ("middle", "constants"),
    [
        ("c = Softmax<axis=2>(b)", {}),
        ("c = InstanceNormalization(b, gain, shift)", NORM),
        ("c = Add(b, positions)", {"positions": weights(48, 40)}),
        ("c = Concat<axis=2>(b, b)", {}),
        ("c = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(b)", {}),
        ("c = Conv<pads=[2,2,2,2]>(b, k)", {"k": weights(24, 24, 1, 1)}),
    ],
)
def test_no_patch_crosses_a_layer_that_looks_further(middle, constants):
    _, _, options = options_for(stem(middle, **constants).model, patches.options)
    assert not [option for option in options if option.start <= 2 < option.stop]


@pytest.mark.parametrize("technique", [patches.options, channels.group_options])
def test_a_tensor_that_is_an_output_stays_whole(technique):
    case = bottleneck(outputs="y d")
    assert not [option for option in options_for(case.model, technique)[2] if option.start < 2 < option.stop]


@pytest.mark.parametrize("number", [0, 11, 29, -1])
@pytest.mark.parametrize("middle", ["", "t = Add(a, b) c = Relu(t)"])
def test_quantized_patches_add_no_error(middle, number, tmp_path):
    def equal_in_integer_kernels(original, result, feeds):
        """ONNX Runtime's optimizer picks them. Without it, the order of a float sum can tip a rounding."""
        sessions = (onnxruntime.InferenceSession(model.SerializeToString()) for model in (original, result))
        np.testing.assert_array_equal(*(session.run(None, feeds) for session in sessions))

    case = stem(middle)
    assert_option_holds(
        quantized(case, tmp_path), case.feeds[0], patches.options, number, equal_in_integer_kernels
    )


def test_quantized_sums_are_not_split(tmp_path):
    assert not options_for(quantized(bottleneck(), tmp_path), channels.group_options)[2]


@pytest.mark.parametrize("number", [0, 1, -1])
@pytest.mark.parametrize(
    ("middle", "constants"),
    [
        ("d = Conv<group=24, pads=[1,1,1,1], strides=[2,2]>(b, deep, bias)", {}),
        ("c = Conv<group=24>(b, deep) d = BatchNormalization(c, gain, shift, shift, variance)", NORM),
        ("s = Sigmoid(b) d = Mul(b, s)", {}),
        ("c = PRelu(b, slope) d = Add(c, rows)", {"slope": weights(24, 1, 1), "rows": weights(32, 1)}),
        ("d = MaxPool<kernel_shape=[2,2]>(b)", {}),
    ],
)
def test_channel_groups(middle, constants, number):
    case = bottleneck(middle, **constants)
    assert_option_holds(case.model, case.feeds[0], channels.group_options, number)


@pytest.mark.parametrize(
    "middle", ["d = Softmax<axis=1>(b)", "d = Conv<group=2>(b, pairs)", "d = LRN<size=3>(b)"]
)
def test_channels_that_mix_are_not_split(middle):
    assert not options_for(bottleneck(middle, pairs=weights(24, 12, 1, 1)).model, channels.group_options)[2]


def joined():
    return graph(
        "t = Concat<axis=1>(a, b, a) u = Conv<pads=[1,1,1,1]>(t, w, bias) y = Relu(u)",
        a=fed(1, 8, 16, 16),
        b=fed(1, 16, 16, 16),
        w=weights(2, 32, 3, 3),
        bias=weights(2),
    )


def strided():
    return graph("y = Conv<pads=[0,0,1,1], strides=[2,2]>(x, w)", x=fed(1, 8, 32, 32), w=weights(1, 8, 3, 3))


def branches():
    return graph(
        "a = Tile(x, n) b = Tile(z, n) c = ReduceMax(a) d = ReduceMin(b) y = Add(c, d)",
        x=fed(1, 9),
        z=fed(1, 9),
        n=[1, 999],
    )


def test_concat_and_padding_options():
    for case, technique in ((joined(), channels.concat_options), (strided(), padding.options)):
        assert_option_holds(case.model, case.feeds[0], technique, 0)


def test_naming_the_padding_keeps_every_name(tmp_path):
    case = strided()
    original = quantized(case, tmp_path)
    assert_option_holds(original, case.feeds[0], padding.options, 0)
    result = onnxfit.fix(original, "mcu", ram="14k", output=tmp_path / "out.onnx")
    assert [change.rewrite for change in result.changes] == ["name-the-padding"]
    before, after = (
        {node.name for node in onnxfit.inspect(each).nodes} for each in (original, result.output)
    )
    assert before == after


@pytest.mark.parametrize(
    ("make", "rewrite", "needs_order"),
    [
        (branches, "reorder-nodes", True),
        (strided, "name-the-padding", False),
        (joined, "sum-in-place-of-concat", False),
        (bottleneck, "split-by-channel", True),
        (stem, "run-in-patches", True),
    ],
)
def test_fix_takes_the_cheapest_way(make, rewrite, needs_order, tmp_path):
    case = make()
    ram = int(onnxfit.inspect(case.model, "mcu").memory.ram * 0.7)
    (finding,) = onnxfit.check(case.model, "mcu", ram=ram).findings
    assert (finding.construct, finding.blocks, finding.fixable) == ("ram-budget", True, True)
    result = onnxfit.fix(case.model, "mcu", ram=ram, output=tmp_path / "out.onnx")
    assert result.verified
    (change,) = result.changes
    assert (change.rewrite, "keeps the order" in change.description) == (rewrite, needs_order)
    assert result.memory == onnxfit.inspect(result.output, "mcu", ram=ram).memory
    assert result.memory.ram <= ram < result.memory_before.ram
    assert onnxfit.check(result.output, "mcu", ram=ram).ok


def test_a_model_that_fits_is_left_alone(tmp_path):
    result = onnxfit.fix(stem().model, "mcu", ram="1MB", output=tmp_path / "out.onnx")
    assert (result.changes, result.memory) == ((), result.memory_before)


def test_the_lowest_figure_is_told_and_can_be_had(tmp_path):
    case, output = stem(), tmp_path / "out.onnx"
    result = onnxfit.fix(case.model, "mcu", ram="1k", output=output)
    (finding,) = result.findings
    assert not (result.ok or output.exists() or finding.fixable)
    assert onnxfit.check(case.model, "mcu", ram="1k").findings == result.findings
    lowest = re.search(r"lowest reached is (\S+ KiB).*held there by '", finding.remedy)[1]
    assert onnxfit.fix(case.model, "mcu", ram=lowest, output=output).verified


def test_nothing_is_emitted_that_the_engine_lacks(tmp_path):
    (listed := tmp_path / "operators.txt").write_text("conv, relu, maxpool, add, concat")
    options = {"ram": "150k", "operators": listed, "output": tmp_path / "out.onnx"}
    (finding,) = onnxfit.fix(stem().model, "mcu", **options).findings
    assert "run-in-patches would meet unsupported-operator (Slice)" in finding.remedy
    listed.write_text("conv relu slice concat")
    result = onnxfit.fix(bottleneck().model, "mcu", **options)
    assert result.verified
    assert [change.rewrite for change in result.changes] == ["run-in-patches"]


def test_a_free_batch_is_pinned_before_the_budget_is_judged():
    case = graph("y = Relu(x)", x=fed("batch", 4096))
    assert [each.construct for each in onnxfit.check(case.model, "mcu", ram="1MB").findings] == ["free-batch"]
    tight = onnxfit.check(case.model, "mcu", ram="16k").findings
    assert {each.construct: each.fixable for each in tight} == {"ram-budget": False, "free-batch": True}


def test_flash_that_patches_add_counts(tmp_path):
    case = stem()
    flash = onnxfit.inspect(case.model, "mcu").memory.flash
    (finding,) = onnxfit.fix(
        case.model, "mcu", ram="150k", flash=flash, output=tmp_path / "out.onnx"
    ).findings
    assert (finding.construct, finding.nodes[0]) == ("flash-budget", "mix")
    assert not all(
        each.fixable for each in onnxfit.check(case.model, "mcu", ram="150k", flash=flash).findings
    )


def test_the_command_prints_the_price(cli, tmp_path):
    case = stem()
    case.save(tmp_path / "model.onnx")
    shown = cli("fix", "model.onnx", "-t", "stm32f407").stdout
    assert re.search(r"RAM .* times less +128 KiB", shown)
    assert re.search(r"flash .* \+\d.*\nMACs .* \+\d", shown)
    (expected,), (found,) = (
        run(tmp_path / name, case.feeds[0]) for name in ("model.onnx", "model.stm32f407.onnx")
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)
