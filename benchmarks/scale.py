#!/usr/bin/env python3
"""Shows how `tensorproof check` grows with the number of nodes and with the size of the weights."""

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from speed import check, check_seconds, peak_megabytes


def save(path: Path, nodes: list[onnx.NodeProto], weights: list[TensorProto], width: int) -> Path:
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", width]) for name in ("t0", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString())
    return path


def long_chain(folder: Path, count: int) -> Path:
    weight = numpy_helper.from_array(np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32), "w")
    steps: list[tuple[str, list[str]]] = [("MatMul", ["w"]), ("Add", ["t0"]), ("Tanh", []), ("Relu", [])]
    nodes = [helper.make_node(steps[k % 4][0], [f"t{k}", *steps[k % 4][1]], [f"t{k + 1}"]) for k in range(count)]
    return save(folder / f"chain{count}.onnx", nodes, [weight], 8)


def heavy_chain(folder: Path, gigabytes: int) -> Path:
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
    return save(folder / "heavy.onnx", nodes, weights, width)


def limit_heap() -> None:
    """The data limit counts private writable memory, so it leaves out the mapped weights."""
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=int, default=8, help="of external weights, written to a temporary folder")
    gigabytes = parser.parse_args().gigabytes
    with tempfile.TemporaryDirectory() as name:
        folder, contract = Path(name), Path(name, "contract.toml")
        contract.write_text("dims.n = [1, 64]\ninputs.t0.range = [-1, 1]\n")
        short, long = (check(long_chain(folder, count), contract) for count in (10_000, 100_000))
        time, memory = check_seconds(long, 3) / check_seconds(short), peak_megabytes(long) / peak_megabytes(short)
        print(f"ten times the nodes take {time:.1f} times the time and {memory:.1f} times the memory")
        if gigabytes:
            command = check(heavy_chain(folder, gigabytes), contract)
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, preexec_fn=limit_heap)
            print(f"{gigabytes} GB of external weights are proved within 1 GB of heap")


if __name__ == "__main__":
    main()
