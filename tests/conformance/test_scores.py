"""Scores `check` and `fix` against the verdicts that the real runtimes gave the probes."""

from dataclasses import dataclass

import pytest

import onnxfit
from tests.conformance.probes import TARGETS, load_probes

SENTIS = [target for target in TARGETS if target.startswith("sentis")]
REPAIRED = ("sentis@2.4", "sentis@2.1", "sentis@1.3")
MOST_FALSE_ALARMS = 0.03
LEAST_REPAIRED = {("wrong", "fails", "crashes"): 0.9, ("refused",): 0.5}
MOST_LEFT = 0.02


@dataclass(frozen=True)
class Score:
    verdict: str
    checked: onnxfit.CheckResult
    fixed: onnxfit.FixResult | None


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Each probe with the path of its model."""
    folder = tmp_path_factory.mktemp("probes")
    return [(probe, probe.write(folder / probe.name)) for probe in load_probes()]


def score(probe, path, target):
    sample = path.with_name("inputs.npz")
    checked = onnxfit.check(path, target, sample=sample)
    repairs = target in REPAIRED and not checked.ok
    return Score(
        probe.verdicts[target], checked, onnxfit.fix(path, target, sample=sample) if repairs else None
    )


# One test for all of a target's scores, as each worker of a parallel run would compute a fixture again.
@pytest.mark.parametrize("target", SENTIS)
def test_scores(target, written):
    scores = {probe.name: score(probe, path, target) for probe, path in written if probe.verdicts[target]}
    good = {name: each for name, each in scores.items() if each.verdict == "ok"}
    assert good

    missed = [name for name, each in scores.items() if name not in good and each.checked.ok]
    assert missed == []
    false_alarms = [name for name, each in good.items() if not each.checked.ok]
    assert len(false_alarms) <= MOST_FALSE_ALARMS * len(good), false_alarms
    if target in REPAIRED:
        assert_repairs({name: each for name, each in scores.items() if each.fixed})
        assert sum(not each.fixed.ok for each in scores.values() if each.fixed) <= MOST_LEFT * len(scores)


def assert_repairs(scores):
    left = {name: each for name, each in scores.items() if not each.fixed.ok}
    mismatched = [name for name, each in left.items() if each.fixed.verification]
    assert mismatched == []
    worked_before = [name for name, each in left.items() if each.verdict == "ok"]
    assert worked_before == []
    promised = {
        name for name, each in scores.items() if all(f.fixable for f in each.checked.findings if f.blocks)
    }
    assert promised == scores.keys() - left.keys()
    for verdicts, share in LEAST_REPAIRED.items():
        failing = {name for name, each in scores.items() if each.verdict in verdicts}
        assert len(failing - left.keys()) >= share * len(failing), sorted(failing & left.keys())


@pytest.mark.parametrize("offset", range(len(REPAIRED)), ids=REPAIRED)
def test_no_rewrite_touches_a_probe_that_is_fine(offset, written):
    """Every probe is tried, each on one of the targets."""
    target, touched = REPAIRED[offset], []
    for probe, path in written[offset :: len(REPAIRED)]:
        sample = path.with_name("inputs.npz")
        if probe.verdicts[target] == "ok" and onnxfit.check(path, target, sample=sample).ok:
            fixed = onnxfit.fix(path, target, sample=sample)
            if not fixed.ok or any(change.construct for change in fixed.changes):
                touched.append(probe.name)
    assert touched == []


def test_barracuda_scores(written):
    """What `fix` writes is judged by ONNX Runtime here. docs/barracuda.md has Barracuda's own judgement."""
    verdicts, blocked, left = {}, set(), {}
    for probe, path in written:
        if verdict := probe.verdicts["barracuda"]:
            verdicts[probe.name], sample = verdict, path.with_name("inputs.npz")
            if not onnxfit.check(path, "barracuda", sample=sample).ok:
                blocked.add(probe.name)
                if not (fixed := onnxfit.fix(path, "barracuda", sample=sample)).ok:
                    left[probe.name] = fixed.verification
    good = {name for name, verdict in verdicts.items() if verdict == "ok"}

    assert sorted(verdicts.keys() - good - blocked) == []
    assert len(good & blocked) <= 0.05 * len(good), sorted(good & blocked)
    assert [name for name, verification in left.items() if verification] == []
    assert len(left) <= 0.04 * len(verdicts), sorted(left)


def test_rk3588_scores(written):
    """What `fix` writes is judged by ONNX Runtime here. docs/figures.md has the toolkit's own judgement."""
    good, blocked, left, right_about_cpu = set(), set(), {}, set()
    for probe, path in written:
        sample = path.with_name("inputs.npz")
        checked = onnxfit.check(path, "rk3588", sample=sample)
        if probe.verdicts["rk3588"] == "ok":
            good.add(probe.name)
            if any(each.outcome == "slow" for each in checked.findings) == bool(probe.rk3588_cpu_layers):
                right_about_cpu.add(probe.name)
        if not checked.ok:
            blocked.add(probe.name)
        repairs = not checked.ok or any(each.fixable for each in checked.findings)
        if repairs and not (fixed := onnxfit.fix(path, "rk3588", sample=sample)).ok:
            left[probe.name] = fixed.verification

    assert {probe.name for probe, _ in written} - good - blocked == set()
    assert len(good & blocked) <= MOST_FALSE_ALARMS * len(good), sorted(good & blocked)
    assert len(right_about_cpu) >= 0.9 * len(good)
    assert [name for name, verification in left.items() if verification] == []
    assert len(left) <= 0.07 * len(written), sorted(left)
