"""Loops whose indices are only in range by an invariant that ranges and drifts cannot state."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from reporting import BINARY

MODEL = """<ir_version: 10, opset_import: ["": 21]>
walk (float[n] x, int64 trips) => (float[?] picked, float last)
<int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64 fifty = {{50}}, int64[1] rows = {{{rows}}},
 bool yes = {{1}}> {{
    table = ConstantOfShape(rows)
    count = Size(x)
    a_end, b_end, picked = Loop(trips, yes, {starts}) <body = step (int64 i, bool go, int64 a, int64 b)
        => (bool again, int64 a_next, int64 b_next, float item) {{
        {body}
    }}>
    {after}
}}
"""
FOREVER = "again = Identity(go) "


@dataclass
class Loop:
    """It is safe with a table of `rows`, and not with one row less."""

    body: str
    rows: int
    trips: int = 1000
    starts: str = "zero, zero"
    after: str = "last = Gather(table, zero)"
    needs_solver: bool = True


LOOPS = {
    # b - a stays 50, though neither has a constant step.
    "relational": Loop(
        FOREVER + "stride = Mod(i, two) a_next = Add(a, stride) b_next = Add(b, stride)"
        " at = Sub(b, a) item = Gather(table, at)",
        rows=51,
        starts="zero, fifty",
        needs_solver=False,
    ),
    # a is 0 or 50 by turns and b the other, so their product is 0.
    "disjunctive": Loop(
        FOREVER + "a_next = Identity(b) b_next = Identity(a) both = Mul(a, b) at = Add(both, fifty)"
        " item = Gather(table, at)",
        rows=51,
        starts="zero, fifty",
    ),
    # b waits until a is 50, so it ends no further than trips - 50.
    "phases": Loop(
        FOREVER + "a_next = Add(a, one) is_late = GreaterOrEqual(a, fifty) moved = Add(b, one)"
        " b_next = Where(is_late, moved, b) item = Gather(table, b)",
        rows=50,
        trips=100,
    ),
    # a is the sum of the first odd numbers, a square.
    "polynomial": Loop(
        FOREVER + "b_next = Add(b, one) odd = Add(b, b_next) a_next = Add(a, odd) item = Gather(table, a)",
        rows=99 * 99 + 1,
        trips=100,
    ),
    "after the loop": Loop(
        FOREVER + "stride = Mod(i, two) a_next = Add(a, stride) b_next = Add(b, stride) item = Gather(table, zero)",
        rows=51,
        starts="zero, fifty",
        after="gap = Sub(b_end, a_end) last = Gather(table, gap)",
        needs_solver=False,
    ),
}


def check(folder: Path, loop: Loop, rows: int, *options: str) -> Any:
    (folder / "m.onnxtxt").write_text(MODEL.format(**vars(loop) | {"rows": rows}), encoding="utf-8")
    command = [str(BINARY), "check", "m.onnxtxt", "--range", f"trips=0..{loop.trips}", "--format", "json", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", LOOPS)
def test_the_last_row_that_is_read_decides(tmp_path: Path, name: str) -> None:
    loop = LOOPS[name]
    assert check(tmp_path, loop, loop.rows)["findings"] == []
    findings = check(tmp_path, loop, loop.rows - 1)["findings"]
    assert [(finding["rule"], finding["status"]) for finding in findings] == [("index", "violated")]


@pytest.mark.parametrize("name", LOOPS)
def test_without_a_solver_the_report_says_what_is_missing(
    tmp_path: Path, name: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("PATH", str(tmp_path))
    loop = LOOPS[name]
    report = check(tmp_path, loop, loop.rows)
    assert report["verdict"] == ("unknown" if loop.needs_solver else "proved")
    assert ("z3-solver" in json.dumps(report)) == loop.needs_solver


def test_a_counter_that_overflows_proves_nothing(tmp_path: Path) -> None:
    # Both double, so they are equal in the integers. In int64 they wrap after 63 trips.
    loop = Loop(
        FOREVER + "a_next = Mul(a, two) b_next = Add(b, b) at = Sub(b, a) item = Gather(table, at)",
        rows=1,
        starts="one, one",
    )
    assert "int-overflow" in [finding["rule"] for finding in check(tmp_path, loop, loop.rows)["findings"]]
