#!/usr/bin/env python3
"""Shows how `tensorproof check` grows with the size of a graph, for several shapes of graph, and with the weights."""

import argparse
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from speed import check, peak_megabytes, seconds

CONTRACT = 'inputs."*".range = [-1, 1]\n'
Shape = list[str | int | None]


def floats(name: str, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def constant(name: str, value: object) -> TensorProto:
    return numpy_helper.from_array(np.array(value), name)


def graph(nodes: list[onnx.NodeProto], inputs: dict[str, Shape], weights: list[TensorProto]) -> onnx.GraphProto:
    declared = [floats(name, shape) for name, shape in inputs.items()]
    return helper.make_graph(nodes, "graph", declared, [floats(nodes[-1].output[0], [None, None])], weights)


def layers(count: int) -> onnx.GraphProto:
    steps: list[tuple[str, list[str]]] = [("MatMul", ["w"]), ("Add", ["t0"]), ("Tanh", []), ("Relu", [])]
    nodes = [helper.make_node(steps[k % 4][0], [f"t{k}", *steps[k % 4][1]], [f"t{k + 1}"]) for k in range(count)]
    return graph(nodes, {"t0": ["n", 8]}, [constant("w", np.random.default_rng(0).random((8, 8), np.float32))])


def dims(count: int) -> onnx.GraphProto:
    """Each input has a dim of its own, so each Add may fail."""
    nodes = [helper.make_node("Add", [f"t{k}", f"x{k}"], [f"t{k + 1}"]) for k in range(count)]
    addends: dict[str, Shape] = {f"x{k}": [f"d{k}", 4] for k in range(count)}
    return graph(nodes, {"t0": ["n", 4], **addends}, [])


def nested_loops(depth: int) -> onnx.GraphProto:
    node = helper.make_node("Tanh", [f"t{depth}"], [f"y{depth}"])
    for level in range(depth, 0, -1):
        trip = helper.make_tensor_value_info(f"trip{level}", TensorProto.INT64, [])
        going, again = (helper.make_tensor_value_info(f"{name}{level}", TensorProto.BOOL, []) for name in "ga")
        nodes = [node, helper.make_node("Identity", [going.name], [again.name])]
        before, after = floats(f"t{level}", ["n", 4]), floats(f"y{level}", ["n", 4])
        body = helper.make_graph(nodes, "body", [trip, going, before], [again, after])
        node = helper.make_node("Loop", ["three", "", f"t{level - 1}"], [f"y{level - 1}"], body=body)
    return graph([node], {"t0": ["n", 4]}, [constant("three", 3)])


def slices(count: int) -> onnx.GraphProto:
    steps = [("Slice", ["one", "end"]), ("Reshape", ["flat"]), ("Reshape", ["rows"])]
    nodes = [helper.make_node(steps[k % 3][0], [f"t{k}", *steps[k % 3][1]], [f"t{k + 1}"]) for k in range(3 * count)]
    sizes = {"one": [1], "end": [2**63 - 1], "flat": [-1], "rows": [-1, 4]}
    return graph(nodes, {"t0": ["n", 4]}, [constant(name, value) for name, value in sizes.items()])


def failing_nodes(count: int) -> onnx.GraphProto:
    nodes = []
    for k in range(count):
        nodes.append(helper.make_node("Add", ["t0", f"c{k}"], [f"shifted{k}"]))
        nodes.append(helper.make_node("Log", [f"shifted{k}"], [f"log{k}"]))
        nodes.append(helper.make_node("Add", [f"t{k}", f"log{k}"], [f"t{k + 1}"]))
    return graph(nodes, {"t0": ["n", 4]}, [constant(f"c{k}", np.float32(k / count)) for k in range(count)])


def concat_inputs(count: int) -> onnx.GraphProto:
    inputs: dict[str, Shape] = {f"x{k}": ["n", 4] for k in range(count)}
    return graph([helper.make_node("Concat", list(inputs), ["y"], axis=0)], inputs, [])


# Each with the smaller of its two sizes.
SHAPES: list[tuple[Callable[[int], onnx.GraphProto], int]] = [
    (layers, 10_000),
    (dims, 20),
    (nested_loops, 2),
    (slices, 100),
    (failing_nodes, 100),
    (concat_inputs, 300),
]


def heavy_chain(folder: Path, gigabytes: int) -> onnx.GraphProto:
    width, nodes, weights = 8192, [], []
    block = np.random.default_rng(0).random((width, width), np.float32).tobytes()
    with (folder / "weights.bin").open("wb") as file:
        for k in range(gigabytes * 2**30 // len(block)):
            weight = TensorProto(name=f"w{k}", data_type=TensorProto.FLOAT, dims=[width, width])
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights.bin", "offset": file.tell(), "length": len(block)}.items():
                weight.external_data.add(key=key, value=str(value))
            file.write(block)
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"t{k}", f"w{k}"], [f"m{k}"]))
            nodes.append(helper.make_node("Tanh", [f"m{k}"], [f"t{k + 1}"]))
    return graph(nodes, {"t0": ["n", width]}, weights)


def command(folder: Path, model: onnx.GraphProto) -> list[str]:
    path, contract = folder / "model.onnx", folder / "contract.toml"
    path.write_bytes(helper.make_model(model, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString())
    contract.write_text(CONTRACT)
    return check(path, contract)


def measure(words: list[str]) -> tuple[str, float, float]:
    verdict = subprocess.run(words, capture_output=True, text=True, check=False).stdout.partition(":")[0]
    return verdict, seconds(lambda: subprocess.run(words, capture_output=True, check=False), 3), peak_megabytes(words)


def limit_heap() -> None:
    """The data limit counts private writable memory, so it leaves out the mapped weights."""
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=int, default=8, help="of external weights, written to a temporary folder")
    gigabytes = parser.parse_args().gigabytes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for shape, size in SHAPES:
            (_, time, memory), (verdict, more_time, more_memory) = (
                measure(command(folder, shape(count))) for count in (size, 10 * size)
            )
            print(
                f"{shape.__name__}: {10 * size} are {verdict} in {more_time:.2f} s, which is {more_time / time:.1f} "
                f"times the time of {size}, and {more_memory / memory:.1f} times the memory"
            )
        if gigabytes:
            words = command(folder, heavy_chain(folder, gigabytes))
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL, preexec_fn=limit_heap)
            print(f"{gigabytes} GB of external weights are proved within 1 GB of heap")


if __name__ == "__main__":
    main()
