import contextlib
import errno
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxfit
from onnxfit.graph import write
from tests.cases import assert_same_outputs, fed, graph, weights


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("output", ["model.onnx", "below/../model.onnx", "symbolic.onnx", "hard.onnx"])
def test_the_input_is_never_the_output(output, repairable, tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "symbolic.onnx").symlink_to(repairable)
    (tmp_path / "hard.onnx").hardlink_to(repairable)
    before = repairable.read_bytes()
    with pytest.raises(onnxfit.Error, match="overwrite the input"):
        onnxfit.fix(repairable, "sentis", output=tmp_path / output)
    assert repairable.read_bytes() == before


@pytest.mark.parametrize(
    ("output", "message"),
    [(".", "is a folder"), ("absent/out.onnx", "does not exist"), ("n" * 300, "too long")],
)
def test_an_output_that_cannot_be_written(output, message, repairable, tmp_path):
    with pytest.raises(onnxfit.Error, match=message):
        onnxfit.fix(repairable, "sentis", output=tmp_path / output)


def test_a_full_disk_leaves_the_earlier_output_and_nothing_else(repairable, tmp_path, monkeypatch):
    def save_half(_, path, location):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(write, "save", save_half)
    output = tmp_path / "out.onnx"
    output.write_bytes(b"earlier")
    with pytest.raises(onnxfit.Error, match="No space left"):
        onnxfit.fix(repairable, "sentis", output=output)
    assert output.read_bytes() == b"earlier"
    assert names(tmp_path) == ["model.onnx", "out.onnx"]


def test_the_same_input_gives_the_same_file(repairable, tmp_path):
    first, second = (onnxfit.fix(repairable, "sentis", output=tmp_path / name).output for name in "ab")
    assert first.read_bytes() == second.read_bytes()


def test_names_order_and_metadata_stay(tmp_path):
    body = "[pool] z = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1>(x) [kept] a = Tanh(b)"
    model = graph(body, outputs="z a", x=fed("batch", 2, 5), b=fed(3)).model
    model.producer_name, model.doc_string = "exporter", "about the model"
    onnx.helper.set_model_props(model, {"names": "{0: 'cat'}", "stride": "32"})
    written = onnx.load(onnxfit.fix(model, "sentis@2.4", output=tmp_path / "out.onnx").output)
    assert list(written.graph.input) == list(model.graph.input)
    assert [value.name for value in written.graph.output] == ["z", "a"]
    assert (written.producer_name, written.doc_string) == ("exporter", "about the model")
    assert list(written.metadata_props) == list(model.metadata_props)
    assert "kept" in {found.name for found in written.graph.node}


def test_weights_too_large_for_one_file_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "INLINE_LIMIT", 2000)
    body = "t = MatMul(x, w) u = Reshape(t, shape) v = MatMul(u, m) y, order = TopK<largest=0>(v, k)"
    case = graph(body, x=fed(4, 32), w=weights(32, 32), shape=[8, 16], m=weights(16, 32), k=[2])
    result = onnxfit.fix(case.model, "sentis@2.4", output=tmp_path / "out.onnx")
    assert result.verified
    assert names(tmp_path) == ["out.onnx", "out.onnx.data"]
    assert result.output.stat().st_size < write.INLINE_LIMIT
    assert_same_outputs(case.model, result.output, case.feeds[0])
    assert onnxfit.check(result.output, "sentis@2.4").ok


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_interrupt_at_any_rename_leaves_a_whole_model(renames, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "INLINE_LIMIT", 2000)
    old, new = (graph("y = MatMul(x, w)", x=fed(4, 32), w=weights(32, 32, seed=seed)) for seed in (0, 1))
    output = onnxfit.fix(old.model, "sentis", output=tmp_path / "out.onnx").output
    rename, allowed = Path.replace, iter(range(renames))

    def interrupted(path, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with contextlib.suppress(KeyboardInterrupt):
        onnxfit.fix(new.model, "sentis", output=output)
    assert_same_outputs((new if renames == 2 else old).model, output, old.feeds[0])
    assert renames < 2 or names(tmp_path) == ["out.onnx", "out.onnx.2.data"]


def test_a_sample_is_never_the_output(repairable, tmp_path):
    np.save(sample := tmp_path / "x.npy", weights(1, 2, 5))
    with pytest.raises(onnxfit.Error, match="overwrite the input"):
        onnxfit.fix(repairable, "sentis", output=sample, sample=tmp_path)


def test_weights_that_cannot_go_inside_are_not_called_fixable(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "INLINE_LIMIT", 2000)
    case = graph("y = MatMul(x, w)", x=fed(4, 32), w=weights(32, 32))
    large = onnxfit.fix(case.model, "sentis", output=tmp_path / "out.onnx").output
    (finding,) = onnxfit.check(large, "barracuda").findings
    assert (finding.construct, finding.fixable) == ("external-data", False)
