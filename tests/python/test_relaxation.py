"""Generated networks with two inputs, whose true range a fine grid shows, against ONNX Runtime."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from reporting import BINARY

Floats = NDArray[np.float32]


class Network:
    """Starts with a dense layer from `x`, in rows of two, to 32 features."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(7)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.features = self.dense("x", 2, 32)

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int, scale: float = 1.0) -> str:
        return self.constant(self.rng.normal(size=shape) * scale)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def dense(self, x: str, before: int, after: int) -> str:
        return self.node(
            "Gemm", x, self.weights(after, before, scale=before**-0.5), self.weights(after, scale=0.3), transB=1
        )

    def image(self) -> str:
        return self.node("Reshape", self.features, self.constant([-1, 2, 4, 4], np.int64))

    def convolved(self, x: str) -> str:
        return self.node("Conv", x, self.weights(2, 2, 3, 3, scale=0.3), self.weights(2, scale=0.2), pads=[1] * 4)

    def model(self, last: str) -> onnx.ModelProto:
        self.nodes.append(helper.make_node("Identity", [last], ["y"]))
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 2])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 3])
        graph = helper.make_graph(self.nodes, "network", [x], [y], self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def activated(operator: str) -> Callable[[Network], str]:
    def build(net: Network) -> str:
        hidden = net.node(operator, net.dense(net.node(operator, net.features), 32, 12))
        return net.dense(hidden, 12, 3)

    return build


def residual(net: Network) -> str:
    x = net.node("Relu", net.image())
    statistics = [net.weights(2), net.weights(2), net.weights(2), net.constant([0.7, 1.9])]
    inner = net.node("Relu", net.node("BatchNormalization", net.convolved(x), *statistics))
    summed = net.node("Relu", net.node("Add", net.convolved(inner), x))
    return net.dense(net.node("Flatten", net.node("GlobalAveragePool", summed)), 2, 3)


def pooled(net: Network) -> str:
    x = net.node("Relu", net.convolved(net.image()))
    pools = [net.node(pool, x, kernel_shape=[2, 2], strides=[2, 2]) for pool in ["MaxPool", "AveragePool"]]
    joined = net.node("Transpose", net.node("Concat", *pools, axis=1), perm=[0, 2, 3, 1])
    return net.dense(net.node("Flatten", joined), 16, 3)


def picked(net: Network) -> str:
    clipped = net.node("Clip", net.features, net.constant(0), net.constant(1.5))
    some = net.node("Gather", clipped, net.constant([3, -1, 8, 9, 20], np.int64), axis=1)
    return net.dense(net.node("PRelu", net.dense(some, 5, 8), net.weights(8)), 8, 3)


def generator(net: Network) -> str:
    grown = net.node("ConvTranspose", net.image(), net.weights(2, 2, 3, 3, scale=0.3), strides=[2, 2], group=2)
    x = net.node("Relu", net.node("Conv", grown, net.weights(4, 2, 3, 3, scale=0.3), strides=[3, 3], group=2))
    resized = net.node("Resize", x, "", net.constant([1, 1, 2, 2]), mode="nearest")
    shrunk = net.node("Conv", resized, net.weights(4, 1, 4, 4, scale=0.3), dilations=[2, 2], pads=[1] * 4, group=4)
    return net.dense(net.node("Flatten", shrunk), 16, 3)


def attention(net: Network) -> str:
    tokens = net.node("Reshape", net.features, net.constant([-1, 4, 8], np.int64))
    queries, keys, values = (net.node("MatMul", tokens, net.weights(8, 2, scale=0.3)) for _ in range(3))
    scores = net.node("MatMul", queries, net.node("Transpose", keys, perm=[0, 2, 1]))
    return net.dense(net.node("Flatten", net.node("MatMul", net.node("Softmax", scores), values)), 8, 3)


def classifier(net: Network) -> str:
    return net.node("Softmax", activated("Relu")(net))


ACTIVATIONS = ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "Elu", "Selu", "Gelu", "HardSwish", "Softplus", "Abs", "Mish"]
NETWORKS = {name: activated(name) for name in ACTIVATIONS} | {
    build.__name__: build for build in [residual, pooled, picked, generator, attention, classifier]
}


def save(folder: Path, build: Callable[[Network], str]) -> Floats:
    """Writes the model, and gives its outputs on the grid."""
    network = Network()
    onnx.save(network.model(build(network)), folder / "m.onnx")
    steps = np.linspace(-1, 1, 201, dtype=np.float32)
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return np.asarray(onnxruntime.InferenceSession(str(folder / "m.onnx")).run(None, {"x": grid})[0])


def check(folder: Path, promise: str, *options: str, batch: str = "[1, 64]", x: str = "[-1, 1]") -> Any:
    contract = f"dims.batch = {batch}\ninputs.x.range = {x}\n[outputs.y]\n{promise}"
    (folder / "m.contract.toml").write_text(contract, encoding="utf-8")
    command = [str(BINARY), "check", "m.onnx", "--format", "json", *options]
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_range_is_decided_on_both_sides_of_the_true_one(tmp_path: Path, name: str) -> None:
    outputs = save(tmp_path, NETWORKS[name])
    low, high = float(outputs.min()), float(outputs.max())
    margin = 0.02 * (high - low)
    report = check(tmp_path, f"range = [{low - margin}, {high + margin}]")
    assert report["verdict"] == "proved", report["findings"]
    least, most = report["tensors"]["y"]["range"]
    assert least <= low and high <= most
    assert check(tmp_path, f"range = [{low - margin}, {high - margin}]")["verdict"] == "violated"
    assert check(tmp_path, f"range = [{low + margin}, {high + margin}]")["verdict"] == "violated"


@pytest.mark.parametrize("name", ["Relu", "Tanh", "residual", "pooled", "classifier"])
def test_rounding_errors_are_small(tmp_path: Path, name: str) -> None:
    save(tmp_path, NETWORKS[name])
    assert check(tmp_path, "max_error = 1e-4")["verdict"] == "proved"
    assert check(tmp_path, "max_error = 3e-2", "--precision", "f16")["verdict"] == "proved"


def test_the_order_of_probabilities_is_that_of_the_scores(tmp_path: Path) -> None:
    def tilted(lead: float) -> Callable[[Network], str]:
        return lambda net: net.node("Softmax", net.node("Add", activated("Relu")(net), net.constant([lead, 0, 0])))

    scores = save(tmp_path, activated("Relu"))
    needed = float((scores[:, 1:].max(axis=1) - scores[:, 0]).max())
    for lead, verdict in [(needed + 0.01, "proved"), (needed - 0.01, "violated")]:
        save(tmp_path, tilted(lead))
        assert check(tmp_path, 'assert = ["y[0] > y[1]", "y[0] > y[2]"]', batch="1")["verdict"] == verdict


@pytest.mark.parametrize("rule", ["non-finite", "index"])
def test_other_obligations_are_served(tmp_path: Path, rule: str) -> None:
    def ending(shift: float) -> Callable[[Network], str]:
        def build(net: Network) -> str:
            shifted = net.node("Add", activated("Relu")(net), net.constant(shift))
            if rule == "non-finite":
                return net.node("Log", shifted)
            index = net.node("Cast", net.node("Neg", shifted), to=TensorProto.INT64)
            return net.node("Gather", net.weights(1), net.node("Max", index, net.constant(0, np.int64)))

        return build

    needed = -float(save(tmp_path, activated("Relu")).min()) - (rule == "index")
    for shift, rules in [(needed + 0.1, []), (needed - 0.1, [rule])]:
        network = Network()
        onnx.save(network.model(ending(shift)(network)), tmp_path / "m.onnx")
        assert [finding["rule"] for finding in check(tmp_path, "")["findings"]] == rules


def test_rows_that_meet_are_not_taken_for_one(tmp_path: Path) -> None:
    def centred(net: Network) -> str:
        scores = activated("Relu")(net)
        return net.node("Sub", scores, net.node("ReduceMean", scores, net.constant([0], np.int64)))

    save(tmp_path, centred)
    assert check(tmp_path, "range = [-0.01, 0.01]", batch="1")["verdict"] == "proved"
    assert check(tmp_path, "range = [-0.01, 0.01]")["verdict"] == "violated"


def test_convolutions_on_an_image_are_decided(tmp_path: Path) -> None:
    net = Network()
    net.nodes.clear()
    x = "x"
    for channels in [3, 32]:
        weights = net.weights(32, channels, 3, 3, scale=(9 * channels) ** -0.5)
        x = net.node("Relu", net.node("Conv", x, weights, net.weights(32, scale=0.2), pads=[1] * 4))
    model = net.model(net.dense(net.node("Flatten", net.node("GlobalAveragePool", x)), 32, 3))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, 32, 32]))
    onnx.save(model, tmp_path / "m.onnx")
    grey = np.full((1, 3, 32, 32), 0.5, np.float32)
    score = float(onnxruntime.InferenceSession(str(tmp_path / "m.onnx")).run(None, {"x": grey})[0][0, 0])
    for room, verdict in [(0.03, "proved"), (0.001, "violated")]:
        assert check(tmp_path, f'assert = "y[0] < {score + room}"', batch="1", x="[0.49, 0.51]")["verdict"] == verdict
