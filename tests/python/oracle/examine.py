"""Holds what tensorproof claims of a model against real runs in ONNX Runtime.

Samples inputs inside the contract and checks every reported shape and range and every proof,
and replays every witness. With --rounding, the outputs' error bounds are held against runs in float64.
As a program, it prints the false claims and the precision reached; unknown options go to `tensorproof check`.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tomllib

from . import product
from .arena import overlaps
from .failures import Runtime, can_show, leading_to, name_of, reference_run, within
from .sampling import Arrays, Contract, inputs_of, inside, sample_dims, sample_inputs

REPLAYED = ("shape", "index", "div-zero", "runtime", "non-finite", "int-overflow", "range")
FLOAT16_MAX = 65504.0


def bounds(facts: dict[str, Any]) -> tuple[Any, Any]:
    low, high = (float(end) if isinstance(end, str) else end for end in facts.get("range") or ("-inf", "inf"))
    return low, high


@dataclass
class Tally:
    """What the runs showed: false claims, and how close the true ones come."""

    faults: list[str] = field(default_factory=list)
    resolved: dict[str, bool] = field(default_factory=dict)
    largest_seen: dict[str, float] = field(default_factory=dict)

    def compare_shape(
        self, name: str, claimed: Any, actual: tuple[int, ...], dims: dict[str, int], known: dict[str, int]
    ) -> None:
        """`dims` holds the input dims; `known` also gathers data-dependent sizes as they appear."""
        self.resolved[name] = claimed is not None and all(
            isinstance(dim, int) or (dim is not None and set(product.names_in(dim)) <= dims.keys()) for dim in claimed
        )
        if claimed is None:
            return
        if len(claimed) != len(actual):
            self.faults.append(f"{name}: shape {claimed} claimed, {actual} seen")
            return
        for dim, size in zip(claimed, actual, strict=True):
            if dim is None:
                continue
            unbound = [symbol for symbol in product.names_in(str(dim)) if symbol not in known]
            if unbound == [str(dim).strip("`")]:
                known[unbound[0]] = size
            elif not unbound and product.evaluate(str(dim), known) != size:
                self.faults.append(f"{name}: shape {claimed} claimed, {actual} seen with {dims}")

    def compare_values(self, name: str, facts: dict[str, Any], value: Any) -> None:
        if value.dtype.kind == "f" and np.isnan(value).any():
            if not facts.get("may_be_nan", True):
                self.faults.append(f"{name}: NaN seen, none claimed possible")
            value = value[~np.isnan(value)]
        if value.dtype.kind not in "fiub" or value.size == 0:
            return
        least, most = value.min().item(), value.max().item()
        low, high = bounds(facts)
        if least < low or most > high:
            self.faults.append(f"{name}: range [{low}, {high}] claimed, [{least}, {most}] seen")
        if value.dtype.kind == "f":
            self.largest_seen[name] = max(self.largest_seen.get(name, 0.0), abs(least), abs(most))


def shows_failure(model: onnx.ModelProto, contract: Contract, rule: str, node: str, inputs: Arrays) -> bool:
    holder = next((top for top in model.graph.node if node in map(name_of, within(top))), None)
    if holder is None or not can_show(rule, holder):
        return holder is not None
    try:
        runtime = Runtime(leading_to(model, holder))
    except Exception as refusal:
        return rule == "runtime" or rule == "shape" and node in str(refusal)
    values, seen = runtime.run(contract, inputs)
    if rule == "non-finite" and passes_on_a_constant(runtime, holder, values):
        return True
    # ONNX Runtime's errors do not say whether the standard is on its side.
    rule = "shape" if rule == "runtime" else rule
    expected = {(rule, node), (rule, name_of(holder))}
    if not expected & seen and any(value.dtype == np.float16 for value in values.values()):
        seen = runtime.failures_in_true_float16(inputs)
    return bool(expected & seen)


def passes_on_a_constant(runtime: Runtime, node: onnx.NodeProto, values: Arrays) -> bool:
    """Whether the node's result is not finite, and neither is a constant that it depends on."""

    def is_spoilt(value: Any) -> bool:
        return value is not None and value.dtype.kind == "f" and not np.isfinite(value).all()

    read = {name for earlier in runtime.model.graph.node for name in earlier.input}
    return any(is_spoilt(runtime.weights.get(name)) for name in read) and any(
        map(is_spoilt, map(values.get, node.output))
    )


def witness_faults(model: onnx.ModelProto, contract: Contract, report: product.Report) -> Iterator[str]:
    for finding in report["findings"]:
        if finding["status"] != "violated" or finding["rule"] not in REPLAYED:
            continue
        what = f"{finding['rule']} at {finding['node']}"
        if not finding.get("witness"):
            yield f"{what}: violated without a witness"
        elif not inside(model, contract, inputs := dict(np.load(finding["witness"]))):
            yield f"{what}: the witness lies outside the contract"
        elif not shows_failure(model, contract, finding["rule"], finding["node"], inputs):
            yield f"{what}: the witness runs without that failure"


def in_float64(model: onnx.ModelProto, inputs: Arrays) -> Arrays:
    wide = onnx.ModelProto()
    wide.CopyFrom(model)
    constants = [attribute.t for node in wide.graph.node for attribute in node.attribute if attribute.HasField("t")]
    for tensor in [*wide.graph.initializer, *constants]:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype(np.float64), tensor.name)
            )
    for attribute in (attribute for node in wide.graph.node if node.op_type == "Cast" for attribute in node.attribute):
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = onnx.TensorProto.DOUBLE
    return reference_run(
        wide, {name: x.astype(np.float64) if x.dtype == np.float32 else x for name, x in inputs.items()}
    )


def activations(model: onnx.ModelProto) -> set[str]:
    """The tensors that depend on an input."""
    reached = set(inputs_of(model))
    for node in model.graph.node:
        if reached.intersection(node.input):
            reached.update(node.output)
    return reached


def examine(path: Path, contract_path: Path, *options: str, samples: int = 8, largest: int = 512) -> dict[str, Any]:
    model, contract = onnx.load(path), tomllib.loads(contract_path.read_text())
    tally, rng, rounding = Tally(), np.random.default_rng(0), "--rounding" in options
    with tempfile.TemporaryDirectory() as folder:
        report = product.check(path, "--contract", contract_path, "--witness-dir", folder, *options)
        tally.faults += witness_faults(model, contract, report)
    tensors, runtime = report["tensors"], Runtime(model)
    buffers = {buffer["tensor"]: buffer for buffer in (report.get("memory") or {}).get("buffers", [])}
    tally.faults += overlaps(model, buffers)
    open_rules = {finding["rule"] for finding in report["findings"]}
    harmless = {(entry["rule"], entry["node"]) for entry in report.get("harmless", [])}
    errors_seen = {output.name: 0.0 for output in model.graph.output if rounding}
    for _ in range(samples):
        dims = sample_dims(model, contract, rng, largest)
        inputs = sample_inputs(model, contract, dims, rng)
        values, seen = runtime.run(contract, inputs)
        if not values and open_rules & {"shape", "index", "div-zero", "runtime"}:
            continue
        # A NaN that reaches an output did harm, whatever the report says.
        spoilt = any(np.isnan(values[output.name]).any() for output in model.graph.output if output.name in values)
        for rule, node in seen if spoilt else seen - harmless:
            if not open_rules & {rule, "unsupported"}:
                tally.faults.append(f"{rule} at {node}: fails with {dims}, and was proved")
        known = dict(dims)
        for name, value in values.items():
            tally.compare_shape(name, tensors.get(name, {}).get("shape"), value.shape, dims, known)
            tally.compare_values(name, tensors.get(name, {}), value)
            if name in buffers and value.nbytes > buffers[name]["bytes"]:
                tally.faults.append(f"{name}: {buffers[name]['bytes']} bytes planned, {value.nbytes} seen")
        exact = in_float64(model, inputs) if rounding and values else {}
        for name in errors_seen.keys() & exact.keys():
            errors_seen[name] = max(errors_seen[name], float(np.abs(values[name] - exact[name]).max()))

    claimed = {
        name: max(map(abs, bounds(tensors.get(name, {})))) for name in activations(model) if name in tally.largest_seen
    }
    ratios = [claimed[name] / tally.largest_seen[name] for name in claimed if tally.largest_seen[name] > 0]
    errors = {name: {"claimed": float(tensors[name]["error"]), "seen": seen} for name, seen in errors_seen.items()}
    tally.faults += [
        f"{name}: rounding error {error}" for name, error in errors.items() if error["seen"] > error["claimed"]
    ]
    return {
        "verdict": report["verdict"],
        "findings": [(finding["status"], finding["rule"], finding["node"]) for finding in report["findings"]],
        "proved": {rule: counts["proved"] for rule, counts in report.get("summary", {}).items()},
        "buffers": len(buffers),
        "false_claims": list(dict.fromkeys(tally.faults)),
        "shapes_resolved": statistics.fmean(tally.resolved.values()) if tally.resolved else None,
        "median_bound_over_seen": statistics.median(ratios) if ratios else None,
        "within_float16": statistics.fmean(bound <= FLOAT16_MAX for bound in claimed.values()) if claimed else None,
        "output_bounds": {output.name: claimed.get(output.name) for output in model.graph.output},
        "rounding": errors,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("contract", type=Path)
    parser.add_argument("--samples", type=int, default=8)
    parser.add_argument("--largest", type=int, default=512, help="the largest dim to sample")
    args, options = parser.parse_known_args()
    if any(option.startswith("--precision") for option in options):
        parser.error("the runs are in the file's own precision; examine the model that `convert` writes")
    try:
        result = examine(args.model, args.contract, *options, samples=args.samples, largest=args.largest)
    except product.ProductError as error:
        print(error)
        return 1
    print(json.dumps(result | {"findings": result["findings"][:10], "false_claims": result["false_claims"][:10]}))
    return 1 if result["false_claims"] else 0


if __name__ == "__main__":
    sys.exit(main())
