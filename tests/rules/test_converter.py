import numpy as np
import onnx
import pytest

from tests.cases import fed, feeding, graph, node, weights
from tests.rules.harness import assert_cures, assert_declines, assert_rewrites, blockers, faulty

IMAGE = fed(1, 4, 7, 6)


def ints(*values):
    return np.array(values, np.int64)


def test_omitted_attribute():
    def norm(**attributes):
        return node("LayerNormalization", fed(2, 4), weights(4), opset=17, **attributes)

    needed = {"LayerNormalization": ["axis", "epsilon"]}
    whole = norm(axis=-1, epsilon=1e-3)
    assert_cures("omitted-attribute", "write-defaults", norm(epsilon=0.5), whole, attributes=needed)


def test_attribute_value():
    required = {"ArgMax": {"keepdims": 0}, "Elu": {"alpha": 1}}
    kept, dropped = node("ArgMax", IMAGE, axis=-2), node("ArgMax", IMAGE, keepdims=0)
    assert_cures("attribute-value", "drop-axis-then-unsqueeze", kept, dropped, required=required)
    assert blockers(node("Elu", IMAGE, alpha=2.0), faulty("attribute-value", required=required))


def test_split_uneven():
    def split(axis):
        return node("Split", IMAGE, axis=axis, num_outputs=3, opset=18, outputs="a b c")

    assert_cures("split-uneven", "list-part-sizes", split(2), split(3))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("pads", [ints(0, 0, -1, 2, 0, 0, 1, -2), ints(0, -1, 0, 0, 0, 0, 0, -1)])
def test_pad_negative(mode, pads):
    cutting, growing = (node("Pad", IMAGE, each, mode=mode) for each in (pads, abs(pads)))
    assert_cures("pad-negative", "slice-then-pad", cutting, growing)


def test_conv_transpose_same():
    def upsample(auto_pad):
        return node("ConvTranspose", IMAGE, weights(4, 2, 3, 3), strides=[2, 2], auto_pad=auto_pad)

    assert_cures("conv-transpose-same", "explicit-pads", upsample("SAME_LOWER"), upsample("VALID"))


@pytest.mark.parametrize(
    ("x", "kernel", "attributes"),
    [
        ((1, 1, 640), (4, 1, 100), {"strides": [50]}),
        ((2, 3, 40, 31), (4, 3, 3, 11), {"strides": [9, 9], "pads": [1, 5, 2, 0]}),
        ((1, 4, 30, 8), (4, 2, 20, 3), {"strides": [11, 2], "group": 2, "auto_pad": "SAME_UPPER"}),
    ],
)
def test_stride_limit(x, kernel, attributes):
    case = node("Conv", fed(*x), weights(*kernel) / 9, weights(4), **attributes)
    halvable = node("Conv", fed(1, 1, 640), weights(4, 1, 256), strides=[160])
    assert_cures("stride-limit", "fold-stride-into-channels", case, halvable, limit=7)


def test_matmul_broadcasts_both():
    both, one = (node("MatMul", fed(2, size, 5, 8), fed(3, 8, 4)) for size in (1, 3))
    assert_cures("matmul-broadcasts-both", "expand-stacks", both, one)


@pytest.mark.parametrize("equation", ["ii,ij->j", "ij,jk"])
def test_einsum_not_a_product(equation):
    odd, plain = (node("Einsum", fed(3, 3), fed(3, 4), equation=each) for each in (equation, "ij,jk->ik"))
    assert_cures("einsum-not-a-product", "contract-in-pairs", odd, plain)


def test_softmax_of_one():
    single, flattening = (node("Softmax", fed(2, 1, 3), axis=1, opset=opset) for opset in (13, 11))
    assert_cures("softmax-of-one", "give-ones", single, flattening)


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_integer_divisor(op_type):
    x, divisors = fed(3, dtype="int64"), ints(2, -3, 1)
    computed, stored = node(op_type, x, feeding(divisors)), node(op_type, x, divisors)
    assert_cures("integer-divisor", "guard-divisor", computed, stored)


def test_cast_to_int32():
    floats, wide = (node("Cast", fed(9, dtype=t), to=onnx.TensorProto.INT32) for t in ("float32", "int64"))
    assert_cures("cast-to-int32", "cast-through-int64", floats, wide)


def test_int32_operand():
    def choose(dtype):
        return node("Where", fed(4, dtype="bool"), fed(4, dtype=dtype), np.array(3, dtype))

    assert_cures("int32-operand", "compute-in-int64", choose("int32"), choose("int64"), operators=["Where"])


def test_idle_reduction():
    case = node("ReduceSum", IMAGE, noop_with_empty_axes=1)
    assert_rewrites(case, faulty("reduce-no-axes", idle_too=True), "apply-to-elements")
    assert not blockers(case, faulty("reduce-no-axes"))


def test_slice_without_axes_at_another_rank():
    matrix, image = node("Slice", fed(3, 8), [1, 2], [3, 6]), node("Slice", IMAGE, [0, 1, 0, 0], [1, 3, 7, 6])
    assert_cures("slice-without-axes", "list-sliced-axes", matrix, image, working_rank=4)


def test_negative_softmax_axis_of_old_opsets():
    old, new = (node("Softmax", IMAGE, axis=-2, opset=opset) for opset in (11, 13))
    assert_cures("softmax-negative-axis", "count-axis-from-the-front", old, new, last_opset=12)


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners"])
def test_resize_not_planar(coordinates):
    def resize(mode):
        scales = [1.0, 1, 2.5, 0.7]
        return node("Resize", IMAGE, None, scales, mode=mode, coordinate_transformation_mode=coordinates)

    assert_cures("resize-not-planar", "multiply-by-sampling-matrices", resize("cubic"), resize("linear"))
    volume = node("Resize", fed(1, 2, 3, 3, 3), None, [1.0, 1, 2, 2, 2], mode="linear")
    assert_rewrites(volume, faulty("resize-not-planar"), "gather-samples")


def recurrent(op_type, *inputs, **attributes):
    gates = 4 * {"GRU": 3, "LSTM": 4}[op_type]
    stored = weights(1, gates, 3), weights(1, gates, 4)
    return node(op_type, fed(5, 2, 3), *stored, *inputs, hidden_size=4, **attributes)


@pytest.mark.parametrize("op_type", ["GRU", "LSTM"])
def test_recurrent_forms(op_type):
    plain = recurrent(op_type)
    assert_cures("recurrent-output-gap", "name-all-outputs", recurrent(op_type, outputs="_ h"), plain)
    for lengths, rewrite in (([5, 5], "drop-full-lengths"), ([5, 3], "unroll-steps")):
        assert_cures("recurrent-extras", rewrite, recurrent(op_type, None, np.int32(lengths)), plain)


def test_unknown_attribute():
    written, plain = recurrent("GRU", layout=0), recurrent("GRU")
    assert_cures("unknown-attribute", "omit-defaults", written, plain, attributes={"GRU": ["layout"]})


def test_lstm_reverse():
    assert_cures("lstm-reverse", "unroll-steps", recurrent("LSTM", direction="reverse"), recurrent("LSTM"))


def test_a_dilated_conv_keeps_its_large_stride():
    case = graph("y = Conv<strides=[9], dilations=[2]>(x, w)", x=fed(1, 1, 40), w=weights(1, 1, 3))
    assert_declines(case, faulty("stride-limit", limit=7), "no exact rewrite")
