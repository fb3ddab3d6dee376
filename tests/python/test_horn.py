"""Horn clauses with Z3 at hand. Z3's own parser checks each certificate again."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pytest
import z3
from oracle.product import BINARY, Report, call, check

PROGRAMS = Path(__file__).parent.parent / "horn"
SORT = Path(__file__).parent.parent.parent / "examples" / "selection_sort.smt2"
OVERTAKE = PROGRAMS / "proved" / "overtake.smt2"


def assert_certified(path: Path, report: Report) -> None:
    assert report["verdict"] == "proved"
    text = re.sub(r"(?m)^\((declare-rel|declare-fun|set-logic) .*$", "", path.read_text())
    text = text.replace("(declare-var", "(declare-const").replace("(rule", "(assert")
    text = "(define-fun holds-never ((goal Bool)) Bool (not goal))" + text
    text = re.sub(r"(?s)\(query (.*)\)", r"(assert (holds-never \1))", text)
    for clause in z3.parse_smt2_string("".join(entry["formula"] for entry in report["invariants"]) + text):
        solver = z3.Solver()
        solver.set(timeout=3000)
        solver.add(z3.Not(clause))
        assert solver.check() != z3.sat, clause


@pytest.mark.parametrize("path", [SORT, *sorted((PROGRAMS / "proved").iterdir())], ids=lambda path: path.stem)
def test_safe_programs_are_proved_without_spacer(path: Path) -> None:
    assert_certified(path, check(path, "--no-spacer"))


@pytest.mark.parametrize("path", sorted((PROGRAMS / "violated").iterdir()), ids=lambda path: path.stem)
def test_unsafe_programs_are_violated(path: Path) -> None:
    assert check(path)["verdict"] == "violated"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("(< (select a j) (select a least))", "(< (select a j) (select a i))"),
        ("(inner a n i (+ i 1) i)", "(inner a n i (+ i 2) i)"),
        ("(>= j n)", "(>= (+ j 1) n)"),
    ],
)
def test_a_broken_sort_is_violated_with_a_trace(tmp_path: Path, right: str, wrong: str) -> None:
    path = tmp_path / "broken.smt2"
    path.write_text(SORT.read_text().replace(right, wrong))
    [finding] = check(path, "--witness-dir", tmp_path)["findings"]
    assert (finding["rule"], finding["status"], finding["line"]) == ("assert", "violated", 23)
    assert "the query holds" in Path(finding["witness"]).read_text()


@pytest.mark.parametrize("count", [1, 3, 5])
def test_irrelevant_variables_are_sliced_away(tmp_path: Path, count: int) -> None:
    names = [f"noise{number}" for number in range(count)]
    same, squared = " ".join(names), " ".join(f"(* {name} (+ {name} x))" for name in names)
    text = OVERTAKE.read_text().replace("(Int Int))", f"(Int Int{' Int' * count}))\n")
    text = text.replace("(declare-var x", "".join(f"(declare-var {name} Int)" for name in names) + "(declare-var x")
    path = tmp_path / "noisy.smt2"
    path.write_text(text.replace("(+ y 1))", f"(+ y 1) {squared})"))
    path.write_text(re.sub(r"\(loop (x|\(- 50\)) y\)", rf"(loop \1 y {same})", path.read_text()))
    report = check(path)
    assert_certified(path, report)
    assert "noise" not in report["invariants"][0]["formula"].split(" Bool ")[1]


def test_each_query_has_its_own_verdict(tmp_path: Path) -> None:
    path = tmp_path / "two.smt2"
    path.write_text(OVERTAKE.read_text() + "(query (and (loop x y) (>= x 0)))")
    assert check(path)["summary"]["assert"] == {"proved": 1, "violated": 1, "unknown": 0}


def test_without_z3_the_report_says_how_to_get_it(tmp_path: Path) -> None:
    done = subprocess.run([Path(BINARY).resolve(), "check", OVERTAKE], env={"PATH": str(tmp_path)}, capture_output=True)
    assert done.returncode == 3
    assert b"--solver" in done.stdout


def stand_in(folder: Path, reaction: str) -> Path:
    """A solver that greets as Z3 does, notes its process id, and meets each question with `reaction`."""
    path = folder / "solver"
    path.write_text(f"""#!/bin/sh
while read -r line; do
    case "$line" in
        *get-info*) echo '(:name "Z3")' ;;
        *check-sat*) echo $$ >> '{folder}/asked'; {reaction} ;;
        *echo*) echo end-of-reply ;;
    esac
done
""")
    path.chmod(0o755)
    return path


def eventually(condition: Callable[[], bool]) -> bool:
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def none_left_running(folder: Path) -> bool:
    for process in (folder / "asked").read_text().split():
        try:
            if Path(f"/proc/{process}/stat").read_text().split()[2] != "Z":
                return False
        except (FileNotFoundError, ProcessLookupError):
            continue
    return True


@pytest.mark.parametrize("reaction", ["exec sleep 60", "exit 1", "echo '(error \"no\")'; echo unsat", "echo sat"])
def test_a_failing_solver_proves_nothing_and_is_ended(tmp_path: Path, reaction: str) -> None:
    report = check(OVERTAKE, "--solver", stand_in(tmp_path, reaction), "--timeout", "2")
    assert report["verdict"] == "unknown"
    assert none_left_running(tmp_path)


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="reads /proc")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_solver_ends_with_the_check(tmp_path: Path, how: signal.Signals) -> None:
    with subprocess.Popen([BINARY, "check", OVERTAKE, "--solver", stand_in(tmp_path, "exec sleep 60")]) as process:
        assert eventually((tmp_path / "asked").exists)
        process.send_signal(how)
    assert eventually(lambda: none_left_running(tmp_path))


def test_a_named_solver_that_is_missing_is_an_error(tmp_path: Path) -> None:
    done = call("check", OVERTAKE, "--solver", tmp_path / "absent")
    assert done.returncode == 2
    assert "cannot be the solver" in done.stderr


def test_unknown_theories_are_unsupported_and_mistakes_are_errors(tmp_path: Path) -> None:
    path = tmp_path / "bits.smt2"
    path.write_text("(declare-rel p ((_ BitVec 8)))")
    [finding] = json.loads(call("check", path, "--format", "json").stdout)["findings"]
    assert (finding["rule"], finding["status"], finding["column"]) == ("unsupported", "unknown", 17)
    path.write_text("(declare-rel p (Int))\n(rule (p y))")
    done = call("check", path)
    assert done.returncode == 2
    assert "bits.smt2:2:10" in done.stderr


def test_spacer_is_a_last_resort_that_the_report_names() -> None:
    path = PROGRAMS / "last_resort.smt2"
    assert check(path, "--no-spacer")["verdict"] == "unknown"
    report = check(path)
    assert_certified(path, report)
    assert "Spacer" in json.dumps(report["notes"])
