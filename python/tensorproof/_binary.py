"""Finds and runs the tensorproof binary."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence

VERDICT_STATUSES = (0, 1, 3)
BAD_INPUT_STATUS = 2


class InputError(ValueError):
    """A model or contract cannot be read, or makes no sense."""


def run(arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([find(), *arguments], capture_output=True, encoding="utf-8", check=False)
    if done.returncode == BAD_INPUT_STATUS:
        raise InputError(done.stderr.strip())
    if done.returncode not in VERDICT_STATUSES:
        raise RuntimeError(f"tensorproof ended with status {done.returncode}\n{done.stderr}".strip())
    return done


def find() -> str:
    # The wheel puts the binary beside the interpreter's scripts, which a notebook may not have on PATH.
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = [*(sysconfig.get_path("scripts", scheme) for scheme in schemes), os.environ.get("PATH", "")]
    found = os.environ.get("TENSORPROOF") or shutil.which("tensorproof", path=os.pathsep.join(folders))
    if found is None:
        raise FileNotFoundError("the tensorproof binary is not installed; TENSORPROOF may name it")
    return found
