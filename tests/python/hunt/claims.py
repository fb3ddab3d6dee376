"""Holds a case's verdict, ranges and witnesses against the runtime, then promises a little less than it reached."""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from oracle import product
from oracle.examine import shows_failure

from . import runtime
from .cases import Case
from .runtime import Isolated, Seen

# A proof of so small a graph takes far less. The rest would go to a search for a witness, which is of no use here.
PROOF_SECONDS = 0.25
# Most witnesses take milliseconds. A search that fails would take as long as a hundred other cases.
WITNESS_SECONDS = 1
# Whether a larger tensor fits depends on the hardware.
MOST_ELEMENTS = 2**22
STOPS = ("shape", "index", "div-zero", "runtime")


def check(model: onnx.ModelProto, contract: str, folder: Path, seconds: float = WITNESS_SECONDS) -> product.Report:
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
    faults = false_alarms(case, report, isolated)
    may_stop = report["timed_out"] or any(found["rule"] in (*STOPS, "unsupported") for found in report["findings"])
    if may_stop or any(elements(tensor["shape"]) > MOST_ELEMENTS for tensor in report["tensors"].values()):
        return report["verdict"], faults
    seen = search(case, isolated)
    # How much memory there is depends on the hardware.
    errors = [error for error in seen.errors if "Failed to allocate memory" not in error]
    # Some kernels refuse a result that does not fit.
    if any(found["rule"] == "int-overflow" for found in report["findings"]):
        errors = [error for error in errors if "narrowing_error" not in error]
    faults += [f"proved to run, but the runtime fails: {error}" for error in errors[:1]]
    if report["verdict"] != "proved":
        return report["verdict"], faults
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


def elements(shape: list[int | str] | None) -> int:
    return math.prod(dim for dim in shape or [] if isinstance(dim, int))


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
    # A witness takes the exact sums of Arm and VNNI, which this processor may not give.
    saturates = any("saturate" in str(note) for note in report["notes"])
    findings = [found for found in report["findings"] if found["rule"] in STOPS or not saturates]
    return [
        f"{found['rule']} is violated, but not in the runtime: {found['message']}"
        for found in findings
        if found["status"] == "violated" and found["witness"] and not replays(case, found, isolated)
    ]


def replays(case: Case, finding: dict[str, Any], isolated: Isolated) -> bool:
    """A witness of a failure that stops a run must stop the runtime, or give another shape at some level."""
    rule, inputs = finding["rule"], dict(np.load(finding["witness"]))
    seen = search(case, isolated, inputs)
    if seen.errors or any(len(shapes) > 1 for shapes in seen.shapes.values()):
        return True
    if rule in STOPS:
        return False
    # A scatter's order of writes does not show in one runtime, and a kernel may make the NaN a node earlier or later.
    if rule == "alias" or rule == "non-finite" and seen.with_nan:
        return True
    return isolated.call(is_shown, case.model, rule, finding["node"], inputs) is not False


def is_shown(model: onnx.ModelProto, rule: str, node: str, inputs: runtime.Inputs) -> bool:
    try:
        return shows_failure(model, {}, rule, node, inputs)
    except Exception:  # the standard's reference, which judges float16, lacks many operators
        return True
