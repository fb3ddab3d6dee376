"""A small model under construction, and the random choices that shape it."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

from .judge import Array

T = TypeVar("T")
MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"


class Draw:
    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(self.random.getrandbits(64))
        self.opset = 21
        self.inputs: dict[str, Array] = {}
        self.constants: dict[str, Array] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.outputs: list[str] = []
        # How far an integer result may be off, where it is rounded from floats.
        self.steps_off = 0

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def chance(self, share: float = 0.5) -> bool:
        return self.random.random() < share

    def flag(self) -> int:
        return self.between(0, 1)

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def shape(self, least_rank: int = 1, most_rank: int = 4) -> list[int]:
        return self.several(self.between(least_rank, most_rank), 1, 5)

    def narrower(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to the given one."""
        return [self.pick(dim, dim, 1) for dim in shape[self.between(0, len(shape)) :]]

    def axis(self, rank: int) -> int:
        return self.between(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        return [axis - self.pick(0, rank) for axis in self.random.sample(range(rank), self.between(1, rank))]

    def given(self, value: Array) -> str:
        """An input of the model."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(value)
        return name

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value, dtype)
        return name

    def floats(self, *shape: int, low: float = -2, high: float = 2) -> str:
        return self.given(self.numbers.uniform(low, high, shape).astype(np.float32))

    def weights(self, *shape: int, low: float = -1, high: float = 1) -> str:
        return self.constant(self.numbers.uniform(low, high, shape), np.float32)

    def integers(self, shape: Sequence[int], low: int, high: int, dtype: Any = np.int64) -> str:
        return self.given(self.numbers.integers(low, high + 1, tuple(shape)).astype(dtype))

    def maybe(self, make: Callable[[], str]) -> str:
        return make() if self.chance() else ""

    def node(self, op: str, *inputs: str, outputs: int = 1, domain: str = "", **attributes: Any) -> str:
        """Adds a node, whose outputs become the model's, and gives the first."""
        names = [f"y{len(self.nodes)}_{k}" for k in range(outputs)]
        used = list(inputs)
        while used and not used[-1]:
            used.pop()
        self.nodes.append(helper.make_node(op, used, names, domain=domain, **attributes))
        self.outputs += names
        return names[0]

    def spoil(self) -> None:
        """Makes one small change, which often makes the model invalid."""
        match self.between(0, 11):
            case 0 | 1:
                self.change_number(lambda old: old + self.pick(-2, -1, 1, 2))
            case 2:
                table = self.pick(self.inputs, self.constants or self.inputs)
                name = self.pick(*table)
                table[name] = table[name].astype(self.pick(np.float32, np.float64, np.int64, np.int32, np.uint8, bool))
            case 3:
                self.change_all(lambda x: x.dtype == np.float32, self.pick(np.float64, np.float16, np.int32, np.int64))
            case 4:
                self.opset = self.between(7, 29)
            case 5:
                self.leave_out()
            case 6 | 7 | 8:
                self.change_size(self.pick(0, 0, 1))
            case _:
                self.change_shape()

    def change_all(self, chosen: Callable[[Array], bool], dtype: Any) -> None:
        for table in (self.inputs, self.constants):
            table.update({name: value.astype(dtype) for name, value in table.items() if chosen(value)})

    def leave_out(self) -> None:
        """Drops an attribute, or a node's last input."""
        node = self.pick(*self.nodes)
        if node.attribute and self.chance(0.7):
            del node.attribute[self.between(0, len(node.attribute) - 1)]
        elif node.input:
            del node.input[-1]

    def change_size(self, new: int) -> None:
        """Changes one size wherever it stands, which keeps most models valid."""
        old = self.pick(*[dim for value in self.inputs.values() for dim in value.shape] or [0])
        for table in (self.inputs, self.constants):
            for name, value in table.items():
                if table is self.inputs or value.dtype != np.int64:
                    table[name] = np.resize(value, [new if dim == old else dim for dim in value.shape])

    def change_number(self, change: Callable[[int], int]) -> None:
        """Changes one integer of an attribute or of a constant."""
        attributes = [given for node in self.nodes for given in node.attribute if given.ints or given.HasField("i")]
        constants = [value for value in self.constants.values() if value.dtype == np.int64 and value.size]
        if not attributes and not constants:
            return
        chosen: Any = self.pick(*attributes, *constants)
        numbers = chosen.reshape(-1) if isinstance(chosen, np.ndarray) else chosen.ints
        at = self.between(0, max(len(numbers) - 1, 0))
        new = min(max(change(int(numbers[at]) if len(numbers) else chosen.i), -(2**63)), 2**63 - 1)
        if len(numbers):
            numbers[at] = new
        else:
            chosen.i = new

    def change_shape(self) -> None:
        tensors = [(table, name) for table in (self.inputs, self.constants) for name in table if table[name].ndim]
        if not tensors:
            return
        table, name = self.random.choice(tensors)
        shape = list(table[name].shape)
        axis = self.between(0, len(shape) - 1)
        shape[axis : axis + 1] = self.pick([shape[axis] + 1], [max(shape[axis] - 1, 0)], [1], [0], [], [1, shape[axis]])
        table[name] = np.resize(table[name], shape)

    def model(self, symbolic: frozenset[int] = frozenset()) -> onnx.ModelProto:
        """Each input's dim of a size `n` in `symbolic` is named `dn`."""
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(value.dtype),
                [f"d{dim}" if dim in symbolic else dim for dim in value.shape],
            )
            for name, value in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        constants = [onnx.numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        opsets = [helper.make_opsetid(*pair) for pair in (("", self.opset), (MICROSOFT, 1), (ML, 3))]
        graph = helper.make_graph(self.nodes, "drawn", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


Recipe = Callable[[Draw], object]
RECIPES: dict[str, Recipe] = {}


def recipe(make: Recipe) -> Recipe:
    RECIPES[make.__name__] = make
    return make
