#!/usr/bin/env python3
"""Counts the models that get a useful answer at first sight: proved, guarded, or violated with a witness that replays.

Each folder holds one export, with its configuration files or a NAME.contract.toml beside it.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

BINARY = os.environ.get("TENSORPROOF", "target/release/tensorproof")
USEFUL = ("proved", "guarded", "violated")


def call(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True, check=False)


def fails(model: str, witness: str) -> bool:
    """Whether ONNX Runtime stops on the witness, or gives an output that is not finite."""
    try:
        results = onnxruntime.InferenceSession(model).run(None, dict(np.load(witness)))
    except Exception:  # noqa: BLE001 - its errors share no narrower base
        return True
    floats = [result for result in results if isinstance(result, np.ndarray) and result.dtype.kind == "f"]
    return not all(np.isfinite(result).all() for result in floats)


def outcome(folder: Path, scratch: Path) -> str:
    done = call("check", folder, "--format", "json", "--witness-dir", scratch)
    if done.returncode not in (0, 1, 3) or len(done.stdout.splitlines()) != 1:
        return "not one readable model"
    report = json.loads(done.stdout)
    if report["verdict"] == "proved":
        return "proved"
    violated = [finding for finding in report["findings"] if finding["status"] == "violated"]
    if not all(fails(report["file"], finding["witness"]) for finding in violated if finding["witness"]):
        return "a witness does not show in the outputs"
    if any(not finding.get("needs_huge_input") for finding in violated):
        return "violated"
    return "guarded" if call("guard", folder, "--output", scratch / "guarded.onnx").returncode == 0 else "unknown"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    folders, useful = parser.parse_args().folders, 0
    onnxruntime.set_default_logger_severity(4)
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            start = time.perf_counter()
            result = outcome(folder, Path(scratch))
        useful += result in USEFUL
        print(f"{folder.name:24} {result:10} {time.perf_counter() - start:6.1f} s", flush=True)
    print(f"{useful} of {len(folders)} are proved, guarded or violated")


if __name__ == "__main__":
    main()
