"""Proves ONNX models safe for every input inside a contract.

>>> report = tensorproof.check("model.onnx", {"dims": {"batch": [1, 8]}})
>>> report.verdict
'proved'
"""

from ._api import check, infer
from ._binary import InputError
from ._contract import Contract
from ._report import Finding, Report

__all__ = ["Contract", "Finding", "InputError", "Report", "check", "infer"]
