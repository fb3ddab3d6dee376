"""`check` and `infer`."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from . import _binary
from ._contract import Contract, to_toml
from ._report import Report


class ModelProto(Protocol):
    """An `onnx.ModelProto`, without depending on the onnx package."""

    def SerializeToString(self) -> bytes: ...


File = str | os.PathLike[str]
AnyContract = File | Mapping[str, Any] | Contract | None


def check(
    model: File | ModelProto,
    contract: AnyContract = None,
    *,
    precision: Literal["f16", "bf16"] | None = None,
    tight: bool = False,
    rounding: bool = False,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> Report:
    """Checks a model under a contract: a file, a dict with the file's structure, or what `infer` gave.

    Raises `InputError` if either cannot be read.
    """
    flags = ["--format=json", *["--tight"] * tight, *["--rounding"] * rounding]
    options = {"precision": precision, "witness-dir": witness_dir and os.fspath(witness_dir), "timeout": timeout}
    return Report(json.loads(_call("check", model, contract, flags, options).stdout))


def infer(
    model: File | ModelProto,
    contract: AnyContract = None,
    *,
    precision: Literal["f16", "bf16"] | None = None,
    timeout: float | None = None,
) -> Contract:
    """The weakest contract found under which `check` proves the model, starting from the given one."""
    done = _call("infer", model, contract, [], {"precision": precision, "timeout": timeout})
    return Contract(done.stdout, proves=done.returncode == 0)


def _call(
    command: str, model: File | ModelProto, contract: AnyContract, flags: list[str], options: dict[str, Any]
) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        if not isinstance(model, str | os.PathLike):
            Path(folder, "model.onnx").write_bytes(model.SerializeToString())
            model = Path(folder, "model.onnx")
        if isinstance(contract, Mapping | Contract):
            text = contract.toml if isinstance(contract, Contract) else to_toml(contract)
            contract = Path(folder, "contract.toml")
            contract.write_text(text, encoding="utf-8")
        options = options | {"contract": contract and os.fspath(contract)}
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return _binary.run([command, *flags, *given, "--", os.fspath(model)])
