"""Calls the tensorproof binary."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

Report = dict[str, Any]

BINARY = os.environ.get("TENSORPROOF", "target/debug/tensorproof")
EXIT_STATUS = {"proved": 0, "violated": 1, "unknown": 3}
NAME = re.compile(r"`([^`]+)`|\b(?!(?:min|max|and|or|not)\b)([A-Za-z_]\w*)")


class ProductError(Exception):
    """The binary gave no usable answer."""


def call(*args: str | Path, timeout: float = 300) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ProductError(str(error)) from error


def check(path: Path, *options: str | Path, timeout: float = 300) -> Report:
    done = call("check", path, "--format", "json", *options, timeout=timeout)
    try:
        report: Report = json.loads(done.stdout)
        expected_status = EXIT_STATUS[report["verdict"]]
    except (ValueError, KeyError) as error:
        raise ProductError(f"exit {done.returncode}: {done.stderr.strip()[-200:]}") from error
    if done.returncode != expected_status:
        raise ProductError(f"verdict {report['verdict']} with exit {done.returncode}")
    return report


def names_in(expression: str) -> list[str]:
    return [quoted or plain for quoted, plain in NAME.findall(expression)]


def evaluate(expression: str, dims: dict[str, int]) -> int:
    """The value of a size expression or condition; KeyError for a name not in `dims`."""
    numeric = NAME.sub(lambda name: f"({dims[name[1] or name[2]]})", expression)
    return int(eval(numeric, {"__builtins__": {}, "min": min, "max": max}))
