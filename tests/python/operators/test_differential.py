"""Draws small models from seeds, and holds our execution, shapes, ranges and proofs against ONNX Runtime.

No model that it refuses may be proved, and it must refuse every witness of a failure that stops a run.
`TENSORPROOF_DRAWS` sets how many models each recipe gives. A failure's name is its seed.
"""

import faulthandler
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from oracle.product import Report

from . import judge, standard_recipes, vendor_recipes
from .draw import RECIPES, Draw

assert standard_recipes and vendor_recipes, "importing them fills RECIPES"

SEEDS = [f"{name}-{k}" for name in RECIPES for k in range(int(os.environ.get("TENSORPROOF_DRAWS", "6")))]
STOPS = ("shape", "index", "div-zero", "runtime")


def run_in_onnxruntime(model: bytes, inputs: dict[str, judge.Array]) -> list[judge.Array] | str:
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return list(onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, inputs))
    except Exception as error:  # noqa: BLE001 - its errors share no narrower base
        return str(error)[-300:]


class Oracle:
    """ONNX Runtime in a process of its own, since some invalid models crash it."""

    def __init__(self) -> None:
        self.worker = self.start()

    @staticmethod
    def start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), faulthandler.disable)

    def run(self, model: onnx.ModelProto, inputs: dict[str, judge.Array]) -> list[judge.Array] | str:
        try:
            return self.worker.submit(run_in_onnxruntime, model.SerializeToString(), inputs).result()
        except BrokenProcessPool:
            self.worker = self.start()
            return "it crashed"


@pytest.fixture(scope="module")
def oracle() -> Iterator[Oracle]:
    running = Oracle()
    yield running
    running.worker.shutdown()


def analyse(draw: Draw, symbolic: frozenset[int], folder: Path) -> Report:
    """Under a contract that holds the drawn inputs, with room around each symbolic dim."""
    dims = "".join(
        f"d{n} = [{max(n - draw.between(0, 3), 0)}, {n + draw.pick(0, 1, 5, 500)}]\n" for n in sorted(symbolic)
    )
    ranges = "".join(judge.hull(name, value) for name, value in draw.inputs.items() if value.size)
    return judge.check(draw.model(symbolic), f"[dims]\n{dims}{ranges}", folder, "--witness-dir", folder)


def draw_model(seed: str) -> tuple[Draw, bool]:
    """The model, and whether it was spoiled."""
    draw = Draw(seed)
    RECIPES[seed.split("-")[0]](draw)
    if is_spoiled := draw.chance(0.5):
        draw.spoil()
    return draw, is_spoiled


def assert_agrees(seed: str, oracle: Oracle, folder: Path) -> None:
    draw, is_spoiled = draw_model(seed)
    sizes = sorted({dim for value in draw.inputs.values() for dim in value.shape})
    symbolic = frozenset(size for size in sizes if draw.chance()) if draw.chance(0.7) else frozenset()
    model = draw.model(symbolic)
    expected, report = oracle.run(model, draw.inputs), analyse(draw, symbolic, folder)
    loops, stops = judge.unproved(report, "bounds", "uninit"), judge.unproved(report, *STOPS, "unsupported")
    for finding in report["findings"]:
        if finding["status"] == "violated" and finding["rule"] in STOPS:
            is_refused = isinstance(oracle.run(model, dict(np.load(finding["witness"]))), str)
            assert is_refused, f"false claim: violated, but ONNX Runtime runs the witness: {finding['message']}"
    if isinstance(expected, str):
        assert is_spoiled, f"the recipe is wrong: {expected}"
        assert stops, f"false claim: proved, but ONNX Runtime says: {expected}"
        return

    # Where ONNX Runtime runs what the standard does not allow, our run may give up, but it may not fail.
    found = judge.run(model, list(draw.inputs.values()), folder)
    if isinstance(found, str):
        assert is_spoiled and "error[unsupported]" in found, f"run: {found}"
        assert stops, f"false claim: proved, but our own run says: {found}"
        return
    if any(finding["rule"] == "runtime" for finding in report["findings"]):
        assert is_spoiled or symbolic, f"check: {stops}"
        return
    dims = {f"d{size}": size for size in symbolic}
    for name, ours, theirs in zip(draw.outputs, found, expected, strict=True):
        close = (2e-2, 2e-2) if theirs.dtype == np.float16 else (2e-3, 1e-4)
        judge.assert_equal(ours, theirs, close if theirs.dtype.kind == "f" else (0, draw.steps_off))
        if name in report["tensors"]:
            judge.assert_claims_hold(report["tensors"][name], theirs, dims, (0, 0))
    assert not loops, f"check: {loops}"
    assert symbolic or is_spoiled or not stops, f"check: {stops}"


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_onnxruntime(seed: str, oracle: Oracle, tmp_path: Path) -> None:
    assert_agrees(seed, oracle, tmp_path)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_survives_extreme_numbers(seed: str, tmp_path: Path) -> None:
    """Both commands give an answer, and a model that is proved runs unless it is too large to."""
    draw = Draw(seed)
    RECIPES[seed.split("-")[0]](draw)
    draw.change_number(lambda _: draw.pick(0, -1, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63)))
    stops = judge.unproved(analyse(draw, frozenset(), tmp_path), *STOPS, "unsupported")
    found = judge.run(draw.model(), list(draw.inputs.values()), tmp_path)
    assert stops or not isinstance(found, str) or "unsupported" in found, f"false claim: proved, but run says: {found}"
