"""A short run of the fuzzer: every input gets an answer or an error that names its file."""

import pytest
from fuzzing import KINDS, attempt


@pytest.mark.parametrize("kind", KINDS)
def test_odd_input_gets_an_answer(kind, tmp_path):
    results = []
    for seed in range(40):
        (tmp_path / str(seed)).mkdir()
        results.append(attempt(kind, seed, tmp_path / str(seed)))
    assert [(seed, fault) for seed, (_, fault) in enumerate(results) if fault] == []
    assert {status == 2 for status, _ in results} == {True, False}, "some inputs must reach the analysis, and some not"
