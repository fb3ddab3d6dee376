"""The commands that give a verdict, a contract or a text."""

from collections.abc import Sequence
from typing import Literal

from . import _binary
from ._call import AnyContract, File, Model, Precision, Runtime, calling
from ._contract import Contract
from ._report import Comparison, Report


def check(
    model: Model,
    contract: AnyContract = None,
    *,
    runtime: Runtime | None = None,
    precision: Precision | None = None,
    profile: Literal["sonnx"] | None = None,
    tight: bool = False,
    rounding: bool = False,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> Report:
    """Checks a model under a contract: a file, a dict with the file's structure, or what `infer` gave.

    Raises `InputError` if either cannot be read, or if a folder holds several models.
    """
    with calling("check") as call:
        done = call(
            [model],
            contract,
            format="json",
            runtime=runtime,
            precision=precision,
            profile=profile,
            tight=tight,
            rounding=rounding,
            witness_dir=witness_dir or call.folder,
            timeout=timeout,
        )
        reports = _reports(done.stdout, keeps_files=bool(witness_dir))
    if len(reports) != 1:
        raise _binary.InputError(f"name one of these models: {', '.join(report.data['file'] for report in reports)}")
    return reports[0]


def check_programs(
    files: Sequence[File],
    contract: AnyContract = None,
    *,
    include: Sequence[File] = (),
    define: Sequence[str] = (),
    link: bool = False,
    abi: Literal["lp64", "ilp32", "llp64"] | None = None,
    solver: File | None = None,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> list[Report]:
    """Checks files of C or of Horn clauses, and gives a report for each. With `link`, C files are one program."""
    with calling("check") as call:
        options = {"I": list(include), "D": list(define), "solver": solver, "witness_dir": witness_dir}
        done = call(files, contract, format="json", link=link, abi=abi, timeout=timeout, **options)
        return _reports(done.stdout, keeps_files=True)


def _reports(lines: str, *, keeps_files: bool) -> list[Report]:
    return [Report._read(line, keeps_files=keeps_files) for line in lines.split("\n") if line]


def compare(
    original: Model,
    other: Model,
    contract: AnyContract = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    runtime: Runtime | None = None,
    witness_dir: File | None = None,
    timeout: float | None = None,
) -> Comparison:
    """Whether `other` computes what `original` does, for every input in the contract.

    Raises `InputError` if their inputs or outputs do not correspond.
    """
    with calling("compare") as call:
        options = {"rtol": rtol, "atol": atol, "runtime": runtime, "timeout": timeout}
        done = call([original, other], contract, format="json", witness_dir=witness_dir or call.folder, **options)
        return Comparison._read(done.stdout, keeps_files=bool(witness_dir))


def infer(
    model: Model,
    contract: AnyContract = None,
    *,
    runtime: Runtime | None = None,
    precision: Precision | None = None,
    timeout: float | None = None,
) -> Contract:
    """The weakest contract found under which `check` proves the model, starting from the given one."""
    with calling("infer") as call:
        done = call([model], contract, runtime=runtime, precision=precision, timeout=timeout)
    return Contract(done.stdout, proves=done.returncode == 0)


def show(model: Model, contract: AnyContract = None, *, tight: bool = False) -> str:
    """The model's graph, with each tensor's proved shape and range. `Report.tensors` has the same as data."""
    with calling("show") as call:
        return call([model], contract, tight=tight).stdout


def explain(rule: str) -> str:
    """What a rule means, with an example and the usual repairs."""
    return _binary.run(["explain", "--", rule]).stdout
