"""What callers see of Barracuda and of ML-Agents policies. The layouts here were read back from 3.0.1."""

import json

import onnx
import pytest
from click.testing import CliRunner

import onnxfit
from onnxfit.cli import main
from tests.cases import assert_same_outputs, fed, graph, node, weights
from tests.rules.harness import blockers, faulty

CONSTANTS = {"version_number": [3.0], "memory_size": [0.0], "continuous_action_output_shape": [[2.0]]}


def policy(constants=CONSTANTS, **more):
    return graph(
        "continuous_actions = Gemm(obs_0, w)",
        outputs=" ".join(["continuous_actions", *constants]),
        obs_0=fed("batch", 4),
        w=weights(4, 2),
        **constants,
        **more,
    )


@pytest.mark.parametrize(
    ("shape", "runtime_shape", "index"),
    [
        ((), (1, 1, 1, 1), "[] -> t[0,0,0,0]"),
        ((5,), (5, 1, 1, 1), "[a] -> t[a,0,0,0]"),
        (("n", 5), (None, 1, 1, 5), "[a,b] -> t[a,0,0,b]"),
        ((1, 84, 20), (1, 1, 20, 84), "[a,b,c] -> t[a,0,c,b]"),
        ((1, 3, 4, 5), (1, 4, 5, 3), "[a,b,c,d] -> t[a,c,d,b]"),
        ((2, 3, 4, 5, 6), (1, 1, 2, 1, 4, 5, 6, 3), "[a,b,c,d,e] -> t[0,0,a,0,c,d,e,b]"),
    ],
)
def test_tensors_are_channels_last(shape, runtime_shape, index):
    layouts = onnxfit.check(node("Relu", fed(*shape)).model, "barracuda").layouts
    found = [(each.role, each.runtime_shape, each.index) for each in layouts]
    assert found == [("input", runtime_shape, index), ("output", runtime_shape, index)]


def test_a_tensorflow_export_keeps_its_order_and_loses_its_suffix(tmp_path):
    nodes = 't = Transpose <perm=[0, 3, 1, 2]> ("x:0") c = Conv(t, w) y = Transpose <perm=[0, 2, 3, 1]> (c)'
    case = graph(nodes, w=weights(2, 3, 1, 1), **{"x:0": fed(1, 4, 5, 3)})
    case.model.producer_name = "tf2onnx"
    result = onnxfit.fix(case.model, "barracuda", output=tmp_path / "out.onnx")
    found = [(each.runtime_name, each.runtime_shape) for each in result.layouts]
    assert found == [("x", (1, 4, 5, 3)), ("y", (1, 4, 5, 2))]


@pytest.mark.parametrize("verb", ["check", "fix"])
def test_the_commands_show_layouts(verb, tmp_path):
    arguments = [verb, str(node("Relu", fed(1, 84, 20)).save(tmp_path / "model.onnx")), "-t", "barracuda"]
    assert "(1,1,20,84)" in CliRunner().invoke(main, arguments).stdout
    layout = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["layouts"][0]
    assert (layout["axes"], layout["index"]) == ([0, None, 2, 1], "[a,b,c] -> t[a,0,c,b]")


def test_sentis_rearranges_nothing():
    assert onnxfit.check(node("Relu", fed(2, 3)).model, "sentis").layouts == ()


def test_a_layout_must_name_each_axis(tmp_path):
    (tmp_path / "mine.toml").write_text('[layout]\nby_rank = ["1", "b"]\n')
    with pytest.raises(onnxfit.Error, match="the layout 'b'"):
        onnxfit.check(node("Relu", fed(2)).model, tmp_path / "mine.toml")


def test_the_default_avoids_the_faults_of_every_worker():
    steep = node("LeakyRelu", fed(3), alpha=2.0).model
    lopsided = node("MaxPool", fed(1, 1, 4, 4), kernel_shape=[2, 2], pads=[1, 0, 0, 0]).model
    for backend, expected in (
        (None, [False, False]),
        ("csharp-burst", [True, False]),
        ("csharp-ref", [False, True]),
    ):
        assert [
            onnxfit.check(model, "barracuda", backend=backend).ok for model in (steep, lopsided)
        ] == expected


def test_the_older_version_is_marked_as_read():
    findings = onnxfit.check(node("Erf", fed(3)).model, "barracuda@2.0").findings
    assert [(finding.construct, finding.evidence) for finding in findings] == [
        ("unsupported-operator", "source")
    ]


def test_external_weights_move_into_the_file(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(node("Mul", fed(3), weights(3)).model, path, save_as_external_data=True, size_threshold=0)
    assert [finding.construct for finding in onnxfit.check(path, "barracuda").findings] == ["external-data"]
    assert onnxfit.check(onnxfit.fix(path, "barracuda").output, "barracuda").ok


def test_a_project_with_both_runtimes_must_say_which(tmp_path):
    (tmp_path / "Packages").mkdir()
    manifest, model = tmp_path / "Packages" / "manifest.json", node("Relu", fed(3)).model
    packages = {"com.unity.barracuda": "3.0.0"}
    manifest.write_text(json.dumps({"dependencies": packages}))
    assert onnxfit.check(model, tmp_path).target == "barracuda@3.0"
    manifest.write_text(json.dumps({"dependencies": packages | {"com.unity.sentis": "2.1.3"}}))
    with pytest.raises(onnxfit.Error, match="has both"):
        onnxfit.check(model, tmp_path)


@pytest.mark.parametrize("target", ["barracuda", "barracuda@2.0", "sentis", "sentis@1.2"])
def test_a_policy_keeps_its_names_its_constants_and_its_free_batch(target, tmp_path):
    case = policy()
    result = onnx.load(onnxfit.fix(case.model, target, output=tmp_path / "out.onnx").output)
    assert [value.name for value in result.graph.output] == ["continuous_actions", *CONSTANTS]
    assert result.graph.input == case.model.graph.input
    assert_same_outputs(case.model, result, case.feeds[1])


@pytest.mark.parametrize("target", ["barracuda", "sentis"])
def test_a_policy_without_its_constants_is_blocked(target):
    findings = onnxfit.check(policy({"memory_size": [0.0]}).model, target).findings
    missing = [finding.nodes for finding in findings if finding.construct == "policy-constant-missing"]
    assert missing == [("version_number", "continuous_action_output_shape")]


def test_another_model_with_an_action_is_no_policy():
    case = graph("action = Relu(obs_0)", obs_0=fed(1, 4), outputs="action")
    assert not blockers(case, faulty("policy-constant-missing"))


def test_only_an_old_policy_has_its_memory_read_by_other_rules():
    for version, is_blocked in ((2.0, True), (3.0, False)):
        case = policy(CONSTANTS | {"version_number": [version]}, recurrent_in=fed("batch", 1, 8))
        assert bool(blockers(case, faulty("old-recurrent-policy"))) == is_blocked
