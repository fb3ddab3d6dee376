"""The GitHub Action's check and the hook for pre-commit, each run as its host runs it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from reporting import BINARY, CONTRACT, ROOT, write_model

SAFE = CONTRACT.replace("[1, 6]", "[1, 4]")


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "my models").mkdir()
    write_model(tmp_path / "my models", "safe", contract=SAFE)
    write_model(tmp_path, "long")
    (tmp_path / "open.c").write_text('void f(void) { __asm__("nop"); }\n')
    return tmp_path


@pytest.mark.parametrize(
    ("inputs", "status", "verdict"),
    [
        ({"files": "my models/*.onnxtxt\n"}, 0, "proved"),
        ({"files": "**/*.onnxtxt", "allow-unknown": "true"}, 1, "violated"),
        ({"files": "long.onnxtxt", "options": "--dim length=1..4\n--jobs 1", "output": "a b.sarif"}, 0, "proved"),
        ({"files": "open.c"}, 3, "unknown"),
        ({"files": "open.c\nmy models", "allow-unknown": "true"}, 0, "unknown"),
        ({"files": "*.onnx"}, 2, ""),
    ],
)
def test_the_action(folder: Path, inputs: dict, status: int, verdict: str) -> None:
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    given = {name: own.get("default") for name, own in action["inputs"].items()} | inputs | {"program": str(BINARY)}
    step = action["runs"]["steps"][-1]
    env = {name: given[re.fullmatch(r"\$\{\{ inputs\.(\S+) \}\}", text)[1]] for name, text in step["env"].items()}
    env |= {"PATH": os.environ["PATH"], "GITHUB_OUTPUT": "outputs"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=folder, env=env, capture_output=True)
    assert (done.returncode, (folder / "outputs").read_text()) == (status, f"verdict={verdict}\n"), done.stderr
    assert (folder / "a b.sarif").exists() == ("output" in inputs)


def test_the_hook_checks_the_model_of_a_contract_that_changed_once(folder: Path) -> None:
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())

    def commit(*changed: str) -> subprocess.CompletedProcess:
        command = [
            sys.executable,
            *hook["entry"].split()[1:],
            *(own for own in changed if re.search(hook["files"], own)),
        ]
        env = os.environ | {"PYTHONPATH": str(ROOT / "python"), "TENSORPROOF": str(BINARY)}
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    done = commit("my models/safe.contract.toml", "my models/safe.onnxtxt", "open.c", "Cargo.toml")
    assert (done.returncode, done.stdout.count("proved: ")) == (0, 1)
    assert commit("long.contract.toml").returncode == 1
