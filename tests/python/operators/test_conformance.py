"""The operator tests of the ONNX standard, as the onnx package generates them."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase as StandardCase

from . import judge

RANDOM = re.compile("bernoulli|random|multinomial|training_dropout")
SIZE_DEPENDS_ON_DATA = re.compile("nonzero|unique|nonmaxsuppression")
# The standard leaves a float outside a 4- or 2-bit integer's range undefined, yet these expect a value for it.
UNDEFINED = re.compile(r"cast(like)?_FLOAT(16)?_to_U?INT[24]")
# This one divides by the part of a window that lies beyond the padding, against the text and against ONNX Runtime.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
SHAPES_ONLY = {"ImageDecoder", "RegexFullMatch"}


def standard_cases() -> list[StandardCase]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if is_in_scope(case)]


def is_in_scope(case: Any) -> bool:
    """No training or preview operators, and tensors at the model's boundary."""
    graph = case.model.graph
    return (
        not UNDEFINED.search(case.name)
        and case.name != DISPUTED
        and all(node.domain in ("", "ai.onnx.ml") and node.op_type not in SHAPES_ONLY for node in graph.node)
        and all(end.type.HasField("tensor_type") for end in [*graph.input, *graph.output])
    )


def arrays(values: Any) -> list[judge.Array]:
    loaded = [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]
    return [value.astype(object) if value.dtype.kind == "U" else value for value in loaded]


def tolerance(case: Any, expected: judge.Array) -> judge.Tolerance:
    if expected.dtype.kind in "iubO":
        return 0, 0
    relative = {"float16": 2**-8, "bfloat16": 2**-5}.get(expected.dtype.name, 0.0)
    cancelling = 1e-5 * float(np.abs(expected).max()) if re.search("dft|stft", case.name) else 0.0
    return max(case.rtol, relative), max(case.atol, relative / 8, 1e-6, cancelling)


def assert_runs(case: Any, folder: Path) -> None:
    inputs, outputs = map(arrays, case.data_sets[0])
    results = judge.run(case.model, inputs, folder)
    assert not isinstance(results, str), f"run: {results}"
    for found, expected in zip(results, outputs, strict=True):
        judge.assert_equal(found, found if RANDOM.search(case.name) else expected, tolerance(case, expected))


def assert_is_analysed(case: Any, folder: Path) -> None:
    """Large finite float inputs range over their data's hull; all others become constants."""
    inputs, outputs = map(arrays, case.data_sets[0])
    model, contract = onnx.ModelProto(), ""
    model.CopyFrom(case.model)
    del model.graph.input[:], model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    for value, info in zip(inputs, case.model.graph.input, strict=False):
        if value.dtype in (np.float16, np.float32, np.float64) and value.size > 8 and np.isfinite(value).all():
            model.graph.input.append(info)
            contract += judge.hull(info.name, value)
        else:
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, info.name))
    report = judge.check(model, contract, folder)
    still_open = judge.unproved(report, "unsupported", "shape", "index", "bounds", "uninit")
    assert not still_open, f"check: {still_open}"
    for expected, info in zip(outputs, model.graph.output, strict=True):
        claims = report["tensors"][info.name]
        judge.assert_claims_hold(claims, expected, {}, tolerance(case, expected))
        is_resolved = claims["shape"] == list(expected.shape) or SIZE_DEPENDS_ON_DATA.search(case.name)
        assert is_resolved, f"check: shape {claims['shape']} for {expected.shape}"
        if expected.dtype.kind != "O" and expected.size and np.isfinite(expected.astype(np.float64)).all():
            is_finite = np.isfinite([float(end) for end in claims["range"] or ["inf"]]).all()
            assert is_finite or judge.unproved(report, "non-finite"), f"check: no finite range for {info.name}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    metafunc.parametrize("case", standard_cases(), ids=lambda case: case.name)


def test_standard_case(case: StandardCase, tmp_path: Path) -> None:
    assert_runs(case, tmp_path)
    # The bodies of functions, written out, hold no new operator and take most of the time.
    if "_expanded" not in case.name or os.environ.get("TENSORPROOF_EXPANDED"):
        assert_is_analysed(case, tmp_path)
