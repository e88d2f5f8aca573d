import json

import flatbuffers
import pytest

import onnxfit
from onnxfit.analysis.tflite import TfliteFile

# Two branches that widen and narrow again, interleaved: each operator's inputs, and its output's size.
INTERLEAVED = [([0], 1000), ([0], 1000), ([1], 4), ([2], 4), ([3, 4], 4)]


def tflite(operators, variable=False, metadata=None, subgraphs=1):
    builder = flatbuffers.Builder()

    def vector(items, prepend):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            prepend(item)
        return builder.EndVector()

    def integers(items):
        return vector(items, builder.PrependInt32)

    def tables(items):
        return vector(items, builder.PrependUOffsetTRelative)

    def table(fields, flag=None):
        builder.StartObject(8)
        for number, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(number, offset, 0)
        if flag:
            builder.PrependBoolSlot(flag, True, False)
        return builder.EndObject()

    sizes = [4, *(size for _, size in operators)]
    tensors = [
        table({0: integers([1, size]), 3: builder.CreateString(f"t{number}")}, 5 * variable)
        for number, size in enumerate(sizes)
    ]
    calls = [table({1: integers(reads), 2: integers([at])}) for at, (reads, _) in enumerate(operators, 1)]
    graph = table({0: tables(tensors), 1: integers([0]), 2: integers([len(operators)]), 3: tables(calls)})
    entries = [table({0: builder.CreateString(metadata)})] if metadata else []
    builder.Finish(
        table({1: tables([table({})]), 2: tables([graph] * subgraphs), 6: tables(entries)}), b"TFL3"
    )
    return bytes(builder.Output())


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(tflite(INTERLEAVED))
    return path


def test_only_the_order_changes(model):
    result = onnxfit.reorder(model)
    assert (result.before.arena, result.after.arena) == (8016, 4032)
    assert result.output == model.with_name("model.reordered.tflite")
    before, after = model.read_bytes(), result.output.read_bytes()
    assert [layer.name for layer in TfliteFile(after).program.layers] == ["t1", "t3", "t2", "t4", "t5"]
    changed = [at for at, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]]
    assert changed[-1] - changed[0] < 4 * len(INTERLEAVED)
    assert onnxfit.reorder(result.output).output.read_bytes() == after


def test_nothing_is_written_over_the_budget(cli, model):
    result = cli("reorder", model, "--ram", "4k", "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["findings"][0]["nodes"][0] == "t1"
    assert list(model.parent.iterdir()) == [model]
    assert "Wrote" in cli("reorder", model, "-t", "rp2040").stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no .tflite file"),
        (tflite(INTERLEAVED, variable=True), "state"),
        (tflite(INTERLEAVED, subgraphs=2), "control flow"),
        (tflite(INTERLEAVED, metadata="OfflineMemoryAllocation"), "plan of its own"),
        (tflite([([2], 4), ([0], 4)]), "damaged"),
        (tflite([([9], 4)]), "damaged"),
    ],
)
def test_what_cannot_be_reordered_is_refused(model, content, cause):
    model.write_bytes(content)
    with pytest.raises(onnxfit.Error, match=cause):
        onnxfit.reorder(model)


def test_the_input_is_not_overwritten(model):
    with pytest.raises(onnxfit.Error, match="overwrite"):
        onnxfit.reorder(model, output=model)


def test_a_file_that_is_cut_short_is_an_error():
    content = tflite(INTERLEAVED)
    for length in range(0, len(content) - 4, 3):
        with pytest.raises(onnxfit.Error):
            TfliteFile(content[:length])
