"""A short run of each hunter of false claims on models. `python -m hunt` runs them for long."""

import pytest
from hunt import claims
from hunt.__main__ import attempt
from hunt.cases import draw_case
from hunt.patterns import PATTERNS
from hunt.runtime import Isolated
from operators.draw import RECIPES


@pytest.fixture(scope="module")
def isolated():
    running = Isolated()
    yield running
    running.worker.shutdown()


@pytest.mark.parametrize(("hunter", "turns"), [("claims", 3), ("spellings", 1)])
def test_finds_no_false_claim(hunter, turns, isolated, tmp_path):
    seeds = [f"{kind}-{turn}" for kind in PATTERNS for turn in range(turns)] + [f"{kind}-0" for kind in RECIPES][::3]
    results = {seed: attempt(hunter, seed, isolated, tmp_path) for seed in seeds}
    assert {seed: faults for seed, (_, faults) in results.items() if faults} == {}
    assert {"proved", "violated"} <= {verdict for verdict, _ in results.values()}


@pytest.mark.parametrize("kind", ["reciprocal", "normalised", "quantised_weights"])
def test_catches_a_proof_of_the_graph_as_written(kind, isolated, tmp_path):
    """The runtime does leave what is proved for the standard, so the search must see that."""

    def faults(number):
        case = draw_case(f"{kind}-{number}")
        case.settings = 'target.runtime = "standard"\n'
        return claims.hunt(case, isolated, tmp_path)[1]

    assert any("claimed to lie" in fault for number in range(40) for fault in faults(number))
