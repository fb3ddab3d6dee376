"""A program that followed the manual of an earlier release keeps working."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import tomllib
from oracle import product

ROOT = Path(__file__).parents[2]
BINARY = Path(product.BINARY).resolve()
EXAMPLES = [
    pytest.param(steps, id=f"{manual.parent.name}-{name}")
    for manual in sorted(ROOT.glob("tests/stored/*/manual.toml"))
    for name, steps in tomllib.loads(manual.read_text()).items()
]


def has_field(value, path):
    if isinstance(value, list):
        return any(has_field(item, path) for item in value)
    if not path or not isinstance(value, dict):
        return not path and value is not None
    return any(has_field(inner, path[1:]) for key, inner in value.items() if path[0] in (key, "*"))


@pytest.mark.parametrize("steps", EXAMPLES)
def test_an_example_of_an_earlier_manual_still_works(steps, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples/lenet5.onnx", tmp_path / "model.onnx")
    for step in steps:
        for name, text in step.get("files", {}).items():
            (tmp_path / name).write_text(text)
        done = subprocess.run([BINARY, *step["run"].split()], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == step["exit"], step["run"] + done.stderr
        assert [name for name in step.get("writes", []) if not (tmp_path / name).is_file()] == []
        if "rule" in step:
            assert step["rule"] in [finding["rule"] for finding in json.loads(done.stdout)["findings"]]
        fields = step.get("fields", "").split()
        assert [field for field in fields if not has_field(json.loads(done.stdout), field.split("."))] == []
