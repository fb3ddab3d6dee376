"""The language server in a real editor."""

import json
import os
import subprocess
from pathlib import Path

from reporting import BINARY, CONTRACT, write_model


def test_a_quick_fix_clears_the_diagnostic_on_a_dim_that_is_too_wide(tmp_path: Path) -> None:
    # The emoji takes 4 bytes and 2 UTF-16 units, so a wrong count would misplace the diagnostic.
    contract = CONTRACT.replace("[dims]\nlength = [1, 6]", '# Sizes\ndims = { "😀" = 1, length = [1, 6] }')
    model = tmp_path / write_model(tmp_path, "m", contract=contract)
    model.write_text(model.read_text().replace("(int64[length] ids", '(int64[length] ids, float["😀"] extra'), "utf-8")
    script = Path(__file__).with_name("quick_fix.lua")
    folders = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CACHE", "DATA", "STATE")}
    done = subprocess.run(
        ["nvim", "--headless", "--clean", "-n", "m.contract.toml", "-S", script],
        cwd=tmp_path,
        env=os.environ | folders | {"TENSORPROOF": str(BINARY)},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["marked"] == "[1, 6]"
    assert "safe when: length <= 4" in seen["message"]
    assert (tmp_path / "m.contract.toml").read_text("utf-8") == contract.replace("[1, 6]", "[1, 4]")
