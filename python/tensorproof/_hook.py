"""The hook for pre-commit: `check`, with each contract among the arguments replaced by the file that it is for."""

import subprocess
import sys
from pathlib import Path

from . import _binary

CONTRACT = ".contract.toml"
SUBJECTS = (".onnx", ".onnxtxt", ".c")


def arguments(words: list[str]) -> list[str]:
    """A contract with nothing beside it stays, and `check` refuses it."""
    result: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        is_file = word.endswith((CONTRACT, *SUBJECTS)) and not word.startswith("-") and previous != "--contract"
        result += [file for file in _subjects(word) if file not in result] if is_file else [word]
    return result


def _subjects(file: str) -> list[str]:
    beside = (file.removesuffix(CONTRACT) + extension for extension in SUBJECTS if file.endswith(CONTRACT))
    return [own for own in beside if Path(own).is_file()] or [file]


if __name__ == "__main__":
    sys.exit(subprocess.call([_binary.find(), "check", *arguments(sys.argv[1:])]))
