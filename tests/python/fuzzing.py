"""Feeds the binary seeded mutations of valid files, so that each reader and the analysis behind it meet odd input.

`python -m fuzzing KIND --minutes 20` runs one kind for that much CPU time.
`--seed N --keep DIR` writes one input out again.
"""

import argparse
import io
import itertools
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import tomllib
from operators import standard_recipes, vendor_recipes
from operators.draw import RECIPES, Draw
from oracle.product import BINARY

assert standard_recipes and vendor_recipes, "importing them fills RECIPES"

ROOT = Path(__file__).parent.parent.parent
CASES = [case for file in sorted(ROOT.glob("tests/cases/*.toml")) for case in tomllib.loads(file.read_text()).values()]
TOKEN = re.compile(r"\d+\.?\d*(?:e-?\d+)?|[\w\\]+|\s+|[<>=!&|+-]+|.", re.DOTALL)
INTEGERS = [0, 1, -1, 2, 3, 64, 65, 255, 4097, 10**6, 2**31 - 1, 2**31, 2**32, 2**53, 2**62, 2**63 - 1, -(2**63)]
NUMBERS = [*map(str, INTEGERS), str(2**64), str(2**127 - 1), "0.5", "1e-45", "3e38", "1e308", "1e999", "nan", "inf"]
NETWORK = """<ir_version: 10, opset_import: ["" : 21]> net (float[1, 2] x) => (float[1, 2] y)
<float[2, 2] w = {1, -1, 0.5, 2}> { s = MatMul(x, w) h = Relu(s) y = MatMul(h, w) }"""
PROPERTY = """(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real) (declare-const Y_1 Real)
(assert (or (and (>= X_0 0) (<= X_0 1.5) (>= X_1 (- 2)) (<= X_1 2)) (and (>= X_0 3) (<= X_0 4) (>= X_1 0) (<= X_1 0))))
(assert (or (and (<= Y_0 Y_1) (>= (+ Y_0 (* 2 Y_1)) 30)) (not (< (- Y_1 Y_0) 100.25))))"""
TIME_LIMIT = ["--timeout", "2"]
PATIENCE = 60
MEMORY = 6 << 30


def kind_of(token):
    return "number" if token[0].isdigit() else "word" if token[0].isalpha() else "space" if token.isspace() else "sign"


def mutated_text(text, rng):
    """Mostly swaps a token for another of its kind, which often leaves a file that is valid."""
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.choice([k for k, token in enumerate(tokens) if not token.isspace()] or [None])
        if at is None:
            break
        match rng.randrange(10):
            case 0:
                del tokens[at : at + rng.randint(1, 12)]
            case 1:
                tokens[at:at] = tokens[at : at + rng.randint(1, 12)] * rng.choice([1, 2, 3000])
            case 2:
                tokens[at] = rng.choice(['"', "(", "{", "[", "é", "\\", "*", "\0", *NUMBERS])
            case 3 | 4 | 5:
                at = rng.choice([k for k, token in enumerate(tokens) if kind_of(token) == "number"] or [at])
                tokens[at] = rng.choice(NUMBERS)
            case _:
                tokens[at] = rng.choice([token for token in tokens if kind_of(token) == kind_of(tokens[at])])
    return "".join(tokens).encode()


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data))
        data[at] = rng.choice([data[at] ^ (1 << rng.randrange(8)), (data[at] + 1) % 256, rng.randrange(256), 0, 255])
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)


def model_text(case):
    imports = f'"": {case.get("opset", 18)}, "com.example": 1'
    return f"<ir_version: 10, opset_import: [{imports}]>\nmain {case['graph']}\n{case.get('functions', '')}"


def drawn(rng):
    name = rng.choice(sorted(RECIPES))
    draw = Draw(f"{name}-{rng.random()}")
    RECIPES[name](draw)
    return draw


def check(rng, *words):
    return ["check", *words, *TIME_LIMIT, "--format", rng.choice(["json", "json", "text", "html", "sarif"])]


def model_command(rng, *words):
    options = [[], [], ["--tight"], ["--rounding"], ["--precision", "f16"], ["--profile", "sonnx"]]
    others = [
        ["infer", *TIME_LIMIT],
        ["show"],
        ["emit", "--out", "c"],
        ["convert", "--precision", "f16", "-o", "o.onnx"],
    ]
    if rng.random() < 0.75:
        return check(rng, *words, *rng.choice(options))
    return [*rng.choice(others), *words]


def binary_model(rng):
    draw = drawn(rng)
    for _ in range(rng.randint(0, 2)):
        draw.change_number(lambda _: rng.choice(INTEGERS)) if draw.chance() else draw.spoil()
    data = draw.model(frozenset(size for size in range(9) if draw.chance(0.3))).SerializeToString()
    return {"m.onnx": mutated_bytes(data, rng) if draw.chance() else data}, model_command(rng, "m.onnx")


def text_model(rng):
    case = rng.choice(CASES)
    contract = rng.choice(case["run"]).get("contract", "").encode()
    files = {"m.onnxtxt": mutated_text(model_text(case), rng), "m.contract.toml": contract}
    return files, model_command(rng, "m.onnxtxt")


def contract(rng):
    case, run = rng.choice([(case, run) for case in CASES for run in case["run"] if "contract" in run])
    files = {"m.onnxtxt": model_text(case).encode(), "c.toml": mutated_text(run["contract"], rng)}
    return files, model_command(rng, "m.onnxtxt", "--contract", "c.toml")


def tensors(rng):
    draw = drawn(rng)
    files = {"m.onnx": draw.model(frozenset(range(9))).SerializeToString()}
    if draw.chance(0.3):
        draw.change_shape()
    if draw.chance() or not draw.inputs:
        archive = io.BytesIO()
        np.savez(archive, **draw.inputs)
        files["x.npz"], path = mutated_bytes(archive.getvalue(), rng), "x.npz"
    else:
        for k, value in enumerate(draw.inputs.values()):
            data = onnx.numpy_helper.from_array(value).SerializeToString()
            files[f"input_{k}.pb"], path = mutated_bytes(data, rng) if draw.chance() else data, "."
    return files, ["run", "m.onnx", "--inputs", path, "--outputs", "out", *TIME_LIMIT]


def vnnlib(rng):
    files = {"m.onnxtxt": NETWORK.encode(), "p.vnnlib": mutated_text(PROPERTY, rng)}
    return files, check(rng, "m.onnxtxt", "--contract", "p.vnnlib")


def horn(rng):
    text = rng.choice(sorted(ROOT.glob("tests/horn/**/*.smt2"))).read_text()
    return {"p.smt2": mutated_text(text, rng)}, check(rng, "p.smt2")


def c(rng):
    text = rng.choice(sorted(ROOT.glob("analyzer/programs/tests/**/*.c"))).read_text()
    # One paragraph of a file is enough, after the lines that include and define.
    paragraphs = text.split("\n\n")
    head = "".join(line for line in text.splitlines(keepends=True) if re.match(r"#|typedef.*;", line))
    return {"k.c": mutated_text(head + rng.choice(paragraphs[1:] or paragraphs), rng)}, check(rng, "k.c")


KINDS = {make.__name__: make for make in (binary_model, text_model, contract, tensors, vnnlib, horn, c)}


def attempt(kind, seed, folder):
    """The exit status, and what is wrong with the answer, if anything."""
    files, words = KINDS[kind](random.Random(f"{kind}-{seed}"))
    for name, data in files.items():
        (folder / name).write_bytes(data)
    try:
        done = subprocess.run(
            [Path(BINARY).resolve(), *words],
            cwd=folder,
            capture_output=True,
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired:
        return None, f"{' '.join(words)}: no answer"
    if done.returncode not in range(4) or done.returncode == 2 and b"-->" not in done.stderr:
        return done.returncode, f"{' '.join(words)}: exit {done.returncode}: {done.stderr[:400]!r}"
    if done.returncode != 2 and {"json", "sarif"} & set(words):
        json.loads(done.stdout)
    return done.returncode, None


def cpu_seconds():
    """Of this process and of the binary, so that a busy machine shortens no run."""
    return sum(os.times()[:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--minutes", type=float, default=0)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--keep", type=Path, help="the folder for the input's files")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    end, faults, accepted = cpu_seconds() + 60 * args.minutes, 0, 0
    for count in itertools.count(1):
        with tempfile.TemporaryDirectory() as folder:
            status, fault = attempt(args.kind, args.seed + count - 1, args.keep or Path(folder))
        accepted += status != 2
        if fault:
            faults += 1
            print(f"{args.kind} --seed {args.seed + count - 1}: {fault}", flush=True)
        if cpu_seconds() >= end:
            print(f"{args.kind}: {count} inputs, of which {accepted} were analysed; {faults} faults")
            return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
