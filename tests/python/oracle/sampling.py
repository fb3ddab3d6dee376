"""Draws inputs inside a contract, leaning toward the places where models break."""

import math
from typing import Any

import numpy as np
import onnx

from . import product

Arrays = dict[str, Any]
Contract = dict[str, Any]


def inputs_of(model: onnx.ModelProto) -> dict[str, tuple[Any, list[int | str]]]:
    """Element type and dims of each input; a dynamic dim is given by its name."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return {
        value.name: (
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
            [
                dim.dim_value
                if dim.HasField("dim_value") and dim.dim_value >= 0
                else dim.dim_param or f"{value.name}[{axis}]"
                for axis, dim in enumerate(value.type.tensor_type.shape.dim)
            ],
        )
        for value in model.graph.input
        if value.name not in weights
    }


def span(entry: Any) -> tuple[Any, Any]:
    return (entry[0], entry[1]) if isinstance(entry, list) else (entry, entry)


def dim_span(name: str, contract: Contract) -> tuple[Any, Any]:
    return span(contract.get("dims", {}).get(name, [1, math.inf]))


def input_range(name: str, dtype: Any, contract: Contract) -> tuple[Any, Any]:
    low, high = span(contract.get("inputs", {}).get(name, {}).get("range", [-math.inf, math.inf]))
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return float(dtype.type(max(low, -largest))), float(dtype.type(min(high, largest)))
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(max(low, least)), int(min(high, most))


def dims_allowed(dims: dict[str, int], contract: Contract) -> bool:
    return all(
        dim_span(name, contract)[0] <= size <= dim_span(name, contract)[1] for name, size in dims.items()
    ) and all(product.evaluate(condition, dims) for condition in contract.get("require", []))


def inside(model: onnx.ModelProto, contract: Contract, inputs: Arrays) -> bool:
    dims: dict[str, int] = {}
    for name, (dtype, shape) in inputs_of(model).items():
        value = inputs.get(name)
        if value is None or value.dtype != dtype or value.ndim != len(shape):
            return False
        sizes = [
            dims.setdefault(dim, size) if isinstance(dim, str) else dim
            for dim, size in zip(shape, value.shape, strict=True)
        ]
        if tuple(sizes) != value.shape or not values_allowed(name, value, contract):
            return False
    return dims_allowed(dims, contract)


def values_allowed(name: str, value: Any, contract: Contract) -> bool:
    entry = contract.get("inputs", {}).get(name, {})
    if "ascending" in entry and (np.diff(value) < int(entry["ascending"] == "strictly")).any():
        return False
    present = value[~np.isnan(value)] if entry.get("may_be_nan") else value
    low, high = input_range(name, value.dtype, contract)
    is_listed = "one_of" not in entry or np.isin(present, entry["one_of"]).all()
    return bool(is_listed and ((low <= present) & (present <= high)).all())


def sample_dims(model: onnx.ModelProto, contract: Contract, rng: np.random.Generator, largest: int) -> dict[str, int]:
    """One dim may grow up to `largest`; the others stay small, so that every tensor fits in memory at once."""
    names = sorted({dim for _, shape in inputs_of(model).values() for dim in shape if isinstance(dim, str)})
    for _ in range(1000):
        dims, free = {}, rng.integers(len(names) + 1)
        for index, name in enumerate(names):
            low, high = dim_span(name, contract)
            reach = largest if index == free else 0 if free < len(names) else 1 if "batch" in name else 32
            top = int(max(low, min(high, low + reach, largest)))
            dims[name] = int(rng.choice([low, top, rng.integers(low, top, endpoint=True)]))
        for condition in contract.get("require", []):
            nudged = str(rng.choice(product.names_in(condition)))
            nearby = (dims[nudged] + sign * step for step in range(2048) for sign in (1, -1))
            dims[nudged] = next(
                (n for n in nearby if n >= 0 and product.evaluate(condition, dims | {nudged: n})), dims[nudged]
            )
        if dims_allowed(dims, contract):
            return dims
    raise SystemExit("found no dims that satisfy the contract")


def sample_inputs(model: onnx.ModelProto, contract: Contract, dims: dict[str, int], rng: np.random.Generator) -> Arrays:
    inputs, shared_seed, alike = {}, rng.integers(2**32), rng.random() < 0.15
    for name, (dtype, shape) in inputs_of(model).items():
        size = [dims[dim] if isinstance(dim, str) else dim for dim in shape]
        draw = np.random.default_rng(shared_seed) if alike else rng
        inputs[name] = np.asarray(sample_values(dtype, size, *input_range(name, dtype, contract), draw)).astype(dtype)
        entry = contract.get("inputs", {}).get(name, {})
        if "one_of" in entry:
            inputs[name] = np.asarray(draw.choice(entry["one_of"], size), dtype)
        if entry.get("may_be_nan"):
            inputs[name][draw.random(size) < draw.choice([0, 0.3, 1])] = np.nan
    return inputs


def sample_values(dtype: Any, size: list[int], low: Any, high: Any, rng: np.random.Generator) -> Any:
    corners = np.where(rng.random(size) < 0.5, low, high)
    flat = np.full(size, [low, high, min(max(0, low), high)][rng.integers(3)])
    if dtype.kind != "f":
        return [rng.integers(low, high, size, endpoint=True), corners, flat][rng.choice([0, 0, 1, 2])]
    share = rng.random(size)
    uniform = low * (1 - share) + high * share
    tiny = uniform * 2.0 ** rng.uniform(math.log2(np.finfo(dtype).smallest_subnormal), 0)
    spikes = np.where(rng.random(size) < 0.02, uniform, 0)
    almost_flat = (low * 0.1 + high * 0.9) * (1 - 1e-4 * share)
    return np.clip([uniform, corners, flat, tiny, spikes, almost_flat][rng.choice([0, 0, 1, 2, 3, 4, 5])], low, high)
