from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

import onnxfit
from tests.cases import fed, graph


def test_every_public_name_exists_and_is_documented():
    assert all(getattr(onnxfit, name).__doc__ for name in onnxfit.__all__)
    assert not hasattr(onnxfit, "repair")


def test_the_verbs_print_nothing(repairable, capfd):
    assert not onnxfit.check(repairable, "sentis@2.4").ok
    assert onnxfit.fix(str(repairable), "sentis@2.4").ok
    assert capfd.readouterr() == ("", "")


def test_the_input_is_not_touched(repairable, tmp_path):
    content, model = repairable.read_bytes(), onnx.load(repairable)
    for source in (repairable, model):
        assert not onnxfit.check(source, "sentis@2.4").ok
        assert onnxfit.fix(source, "sentis@2.4", output=tmp_path / "out.onnx").verified
    assert repairable.read_bytes() == model.SerializeToString() == content


def test_one_check_lists_every_blocker():
    body = """
        t = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1>(x)
        u, order = TopK<largest=0>(t, k)
        y = Unique(u)
    """
    findings = onnxfit.check(graph(body, x=fed(1, 2, 5), k=[2]).model, "sentis@2.4").findings
    assert [(finding.construct, finding.fixable) for finding in findings] == [
        ("unsupported-operator", False),
        ("pool-ceil-mode", True),
        ("top-k-smallest", True),
    ]


def test_a_repaired_model_needs_no_second_repair(repairable):
    again = onnxfit.fix(onnxfit.fix(repairable, "sentis@2.4").output, "sentis@2.4")
    assert (again.verified, again.changes) == (True, ())


def test_a_model_in_memory_needs_an_output(repairable):
    with pytest.raises(onnxfit.Error, match="output="):
        onnxfit.fix(onnx.load(repairable), "sentis")


def test_a_misspelt_option(repairable):
    with pytest.raises(onnxfit.Error, match="did you mean 'sample'"):
        onnxfit.check(repairable, samples=[])


def test_threads_do_not_disturb_one_another(repairable, tmp_path):
    def fix(number):
        return onnxfit.fix(repairable, "sentis@2.4", output=tmp_path / f"{number}.onnx")

    with ThreadPoolExecutor(4) as pool:
        assert all(result.verified for result in pool.map(fix, range(8)))


def test_a_long_chain_of_constants_does_not_exhaust_the_stack():
    chain = " ".join(f"c{index + 1} = Neg(c{index})" for index in range(2000))
    assert onnxfit.check(graph(f"{chain} y = Mul(x, c2000)", x=fed(3), c0=[2.0]).model, "sentis").ok
