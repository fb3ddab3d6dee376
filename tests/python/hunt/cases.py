"""A case is a small graph from a seed, with a range for each input."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from operators import judge, standard_recipes, vendor_recipes
from operators.draw import RECIPES, Draw

from .patterns import PATTERNS, scale

assert standard_recipes and vendor_recipes, "importing them fills RECIPES"

# Functions whose domain ends where a range often does, and others that keep a chain going.
TAILS = "Sqrt Log Reciprocal Exp Acos Atanh Neg Abs Relu Sigmoid Tanh Softplus Floor Sign Erf".split()
JOINS = "Add Sub Mul Div Max Min".split()
# Those of each operator's newest schema.
ATTRIBUTES = {
    (schema.domain, schema.name): schema.attributes
    for schema in sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)
}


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
    if d.chance(0.25):
        pin(d)
    if d.chance(0.3):
        extend(d)
    if d.chance(0.15):
        unbound(d)
    # The optimiser leaves a tensor alone that is an output.
    read = {name for node in d.nodes for name in node.input}
    d.outputs = [name for name in d.outputs if name not in read]
    # No contract admits an infinite input, which a cast to a narrow type may have made.
    inputs = {name: np.nan_to_num(x) if x.dtype.kind == "f" else x for name, x in d.inputs.items()}
    return Case(seed, d.model(), {name: np.asarray(x) for name, x in inputs.items()})


def unbound(d: Draw) -> None:
    """Takes the float inputs to the ends of their types, where a model without a contract is checked."""
    for name, x in d.inputs.items():
        if x.dtype.kind == "f" and x.size > 1:
            d.inputs[name] = x = x.copy()
            x.flat[0], x.flat[-1] = np.finfo(x.dtype).max, d.pick(0, np.finfo(x.dtype).min)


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
            value = np.asarray(value, np.float32)
            table[name] = np.asarray(np.nan_to_num(value)) if table is d.inputs else value
    for _ in range(d.pick(0, 0, 1, 1, 2)):
        match d.between(0, 7):
            case 0:
                d.spoil()
            case 1:
                d.change_size(0)
            case 2:
                # Kernels take other paths for whole vectors and blocks.
                d.change_size(d.pick(8, 16, 17, 33))
            case 3:
                d.opset = d.between(7, 28)
            case 4:
                change_rank(d)
            # A Loop without its count would never end.
            case 5 if (node := d.pick(*d.nodes)).input and node.op_type != "Loop":
                # One past the last is an empty name where the list could have ended.
                position = d.between(0, len(node.input))
                node.input[position : position + 1] = [""]
            case _:
                set_attribute(d)
    if d.chance(0.35):
        retype(d, d.pick(*[np.float16, np.float64] * 3, np.int8, np.uint8, np.int32, np.int64))


def change_rank(d: Draw) -> None:
    """Adds or drops an axis of size 1, of which each kernel has its own opinion."""
    table, name = d.pick(*[(table, name) for table in (d.inputs, d.constants) for name in table])
    value = table[name]
    table[name] = d.pick(value[None, ...], value[..., None], value.squeeze())


def set_attribute(d: Draw) -> None:
    """Gives a node any attribute of its schema, so that those are tried too which no recipe knows."""
    node = d.pick(*d.nodes)
    if not (known := ATTRIBUTES.get((node.domain, node.op_type))):
        return
    attribute = known[d.pick(*sorted(known))]
    words = re.findall(r"""["'`](\w+)["'`]""", attribute.description)
    values = {
        "INT": d.pick(0, 1, 1, -1, 2, 3, 10, 11),
        "FLOAT": d.pick(0.0, -1.0, 0.3, 2.0, scale(d)),
        "STRING": d.pick(*words or [None]),
        "INTS": d.several(d.between(1, 4), d.pick(-2, 0, 1), 3),
    }
    if (value := values.get(attribute.type.name)) is not None:
        others = [other for other in node.attribute if other.name != attribute.name]
        del node.attribute[:]
        node.attribute.extend([*others, onnx.helper.make_attribute(attribute.name, value)])


def retype(d: Draw, dtype: Any) -> None:
    is_float = np.issubdtype(dtype, np.floating)
    # The greatest `int64` is no float.
    largest = np.finfo(dtype).max if is_float else min(np.iinfo(dtype).max, 2**62)
    for table in (d.inputs, d.constants):
        for name, value in table.items():
            if value.dtype == np.float32:
                numbers = np.clip(value.astype(np.float64), -largest, largest)
                table[name] = np.asarray(numbers if is_float else np.nan_to_num(numbers).astype(np.int64), dtype)


def pin(d: Draw) -> None:
    """Makes each float input a constant plus an input of zeros. Each element then has a range of its own, which is a
    point, so a kernel with another formula leaves the result's range by its first digits that differ."""
    for name, value in list(d.inputs.items()):
        if value.dtype.kind == "f":
            d.inputs[f"{name}_offset"] = np.zeros_like(d.inputs.pop(name))
            d.nodes.insert(0, onnx.helper.make_node("Add", [f"{name}_offset", d.constant(value, value.dtype)], [name]))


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
