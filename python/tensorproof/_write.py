"""The commands that write something, and only with a proof."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from ._call import Abi, AnyContract, File, Model, Precision, Runtime, calling


@dataclass(frozen=True)
class Written:
    """`path` is `None` if there was no proof, and so nothing was written. `text` says what was done, or why not."""

    path: Path | None
    text: str

    def __bool__(self) -> bool:
        return self.path is not None

    def __repr__(self) -> str:
        return self.text


def convert(
    model: Model,
    output: File,
    contract: AnyContract = None,
    *,
    precision: Precision = "f16",
    folder: File | None = None,
    runtime: Runtime | None = None,
    timeout: float | None = None,
) -> Written:
    """Writes the model in 16-bit floats, keeping in float32 only what the proof needs."""
    with calling("convert") as call:
        options = {"precision": precision, "folder": folder, "runtime": runtime, "timeout": timeout}
        return _written(call([model], contract, output=output, **options), output)


def guard(
    model: Model,
    output: File,
    contract: AnyContract = None,
    *,
    report: File | None = None,
    folder: File | None = None,
    runtime: Runtime | None = None,
    timeout: float | None = None,
) -> Written:
    """Writes a model that is proved, by adding Clips and floors that ordinary inputs never reach. `report` is HTML."""
    with calling("guard") as call:
        options = {"report": report, "folder": folder, "runtime": runtime, "timeout": timeout}
        return _written(call([model], contract, output=output, **options), output)


def emit(
    model: Model,
    folder: File,
    contract: AnyContract = None,
    *,
    safety_only: bool = False,
    static: bool = False,
    abi: Abi | None = None,
    max_data_size: int | None = None,
    timeout: float | None = None,
) -> Written:
    """Writes the model as C with ACSL contracts."""
    with calling("emit") as call:
        options = {"safety_only": safety_only, "static": static, "abi": abi, "max_data_size": max_data_size}
        return _written(call([model], contract, out=folder, timeout=timeout, **options), folder)


def _written(done: subprocess.CompletedProcess[str], path: File) -> Written:
    return Written(Path(path) if done.returncode == 0 else None, done.stdout + done.stderr)
