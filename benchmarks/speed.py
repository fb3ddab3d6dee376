#!/usr/bin/env python3
"""Times `tensorproof check`, as a whole process, beside what a user already waits for.

The peers run inside this process, so their start-up is not counted. Each time is the best of five.
"""

import argparse
import logging
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

BINARY = os.environ.get("TENSORPROOF", "target/release/tensorproof")
# A child starts with its parent's peak, so a small parent in between takes the measurement.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def check(model: Path, contract: Path, *options: str) -> list[str]:
    return [BINARY, "check", str(model), "--contract", str(contract), *options]


def check_seconds(command: list[str], repeats: int = 5) -> float:
    """Raises unless the model is proved, since the time of a failed check says nothing."""
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), repeats)


def peak_megabytes(command: list[str]) -> float:
    return (
        int(subprocess.run([sys.executable, "-S", "-c", PEAK, *command], check=True, capture_output=True).stdout) / 1024
    )


def measure(model: Path, contract: Path) -> float:
    ours, alone = check_seconds(check(model, contract)), check_seconds(check(model, contract, "--jobs", "1"))
    loading = seconds(lambda: onnxruntime.InferenceSession(model))
    shapes = seconds(lambda: SymbolicShapeInference.infer_shapes(onnx.load(model), auto_merge=True), repeats=1)
    reading = seconds(lambda: np.memmap(model, np.uint8, "r").max())
    extra = peak_megabytes(check(model, contract)) - model.stat().st_size / 2**20
    print(
        f"{contract.stem}: {ours / loading:.2f} of loading, {ours / shapes:.2f} of shape inference, "
        f"{ours / reading:.1f} reads; threads give {alone / ours:.2f}x; peak memory is the file {extra:+.0f} MB"
    )
    return ours / loading


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="MODEL CONTRACT")
    files = parser.parse_args().files
    logging.disable()
    ratios = [measure(model, contract) for model, contract in zip(files[::2], files[1::2], strict=True)]
    print(f"check takes {statistics.geometric_mean(ratios):.2f} of the time to load (geometric mean)")


if __name__ == "__main__":
    main()
