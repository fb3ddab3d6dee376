"""Holds verdicts on generated C against runs under the sanitizers of gcc and clang.

Each function is run on all its inputs. Half then claim that one result which was seen cannot occur, and the others that
no result occurs but those seen. Nothing `proved` may trap or break its claim, and each `violated` must, on its witness.

    PYTHONPATH=tests/python python -m hunt.c_programs --minutes 30
"""

import argparse
import itertools
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from oracle import product

from hunt import c_sources

BUILDS = [
    ["gcc", "-fsanitize=address,undefined"],
    ["clang", "-fsanitize=address,undefined"],
    ["clang", "-fsanitize=memory"],
]
FLAGS = ["-w", "-O0", "-fno-sanitize-recover=all"]
QUIET = "symbolize=0:detect_leaks=0:print_summary=0:print_legend=0:fast_unwind_on_fatal=1"
BATCH = 40
TRAP = None

# Each function runs in a child, which is started again after the input on which it ends.
DRIVER = r"""
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
  int *at = mmap(0, sizeof *at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), status;
  for (unsigned k = 0; k < sizeof all / sizeof *all; k++)
    for (*at = 0; *at < RANGE * RANGE * (all[k].pointers ? 18 : 1); ++*at) {
      if (!fork()) {
        for (; *at < RANGE * RANGE * (all[k].pointers ? 18 : 1); ++*at) {
          int a = *at % RANGE, b = *at / RANGE % RANGE, layout = *at / RANGE / RANGE, within = layout / 2;
          int *cell = malloc(4);
          unsigned *twin = layout % 2 ? (unsigned *)cell : malloc(4);
          unsigned char *byte = within == 8 ? malloc(1) : (within < 4 ? (void *)cell : (void *)twin) + within % 4;
          all[k].plain ? all[k].plain(a, b) : all[k].pointers(a, b, byte, cell, twin);
          dprintf(1, "%u %d %d %d\n", k, a, b, result);
        }
        _exit(0);
      }
      wait(&status);
      if (status) dprintf(1, "%u %d %d trap\n", k, *at % RANGE, *at / RANGE % RANGE);
    }
}
"""
NATIVE = """#define CLAIM (result = v)
static int result;
static volatile int seen;
/* MemorySanitizer stops an unset bit only at a branch on it. */
static long USE(long x) { for (int k = 0; k < 32; k++) if (x >> k & 1) seen = 1; return x; }
"""


def run_natively(functions, folder):
    """For each function and each `a` and `b`, the results of all builds."""
    entries = ", ".join(f"{{.{'pointers' if takes else 'plain'} = f{k}}}" for k, (_, takes) in enumerate(functions))
    table = f"struct {{ void (*plain)(int, int), (*pointers)(int, int, {c_sources.POINTERS}); }} all[] = {{{entries}}};"
    code = c_sources.with_shared("".join(text for text, _ in functions))
    (folder / "all.c").write_text(f"{NATIVE}#define RANGE {c_sources.RANGE}\n{code}{table}{DRIVER}")
    environment = os.environ | {f"{name}_OPTIONS": QUIET for name in ["ASAN", "UBSAN", "MSAN"]}
    results = [defaultdict(set) for _ in functions]
    for build in BUILDS:
        subprocess.run([*build, *FLAGS, "all.c", "-lm", "-o", "all"], cwd=folder, check=True)
        done = subprocess.run([folder / "all"], env=environment, capture_output=True, check=True)
        for k, a, b, value in map(str.split, done.stdout.decode().splitlines()):
            results[int(k)][int(a), int(b)].add(TRAP if value == "trap" else int(value))
    return results


def judge(seed, text, results, folder):
    """The verdict, and what is wrong with it."""
    rng, failing = random.Random(seed), {inputs for inputs, values in results.items() if TRAP in values}
    claim, clean = "1", sorted(set(results) - failing)
    if clean:
        inputs = rng.choice(clean)
        values = sorted(results[inputs])
        claim = f"a != {inputs[0]} || b != {inputs[1]} || "
        if seed % 2:
            claim += f"v != {rng.choice(values)}"
            failing.add(inputs)
        else:
            claim += " || ".join(f"v == {value}" for value in values)
    source = c_sources.with_shared(text.replace("CLAIM", f"assert({claim})"))
    (folder / "case.c").write_text(f"#define USE(x) (x)\n{source}")
    report = product.check(folder / "case.c", "--timeout", "5", "--jobs", "1")
    if report["verdict"] == "proved" and failing:
        return "proved", f"it is proved, but fails for a, b = {min(failing)}"
    for finding in (finding for finding in report["findings"] if finding["status"] == "violated"):
        inputs = re.match(r"f\d+\(a = (\d+), b = (\d+)", finding["fails_with"])
        # Neither compiler need take the order that the witness does.
        is_open = any("order of evaluation" in event for event in finding.get("trace", []))
        # A helper with a contract is run on inputs of its own, and has no fault.
        if not is_open and (not inputs or (int(inputs[1]), int(inputs[2])) not in failing):
            return "violated", f"it is violated, but {finding['fails_with']} does not fail"
    return report["verdict"], None


def hunt(seeds):
    """The count of each verdict, and an account of each false one."""
    verdicts, faults = Counter(), []
    functions = [c_sources.function(seed, f"f{k}") for k, seed in enumerate(seeds)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed, (text, _), results in zip(seeds, functions, run_natively(functions, folder), strict=True):
            verdict, fault = judge(seed, text, results, folder)
            verdicts[verdict] += 1
            if fault:
                faults.append(f"seed {seed}: {fault}\n{(folder / 'case.c').read_text()}")
    return verdicts, faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=1000, help="that of the first case")
    args = parser.parse_args()
    verdicts, count, end = Counter(), 0, time.monotonic() + 60 * args.minutes
    for start in itertools.count(args.seed, BATCH):
        own, faults = hunt(range(start, start + BATCH))
        verdicts, count = verdicts + own, count + len(faults)
        for fault in faults:
            print(fault, flush=True)
        if time.monotonic() > end:
            break
    print(f"{verdicts.total()} cases {dict(verdicts)}, {count} false claims")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
