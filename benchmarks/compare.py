#!/usr/bin/env python3
"""Times a proved `tensorproof compare`, as a whole process, beside loading both models in ONNX Runtime."""

import argparse
from pathlib import Path

import onnxruntime
from speed import BINARY, check_seconds, peak_megabytes, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contract", type=Path)
    parser.add_argument("original", type=Path)
    parser.add_argument("copies", type=Path, nargs="+")
    args = parser.parse_args()
    for copy in args.copies:
        pair = [args.original, copy]
        command = [BINARY, "compare", *map(str, pair), "--contract", str(args.contract)]
        ratio = check_seconds(command, repeats=3) / loading(pair)
        extra = peak_megabytes(command) - sum(model.stat().st_size for model in pair) / 2**20
        print(f"{copy}: {ratio:.2f} of loading both; peak memory is the files {extra:+.0f} MB")


def loading(models: list[Path]) -> float:
    return seconds(lambda: [onnxruntime.InferenceSession(model) for model in models], repeats=3)


if __name__ == "__main__":
    main()
