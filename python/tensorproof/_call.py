"""Turns models and contracts in memory into the files and words of a command."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Protocol

from . import _binary
from ._contract import Contract, to_toml


class ModelProto(Protocol):
    """An `onnx.ModelProto`, without depending on the onnx package."""

    def SerializeToString(self) -> bytes: ...


File = str | os.PathLike[str]
Model = File | ModelProto
AnyContract = File | Mapping[str, Any] | Contract | None
Precision = Literal["f16", "bf16"]
Abi = Literal["lp64", "ilp32", "llp64"]
Runtime = Literal["onnxruntime", "standard"]


class Call:
    """A command, and a folder for its temporary files."""

    def __init__(self, command: str, folder: Path) -> None:
        self.command, self.folder = command, folder

    def __call__(
        self, models: Sequence[Model], contract: AnyContract = None, **options: object
    ) -> subprocess.CompletedProcess[str]:
        """An option that is `None` or `False` is left out, and one that is a list is repeated."""
        names = ["model"] if len(models) == 1 else ["original", "other"]
        files = [self._file(model, names[min(number, len(names) - 1)]) for number, model in enumerate(models)]
        if isinstance(contract, Mapping | Contract):
            text = contract.toml if isinstance(contract, Contract) else to_toml(contract)
            contract = self.folder / "contract.toml"
            contract.write_text(text, encoding="utf-8")
        words = [word for name, value in (options | {"contract": contract}).items() for word in _words(name, value)]
        return _binary.run([self.command, *words, "--", *files])

    def _file(self, model: Model, name: str) -> str:
        if isinstance(model, str | os.PathLike):
            return os.fspath(model)
        path = self.folder / f"{name}.onnx"
        path.write_bytes(model.SerializeToString())
        return str(path)


@contextmanager
def calling(command: str) -> Iterator[Call]:
    with tempfile.TemporaryDirectory() as folder:
        yield Call(command, Path(folder))


def _words(name: str, value: object) -> list[str]:
    option = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return [option] if value else []
    values = value if isinstance(value, list | tuple) else [value]
    return [f"{option}={os.fspath(own) if isinstance(own, os.PathLike) else own}" for own in values]
