"""The wheel in an empty environment that is never activated. Its build is slow, so `tests/run` leaves this out.

WHEEL may name one that is built already.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from reporting import ROOT


@pytest.fixture(scope="module")
def programs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    package = Path(os.environ.get("WHEEL", ROOT)).resolve()
    subprocess.run([folder / "bin/pip", "install", "--quiet", f"{package}[solver]"], check=True)
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder / "bin"


def run(programs: Path, program: Path, *words: str) -> str:
    """With nothing on PATH, so that neither a Z3 nor a tensorproof from elsewhere can serve."""
    folder = programs.parent / "examples"
    done = subprocess.run([program, *words], cwd=folder, env={"PATH": str(folder)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_binary_finds_the_solver_even_through_a_link(programs: Path, tmp_path: Path) -> None:
    (tmp_path / "link").symlink_to(programs / "tensorproof")
    report = json.loads(run(programs, tmp_path / "link", "check", "selection_sort.smt2", "--format", "json"))
    assert report["verdict"] == "proved" and report["solver_calls"] > 0


def test_the_api_finds_the_binary_and_has_its_types(programs: Path) -> None:
    script = "import tensorproof; tensorproof.check('lenet5.onnx').require(); print(tensorproof.__file__)"
    module = Path(run(programs, programs / "python", "-c", script).strip())
    assert module.is_relative_to(programs.parent) and module.with_name("py.typed").exists()
