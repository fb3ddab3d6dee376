"""The language server in a real editor."""

import json
import os
import subprocess
from pathlib import Path

from reporting import BINARY, CLAUSES, CONTRACT, KERNEL, check, write_model


def edit(file: Path, fix_lines: str = "") -> list[dict]:
    """The diagnostics and hints before and after the first quick fix on each of these lines."""
    folders = {f"XDG_{kind}_HOME": str(file.parent) for kind in ("CACHE", "DATA", "STATE")}
    done = subprocess.run(
        ["nvim", "--headless", "--clean", "-n", file.name, "-S", Path(__file__).with_name("editor.lua")],
        cwd=file.parent,
        env=os.environ | folders | {"TENSORPROOF": str(BINARY), "FIX_LINES": fix_lines},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_quick_fix_clears_the_diagnostic_on_a_dim_that_is_too_wide(tmp_path: Path) -> None:
    # The emoji takes 4 bytes and 2 UTF-16 units, so a wrong count would misplace the diagnostic.
    contract = CONTRACT.replace("[dims]\nlength = [1, 6]", '# Sizes\ndims = { "😀" = 1, length = [1, 6] }')
    model = tmp_path / write_model(tmp_path, "m", contract=contract)
    model.write_text(model.read_text().replace("(int64[length] ids", '(int64[length] ids, float["😀"] extra'), "utf-8")
    before, after = edit(tmp_path / "m.contract.toml", "2")
    [found] = before["diagnostics"]
    assert found["marked"] == "[1, 6]" and "safe when: length <= 4" in found["message"]
    assert after["diagnostics"] == []
    assert (tmp_path / "m.contract.toml").read_text("utf-8") == contract.replace("[1, 6]", "[1, 4]")


def test_c_is_proved_once_its_inferred_precondition_and_invariants_are_written(tmp_path: Path) -> None:
    (tmp_path / "k.c").write_text(KERNEL)
    before, after = edit(tmp_path / "k.c", "5 5")
    assert [found["marked"] for found in before["diagnostics"]] == ["x[k + 1]"]
    assert [(hint["line"], hint["label"].split()[0]) for hint in before["hints"]] == [(2, "requires"), (4, "invariant")]
    assert after["diagnostics"] == [] and [hint["label"] for hint in after["hints"]] == ["proved"]
    assert "  /*@ loop invariant " in (tmp_path / "k.c").read_text()
    check(tmp_path, "k.c", status=0)


def test_a_contract_for_c_is_checked_against_the_code_beside_it(tmp_path: Path) -> None:
    (tmp_path / "k.c").write_text("int half(int x) { return x / 2; }\n")
    (tmp_path / "k.contract.toml").write_text("[functions.half]\nensures = ['\\result >= 0']\n")
    [found] = edit(tmp_path / "k.contract.toml")[0]["diagnostics"]
    assert "\\result >= 0" in found["marked"] and found["message"].startswith("violated")


def test_horn_clauses_get_their_invariant_or_their_counterexample(tmp_path: Path) -> None:
    (tmp_path / "h.smt2").write_text(CLAUSES)
    before, after = edit(tmp_path / "h.smt2", "2")
    [hint] = before["hints"]
    assert hint["line"] == 2 and hint["label"].startswith("(define-fun count ")
    assert f"; {hint['label']}\n(declare-fun count" in (tmp_path / "h.smt2").read_text()
    assert after == {"diagnostics": [], "hints": []}
    (tmp_path / "h.smt2").write_text(CLAUSES.replace("(> n 9)", "(> n 8)"))
    [found] = edit(tmp_path / "h.smt2")[0]["diagnostics"]
    assert "(> n 8)" in found["marked"] and "is reached" in found["message"]
