"""Proves ONNX models safe for every input inside a contract.

>>> report = tensorproof.check("model.onnx", {"dims": {"batch": [1, 8]}})
>>> report.verdict
'proved'
"""

from ._api import check, check_folder, check_programs, compare, explain, infer, show
from ._binary import InputError
from ._contract import Contract
from ._report import AddedError, ComparedOutput, Comparison, Finding, Function, Invariant, Report, Reports, Tensor
from ._run import Run, run
from ._write import Written, convert, emit, guard

__all__ = [
    "AddedError",
    "ComparedOutput",
    "Comparison",
    "Contract",
    "Finding",
    "Function",
    "InputError",
    "Invariant",
    "Report",
    "Reports",
    "Run",
    "Tensor",
    "Written",
    "check",
    "check_folder",
    "check_programs",
    "compare",
    "convert",
    "emit",
    "explain",
    "guard",
    "infer",
    "run",
    "show",
]
