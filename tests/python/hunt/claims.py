"""Holds a case's verdict and ranges against the runtime, and then promises a little less than the runtime reached."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from oracle import product

from . import runtime
from .cases import Case
from .runtime import Isolated, Seen

# A proof of so small a graph takes far less. The rest would go to a search for a witness, which is of no use here.
PROOF_SECONDS = 0.25


def check(model: onnx.ModelProto, contract: str, folder: Path, seconds: float = 20) -> product.Report:
    onnx.save(model, folder / "model.onnx")
    (folder / "model.contract.toml").write_text(contract)
    return product.check(
        folder / "model.onnx", "--jobs", "1", "--timeout", str(seconds), "--witness-dir", folder / "witnesses"
    )


def search(case: Case, isolated: Isolated, inputs: runtime.Inputs | None = None) -> Seen:
    """With `inputs`, only those are run."""
    model, seed = case.model.SerializeToString(), zlib.crc32(case.seed.encode())
    arguments = (case.inputs, seed) if inputs is None else (inputs, seed, 1)
    return isolated.call(runtime.search, model, *arguments) or Seen(errors=["its process died"])


def hunt(case: Case, isolated: Isolated, folder: Path) -> tuple[str, list[str]]:
    """The verdict, and the false claims."""
    report = check(case.model, case.contract(), folder)
    if report["verdict"] != "proved":
        return report["verdict"], false_alarms(case, report, isolated)
    seen = search(case, isolated)
    # How much memory there is depends on the hardware.
    errors = [error for error in seen.errors if "Failed to allocate memory" not in error]
    faults = [f"proved, but the runtime fails: {error}" for error in errors[:1]]
    faults += [f"proved, but {name} holds a NaN" for name in sorted(seen.with_nan)]
    for name, (low, high) in seen.extremes.items():
        claimed = report["tensors"][name]
        least, most = (float(end) if isinstance(end, str) else end for end in claimed["range"] or ("inf", "-inf"))
        # Past a harmless overflow, the ranges are those of a runtime that does overflow.
        if not least <= low <= high <= most and not report["harmless"]:
            faults.append(f"{name} is claimed to lie in {claimed['range']}, but reaches [{low}, {high}]")
        if all(isinstance(dim, int) for dim in claimed["shape"]) and seen.shapes[name] != {tuple(claimed["shape"])}:
            faults.append(f"{name} is claimed to have shape {claimed['shape']}, but has {seen.shapes[name]}")
    return "proved", faults or false_promises(case, seen, folder)


def false_promises(case: Case, seen: Seen, folder: Path) -> list[str]:
    """A promise sets the dearer passes to work, whose ranges a plain check never shows."""
    spread = [name for name, (low, high) in seen.extremes.items() if -math.inf < low < high < math.inf]
    if not spread:
        return []
    name, is_high = spread[-1], zlib.crc32(case.seed.encode()) % 2
    low, high = seen.extremes[name]
    far = 2**62 if isinstance(low, int) else 1e300
    promise = (min(low, -far), inward(high, low)) if is_high else (inward(low, high), max(high, far))
    verdict = check(case.model, case.contract({name: promise}), folder, PROOF_SECONDS)["verdict"]
    return [f"{name} is proved to lie in {promise}, but reaches [{low}, {high}]"] * (verdict == "proved")


def inward(end: Any, other: Any) -> Any:
    return end + (1 if other > end else -1) if isinstance(end, int) else math.nextafter(end, other)


def false_alarms(case: Case, report: product.Report, isolated: Isolated) -> list[str]:
    """A witness of a failure that stops a run must stop the runtime, or give another shape at some level."""
    faults = []
    for finding in report["findings"]:
        if finding["status"] == "violated" and finding["rule"] in ("runtime", "index") and finding["witness"]:
            seen = search(case, isolated, dict(np.load(finding["witness"])))
            if not seen.errors and all(len(shapes) == 1 for shapes in seen.shapes.values()):
                faults.append(f"violated, but the runtime runs the witness: {finding['message']}")
    return faults
