"""A case is a small graph from a seed, with a range for each input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from operators import judge, standard_recipes, vendor_recipes
from operators.draw import RECIPES, Draw

from .patterns import PATTERNS, scale

assert standard_recipes and vendor_recipes, "importing them fills RECIPES"

# Functions whose domain ends where a range often does, and others that keep a chain going.
TAILS = "Sqrt Log Reciprocal Exp Acos Atanh Neg Abs Relu Sigmoid Tanh Softplus Floor Sign Erf".split()
JOINS = "Add Sub Mul Div Max Min".split()


@dataclass
class Case:
    seed: str
    model: onnx.ModelProto
    # One input that lies inside the contract. Each range is the hull of its elements.
    inputs: dict[str, judge.Array]
    # Lines at the top of the contract.
    settings: str = ""

    def contract(self, promises: dict[str, tuple[Any, Any]] | None = None) -> str:
        ranges = [judge.hull(name, x) for name, x in self.inputs.items() if x.size and x.dtype.kind in "fiub"]
        promised = [
            f"[outputs.{name}]\nrange = [{low!r}, {high!r}]\n" for name, (low, high) in (promises or {}).items()
        ]
        return "".join([self.settings, *ranges, *promised])


def draw_case(seed: str) -> Case:
    """A seed names the pattern or recipe that it starts from, as in `normalised-7`."""
    d, kind = Draw(seed), seed.split("-")[0]
    if kind in PATTERNS:
        PATTERNS[kind](d)
    else:
        RECIPES[kind](d)
        distort(d)
    if d.chance(0.3):
        extend(d)
    # The optimiser leaves a tensor alone that is an output.
    read = {name for node in d.nodes for name in node.input}
    d.outputs = [name for name in d.outputs if name not in read]
    return Case(seed, d.model(), d.inputs)


def distort(d: Draw) -> None:
    """Takes a recipe's ordinary numbers and sizes to where kernels go wrong."""
    for table in (d.inputs, d.constants):
        for name, value in table.items():
            if value.dtype != np.float32 or not value.size or d.chance(0.5):
                continue
            match d.between(0, 9):
                case 0 | 1:
                    value = value + abs(scale(d))
                case 2:
                    value = np.round(value)
                case 3:
                    value = np.abs(value) * d.pick(-1, 1)
                case 4 if table is d.constants:
                    value = value.copy()
                    value.flat[d.between(0, value.size - 1)] = d.pick(-np.inf, np.inf, np.nan, 0)
                case _:
                    value = value * scale(d)
            table[name] = np.asarray(value, np.float32)
    if d.chance(0.1):
        d.change_shape()
    if d.chance(0.15):
        retype(d, d.pick(np.float16, np.float64))


def retype(d: Draw, dtype: Any) -> None:
    largest = np.finfo(dtype).max
    for table in (d.inputs, d.constants):
        for name, value in table.items():
            if value.dtype == np.float32:
                table[name] = np.asarray(np.clip(value.astype(np.float64), -largest, largest), dtype)


def extend(d: Draw) -> None:
    """Chains a few more nodes to an output."""
    first = x = d.node("Cast", d.outputs[-1], to=onnx.TensorProto.FLOAT)
    for _ in range(d.between(1, 3)):
        match d.between(0, 3):
            case 0:
                x = d.node(d.pick(*JOINS), x, d.pick(first, d.constant(scale(d), np.float32)))
            case 1:
                x = d.node(d.pick(*JOINS), x, d.node(d.pick("ReduceMax", "ReduceMean", "ReduceSum", "ReduceL2"), x))
            case _:
                x = d.node(d.pick(*TAILS), x)


def seed_number(number: int) -> str:
    """Every other seed is of a pattern."""
    kinds = list(PATTERNS if number % 2 == 0 else RECIPES)
    turn, kind = divmod(number // 2, len(kinds))
    return f"{kinds[kind]}-{turn}"
