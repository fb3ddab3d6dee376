"""`compare` and the promises on dependence, on random models, held against ONNX Runtime.

TENSORPROOF_SEEDS=500 tries more models than the usual few.
"""

import os

import numpy as np
import onnxruntime
import pytest
import spellings
import tensorproof
from spellings import CONTRACT, session

SEEDS = range(int(os.environ.get("TENSORPROOF_SEEDS", "24")))


def result(runtime, inputs):
    try:
        return runtime.run(None, inputs)[0]
    except Exception:
        return None


def differ(a, b, tolerance):
    """As `compare` has it: nothing is asked where the original fails or is not finite."""
    if a is None or b is None or a.shape != b.shape:
        return a is not None
    return not np.isclose(b, a, *tolerance)[np.isfinite(a)].all()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_equals_its_respellings(seed, tmp_path):
    original, respelt = spellings.model(seed, 0), spellings.model(seed, seed + 1)
    session(respelt, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, tmp_path / "optimised.onnx")
    inputs = spellings.inputs(np.random.default_rng(seed))
    assert result(session(original), inputs) is not None
    tensorproof.compare(original, respelt, CONTRACT, runtime="standard").require()
    tensorproof.compare(respelt, tmp_path / "optimised.onnx", CONTRACT).require()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_change_that_shows_is_never_proved_and_a_witness_replays(seed):
    original, rng = spellings.model(seed, 0), np.random.default_rng(seed)
    for change in range(2):
        changed = spellings.spoilt(spellings.model(seed, change * seed), 2 * seed + change)
        try:
            runtimes = session(original), session(changed)
        except Exception:
            continue
        report = tensorproof.compare(original, changed, CONTRACT)
        if report.proved:
            for inputs in (spellings.inputs(rng, batch, length) for batch, length in [(3, 9), (1, 1), (2, 4), (4, 8)]):
                assert not differ(*(result(runtime, inputs) for runtime in runtimes), (3e-5, 3e-5))
        for finding in (finding for finding in report.findings if finding.status == "violated"):
            assert differ(*(result(runtime, finding.inputs) for runtime in runtimes), (1e-3, 1e-4)), finding


def shared_positions(key, one, other):
    """The positions of the output that must agree, given where the two inputs do."""
    agree = (one["x"] == other["x"]).all(axis=2) & (one["ids"] == other["ids"]) & (one["mask"] == other["mask"])
    if key == "independent_along":
        return np.broadcast_to(agree.all(axis=1, keepdims=True), agree.shape)
    if key == "causal_along":
        return np.broadcast_to(np.logical_and.accumulate(agree.all(axis=0)), agree.shape)
    kept = one["mask"] != 0
    return kept & (agree[kept].all() and (one["mask"] == other["mask"]).all())


def varied(key, one, fresh, rng):
    rows, positions = np.indices(one["mask"].shape)
    where = {
        "independent_along": rows != rng.integers(len(rows)),
        "causal_along": positions > rng.integers(positions.shape[1]),
        "ignores": one["mask"] == 0,
    }[key]
    other = {name: value.copy() for name, value in one.items()}
    for name in ["x", "ids"] + ["mask"] * (key != "ignores"):
        other[name][where] = fresh[name][where]
    return other


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("key", "subject"), [("independent_along", "batch"), ("causal_along", "length"), ("ignores", "mask")]
)
def test_a_promise_is_proved_unless_two_runs_break_it(seed, key, subject):
    model, rng = spellings.model(seed, seed), np.random.default_rng(seed)
    runtime = session(model)

    def breaks(one, other):
        changed = (runtime.run(None, one)[0] != runtime.run(None, other)[0]).any(axis=2)
        return (changed & shared_positions(key, one, other)).any()

    report = tensorproof.check(model, CONTRACT | {"outputs": {"y": {key: subject}}})
    findings = [finding for finding in report.findings if finding.rule == "depends"]
    pairs = ((one := spellings.inputs(rng), varied(key, one, spellings.inputs(rng), rng)) for _ in range(8))
    if any(breaks(*pair) for pair in pairs):
        assert [finding.status for finding in findings] == ["violated"]
    for finding in findings:
        assert finding.status == "violated" and breaks(finding.inputs, finding.other_inputs), finding
