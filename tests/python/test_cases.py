"""The reports on the small models of tests/cases make no claim that ONNX Runtime contradicts."""

from pathlib import Path

import onnx
import pytest
import tomllib
from oracle.examine import examine

# What ONNX Runtime cannot load, or the oracle's sampler cannot read, is left to tests/cases.rs.
OWN_GROUND = ("com.example", "'n", "feeds", ".ranges", "string[", "ascending", "'*'", "target.", "waive")


def runs():
    for file in sorted((Path(__file__).parent.parent / "cases").glob("*.toml")):
        for name, case in tomllib.loads(file.read_text()).items():
            for number, run in enumerate(case["run"], 1):
                text = case["graph"] + run.get("contract", "")
                if "options" not in run and case.get("loads", True) and not any(word in text for word in OWN_GROUND):
                    yield pytest.param(case, run.get("contract", ""), id=f"{name}-{number}")


@pytest.mark.parametrize(("case", "contract"), list(runs()))
def test_no_false_claim(case, contract, tmp_path):
    header = f'<ir_version: 10, opset_import: ["": {case.get("opset", 18)}, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    onnx.save(onnx.parser.parse_model(f"{header} main {case['graph']}"), tmp_path / "model.onnx")
    (tmp_path / "contract.toml").write_text(contract)
    assert examine(tmp_path / "model.onnx", tmp_path / "contract.toml", samples=12, largest=200)["false_claims"] == []
