"""Respellings of one model must never get opposite verdicts."""

import random
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import checker, helper, version_converter

from . import runtime
from .cases import Case
from .claims import check, search
from .runtime import Isolated

Respelling = Callable[[onnx.ModelProto, random.Random], None]


def replace_nodes(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> None:
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def has_subgraph(model: onnx.ModelProto) -> bool:
    return any(attribute.HasField("g") for node in model.graph.node for attribute in node.attribute)


def reordered(model: onnx.ModelProto, rng: random.Random) -> None:
    waiting, done = list(model.graph.node), []
    while waiting and not has_subgraph(model):
        unmade = {name for node in waiting for name in node.output}
        done.append(rng.choice([node for node in waiting if unmade.isdisjoint(node.input)]))
        waiting.remove(done[-1])
    replace_nodes(model, done + waiting)


def renamed(model: onnx.ModelProto, rng: random.Random) -> None:
    for node in model.graph.node:
        node.name = f"/layer.{rng.getrandbits(40)}/{rng.choice(['Softmax', 'LayerNorm', 'mask', ' '])}"


def with_identities(model: onnx.ModelProto, rng: random.Random) -> None:
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        for position, name in enumerate(node.input):
            if name and rng.random() < 0.5:
                node.input[position] = f"copy{len(nodes)}"
                nodes.append(helper.make_node("Identity", [name], [node.input[position]]))
        nodes.append(node)
    replace_nodes(model, nodes)


def constants_as_nodes(model: onnx.ModelProto, _: random.Random) -> None:
    constants = [helper.make_node("Constant", [], [value.name], value=value) for value in model.graph.initializer]
    replace_nodes(model, constants + list(model.graph.node))
    del model.graph.initializer[:]


def in_next_opset(model: onnx.ModelProto, _: random.Random) -> None:
    context = checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = {opset.domain: opset.version for opset in model.opset_import}
    try:
        # The converter may repair a node that its own opset does not allow.
        for node in model.graph.node:
            if not any(attribute.HasField("g") for attribute in node.attribute):
                checker.check_node(node, context)
        converted = version_converter.convert_version(model, model.opset_import[0].version + 1)
    except (RuntimeError, checker.ValidationError, version_converter.ConvertError, onnx.shape_inference.InferenceError):
        return
    converted.graph.ClearField("output")
    converted.graph.output.extend(model.graph.output)
    converted.graph.ClearField("value_info")
    model.CopyFrom(converted)


RESPELLINGS: list[Respelling] = [reordered, renamed, with_identities, constants_as_nodes, in_next_opset]


def verdict(model: onnx.ModelProto, contract: str, folder: Path) -> str:
    """Whether the runtime has a kernel depends on the spelling, and on what its optimiser folds away."""
    report = check(model, contract, folder)
    return "unknown" if any(found["rule"] == "runtime" for found in report["findings"]) else report["verdict"]


def hunt(case: Case, isolated: Isolated, folder: Path) -> tuple[str, list[str]]:
    """The verdict, and the respellings that get the opposite one."""
    rng, promises = random.Random(case.seed), {}
    for name, (low, high) in list(search(case, isolated).extremes.items())[-1:]:
        room = (high - low) * rng.choice([-0.25, 0.001, 1, 100])
        if isinstance(low, float) and abs(low) + abs(high) < 1e300:
            promises[name] = (low - room, high + room)
    contract = case.contract(promises)
    first = verdict(case.model, contract, folder)
    if first == "unknown":
        return first, []
    respelt, chosen = onnx.ModelProto(), rng.sample(RESPELLINGS, 3)
    respelt.CopyFrom(case.model)
    for respell in chosen:
        respell(respelt, rng)
    others = {", ".join(respell.__name__ for respell in chosen): respelt}
    # A fused graph may avoid an overflow of the graph as written, so it is only a proof that must carry over.
    if first == "proved" and (fused := isolated.call(runtime.optimised, case.model.SerializeToString())):
        others["fused"] = onnx.load_from_string(fused)
        # The runtime declares the shapes that it inferred, which are wrong for some pools.
        for output in others["fused"].graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
    opposite = {"proved": "violated", "violated": "proved"}[first]
    return first, [
        f"{first}, but {opposite} when {how}"
        for how, model in others.items()
        if verdict(model, contract, folder) == opposite
    ]
