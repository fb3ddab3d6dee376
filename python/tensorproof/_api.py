"""The commands that give a verdict, a contract or a text."""

import os
from collections.abc import Sequence
from typing import Literal

from . import _binary
from ._call import Abi, AnyContract, File, Model, Precision, Runtime, calling
from ._contract import Contract
from ._report import Comparison, Report, Reports


def check(
    model: Model,
    contract: AnyContract = None,
    *,
    folder: File | None = None,
    runtime: Runtime | None = None,
    precision: Precision | None = None,
    profile: Literal["sonnx"] | None = None,
    tight: bool = False,
    rounding: bool = False,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> Report:
    """Checks a model under a contract: a file, a dict with the file's structure, or what `infer` gave.

    The configuration files of `folder`, or of a folder that stands for the model, complete the contract.
    Raises `InputError` if either cannot be read, or if a folder holds several models.
    """
    options = {"runtime": runtime, "precision": precision, "profile": profile, "tight": tight, "rounding": rounding}
    reports = _check_models(model, contract, witness_dir, folder=folder, timeout=timeout, **options)
    if len(reports) != 1:
        files = ", ".join(str(report.file) for report in reports)
        raise _binary.InputError(f"use `check_folder`, or name one of these models: {files}")
    return reports[0]


def check_folder(
    folder: File,
    contract: AnyContract = None,
    *,
    runtime: Runtime | None = None,
    precision: Precision | None = None,
    profile: Literal["sonnx"] | None = None,
    tight: bool = False,
    rounding: bool = False,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> Reports:
    """Checks every model below a folder, for the inputs that its configuration files state."""
    options = {"runtime": runtime, "precision": precision, "profile": profile, "tight": tight, "rounding": rounding}
    return _check_models(folder, contract, witness_dir, timeout=timeout, **options)


def _check_models(model: Model, contract: AnyContract, witness_dir: File | None, **options: object) -> Reports:
    with calling("check") as call:
        done = call([model], contract, format="json", witness_dir=witness_dir or call.folder, **options)
        return _reports(done.stdout, keeps_files=bool(witness_dir))


def check_programs(
    files: File | Sequence[File],
    contract: AnyContract = None,
    *,
    include: Sequence[File] = (),
    define: Sequence[str] = (),
    link: bool = False,
    abi: Abi | None = None,
    ideal: bool = False,
    solver: File | None = None,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> Reports:
    """Checks files of C or of Horn clauses, and gives a report for each. With `link`, C files are one program."""
    with calling("check") as call:
        options = {"I": list(include), "D": list(define), "solver": solver, "witness_dir": witness_dir}
        files = [files] if isinstance(files, str | os.PathLike) else files
        done = call(files, contract, format="json", link=link, abi=abi, ideal=ideal, timeout=timeout, **options)
        return _reports(done.stdout, keeps_files=True)


def _reports(lines: str, *, keeps_files: bool) -> Reports:
    return Reports(Report._read(line, keeps_files=keeps_files) for line in lines.split("\n") if line)


def compare(
    original: Model,
    other: Model,
    contract: AnyContract = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    folder: File | None = None,
    runtime: Runtime | None = None,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> Comparison:
    """Whether `other` computes what `original` does, for every input in the contract.

    Raises `InputError` if their inputs or outputs do not correspond.
    """
    with calling("compare") as call:
        options = {"rtol": rtol, "atol": atol, "folder": folder, "runtime": runtime, "timeout": timeout}
        done = call([original, other], contract, format="json", witness_dir=witness_dir or call.folder, **options)
        return Comparison._read(done.stdout, keeps_files=bool(witness_dir))


def infer(
    model: Model,
    contract: AnyContract = None,
    *,
    folder: File | None = None,
    runtime: Runtime | None = None,
    precision: Precision | None = None,
    include: Sequence[File] = (),
    define: Sequence[str] = (),
    abi: Abi | None = None,
    timeout: float | None = None,
) -> Contract:
    """The weakest contract found under which `check` proves the model, starting from the given one.

    For C, to which `include`, `define` and `abi` apply, it holds a precondition for each function.
    """
    with calling("infer") as call:
        options = {"I": list(include), "D": list(define), "abi": abi, "folder": folder, "timeout": timeout}
        done = call([model], contract, runtime=runtime, precision=precision, **options)
    return Contract(done.stdout, proves=done.returncode == 0)


def show(model: Model, contract: AnyContract = None, *, folder: File | None = None, tight: bool = False) -> str:
    """The model's graph, with each tensor's proved shape and range. `Report.tensors` has the same as data."""
    with calling("show") as call:
        return call([model], contract, folder=folder, tight=tight).stdout


def explain(rule: str) -> str:
    """What a rule means, with an example and the usual repairs."""
    return _binary.run(["explain", "--", rule]).stdout
