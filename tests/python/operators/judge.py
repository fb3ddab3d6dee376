"""Runs the binary on one small model, and compares what it computes and claims with known outputs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from oracle import product
from oracle.product import Report

Array = np.ndarray[Any, Any]
# Relative, then absolute.
Tolerance = tuple[float, float]


def run(model: onnx.ModelProto, inputs: Sequence[Array], folder: Path) -> list[Array] | str:
    """The outputs, or why the run stopped."""
    onnx.save(model, folder / "run.onnx")
    for position, (value, info) in enumerate(zip(inputs, model.graph.input, strict=False)):
        onnx.save_tensor(onnx.numpy_helper.from_array(value, info.name), folder / f"input_{position}.pb")
    done = product.call("run", folder / "run.onnx", "--inputs", folder, "--outputs", folder)
    assert done.returncode in (0, 1, 3), f"run: exit {done.returncode}: {done.stderr[-300:]}"
    if done.returncode != 0:
        return " ".join((done.stdout + done.stderr).split())[:300]
    files = [folder / f"output_{position}.pb" for position in range(len(model.graph.output))]
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def check(model: onnx.ModelProto, contract: str, folder: Path, *options: str | Path) -> Report:
    onnx.save(model, folder / "check.onnx")
    (folder / "contract.toml").write_text(contract)
    return product.check(folder / "check.onnx", "--contract", folder / "contract.toml", "--jobs", "1", *options)


def hull(name: str, value: Array) -> str:
    """A contract's entry for the least range that holds the elements."""
    low, high = (float(end) if value.dtype.kind == "f" else int(end) for end in (value.min(), value.max()))
    return f"[inputs.{json.dumps(name)}]\nrange = [{low!r}, {high!r}]\n"


def unproved(report: Report, *rules: str) -> list[str]:
    return [f"{found['rule']}: {found['message']}" for found in report["findings"] if found["rule"] in rules]


def assert_equal(found: Array, expected: Array, tolerance: Tolerance) -> None:
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (
        f"run: {found.dtype}{found.shape} for {expected.dtype}{expected.shape}"
    )
    if expected.dtype.kind in "OU" or tolerance == (0, 0):
        same = found == expected
    else:
        same = np.isclose(found.astype(np.float64), expected.astype(np.float64), *tolerance, equal_nan=True)
    assert same.all(), f"run: {found[~same][:4]} for {expected[~same][:4]}, at {np.argwhere(~same)[:2].tolist()}"


def evaluate(size: int | str | None, dims: dict[str, int]) -> int | None:
    """None for a size that is unknown or depends on data."""
    is_known = size is not None and dims.keys() >= set(product.names_in(str(size)))
    return product.evaluate(str(size), dims) if is_known else None


def assert_claims_hold(claims: Report, value: Array, dims: dict[str, int], tolerance: Tolerance) -> None:
    """The tensor has the shape, the range and the freedom from NaN that the report claims."""
    if claims["shape"] is not None:
        sizes = [evaluate(size, dims) for size in claims["shape"]]
        agrees = len(sizes) == value.ndim and all(a in (None, b) for a, b in zip(sizes, value.shape, strict=True))
        assert agrees, f"false claim: shape {claims['shape']} for {value.shape} at {dims}"
    if value.dtype.kind in "OU":
        return
    numbers = value.astype(np.float64).ravel()
    assert claims["may_be_nan"] or not np.isnan(numbers).any(), "false claim: no NaN"
    numbers = numbers[~np.isnan(numbers)]
    low, high = map(float, claims["range"] or ("-inf", "inf"))
    inside = np.allclose(np.clip(numbers, low, high), numbers, *tolerance)
    assert inside, f"false claim: range {claims['range']} for [{numbers.min()}, {numbers.max()}]"
