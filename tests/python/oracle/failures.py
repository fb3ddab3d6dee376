"""Runs a model in ONNX Runtime and says which rule breaks at which node."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

from .sampling import Arrays, Contract

Failure = tuple[str, str]  # rule and node
EXACT = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Cast": np.positive}


def name_of(node: onnx.NodeProto) -> str:
    return node.name or node.output[0]


def within(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and every node of its subgraphs."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from within(inner)


def leading_to(model: onnx.ModelProto, last: onnx.NodeProto) -> onnx.ModelProto:
    """The model cut down to one node and what it depends on."""
    needed, kept = set(last.output), []
    for node in reversed(model.graph.node):
        if needed.intersection(filter(None, node.output)):
            kept.append(node)
            needed.update(name for inner in within(node) for name in inner.input)
    cut = onnx.ModelProto()
    cut.CopyFrom(model)
    del cut.graph.node[:]
    cut.graph.node.extend(reversed(kept))
    return cut


def reference_run(model: onnx.ModelProto, inputs: Arrays) -> Arrays:
    with np.errstate(all="ignore"):
        values: Any = ReferenceEvaluator(model).run(None, inputs, intermediate=True)
    return {name: np.asarray(value) for name, value in values.items() if isinstance(value, np.ndarray | np.generic)}


class Runtime:
    """A session in which every top-level tensor is an output, with no declared shapes to trip over."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.exposed = model, onnx.ModelProto()
        self.exposed.CopyFrom(model)
        graph = self.exposed.graph
        del graph.output[:], graph.value_info[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for node in graph.node for name in node.output if name)
        for node in (inner for top in graph.node for inner in within(top)):
            node.name = name_of(node)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = False
        self.session = onnxruntime.InferenceSession(self.exposed.SerializeToString(), options)
        self.weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def run(self, contract: Contract, inputs: Arrays) -> tuple[Arrays, set[Failure]]:
        """Every node's outputs, or none if the run stops, and the failures seen."""
        names = [output.name for output in self.exposed.graph.output]
        try:
            results = zip(names, self.session.run(names, inputs), strict=True)
        except Exception as error:
            return {}, {stopped_by(str(error))}
        values = {name: value for name, value in results if isinstance(value, np.ndarray)}
        return values, set(failures_in(self.model, contract, values | inputs | self.weights))

    def failures_in_true_float16(self, inputs: Arrays) -> set[Failure]:
        """ONNX Runtime computes many float16 operators in float32; the standard's reference does not."""
        return set(failures_in(self.model, {}, reference_run(self.exposed, inputs)))


def stopped_by(message: str) -> Failure:
    places = re.findall(r"running (\w+) node\. Name:'([^']*)'", message)
    if not places or re.search("bad_alloc|Failed to allocate", message):
        raise RuntimeError(message)
    operator, node = places[-1]
    if "by zero" in message:
        return "div-zero", node
    return "index" if operator.startswith(("Gather", "Scatter", "TopK", "OneHotEncoder")) else "shape", node


def failures_in(model: onnx.ModelProto, contract: Contract, values: Arrays) -> Iterator[Failure]:
    untrue = set(untrue_declarations(model, values))
    admits_nan = any(entry.get("may_be_nan") for entry in contract.get("inputs", {}).values())
    without_nan = {output.name for output in model.graph.output if admits_nan and output.name in values}
    for node in model.graph.node:
        if makes_non_finite(node, values):
            yield "non-finite", name_of(node)
        if overflows(node, values):
            yield "int-overflow", name_of(node)
        if untrue.intersection(node.output):
            yield "shape", name_of(node)
        for name in node.output:
            excused = contract.get("outputs", {}).get(name, {}).get("may_be_nan")
            if name in without_nan and not excused and np.isnan(values[name]).any():
                yield "non-finite", name_of(node)
            promise = contract.get("outputs", {}).get(name, {}).get("range")
            if promise and not ((promise[0] <= values[name]) & (values[name] <= promise[1])).all():
                yield "range", name_of(node)


def makes_non_finite(node: onnx.NodeProto, values: Arrays) -> bool:
    def floats(names: Any) -> list[Any]:
        return [values[name] for name in names if name in values and values[name].dtype.kind == "f"]

    results = floats(node.output)
    if not node.input or node.op_type == "ConstantOfShape" or all(np.isfinite(result).all() for result in results):
        return False
    operands = floats(name for inner in within(node) for name in inner.input)
    if any(np.isnan(operand).any() for operand in operands):
        return False
    return all(np.isfinite(operand).all() for operand in operands) or any(np.isnan(result).any() for result in results)


def overflows(node: onnx.NodeProto, values: Arrays) -> bool:
    result = values.get(node.output[0])
    if node.op_type not in EXACT or result is None or result.dtype.kind not in "iu" or result.size == 0:
        return False
    # The long double of x86 holds every 64-bit integer exactly.
    exact = EXACT[node.op_type](*(values[name].astype(np.longdouble) for name in node.input))
    limits = np.iinfo(result.dtype)
    return not np.longdouble(limits.min) - 1 < exact.min() <= exact.max() < np.longdouble(limits.max) + 1


def can_show(rule: str, holder: onnx.NodeProto) -> bool:
    """Integers wrap silently, and a subgraph's tensors cannot be seen from outside."""
    if rule == "int-overflow":
        return holder.op_type in EXACT
    return rule != "non-finite" or len(list(within(holder))) == 1


def untrue_declarations(model: onnx.ModelProto, values: Arrays) -> Iterator[str]:
    """Outputs whose declared rank or fixed size is wrong. A declared name is only a label."""
    for info in model.graph.output:
        if info.name in values and info.type.tensor_type.HasField("shape"):
            declared, actual = info.type.tensor_type.shape.dim, values[info.name].shape
            if len(declared) != len(actual) or any(
                0 < dim.dim_value != size for dim, size in zip(declared, actual, strict=True)
            ):
                yield info.name
