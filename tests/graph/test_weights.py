import onnx
import pytest

import onnxfit
from tests.cases import assert_same_outputs, fed, graph, weights

CASE = graph("t = MatMul(x, w) y = Mul(t, v)", x=fed(2, 32), w=weights(32, 32), v=weights(32))


def save_with_weights(folder, location="weights.bin", gap=0, written_as=None):
    """Saves CASE with its weights in another file, `gap` bytes apart. The model calls it `written_as`."""
    model, content = onnx.ModelProto.FromString(CASE.model.SerializeToString()), b""
    for tensor in model.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, "-", len(content), len(tensor.raw_data))
        tensor.external_data[0].value = written_as or location
        content += tensor.raw_data + bytes(gap)
        tensor.ClearField("raw_data")
    for name, data in {"model.onnx": model.SerializeToString(), location: content}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / "model.onnx"


def assert_is_repaired(path, output):
    assert onnxfit.fix(path, "sentis@2.4", output=output).verified
    assert_same_outputs(CASE.model, onnx.load(output, load_external_data=False), CASE.feeds[0])


@pytest.mark.parametrize("gap", [0, 64])
def test_external_weights_are_brought_inside(gap, tmp_path):
    path = save_with_weights(tmp_path, gap=gap)
    found = [finding.construct for finding in onnxfit.check(path, "sentis@2.4").findings]
    assert found == (["external-data-offset"] if gap else [])
    assert_is_repaired(path, tmp_path / "out.onnx")


@pytest.mark.parametrize("written_as", ["data/weights.bin", "data\\weights.bin", "./data/weights.bin"])
def test_weights_in_a_folder_below(written_as, tmp_path):
    path = save_with_weights(tmp_path, "data/weights.bin", written_as=written_as)
    assert_is_repaired(path, tmp_path / "out.onnx")


def test_a_download_cache_that_links_both_files(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    save_with_weights(blobs)
    snapshot.mkdir(parents=True)
    for name, digest in {"model.onnx": "0a1b", "weights.bin": "2c3d"}.items():
        (blobs / name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../../blobs/{digest}")
    assert_is_repaired(snapshot / "model.onnx", tmp_path / "out.onnx")


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(way, tmp_path):
    outside = tmp_path / "weights.bin"
    written_as = {"relative": "../weights.bin", "absolute": str(outside), "link": "link.bin"}[way]
    path = save_with_weights(tmp_path / "model", "../weights.bin", written_as=written_as)
    path.with_name("link.bin").symlink_to(outside)
    with pytest.raises(onnxfit.Error, match="outside the model's folder"):
        onnxfit.check(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is missing"),
        (bytes(100), "is cut off"),
        (b"version https://git-lfs.github.com", "git lfs pull"),
    ],
)
def test_a_bad_weights_file_gets_one_line(content, message, cli, tmp_path):
    save_with_weights(tmp_path)
    (tmp_path / "weights.bin").unlink()
    if content:
        (tmp_path / "weights.bin").write_bytes(content)
    result = cli("fix", "model.onnx", "-t", "sentis")
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2
    assert "'weights.bin'" in line
    assert message in line


def test_a_model_in_memory_needs_its_weights_loaded(tmp_path):
    path = save_with_weights(tmp_path)
    assert onnxfit.check(onnx.load(path)).ok
    with pytest.raises(onnxfit.Error, match="pass the model's path"):
        onnxfit.check(onnx.load(path, load_external_data=False))


def test_the_weights_file_is_never_overwritten(tmp_path):
    path = save_with_weights(tmp_path, "out.onnx.data")
    for output in ("out.onnx.data", "out.onnx"):
        with pytest.raises(onnxfit.Error, match="overwrite the input"):
            onnxfit.fix(path, "sentis", output=tmp_path / output)
