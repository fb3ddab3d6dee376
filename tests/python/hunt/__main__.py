"""Hunts for false claims on random small models. TENSORPROOF names the binary under test."""

import argparse
import collections
import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from oracle.product import ProductError

from . import claims, spellings
from .cases import draw_case, seed_number
from .runtime import Isolated

HUNTERS = {"claims": claims.hunt, "spellings": spellings.hunt}


def attempt(hunter: str, seed: str, isolated: Isolated, folder: Path) -> tuple[str, list[str]]:
    """The case's verdict, and what is false in it."""
    try:
        return HUNTERS[hunter](draw_case(seed), isolated, folder)
    except ProductError as error:
        # A distorted recipe may be no model at all.
        return "refused", [] if str(error).startswith("exit 2") else [f"no answer: {error}"]


def seeds(args: argparse.Namespace) -> Iterator[str]:
    if args.case:
        yield args.case
        return
    end = time.monotonic() + 60 * args.minutes
    for number in itertools.count(args.first):
        yield f"{args.kind}-{number}" if args.kind else seed_number(number)
        if time.monotonic() >= end:
            return


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m hunt", description=__doc__)
    parser.add_argument("hunter", choices=HUNTERS)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first seed")
    parser.add_argument("--kind", help="draw from this pattern or recipe alone")
    parser.add_argument("--case", help="try this seed alone, as a false claim names it")
    parser.add_argument("--keep", type=Path, help="the folder for the last model and its contract")
    args = parser.parse_args()
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    isolated, verdicts, false = Isolated(), collections.Counter[str](), 0
    for seed in seeds(args):
        with tempfile.TemporaryDirectory() as folder:
            verdict, faults = attempt(args.hunter, seed, isolated, args.keep or Path(folder))
        verdicts[verdict] += 1
        false += bool(faults)
        for fault in faults[:1]:
            print(f"{seed}: {fault}", flush=True)
    isolated.worker.shutdown()
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{args.hunter}: {verdicts.total()} cases ({counts}); {false} with a false claim")
    return int(false > 0)


if __name__ == "__main__":
    sys.exit(main())
