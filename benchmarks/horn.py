#!/usr/bin/env python3
"""Counts the Horn files that `tensorproof check` decides, with and without Spacer, beside Spacer alone.

The folder has an expected.csv with the columns `file` and `verdict`, and perhaps `track`. The runs take turns, file
by file, so that a change in the machine's load meets all alike. The exit status is 1 after any wrong answer.
"""

import argparse
import csv
import json
import os
import re
import resource
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

BINARY = os.environ.get("TENSORPROOF", "target/release/tensorproof")
OPTIONS = {"ours": [], "no-spacer": ["--no-spacer"], "no-ranking": ["--no-spacer", "--no-ranking"]}
SPACER = "spacer-alone"
# How long `check` may take beyond its --timeout.
GRACE = 1


@dataclass
class Run:
    verdict: str = "unknown"
    finder: str = ""
    calls: int = 0


def output(command: list[str], seconds: int) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=seconds, check=False).stdout
    except subprocess.TimeoutExpired:
        return ""


def check(path: Path, options: list[str], seconds: int) -> Run:
    text = output(
        [BINARY, "check", str(path), "--format", "json", "--timeout", str(seconds), *options], seconds + GRACE
    )
    if not text:
        print(f"{path.name}: no report in time", file=sys.stderr)
        return Run()
    report = json.loads(text)
    finder = re.search(r"found by (.*?), and checked", json.dumps(report.get("notes", [])))
    return Run(report["verdict"], finder[1] if finder else "", report.get("solver_calls", 0))


def spacer(path: Path, seconds: int) -> Run:
    # To a `query`, Z3 answers whether it is reached; to assertions, whether they have a model.
    safe, unsafe = ("unsat", "sat") if "(query" in path.read_text() else ("sat", "unsat")
    lines = output(["z3", "fp.engine=spacer", str(path)], seconds).splitlines()
    return Run("proved" if safe in lines else "violated" if unsafe in lines else "unknown")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def print_table(rows: dict[str, Counter[str]], columns: list[str]) -> None:
    print("\n| |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for name, counts in rows.items():
        print(f"| {name} |", " | ".join(str(counts[column]) for column in columns), "|")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--timeout", type=int, default=10, help="seconds for each run")
    parser.add_argument("--only", default="", metavar="REGEX", help="the files to run")
    parser.add_argument("--runs", nargs="+", choices=[*OPTIONS, SPACER], default=["ours", "no-spacer", SPACER])
    args = parser.parse_args()
    tracks: dict[str, Counter[str]] = defaultdict(Counter)
    finders: dict[str, Counter[str]] = defaultdict(Counter)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    rows = csv.DictReader((args.folder / "expected.csv").read_text().splitlines())
    for row in (row for row in rows if re.search(args.only, row["file"])):
        path, track = args.folder / row["file"], tracks[row.get("track", args.folder.name)]
        track["files"] += 1
        for name in args.runs:
            start = cpu_seconds()
            run = spacer(path, args.timeout) if name == SPACER else check(path, OPTIONS[name], args.timeout)
            totals["CPU milliseconds"][name] += round(1000 * (cpu_seconds() - start))
            totals["solver calls"][name] += run.calls
            totals["wrong"][name] += run.verdict not in (row["verdict"], "unknown")
            track[name] += run.verdict == row["verdict"]
            if run.verdict != row["verdict"]:
                print(f"{row['file']}: {name}: {run.verdict}", file=sys.stderr)
            elif run.finder:
                finders[run.finder][name] += 1
    print_table({**tracks, "all": sum(tracks.values(), Counter())}, ["files", *args.runs])
    print_table(finders, [name for name in args.runs if name != SPACER])
    print_table(totals, args.runs)
    return 1 if any(totals["wrong"].values()) else 0


if __name__ == "__main__":
    sys.exit(main())
